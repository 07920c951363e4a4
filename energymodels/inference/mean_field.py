"""Mean field: the independent distribution q that maximises E_q[−β·E] + H(q) ≤ log Z."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from energymodels.exact.factors import lookups
from energymodels.exact.gaps import columns_of
from energymodels.exact.graph import Graph
from energymodels.exact.stacks import stack_tables
from energymodels.exact.weights import Weights, as_index
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array

__all__ = ["MeanField"]

# A forbidden cell starts with an energy of 1, which grows by this factor every sweep.
_HARDENING = 1.25


class _Tables(NamedTuple):
    """Tables, with the numbers of the states along each of their last axes: (clique, state)."""

    finite: Array
    forbidden: Array
    states: list[Array]

    def average(self, tables: Array, probabilities: Array) -> Array:
        """Sum out the last axes under each row's probabilities, and flatten the rest."""
        tables = np.broadcast_to(tables, (len(probabilities), *tables.shape))
        for states in reversed(self.states):
            tables = np.einsum("rc...s,rcs->rc...", tables, probabilities[:, states])
        return tables.reshape(len(probabilities), -1)


class MeanField:
    """Coordinate ascent, a colour at a time. Units of one colour share no clique."""

    def __init__(self, target: Target) -> None:
        polynomial, self.layout = target.model.polynomial, target.model.layout
        self.weights = weights = Weights(polynomial, target.coefficients)
        self.products = [
            (features, weights.coefficients[polynomial.spans[order]])
            for order, features in polynomial.monomials.items()
            if order > 2
        ]
        self.states, self.tables = polynomial.derived(columns_of), []
        stacks = stack_tables(lookups(polynomial), self.layout.n_states, weights.coefficients)
        for units, values in stacks:
            axes = zip(units.T, values.shape[1:], strict=True)
            states = [self.states.starts[mine, None] + np.arange(size) for mine, size in axes]
            forbidden = np.isinf(values)
            self.tables.append(_Tables(np.where(forbidden, 0, values), 1.0 * forbidden, states))
        self._hardest = 1.0
        if any(tables.forbidden.any() for tables in self.tables):
            self._hardest = 1e4 + 100 * np.abs(np.nan_to_num(weights.coefficients, neginf=0)).max()
        is_free = np.asarray(target.free.any(axis=0))
        graph, self.is_free = Graph.of(polynomial).among(is_free), is_free[self.layout.unit_of]
        self._colours = [_Colour(self, units) for units in _colour_classes(graph)]
        arrays = [*(stack.log_weights for stack in stacks), *(f for f, _ in self.products)]
        self.row_size = 2 * (self.layout.n_features + sum(array.size for array in arrays))

    def run(self, known: Array, n_sweeps: int, tolerance: float) -> tuple[Array, Array, Array]:
        """Each row's bound, its means, and whether it converged."""
        # An even start can be a saddle point, so each row is run from a tilt to either side of it.
        given = self.weights.split(~self.is_free, self.is_free).at(known[:, ~self.is_free])[1]
        signs, known = np.repeat([[1.0], [-1.0]], len(known), axis=0), np.tile(known, (2, 1))
        free, fields, means = np.isnan(known), signs * self._tilt(), known.copy()
        steady = [np.tile(given[:, colour.places], (2, 1)) for colour in self._colours]
        is_real = self.layout.n_states == 0
        fields[:, self.layout.first_feature[is_real] + 1] = -0.5
        for colour in self._colours:
            colour.update(means, fields[:, colour.columns], free, tolerance)
        penalty = 1.0
        for _ in range(n_sweeps):
            settled = np.ones(len(known), bool)
            for colour, own in zip(self._colours, steady, strict=True):
                fields[:, colour.columns] = field = own + colour.field(means, penalty)
                settled &= colour.update(means, field, free, tolerance)
            if settled.all() and penalty == self._hardest:
                break
            penalty = min(penalty * _HARDENING, self._hardest)
        bounds = self._mean_log_weight(means)
        for colour in self._colours:
            for group, features in colour.kinds:
                field = np.where(free[:, features], fields[:, features], -1.0)
                mean = means[:, features]
                entropy = group.log_normaliser(field) - (field * mean).sum(axis=2)
                bounds += entropy.sum(axis=1, where=free[:, features[:, 0]])
        # Between equal bounds, rounding should not decide.
        first, second = bounds.reshape(2, -1)
        best = np.arange(len(first)) + len(first) * (second > first + 1e-9)
        return bounds[best], means[best], np.asarray(settled)[best] & np.isfinite(bounds[best])

    def _tilt(self) -> Array:
        tilt = 0.02 * np.random.default_rng(0).random(self.layout.n_features)
        tilt[self.layout.first_feature] += 0.1
        return tilt

    def _mean_log_weight(self, means: Array) -> Array:
        everything = np.ones(means.shape[1], bool)
        total, _ = self.weights.split(everything, ~everything).at(means)
        for features, coefficients in self.products:
            total += means[:, features].prod(axis=2) @ coefficients
        for tables in self.tables:
            probabilities = self.states.of(means)
            total += tables.average(tables.finite, probabilities).sum(axis=1)
            total[tables.average(tables.forbidden, probabilities).sum(axis=1) > 1e-12] = -np.inf
        return total


