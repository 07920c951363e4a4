"""Values that a model holds for some of its units, each group's as (size,) with NaN for none."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from energymodels.model.states import decoded
from energymodels.numerics.arrays import Array, frozen
from energymodels.units import Group
from energymodels.units.input import Input

__all__ = [
    "Evidence",
    "ImpossibleError",
    "as_shown",
    "check_inputs",
    "contradicts",
    "filled",
    "merged",
]

Evidence: TypeAlias = Mapping[str, Array]


class ImpossibleError(ValueError):
    """The model forbids every state that agrees with what is given."""


def contradicts(x: Array, held: Array) -> Array:
    # Draws are float32, and agree with the evidence that they were rounded from.
    return np.asarray(np.abs(x.astype(np.float32) - held.astype(np.float32)) > 0)


def filled(argument: str, group: Group, x: Array, held: Array) -> Array:
    """Rows of values with their gaps filled from the evidence. Only an input's may differ."""
    differs = contradicts(x, held)
    if differs.any() and not isinstance(group, Input):
        unit = group.unit_name(int(np.argmax(differs)) % group.size)
        raise ImpossibleError(
            f"{argument} is impossible: it contradicts the model's evidence about {unit}; "
            "leave that value out, or drop the evidence with model.given(None)"
        )
    return np.where(np.isnan(x), held, x)


def merged(argument: str, old: Evidence, new: Evidence, groups: Mapping[str, Group]) -> Evidence:
    both = dict(old)
    for name, x in new.items():
        if not np.isnan(x).all():
            x = filled(argument, groups[name], x, old[name]) if name in old else x
            both[name] = frozen(x.astype(np.float64))
    return both


def as_shown(group: Group, x: Array) -> Array:
    """Evidence as users write it, in the group's shape."""
    return decoded(group, x, np.nan).reshape(group.shape)


def check_inputs(argument: str, values: Mapping[str, Array], inputs: Mapping[str, Group]) -> None:
    for name, group in inputs.items():
        absent = np.isnan(values[name]) if name in values else np.ones(group.size, bool)
        if absent.any():
            unit = group.unit_name(int(np.argmax(absent)) % group.size)
            raise ValueError(
                f"{argument} lacks the input {name!r}, at {unit}. The model is conditional on its "
                f"inputs and cannot fill them in; supply them all, or hold them with "
                f"model.given({{{name!r}: ...}})"
            )
