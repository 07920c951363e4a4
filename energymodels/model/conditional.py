"""The distribution of some units given their parents: an exponential family in a shifted field.

In a directed model each clique belongs to its last unit, the child. The others are its parents.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from energymodels.model.polynomial import Polynomial
from energymodels.model.propriety import NotNormalisableError
from energymodels.numerics.arrays import Array, offsets, slices
from energymodels.units.group import Group

__all__ = ["FORBIDDEN", "Conditional", "Links", "conditionals", "is_matrix"]

# What a forbidden state's log-weight counts as in a field, which must stay finite.
FORBIDDEN = -1e30
# Numbers gathered at a time.
_CHUNK = 2**20


class Links(NamedTuple):
    """Cliques, each with its child's place among the units, and its parents' features.

    For a product, `steps` has no columns: statistic `slots` of the child gains
    coefficients[spots]·Π parents. For a table, the child's state s gains
    coefficients[spots + steps·parents + slots·s].
    """

    children: Array
    slots: Array
    spots: Array
    parents: Array
    steps: Array

    def take(self, rows: Array | slice) -> "Links":
        return Links(*(array[rows] for array in self))


@dataclass(frozen=True)
class Conditional:
    """Units of one group. `own` holds their features, which also number their own coefficients."""

    group: Group
    own: Array
    products: tuple[Links, ...]
    tables: tuple[Links, ...]

    def field(self, features: Array, coefficients: Array) -> Array:
        """The natural parameters, as (row, unit, statistic), given rows of the parents."""
        field = self._linear_field(features, coefficients)
        if self.tables:
            field += np.maximum(self._table_weights(features, coefficients), FORBIDDEN) @ self._onto
        return field

    def log_normaliser(self, features: Array, coefficients: Array) -> Array:
        """log Σ exp(−E) over each unit's own values and cliques, as (row, unit)."""
        field = self._linear_field(features, coefficients)
        if not self.tables:
            return self.group.log_normaliser(self.checked(field))
        statistics = self.group.statistics(np.asarray(self.group.levels))
        log_weights = field @ statistics.T + self._table_weights(features, coefficients)
        return np.asarray(np.logaddexp.reduce(log_weights, axis=2))

    def checked(self, field: Array) -> Array:
        if self.group.is_unbounded and (field[..., 1] >= 0).any():
            raise NotNormalisableError(
                f"the units {self.group.name!r} cannot be normalised given their parents: terms in "
                "their squares outweigh their own x²/2σ²; weaken those, or lower the units' scale"
            )
        return field

    def add_gradient(self, gradient: Array, features: Array, residuals: Array) -> None:
        """Add the slope of Σ log p by the cliques' coefficients, given statistics − means."""
        for links in self.products:
            for rows in _chunks(features, links):
                mine = residuals[rows, links.children, links.slots]
                gradient[links.spots] += (features[rows, links.parents].prod(axis=2) * mine).sum(0)
        for links in self.tables:
            for rows in _chunks(features, links):
                by_state = residuals[rows, links.children] @ self._onto.T
                np.add.at(gradient, self._cells(features[rows], links), by_state)

    def edges(self) -> tuple[Array, Array]:
        """Each child's place beside a feature of one of its parents, with repeats."""
        links = (*self.products, *self.tables)
        children = [np.repeat(each.children, each.parents.shape[1]) for each in links]
        parents = [each.parents.ravel() for each in links]
        first, second = (np.concatenate([np.zeros(0, np.intp), *x]) for x in (children, parents))
        return first, second

    def mapped(self, change: Callable[[Links], Links]) -> "Conditional":
        products, tables = (tuple(map(change, each)) for each in (self.products, self.tables))
        return replace(self, products=products, tables=tables)

    def split(self, labels: Array) -> list["Conditional"]:
        """The units with each label, for labels from 0 up."""
        n_labels, places = int(labels.max(initial=-1)) + 1, np.zeros(len(labels), np.intp)
        members = _members(labels, n_labels)
        for units in members:
            places[units] = np.arange(len(units))

        def parts(kind: tuple[Links, ...]) -> list[tuple[Links, ...]]:
            found: list[tuple[Links, ...]] = [()] * n_labels
            for links in kind:
                moved = links._replace(children=places[links.children])
                for label, rows in enumerate(_members(labels[links.children], n_labels)):
                    found[label] += (moved.take(rows),) if len(rows) else ()
            return found

        pieces = zip(members, parts(self.products), parts(self.tables), strict=True)
        return [Conditional(self.group, self.own[units], *links) for units, *links in pieces]

    @property
    def _onto(self) -> Array:
        """The field, as (state, statistic), that a log-weight on each state amounts to."""
        return self.group.indicator_matrix()[:, :-1]

    def _linear_field(self, features: Array, coefficients: Array) -> Array:
        field = np.tile(coefficients[self.own].astype(np.float64).ravel(), (len(features), 1))
        for links in self.products:
            columns = links.children * self.group.width + links.slots
            weights, shape = coefficients[links.spots], (features.shape[1], field.shape[1])
            if links.parents.shape[1] == 1 and len(features) * len(weights) > _CHUNK:
                matrix = sparse.csr_array((weights, (links.parents[:, 0], columns)), shape)
                field += features @ (matrix.toarray() if is_matrix(matrix.nnz, *shape) else matrix)
                continue
            for rows in _chunks(features, links):
                field[rows] += _sums(
                    features[rows, links.parents].prod(2) * weights, columns, shape[1]
                )
        return field.reshape(len(features), *self.own.shape)

    def _table_weights(self, features: Array, coefficients: Array) -> Array:
        n_states = self.group.n_states
        total = np.zeros((len(features), len(self.own) * n_states))
        for links in self.tables:
            columns = (links.children[:, None] * n_states + np.arange(n_states)).ravel()
            for rows in _chunks(features, links):
                values = coefficients[self._cells(features[rows], links)].reshape(-1, len(columns))
                total[rows] += _sums(values, columns, total.shape[1])
        by_state = total.reshape(len(features), len(self.own), n_states)
        if np.isinf(by_state).all(axis=2).any():
            raise ValueError(
                f"for some values of its parents, tables forbid every state of a unit of "
                f"{self.group.name!r}; in a directed model each child needs an allowed state"
            )
        return by_state

    def _cells(self, features: Array, links: Links) -> Array:
        first = np.rint((features[:, links.parents] * links.steps).sum(axis=2) + links.spots)
        states = links.slots[:, None] * np.arange(self.group.n_states)
        return np.asarray(first.astype(np.intp)[..., None] + states)


