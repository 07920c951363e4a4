"""The finite units of a polynomial as a factor graph: a table of log-weights on each clique."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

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
    """Products over the same units add into one table. Those with a continuous unit are left out.

    Single features are left out too. States are numbered unit by unit from `first_state`, and in
    state s the feature `feature_of[s]` is `value_of[s]`. The unit's other features are 0, but for
    x in a kind that has it beside its indicators.
    """

    def __init__(self, polynomial: Polynomial) -> None:
        self._polynomial, layout = polynomial, polynomial.layout
        self.first_state = offsets(layout.n_states)
        self.feature_of, self.value_of, self._x_of = _state_features(layout)
        self._first_of = layout.first_feature.repeat(layout.n_states)
        self._has_x = any(group.first_indicator for group in layout.groups)
        places = np.append(self.feature_of, self._first_of), np.tile(np.arange(len(self._x_of)), 2)
        entries = (np.append(self.value_of, self._x_of), places)
        self._statistics = sparse.csr_array(entries, (layout.n_features, len(self.value_of)))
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

    def states_of(self, units: Array) -> Array:
        """The numbers of these units' states, end to end."""
        counts = self._polynomial.layout.n_states[units]
        shifts = (self.first_state[units + 1] - counts.cumsum()).repeat(counts)
        return np.asarray(shifts + np.arange(len(shifts)))

    def own(self, given: Given, states: Array | slice = slice(None)) -> Array:
        """The log-weight that each row gives to some states: −inf if it pins another."""
        features, values = self.feature_of[states], self.value_of[states]
        own: Array = given.fields_on(features) * values
        if self._has_x:
            own += given.fields_on(self._first_of[states]) * self._x_of[states]
        if given.pins is not None:
            own = np.where(np.abs(given.pins.take(features, axis=1) - values) > 0, -np.inf, own)
        return own

    def writes(self, dtype: np.dtype[Any]) -> list[tuple[Array, Array]]:
        """The features that each state sets, and their values, in the order to write them."""
        both = [(self._first_of, self._x_of)] * self._has_x + [(self.feature_of, self.value_of)]
        return [(features.astype(np.uint32), values.astype(dtype)) for features, values in both]

    def means(self, states: Array, probabilities: Array) -> tuple[Array, Array]:
        """The features of whole units' states, and their means under rows of probabilities."""
        features, terms = self.feature_of[states], probabilities * self.value_of[states]
        if self._has_x:
            mine = np.flatnonzero(self._x_of[states])
            features = np.append(features, self._first_of[states[mine]])
            terms = np.hstack([terms, probabilities[:, mine] * self._x_of[states[mine]]])
        (firsts,) = np.concatenate([[True], features[1:] != features[:-1]]).nonzero()
        sums = np.add.reduceat(terms, firsts, axis=1)
        return features[firsts], sums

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


def state_numbers(layout: Layout, features: Array) -> Array:
    """The position of each unit's state in each row; 0 if it is unknown or continuous."""
    states = np.zeros((len(features), layout.n_units), np.int32)
    for group, part in layout.by_group(np.where(np.isnan(features), 0, features)):
        if group.n_states:
            positions = group.positions(group.values(part))
            states[:, layout.units[group.name]] = positions.reshape(len(features), group.size)
    return states * ~layout.unknown_units(features)


def _state_features(layout: Layout) -> tuple[Array, Array, Array]:
    features, values, xs = [np.zeros(0, np.intp)], [np.zeros(0)], [np.zeros(0)]
    for group in layout.groups:
        if group.levels is not None:
            one_hot = group.width >= group.n_states
            first = layout.first_feature[layout.units[group.name], None] + group.first_indicator
            features.append((first + np.arange(group.n_states) * one_hot).ravel())
            values.append(np.tile(np.ones(group.n_states) if one_hot else group.levels, group.size))
            xs.append(np.tile(group.levels * group.first_indicator, group.size))
    return np.concatenate(features), np.concatenate(values), np.concatenate(xs)
