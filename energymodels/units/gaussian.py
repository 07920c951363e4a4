"""Units that take any real number."""

import math
from typing import Any, ClassVar

import numpy as np

from energymodels.numerics.arrays import Array
from energymodels.numerics.functions import exp, minimum
from energymodels.numerics.jit import inline
from energymodels.numerics.streams import normal, uniform
from energymodels.numerics.vectors import WIDTH, Vector, fma, load, sqrt, store, where
from energymodels.units._continuous_kernels import store_value
from energymodels.units._unit_kernels import PIECE, unit_kernel
from energymodels.units.continuous import Continuous

__all__ = ["Gaussian"]

# The random-walk step, in standard deviations, that mixes fastest in one dimension.
_STEP = 2.4


@inline
def _moments(field: Any, i: int) -> tuple[Vector, Vector]:
    variance = -0.5 / load(field, PIECE + i)
    return load(field, i) * variance, variance


@unit_kernel
def _gibbs(field: Any, value: Any, stream: Any, count: int, settings: Any) -> None:
    for i in range(0, count, WIDTH):
        mean, variance = _moments(field, i)
        store_value(value, i, fma(sqrt(variance), normal(stream), mean))


@unit_kernel
def _metropolis(field: Any, value: Any, stream: Any, count: int, settings: Any) -> None:
    for i in range(0, count, WIDTH):
        mean, variance = _moments(field, i)
        old = load(value, i)
        new = fma(_STEP * sqrt(variance), normal(stream), old)
        log_ratio = (old - new) * ((old - mean) + (new - mean)) / (2.0 * variance)
        store_value(value, i, where(uniform(stream) < exp(minimum(log_ratio, 0.0)), new, old))


@unit_kernel
def _mean(field: Any, value: Any, stream: Any, count: int, settings: Any) -> None:
    for i in range(0, count, WIDTH):
        mean, variance = _moments(field, i)
        store(value, i, mean)
        store(value, PIECE + i, fma(mean, mean, variance))


@unit_kernel
def _mode(field: Any, value: Any, stream: Any, count: int, settings: Any) -> None:
    for i in range(0, count, WIDTH):
        store_value(value, i, _moments(field, i)[0])


class Gaussian(Continuous):
    """Real-valued units, each with the energy x²/2σ² − b·x.

    σ is the parameter `scale`, 1 until it is set or learned. Terms see x itself, so a unit on its
    own has the mean b·σ².
    """

    kernels: ClassVar = {"gibbs": _gibbs, "metropolis": _metropolis, "mean": _mean, "mode": _mode}

    def domain(self) -> tuple[float, float]:
        return -math.inf, math.inf

    def log_normaliser(self, field: Array) -> Array:
        mean, variance = _mean_and_variance(field)
        total: Array = 0.5 * (mean * field[..., 0] + np.log(2 * np.pi * variance))
        return total

    def mean(self, field: Array) -> Array:
        mean, variance = _mean_and_variance(field)
        return np.stack([mean, mean**2 + variance], axis=-1)

    def mode(self, field: Array) -> Array:
        return _mean_and_variance(field)[0]

    def draw(self, field: Array, rng: np.random.Generator) -> Array:
        mean, variance = _mean_and_variance(field)
        return rng.normal(mean, np.sqrt(variance))


def _mean_and_variance(field: Array) -> tuple[Array, Array]:
    variance = -0.5 / field[..., 1]
    return field[..., 0] * variance, variance
