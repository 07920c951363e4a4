"""Small cliques of a function term as tables, or as products where those are fewer."""

import functools
import hashlib
import math
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from energymodels.numerics.arrays import Array
from energymodels.terms.calls import Calls
from energymodels.terms.evaluator import FormulaError
from energymodels.terms.term import LARGEST_AS_PRODUCTS, Lookups, Monomials
from energymodels.units.group import ONE, Group

__all__ = ["Tabulation"]

# A clique runs faster as products than as a table if it needs at most this many, for pairs and
# for more units. Larger tables are not tried.
_MOST_PAIRS, _MOST_PRODUCTS, _MOST_CELLS = 64, 16, 2**12
# A coefficient this small a share of its table is rounding error.
_ROUNDING = 1e-13
# Random parameters of these sizes show which products a formula can ever need.
_PROBE_SIZES = (0.1, 1.0, 10.0, 300.0)


class Tabulation:
    """Values that are computed from a term's parameters θ, and the cliques that read them.

    `calls` has a clique for each distinct table, on one unit for each of `groups`. `units` are the
    real cliques' members, and `tables` says which table each has.
    """

    def __init__(
        self, calls: Calls, groups: Sequence[Group], units: Sequence[Array], tables: Array
    ) -> None:
        self.calls, self.groups, self._units, self._tables = calls, groups, units, tables
        self._shape = tuple(group.n_states for group in groups)
        states = np.indices(self._shape).reshape(len(groups), -1)
        self._features = np.hstack(
            [
                g.statistics(np.asarray(g.levels))[state]
                for g, state in zip(groups, states, strict=True)
            ]
        )
        self._latest: tuple[Array, Array, Array | None] | None = None

    def form(self, theta: Array) -> Hashable:
        """The products that stand for the tables at these parameters, or None to look them up."""
        energies, products = self._at(theta)
        if products is None or not (np.abs(energies) <= LARGEST_AS_PRODUCTS).all():
            return None
        probed = self.calls.formula.probed
        if self._structure not in probed:
            probed[self._structure] = self._probe(len(theta))
        needed = np.flatnonzero(_needed(energies, products) | probed[self._structure])
        most = _MOST_PAIRS if len(self.groups) <= 2 else _MOST_PRODUCTS
        return tuple(needed.tolist()) if len(needed) <= most else None

    def size(self, form: Hashable) -> int:
        return self.calls.n_cliques * len(form if isinstance(form, tuple) else self._features)

    def expand(self, form: Hashable) -> Iterator[Monomials | Lookups]:
        """The cliques' log-weights, with entries that index `values`."""
        if not isinstance(form, tuple):
            strides = [math.prod(self._shape[axis + 1 :]) for axis in range(len(self._shape))]
            yield Lookups("", self._tables * len(self._features), self._units, strides)
            return
        for number, product in enumerate(form):
            places = np.unravel_index(product, self._shape)
            slots = [slots[place] for (slots, _), place in zip(self._bases, places, strict=True)]
            yield Monomials("", self._tables * len(form) + number, self._units, slots, -1.0)

    def values(self, theta: Array, form: Hashable) -> Array:
        """Each table's energies, or its products' coefficients."""
        energies, products = self._at(theta)
        if not isinstance(form, tuple):
            return energies.ravel()
        if products is None or np.delete(_needed(energies, products), form).any():
            raise FormulaError(
                f"{self.calls.formula.kind} takes another form at the parameters that it has "
                "reached; start them nearer their final values, or make those that switch it Fixed"
            )
        return products[:, list(form)].ravel()

    def gradient(self, theta: Array, form: Hashable, slopes: Array, wanted: Array) -> Array:
        """∂/∂θ of `values` summed with these slopes."""
        slopes = slopes.reshape(self.calls.n_cliques, -1)
        if isinstance(form, tuple):
            by_product = np.zeros((len(slopes), len(self._features)))
            by_product[:, list(form)] = slopes
            slopes = self._transform(by_product, backwards=True)
        return self.calls.gradient(self._features, theta, slopes.T, wanted)

    def _at(self, theta: Array) -> tuple[Array, Array | None]:
        """The tables, and their products' coefficients if they can have any.

        The latest are kept, since a step of training asks for them several times.
        """
        latest = self._latest
        if latest is None or not np.array_equal(latest[0], theta):
            energies = self._energies(theta)
            expands = len(self._features) <= _MOST_CELLS and np.isfinite(energies).all()
            products = self._transform(energies) if expands else None
            latest = self._latest = theta.copy(), energies, products
        return latest[1:]

    def _energies(self, theta: Array, strict: bool = True) -> Array:
        energies, violations = self.calls.energies(self._features, theta, strict)
        return np.where(violations > 0, np.inf, energies).T

    @functools.cached_property
    def _structure(self) -> Hashable:
        """What the tables depend on, besides θ. Terms declared in a loop mostly share it."""
        calls = self.calls
        arrays = calls.bounds, calls.cells, calls.features, calls.entries, self._features
        digest = hashlib.blake2b(b"".join(array.tobytes() for array in arrays)).digest()
        return calls.operands, self._shape, digest

    @functools.cached_property
    def _bases(self) -> list[tuple[list[int], Array]]:
        """For each member: some slots, and each state's indicator in those, as (state, slot)."""
        bases = []
        for group in self.groups:
            matrix = group.indicator_matrix()
            slots = [slot for slot in range(ONE, group.width) if matrix[:, slot].any()]
            bases.append((slots, matrix[:, slots]))
        return bases

    def _transform(self, tables: Array, backwards: bool = False) -> Array:
        """Cells as the coefficients of products, or the transpose of that map."""
        result = tables
        for _, matrix in self._bases:  # Each axis in turn is transformed, and moved to the end.
            split = result.reshape(len(tables), len(matrix), tables.shape[1] // len(matrix))
            result = split.swapaxes(1, 2) @ (matrix.T if backwards else matrix)
        return result.reshape(tables.shape)

    def _probe(self, n_entries: int) -> Array:
        rng, needed = np.random.default_rng(0), np.zeros(len(self._features), bool)
        for size in _PROBE_SIZES:
            theta = size * rng.standard_normal(n_entries)
            for probe in (theta, np.abs(theta), -np.abs(theta), np.abs(theta[::-1])):
                energies = self._energies(probe, strict=False)
                finite = energies[(np.abs(energies) < 1e300).all(axis=1)]
                needed |= _needed(finite, self._transform(finite))
        return needed


def _needed(energies: Array, products: Array) -> Array:
    noise = _ROUNDING * np.abs(energies).max(axis=1, keepdims=True, initial=0)
    return np.asarray((np.abs(products) > noise).any(axis=0))
