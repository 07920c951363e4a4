"""The sweep of a dense graph of two-state units, whose cost follows the flips and not the edges.

Each chain keeps its fields. Within a panel of units a flip shifts them at once, in registers;
flips elsewhere are added when the sweep comes round to the panel, as one sparse matrix product.
"""

from typing import NamedTuple

import numpy as np

from energymodels.engine._matrix_kernels import add_product, clear
from energymodels.engine._sweep_kernels import BUNDLE, Outputs, Tiles, record, step_along_path
from energymodels.numerics.arrays import Array
from energymodels.numerics.jit import inline, kernel
from energymodels.numerics.streams import STREAM_WORDS
from energymodels.numerics.vectors import (
    WIDTH,
    fma,
    item,
    lane_bits,
    load,
    load_like,
    splat,
    store,
    trailing_zeros,
    where,
    zeros,
)
from energymodels.units._unit_kernels import call_unit_kernel

__all__ = ["FLIP_PANEL", "FlipScratch", "run_flips"]

FLIP_PANEL = 4 * WIDTH
# Fields are summed afresh this often, before rounding errors can build up.
_REFRESH = 256


class FlipScratch(NamedTuple):
    fields: Array  # (chain in the bundle, position)
    changes: Array  # the same shape: what each unit's latest update added to its value
    masks: Array
    thresholds: Array
    steps: Array
    square: Array


@kernel
def run_flips(
    matrix: Array, bias: Array, readout: Array, tiles: Tiles, outputs: Outputs,
    scratch: FlipScratch, threshold: int, sums: Array, schedule: Array,
    first_tile: int, last_tile: int, begin: int, end: int,
) -> None:  # fmt: skip
    """Like `run_sweeps`. `sums` holds the sum of each position's two values, NaN if it is fixed."""
    n, size, stride = len(matrix), tiles.state.shape[1], matrix.shape[1]
    fields, changes = scratch.fields, scratch.changes
    for low in range(first_tile, last_tile, BUNDLE):
        m = min(BUNDLE, last_tile - low)
        for sweep in range(begin, end):
            if (sweep - begin) % _REFRESH == 0:
                for row in range(m):
                    clear(changes, row * stride, n)
                    for i in range(0, n, WIDTH):
                        store(fields, row * stride + i, load(bias, i))
                states = (tiles.state, low * size, size)
                add_product(
                    (fields, 0, stride), states, (matrix, 0, stride), m, n, n, scratch.masks
                )
            if len(schedule):
                for tile in range(low, low + m):
                    step_along_path(tiles, tile, schedule[sweep, 0], schedule[sweep, 1])
            for panel in range(0, n, FLIP_PANEL):
                count = min(FLIP_PANEL, n - panel)
                for row in range(m):
                    clear(changes, row * stride + panel, count)
                if n > FLIP_PANEL:
                    behind, weights = (fields, panel, stride), (matrix, panel, stride)
                    add_product(behind, (changes, 0, stride), weights, m, n, count, scratch.masks)
                for row in range(m):
                    stream, drawn = (low + row) * STREAM_WORDS, scratch.thresholds
                    call_unit_kernel(
                        threshold, drawn, drawn, tiles.streams, stream, count, drawn, 0
                    )
                    _flip_panel(matrix, tiles, scratch, sums, low + row, row * stride, panel, count)
            if outputs.thin and (sweep + 1) % outputs.thin == 0:
                for tile in range(low, low + m):
                    record(readout, tiles, outputs, scratch.square, tile, sweep // outputs.thin)


@inline
def _flip_panel(
    matrix: Array, tiles: Tiles, scratch: FlipScratch, sums: Array,
    tile: int, row: int, panel: int, count: int,
) -> None:  # fmt: skip
    fields, stride, at = scratch.fields, matrix.shape[1], tile * tiles.state.shape[1]
    wide = load_like(fields, row + panel, zeros(FLIP_PANEL))
    for first in range(panel, panel + count, WIDTH):
        old = load(tiles.state, at + first)
        step = fma(old, -2.0, load(sums, first))
        if tiles.clamps.size:
            clamp = load(tiles.clamps, at + first)
            step = where(clamp == clamp, np.nan, step)
        store(scratch.steps, 0, step)
        # A unit flips if slope · field > threshold, which a NaN slope never is.
        slope, threshold, reference = step, load(scratch.thresholds, first - panel), splat(0.0)
        if tiles.path.size:
            t, reference = load(tiles.path, 2 * tile * WIDTH), load(tiles.reference, first)
            slope, threshold = step * t, threshold - step * (1.0 - t) * reference

        field = load(fields, row + first)
        pending = lane_bits(slope * field > threshold)
        while pending:
            # One flip seldom changes which comes next. Running on along a guess, and checking it
            # by a branch, spares the processor from waiting for each comparison.
            guess = pending
            while guess and (guess ^ pending) & (guess ^ (guess - 1)) == 0:
                lane = trailing_zeros(guess)
                guess &= guess - 1
                change, weights = item(scratch.steps, lane), (first + lane) * stride
                if tiles.scores.size:
                    store(scratch.square, 0, field - reference)
                    tiles.scores[tile, 0, 0] += change * item(scratch.square, lane)
                field = fma(change, load(matrix, weights + first), field)
                wide = fma(change, load_like(matrix, weights + panel, wide), wide)
                store(scratch.changes, row + first + lane, change)
                pending = lane_bits(slope * field > threshold) & (-2 << lane)
        store(fields, row + panel, wide)
    for first in range(panel, panel + count, WIDTH):
        new = load(tiles.state, at + first) + load(scratch.changes, row + first)
        store(tiles.state, at + first, new)
