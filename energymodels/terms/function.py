"""Terms whose energy is a user's function."""

import functools
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from energymodels.numerics.arrays import Array, Shape, offsets
from energymodels.parameters import Fixed, Param, as_param, entry_numbers, in_order
from energymodels.terms.arguments import Members, Sum, Values
from energymodels.terms.calls import Calls
from energymodels.terms.evaluator import Operand
from energymodels.terms.lowering import Argument, Cliques, lower
from energymodels.terms.tabulation import Tabulation
from energymodels.terms.term import Term
from energymodels.units.group import Selection

if TYPE_CHECKING:
    from energymodels.terms.formula import Formula

__all__ = ["FunctionTerm"]

MAX_NUMBERS = 2 * 10**8


class FunctionTerm(Term):
    """E = f(values, parameters) on each clique. Calling what `@em.term` returns makes one."""

    def __init__(
        self,
        formula: "Formula",
        arguments: Sequence[Any],
        params: Mapping[str, Any],
        event_ndims: Mapping[str, int] | None = None,
    ) -> None:
        self.formula = formula
        self.kind = formula.kind  # type: ignore[misc]
        given = (a if isinstance(a, Values) else Values(a) for a in arguments)
        self.arguments = dict(zip(formula.arguments, given, strict=True))
        super().__init__([argument.selection for argument in self.arguments.values()])
        if formula.check:
            formula.check(*(selection.group for selection in self.selections))
        self._set_members([self._clique_axes(name) for name in self.arguments])
        self.params, self._events, self._owners = {}, dict[str, Shape](), {}
        for role, value in params.items():
            self._add_parameter(role, value, (event_ndims or {}).get(role))
        for name, argument in self.arguments.items():
            for role, param in argument.params.items():
                if formula.is_constraint and role in argument.plain:
                    param = Fixed(np.asarray(param.value))
                if self.params.setdefault(f"{name}_{role}", param) is not param:
                    raise ValueError(f"{self.kind} has two parameters named {name}_{role}")
                self._owners[f"{name}_{role}"] = argument, role
        if self.working_size > MAX_NUMBERS:
            raise ValueError(
                f"{self!r} reads {self.working_size:,} numbers in all; the limit is {MAX_NUMBERS:,}"
            )
        self._lowered: dict[Hashable, list[tuple[Calls, Tabulation | None]]] = {}
        # A mistake in the function shows on the line that declares the term.
        formula.evaluator(self._operands)

    @classmethod
    def from_saved(
        cls,
        formula: "Formula",
        selections: Sequence[Selection],
        params: Mapping[str, Param],
        arrays: Mapping[str, Array],
    ) -> Self:
        own, arguments = dict(params), list[Values]()
        if len(selections) == len(formula.arguments):
            for name, selection in zip(formula.arguments, selections, strict=True):
                mask, axes = arrays.get(f"{name}.mask"), arrays.get(f"{name}.axes")
                if axes is None:
                    arguments.append(Values(selection, mask))
                    continue
                weight, offset = (own.pop(f"{name}_{role}", None) for role in ("weight", "offset"))
                arguments.append(Sum(selection, weight, offset, axis=axes.tolist(), mask=mask))
        if not arguments or own.keys() != formula.defaults.keys():
            raise ValueError(
                f"its term {formula.kind} has {len(selections)} selections and the parameters "
                f"{sorted(own)}, which do not suit {formula!r}"
            )
        ndims = {role: int(arrays.get(f"{role}.event_ndim", 0)) for role in own}
        ordered = {role: own[role] for role in formula.defaults}
        return cls(formula, arguments, ordered, ndims)._restored(arrays)

    def restore(  # type: ignore[override]
        self,
        selections: Sequence[Selection],
        params: Mapping[str, Param],
        arrays: Mapping[str, Array],
        **options: Any,
    ) -> Self:
        return self.from_saved(self.formula, selections, params, arrays)

    @property
    def working_size(self) -> int:
        widths = [math.prod(shape) for shape in self._events.values()] + [
            math.prod(argument.full_shape) // max(units.size, 1)
            for argument, units in zip(self.arguments.values(), self.members, strict=True)
        ]
        return math.prod(self.shape) * sum(widths)

    def param_shape(self, role: str) -> Shape:
        if role in self._events:
            return self.shape + self._events[role]
        argument, own_role = self._owners[role]
        assert isinstance(argument, Sum)
        return argument.param_shape(own_role)

    def options(self) -> dict[str, Any]:
        return self.formula.options

    def arrays(self) -> dict[str, Array]:
        arrays = {f"{role}.event_ndim": np.array(len(s)) for role, s in self._events.items() if s}
        for name, argument in self.arguments.items():
            arrays |= {f"{name}.{key}": array for key, array in argument.arrays().items()}
        return super().arrays() | arrays

    def keeping(self, cliques: Array) -> Self:
        term = super().keeping(cliques)
        if term is not self:
            term._lowered = {}
        return term

    def joins(self, a: Selection, b: Selection) -> Array:
        counts = np.zeros((2, *self.shape), np.intp)
        lowest, highest = np.full(self.shape, np.inf), np.full(self.shape, -np.inf)
        for name, argument in self.arguments.items():
            units, *_, present = argument.members(name in self.formula.vectors)
            for side, selection in enumerate((a, b)):
                if argument.selection.group.name == selection.group.name:
                    inside = np.isin(units, selection.units) & present
                    counts[side] += inside.sum(axis=-1)
                    lowest = np.minimum(
                        lowest, np.where(inside, units, np.inf).min(-1, initial=np.inf)
                    )
                    highest = np.maximum(highest, np.where(inside, units, -1).max(-1, initial=-1))
        return np.asarray(
            counts.all(axis=0) & ((a.group.name != b.group.name) | (lowest < highest))
        )

    def form(self, params: Mapping[str, Array]) -> Hashable:
        theta = self.parameter_vector(params)
        return tuple(table and table.form(theta) for _, table in self._lower(params))

    def energy(self, values: Sequence[Array], params: Mapping[str, Array]) -> Array:
        return self.energy_of_calls([calls for calls, _ in self._lower(params)], values, params)

    def expand(self, params: Mapping[str, Array]) -> Iterator[Calls | Tabulation]:
        return (table or calls for calls, table in self._lower(params))

    @property
    def _title(self) -> str:
        return self.kind

    def _clique_axes(self, name: str) -> Array:
        """An empty stand-in with the shape of an argument's cliques."""
        argument, is_vector = self.arguments[name], name in self.formula.vectors
        if is_vector and not argument.shape:
            raise ValueError(f"{name} of {self.kind} is a vector, and got a single value")
        if argument.mask is not None and not (is_vector or isinstance(argument, Sum)):
            raise TypeError(
                f"{name} of {self.kind} is a single value, and got a list of selections; "
                f"declare @em.term(vectors=[{name!r}]), or pass em.Sum of the list"
            )
        return np.broadcast_to(0, argument.shape[: len(argument.shape) - is_vector])

    def _add_parameter(self, role: str, value: Any, ndim: int | None) -> None:
        if role not in self.formula.vectors:
            value = in_order(role, value, *self.axis_labels())
        if role in self.formula.fixed and not isinstance(value, Param):
            if value is None:
                raise TypeError(f"{self.kind} needs a value for {role}")
            value = Fixed(value)
        param = value if isinstance(value, Param) else Param(value)
        if ndim is None:
            ndim = param.event_ndim or int(role in self.formula.vectors)
        shape = () if param.value is None else param.value.shape
        if len(shape) < ndim:
            raise ValueError(
                f"{role} of {self.kind} has shape {shape}; expected a value with at least {ndim} "
                "axes, since it reaches the function as an array"
            )
        self._events[role] = shape[len(shape) - ndim :]
        meaning = "one for each clique (to pass it whole, list it in @em.term(vectors=...))"
        self.params[role] = as_param(role, param, self.param_shape(role), meaning, None)

    @functools.cached_property
    def _operands(self) -> tuple[Operand, ...]:
        values = [
            Operand(
                is_whole=bool(argument.selection.group.state_shape)
                and not isinstance(argument, Sum),
                is_array=name in self.formula.vectors,
                is_decimal=self.formula.is_constraint and _may_round(argument),
            )
            for name, argument in self.arguments.items()
        ]
        return (*values, *(Operand(False, bool(s), s[1:]) for s in self._events.values()))

    def _lower(self, params: Mapping[str, Array]) -> list[tuple[Calls, Tabulation | None]]:
        """The cliques in runs of one size. Only the parameters' shapes matter here."""
        key = tuple(params[role].shape for role in self.params)
        if key not in self._lowered:
            starts = offsets([params[role].size for role in self.params])
            first = dict(zip(self.params, starts.tolist(), strict=False))
            arguments = [self._argument(name, params, first) for name in self.arguments]
            entries = [
                first[role]
                + self._by_clique(entry_numbers(params[role], self.shape + event), event)
                for role, event in self._events.items()
            ]
            self._lowered[key] = list(
                lower(self.formula, self._operands, Cliques(arguments, entries))
            )
        return self._lowered[key]

    def _argument(
        self, name: str, params: Mapping[str, Array], first: Mapping[str, int]
    ) -> Argument:
        argument, is_vector = self.arguments[name], name in self.formula.vectors
        group, weight, offset = argument.selection.group, f"{name}_weight", f"{name}_offset"
        shape = params[weight].shape if "weight" in argument.params else ()
        members = argument.members(is_vector, shape[: len(shape) - len(group.state_shape)])
        members = Members._make(self._by_clique(array, array.shape[-1:]) for array in members)
        if "weight" in argument.params:
            entries = first[weight] + members.entries * math.prod(group.state_shape)
        else:
            entries = np.full_like(members.entries, -1)
        event = argument.shape[-1:] if is_vector else ()
        shifts = np.zeros((self.n_cliques, 0), np.intp)
        if "offset" in argument.params:
            shifts = first[offset] + self._by_clique(
                entry_numbers(params[offset], argument.shape), event
            )
        n_sums = math.prod(event) if isinstance(argument, Sum) else None
        return Argument(group, members._replace(entries=entries), shifts, n_sums)

    def _by_clique(self, array: Array, event: Shape) -> Array:
        return self._per_clique(array, event).reshape(self.n_cliques, math.prod(event))


def _may_round(argument: Values) -> bool:
    """Whether it is a weighted sum, with no weight so small that it would pass for rounding."""
    sizes = [np.abs(p.value) for p in argument.params.values() if p.value is not None]
    return bool(argument.params) and not any(((s > 0) & (s < 1e-9)).any() for s in sizes)
