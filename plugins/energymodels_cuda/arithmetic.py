"""A training step's linear maps as array operations, where the CPU has loops."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from energymodels.engine.arithmetic import Arithmetic, Links
from energymodels.engine.backend import Step
from energymodels.engine.source import Moments
from energymodels.numerics.arrays import Array, offsets
from energymodels_cuda._update_kernels import add_runs, step_parameters, sum_products
from energymodels_cuda.runtime import Runtime

__all__ = ["GpuArithmetic", "as_floats"]

# A thread adds up at most this many values; longer sums are sums of such sums.
_LONGEST_RUN = 256

Adder = Callable[[Array], Array]


class _Links(NamedTuple):
    sources: Array
    targets: Array
    factors: Array
    sigmas: Array
    computed: Array
    pairs: Array
    ends: Array
    by_entry: Adder
    by_coefficient: Adder
    by_end: Adder


def as_floats(step: Step) -> Step:
    """A whole number in a step would compile another kernel."""
    return Step._make(map(float, step))


class GpuArithmetic(Arithmetic):
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime

    def put(self, array: Array) -> Array:
        return self.runtime.put(array)

    def get(self, array: Array) -> Array:
        return self.runtime.get(array)

    def zeros(self, shape: Any, dtype: Any = np.float64) -> Array:
        zeros: Array = self.runtime.xp.zeros(shape, dtype)
        return zeros

    def matrix(self, n_rows: int, n_positions: int) -> Array:
        """Rows lie side by side, as chains do."""
        return self.zeros((n_positions, n_rows), np.float32).T

    def put_links(self, links: Links, n_coefficients: int, n_positions: int) -> _Links:
        arrays = links._replace(is_scale=np.flatnonzero(links.is_scale))
        adders = [
            self.adder(links.sources, len(links.is_scale)),
            self.adder(links.targets, n_coefficients),
            self.adder(links.ends.ravel(), n_positions),
        ]
        return _Links._make([*map(self.put, arrays), *adders])

    def adder(self, indices: Array, size: int) -> Adder:
        """`np.bincount` with these indices, whose result lasts until the next call.

        CuPy's adds atomically, in an order that differs between runs.
        """
        first = values = self.zeros(len(indices))
        order, counts = np.argsort(indices, kind="stable"), np.bincount(indices, minlength=size)
        launches = []
        while True:
            n_runs = np.maximum(-(-counts // _LONGEST_RUN), 1)
            within = np.arange(n_runs.sum()) - np.repeat(offsets(n_runs)[:-1], n_runs)
            starts = np.repeat(offsets(counts)[:-1], n_runs) + within * _LONGEST_RUN
            sums, tables = self.zeros(len(starts)), (order, np.append(starts, len(order)))
            launch = self.runtime.bind(add_runs, sums, values, *map(self.put, tables))
            launches.append(functools.partial(launch, len(sums)))
            if len(sums) == size:
                break
            values, order, counts = sums, np.arange(len(sums)), n_runs

        def add(found: Array) -> Array:
            first[...] = found
            for launch in launches:
                launch()
            return sums

        return add

    def product_summer(self, batch: Array, weights: Array) -> Callable[[Array, Array], None]:
        def run(sums: Array, members: Array) -> None:
            self.runtime.launch(sum_products, len(members), sums, members, batch.T, weights)

        return run

    def sum_phases(
        self, gradient: Array, means: Array, sums: Array, batch: Array, row_weights: Array,
        middle: int, n_rows: int, weight: float, memory: int,
    ) -> None:  # fmt: skip
        weighted = batch.T * row_weights
        data = weighted[:, :middle].sum(axis=1)
        gradient[...] = data + weighted[:, middle:n_rows].sum(axis=1)
        means += (data / weight - means) / memory

    def chain_gradient(
        self, by_entry: Array, gradient: Array, theta: Array, links: _Links,
        pulls: Array, means: Array,
    ) -> None:  # fmt: skip
        if len(links.pairs):
            gradient[links.pairs] -= (pulls[links.ends] * means[links.ends][::-1]).sum(axis=0)
        by_entry[...] = links.by_entry(links.factors * gradient[links.targets])
        if len(links.sigmas):
            by_entry[links.sigmas] /= theta[links.sigmas] ** 3

    def step_entries(
        self, theta: Array, gradient: Array, is_scale: Array, room: Array, moments: Moments,
        step: Step,
    ) -> bool:  # fmt: skip
        arrays, failures = (theta, gradient, is_scale, room, moments), self.zeros(1, np.int64)
        self.runtime.launch(step_parameters, len(theta), *arrays, as_floats(step), failures)
        return not self.get(failures)[0]

    def link(self, coefficients: Array, theta: Array, links: _Links, computed: Array) -> None:
        if len(links.sigmas):
            theta = theta.copy()
            theta[links.sigmas] = -0.5 / theta[links.sigmas] ** 2
        coefficients[...] = links.by_coefficient(links.factors * theta[links.sources])
        if len(computed):
            coefficients[links.computed] += computed

    def scatter(self, target: Array, slots: Array, source: Array, origins: Array) -> None:
        target[slots] = source[origins]

    def absorb_shifts(
        self, coefficients: Array, theta: Array, links: _Links, computed: Array,
        pair_values: Array, biases: Array, shifts: Array, means: Array,
    ) -> bool:  # fmt: skip
        if len(links.pairs):
            self.link(coefficients, theta, links, computed)
            moved = coefficients[links.pairs]
            shifts += links.by_end(((moved - pair_values) * means[links.ends][::-1]).reshape(-1))
            pair_values[...] = moved
        if biases.size:
            theta[biases[0]] -= shifts[biases[1]]
        self.link(coefficients, theta, links, computed)
        return math.isfinite(shifts.sum())
