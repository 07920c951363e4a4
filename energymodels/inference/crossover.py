"""Combining low states into a lower one.

The units in which two states differ fall into clusters that share no clique. Each cluster changes
the energy on its own, so taking the better side of each gives a state at least as low as both.
"""

import numpy as np

from energymodels.inference._crossover_kernels import add_product_gains, label_clusters
from energymodels.model.model import Model
from energymodels.numerics.arrays import Array

__all__ = ["Crossover"]


class Crossover:
    """States are rows of features. Fewer forbidden cells count before a lower energy."""

    def __init__(self, model: Model, free: Array) -> None:
        self._polynomial, self._coefficients = model.polynomial, model.coefficients
        layout, adjacency = model.layout, model.polynomial.adjacency
        self._graph = adjacency.indptr.astype(np.int64), adjacency.indices.astype(np.int32)
        products = {1: np.arange(layout.n_features)[:, None], **model.polynomial.monomials}
        self._products = [
            (np.ascontiguousarray(members, np.uint32), model.coefficients[span])
            for order, members in products.items()
            if model.coefficients[span := model.polynomial.spans[order]].any()
        ]
        # Without a field, a state's mirror image is as low as the state, and has other clusters.
        self._mirrors = bool((layout.n_states == 2).all() and free.all())
        if self._mirrors:
            sums = [np.sum(g.statistics(np.asarray(g.levels)), axis=0) for g in layout.groups]
            parts = [np.tile(both, g.size) for both, g in zip(sums, layout.groups, strict=True)]
            self._both_states = np.concatenate(parts)

    def merge(self, states: Array) -> Array:
        """Reduce (row, candidate, feature) to (row, feature) by a knockout of crossovers."""
        n_rows, _, n_features = states.shape
        while half := states.shape[1] // 2:
            first, second = (
                states[:, start : start + half].reshape(-1, n_features) for start in (0, half)
            )
            children = self.cross(first, second).reshape(n_rows, half, n_features)
            states = np.concatenate([states[:, 2 * half :], children], axis=1)
        return states[:, 0]

    def cross(self, first: Array, second: Array) -> Array:
        first, second = (np.ascontiguousarray(rows, np.float64) for rows in (first, second))
        child = self._take_gains(first, second)
        return self._take_gains(child, self._both_states - second) if self._mirrors else child

    def _take_gains(self, old: Array, new: Array) -> Array:
        polynomial, layout = self._polynomial, self._polynomial.layout
        differs = old != new
        if layout.n_features > layout.n_units:
            differs = np.logical_or.reduceat(differs, layout.first_feature, axis=1)
        labels = -differs.astype(np.int32, order="C")
        if polynomial.functions:  # A wide clique ties all the differences into one cluster.
            labels = -labels
        else:
            label_clusters(*self._graph, labels, np.empty(layout.n_units, np.int32))
        by_feature = labels.take(layout.unit_of, axis=1)

        gains, mended = np.zeros((2, len(old), labels.max() + 1))
        for members, coefficients in self._products:
            add_product_gains(gains, by_feature, members, coefficients, old, new)
        pairs = np.arange(len(old))[:, None]
        for tables, *cells in zip(
            polynomial.tables, polynomial.cells_at(old), polynomial.cells_at(new), strict=True
        ):
            values = self._coefficients[np.array(cells)]
            allowed = np.isfinite(values)
            clusters = (pairs * gains.shape[1] + labels[:, tables.units.T].max(axis=1)).ravel()
            for total, (before, after) in [
                (gains, np.where(allowed, values, 0)),
                (mended, allowed.astype(np.int8)),
            ]:
                total += np.bincount(clusters, (after - before).ravel(), total.size).reshape(
                    total.shape
                )
        if polynomial.functions:
            before, after = (
                polynomial.functions.log_weights(x, self._coefficients) for x in (old, new)
            )
            gains[:, -1] += after[0] - before[0]
            mended[:, -1] += before[1] - after[1]
        better = np.where(mended == 0, gains, mended) > 0
        return np.where(better[pairs, by_feature], new, old)
