"""The field that tables put on a run of units. `at` and `like` are as in `_field_kernels`.

Forbidden cells are counted as bans. Kept apart, infinities neither cancel into NaN nor swamp the
finite energies beside them.
"""

from typing import NamedTuple

import numpy as np

from energymodels.engine._field_kernels import Graph
from energymodels.engine._matrix_kernels import clear, transpose
from energymodels.numerics.arrays import Array
from energymodels.numerics.functions import maximum, minimum
from energymodels.numerics.jit import inline
from energymodels.numerics.vectors import (
    REGISTER,
    WIDTH,
    Vector,
    fma,
    gather,
    item,
    lane_numbers,
    load,
    load_like,
    splat,
    store,
    where,
)
from energymodels.units._unit_kernels import PIECE

__all__ = ["Piece", "add_lookups", "note_states", "value_of"]

# Far below any finite weight, and a power of two, so that sums with it are exact.
_FLOOR = np.float32(-(2.0**100))
# Chains side by side read a row each, and not a cell each for every state, above this many states.
_FEW_STATES = 6


class Piece(NamedTuple):
    """`n_units` units of a stage from the position `first`, in the tile that starts at `at`."""

    state: Array
    at: int
    lanes: int
    stage: int
    first: int
    n_units: int
    # Like a tile: the state that a finite unit is in, at its first indicator. GPU threads share
    # no such memory, and work each state out.
    states: Array


@inline
def note_states(graph: Graph, piece: Piece, are_zero: bool) -> None:
    """Bring the piece's `states` up to date, or make them 0 while its own tables are read."""
    state, at, lanes, stage, first, count, states = piece
    spacing, width, skipped = graph.stages[stage, 1], graph.stages[stage, 2], graph.stages[stage, 3]
    start, size = (first + skipped * spacing) * lanes, count * lanes
    for i in range(start, start + size if WIDTH > 1 else start, WIDTH):
        found = splat(0.0)
        if not are_zero:
            found = _state_at(state, at + i, spacing * lanes, width - skipped, found)
        store(states, i, where(lane_numbers() < start + size - i, found, load(states, i)))


@inline
def add_lookups(
    graph: Graph, cells: Array, piece: Piece, field: Array, bans: Array, square: Array
) -> None:
    """The piece's own `states` must be 0."""
    n_states = graph.stages[piece.stage, 4]
    if WIDTH > 1 and (2 if piece.lanes == 1 else _FEW_STATES) < n_states <= WIDTH:
        _add_rows(graph, cells, piece, field, bans, square)
    elif piece.lanes == 1:
        _add_cells(graph, cells, piece, field, bans, 1, np.float32(0))
    else:
        _add_cells(graph, cells, piece, field, bans, WIDTH, splat(0.0))


@inline
def _add_cells(
    graph: Graph, cells: Array, piece: Piece, field: Array, bans: Array, lanes: int, like: Vector
) -> None:
    _, _, width, skipped, n_states, _ = graph.stages[piece.stage]
    slope, starts = np.float32(1 / (1 - graph.settings[piece.stage, 0])), graph.lookup_starts
    for i in range(piece.n_units):
        to, unit = skipped * PIECE + i * lanes, piece.first + i
        lookups = range(item(starts, unit), item(starts, unit + 1))
        if width < n_states:  # One statistic, whose field is the slope between two cells.
            gain, broken = like, like
            for lookup in lookups:
                cell, stride, index = _locate(graph, piece, unit, lookup, 0, like)
                below, banned_below = _split(gather(cells, cell, index))
                value, banned = _split(gather(cells, cell + stride, index))
                gain, broken = gain + (value - below), broken + (banned - banned_below)
            _add(field, bans, to, gain * slope, broken * slope)
            continue
        for lookup in lookups:
            cell, stride, index = _locate(graph, piece, unit, lookup, 0, like)
            for slot in range(n_states):
                value, banned = _split(gather(cells, cell + slot * stride, index))
                _add(field, bans, to + slot * PIECE, value, banned)


