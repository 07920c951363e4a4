"""Where function terms enter the sweep, for the units of serial stages."""

from typing import Any

from energymodels.engine._call_kernels import Sites, add_states, follow_units, refresh_sums
from energymodels.engine._slice_kernels import Line, slice_step
from energymodels.engine._sweep_kernels import (
    ADD_STATES,
    CLIMB,
    REFRESH,
    Scratch,
    Tiles,
    add_scores,
    place_of,
)
from energymodels.numerics.arrays import Array
from energymodels.numerics.jit import inline
from energymodels.numerics.vectors import (
    WIDTH,
    box,
    lane_bits,
    lane_numbers,
    load,
    splat,
    store,
    where,
    widen,
)
from energymodels.units._unit_kernels import PIECE

__all__ = ["visit"]


def visit(context: Any, task: int, tile: int, stage: int, position: int, count: int) -> None:
    """Start a sweep, add to finite units' fields, or finish the move that is in `value`."""
    graph, all_weights, tiles, scratch = context[0]
    wiring, weights, stages = graph.wiring, all_weights.calls, graph.stages
    bench, lanes, state, at = scratch.bench, tiles.lanes, tiles.state, tile * tiles.state.shape[1]
    failed = bench.addresses[-1]
    if task == REFRESH:
        refresh_sums(wiring, weights, bench, state, at, lanes)
        return
    sites = Sites(wiring, weights, bench, state, at, lanes, position, count, stages[stage, 1])
    if task == ADD_STATES:
        add_states(sites, stages[stage], scratch.field, scratch.bans)
    else:
        _finish_move(sites, tiles, scratch, stages[stage], task == CLIMB, tile)
    if tiles.path.size and not lane_bits(load(tiles.path, 2 * tile * WIDTH) > 0.0):
        # Before their first draw, neighbours hold values that the formula need not allow.
        bench.addresses[-1] = failed


@inline
def _finish_move(
    sites: Sites, tiles: Tiles, scratch: Scratch, stage: Array, climbs: bool, tile: int
) -> None:
    """Take continuous units' slice step, and pass any units' changes on to the cached sums."""
    bench, lanes, state, value = scratch.bench, tiles.lanes, tiles.state, scratch.value
    moves, place = lane_numbers() < sites.n_units * lanes, sites.at + sites.position * lanes
    if tiles.clamps.size:
        clamps = load(tiles.clamps, place)
        moves = moves ^ (moves & (clamps == clamps))
    if not stage[4]:
        t, penalty = place_of(tiles, tile)
        felt = scratch.tempered if tiles.path.size else scratch.field
        lower, upper = sites.wiring.constants[stage[5]], sites.wiring.constants[stage[5] + 1]
        line = Line(load(felt, 0), load(felt, PIECE), t, penalty, lower, upper)
        x, gain, broken = slice_step(
            box(sites), line, load(state, place), load(value, 0), moves, tiles.streams[tile], climbs
        )
        store(value, 0, x)
        store(value, PIECE, x * x)
        if tiles.scores.size:
            add_scores(tiles, tile, gain, broken)

    has_moved = False
    for slot in range(stage[2] if len(bench.sums) else 0):
        old = load(state, place + slot * stage[1] * lanes)
        new = where(moves, load(value, slot * PIECE), old)
        has_moved |= lane_bits(abs(new - old) > 0.0) != 0
        store(bench.values, slot * WIDTH, widen(new) - old)
    if has_moved and lanes == 1:
        follow_units(sites, 0.0)
    elif has_moved:
        follow_units(sites, splat(0.0))
