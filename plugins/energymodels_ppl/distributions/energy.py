"""An energy model as a distribution."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import energymodels as em
from energymodels_ppl.algebra.sources import Array, Shape

__all__ = ["Copies", "Energy"]


@dataclass(frozen=True)
class Energy:
    """The distribution of a model's visible units; `sample` also takes the model itself.

    The model's parameters are frozen, unless `learn` leaves those that are not `Fixed` to `em.fit`.
    """

    model: em.Model
    learn: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.model, em.Model):
            hint = "; pass its .model" if hasattr(self.model, "model") else ""
            raise TypeError(f"model is a {type(self.model).__name__}; expected an em.Model{hint}")
        if not self.visible:
            raise ValueError(f"{self.model!r} has no visible units to be the distribution of")

    @property
    def visible(self) -> list[em.Group]:
        groups = self.model.groups.values()
        return [group for group in groups if not (group.hidden or isinstance(group, em.Input))]

    def split(self, name: str, shape: Shape | None) -> tuple[Shape, Shape | None]:
        """A variable's shape as axes for independent copies, and the shape of one."""
        first, *others = self.visible
        if shape is None or others:
            return shape or (), None
        own = len(shape) - len(first.shape)
        for start in (
            [own] if own >= 0 and shape[own:] == first.shape else range(len(shape), -1, -1)
        ):
            if math.prod(shape[start:]) == first.size:
                return shape[:start], shape[start:]
        raise ValueError(
            f"{name!r} has the shape {shape}; expected it to end in {first.shape}, the shape of "
            f"the model's visible units, or in other axes with {first.size} entries"
        )


class Copies:
    """Independent copies of a model, which share its parameters, under a variable's name.

    A lone visible group takes the `name` itself, and any other group "h" becomes "name.h".
    """

    def __init__(
        self,
        name: str,
        energy: Energy,
        batch: Shape,
        shape: Shape | None,
        labels: Sequence[Hashable] | None,
    ) -> None:
        self._model, self._batch, self._labels = energy.model.joint(), batch, labels
        self._count = math.prod(batch)
        self.visible = [group.name for group in energy.visible]
        self.names = {old: f"{name}.{old}" for old in self._model.groups}
        self._shapes = {old: group.shape for old, group in self._model.groups.items()}
        if len(self.visible) == 1:
            self.names[self.visible[0]] = name
            self._shapes[self.visible[0]] = shape or self._shapes[self.visible[0]]
        self.params: dict[str, em.Param] = {}
        for old, value in self._model.parameters.items():
            if not energy.learn or old in self._model.fixed:
                self.params[old] = em.Fixed(value, f"{name}.{old}")
            else:
                is_unset = old in self._model.unset and not batch
                self.params[old] = em.Param(None if is_unset else value, f"{name}.{old}")

    @property
    def constant(self) -> float:
        return self._count * self._model.constant

    @property
    def evidence(self) -> dict[str, Array]:
        return {
            self.names[old]: np.tile(values.ravel(), self._count)
            for old, values in self._model.evidence.items()
        }

    def groups(self, hidden: bool) -> dict[str, em.Group]:
        """`hidden` says whether the model's visible units are hidden in the program."""
        groups = {}
        for old, group in self._model.groups.items():
            options: dict[str, Any] = group.options() | self._params_of(group)
            for role in group.params:
                param, shape = options[role], group.param_shape(role)
                if self._shapes[old] != group.shape and np.ndim(param.value) > len(
                    group.state_shape
                ):
                    value = np.broadcast_to(param.value, shape)
                    value = value.reshape(self._shapes[old] + shape[len(group.shape) :])
                    options[role] = type(param)(value, param.name)
            labels = group.labels if not self._batch else None if group.shape else self._labels
            groups[self.names[old]] = type(group)(
                self.names[old],
                self._batch + self._shapes[old],
                group.hidden or (hidden and old in self.visible),
                labels=labels,
                **options,
            )
        return groups

    def terms(self, groups: Mapping[str, em.Group]) -> Iterator[em.Term]:
        for term in self._model.terms:
            for copy in range(self._count):
                selections = [
                    em.Selection(groups[self.names[s.group.name]], s.units + copy * s.group.size)
                    for s in term.selections
                ]
                yield term.restore(
                    selections, self._params_of(term), term.arrays(), **term.options()
                )

    def _params_of(self, part: em.Group | em.Term) -> dict[str, em.Param]:
        return {role: self.params[old] for role, old in self._model.parameter_names(part).items()}
