"""Which column holds each unit, and which value each cell stands for."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from energymodels.io.data.column import CellError, Column
from energymodels.io.data.labels import TRUTH, as_text, folded, name_key, tidied
from energymodels.numerics.arrays import Array
from energymodels.units import Group

__all__ = ["column_names", "encode", "finder", "states_of"]

Item = TypeVar("Item", bound=Hashable)


def column_names(group: Group) -> Sequence[Hashable]:
    """Each unit's label, or else its name, such as "v[3]"."""
    if group.labels is not None:
        return group.labels
    return [group.name] if group.size == 1 else list(map(group.unit_name, range(group.size)))


def finder(
    items: Iterable[Item], key: Callable[[Hashable], Hashable] = name_key
) -> Callable[[Hashable], list[int]]:
    """A function that gives the positions of the items equal to a name, or else alike in `key`."""
    exact: defaultdict[str, list[int]] = defaultdict(list)
    alike: defaultdict[Hashable, list[int]] = defaultdict(list)
    for position, item in enumerate(items):
        exact[as_text(item)].append(position)
        alike[key(item)].append(position)
    return lambda name: exact.get(as_text(name)) or alike.get(key(name), [])


def states_of(group: Group) -> Sequence[Hashable]:
    assert group.levels is not None
    states: list[Hashable] = group.decode(group.levels).tolist()
    return states


def encode(column: Column, group: Group) -> tuple[Array, Array]:
    """The number that each cell is to a group's units, and the codes of unknown labels."""
    if not group.has_state_labels:
        return _as_numbers(column, group), np.empty(0, int)
    states = states_of(group)
    are_truths = all(folded(as_text(state)) in TRUTH for state in states)
    positions = {state: position for position, state in enumerate(states)}
    find = finder(states, _key(are_truths))
    x = np.full(len(column.cells), np.nan)
    for code, cell in enumerate(column.cells):
        label = tidied(cell) if column.is_written else cell
        # A state named "NA" is not missing.
        if (position := positions.get(label, positions.get(column.numbers[code]))) is not None:
            x[code] = position
        elif not column.missing[code] and len(found := find(label)) == 1:
            x[code] = found[0]
    return x, np.flatnonzero(np.isnan(x) & ~column.missing)


def _key(are_truths: bool) -> Callable[[Hashable], Hashable]:
    def key(label: Hashable) -> Hashable:
        text = folded(as_text(label))
        return TRUTH.get(text, text) if are_truths else text

    return key


def _as_numbers(column: Column, group: Group) -> Array:
    column.check_percentages()
    x = column.numbers.copy()
    for code in column.words:
        truth = TRUTH.get(folded(tidied(as_text(column.cells[code]))))
        if truth is None or group.levels is None or len(group.levels) != 2:
            raise CellError(
                [code], "which is not a number; correct it, or list it in the 'missing' option"
            )
        x[code] = group.levels[truth]
    if len(wrong := np.flatnonzero(~(group.allows(x, True) | np.isnan(x)))):
        raise CellError(wrong, f"but {group.remedy(x, True)}")
    return x
