"""The finite units of a polynomial as a factor graph: a table of log-weights on each clique."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from energymodels.exact._factor_kernels import States, fill_means, write_own
from energymodels.exact.weights import Given
from energymodels.model.layout import Layout
from energymodels.model.polynomial import Polynomial
from energymodels.numerics.arrays import Array, offsets

__all__ = ["Block", "Cliques", "Factors", "lookups", "product_cells", "state_numbers"]


class Block(NamedTuple):
    """Cliques of one size, with the log-weights values[starts + Σ strides · states of units]."""

    starts: Array
    units: Array
    strides: Array


class Cliques(NamedTuple):
    """Clique c has the log-weight values[starts[c] + Σ strides[m] · state of units[m]].

    Its members are m in range(bounds[c], bounds[c + 1]). The cliques made of pairs of features come
    first, with those whose first unit is u in range(pairs[u], pairs[u + 1]).
    """

    starts: Array
    bounds: Array
    units: Array
    strides: Array
    pairs: Array


class Factors:
    """Products over the same units add into one table.

    Those with a continuous unit are left out, and so are single features.
    """

    def __init__(self, polynomial: Polynomial) -> None:
        self._polynomial, layout = polynomial, polynomial.layout
        self._states = states = _states(layout)
        self.first_state, each = states.first, np.arange(len(states.x))
        places = np.append(states.feature, states.x_feature), np.tile(each, 2)
        entries = (np.append(states.value, states.x), places)
        self._statistics = sparse.csr_array(entries, (layout.n_features, len(each)))
        self._statistics.eliminate_zeros()
        blocks, self.n_values = [], polynomial.n_coefficients
        links: list[tuple[Array, Array, Array]] = []
        for order in polynomial.monomials:
            blocks.append(self._tabulate(order, links))
        self.blocks = blocks + lookups(polynomial)
        self.cliques = self.cliques_with([])
        # Whether any clique needs the known units' states. Pairs have them in the fields.
        self.reads_known = self.cliques.pairs[-1] < len(self.cliques.starts)
        cells, sources, factors = map(np.concatenate, zip(*links, strict=True))
        shape = (self.n_values - polynomial.n_coefficients, polynomial.n_coefficients)
        self._spread = sparse.coo_array((factors, (cells - shape[1], sources)), shape)
        self._gather = self._spread.T

    def cliques_with(self, further: list[Block]) -> Cliques:
        blocks = self.blocks + further
        starts, units, strides = (
            np.concatenate([part.ravel() for part in parts], dtype=np.int64)
            for parts in zip(*blocks, strict=True)
        )
        lengths = np.concatenate([np.full(len(u), u.shape[1]) for _, u, _ in blocks])
        pairs = blocks[0].units[:, 0].searchsorted(np.arange(self._polynomial.layout.n_units + 1))
        return Cliques(starts, offsets(lengths), units, strides, pairs)

    def values(self, coefficients: Array) -> Array:
        """What `cliques` index: the coefficients, and then the tables of the products."""
        return np.concatenate([coefficients, np.atleast_1d(self._spread @ coefficients)])

    def write_own(self, units: Array, given: Given, own: Array) -> None:
        """Each row's log-weights for these units' states, as (state, row)."""
        known = np.ascontiguousarray(given.known, np.float64)
        write_own(self._states, units, known, given.fields, given.column, own)

    def fill_means(self, units: Array, chances: Array, means: Array) -> None:
        """Replace these units' NaN features by their means, under `chances` of (state, row)."""
        fill_means(self._states, units, chances, means)

    def writes(self, dtype: np.dtype[Any]) -> list[tuple[Array, Array]]:
        """The features that each state sets, and their values, in the order to write them."""
        _, feature, value, x_feature, x = self._states
        both = [(x_feature, x)] * bool(x.any()) + [(feature, value)]
        return [(features.astype(np.uint32), values.astype(dtype)) for features, values in both]

    def moments(self, probabilities: Array) -> Array:
        """From the probabilities of `values`, the means of what coefficients multiply."""
        of_cells, of_products = np.split(probabilities, [self._polynomial.n_coefficients])
        return np.asarray(of_cells + self._gather @ of_products)

    def _tabulate(self, order: int, links: list[Any]) -> Block:
        """Make tables for the products of one order, and link each cell to its coefficients."""
        polynomial, layout = self._polynomial, self._polynomial.layout
        features = polynomial.monomials[order]
        monomial = np.flatnonzero(layout.n_states[layout.unit_of[features]].all(axis=1))
        units, clique = layout.unit_of[features[monomial]], np.arange(len(monomial))
        if order == 2:  # Two categorical units have a product for each pair of states.
            keys = units[:, 0] * np.int64(layout.n_units) + units[:, 1]
            _, firsts, clique = np.unique(keys, return_index=True, return_inverse=True)
            units = units[firsts]
        sizes = layout.n_states[units].astype(np.int64)
        strides = np.cumprod(sizes[:, ::-1], axis=1)[:, ::-1] // sizes
        starts = self.n_values + offsets(sizes.prod(axis=1))
        self.n_values = int(starts[-1])
        cell, factor = starts[clique], np.ones(len(monomial))
        for axis in range(order):
            entries = self._statistics[features[monomial, axis]].tocoo()
            monomial, clique, cell, factor = (
                a[entries.row] for a in (monomial, clique, cell, factor)
            )
            cell += strides[clique, axis] * (entries.col - self.first_state[units[clique, axis]])
            factor *= entries.data
        links.append((cell, polynomial.spans[order].start + monomial, factor))
        return Block(starts[:-1], units, strides)