@inline
def _add_rows(
    graph: Graph, cells: Array, piece: Piece, field: Array, bans: Array, square: Array
) -> None:
    """Sum all of a unit's states in one vector, and then turn a square of those sums."""
    _, _, _, skipped, n_states, _ = graph.stages[piece.stage]
    starts, slots, area = graph.lookup_starts, minimum(lane_numbers(), n_states - 1), WIDTH * WIDTH
    for i in range(0, piece.n_units * piece.lanes, WIDTH):
        n_sites = min(WIDTH, piece.n_units * piece.lanes - i)
        if n_sites < WIDTH:
            clear(square, 0, 2 * area)
        for site in range(n_sites):
            unit, lane = (i + site, 0) if piece.lanes == 1 else (i // WIDTH, site)
            unit, gain, broken = piece.first + unit, splat(0.0), splat(0.0)
            for lookup in range(item(starts, unit), item(starts, unit + 1)):
                cell, stride, index = _locate(graph, piece, unit, lookup, lane, np.float32(0))
                cell += int(index)
                row = load(cells, cell) if stride == 1 else gather(cells, cell, slots * stride)
                value, banned = _split(row)
                gain, broken = gain + value, broken + banned
            store(square, site * WIDTH, gain)
            store(square, area + site * WIDTH, broken)
        n_columns = (n_states + REGISTER - 1) // REGISTER * REGISTER
        transpose((square, 2 * area, 2 * WIDTH), (square, 0, WIDTH), 2 * WIDTH, n_columns)
        for slot in range(n_states):
            to, at = (skipped + slot) * PIECE + i, 2 * area + 2 * slot * WIDTH
            _add(field, bans, to, load(square, at), load(square, at + WIDTH))


@inline
def _locate(
    graph: Graph, piece: Piece, unit: int, lookup: int, lane: int, like: Vector
) -> tuple[int, int, Vector]:
    """A table's first cell, the unit's own stride, and the offset of the others' states."""
    lookups, members, index = graph.lookups, graph.lookup_members, like
    for member in range(item(lookups, 4 * lookup), item(lookups, 4 * lookup + 1)):
        position, choice = item(members, 4 * member), like
        if WIDTH > 1:
            choice = load_like(piece.states, position * piece.lanes + lane, like)
        elif position != unit + graph.stages[piece.stage, 3] * graph.stages[piece.stage, 1]:
            spacing, width = item(members, 4 * member + 1), item(members, 4 * member + 2)
            choice = _state_at(piece.state, piece.at + position, spacing, width, like)
        index = fma(choice, item(members, 4 * member + 3), index)
    return item(lookups, 4 * lookup + 2), item(lookups, 4 * lookup + 3), index


@inline
def _split(cell: Vector) -> tuple[Vector, Vector]:
    """A cell's finite part, and 1 if it is −inf. Comparing would take lone numbers longer."""
    floored = maximum(cell, _FLOOR)
    banned = maximum(fma(floored, np.float32(2) / _FLOOR, -1.0), np.float32(0))
    return fma(banned, -_FLOOR, floored), banned


@inline
def _add(field: Array, bans: Array, to: int, value: Vector, banned: Vector) -> None:
    store(field, to, load_like(field, to, value) + value)
    store(bans, to, load_like(bans, to, value) + banned)


@inline
def _state_at(state: Array, at: int, step: int, n_indicators: int, like: Vector) -> Vector:
    """Which state a unit is in, or nearest to if it holds means. Always a valid index."""
    best = load_like(state, at, like)
    choice = where(best > 0.5, 1.0, 0.0) if n_indicators == 1 else like
    for slot in range(1, n_indicators):
        value = load_like(state, at + slot * step, like)
        choice, best = where(value > best, slot, choice), maximum(value, best)
    return choice


@inline
def value_of(readout: Array, unit: int, state: Array, at: int, lanes: int, like: Vector) -> Vector:
    at += item(readout, 3 * unit) * lanes
    if item(readout, 3 * unit + 2) > 1:
        step, width = item(readout, 3 * unit + 1) * lanes, item(readout, 3 * unit + 2)
        return _state_at(state, at, step, width, like)
    return load_like(state, at, like)
