"""The kernels of a training step. Each sum has a fixed order, so one seed gives one result."""

from numba import cuda

from energymodels.engine.backend import Step
from energymodels.engine.source import Moments, change_for
from energymodels.numerics.arrays import Array
from energymodels.numerics.vectors import load, store

__all__ = ["step_weights", "sum_products"]


def step_weights(
    n_threads: int, gradient: Array, values: Array, penalised: Array, moments: Moments, step: Step
) -> None:
    """Replace a gradient with the change that it calls for."""
    at = cuda.grid(1)
    if at < n_threads:
        slope, value = load(gradient, at), load(values, at)
        store(gradient, at, change_for(slope, value, load(penalised, at), moments, at, step))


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
