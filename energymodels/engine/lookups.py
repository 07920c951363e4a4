"""A model's tables as the flat arrays that the sweep reads."""

from typing import NamedTuple

import numpy as np

from energymodels.model.polynomial import Polynomial, Tables
from energymodels.numerics.arrays import Array
from energymodels.numerics.vectors import WIDTH

__all__ = ["Lookups", "find_lookups"]

# A table of up to this many cells has a copy for each member, with its states side by side.
_MOST_COPIED = 2**16


class Lookups(NamedTuple):
    """Each clique once for each of its distinct units. `rows` and `members` are as in `Graph`."""

    # The first position of each row's unit.
    targets: Array
    rows: Array
    members: Array
    # The coefficient in each of the cells that rows read.
    origins: Array


def find_lookups(polynomial: Polynomial, places: Array) -> Lookups:
    """`places` holds each unit's first position, its spacing and its number of statistics."""
    layout, nothing = polynomial.layout, np.zeros((0, 4), np.int64)
    skipped = np.array([g.first_indicator for g in layout.groups], np.int64)[layout.group_of]
    targets, rows, members = [nothing[:, 0]], [nothing], [nothing]
    origins = [np.arange(polynomial.cells.start, polynomial.cells.stop)]
    n_members, n_cells = 0, len(origins[0])

    def add_members(units: Array, strides: Array) -> Array:
        nonlocal n_members
        first, spacing, width = places[units.ravel()].T
        # The statistic of a unit with one state is 1, but its state is 0.
        steps, skips = strides * (layout.n_states[units] > 1), skipped[units.ravel()]
        members.append(
            np.stack([first + skips * spacing, spacing, width - skips, steps.ravel()], 1)
        )
        n_members += units.size
        return np.arange(n_members - units.size, n_members, len(strides))

    for tables in _merged(polynomial):
        units, shape = tables.units, layout.n_states[tables.units[0]]
        shared_members = add_members(units, tables.strides)
        for column, unit in enumerate(units.T):
            begins, strides = shared_members, tables.strides
            starts = tables.starts - polynomial.cells.start
            if 2 < shape[column] <= WIDTH and strides[column] > 1 and shape.prod() <= _MOST_COPIED:
                order, strides = _with_last(shape, column)
                distinct, which = np.unique(tables.starts, return_inverse=True)
                origins.append((distinct[:, None] + order).ravel())
                begins, starts = add_members(units, strides), n_cells + which * len(order)
                n_cells += len(origins[-1])
            same = units == unit[:, None]
            is_first = same.argmax(axis=1) == column
            rows.append(
                np.stack([begins, begins + len(shape), starts, same @ strides], 1)[is_first]
            )
            targets.append(places[unit[is_first], 0])
    return Lookups._make(map(np.concatenate, (targets, rows, members, origins)))


def _merged(polynomial: Polynomial) -> list[Tables]:
    """The tables, joined where they have one shape, since a model may list thousands singly."""
    by_shape: dict[bytes, list[Tables]] = {}
    for tables in polynomial.tables:
        if len(tables.units):
            shape = polynomial.layout.n_states[tables.units[0]].tobytes() + tables.strides.tobytes()
            by_shape.setdefault(shape, []).append(tables)
    return [
        Tables(np.concatenate(units), strides[0], np.concatenate(starts))
        for units, strides, starts in (zip(*alike, strict=True) for alike in by_shape.values())
    ]


def _with_last(shape: Array, axis: int) -> tuple[Array, Array]:
    """The order of a table's cells once an axis is moved to the end, and each axis's new stride."""
    moved = np.moveaxis(np.arange(shape.prod()).reshape(shape), axis, -1).copy()
    return moved.ravel(), np.array(np.moveaxis(moved, -1, axis).strides) // moved.itemsize
