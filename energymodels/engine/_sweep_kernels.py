"""The sweep: for each stage, sum its fields, then let its kind of unit move.

Chains lie in tiles. A tile is `WIDTH` chains side by side, which vectorises any graph, or a single
chain, which vectorises along each stage and lets dense blocks skip inactive units. Either way a
piece of a stage is one run of memory, so the rest of the sweep is the same.

Sweeps follow the path log pₜ = (1 − t)·reference + t·(−βE) − penalty·(forbidden cells), from
independent units at t = 0 to the model at t = 1 and an infinite penalty.
"""

from typing import Any, NamedTuple

import numpy as np

from energymodels.engine._band_kernels import Bands
from energymodels.engine._call_kernels import Bench
from energymodels.engine._field_kernels import Graph, Weights, add_bands, add_edges, add_products
from energymodels.engine._lookup_kernels import value_of
from energymodels.engine._matrix_kernels import add_dense_product, add_product, clear, transpose
from energymodels.numerics.arrays import Array
from energymodels.numerics.jit import inline, kernel, subroutine
from energymodels.numerics.streams import STREAM_WORDS
from energymodels.numerics.vectors import (
    WIDTH,
    Vector,
    box,
    call_address,
    fma,
    item,
    lane_numbers,
    load,
    splat,
    store,
    where,
)
from energymodels.units._unit_kernels import PIECE, call_unit_kernel

__all__ = [
    "ADD_STATES",
    "BUNDLE",
    "CLIMB",
    "FORBIDDING",
    "MOVE",
    "REFRESH",
    "REPORT_FIELD",
    "Outputs",
    "Scratch",
    "Tiles",
    "add_scores",
    "place_of",
    "record",
    "run_sweeps",
    "step_along_path",
    "update_piece",
]

# Single chains sweep in bundles of this many, which share each pass over a dense block.
BUNDLE = 128
# The penalty at the end of the path: as good as infinite, but it can be multiplied by zero.
FORBIDDING = 1e33
# In place of a reporter's address: report the field itself.
REPORT_FIELD = -1
# A piece's fields and values stay in the L1 cache if each has at most this many vectors.
_CACHED_VECTORS = 64
# The tasks that tables and function terms add to a sweep.
REFRESH, ADD_STATES, MOVE, CLIMB = range(4)


class Tiles(NamedTuple):
    """The chains. Arrays have a row for each tile, and an empty one turns its feature off."""

    lanes: int
    state: Array
    streams: Array
    clamps: Array  # like `state`: a unit's fixed value, or NaN
    reference: Array  # by position: the field at the start of the path
    path: Array  # (tile, 2, WIDTH): t and the penalty
    # (tile, 3, WIDTH): −βE less the reference's log-weight, forbidden cells, importance weight.
    # A single chain's values are the sums of its lanes.
    scores: Array


class Outputs(NamedTuple):
    thin: int
    draws: Array  # (chain, draw, unit), float32
    small_draws: Array  # the same in int8
    totals: Array  # like `state`: the sum of the draws, float64
    report: Array  # like `state`: the last sweep's state, or what the stages' reporters say


class Scratch(NamedTuple):
    dense: Array  # (tile in the bundle, position in the segment)
    masks: Array
    field: Array
    bans: Array
    tempered: Array
    value: Array
    square: Array
    states: Array  # see `_lookup_kernels.Piece`
    bands: Bands  # shared, and never written
    bench: Bench
    # The `visit`s of `_table_kernels` and `_serial_kernels`. They are called by address, so that
    # each compiles only if a model needs it.
    tables: int = 0
    functions: int = 0


