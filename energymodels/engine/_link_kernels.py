"""The cliques of a directed network that lie in no block, and its units of any kind.

States are the vector lanes here, so units can be drawn in order however they depend on each other.
"""

from typing import NamedTuple

import numpy as np

from energymodels.engine._matrix_kernels import transpose
from energymodels.numerics.arrays import Array
from energymodels.numerics.functions import maximum
from energymodels.numerics.jit import inline, kernel
from energymodels.numerics.streams import STREAM_WORDS
from energymodels.numerics.vectors import (
    WIDTH,
    Vector,
    fma,
    gather,
    item,
    lane_bits,
    lane_numbers,
    load,
    splat,
    store,
    where,
)
from energymodels.units._unit_kernels import PIECE, call_unit_kernel

__all__ = ["Cliques", "Kind", "Room", "visit_units"]


class Cliques(NamedTuple):
    """A layer's cliques in the order of their children. Each `bounds` cuts the arrays after it."""

    # The features that they read lie from here to there.
    first: int
    last: int
    # For each statistic of each unit: its pairs.
    pair_bounds: Array
    pair_parents: Array
    pair_spots: Array
    # For each unit: its other cliques. A table has `strides` between its child's states, and a
    # product has 0 there and adds to the statistic in `slots`.
    bounds: Array
    slots: Array
    strides: Array
    spots: Array
    fractions: Array
    parent_bounds: Array
    parents: Array
    steps: Array


class Kind(NamedTuple):
    width: int
    n_states: int
    is_unbounded: bool
    settings: Array
    # Rows of (state, statistic, factor), which turn log-weights of states into a field.
    indicators: Array
    forbidden: float


class Room(NamedTuple):
    """Arrays with `WIDTH` lanes for each feature, own statistic and state; and a unit kernel's."""

    features: Array
    fields: Array
    by_state: Array
    field: Array
    value: Array
    rows: Array
    # It is set if some unit has no distribution.
    failed: Array


@kernel
def visit_units(
    fields: Array, states: Array, known: Array, streams: Array, cells: Array, own: int, size: int,
    cliques: Cliques, kind: Kind, mover: int, room: Room,
) -> None:  # fmt: skip
    """Add the cliques to `fields`. The unit kernel `mover`, if not 0, sets what is NaN in `known`.

    Consecutive states share a row of `known`.
    """
    copies, pitch, stride = len(states) // len(known), fields.shape[1], states.shape[1]
    for row in range(0, len(states), WIDTH):
        m, first = min(WIDTH, len(states) - row), cliques.first
        parents = (room.features, first * WIDTH, WIDTH)
        transpose(parents, (states, row * stride + first, stride), m, cliques.last - first)
        transpose((room.fields, 0, WIDTH), (fields, row * pitch, pitch), m, size)
        mine, theirs = (room.features, own * WIDTH, WIDTH), (states, row * stride + own, stride)
        transpose(mine, theirs, m, size if mover else 0)
        for lane in range(WIDTH):
            room.rows[lane] = (row + min(lane, m - 1)) // copies * stride + own
        for unit in range(size // kind.width):
            at = unit * kind.width
            is_void = _add_cliques(cells, unit, cliques, kind, room)
            if lane_bits(is_void & (lane_numbers() < np.float32(m))):
                room.failed[0] = True
            if not mover:
                continue
            for slot in range(kind.width):
                store(room.field, slot * PIECE, load(room.fields, (at + slot) * WIDTH))
            stream = row // copies * STREAM_WORDS
            call_unit_kernel(
                mover, room.field, room.value, streams, stream, WIDTH, kind.settings, 0
            )
            for lane in range(WIDTH):
                store(room.field, lane, item(known, item(room.rows, lane) + at))
            is_known = abs(load(room.field, 0)) >= 0.0
            for slot in range(kind.width):
                to = (own + at + slot) * WIDTH
                new = where(is_known, load(room.features, to), load(room.value, slot * PIECE))
                store(room.features, to, new)
        transpose(theirs, mine, size if mover else 0, m)
        transpose((fields, row * pitch, pitch), (room.fields, 0, WIDTH), size, m)


@inline
def _add_cliques(cells: Array, unit: int, cliques: Cliques, kind: Kind, room: Room) -> Vector:
    """Complete a unit's field, and say in which lanes it cannot be normalised."""
    features, fields, by_state, at = room.features, room.fields, room.by_state, unit * kind.width
    for slot in range(at, at + kind.width):
        total, other = load(fields, slot * WIDTH), splat(0.0)
        for pair in range(item(cliques.pair_bounds, slot), item(cliques.pair_bounds, slot + 1)):
            parent = load(features, item(cliques.pair_parents, pair) * WIDTH)
            # Two sums take turns, so that neither waits for its last addition.
            total, other = other, fma(item(cells, item(cliques.pair_spots, pair)), parent, total)
        store(fields, slot * WIDTH, total + other)

    n_tables = 0
    for clique in range(cliques.bounds[unit], cliques.bounds[unit + 1]):
        spot, stride = cliques.spots[clique], cliques.strides[clique]
        product, index = splat(1.0), splat(cliques.fractions[clique])
        for member in range(cliques.parent_bounds[clique], cliques.parent_bounds[clique + 1]):
            parent = load(features, cliques.parents[member] * WIDTH)
            product, index = product * parent, fma(cliques.steps[member], parent, index)
        if not stride:
            to = (at + cliques.slots[clique]) * WIDTH
            store(fields, to, fma(item(cells, spot), product, load(fields, to)))
            continue
        for state in range(kind.n_states):
            before = load(by_state, state * WIDTH) if n_tables else splat(0.0)
            store(by_state, state * WIDTH, before + gather(cells, spot + state * stride, index))
        n_tables += 1

    if not n_tables:
        return (load(fields, (at + 1) * WIDTH) if kind.is_unbounded else splat(-1.0)) >= 0.0
    top = splat(kind.forbidden)
    for state in range(kind.n_states):
        top = maximum(load(by_state, state * WIDTH), top)
    for entry in range(len(kind.indicators)):
        log_weight = load(by_state, int(kind.indicators[entry, 0]) * WIDTH)
        to, factor = (at + int(kind.indicators[entry, 1])) * WIDTH, kind.indicators[entry, 2]
        store(fields, to, fma(factor, maximum(log_weight, kind.forbidden), load(fields, to)))
    return top <= kind.forbidden