class _Colour:
    """Some units, and the derivative of the mean log-weight by their mean features."""

    def __init__(self, whole: MeanField, units: Array) -> None:
        self._whole, n_features = whole, whole.layout.n_features
        self.kinds = list(whole.layout.by_kind(units))
        self.features = np.concatenate([features.ravel() for _, features in self.kinds])
        self.columns = as_index(self.features)
        self.places = whole.is_free.cumsum()[self.features] - 1
        place = np.full(n_features, -1)
        place[self.features] = np.arange(len(self.features))
        # What the features that no row leaves free add to a field is summed only once.
        is_near = whole.weights.polynomial.adjacency @ (place[whole.layout.first_feature] >= 0)
        read = np.flatnonzero(whole.is_free & is_near[whole.layout.unit_of])
        self._read, self._pairs = as_index(read), whole.weights.block(read, self.features)
        self._products, self._tables = [], []
        for members, coefficients in whole.products:
            rows, axes = np.nonzero(place[members] >= 0)
            others = members[rows][place[members[rows]] < 0].reshape(-1, members.shape[1] - 1)
            entries = (coefficients[rows], (np.arange(len(rows)), place[members[rows, axes]]))
            self._products.append(
                (others, sparse.csr_array(entries, (len(rows), len(self.features))))
            )
        for finite, forbidden, states in whole.tables:
            onto = whole.states.matrix[:, self.features]
            for axis, own in enumerate(states):
                if (mine := np.diff(onto.indptr)[own[:, 0]] > 0).any():
                    moved = (np.moveaxis(t[mine], axis + 1, 1) for t in (finite, forbidden))
                    rest = [each[mine] for each in states[:axis] + states[axis + 1 :]]
                    self._tables.append((_Tables._make([*moved, rest]), onto[own[mine].ravel()]))

    def field(self, means: Array, penalty: float) -> Array:
        field: Array = means[:, self._read] @ self._pairs
        for others, onto in self._products:
            field += means[:, others].prod(axis=2) @ onto
        probabilities = self._whole.states.of(means) if self._tables else means
        for tables, onto in self._tables:
            field += (
                tables.average(tables.finite - penalty * tables.forbidden, probabilities) @ onto
            )
        return field

    def update(self, means: Array, field: Array, free: Array, tolerance: float) -> Array:
        """Set the free means by this colour's `field`, and say which rows they hardly moved in."""
        is_free, old = free[:, self.columns], means[:, self.columns]
        # A known Gaussian unit's field need not be one that can be normalised.
        field, parts = np.where(is_free, field, -1.0), []
        for group, features in self.kinds:
            mine, field = np.split(field, [features.size], axis=1)
            parts.append(group.mean(mine.reshape(-1, *features.shape)).reshape(len(mine), -1))
        new = np.where(is_free, np.hstack(parts), old)
        settled = (np.abs(new - old) <= tolerance * (1 + np.abs(new))).all(axis=1)
        means[:, self.columns] = new
        return np.asarray(settled)


def _colour_classes(graph: Graph) -> Iterator[Array]:
    left = np.arange(graph.size)
    while len(left):
        chosen = graph.independent_set(left)
        yield graph.units[chosen]
        left = left[~chosen[left]]
