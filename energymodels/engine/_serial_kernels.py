"""Where function terms enter the sweep, for the units of serial stages."""

import functools
from typing import Any

import numba
import numpy as np

from energymodels.engine._call_kernels import add_states, follow_unit, refresh_sums
from energymodels.engine._field_kernels import Graph
from energymodels.engine._slice_kernels import Line, slice_step
from energymodels.engine._sweep_kernels import (
    ADD_STATES,
    CLIMB,
    FORBIDDING,
    REFRESH,
    Scratch,
    Tiles,
    add_scores,
)
from energymodels.numerics.arrays import Array
from energymodels.numerics.jit import Callback, inline
from energymodels.numerics.vectors import (
    WIDTH,
    box,
    item,
    lane_bits,
    lane_numbers,
    load,
    splat,
    store,
    where,
)
from energymodels.units._unit_kernels import PIECE

__all__ = ["visit", "visit_address"]


def visit_address(graph: Graph, tiles: Tiles, scratch: Scratch) -> int:
    context = numba.typeof((graph.wiring, np.zeros(0), tiles, scratch, graph.stages))
    return _callback(numba.void(numba.types.CPointer(context), *[numba.int64] * 4)).address


@functools.cache
def _callback(signature: Any) -> Callback:
    return Callback(visit, signature)


def visit(context: Any, task: int, tile: int, stage: int, position: int) -> None:
    """Start a sweep, add to a finite unit's field, or finish the move that is in `value`."""
    wiring, weights, tiles, scratch, stages = context[0]
    bench, lanes, state, at = scratch.bench, tiles.lanes, tiles.state, tile * tiles.state.shape[1]
    failed = bench.addresses[-1]
    if task == REFRESH:
        refresh_sums(wiring, weights, bench, state, at, lanes)
    elif task == ADD_STATES:
        add_states(
            wiring,
            weights,
            bench,
            state,
            at,
            lanes,
            position,
            stages[stage],
            scratch.field,
            scratch.bans,
        )
    else:
        _finish_move(context, stages[stage], task == CLIMB, tile, position)
    if tiles.path.size and not lane_bits(load(tiles.path, 2 * tile * WIDTH) > 0.0):
        # Before their first draw, neighbours hold values that the formula need not allow.
        bench.addresses[-1] = failed


@inline
def _finish_move(context: Any, stage: Array, climbs: bool, tile: int, position: int) -> None:
    """Take a continuous unit's slice step, and pass any unit's change on to the cached sums."""
    wiring, weights, tiles, scratch, _ = context[0]
    bench, lanes, state, value = scratch.bench, tiles.lanes, tiles.state, scratch.value
    at = tile * state.shape[1]
    moves, place = lane_numbers() < lanes, at + position * lanes
    if tiles.clamps.size:
        clamps = load(tiles.clamps, place)
        moves = moves ^ (moves & (clamps == clamps))
    t, penalty = splat(1.0), splat(FORBIDDING)
    if tiles.path.size:
        t, penalty = load(tiles.path, 2 * tile * WIDTH), load(tiles.path, (2 * tile + 1) * WIDTH)
    if not stage[4]:
        felt, support = (
            scratch.tempered if tiles.path.size else scratch.field,
            wiring.constants[stage[5] :],
        )
        line = Line(load(felt, 0), load(felt, PIECE), t, penalty, support[0], support[1])
        site, stream = (
            box((wiring, weights, bench, state, at, lanes, position)),
            tiles.streams[tile],
        )
        x, gain, broken = slice_step(
            site, line, load(state, place), load(value, 0), moves, stream, scratch.square, climbs
        )
        store(value, 0, x)
        store(value, PIECE, x * x)
        if tiles.scores.size:
            add_scores(tiles, scratch.square, tile, gain, broken)

    has_moved = False
    for slot in range(stage[2] if len(bench.sums) else 0):
        start = place + slot * stage[1] * lanes
        new = where(moves, load(value, slot * PIECE), load(state, start))
        has_moved |= lane_bits(moves & (abs(new - load(state, start)) > 0.0)) != 0
        store(scratch.square, 0, new)
        for lane in range(lanes):
            change = np.float64(item(scratch.square, lane)) - item(state, start + lane)
            store(bench.changes, slot * lanes + lane, change)
    if has_moved:
        follow_unit(wiring, weights, bench, lanes, position)
