"""Random streams for kernels: `WIDTH` xoshiro128++ generators side by side."""

import math
from typing import Any, TypeAlias

import numpy as np

from energymodels.numerics.arrays import Array, aligned_zeros
from energymodels.numerics.checks import as_count
from energymodels.numerics.functions import log, minimum, sin
from energymodels.numerics.jit import inline
from energymodels.numerics.vectors import WIDTH, Vector, fma, load, sqrt, store, to_float

__all__ = ["STREAM_WORDS", "Seed", "generator", "new_streams", "normal", "random_bits", "uniform"]

Seed: TypeAlias = int | np.random.Generator | None

STREAM_WORDS = 4 * WIDTH
_BELOW_ONE = 1 - 2.0**-24


def generator(seed: Seed) -> np.random.Generator:
    """The generator for a `seed=` argument. NumPy's global state is never involved."""
    if seed is None or isinstance(seed, np.random.Generator):
        return np.random.default_rng(seed)
    return np.random.default_rng(as_count("seed", seed, minimum=0))


def new_streams(rng: np.random.Generator, n_streams: int) -> Array:
    """Independent streams; each depends on the generator and its own index alone."""
    streams = aligned_zeros((n_streams, STREAM_WORDS), np.uint32)
    streams[...] = rng.integers(2**32, size=streams.shape, dtype=np.uint32)
    return streams


@inline
def _rotate(bits: Vector, by: int) -> Vector:
    return (bits << by) | (bits >> (32 - by))


@inline
def random_bits(stream: Any) -> Vector:
    a, b = load(stream, 0), load(stream, WIDTH)
    c, d = load(stream, 2 * WIDTH) ^ a, load(stream, 3 * WIDTH)
    store(stream, 0, a ^ b ^ d)
    store(stream, WIDTH, b ^ c)
    store(stream, 2 * WIDTH, c ^ (b << 9))
    store(stream, 3 * WIDTH, _rotate(b ^ d, 11))
    return _rotate(a + d, 7) + a


@inline
def uniform(stream: Any) -> Vector:
    """Uniform on the open interval (0, 1), in steps of 2⁻³¹ near 0.

    It is never 0, so `uniform(stream) < p` never holds for an impossible event.
    """
    return minimum(fma(to_float(random_bits(stream) >> 1), 2.0**-31, 2.0**-32), _BELOW_ONE)


@inline
def normal(stream: Any) -> Vector:
    """Standard normal, by the Box-Muller transform."""
    radius = sqrt(-2.0 * log(uniform(stream)))
    return radius * sin(fma(uniform(stream), math.pi, -math.pi / 2))
