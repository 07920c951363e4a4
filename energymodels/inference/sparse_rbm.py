"""A restricted machine on the cells of a sparse table, at a cost that follows their number."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from energymodels.model.layout import Layout
from energymodels.model.model import Model
from energymodels.model.polynomial import Polynomial
from energymodels.model.sparse_table import SparseRows, SparseTable
from energymodels.numerics.arrays import Array, slices
from energymodels.units import Gaussian, Group

__all__ = ["SparseRbm", "arrangement", "complete_cells"]

# Numbers worked on at a time; few enough to stay in the processor's cache.
_CHUNK = 2**17
# A Gaussian cell is integrated over this grid, in its own standard deviations.
_GRID = np.linspace(-6, 6, 49)


class SparseRbm:
    """The weights as (unit, statistic, hidden feature). Cells come as SciPy's CSR arrays."""

    def __init__(self, layout: Layout, values: Array, dtype: type = float) -> None:
        """`values` holds the features' coefficients, and then the weights."""
        (self.group,) = (group for group in layout.groups if not group.hidden)
        self.visible = layout.features[self.group.name]
        self.hidden = np.flatnonzero(layout.hidden[layout.unit_of])
        self._layers = [group for group in layout.groups if group.hidden]
        self.own = values[self.visible].reshape(self.group.size, self.group.width)
        self._hidden_own = values[self.hidden]
        self.weights: Array = values[layout.n_features :].astype(dtype).reshape(*self.own.shape, -1)

    @classmethod
    def of(cls, model: Model) -> "SparseRbm":
        return cls(model.layout, model.polynomial.derived(arrangement) @ model.coefficients)

    def features(self, cells: Any, statistics: Array) -> Any:
        """A sparse matrix of (row, visible feature), from statistics of shape (cell, width)."""
        width = self.group.width
        columns = (cells.indices[:, None].astype(np.int64) * width + np.arange(width)).ravel()
        entries = statistics.astype(self.weights.dtype).ravel(), columns, cells.indptr * width
        matrix = sparse.csr_array(entries, (cells.shape[0], self.own.size))
        matrix.eliminate_zeros()
        return matrix

    def hidden_fields(self, features: Any) -> Array:
        return np.asarray(features @ self.weights.reshape(self.own.size, -1) + self._hidden_own)

    def layers(self, fields: Array) -> Iterator[tuple[Group, Array]]:
        """Each hidden group with its part of the last axis, as (..., unit, statistic)."""
        bounds = np.cumsum([group.size * group.width for group in self._layers])
        for group, part in zip(self._layers, np.split(fields, bounds[:-1], axis=-1), strict=True):
            yield group, part.reshape(*fields.shape[:-1], group.size, group.width)

    def hidden_features(self, fields: Array, rng: np.random.Generator | None = None) -> Array:
        """The means under some fields, or with `rng` a draw."""
        parts = (
            group.mean(field) if rng is None else group.statistics(group.draw(field, rng))
            for group, field in self.layers(fields)
        )
        return np.hstack([x.reshape(len(fields), -1) for x in parts]).astype(self.weights.dtype)

    def cell_fields(self, rows: Array, units: Array, hidden: Array) -> Array:
        """The field on each cell's unit from its row's hidden features, as (cell, statistic)."""
        fields = self.own[units]
        for some in slices(len(units), _CHUNK // self.weights[0].size):
            fields[some] += np.einsum("ckh,ch->ck", self.weights[units[some]], hidden[rows[some]])
        return fields

    def conditionals(self, units: Array, fields: Array) -> tuple[Array, Array, Array]:
        """For cells with these fields on their hidden units, which are then summed out: the values
        that each may take, their log-weights, and the log of the length that each stands for."""
        if self.group.levels is not None:
            values, step = np.tile(self.group.levels, (len(units), 1)), np.ones(len(units))
        elif type(self.group) is Gaussian:
            field = self.cell_fields(np.arange(len(units)), units, self.hidden_features(fields))
            variance = -0.5 / field[:, 1]
            spread = np.sqrt(variance + variance**2 * (self.weights[units, 0] ** 2).sum(axis=1) / 4)
            values = (field[:, 0] * variance)[:, None] + spread[:, None] * _GRID
            step = spread * (_GRID[1] - _GRID[0])
        else:
            raise ValueError(
                f"{self.group.name!r} is {self.group.kind}; the cells of a SparseTable are units "
                "with finitely many states, or em.Gaussian"
            )
        return values, self.log_weights(units, fields, values), np.log(step)

    def log_weights(self, units: Array, fields: Array, values: Array) -> Array:
        statistics = self.group.statistics(values)
        total = np.einsum("cvk,ck->cv", statistics, self.own[units])
        for group, field in self.layers(fields[:, None] + statistics @ self.weights[units]):
            total += group.log_normaliser(field).sum(axis=-1)
        return np.asarray(total)

    def runs(self, n_cells: int) -> Iterator[slice]:
        """Runs of cells to pass to `conditionals` at a time."""
        return slices(n_cells, _CHUNK // (self.group.n_states or len(_GRID)) // len(self.hidden))


def complete_cells(model: Model, table: SparseTable, output: str) -> SparseTable | Array:
    """Each NaN cell given its row's known cells alone, so that no question changes another."""
    from scipy import special

    if output == "draws":
        raise ValueError("output is 'draws'; a SparseTable has 'best' and 'probabilities'")
    cells, rbm = SparseRows("data", table, model).cells, SparseRbm.of(model)
    group, asked = rbm.group, np.flatnonzero(np.isnan(table.values))
    fields = rbm.hidden_fields(rbm.features(cells, group.statistics(cells.data)))
    means, best = np.empty((len(asked), group.width)), table.values.copy()
    for run in rbm.runs(len(asked)):
        mine = asked[run]
        values, log_weights, _ = rbm.conditionals(table.columns[mine], fields[table.rows[mine]])
        shares = special.softmax(log_weights, axis=1)
        means[run] = np.einsum("cv,cvk->ck", shares, group.statistics(values))
        modes = values[np.arange(len(mine)), shares.argmax(axis=1)]
        best[mine] = group.decode(modes if group.n_states else means[run, 0])
    if output == "probabilities":
        return group.marginal(means)
    return SparseTable.from_cells(table.rows, table.columns, best, table.shape)


def arrangement(polynomial: Polynomial) -> Any:
    """The sparse matrix that turns coefficients into the `values` of a `SparseRbm`."""
    layout = polynomial.layout
    is_hidden, pairs = layout.hidden[layout.unit_of], polynomial.monomials[2]
    first, second = is_hidden[pairs.T]
    if polynomial.order > 2 or (first == second).any() or not is_hidden.any():
        raise ValueError(
            "a SparseTable needs a restricted machine, whose every edge joins a visible and a "
            "hidden unit; remove the others with model.without"
        )
    number = np.where(is_hidden, is_hidden.cumsum(), (~is_hidden).cumsum()) - 1
    visible, hidden = np.where(second, pairs.T, pairs.T[::-1])
    n, n_hidden = layout.n_features, is_hidden.sum()
    rows = np.append(np.arange(n), n + number[visible] * n_hidden + number[hidden])
    shape = n + (n - n_hidden) * n_hidden, polynomial.n_coefficients
    return sparse.csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))), shape)
