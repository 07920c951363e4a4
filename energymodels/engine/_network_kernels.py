"""The products and the two-state units of a directed network. Matrices are (row, column)."""

import numpy as np

from energymodels.engine._matrix_kernels import add_product, clear, transpose
from energymodels.engine._update_kernels import OFFSET_MEMORY, PANEL, Moments, as_step, change_for
from energymodels.numerics.arrays import Array
from energymodels.numerics.functions import exp, log
from energymodels.numerics.jit import kernel, subroutine
from energymodels.numerics.streams import uniform
from energymodels.numerics.vectors import (
    REGISTER,
    WIDTH,
    fma,
    item,
    lane_numbers,
    load,
    splat,
    store,
    where,
)

__all__ = [
    "PANEL_COLUMNS",
    "add_fields",
    "keep_residuals",
    "keep_states",
    "start_states",
    "step_block",
    "two_state",
    "whole_panels",
]


# The product is summed in registers, in panels of this many columns and then in single vectors.
PANEL_COLUMNS = 8 * REGISTER


@subroutine
def whole_panels(n: int) -> int:
    """How many columns to compute for n. A panel with spare ones is quicker than two vectors."""
    step = PANEL_COLUMNS if n % PANEL_COLUMNS > WIDTH else WIDTH
    return (n + step - 1) // step * step


@kernel
def start_states(states: Array, known: Array, stand_ins: Array, log_weights: Array) -> None:
    """Consecutive states start as a row of `known`, with stand-ins for its NaN."""
    copies, stride = len(states) // len(known), states.shape[1]
    for row in range(len(states)):
        log_weights[row], at = 0, row // copies * stride
        for i in range(0, stride - WIDTH, WIDTH):
            x = load(known, at + i)
            store(states, row * stride + i, where(abs(x) >= 0.0, x, load(stand_ins, i)))