def lookups(polynomial: Polynomial) -> list[Block]:
    """The polynomial's own tables, which index its coefficients."""
    return [
        Block(starts, units, np.broadcast_to(strides, units.shape))
        for units, strides, starts in polynomial.tables
    ]


def product_cells(polynomial: Polynomial) -> float:
    """The cells that tables of the longer products would have; inf if one has a continuous unit."""
    layout, total = polynomial.layout, 0.0
    for order, features in polynomial.monomials.items():
        if order > 2:
            sizes = layout.n_states[layout.unit_of[features]]
            total += (
                np.exp2(np.log2(sizes).sum(axis=1).clip(max=99)).sum() if sizes.all() else np.inf
            )
    return total


def state_numbers(layout: Layout, features: Array, wanted: Array | None = None) -> Array:
    """The position of each unit's state in each row; 0 if it is unknown or continuous.

    Groups with no `wanted` unit are left at 0 too.
    """
    states = np.zeros((len(features), layout.n_units), np.int32)
    for group, part in layout.by_group(features):
        if group.n_states and (wanted is None or wanted[layout.units[group.name]].any()):
            is_known = ~np.isnan(part)
            positions = group.positions(group.values(np.where(is_known, part, 0)))
            mine = np.where(is_known[..., 0], positions, 0).reshape(len(features), group.size)
            states[:, layout.units[group.name]] = mine
    return states


def _states(layout: Layout) -> States:
    features, values, xs = [np.zeros(0, np.intp)], [np.zeros(0)], [np.zeros(0)]
    for group in layout.groups:
        if group.levels is not None:
            one_hot = group.width >= group.n_states
            first = layout.first_feature[layout.units[group.name], None] + group.first_indicator
            features.append((first + np.arange(group.n_states) * one_hot).ravel())
            values.append(np.tile(np.ones(group.n_states) if one_hot else group.levels, group.size))
            xs.append(np.tile(group.levels * group.first_indicator, group.size))
    feature, value, x = (np.concatenate(parts) for parts in (features, values, xs))
    x_feature = layout.first_feature.repeat(layout.n_states)
    return States(offsets(layout.n_states), feature, value, x_feature, x)
