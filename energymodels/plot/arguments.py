"""Reading the arguments that several pictures share."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from energymodels.model.model import Model
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import unknown_name
from energymodels.sampling import Samples
from energymodels.units.group import Group, Selection, as_selection

__all__ = ["check_samples", "main_group", "select", "unit_label", "unit_numbers"]


def check_samples(samples: Any) -> None:
    if not isinstance(samples, Samples):
        raise TypeError(
            f"samples is a {type(samples).__name__}; expected what em.sample returns. "
            "For an array of images, use plot.images"
        )


def select(argument: str, units: Any, groups: Mapping[str, Group]) -> Selection:
    """A group's name, a group or a selection, as a selection from one of these groups."""
    name = units if isinstance(units, str) else as_selection(units).group.name
    if name not in groups:
        raise unknown_name(argument, name, groups)
    selection = as_selection(groups[name] if isinstance(units, str) else units)
    if selection.group.shape != groups[name].shape:
        raise ValueError(f"{argument} selects from {selection.group!r}; expected {groups[name]!r}")
    return Selection(groups[name], selection.units)


def unit_numbers(argument: str, units: Any, model: Model) -> Array:
    """The model's numbers for the units of one selection, or of a list of them."""
    parts = units if isinstance(units, list | tuple) else [units]
    selections = [select(argument, part, model.groups) for part in parts]
    numbers = [model.layout.units[s.group.name].start + s.units.ravel() for s in selections]
    if not sum(map(len, numbers)):
        raise ValueError(f"{argument} selects no units; expected at least one")
    return np.concatenate(numbers)


def main_group(groups: Mapping[str, Group]) -> Group:
    """The group that a picture shows by default: the largest that is not hidden."""
    if not groups:
        raise ValueError("the model has no units to draw")
    return max(groups.values(), key=lambda group: (not group.hidden, group.size))


def unit_label(model: Model, unit: int) -> str:
    group = model.layout.groups[model.layout.group_of[unit]]
    index = int(unit) - model.layout.units[group.name].start
    return str(group.labels[index]) if group.labels else group.unit_name(index)
