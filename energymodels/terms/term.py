"""What every energy term has: cliques, parameters, an energy and an expansion."""

import abc
import copy
import itertools
import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from energymodels.numerics.arrays import Array, Shape
from energymodels.parameters import Labels, Param, Parametrised, entry_numbers
from energymodels.units.group import Group, Selection, as_selection

if TYPE_CHECKING:
    from energymodels.terms.calls import Calls
    from energymodels.terms.tabulation import Tabulation

__all__ = ["LARGEST_AS_PRODUCTS", "MAX_CLIQUES", "Lookups", "Monomials", "Term"]

MAX_CLIQUES = 2 * 10**8
# The products that stand for a table cancel each other, so large energies would drown small ones.
LARGEST_AS_PRODUCTS = 64.0


class Monomials(NamedTuple):
    """Log-weights factor · parameter.flat[entry] · Π statistic; the arrays broadcast together.

    `units` and `slots` have an item for each of the term's selections. A slot is the number of
    one of the unit's statistics, or `ONE`.
    """

    role: str
    entries: Array
    units: Sequence[Array]
    slots: Sequence[Array | int]
    factor: float | Array = 1.0


class Lookups(NamedTuple):
    """Energies parameter.flat[start + Σ stride · state], one for each clique."""

    role: str
    starts: Array
    units: Sequence[Array]
    strides: Sequence[int]


