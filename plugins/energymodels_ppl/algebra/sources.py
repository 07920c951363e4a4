"""What the leaves of an expression read: random variables and learnable parameters."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

import energymodels as em

__all__ = ["Array", "Parameter", "Shape", "Variable", "as_evidence", "as_numbers"]

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

# A count with more values than this is multiplied, where possible, and not tabulated.
_MOST_NARROW_STATES = 64


@dataclass(frozen=True, eq=False)
class Variable:
    """An array of random values, which becomes the group of the same name.

    `group` gives its kind, shape and labels; the compiler sets its bias and hides it.
    """

    group: em.Group
    # Whether a real-valued input stands for counts that are too large for `em.Count`.
    is_count: bool = False

    @property
    def name(self) -> str:
        return self.group.name

    @property
    def shape(self) -> Shape:
        return self.group.shape

    @property
    def levels(self) -> Array:
        """A finite variable's values."""
        assert self.group.levels is not None
        return self.group.levels

    @property
    def states(self) -> tuple[Hashable, ...] | None:
        """The labels that stand for a categorical variable's values, if it has any."""
        return self.group.options()["states"] if self.group.has_state_labels else None

    @property
    def is_categorical(self) -> bool:
        return bool(self.group.state_shape)

    @property
    def is_two_state(self) -> bool:
        return isinstance(self.group, em.Binary | em.Spin)

    @property
    def is_wide(self) -> bool:
        """Whether it has too many values for a table to be the first choice."""
        return not (self.is_categorical or 0 < self.group.n_states <= _MOST_NARROW_STATES)

    @property
    def interval(self) -> tuple[float, float]:
        if self.group.n_states:
            return float(self.levels[0]), float(self.levels[-1])
        return (0.0, math.inf) if self.is_count else self.group.support

    def scattered(self, count: int, rng: np.random.Generator) -> Array:
        """Some of the values that it can take, as (count, size)."""
        shape = (count, self.group.size)
        if self.group.n_states:
            return rng.choice(self.levels, shape)
        if self.is_count:
            return np.zeros(shape)
        low, high = self.interval
        if math.isfinite(high - low):
            return rng.uniform(low, high, shape)
        return np.clip(rng.normal(size=shape), low + 0.1, high - 0.1)


@dataclass(frozen=True, eq=False)
class Parameter:
    """Numbers that `em.fit` learns. Those that are not `is_set` start where `fit` chooses."""

    name: str
    value: Array
    is_set: bool = True

    @property
    def shape(self) -> Shape:
        return self.value.shape

    def scattered(self, count: int, rng: np.random.Generator) -> Array:
        """Values that learning could reach, as (count, size)."""
        return self.value.ravel() + rng.normal(size=(count, self.value.size))


def as_evidence(group: em.Group, values: Any) -> dict[str, Array]:
    """A user's values, checked, as `Model.given` takes them. It is empty if all are missing."""
    return dict(em.Model(group).given({group.name: values}).evidence)


def as_numbers(group: em.Group, evidence: Mapping[str, Array]) -> Array:
    """A group's part of some evidence, with NaN where it is missing."""
    values = evidence.get(group.name, np.full(group.shape, np.nan))
    return group.encode(group.name, values).astype(np.float64)