@kernel
def run_sweeps(
    graph: Graph, weights: Weights, tiles: Tiles, outputs: Outputs, scratch: Scratch,
    actions: Array, schedule: Array, first_tile: int, last_tile: int, begin: int, end: int,
) -> None:  # fmt: skip
    """Run sweeps `begin` to `end` on some tiles.

    `actions` is the table of `Actions`, and `schedule` holds t and the penalty for each sweep.
    """
    has_calls, has_lookups = len(weights.calls) > 0, len(graph.lookups) > 0
    context = box((graph, weights, tiles, scratch))
    # Sums and states are cached for one tile.
    is_bundled = tiles.lanes == 1 and len(graph.blocks) and not (has_calls or has_lookups)
    bundle = BUNDLE if is_bundled else 1
    for low in range(first_tile, last_tile, bundle):
        high = min(low + bundle, last_tile)
        if has_lookups:
            call_address(scratch.tables, (context, REFRESH, low, 0, 0, 0))
        for sweep in range(begin, end):
            if len(schedule):
                for tile in range(low, high):
                    step_along_path(tiles, tile, schedule[sweep, 0], schedule[sweep, 1])
            if has_calls:
                call_address(scratch.functions, (context, REFRESH, low, 0, 0, 0))
            reporting = outputs.report.size > 0 and sweep == end - 1
            for segment in range(len(graph.stage_starts) - 1):
                first, last = graph.stage_starts[segment], graph.stage_starts[segment + 1]
                active = False
                for stage in range(first, last):
                    active |= actions[stage, 0] != 0 or (reporting and actions[stage, 1] != 0)
                has_dense = active and _sum_blocks(
                    graph, weights, tiles, scratch, segment, low, high
                )
                for tile in range(low, high):
                    dense_at = (tile - low) * scratch.dense.shape[1]
                    dense_at -= graph.stages[first, 0] * tiles.lanes
                    for stage in range(first, last):
                        mover, reporter = actions[stage, 0], actions[stage, 1] * reporting
                        if (mover or reporter) and actions[stage, 3]:
                            _update_stage(
                                graph, weights, tiles, outputs.report, scratch, context,
                                tile, stage, actions[stage], reporter, has_dense, dense_at,
                            )  # fmt: skip
                        if reporting and not reporter:
                            _report_state(graph, tiles, outputs.report, tile, stage)
            if outputs.thin and (sweep + 1) % outputs.thin == 0:
                for tile in range(low, high):
                    record(
                        graph.readout, tiles, outputs, scratch.square, tile, sweep // outputs.thin
                    )


@inline
def step_along_path(tiles: Tiles, tile: int, t: float, penalty: float) -> None:
    path, scores = tiles.path, tiles.scores
    for lane in range(WIDTH):
        if scores.size:
            gain = (np.float64(t) - path[tile, 0, lane]) * scores[tile, 0, lane]
            loss = (np.float64(penalty) - path[tile, 1, lane]) * scores[tile, 1, lane]
            scores[tile, 2, lane] += gain - loss
        path[tile, 0, lane], path[tile, 1, lane] = t, penalty


@inline
def place_of(tiles: Tiles, tile: int) -> tuple[Vector, Vector]:
    """Each lane's t and penalty."""
    if tiles.path.size:
        return load(tiles.path, 2 * tile * WIDTH), load(tiles.path, (2 * tile + 1) * WIDTH)
    return splat(1.0), splat(FORBIDDING)


@inline
def _sum_blocks(
    graph: Graph,
    weights: Weights,
    tiles: Tiles,
    scratch: Scratch,
    segment: int,
    low: int,
    high: int,
) -> bool:
    """Sum the dense blocks into one segment's fields, if it has any."""
    first, last = graph.block_starts[segment], graph.block_starts[segment + 1]
    if first == last:
        return False
    blocks, size, stride = graph.blocks, tiles.state.shape[1], scratch.dense.shape[1]
    stage = graph.stage_starts[segment + 1] - 1
    stop = graph.stages[stage, 0] + graph.stages[stage, 1] * graph.stages[stage, 2]
    for tile in range(high - low):
        clear(scratch.dense, tile * stride, (stop - blocks[first, 0]) * tiles.lanes)
    block = first
    while block < last:
        n_targets, source, n_sources = blocks[block, 1], blocks[block, 2], blocks[block, 3]
        at, own, block = low * size + source * tiles.lanes, block, block + 1
        if tiles.lanes == 1:
            # The matrices of adjacent sources lie end to end, and so make one.
            while block < last and blocks[block, 2] == source + n_sources:
                n_sources, block = n_sources + blocks[block, 3], block + 1
            fields, states = (scratch.dense, 0, stride), (tiles.state, at, size)
            matrix = (weights.dense, blocks[own, 4], blocks[own, 5])
            add_product(fields, states, matrix, high - low, n_sources, n_targets, scratch.masks)
        else:
            fields, states = (scratch.dense, 0, tiles.lanes), (tiles.state, at, tiles.lanes)
            matrix = (weights.dense, blocks[own, 6], blocks[own, 7])
            add_dense_product(fields, matrix, states, n_targets, n_sources, tiles.lanes)
    return True