def is_matrix(n_links: int, n_rows: int, n_columns: int) -> bool:
    """Whether so many weights multiply faster as a whole matrix."""
    return n_rows * n_columns <= max(40 * n_links, 2**12)


def conditionals(polynomial: Polynomial, order: tuple[str, ...]) -> dict[str, Conditional]:
    """Each group's conditional, given that within a group lower numbers come first."""
    layout = polynomial.layout
    ranks, count = np.zeros(layout.n_units, np.intp), 0
    for span in map(layout.units.__getitem__, order):
        ranks[span] = count + np.arange(span.stop - span.start)
        count += span.stop - span.start
    products, tables = list(_products(polynomial, ranks)), list(_tables(polynomial, ranks))
    found = {}
    for group in layout.groups:
        units, features = layout.units[group.name], layout.features[group.name]
        own = np.arange(features.start, features.stop).reshape(group.size, group.width)
        found[group.name] = Conditional(group, own, _among(products, units), _among(tables, units))
    return found


def _products(polynomial: Polynomial, ranks: Array) -> Iterator[Links]:
    layout = polynomial.layout
    for order, features in polynomial.monomials.items():
        ordered = np.take_along_axis(features, ranks[layout.unit_of[features]].argsort(), axis=1)
        children, span = layout.unit_of[ordered[:, -1]], polynomial.spans[order]
        slots, spots = (
            ordered[:, -1] - layout.first_feature[children],
            np.arange(span.start, span.stop),
        )
        yield Links(children, slots, spots, ordered[:, :-1], np.zeros((len(spots), 0)))


def _tables(polynomial: Polynomial, ranks: Array) -> Iterator[Links]:
    """A parent's state is linear in its features, and so is the cell that it picks."""
    layout = polynomial.layout
    for all_units, strides, starts in polynomial.tables:
        children = all_units[np.arange(len(all_units)), ranks[all_units].argmax(axis=1)]
        is_child = all_units == children[:, None]
        for pattern in np.unique(is_child, axis=0):
            rows = np.flatnonzero((is_child == pattern).all(axis=1))
            spots, nothing = starts[rows].astype(np.float64), np.zeros((len(rows), 0), np.intp)
            parents, steps = [nothing], [nothing]
            for units, stride in zip(all_units[rows].T[~pattern], strides[~pattern], strict=True):
                group = layout.groups[layout.group_of[units[0]]]
                by_feature = stride * np.arange(group.n_states) @ group.indicator_matrix()
                parents.append(layout.first_feature[units, None] + np.arange(group.width))
                steps.append(np.tile(by_feature[:-1], (len(rows), 1)))
                spots += by_feature[-1]
            slots = np.full(len(rows), strides[pattern].sum())
            yield Links(children[rows], slots, spots, np.hstack(parents), np.hstack(steps))


def _among(kind: list[Links], units: slice) -> tuple[Links, ...]:
    mine = (x.take((x.children >= units.start) & (x.children < units.stop)) for x in kind)
    return tuple(x._replace(children=x.children - units.start) for x in mine if len(x.spots))


def _members(labels: Array, n_labels: int) -> list[Array]:
    bounds = offsets(np.bincount(labels, minlength=n_labels))
    return np.split(np.argsort(labels, kind="stable"), bounds[1:-1])[:n_labels]


def _chunks(features: Array, links: Links) -> Iterator[slice]:
    return slices(len(features), _CHUNK // max(links.parents.size, len(links.spots)))


def _sums(values: Array, columns: Array, n_columns: int) -> Any:
    """Rows of values, each added to its column."""
    if n_columns == 1:
        return values.sum(axis=1, keepdims=True)
    places = np.arange(len(values))[:, None] * n_columns + columns
    return np.bincount(places.ravel(), values.ravel(), len(values) * n_columns).reshape(
        -1, n_columns
    )
