"""Units that take one of several unordered states."""

import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import as_count, listing
from energymodels.parameters import ParamLike
from energymodels.units._one_hot_kernels import KERNELS_ACROSS, one_hot_kernels
from energymodels.units.group import ZERO, Group

__all__ = ["Categorical", "count_states", "draw_state", "log_sum_exp", "one_hot"]


class Categorical(Group):
    """Units that take one of `states`, each with the energy −b[state].

    `states` is a count, which gives the values 0, 1, 2 and so on, or the states' labels. Data and
    draws hold labels if there are any. Axes over states follow their order.

    >>> Categorical("base", 10, states=list("ACGT")).param_shape("bias")
    (10, 4)
    """

    kind = "categorical"
    kernels: ClassVar = one_hot_kernels(0)
    kernels_across: ClassVar = KERNELS_ACROSS
    option_names = ("states",)

    def __init__(
        self,
        name: str,
        shape: int | Iterable[int] = (),
        hidden: bool = False,
        bias: ParamLike = None,
        *,
        states: int | Iterable[Hashable],
        labels: Iterable[Hashable] | None = None,
    ) -> None:
        self.states: int | tuple[Hashable, ...]
        if isinstance(states, set | frozenset):
            raise TypeError(f"states of {name!r} is a set, which has no order; pass sorted(states)")
        if isinstance(states, Iterable):
            self.states = tuple(s.item() if isinstance(s, np.generic) else s for s in states)
            self.width = len(self.states)
            distinct = {state for state in self.states if not _is_missing(state)}
            if not 0 < len(distinct) == self.width:
                raise ValueError(
                    f"states of {name!r} is [{listing(self.states)}]; expected at least one "
                    "label, with no repeats and no None or NaN"
                )
        else:
            self.states = self.width = as_count(f"states of {name!r}", states)
        self.state_shape = (self.width,)
        self.has_state_labels = not isinstance(self.states, int)
        self.setting = float(self.width)
        super().__init__(name, shape, hidden, bias, labels=labels)
        self.levels = np.arange(self.width, dtype=np.float64)

    @property
    def state_labels(self) -> Sequence[Hashable] | Array:
        return np.arange(self.states) if isinstance(self.states, int) else self.states

    def energy(self, x: Array, params: Mapping[str, Array]) -> Array:
        bias = np.broadcast_to(params["bias"], (*x.shape, self.width))
        return -np.take_along_axis(bias, x.astype(np.intp)[..., None], axis=-1)[..., 0]

    def encode(self, argument: str, values: Any, *, probabilities: bool = False) -> Array:
        if isinstance(self.states, int):
            return super().encode(argument, values)
        has_tuples = any(isinstance(state, tuple) for state in self.states)
        labels = _keeping_tuples(values) if has_tuples else np.asarray(values, dtype=object)
        positions = {state: position for position, state in enumerate(self.states)}
        found = map(positions.get, labels.ravel().tolist(), itertools.repeat(np.nan))
        x = np.fromiter(found, np.float64, labels.size)
        unknown = {label: None for label in labels.ravel()[np.isnan(x)] if not _is_missing(label)}
        if unknown:
            raise ValueError(f"{argument} holds {listing(unknown)}, but {self.remedy(x, False)}")
        return x.reshape(labels.shape)

    def decode(self, x: Array) -> Array:
        if isinstance(self.states, int):
            return x.astype(np.min_scalar_type(-self.width), copy=False)
        plain = {type(state) for state in self.states} in ({str}, {int}, {float}, {bool})
        labels = np.array(self.states) if plain else np.fromiter(self.states, object)
        return labels[x.astype(np.intp).ravel()].reshape(x.shape)

    def statistics(self, x: Array) -> Array:
        return one_hot(x, self.width)

    def summed(self, x: Array) -> Array:
        return count_states(x, self.width)

    def values(self, statistics: Array) -> Array:
        values: Array = statistics @ np.arange(self.width)
        return values

    def marginal(self, mean: Array) -> Array:
        return mean

    def allows(self, x: Array, probabilities: bool) -> Array:
        allowed: Array = (x >= 0) & (x < self.width) & (x == np.floor(x))
        return allowed

    def remedy(self, x: Array, probabilities: bool) -> str:
        counted = isinstance(self.states, int)
        states = f"0 to {self.width - 1}" if counted else listing(self.options()["states"], 12)
        return f"the categorical units {self.name!r} take {states}; declare others with states="

    def multiply(self, first: Array, second: Array) -> Array:
        return np.where(first == second, first, ZERO)

    def log_normaliser(self, field: Array) -> Array:
        return log_sum_exp(field)

    def mean(self, field: Array) -> Array:
        mean: Array = np.exp(field - self.log_normaliser(field)[..., None])
        return mean

    def mode(self, field: Array) -> Array:
        return np.asarray(field.argmax(axis=-1), np.float64)

    def field_for(self, mean: Array, count: float) -> Array:
        field: Array = np.log((mean * count + 1 / self.width) / (count + 1))
        return field

    def draw(self, field: Array, rng: np.random.Generator) -> Array:
        return draw_state(field, rng).astype(np.float64)


def one_hot(states: Array, width: int) -> Array:
    """Indicators along a new last axis: all NaN where a state is, and all 0 for a state of −1."""
    states = np.asarray(states)
    flat = states.ravel() if states.dtype.kind == "f" else states.ravel().astype(float)
    blanks = 0 * flat  # NaN stays NaN.
    rows = blanks.repeat(width)
    rows[np.arange(0, rows.size, width) + np.fmax(flat, 0).astype(np.intp)] = blanks + (flat >= 0)
    return rows.reshape(*states.shape, width)


def count_states(states: Array, width: int) -> Array:
    """How often each state occurs in (chain, draw, unit), as (chain, unit, state)."""
    n_chains, _, n_units = states.shape
    firsts = width * np.arange(n_chains * n_units).reshape(n_chains, 1, n_units)
    counts = np.bincount((firsts + states.astype(np.intp)).ravel(), minlength=firsts.size * width)
    return counts.reshape(n_chains, n_units, width)


def log_sum_exp(log_weights: Array) -> Array:
    top = log_weights.max(axis=-1)
    total: Array = top + np.log(np.exp(log_weights - top[..., None]).sum(axis=-1))
    return total


def draw_state(log_weights: Array, rng: np.random.Generator) -> Array:
    return np.asarray(np.argmax(log_weights + rng.gumbel(size=log_weights.shape), axis=-1))


def _keeping_tuples(values: Any) -> Array:
    """An array of labels in which a tuple is one label, where NumPy would make it an axis."""
    if isinstance(values, tuple):
        return np.fromiter([values], object).reshape(())
    if isinstance(values, list) and values:
        return np.stack([_keeping_tuples(value) for value in values])
    return np.asarray(values, dtype=object)


def _is_missing(label: Any) -> bool:
    # NaN differs from itself, and pandas' NA answers the comparison with NA.
    same = label == label
    return label is None or not (same is True or same is np.True_)