@inline
def _by_position(values: Array, position: int, i: int, lanes: int) -> Vector:
    """What all chains share, for the vector that lies `i` floats on from a position."""
    if lanes == 1:
        return load(values, position + i)
    return splat(item(values, position + i // WIDTH))


@inline
def _update_stage(
    graph: Graph, weights: Weights, tiles: Tiles, report: Array, scratch: Scratch, context: Any,
    tile: int, stage: int, action: Array, reporter: int, has_dense: bool, dense_at: int,
) -> None:  # fmt: skip
    mover, climbs, width = action[0], action[2] > 0, action[4]
    first, stop = graph.stages[stage, 0], graph.stages[stage, 0] + action[3]
    n_vectors = PIECE // WIDTH if width < 4 else max(_CACHED_VECTORS // width, 1)
    per_vector = WIDTH if tiles.lanes == 1 else 1
    while first < stop:
        count = min(n_vectors * per_vector, stop - first)
        if graph.stages[stage, 5] >= 0:
            count = min(per_vector, item(graph.wiring.n_alike, first))
        update_piece(
            graph, weights, tiles, report, scratch, context, tile, stage,
            first, count, width, mover, reporter, climbs, has_dense, dense_at,
        )  # fmt: skip
        first += count


@inline
def update_piece(
    graph: Graph, weights: Weights, tiles: Tiles, report: Array, scratch: Scratch, context: Any,
    tile: int, stage: int, first: int, count: int, width: int,
    mover: int, reporter: int, climbs: bool, has_dense: bool, dense_at: int,
) -> None:  # fmt: skip
    """Sum the fields of `count` units from the position `first`, report on them, and move them."""
    n_units, settings_at = graph.stages[stage, 1], stage * graph.settings.shape[1]
    lanes, state = tiles.lanes, tiles.state
    field, bans, value, at = scratch.field, scratch.bans, scratch.value, tile * state.shape[1]
    lone, side_by_side = np.float32(0), splat(0.0)
    is_serial, is_finite = graph.stages[stage, 5] >= 0, graph.stages[stage, 4] > 0

    size, bands = count * lanes, scratch.bands
    has_bands = len(bands.starts) > 0
    has_lookups = item(graph.lookup_starts, first) < item(graph.lookup_starts, first + count)
    has_bans = has_lookups or (is_serial and is_finite)
    for slot in range(width):
        position, to = first + slot * n_units, slot * PIECE
        for i in range(0, size, WIDTH):
            total = _by_position(weights.bias, position, i, lanes)
            if has_dense:
                total += load(scratch.dense, dense_at + position * lanes + i)
            store(field, to + i, total)
        if has_bans:
            clear(bans, to, size)
        if lanes == 1:
            step = WIDTH if has_bands else count
            for i in range(0, count, step):
                if not (has_bands and add_bands(field, to + i, bands, state, at, position + i)):
                    n = min(step, count - i)
                    add_edges(field, to + i, graph, weights, state, at, position + i, n, 1, lone)
            add_products(field, to, graph, weights, state, at, position, count, 1, lone)
        else:
            add_edges(field, to, graph, weights, state, at, position, count, WIDTH, side_by_side)
            add_products(field, to, graph, weights, state, at, position, count, WIDTH, side_by_side)
    if has_lookups:
        call_address(scratch.tables, (context, ADD_STATES, tile, stage, first, count))
    if is_serial and is_finite:
        call_address(scratch.functions, (context, ADD_STATES, tile, stage, first, count))

    felt = field
    if tiles.path.size or has_bans:
        felt = scratch.tempered
        for slot in range(width):
            _temper(tiles, scratch, tile, first + slot * n_units, slot * PIECE, size, has_bans)

    for action in range(2):
        address, target = (mover, state) if action else (reporter, report)
        if not address:
            continue
        for slot in range(width):
            source, place = state, at + (first + slot * n_units) * lanes
            if address == REPORT_FIELD:
                source, place = felt, slot * PIECE
            for i in range(0, size, WIDTH):
                store(value, slot * PIECE + i, load(source, place + i))
        if address != REPORT_FIELD:
            stream = tile * STREAM_WORDS
            call_unit_kernel(
                address, felt, value, tiles.streams, stream, size, graph.settings, settings_at
            )
        if is_serial and action:
            task = CLIMB if climbs else MOVE
            call_address(scratch.functions, (context, task, tile, stage, first, count))
        scored = action == 1 and tiles.scores.size > 0
        for slot in range(width):
            place = at + (first + slot * n_units) * lanes
            _commit(tiles, scratch, target, tile, place, slot * PIECE, size, scored, has_bans)
    if has_lookups:
        call_address(scratch.tables, (context, MOVE, tile, stage, first, count))


@inline
def _temper(
    tiles: Tiles, scratch: Scratch, tile: int, position: int, to: int, size: int, has_bans: bool
) -> None:
    """Write the field at each chain's place on the path. `field` keeps its slope along the path."""
    t, penalty = place_of(tiles, tile)
    for i in range(0, size, WIDTH):
        total = load(scratch.field, to + i)
        if tiles.path.size:
            reference = _by_position(tiles.reference, position, i, tiles.lanes)
            store(scratch.field, to + i, total - reference)
            total = fma(t, total, (1.0 - t) * reference)
        if has_bans:
            total -= penalty * load(scratch.bans, to + i)
        store(scratch.tempered, to + i, total)


@inline
def _commit(
    tiles: Tiles, scratch: Scratch, target: Array, tile: int,
    place: int, to: int, size: int, scored: bool, has_bans: bool,
) -> None:  # fmt: skip
    """Write new values to `target`, but for clamped units, and follow the change in the scores."""
    gain, broken = splat(0.0), splat(0.0)
    for i in range(0, size, WIDTH):
        new = load(scratch.value, to + i)
        if tiles.clamps.size:
            clamp = load(tiles.clamps, place + i)
            new = where(clamp == clamp, clamp, new)
        if scored or i + WIDTH > size:
            old, inside = load(target, place + i), lane_numbers() < size - i
            new = where(inside, new, old)
            gain += where(inside, load(scratch.field, to + i) * (new - old), 0.0)
            if has_bans:
                broken += where(inside, load(scratch.bans, to + i) * (new - old), 0.0)
        store(target, place + i, new)
    if scored:
        add_scores(tiles, tile, gain, broken)


@inline
def add_scores(tiles: Tiles, tile: int, gain: Vector, broken: Vector) -> None:
    at = 3 * tile * WIDTH
    store(tiles.scores, at, load(tiles.scores, at) + gain)
    store(tiles.scores, at + WIDTH, load(tiles.scores, at + WIDTH) + broken)


@inline
def _report_state(graph: Graph, tiles: Tiles, report: Array, tile: int, stage: int) -> None:
    # This may run on into later stages, which write their own reports afterwards.
    at = tile * tiles.state.shape[1] + graph.stages[stage, 0] * tiles.lanes
    for i in range(at, at + graph.stages[stage, 1] * graph.stages[stage, 2] * tiles.lanes, WIDTH):
        store(report, i, load(tiles.state, i))


@subroutine
def record(
    readout: Array, tiles: Tiles, outputs: Outputs, square: Array, tile: int, draw: int
) -> None:
    lanes, state = tiles.lanes, tiles.state
    at = tile * state.shape[1]
    if outputs.totals.size:
        for i in range(at, at + state.shape[1] - WIDTH + 1, WIDTH):  # The rest is padding.
            store(outputs.totals, i, load(outputs.totals, i) + load(state, i))
    small = outputs.small_draws.size > 0
    n_chains, n_draws, n_units = outputs.small_draws.shape if small else outputs.draws.shape
    turned = WIDTH * WIDTH
    for first in range(0, n_units, WIDTH):
        count = min(WIDTH, n_units - first)
        for i in range(count):
            if lanes == 1:
                store(square, turned + i, value_of(readout, first + i, state, at, 1, np.float32(0)))
            else:
                store(square, i * WIDTH, value_of(readout, first + i, state, at, WIDTH, splat(0.0)))
        if lanes > 1:
            transpose((square, turned, lanes), (square, 0, lanes), lanes, lanes)
        for lane in range(min(lanes, n_chains - tile * lanes)):
            to = ((tile * lanes + lane) * n_draws + draw) * n_units + first
            if small:
                _copy(outputs.small_draws, to, square, turned + lane * WIDTH, count)
            else:
                _copy(outputs.draws, to, square, turned + lane * WIDTH, count)


@inline
def _copy(target: Array, to: int, source: Array, at: int, count: int) -> None:
    if count == WIDTH:
        store(target, to, load(source, at))
    else:
        for i in range(count):
            store(target, to + i, item(source, at + i))
