"""The moves of two-state units as thresholds: a unit flips if that gains more log-weight.

A threshold does not depend on the field, so it can be drawn before the field is final.
"""

import math
from typing import Any

from energymodels.numerics.functions import log
from energymodels.numerics.streams import uniform
from energymodels.numerics.vectors import WIDTH, store, where
from energymodels.units._unit_kernels import MOVE_CHANCE, unit_kernel

__all__ = ["FLIP_THRESHOLDS"]


@unit_kernel
def _gibbs(field: Any, value: Any, stream: Any, count: int, settings: Any) -> None:
    for i in range(0, count, WIDTH):
        u = uniform(stream)
        store(value, i, log(u / (1.0 - u)))


@unit_kernel
def _metropolis(field: Any, value: Any, stream: Any, count: int, settings: Any) -> None:
    for i in range(0, count, WIDTH):
        u = uniform(stream) * (1 / MOVE_CHANCE)
        store(value, i, where(u < 1.0, log(u), math.inf))


FLIP_THRESHOLDS = {"gibbs": _gibbs, "metropolis": _metropolis}
