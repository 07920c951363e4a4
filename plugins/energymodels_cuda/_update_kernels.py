"""The kernels of a training step. Each sum has a fixed order, so one seed gives one result."""

from numba import cuda

from energymodels.engine.backend import Step
from energymodels.engine.source import Moments, change_for, step_entries
from energymodels.numerics.arrays import Array
from energymodels.numerics.vectors import load, store

__all__ = ["add_runs", "step_parameters", "step_weights", "sum_products"]


def step_weights(
    n_threads: int, gradient: Array, values: Array, penalised: Array, moments: Moments, step: Step
) -> None:
    """Replace a gradient with the change that it calls for."""
    at = cuda.grid(1)
    if at < n_threads:
        slope, value = load(gradient, at), load(values, at)
        store(gradient, at, change_for(slope, value, load(penalised, at), moments, at, step))


def step_parameters(
    n_threads: int, theta: Array, gradient: Array, is_scale: Array, room: Array, moments: Moments,
    step: Step, failures: Array,
) -> None:  # fmt: skip
    """The engine's `step_entries`, on one entry a thread."""
    at = cuda.grid(1)
    if at < n_threads:
        own = slice(at, at + 1)
        memory = Moments(moments.scale[own], moments.first[own], moments.second[own])
        if not step_entries(theta[own], gradient[own], is_scale[own], room[:, own], memory, step):
            failures[0] = 1


def add_runs(n_threads: int, sums: Array, values: Array, order: Array, starts: Array) -> None:
    """Sum the values whose indices lie in `order` between successive `starts`."""
    run = cuda.grid(1)
    if run < n_threads:
        total = 0.0
        for place in range(starts[run], starts[run + 1]):
            total += values[order[place]]
        sums[run] = total


def sum_products(
    n_threads: int, sums: Array, members: Array, columns: Array, row_weights: Array
) -> None:
    """Weighted sums of the products of some positions; `columns` is (position, row)."""
    product = cuda.grid(1)
    if product < n_threads:
        total = 0.0
        for row in range(len(row_weights)):
            value = row_weights[row]
            for member in range(members.shape[1]):
                value *= columns[members[product, member], row]
            total += value
        sums[product] = total
