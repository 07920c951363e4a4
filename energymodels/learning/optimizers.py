"""Optimizers and schedules of the learning rate."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from energymodels.engine.backend import Step
from energymodels.numerics.checks import as_number, listing

__all__ = ["SGD", "Adam", "Schedule", "as_schedule"]

Schedule: TypeAlias = Callable[[float], float]

_SCHEDULES: dict[str, Schedule] = {
    "linear": lambda done: 1 - done,
    "cosine": lambda done: 0.5 + 0.5 * math.cos(math.pi * done),
    "constant": lambda done: 1.0,
}


@dataclass(frozen=True)
class SGD:
    """velocity ← momentum·velocity + gradient; θ ← θ + rate·velocity."""

    rate: float = 0.01
    momentum: float = 0.9

    def __post_init__(self) -> None:
        as_number("rate", self.rate, positive=True)
        as_number("momentum", self.momentum, below=1)

    def step(self, count: Any, fraction: Any, decay: float, l1: float) -> Step:
        """Update number `count`, from 1, at this fraction of the rate. Both may be arrays."""
        return Step(float(self.rate) * fraction, float(self.momentum), 1.0, 0.0, 0.0, decay, l1)


@dataclass(frozen=True)
class Adam:
    """θ ← θ + rate·m/(√v + epsilon), for running means m of the gradient and v of its square.

    `momentum` is 0 by default, not the usual 0.9. Persistent chains already lag behind the model,
    and more lag makes the two overshoot each other.
    """

    rate: float = 0.003
    momentum: float = 0.0
    square_momentum: float = 0.999
    epsilon: float = 1e-8

    def __post_init__(self) -> None:
        as_number("rate", self.rate, positive=True)
        as_number("momentum", self.momentum, below=1)
        as_number("square_momentum", self.square_momentum, below=1)
        as_number("epsilon", self.epsilon, positive=True)

    def step(self, count: Any, fraction: Any, decay: float, l1: float) -> Step:
        """Update number `count`, from 1, at this fraction of the rate. Both may be arrays."""
        keep, root = float(self.momentum), (1 - float(self.square_momentum) ** count) ** 0.5
        rate = float(self.rate) * fraction * root / (1 - keep**count)
        forget = 1.0 - self.square_momentum
        return Step(rate, keep, 1 - keep, forget, self.epsilon * root, decay, l1)


def as_schedule(schedule: str | Schedule) -> Schedule:
    if callable(schedule):
        return functools.partial(_checked, schedule)
    if schedule not in _SCHEDULES:
        raise ValueError(
            f"schedule is {schedule!r}; expected {listing(_SCHEDULES)}, "
            "or a function from the fraction done to a factor on the rate"
        )
    return _SCHEDULES[schedule]


def _checked(schedule: Schedule, done: float) -> float:
    factor = schedule(done)
    is_plain = type(factor) is float and 0 <= factor < math.inf  # It is called for every update.
    return factor if is_plain else as_number(f"schedule({done:g})", factor)
