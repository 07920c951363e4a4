"""Non-reversible parallel tempering: a sweep of every rung, then swaps between neighbours.

Even and odd pairs of rungs take turns, so a replica that is moving up keeps moving up until a swap
fails. Replicas trade their places on the path, and their states stay where they are.
"""

from typing import NamedTuple

import numpy as np

from energymodels.engine._field_kernels import Graph, Weights
from energymodels.engine._sweep_kernels import Outputs, Scratch, Tiles, record, run_sweeps
from energymodels.numerics.arrays import Array
from energymodels.numerics.jit import inline, kernel
from energymodels.numerics.streams import uniform
from energymodels.numerics.vectors import WIDTH, item, store

__all__ = ["Rungs", "place_on_path", "run_ladders", "swap_rungs"]

_AT_REFERENCE, _AT_MODEL = 1, 2


class Rungs(NamedTuple):
    points: Array  # (rung, 2): t and the penalty
    holders: Array  # (ladder, rung): the replica that stands there, counted within its ladder
    last_ends: Array  # (ladder, replica): the end of the path that it touched last, if any
    rejections: Array  # (ladder, rung): the summed chances that a swap with the next rung fails
    round_trips: Array  # (ladder,)
    turns: Array  # (ladder,): how many rounds of swaps it has had


@kernel
def run_ladders(
    graph: Graph, weights: Weights, tiles: Tiles, nothing: Outputs, scratch: Scratch,
    actions: Array, no_schedule: Array, rungs: Rungs, top: Tiles, outputs: Outputs,
    first: int, last: int, begin: int, end: int,
) -> None:  # fmt: skip
    """Run some ladders. `top` has a single chain for each, which receives its model's state."""
    n_rungs, lanes = len(rungs.points), tiles.lanes
    for ladder in range(first, last):
        low, high = ladder * n_rungs // lanes, (ladder + 1) * n_rungs // lanes
        for sweep in range(begin, end):
            place_on_path(tiles, rungs, ladder)
            run_sweeps(
                graph, weights, tiles, nothing, scratch, actions, no_schedule,
                low, high, sweep, sweep + 1,
            )  # fmt: skip
            swap_rungs(tiles, rungs, ladder, top.streams[ladder], scratch.square)
            kept = outputs.thin > 0 and (sweep + 1) % outputs.thin == 0
            if kept or sweep == end - 1:
                tile, lane = divmod(ladder * n_rungs + rungs.holders[ladder, n_rungs - 1], lanes)
                at, size = tile * tiles.state.shape[1] + lane, top.state.shape[1]
                for position in range(size):
                    value = item(tiles.state, at + position * lanes)
                    store(top.state, ladder * size + position, value)
            if kept:
                record(graph.readout, top, outputs, scratch.square, ladder, sweep // outputs.thin)


@inline
def _lanes_of(tiles: Tiles, replica: int) -> tuple[int, int, int]:
    """A replica's tile, and the range of lanes that hold its scores and its place on the path."""
    if tiles.lanes == 1:
        return replica, 0, WIDTH
    return replica // WIDTH, replica % WIDTH, replica % WIDTH + 1


@inline
def place_on_path(tiles: Tiles, rungs: Rungs, ladder: int) -> None:
    n_rungs = len(rungs.points)
    for rung in range(n_rungs):
        tile, low, high = _lanes_of(tiles, ladder * n_rungs + rungs.holders[ladder, rung])
        for lane in range(low, high):
            tiles.path[tile, 0, lane] = rungs.points[rung, 0]
            tiles.path[tile, 1, lane] = rungs.points[rung, 1]


@inline
def _score(tiles: Tiles, replica: int, row: int) -> float:
    tile, low, high = _lanes_of(tiles, replica)
    total = 0.0
    for lane in range(low, high):
        total += tiles.scores[tile, row, lane]
    return total


@inline
def swap_rungs(tiles: Tiles, rungs: Rungs, ladder: int, stream: Array, uniforms: Array) -> None:
    n_rungs, holders, points = len(rungs.points), rungs.holders, rungs.points
    for rung in range(rungs.turns[ladder] % 2, n_rungs - 1, 2):
        if rung // 2 % WIDTH == 0:
            store(uniforms, 0, uniform(stream))
        lower, upper = holders[ladder, rung], holders[ladder, rung + 1]
        a, b = ladder * n_rungs + lower, ladder * n_rungs + upper
        rise = np.float64(points[rung + 1, 0]) - points[rung, 0]
        stiffening = np.float64(points[rung + 1, 1]) - points[rung, 1]
        log_ratio = rise * (_score(tiles, a, 0) - _score(tiles, b, 0))
        log_ratio -= stiffening * np.rint(_score(tiles, a, 1) - _score(tiles, b, 1))
        chance = np.exp(log_ratio) if log_ratio < 0 else 1.0
        rungs.rejections[ladder, rung] += 1 - chance
        if item(uniforms, rung // 2 % WIDTH) < chance:
            holders[ladder, rung], holders[ladder, rung + 1] = upper, lower
    rungs.turns[ladder] += 1

    bottom, top = holders[ladder, 0], holders[ladder, n_rungs - 1]
    rungs.round_trips[ladder] += rungs.last_ends[ladder, bottom] == _AT_MODEL
    rungs.last_ends[ladder, bottom] = _AT_REFERENCE
    if rungs.last_ends[ladder, top] == _AT_REFERENCE:
        rungs.last_ends[ladder, top] = _AT_MODEL
