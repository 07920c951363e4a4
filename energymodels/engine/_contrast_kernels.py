"""The rows that some rules set against each row of data. Matrices are (row, position).

Positions past a row's last whole vector are padding.
"""

import math

import numpy as np

from energymodels.numerics.arrays import Array
from energymodels.numerics.functions import exp, log, maximum, minimum
from energymodels.numerics.jit import kernel
from energymodels.numerics.streams import uniform
from energymodels.numerics.vectors import WIDTH, fma, item, load, splat, store, where

__all__ = [
    "MOST_LOG_FLOW",
    "clear_positions",
    "draw_labels",
    "part_rows",
    "take_flows",
    "weigh_labels",
]

# The flow to a neighbour stops growing at e to this power, so that it cannot overflow.
MOST_LOG_FLOW = 10.0


@kernel
def part_rows(data: Array, means: Array, halves: Array) -> None:
    """Turn the rows x and their `means` into x + d and x − d, for d = halves·(x − mean)."""
    for row in range(len(data)):
        for i in range(0, len(halves) - WIDTH + 1, WIDTH):
            at = row * len(halves) + i
            x = load(data, at)
            d = where(load(halves, i) > 0.0, load(halves, i) * (x - load(means, at)), 0.0)
            store(data, at, x + d)
            store(means, at, x - d)


@kernel
def take_flows(data: Array, fields: Array, sums: Array) -> None:
    """Replace two-state units' fields by x less the flow's slope. Other units' `sums` are NaN."""
    for row in range(len(data)):
        for i in range(0, len(sums) - WIDTH + 1, WIDTH):
            at = row * len(sums) + i
            x, field = load(data, at), load(fields, at)
            flip = fma(x, -2.0, load(sums, i))
            flow = exp(minimum(fma(0.5 * field, flip, -MOST_LOG_FLOW), 0.0))
            moved = fma(flow * (math.exp(MOST_LOG_FLOW) / 2), flip, x)
            store(fields, at, where(abs(flip) > 0.0, moved, field))


@kernel
def clear_positions(state: Array, lanes: int, positions: Array) -> None:
    for tile in range(len(state)):
        for position in positions:
            for lane in range(lanes):
                state[tile, position * lanes + lane] = 0


@kernel
def weigh_labels(
    totals: Array, fields: Array, probes: Array, own: Array, lowers: Array, first: int, last: int,
    lanes: Array,
) -> None:  # fmt: skip
    """Each state's log-weight, with the two-state hidden units summed out.

    The first probe has no label, and the others one state each. From `first` to `last`, `lowers`
    holds those units' lower values, and 1 for any other position.
    """
    stride, n_states = fields.shape[1], totals.shape[1]
    for row in range(len(totals)):
        for state in range(n_states):
            total = 0.0
            for slot in range(own.shape[1]):
                total += own[state + 1, slot] * fields[row, int(own[0, slot])]
            # Up to 64 normalisers of at most 2 each share one logarithm.
            for begin in range(first, last, 64 * WIDTH):
                tops, product = splat(0.0), splat(1.0)
                for i in range(begin, min(begin + 64 * WIDTH, last), WIDTH):
                    pull, lower = (
                        load(probes, (state + 1) * stride + i) - load(probes, i),
                        load(lowers, i),
                    )
                    field = where(lower < 1.0, load(fields, row * stride + i) + pull, 0.0)
                    tops += maximum(field, lower * field)
                    product *= 1.0 + exp(abs(field) * (lower - 1.0))
                store(lanes, 0, tops + log(product))
                for lane in range(WIDTH):
                    total += item(lanes, lane)
            totals[row, state] = total


@kernel
def draw_labels(
    state: Array, clamps: Array, streams: Array, totals: Array, own: Array, room: Array
) -> None:
    """Give each chain a label by its log-weights. One whose label is not clamped keeps its own."""
    lanes, n_states = len(totals) // len(state), totals.shape[1]
    for row in range(len(totals)):
        tile, lane = divmod(row, lanes)
        if clamps.size and np.isnan(clamps[tile, int(own[0, 0]) * lanes + lane]):
            continue
        weights, top, total = totals[row], -math.inf, 0.0
        for label in range(n_states):
            top = max(top, weights[label])
        for label in range(n_states):
            total += math.exp(max(weights[label] - top, -100.0))
            weights[label] = total
        store(room, 0, uniform(streams[tile]))
        label = 0
        while label < n_states - 1 and weights[label] < room[0] * total:
            label += 1
        for slot in range(own.shape[1]):
            state[tile, int(own[0, slot]) * lanes + lane] = own[label + 1, slot]