class Term(Parametrised):
    """A sum of one energy function over cliques of units.

    A term is a declaration. The current values of its parameters are in the model.
    """

    kind: ClassVar[str]
    # Whether tables must stay lookups. As products, parts of a clique could lose its last unit.
    keeps_tables = False

    def __init__(self, selections: Sequence[Group | Selection]) -> None:
        if not selections:
            raise TypeError(f"{self._title} needs at least one selection of units")
        self.selections = tuple(map(as_selection, selections))
        self.groups = tuple(selection.group for selection in self.selections)
        # For each selection, its unit in each clique; they broadcast to `shape`.
        self.members: Sequence[Array] = ()
        self.shape: tuple[int, ...] = ()
        # Which cliques exist; None if all do.
        self.kept: Array | None = None

    def __repr__(self) -> str:
        names = ", ".join(group.name for group in self.groups)
        return f"{self._title}({names}; {self.n_cliques:,} cliques)"

    def __add__(self, other: Any) -> Any:
        if isinstance(other, Term | Group):
            raise TypeError(
                "terms add to a model, not to each other; write em.Model(first, second)"
            )
        return NotImplemented

    @property
    def n_cliques(self) -> int:
        return math.prod(self.shape) if self.kept is None else int(np.count_nonzero(self.kept))

    @property
    def event_shape(self) -> tuple[int, ...]:
        """The axes that a parameter has for one clique."""
        return ()

    @property
    def working_size(self) -> int:
        """About how many numbers `energy` holds at once for each row."""
        return math.prod(self.shape) * len(self.groups)

    def param_shape(self, role: str) -> tuple[int, ...]:
        return self.shape + self.event_shape

    def axis_labels(self) -> list[Labels]:
        first, *others = self.selections
        is_by_unit = not others and first.shape == self.shape and len(self.shape) == 1
        return [first.labels] if is_by_unit else []

    def check_shape(self, role: str, name: str, shape: Shape) -> None:
        super().check_shape(role, name, shape)
        states = self.event_shape
        if states and shape[-len(states) :] != states:
            raise ValueError(
                f"{name} has shape {shape}; expected it to end in {states}, the states of its "
                "units, since one value for all states has no effect. For a term that rewards "
                "equal states, use a multiple of np.eye"
            )

    def mirrored(self, value: Array) -> Array:
        """A parameter with any redundant entries copied from those that the expansion reads."""
        return value

    def form(self, params: Mapping[str, Array]) -> Hashable:
        """Whatever about the parameters' values decides the structure of the expansion."""
        return None

    def options(self) -> dict[str, Any]:
        """Plain values that a model file passes to `restore` by keyword."""
        return {}

    def arrays(self) -> dict[str, Array]:
        """What `restore` needs, besides selections and parameters."""
        return {} if self.kept is None else {"kept": self.kept}

    @classmethod
    def restore(
        cls, selections: Sequence[Selection], params: Mapping[str, Param], arrays: Mapping[str, Any]
    ) -> Self:
        term = cls(*selections, **params)  # type: ignore[arg-type]
        return term._restored(arrays)

    def keeping(self, cliques: Array) -> Self:
        """This term on fewer cliques. Its parameters keep their shapes."""
        kept = np.broadcast_to(np.asarray(cliques, bool), self.shape)
        if kept.all():
            return self
        term = copy.copy(self)
        term.kept = kept if self.kept is None else kept & self.kept
        return term

    def joins(self, a: Selection, b: Selection) -> Array:
        """Which cliques hold a unit of `a` and another unit of `b`."""
        joined = np.zeros((), bool)
        members = zip(self.groups, self.members, strict=True)
        for (group, units), (other_group, others) in itertools.permutations(members, 2):
            if (group.name, other_group.name) == (a.group.name, b.group.name):
                distinct = group.name != other_group.name or units != others
                joined = joined | (a.holds[units] & b.holds[others] & distinct)
        return joined

    def parameter_vector(self, params: Mapping[str, Array]) -> Array:
        """This term's parameters end to end."""
        return np.concatenate([[], *(params[role].ravel() for role in self.params)])

    def energy_of_calls(
        self, parts: Iterable["Calls"], values: Sequence[Array], params: Mapping[str, Array]
    ) -> Array:
        """`energy`, for a term that expands into these calls."""
        features = np.hstack(
            [
                group.statistics(x).reshape(len(x), group.size * group.width)
                for group, x in zip(self.groups, values, strict=True)
            ]
        )
        theta = self.parameter_vector(params)
        energy, violation = sum(
            (c.totals(features, theta) for c in parts), np.zeros((2, len(features)))
        )
        return np.where(violation > 0, np.inf, energy)

    @abc.abstractmethod
    def energy(self, values: Sequence[Array], params: Mapping[str, Array]) -> Array:
        """The energy of each row, given each selection's whole group as (rows, group.size)."""

    @abc.abstractmethod
    def expand(
        self, params: Mapping[str, Array]
    ) -> Iterator["Monomials | Lookups | Calls | Tabulation"]:
        """The same energy, in the forms that the engine and exact inference work with."""

    @property
    def _title(self) -> str:
        return type(self).__name__

    def _restored(self, arrays: Mapping[str, Array]) -> Self:
        if "kept" not in arrays:
            return self
        if arrays["kept"].shape != self.shape:
            raise ValueError(f"{self!r} lists its cliques with the shape {arrays['kept'].shape}")
        return self.keeping(arrays["kept"])

    def _set_members(self, members: Sequence[Array]) -> None:
        shapes = [units.shape for units in members]
        try:
            self.shape = np.broadcast_shapes(*shapes)
        except ValueError:
            raise ValueError(
                f"the selections of {self._title} have shapes "
                f"{', '.join(map(str, shapes))}, which do not broadcast into cliques; "
                "to join every pair, use em.Coupling"
            ) from None
        self.members = members
        if self.n_cliques > MAX_CLIQUES:
            raise ValueError(
                f"{self!r} exceeds the limit of {MAX_CLIQUES:,} cliques in a term; "
                "list only the cliques that you need, or give Coupling a sparse mask"
            )

    def _per_clique(self, array: Array, event_shape: tuple[int, ...] = ()) -> Array:
        """An array that broadcasts against the cliques, with one row for each that exists."""
        shape = self.shape + event_shape
        # Even a broadcast that changes nothing takes longer than the rest of a small term's work.
        full = array if array.shape == shape else np.broadcast_to(array, shape)
        return full.reshape(self.n_cliques, *event_shape) if self.kept is None else full[self.kept]

    def _cliques(self) -> list[Array]:
        return [self._per_clique(units) for units in self.members]

    def _entries(self, value: Array) -> Array:
        """The entries of a parameter that each clique reads: (cliques, *event_shape)."""
        return self._per_clique(
            entry_numbers(value, self.shape + self.event_shape), self.event_shape
        )
