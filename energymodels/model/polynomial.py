"""A model's log-weight −E as a polynomial in features, plus table lookups and function calls.

However terms were declared, equal products merge and repeated units fold here. The family, the
engine's plan and exact inference all start from this one form.
"""

import copy
import itertools
import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from energymodels.model.computed import Computed
from energymodels.model.functions import Functions
from energymodels.model.layout import Layout
from energymodels.numerics.arrays import Array, offsets
from energymodels.parameters import entry_numbers
from energymodels.terms import Calls, Lookups, Monomials, Tabulation, Term
from energymodels.units.group import ONE, ZERO, Group

__all__ = ["Polynomial", "Tables"]

Derived = TypeVar("Derived")


class Tables(NamedTuple):
    """Cliques whose log-weight is coefficients[starts + Σ strides · states of `units`]."""

    units: Array
    strides: Array
    starts: Array


class _Sum(NamedTuple):
    """Products of `features`, each times factor · θ[entry]."""

    features: Array
    entries: Array
    factors: Array

    def take(self, rows: Array) -> "_Sum":
        return _Sum(*(array[rows] for array in self))


class Polynomial:
    """The structure of −E, and the map from the parameters θ to its coefficients.

    θ holds all the parameters end to end, at `entries[name]`. The coefficients are: one for each
    feature, those of the products `monomials[k]` of k features at `spans[k]`, the constant at
    `spans[0]`, the tables' cells at `cells`, and then those of `functions`. Coefficient
    `targets[i]` receives `factors[i] · θ[sources[i]]`, except that a Gaussian scale σ enters as
    −1/2σ². What is not linear in θ is added by `computed`.
    """

    def __init__(
        self,
        groups: Sequence[Group],
        terms: Sequence[Term],
        names: Callable[[Group | Term], Mapping[str, str]],
        values: Mapping[str, Array],
        fixed: frozenset[str],
    ) -> None:
        self.layout = Layout(groups)
        bounds = offsets([value.size for value in values.values()]).tolist()
        self.entries = dict(zip(values, map(slice, bounds, bounds[1:]), strict=True))
        self.is_scale = np.zeros(bounds[-1], bool)
        self._derived: dict[Hashable, Any] = {}
        self._original: weakref.ref[Polynomial] | None = None

        self.computed = Computed(bounds[-1])
        self.functions = Functions(self.layout)

        # Products by their number of features: those that are in their final form, and the rest.
        sums: defaultdict[int, list[_Sum]] = defaultdict(list)
        unfolded: defaultdict[int, list[_Sum]] = defaultdict(list)
        lookups: list[tuple[slice, Array, Lookups]] = []
        for group in groups:
            for role, name in names(group).items():
                features, entries = self.own_entries(group, role, name, values[name])
                sums[1].append(_Sum(features[:, None], entries, np.ones(len(entries))))
                self.is_scale[self.entries[name]] = role == "scale"
            if np.count_nonzero(group.base_field()):
                features = np.r_[self.layout.features[group.name]][:, None]
                entries = np.full(len(features), self.computed.one)
                sums[1].append(_Sum(features, entries, np.tile(group.base_field(), group.size)))
        for term in terms:
            for members, span, part, kept in self._expand(term, names(term), values, fixed):
                if isinstance(part, Lookups):
                    starts = [self.layout.units[group.name].start for group in members]
                    lookups.append((span, np.stack(part.units, axis=1) + starts, part))
                    continue
                products = self._products(members, part, span.start)
                if kept is not None:
                    products = products.take(kept[part.entries.ravel()])
                (sums if _is_folded(members, part) else unfolded)[len(members)].append(products)
        while unfolded:
            for order, folded in self._fold(_joined(unfolded.popitem()[1])):
                sums[order].append(folded)
        self._number_coefficients(sums, lookups)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_derived": {}, "_original": None}

    @property
    def order(self) -> int:
        """The most distinct units in a clique."""
        return self.derived(Polynomial._order)

    @property
    def adjacency(self) -> Any:
        """The unit-level graph, as a symmetric sparse matrix with no diagonal.

        A function's clique of very many units shows as a ring through them, not as every pair.
        """
        return self.derived(Polynomial._adjacency)

    def cliques(self) -> Iterator[Array]:
        """The units that interact, as arrays of shape (cliques, k)."""
        yield from self._listed_cliques()
        yield from self.functions.cliques

    def linked(self, theta: Array, entries: Array | slice = slice(None)) -> Array:
        """Some entries of θ as the coefficients take them."""
        is_scale = self.is_scale[entries]
        if is_scale.any():
            theta = theta.copy()
            theta[is_scale] = -0.5 / theta[is_scale] ** 2
        return theta

    def coefficients(self, theta: Array) -> Array:
        parts = self.factors * self.linked(theta)[self.sources]
        found = np.bincount(self.targets, parts, self.n_coefficients).astype(np.float64, copy=False)
        found[self.computed.targets] += self.computed.values(theta)
        return found

    def scaled(self, coefficients: Array, beta: float) -> Array:
        """The coefficients of −β·E. A forbidden cell stays −inf, even at β = 0."""
        scales = np.isfinite(coefficients)
        scales[self.functions.operands] = False
        return np.multiply(coefficients, beta, out=coefficients.copy(), where=scales)

    def may_forbid(self, coefficients: Array) -> bool:
        """Whether some state might have an infinite energy. Any function can return one."""
        return bool(self.functions or np.isinf(coefficients[self.cells]).any())

    def chain_rule(self, theta: Array, gradient: Array) -> Array:
        """A gradient in the coefficients, as one in θ."""
        found = np.bincount(self.sources, self.factors * gradient[self.targets], len(theta))
        found[self.is_scale] /= theta[self.is_scale] ** 3
        return np.asarray(found + self.computed.gradient(theta, gradient[self.computed.targets]))

    def cells_at(self, features: Array) -> Iterator[Array]:
        """For each of `tables`, the coefficient that each row reads for each clique."""
        states = np.zeros((len(features), self.layout.n_units), np.intp)
        for group, statistics in self.layout.by_group(features) if self.tables else ():
            if group.n_states:
                positions = group.positions(group.values(statistics))
                states[:, self.layout.units[group.name]] = positions.reshape(len(states), -1)
        return (starts + states[:, units] @ strides for units, strides, starts in self.tables)

    def derived(self, build: Callable[..., Derived], *options: Hashable) -> Derived:
        """`build(self, *options)`, kept for every model that shares this structure."""
        key, owner = (build, *options), (self._original and self._original()) or self
        if key not in owner._derived:
            # What is built may keep its polynomial. It gets a twin, or the two would form a cycle
            # that holds their arrays until the next full collection.
            twin = copy.copy(owner)
            twin._original = weakref.ref(owner)
            owner._derived[key] = build(twin, *options)
        result: Derived = owner._derived[key]
        return result

    def own_entries(self, group: Group, role: str, name: str, value: Array) -> tuple[Array, Array]:
        """The features that one of a group's parameters multiplies, and each one's entry of θ."""
        entries = self.entries[name].start + entry_numbers(value, group.param_shape(role))
        return self.layout.features_of(group, role), entries.ravel()

    def _order(self) -> int:
        orders = [order for order, features in self.monomials.items() if len(features)]
        for tables in self.tables:
            changes = np.count_nonzero(np.diff(np.sort(tables.units, axis=1), axis=1), axis=1)
            orders.append(1 + int(changes.max(initial=0)))
        return max(orders + [units.shape[1] for units in self.functions.cliques], default=1)

    def _adjacency(self) -> Any:
        ends = [pair for c in self._listed_cliques() for pair in itertools.combinations(c.T, 2)]
        sides = zip(*ends, *self.functions.edges(), strict=True)
        first, second = (np.concatenate(side, dtype=np.int32) for side in sides)
        size = self.layout.n_units
        half = sparse.csr_array((first != second, (first, second)), (size, size))
        return half + half.T  # Adding also drops the False that a repeated unit left.

    def _listed_cliques(self) -> Iterator[Array]:
        yield from (self.layout.unit_of[features] for features in self.monomials.values())
        yield from (tables.units for tables in self.tables)

    def _expand(
        self,
        term: Term,
        name_of: Mapping[str, str],
        values: Mapping[str, Array],
        fixed: frozenset[str],
    ) -> Iterator[tuple[Sequence[Group], slice, Monomials | Lookups, Array | None]]:
        """A term's products and lookups, and its calls for `functions`.

        Each comes with its members' groups, the entries that it indexes, and which of those make
        an edge if not all do.
        """
        params = {role: values[name] for role, name in name_of.items()}
        for part in term.expand(params):
            if isinstance(part, Monomials | Lookups):
                name = name_of[part.role]
                kept = values[name].ravel() != 0 if name in fixed else None
                yield term.groups, self.entries[name], part, kept
                continue
            names = [name_of[role] for role in term.params]
            entries = np.concatenate([np.zeros(0, int), *(np.r_[self.entries[n]] for n in names)])
            learned = np.repeat([n not in fixed for n in names], [values[n].size for n in names])
            if isinstance(part, Calls):
                self.functions.add(part, term.groups, entries, learned.astype(bool))
                continue
            assert isinstance(part, Tabulation)
            theta = term.parameter_vector(params)
            form = None if term.keeps_tables else part.form(theta)
            span = self.computed.add(part, form, entries, learned.astype(bool))
            kept = None if learned.any() else part.values(theta, form) != 0
            yield from ((part.groups, span, piece, kept) for piece in part.expand(form))

    def _products(self, groups: Sequence[Group], part: Monomials, first_entry: int) -> _Sum:
        """A term's products, with their features in the order of the groups."""
        firsts = [self.layout.features[group.name].start for group in groups]
        columns = np.empty((len(firsts), *part.entries.shape), np.int32)
        for axis, index in enumerate(sorted(range(len(firsts)), key=firsts.__getitem__)):
            units, slots, width = part.units[index], part.slots[index], groups[index].width
            if _is_one(slots):
                columns[axis] = ONE
            else:
                columns[axis] = (units if width == 1 else units * width) + (firsts[index] + slots)
        entries = part.entries.ravel() + first_entry
        factors = np.empty(len(entries))
        factors[:] = part.factor
        return _Sum(columns.reshape(len(columns), len(entries)).T, entries, factors)

    def _fold(self, products: _Sum) -> Iterator[tuple[int, _Sum]]:
        """Multiply out repeated units, and split the products by how many features are left."""
        layout, features = self.layout, _sort_rows(products.features)
        if any(group.first_indicator for group in layout.groups):
            features, rows, factors = layout.spell_out_powers(features)
            products = _Sum(features, products.entries[rows], products.factors[rows] * factors)
        unit_of = np.append(layout.unit_of, [ZERO, ONE]).astype(np.int32)
        for left, right in itertools.pairwise(features.T):
            repeats = np.flatnonzero((unit_of[left] == unit_of[right]) & (left >= 0))
            units = unit_of[left[repeats]]
            for index in np.unique(layout.group_of[units]):
                mine = layout.group_of[units] == index
                rows, first = repeats[mine], layout.first_feature[units[mine]]
                slots = layout.groups[index].multiply(left[rows] - first, right[rows] - first)
                left[rows], right[rows] = ONE, np.where(slots < 0, slots, first + slots)
        if features.min(initial=0) >= 0:
            yield features.shape[1], products._replace(features=features)
            return
        features = _sort_rows(features)
        orders = np.where(features[:, 0] == ZERO, -1, (features >= 0).sum(axis=1))
        for order in np.unique(orders[orders >= 0]).tolist():
            left_over = products._replace(features=features[:, features.shape[1] - order :])
            yield order, left_over.take(orders == order)

    def _number_coefficients(
        self, sums: dict[int, list[_Sum]], lookups: list[tuple[slice, Array, Lookups]]
    ) -> None:
        self.monomials: dict[int, Array] = {}
        self.spans: dict[int, slice] = {}
        links, count = [], 0
        for order in [1, *sorted({2, *sums} - {0, 1}), 0]:
            nothing = _Sum(np.zeros((0, order), np.int32), np.zeros(0, np.intp), np.zeros(0))
            features, entries, factors = _joined(sums.pop(order, []) or [nothing])
            if order >= 2:
                self.monomials[order], targets = _distinct_rows(features, self.layout.n_features)
                size = len(self.monomials[order])
            else:
                targets = features.sum(axis=1)
                size = self.layout.n_features if order else 1
            targets += count
            links.append((targets, entries, factors))
            self.spans[order] = slice(count, count + size)
            count += size

        self.tables: list[Tables] = []
        first_cell: dict[tuple[int, int], int] = {}
        for span, units, part in lookups:
            if (key := (span.start, span.stop)) not in first_cell:
                entries = np.r_[span]
                links.append((count + entries - span.start, entries, -np.ones(len(entries))))
                first_cell[key] = count
                count += len(entries)
            self.tables.append(Tables(units, np.array(part.strides), first_cell[key] + part.starts))
        self.cells = slice(self.spans[0].stop, count)

        entries = self.functions.place_at(count, self.computed.one)
        links.append((count + np.arange(len(entries)), entries, np.ones(len(entries))))
        self.n_coefficients = count + len(entries)
        all_links = map(np.concatenate, zip(*links, strict=True))
        self.targets, self.sources, self.factors = self.computed.take_links(*all_links)