@kernel
def add_fields(
    fields: Array, states: Array, copies: int, cells: Array, own: int, size: int,
    blocks: Array, masks: Array,
) -> None:  # fmt: skip
    """fields = the biases at `own`, plus each block's product with its parents' states.

    A block is (first parent feature, number of them, where its weights start). Each run of `copies`
    states has the same parents.
    """
    width, n_rows, n = fields.shape[1], len(fields) // copies, whole_panels(size)
    for row in range(0, len(fields), copies):
        for i in range(0, n, WIDTH):
            store(fields, row * width + i, load(cells, own + i))
    for block in range(len(blocks)):
        parents = (states, blocks[block, 0], copies * states.shape[1])
        weights = (cells, blocks[block, 2], (size + WIDTH - 1) // WIDTH * WIDTH)
        sums = (fields, 0, copies * width)
        add_product(sums, parents, weights, n_rows, blocks[block, 1], n, masks)
    for row in range(len(fields)):
        for i in range(0, n if row % copies else 0, WIDTH):
            store(fields, row * width + i, load(fields, (row - 1) * width + i))


@kernel
def two_state(
    fields: Array, states: Array, known: Array, streams: Array, own: int, n: int, lower: float,
    draws: bool, signs: Array, log_weights: Array, lanes: Array,
) -> None:  # fmt: skip
    """Draw the units that are NaN in `known` if asked, score all, and leave x − mean in `fields`.

    Consecutive states share a row of `known` and a stream. `signs` has a column for known units and
    one for free ones: what their log-probability is multiplied by, and what their residual is.
    """
    copies, gap = len(states) // len(known), np.float32(1 - lower)
    scores = signs[0, 0] or signs[0, 1]
    for row in range(len(states)):
        stream, total = streams[row // copies], 0.0
        at, known_at = row * states.shape[1] + own, row // copies * known.shape[1] + own
        for begin in range(0, n, 64 * WIDTH):
            # Up to 64 normalisers of at most 2 each share one logarithm.
            losses, above, below = splat(0.0), splat(1.0), splat(1.0)
            for i in range(begin, min(begin + 64 * WIDTH, n), WIDTH):
                inside = lane_numbers() < np.float32(n - i)
                log_odds = where(inside, load(fields, row * fields.shape[1] + i) * gap, 0.0)
                odds, is_known = exp(0.0 - abs(log_odds)), abs(load(known, known_at + i)) >= 0.0
                x, normaliser = load(states, at + i), 1.0 + odds
                if draws:
                    u = uniform(stream)
                    drawn = where((log_odds > 0.0) ^ (fma(u, odds, u) < odds), 1.0, lower)
                    x = where(inside, where(is_known, x, drawn), x)
                    store(states, at + i, x)
                if not scores:
                    continue
                sign = where(inside, where(is_known, signs[0, 0], signs[0, 1]), 0.0)
                is_up = x > 0.5
                is_rarer = (log_odds > 0.0) ^ is_up
                losses = fma(sign, where(is_rarer, abs(log_odds), 0.0), losses)
                below *= where(sign > 0.0, normaliser, 1.0)
                above *= where(sign < 0.0, normaliser, 1.0)
                surprise = where(is_rarer, 1.0, odds) / normaliser
                share = where(inside, where(is_known, signs[1, 0], signs[1, 1]), 0.0)
                store(fields, row * fields.shape[1] + i, share * where(is_up, gap, -gap) * surprise)
            store(lanes, 0, log(above / below) - losses)
            for lane in range(WIDTH if scores else 0):
                total += item(lanes, lane)
        log_weights[row] += total


@kernel
def keep_states(
    kept: Array, states: Array, weights: Array, sums: Array, offsets: Array, counts: Array
) -> None:
    """Copy the states that have a weight, and move the offsets towards their mean.

    `counts` holds the number of those states, and of the batches so far.
    """
    counts[0], total = _keep_rows(kept, states, weights, False, sums)
    counts[1] += 1
    for i in range(0, len(sums), WIDTH):
        change = load(sums, i) / max(total, 1e-30) - load(offsets, i)
        store(offsets, i, fma(change, 1 / min(counts[1], OFFSET_MEMORY), load(offsets, i)))


@kernel
def keep_residuals(
    residuals: Array, weights: Array, gradient: Array, is_centred: Array, pulls: Array
) -> None:
    """Weigh those of the kept states. Their sum is the biases' `gradient`."""
    _keep_rows(residuals, residuals, weights, True, pulls)
    for i in range(len(gradient)):
        gradient[i] = pulls[i]
        pulls[i] *= is_centred[i]


@subroutine
def _keep_rows(
    kept: Array, rows: Array, weights: Array, scales: bool, sums: Array
) -> tuple[int, float]:
    """Copy the rows that have a weight, times that if asked, and add up all the weighted rows."""
    count, total = 0, 0.0
    clear(sums, 0, len(sums))
    for row in range(len(weights)):
        weight = item(weights, row)
        if weight != 0:
            factor = weight if scales else np.float32(1)
            for i in range(0, len(sums), WIDTH):
                x = load(rows, row * rows.shape[1] + i)
                store(kept, count * kept.shape[1] + i, x * factor)
                store(sums, i, fma(weight, x, load(sums, i)))
            count, total = count + 1, total + weight
    return count, total


@kernel
def step_block(
    cells: Array, start: int, penalised: Array, moments: Moments, numbers: Array,
    states: Array, counts: Array, first: int, m: int, residuals: Array,
    offsets: Array, pulls: Array, shifts: Array, turned: Array, gradient: Array, masks: Array,
) -> None:  # fmt: skip
    """Step the weights at `start`, from m parents, along Σ (parent − offset)·residual.

    `pulls` holds Σ residual where a bias can absorb the centering, and `shifts` becomes
    what it must absorb: offsets · ΔW.
    """
    n_rows, width, stride, step = counts[0], len(pulls), turned.shape[1], as_step(numbers)
    n, pitch = whole_panels(width), residuals.shape[1]
    clear(shifts, 0, width)
    for begin in range(0, m, PANEL):
        count = min(PANEL, m - begin)
        transpose((turned, 0, stride), (states, first + begin, states.shape[1]), n_rows, count)
        clear(gradient, 0, count * pitch)
        panel = (gradient, 0, pitch)
        add_product(panel, (turned, 0, stride), (residuals, 0, pitch), count, n_rows, n, masks)
        for row in range(count):
            offset = item(offsets, first + begin + row)
            for i in range(0, width, WIDTH):
                at = start + (begin + row) * width + i
                centred = fma(-offset, load(pulls, i), load(gradient, row * pitch + i))
                weight = load(cells, at)
                change = change_for(centred, weight, load(penalised, at), moments, at, step)
                store(cells, at, weight + change)
                store(shifts, i, fma(change, offset, load(shifts, i)))
