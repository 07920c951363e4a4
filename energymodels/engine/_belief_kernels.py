"""Gibbs sweeps of a directed network of two-state units, in which children explain their parents.

Each chain keeps every unit's field f and its loss −log p(x | f). A parent's flip is weighed by how
it changes its children's losses.
"""

import math
from typing import NamedTuple

from energymodels.numerics.arrays import Array
from energymodels.numerics.functions import exp, log, maximum, sigmoid
from energymodels.numerics.jit import inline, kernel
from energymodels.numerics.streams import uniform
from energymodels.numerics.vectors import WIDTH, Vector, fma, item, load, splat, store, where

__all__ = ["N_VECTORS", "Beliefs", "run_beliefs"]

N_VECTORS = 7


class Beliefs(NamedTuple):
    """Each array has an item for each feature, and room for a vector after the last."""

    # Row i holds what unit i adds to each field: to its children's, and its neighbours' in the top.
    weights: Array
    biases: Array
    lowers: Array
    # 1 for the units below the top, and for those of them that have no children.
    is_child: Array
    is_leaf: Array
    # The other units, parents first: each with where its children lie, and all that it reaches.
    visits: Array


@kernel
def run_beliefs(
    net: Beliefs, held: Array, x: Array, stream: Array, schedule: Array, totals: Array, room: Array
) -> float:
    """Sweep x once for each t in `schedule`, with the known children's likelihood to the power t.

    A negative t draws each unit from its parents alone. Free leaves are summed out.
    `totals` gains each sweep's states, or those leaves' means. Returns annealing's log-weight.
    """
    fields, losses, counts, signs = room[0], room[1], room[2], room[3]
    trials, noise, lanes, size, log_weight = room[4], room[5], room[6], len(x), 0.0
    for i in range(0, size, WIDTH):
        store(fields, i, load(net.biases, i))
    for visit in net.visits:
        _shift(fields, net.weights[visit[0]], x[visit[0]], visit[3], visit[4])
    for sweep in range(len(schedule)):
        t, evidence = schedule[sweep], splat(0.0)
        for i in range(0, size, WIDTH):
            is_known, gap = abs(load(held, i)) >= 0.0, 1.0 - load(net.lowers, i)
            store(signs, i, where(load(x, i) > 0.5, 0.0 - gap, gap))
            loss = _softplus(load(signs, i) * load(fields, i))
            store(losses, i, loss)
            count = where(is_known, t, 1.0 - load(net.is_leaf, i)) * load(net.is_child, i)
            store(counts, i, count * (1.0 * (t >= 0)))
            evidence += where(is_known, loss * load(net.is_child, i), 0.0)
            store(noise, i, uniform(stream))
        if sweep and t > 0:
            log_weight -= (t - max(schedule[sweep - 1], 0)) * _sum(evidence, lanes)
        for visit in net.visits:
            unit, weights = visit[0], net.weights[visit[0]]
            if not math.isnan(held[unit]):
                continue
            change, rise = 1 + net.lowers[unit] - 2 * x[unit], splat(0.0)
            for i in range(visit[1], visit[2], WIDTH):
                field = fma(change, load(weights, i), load(fields, i))
                loss = _softplus(load(signs, i) * field)
                store(trials, i, loss)
                rise = fma(load(counts, i), loss - load(losses, i), rise)
            log_odds = change * fields[unit] - _sum(rise, lanes)
            if noise[unit] * (1 + math.exp(-log_odds)) < 1:
                _shift(fields, weights, change, visit[3], visit[4])
                for i in range(visit[1], visit[2], WIDTH):
                    store(losses, i, load(trials, i))
                x[unit], signs[unit] = x[unit] + change, -signs[unit]
                own = signs[unit] * fields[unit]
                losses[unit] = max(own, 0) + math.log1p(math.exp(-abs(own)))
        for i in range(0, size, WIDTH):
            lower, value = load(net.lowers, i), load(x, i)
            chance = sigmoid((1.0 - lower) * load(fields, i))
            is_open = where(abs(load(held, i)) >= 0.0, 0.0, load(net.is_leaf, i)) > 0.0
            mean = where(is_open, fma(chance, 1.0 - lower, lower), value)
            store(totals, i, load(totals, i) + mean)
            store(x, i, where(is_open, where(uniform(stream) < chance, 1.0, lower), value))
    return log_weight


@inline
def _softplus(x: Vector) -> Vector:
    return maximum(x, 0.0) + log(1.0 + exp(0.0 - abs(x)))


@inline
def _shift(fields: Array, weights: Array, change: float, first: int, last: int) -> None:
    for i in range(first, last * (change != 0), WIDTH):
        store(fields, i, fma(change, load(weights, i), load(fields, i)))


@inline
def _sum(x: Vector, lanes: Array) -> float:
    store(lanes, 0, x)
    a = b = c = d = 0.0
    for lane in range(0, WIDTH, 4):
        a, b = a + item(lanes, lane), b + item(lanes, lane + 1)
        c, d = c + item(lanes, lane + 2), d + item(lanes, lane + 3)
    return (a + b) + (c + d)
