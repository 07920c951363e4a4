"""Unit kernels for kinds that have one statistic for each state.

Their settings are the number of states and then, if the first statistic is x, each state's x.
"""

from typing import Any

import numpy as np

from energymodels.numerics.functions import exp, maximum, minimum
from energymodels.numerics.jit import Callback, inline
from energymodels.numerics.streams import uniform
from energymodels.numerics.vectors import (
    WIDTH,
    Vector,
    first_lane,
    fma,
    item,
    lane_numbers,
    load,
    splat,
    store,
    where,
)
from energymodels.units._unit_kernels import MOVE_CHANCE, PIECE, unit_kernel

__all__ = ["KERNELS_ACROSS", "one_hot_kernels"]


@inline
def _pull(field: Any, i: int, state: int, settings: Any, first: int) -> Vector:
    """A state's log-weight."""
    own = load(field, (first + state) * PIECE + i)
    return fma(load(field, i), settings[1 + state], own) if first else own


@inline
def _store_weights(field: Any, value: Any, i: int, settings: Any, first: int) -> Vector:
    """Write each state's unnormalised probability, and return their sum."""
    top, total = _pull(field, i, 0, settings, first), splat(0.0)
    for state in range(1, int(settings[0])):
        top = maximum(top, _pull(field, i, state, settings, first))
    for state in range(int(settings[0])):
        weight = exp(_pull(field, i, state, settings, first) - top)
        store(value, (first + state) * PIECE + i, weight)
        total += weight
    return total


@inline
def _store_state(value: Any, i: int, chosen: Vector, settings: Any, first: int) -> None:
    for state in range(int(settings[0])):
        store(value, (first + state) * PIECE + i, where(chosen == state, 1.0, 0.0))
    _store_x(value, i, settings, first)


@inline
def _store_x(value: Any, i: int, settings: Any, first: int) -> None:
    if first:
        x = splat(0.0)
        for state in range(int(settings[0])):
            x = fma(load(value, (first + state) * PIECE + i), settings[1 + state], x)
        store(value, i, x)


def one_hot_kernels(first: int) -> dict[str, Callback]:
    """The kernels by role, for one-hot statistics that begin at the slot `first`, 0 or 1."""

    def gibbs(field: Any, value: Any, stream: Any, count: int, settings: Any) -> None:
        for i in range(0, count, WIDTH):
            target = _store_weights(field, value, i, settings, first) * uniform(stream)
            below = splat(0.0)
            for slot in range(first, first + int(settings[0])):
                above = below + load(value, slot * PIECE + i)
                chosen = (below < target) & (target <= above)
                store(value, slot * PIECE + i, where(chosen, 1.0, 0.0))
                below = above
            _store_x(value, i, settings, first)

    def metropolis(field: Any, value: Any, stream: Any, count: int, settings: Any) -> None:
        n_states = settings[0]
        for i in range(0, count, WIDTH):
            old, old_pull = splat(0.0), splat(0.0)
            for state in range(int(n_states)):
                active = load(value, (first + state) * PIECE + i)
                old = fma(active, state, old)
                old_pull = fma(active, _pull(field, i, state, settings, first), old_pull)
            # One of the other states, each as likely as the rest.
            rank = uniform(stream) * (n_states - 1)
            new, new_pull = splat(0.0), _pull(field, i, 0, settings, first)
            for state in range(1, int(n_states)):
                least = where(old < state, state - 1, where(old == state, n_states, state))
                new = where(rank >= least, state, new)
                new_pull = where(rank >= least, _pull(field, i, state, settings, first), new_pull)
            accepted = uniform(stream) < MOVE_CHANCE * exp(minimum(new_pull - old_pull, 0.0))
            _store_state(value, i, where(accepted, new, old), settings, first)

    def mean(field: Any, value: Any, stream: Any, count: int, settings: Any) -> None:
        for i in range(0, count, WIDTH):
            share = 1.0 / _store_weights(field, value, i, settings, first)
            for slot in range(first, first + int(settings[0])):
                store(value, slot * PIECE + i, load(value, slot * PIECE + i) * share)
            _store_x(value, i, settings, first)

    def mode(field: Any, value: Any, stream: Any, count: int, settings: Any) -> None:
        for i in range(0, count, WIDTH):
            best, top = splat(0.0), _pull(field, i, 0, settings, first)
            for state in range(1, int(settings[0])):
                pull = _pull(field, i, state, settings, first)
                is_current = load(value, (first + state) * PIECE + i) > 0.5
                wins = (pull > top) | ((pull == top) & is_current)
                best, top = where(wins, state, best), maximum(pull, top)
            _store_state(value, i, best, settings, first)

    return {role.__name__: unit_kernel(role) for role in (gibbs, metropolis, mean, mode)}


@inline
def _weights_across(field: Any, value: Any, count: int) -> np.float32:
    top, total = item(field, 0), np.float32(0)
    for state in range(1, count):
        top = maximum(top, item(field, state))
    for i in range(0, count, WIDTH):
        store(value, i, exp(minimum(load(field, i) - top, 0.0)))
    for state in range(count):
        total += item(value, state)
    return total


def _gibbs_across(field: Any, value: Any, stream: Any, count: int, settings: Any) -> None:
    total, below = _weights_across(field, value, count), np.float32(0)
    target, chosen = total * first_lane(uniform(stream)), 0
    for state in range(count):
        below += item(value, state)
        chosen += below < target
    for i in range(0, count, WIDTH):
        store(value, i, where(lane_numbers() == chosen - i, 1.0, 0.0))


def _mean_across(field: Any, value: Any, stream: Any, count: int, settings: Any) -> None:
    total = _weights_across(field, value, count)
    for i in range(0, count, WIDTH):
        store(value, i, load(value, i) / total)


KERNELS_ACROSS = {"gibbs": unit_kernel(_gibbs_across), "mean": unit_kernel(_mean_across)}
