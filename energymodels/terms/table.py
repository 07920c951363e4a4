"""Arbitrary energies over finite units."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from energymodels.numerics.arrays import Array
from energymodels.parameters import Labels, ParamLike, as_param, in_order
from energymodels.terms.term import LARGEST_AS_PRODUCTS, Lookups, Monomials, Term
from energymodels.units.group import Group, Selection

__all__ = ["Table"]

# Kernels index a clique's table with float32, which counts exactly this far.
MAX_CELLS = 2**24
# A small pairwise table runs faster as products of statistics.
_MOST_CELLS_AS_PRODUCTS = 64


class Table(Term):
    """E = energy[x₁, …, x_k] on each clique; an energy of `inf` forbids that state.

    The last k axes of `energy` follow the selections, and each runs over a unit's states in order:
    0 then 1, −1 then +1, or a categorical unit's `states`. Axes before those broadcast against
    the cliques. With no energy, each clique has its own table to learn.

    >>> from energymodels import Binary
    >>> x = Binary("x", 5)
    >>> Table(x[:-1], x[1:], energy=[[0, 0], [0, float("inf")]])  # No two neighbours are on.
    Table(x, x; 4 cliques)
    """

    kind = "table"

    def __init__(self, *selections: Group | Selection, energy: ParamLike = None) -> None:
        super().__init__(selections)
        for group in self.groups:
            if not group.n_states:
                raise TypeError(
                    f"Table needs finite units, and {group.name!r} is continuous; "
                    "use em.Coupling or em.Product"
                )
        states = self.event_shape
        if math.prod(states) > MAX_CELLS:
            raise ValueError(
                f"a Table with shape {states} has {math.prod(states):,} cells; "
                f"the limit is {MAX_CELLS:,}"
            )
        self._set_members([selection.units for selection in self.selections])
        meaning = "the cliques and then each selection's states"
        energy = in_order("energy", energy, *self.axis_labels())
        param = as_param("energy", energy, self.shape + states, meaning, len(states))
        self.params = {"energy": param}

    @property
    def event_shape(self) -> tuple[int, ...]:
        return tuple(group.n_states for group in self.groups)

    def axis_labels(self) -> list[Labels]:
        return [group.state_labels for group in self.groups]

    def check(self, role: str, name: str, value: Array) -> None:
        if not (value > -np.inf).all():
            found = value[~(value > -np.inf)].flat[0]
            raise ValueError(f"{name} holds {found}; expected finite energies, or inf to forbid")

    def form(self, params: Mapping[str, Array]) -> bool:
        """Whether the table expands into products."""
        small = len(self.groups) <= 2 and math.prod(self.event_shape) <= _MOST_CELLS_AS_PRODUCTS
        small &= not self.keeps_tables
        return small and bool((np.abs(params["energy"]) <= LARGEST_AS_PRODUCTS).all())

    def energy(self, values: Sequence[Array], params: Mapping[str, Array]) -> Array:
        tables = params["energy"].reshape(-1, *self.event_shape)
        states = (
            group.positions(x[:, units])
            for group, x, units in zip(self.groups, values, self._cliques(), strict=True)
        )
        return np.asarray(tables[self._table_numbers(params["energy"]), *states].sum(axis=1))

    def expand(self, params: Mapping[str, Array]) -> Iterator[Monomials | Lookups]:
        states, cliques = self.event_shape, self._cliques()
        starts = self._table_numbers(params["energy"]) * math.prod(states)
        if not self.form(params):
            strides = [math.prod(states[axis + 1 :]) for axis in range(len(states))]
            yield Lookups("energy", starts, cliques, strides)
            return
        for parts in itertools.product(*(group.indicators() for group in self.groups)):
            cell, slots, factors = zip(*parts, strict=True)
            entries = starts + np.ravel_multi_index(cell, states)
            yield Monomials("energy", entries, cliques, slots, -math.prod(factors))

    def _table_numbers(self, energy: Array) -> Array:
        leading = energy.shape[: -len(self.groups)]
        return self._per_clique(np.arange(math.prod(leading)).reshape(leading))
