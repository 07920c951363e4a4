"""Statistics of a batch, and the optimizer's step.

`batch` is a matrix of (row, position). Each row has a weight: 1/n for n rows of data, and −1/m for
m chains, so a weighted sum of statistics is the gradient of the log-likelihood.
"""

from typing import NamedTuple

import numpy as np

from energymodels.engine._matrix_kernels import add_product, clear, transpose
from energymodels.numerics.arrays import Array
from energymodels.numerics.jit import inline, kernel
from energymodels.numerics.vectors import (
    REGISTER,
    WIDTH,
    Vector,
    fma,
    item,
    load,
    load_like,
    splat,
    sqrt,
    store,
    where,
    zeros,
)

__all__ = [
    "OFFSET_MEMORY",
    "PANEL",
    "Moments",
    "Step",
    "add_shifts",
    "as_step",
    "centre",
    "change_for",
    "step_blocks",
    "sum_products",
    "sum_rows",
    "take_in",
    "tick",
]

# Dense blocks are updated this many rows at a time, while those are in the cache.
PANEL = 64
# Centering's offsets follow the states' means over about this many batches.
OFFSET_MEMORY = 100


class Step(NamedTuple):
    """first ← keep·first + take·g; second ← second + forget·(g² − second); θ += rate·first/norm.

    The norm is √second + epsilon, or 1 if `forget` is 0. g includes the weight decay. The L1
    penalty then moves θ towards 0 as a gradient of `l1` would, but never past it.
    """

    rate: float
    keep: float
    take: float
    forget: float
    epsilon: float
    decay: float
    l1: float


class Moments(NamedTuple):
    """An optimizer's memory. Steps are taken in units of `scale`; 0 holds a value fixed."""

    scale: Array
    first: Array
    second: Array


@kernel
def tick(clock: Array, step: Array, steps: Array) -> None:
    """Go on to the next update, and make its row of `steps` the `step`."""
    clock[0] += 1
    clock[1] += 1
    for i in range(len(step)):
        store(step, i, item(steps, clock[0] * len(step) + i))


@kernel
def take_in(
    state: Array, clamps: Array, staged: Array, first: int, stride: int, clock: Array
) -> None:
    """Copy the batch at hand from `staged`: to `state` what is not NaN, and to any `clamps` all.

    Batches lie `stride` tiles apart, and these tiles start at `first` in each.
    """
    start, like = (first + clock[0] * stride) * state.shape[1], zeros(REGISTER)
    for at in range(0, state.size, REGISTER):
        value = load_like(staged, start + at, like)
        store(state, at, where(value == value, value, load_like(state, at, like)))
        if clamps.size:
            store(clamps, at, value)


@inline
def as_step(x: Array) -> Step:
    return Step(item(x, 0), item(x, 1), item(x, 2), item(x, 3), item(x, 4), item(x, 5), item(x, 6))


@inline
def change_for(
    gradient: Vector, value: Vector, penalised: Vector, moments: Moments, at: int, step: Step
) -> Vector:
    """The change in some values, whose moments lie at `at`. `penalised` is 0 or 1 for each."""
    return _scaled_change(gradient, value, penalised, load(moments.scale, at), moments, at, step)


@inline
def _scaled_change(
    gradient: Vector, value: Vector, penalised: Vector, scale: Vector,
    moments: Moments, at: int, step: Step,
) -> Vector:  # fmt: skip
    gradient *= scale
    if step.decay:
        gradient -= where(scale * penalised > 0.0, step.decay * value / scale, 0.0)
    if step.keep:
        first = fma(step.keep, load(moments.first, at), step.take * gradient)
        store(moments.first, at, where(abs(first) < 1e-30, 0.0, first))  # Subnormals are slow.
    else:
        first = gradient
    stride = step.rate * scale
    if step.forget:
        second = load(moments.second, at)
        second = fma(step.forget, fma(gradient, gradient, 1e-30) - second, second)
        store(moments.second, at, second)
        stride /= sqrt(second) + step.epsilon
    change = stride * first
    if step.l1:
        pull, moved = stride * penalised * (step.l1 * step.take / (1 - step.keep)), value + change
        shrunk = where(moved > 0.0, change - pull, change + pull)
        change = where(abs(moved) < pull, 0.0 - value, shrunk)
    return change


@kernel
def sum_rows(sums: Array, batch: Array, row_weights: Array, first_row: int, last_row: int) -> None:
    """The weighted sum of some rows, up to the last whole vector; the rest is padding."""
    size = batch.shape[1]
    clear(sums, 0, size - WIDTH + 1)
    for row in range(first_row, last_row):
        weight = item(row_weights, row)
        for at in range(0, size - WIDTH + 1, WIDTH):
            store(sums, at, fma(weight, load(batch, row * size + at), load(sums, at)))