def _is_one(slots: Array | int) -> bool:
    return isinstance(slots, int) and slots == ONE


def _is_folded(groups: Sequence[Group], part: Monomials) -> bool:
    """Whether each product is sure to be of different units."""
    names = {group.name for group in groups}
    return len(names) == len(groups) and not any(map(_is_one, part.slots))


def _joined(sums: Sequence[_Sum]) -> _Sum:
    return sums[0] if len(sums) == 1 else _Sum(*map(np.concatenate, zip(*sums, strict=True)))


def _sort_rows(features: Array) -> Array:
    if features.shape[1] == 2:  # The common case, and many times faster than a sort.
        return np.array([np.minimum(*features.T), np.maximum(*features.T)]).T
    return np.sort(features, axis=1)


def _distinct_rows(features: Array, n_features: int) -> tuple[Array, Array]:
    """The distinct rows in order, and which of them each row is."""
    keys, bound = features[:, 0].astype(np.int64), n_features
    for column in features.T[1:]:
        if bound * n_features >= 2**63:
            keys, bound = np.unique(keys, return_inverse=True)[1], len(keys)
        keys *= n_features
        keys += column
        bound *= n_features
    if (keys[1:] > keys[:-1]).all():
        return features, np.arange(len(features))
    # As `np.unique` would, in half its memory. A stable sort is quick on runs that are in order.
    order = keys.argsort(kind="stable")
    keys = keys[order]
    is_first = np.append(True, keys[1:] != keys[:-1])
    keys[order] = is_first.cumsum() - 1
    return features[order[is_first]], keys
