"""Where function terms enter the sweep, for the units of serial stages."""

import functools
from typing import Any

import numba
import numpy as np

from energymodels.engine._call_kernels import Wiring, add_states, follow_unit, refresh_sums
from energymodels.engine._slice_kernels import BROKEN, GAINED, slice_step
from energymodels.engine._sweep_kernels import (
    ADD_STATES,
    CLIMB,
    FORBIDDING,
    REFRESH,
    Scratch,
    Tiles,
)
from energymodels.numerics.arrays import Array
from energymodels.numerics.jit import Callback, inline
from energymodels.numerics.vectors import WIDTH, item, store
from energymodels.units._unit_kernels import PIECE

__all__ = ["visit_address"]


def visit_address(wiring: Wiring, tiles: Tiles, scratch: Scratch) -> int:
    examples = wiring, np.zeros(0), tiles, scratch, np.zeros(0, np.int64), 0, 0, 0
    return _callback(numba.void(*map(numba.typeof, examples))).address


@functools.cache
def _callback(signature: Any) -> Callback:
    return Callback(visit, signature)


def visit(
    wiring: Wiring, weights: Array, tiles: Tiles, scratch: Scratch,
    stage: Array, task: int, tile: int, position: int,
) -> None:  # fmt: skip
    """Start a sweep, add to a finite unit's field, or finish the move that is in `value`."""
    bench, lanes, state, value = scratch.bench, tiles.lanes, tiles.state, scratch.value
    at = tile * state.shape[1]
    if task == REFRESH:
        refresh_sums(wiring, weights, bench, state, at, lanes)
        return
    if task == ADD_STATES:
        add_states(
            wiring, weights, bench, state, at, lanes, position, stage, scratch.field, scratch.bans
        )
        return

    clamped = 0
    for lane in range(lanes if tiles.clamps.size else 0):
        clamped |= int(not np.isnan(item(tiles.clamps, at + position * lanes + lane))) << lane
    if not stage[4]:
        point = scratch.bans  # A continuous unit has no other use for it.
        for lane in range(lanes):
            t, penalty = _point(tiles, tile, lane)
            store(point, lane, t)
            store(point, WIDTH + lane, penalty)
            if clamped >> lane & 1:
                store(value, lane, np.nan)
        slice_step(
            wiring, weights, bench, state, at, lanes, position, stage[5],
            scratch.tempered if tiles.path.size else scratch.field,
            value, point, tiles.streams[tile], scratch.square, task == CLIMB,
        )  # fmt: skip
        for lane in range(lanes if tiles.scores.size else 0):
            tiles.scores[tile, 0, lane] += bench.results[GAINED, lane]
            tiles.scores[tile, 1, lane] += bench.results[BROKEN, lane]

    has_moved = False
    for slot in range(stage[2] if len(bench.sums) else 0):
        for lane in range(lanes):
            old = np.float64(item(state, at + (position + slot * stage[1]) * lanes + lane))
            change = 0.0 if clamped >> lane & 1 else item(value, slot * PIECE + lane) - old
            store(bench.changes, slot * lanes + lane, change)
            has_moved |= change != 0
    if has_moved:
        follow_unit(wiring, weights, bench, lanes, position)
    if _point(tiles, tile, lanes - 1)[0] == 0:
        # Before their first draw, neighbours hold values that the formula need not allow.
        store(bench.addresses, len(bench.addresses) - 1, 0)


@inline
def _point(tiles: Tiles, tile: int, lane: int) -> tuple[float, float]:
    if tiles.path.size:
        return tiles.path[tile, 0, lane], tiles.path[tile, 1, lane]
    return 1.0, FORBIDDING