@kernel
def centre(centring: Array, sums: Array, is_centred: Array, weight: float, clock: Array) -> None:
    """From the `sums` of the data's rows, which have this `weight`, and of the others."""
    size, share = len(is_centred), 1 / min(item(clock, 1), OFFSET_MEMORY)
    for at in range(size):
        slope, offset = item(sums, at) + item(sums, size + at), item(centring, at)
        store(centring, at, offset + (item(sums, at) / weight - offset) * share)
        store(centring, size + at, slope * item(is_centred, at))
        store(centring, 2 * size + at, slope)


@kernel
def add_shifts(shifts: Array, positions: Array, parts: Array) -> None:
    for i in range(len(parts)):
        store(shifts, item(positions, i), item(shifts, item(positions, i)) + item(parts, i))


@kernel
def sum_products(
    sums: Array, members: Array, columns: Array, row_weights: Array, lanes: Array
) -> None:
    """Weighted sums of the products of some positions; `columns` is the batch transposed."""
    n_rows = len(row_weights)
    for product in range(len(members)):
        total = splat(0.0)
        for row in range(0, n_rows, WIDTH):
            value = load(row_weights, row)
            for member in range(members.shape[1]):
                value *= load(columns, members[product, member] * n_rows + row)
            total += value
        sums[product] = _sum_lanes(total, lanes, 0)


@inline
def _sum_lanes(values: Vector, room: Array, at: int) -> float:
    store(room, at, values)
    a = b = c = d = np.float32(0)
    for lane in range(at, at + WIDTH, 4):
        a, b = a + item(room, lane), b + item(room, lane + 1)
        c, d = c + item(room, lane + 2), d + item(room, lane + 3)
    return (a + b) + (c + d)  # type: ignore[return-value]


@kernel
def step_blocks(
    blocks: Array, panels: Array, dense: Array, moments: Moments, is_uniform: bool, numbers: Array,
    batch: Array, n_rows: int, row_weights: Array, centring: Array, shifts: Array,
    turned: Array, gradient: Array, masks: Array,
) -> None:  # fmt: skip
    """Take the gradient of some panels of dense blocks, step them, and refresh their twins.

    A panel is (block, first row, where its shifts go, first and last + 1 positions of a span). Its
    shifts are ΔW·μ for its rows, then μ·ΔW for its columns. The span holds its columns, and panels
    with the same rows and span share a product. If `is_uniform`, a block's rows have equal scales.
    """
    n_positions, step, known = batch.shape[1], as_step(numbers), (-1, -1)
    for panel in range(len(panels)):
        block, first_row, to = panels[panel, 0], panels[panel, 1], panels[panel, 2]
        target, n, source = blocks[block, 0], blocks[block, 1], blocks[block, 2] + first_row
        m, width = min(PANEL, blocks[block, 3] - first_row), blocks[block, 5]
        start = blocks[block, 4] + first_row * width
        first, last = panels[panel, 3], panels[panel, 4]
        own, twin = (dense, start, width), (dense, blocks[block, 6] + first_row, blocks[block, 7])
        pitch = (last - first + WIDTH - 1) // WIDTH * WIDTH + WIDTH // 2
        if known[0] != source or known[1] != first:
            known, left = (source, first), (turned, 0, turned.shape[1])
            _weigh_columns(turned, batch, source, m, n_rows, row_weights)
            clear(gradient, 0, m * pitch)
            right = (batch, first, n_positions)
            add_product((gradient, 0, pitch), left, right, m, n_rows, last - first, masks)

        clear(shifts, to + m, n)
        for row in range(m):
            offset, pull = item(centring, source + row), item(centring, n_positions + source + row)
            along_row = splat(0.0)
            scales = blocks[block, 4] if is_uniform else start + row * width
            for i in range(0, n, WIDTH):
                at, offsets = start + row * width + i, load(centring, target + i)
                centred = fma(-pull, offsets, load(gradient, row * pitch + target - first + i))
                centred = fma(-offset, load(centring, n_positions + target + i), centred)
                weight, scale = load(dense, at), load(moments.scale, scales + i)
                change = _scaled_change(centred, weight, splat(1.0), scale, moments, at, step)
                store(dense, at, weight + change)
                along_row = fma(change, offsets, along_row)
                store(shifts, to + m + i, fma(change, offset, load(shifts, to + m + i)))
            store(shifts, to + row, _sum_lanes(along_row, gradient, gradient.size - WIDTH))
        transpose(twin, own, m, n)


@inline
def _weigh_columns(
    turned: Array, batch: Array, first: int, count: int, n_rows: int, row_weights: Array
) -> None:
    """Make some of the batch's columns the rows of `turned`, times the weights."""
    stride = turned.shape[1]
    transpose((turned, 0, stride), (batch, first, batch.shape[1]), max(n_rows, REGISTER), count)
    for row in range(count):
        for i in range(0, n_rows, WIDTH):
            store(turned, row * stride + i, load(turned, row * stride + i) * load(row_weights, i))
