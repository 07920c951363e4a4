"""The names, ties and current values of a model's parameters."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from energymodels.numerics.arrays import Array, frozen
from energymodels.numerics.checks import unknown_name
from energymodels.parameters import Param, as_param, in_order
from energymodels.terms import Term
from energymodels.units import Group

__all__ = ["MAX_NUMBERS", "ParameterStore"]

MAX_NUMBERS = 10**9


class ParameterStore:
    """Each `Param` has one name here, and Params that share a name are one parameter."""

    def __init__(self) -> None:
        self.values: dict[str, Array] = {}
        self.fixed: set[str] = set()
        self.unset: set[str] = set()
        self._names: dict[Param, str] = {}
        # Names whose values were only declared. Those from a model win over any declaration.
        self._declared: set[str] = set()
        # How each name is read: as a scale, as a symmetric matrix, or plainly.
        self._readings: dict[str, str] = {}
        # The last number that each repeated default name was given.
        self._repeats: dict[str, int] = {}

    def names(self, part: Group | Term) -> dict[str, str]:
        return {role: self._names[param] for role, param in part.params.items()}

    def of(self, part: Group | Term) -> dict[str, Array]:
        return {role: self.values[self._names[param]] for role, param in part.params.items()}

    def copy(self) -> "ParameterStore":
        """A store to build on, in which the values so far win over later declarations."""
        store = ParameterStore()
        vars(store).update({k: table.copy() for k, table in vars(self).items() if k != "_declared"})
        return store

    def only(self, parts: Iterable[Group | Term]) -> "ParameterStore":
        """The parameters that these parts use, under the same names."""
        store = ParameterStore()
        store._names = {p: self._names[p] for part in parts for p in part.params.values()}
        store.values = {name: self.values[name] for name in store._names.values()}
        store.fixed, store.unset = (
            store.values.keys() & self.fixed,
            store.values.keys() & self.unset,
        )
        store._readings = {name: self._readings[name] for name in store.values}
        return store

    def declare(self, part: Group | Term, first: Group | Term) -> None:
        """Take in a part's parameters. `first` is the part, or an earlier group of that name."""
        for role, param in part.params.items():
            name = self._name(part, role, first)
            if param.value is None:
                if name not in self.values:
                    self._enter_unset(name, part, role)
            elif name in self._declared or not self._has_value(name):
                self._declared.add(name)
                self._offer(name, param.value, not param.learnable)

    def inherit(
        self, source: "ParameterStore", parts: Iterable[tuple[Group | Term, Group | Term]]
    ) -> None:
        """Take in another model's parameters, given its parts, each paired as for `declare`."""
        renamed: dict[str, str] = {}
        for part, first in parts:
            for role, old in source.names(part).items():
                if old in renamed:
                    self._names.setdefault(part.params[role], renamed[old])
                name = renamed[old] = self._name(part, role, first, old)
                if old not in source.unset:
                    self._offer(name, source.values[old], old in source.fixed)
                elif name not in self.values:
                    self._enter_unset(name, part, role)

    def updated(self, values: Mapping[str, Any], parts: Sequence[Group | Term]) -> "ParameterStore":
        if not isinstance(values, Mapping):
            raise TypeError(f"values is a {type(values).__name__}; expected names mapped to arrays")
        store = self.copy()
        for name, value in values.items():
            if name not in self.values:
                raise unknown_name("with_parameters", name, self.values)
            if getattr(value, "axes", None):
                user = next(part for part in parts if name in self.names(part).values())
                value = in_order(name, value, *user.axis_labels())
            shape = self.values[name].shape
            new = as_param(name, value, shape, "its shape in the model", None).value
            if new is None:
                raise TypeError(f"{name} is {value!r}; expected numbers")
            if isinstance(value, Param):
                (store.fixed.discard if value.learnable else store.fixed.add)(name)
            store._enter(name, new if new.shape == shape else frozen(np.broadcast_to(new, shape)))
        store.check(part for part in parts if any(n in values for n in self.names(part).values()))
        return store

    def check(self, parts: Iterable[Group | Term]) -> None:
        """Refuse a value that does not suit every part that uses it."""
        for part in parts:
            for role, name in self.names(part).items():
                value = self.values[name]
                self._check_shape(part, role, name)
                if name not in self.unset:
                    part.check(role, name, value)
                reading = part.reading(role, value)
                if self._readings.setdefault(name, reading) != reading:
                    raise ValueError(
                        f"{name} is used both as {self._readings[name]} and as {reading}; "
                        "give each use its own parameter"
                    )

    def _check_shape(self, part: Group | Term, role: str, name: str) -> None:
        try:
            part.check_shape(role, name, self.values[name].shape)
        except ValueError as error:
            if name not in self.unset:
                raise
            raise ValueError(
                f"{error}. With no value, it took the shape of its first use; "
                "to share one number, give it one, as in em.Param(0.0, name='J')"
            ) from None

    def _name(self, part: Group | Term, role: str, first: Group | Term, old: str = "") -> str:
        """The name of a part's parameter. `old` is what its last model called it."""
        param = part.params[role]
        if first is not part:
            name = self._names[first.params[role]]
            if param.name not in (None, name):
                raise ValueError(
                    f"the {role} of {part!r} is named both {name!r} and {param.name!r}; "
                    "use one declaration of the group in both places"
                )
            self._names.setdefault(param, name)
            return name
        if param not in self._names:
            owner = part.name if isinstance(part, Group) else "-".join(g.name for g in part.groups)
            earlier = old or param.default_name
            reused = None if earlier in self.values else earlier
            self._names[param] = param.name or reused or self._numbered(f"{owner}.{role}")
        return self._names[param]

    def _numbered(self, name: str) -> str:
        numbered = name
        while numbered in self.values:
            self._repeats[name] = self._repeats.get(name, 1) + 1
            numbered = f"{name}.{self._repeats[name]}"
        return numbered

    def _has_value(self, name: str) -> bool:
        return name in self.values and name not in self.unset

    def _offer(self, name: str, value: Array, fixed: bool) -> None:
        """Give a parameter its first value, or make sure that it has this one."""
        if not self._has_value(name):
            self._enter(name, value)
            if fixed:
                self.fixed.add(name)
        elif fixed != (name in self.fixed):
            raise ValueError(f"{name} is declared both Fixed and learnable; declare it one way")
        elif value is not self.values[name] and not np.array_equal(self.values[name], value):
            if name not in self._declared:
                raise ValueError(
                    f"two models share {name} and give it different values; "
                    "set the one that you want in both, using with_parameters"
                )
            raise ValueError(
                f"{name} is declared twice, with different values; "
                "use one declaration in both places, or give them different names"
            )

    def _enter(self, name: str, value: Array) -> None:
        self.values[name] = value
        self.unset.discard(name)
        self._readings.pop(name, None)

    def _enter_unset(self, name: str, part: Group | Term, role: str) -> None:
        shape = part.param_shape(role)
        if math.prod(shape) > MAX_NUMBERS:
            raise ValueError(
                f"{name} would have shape {shape}, past the limit of {MAX_NUMBERS:,} numbers; "
                "give it a smaller value that the cliques share"
            )
        self.values[name] = np.broadcast_to(part.default(role), shape)
        self.unset.add(name)
