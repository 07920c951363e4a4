"""The inverse temperature of each sweep, from the arguments that dwave-samplers takes."""

import math
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from energymodels_dimod.variables import Array

__all__ = ["SCHEDULE_TYPES", "Scales", "Schedule", "as_count", "measure_scales"]

SCHEDULE_TYPES = ("linear", "geometric", "custom")

_N_SWEEPS = 1000
_MOST_SWEEPS = 10**8
# The default cools from β·(typical field) = _HOT to β·(typical step) = _COLD, and in the last
# share of its sweeps on to where the smallest step is all but never taken uphill.
_HOT, _COLD, _FROZEN = 0.7, 3.0, 20.0
_QUENCH_SHARE = 0.1


class Scales(NamedTuple):
    """Sizes of coefficients and fields, for spins."""

    field: float
    step: float
    smallest: float


class Schedule(NamedTuple):
    """The arguments that decide the schedule, by their names in `sample`."""

    beta_range: Any = None
    num_sweeps: int | None = None
    num_sweeps_per_beta: int = 1
    beta_schedule_type: str = "geometric"
    beta_schedule: Any = None

    @property
    def is_default(self) -> bool:
        arrays = self.beta_range is not None or self.beta_schedule is not None
        return not arrays and self == Schedule()

    def betas(self, scales: Callable[[], Scales]) -> Array:
        repeats = as_count("num_sweeps_per_beta", self.num_sweeps_per_beta, 1)
        if self.beta_schedule_type not in SCHEDULE_TYPES:
            raise ValueError(
                f"beta_schedule_type is {self.beta_schedule_type!r}; expected one of "
                + ", ".join(map(repr, SCHEDULE_TYPES))
            )
        if (self.beta_schedule_type == "custom") != (self.beta_schedule is not None):
            raise ValueError("pass beta_schedule and beta_schedule_type='custom' together")
        n_sweeps = None if self.num_sweeps is None else as_count("num_sweeps", self.num_sweeps, 0)
        if self.beta_schedule is not None:
            levels = self._custom(n_sweeps, repeats)
            _check_length(len(levels) * repeats)
        else:
            n_levels = -(-_N_SWEEPS // repeats) if n_sweeps is None else n_sweeps // repeats
            if n_sweeps not in (None, n_levels * repeats):
                raise ValueError(
                    f"num_sweeps is {n_sweeps}; expected a multiple of "
                    f"num_sweeps_per_beta={repeats}"
                )
            _check_length(n_levels * repeats)
            levels = (
                self._default(n_levels, scales())
                if self.beta_range is None
                else self._given(n_levels)
            )
        return levels.repeat(repeats)

    def _custom(self, n_sweeps: int | None, repeats: int) -> Array:
        levels = _as_betas("beta_schedule", self.beta_schedule)
        if n_sweeps not in (None, len(levels) * repeats):
            raise ValueError(
                f"num_sweeps is {n_sweeps}, but beta_schedule and num_sweeps_per_beta make "
                f"{len(levels) * repeats} sweeps; leave num_sweeps out"
            )
        ends = [*levels[:1], *levels[-1:]]
        if self.beta_range is not None and list(self.beta_range) != ends:
            raise ValueError(
                f"beta_range is {self.beta_range!r}, which is not the ends of beta_schedule; "
                "leave beta_range out"
            )
        return levels

    def _given(self, n_levels: int) -> Array:
        ends = _as_betas("beta_range", self.beta_range)
        geometric = self.beta_schedule_type == "geometric"
        if len(ends) != 2 or not np.isfinite(ends).all() or (geometric and ends.min() == 0):
            raise ValueError(
                f"beta_range is {self.beta_range!r}; expected a first and a last finite number"
                + ", both above 0 for a geometric schedule" * geometric
            )
        return self._between(ends[0], ends[1], n_levels)

    def _default(self, n_levels: int, scales: Scales) -> Array:
        hot, cold = _HOT / scales.field, _COLD / scales.step
        n_quench = math.ceil(_QUENCH_SHARE * n_levels)
        cooling = self._between(hot, cold, n_levels - n_quench)
        return np.concatenate([cooling, _geometric(cold, _FROZEN / scales.smallest, n_quench)])

    def _between(self, first: float, last: float, n_levels: int) -> Array:
        if self.beta_schedule_type == "geometric":
            return _geometric(first, last, n_levels)
        return np.linspace(last, first, n_levels)[::-1]


def measure_scales(linear: Array, members: Array, biases: Array, are_bits: bool) -> Scales:
    """From each variable's bias, and the bias of every product that each of `members` is in."""
    n_variables = len(linear)
    largest = max(np.abs(linear).max(initial=0), np.abs(biases).max(initial=0)) or 1.0
    linear, biases = linear / largest, biases / largest
    # Half of what a flip costs when all the others are low, and when they are all high.
    totals = np.bincount(members, biases, n_variables)
    if are_bits:
        low, high, biases = linear / 2, (linear + totals) / 2, biases / 4
    else:
        low, high = linear - totals, linear + totals
    medians, smallest = [], math.inf
    for values in (biases, low, high):
        sizes = np.abs(values)
        if len(sizes := sizes[sizes > 1e-14]):
            sizes.partition(len(sizes) // 2)
            medians.append(sizes[len(sizes) // 2])
            smallest = min(smallest, sizes.min())
    if not medians:
        return Scales(1.0, 1.0, 1.0)
    field = math.sqrt(np.bincount(members, biases**2, n_variables).max())
    return Scales(max(field, min(medians)) * largest, min(medians) * largest, smallest * largest)


def as_count(name: str, value: Any, least: int) -> int:
    if not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} is {value!r}; expected a whole number, at least {least}")
    if int(value) < least:
        raise ValueError(f"{name} is {value}; expected a whole number, at least {least}")
    return int(value)


def _geometric(first: float, last: float, n_levels: int) -> Array:
    """It ends at `last` even with one level. np.geomspace takes as long as a small anneal."""
    step = (math.log(last) - math.log(first)) / max(n_levels - 1, 1)
    levels: Array = last * np.exp(np.arange(1 - n_levels, 1) * step)
    return levels


def _as_betas(name: str, values: Any) -> Array:
    try:
        betas = np.asarray(values, float)
    except (TypeError, ValueError):
        betas = np.array(np.nan)
    if betas.ndim != 1 or not (betas >= 0).all():
        raise ValueError(f"{name} is {values!r:.80}; expected a sequence of numbers of at least 0")
    return betas


def _check_length(n_sweeps: int) -> None:
    if n_sweeps > _MOST_SWEEPS:
        raise ValueError(f"the schedule has {n_sweeps:,} sweeps; the limit is {_MOST_SWEEPS:,}")
