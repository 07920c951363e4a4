"""Units that take one of a few numbers."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import as_floats, listing
from energymodels.units._one_hot_kernels import one_hot_kernels
from energymodels.units.categorical import count_states, draw_state, log_sum_exp, one_hot
from energymodels.units.custom import CustomGroup
from energymodels.units.group import LARGEST_VALUE, ZERO

__all__ = ["Discrete"]

# Time and memory grow with the number of values.
_MOST_LEVELS = 4096


class Discrete(CustomGroup, base=True):
    """The base for kinds with finitely many numeric values and the energy −b·x − log h(x).

    A subclass lists its values in `domain`, and may give the base measure h in `log_measure`.
    Its annotated attributes become keyword arguments.

    >>> class Ternary(Discrete):
    ...     def domain(self):
    ...         return [-1, 0, 1]
    >>> Ternary("t", 5).levels.tolist()
    [-1.0, 0.0, 1.0]
    """

    # The statistics are x, which couplings read, and then one for each state, for h and tables.
    kernels: ClassVar = one_hot_kernels(1)
    first_indicator = 1
    levels: Array

    def domain(self) -> Sequence[float] | Array:
        """At least two values, in rising order."""
        raise NotImplementedError(f"{type(self).__name__} needs a domain() that lists its values")

    def log_measure(self, x: Array) -> Array:
        """log h(x), for an array of values."""
        return np.zeros(x.shape)

    def _adopt(self, domain: Any) -> None:
        where = f"the domain of {self.name!r}"
        if not 2 <= len(domain) <= _MOST_LEVELS:
            raise ValueError(f"{where} has {len(domain):,} values; expected 2 to {_MOST_LEVELS:,}")
        self.levels = levels = as_floats(where, domain).astype(np.float64)
        in_range = levels.ndim == 1 and (np.abs(levels) <= LARGEST_VALUE).all()
        if not (in_range and (np.diff(levels.astype(np.float32)) > 0).all()):
            raise ValueError(
                f"{where} is [{listing(levels.tolist())}]; expected rising numbers within "
                f"±{LARGEST_VALUE:g} that float32 can tell apart"
            )
        self._base = as_floats(f"the log_measure of {self.name!r}", self.log_measure(levels))
        if self._base.shape != levels.shape or not np.isfinite(self._base).all():
            raise ValueError(
                f"the log_measure of {self.name!r} is [{listing(self._base.ravel().tolist())}]; "
                f"expected a finite number for each of its {len(levels)} values"
            )
        self.width = 1 + len(levels)

    def settings(self) -> Sequence[float]:
        return [self.n_states, *self.levels]

    def base_field(self) -> Array:
        return np.append(0.0, self._base)

    def energy(self, x: Array, params: Mapping[str, Array]) -> Array:
        states = self.positions(x)
        energy: Array = super().energy(self.levels[states], params) - self._base[states]
        return energy

    def positions(self, x: Array) -> Array:
        return np.asarray(np.searchsorted((self.levels[1:] + self.levels[:-1]) / 2, x))

    def decode(self, x: Array) -> Array:
        # In a narrow integer type, a user's squares and products would silently wrap round.
        levels = self.levels if (self.levels % 1).any() else self.levels.astype(np.int64)
        return np.asarray(levels[self.positions(x)])

    def statistics(self, x: Array) -> Array:
        states = self.positions(x)
        statistics = one_hot(np.where(np.isnan(x), np.nan, 1 + states), self.width)
        statistics[..., 0] += self.levels[states]
        return statistics

    def summed(self, x: Array) -> Array:
        counts = count_states(self.positions(x), self.n_states)
        return np.concatenate([counts @ self.levels[:, None], counts], axis=-1)

    def indicators(self) -> list[tuple[int, int, float]]:
        return [(state, 1 + state, 1.0) for state in range(self.n_states)]

    def allows(self, x: Array, probabilities: bool) -> Array:
        nearest = self.levels[self.positions(x)]
        allowed: Array = (x == nearest) | (x == nearest.astype(np.float32))
        return allowed

    def remedy(self, x: Array, probabilities: bool) -> str:
        shown = [f"{level:g}" for level in self.levels]
        shown = shown if len(shown) <= 8 else [*shown[:3], "…", shown[-1]]
        return f"the units {self!r} take {', '.join(shown)}; mark missing values with NaN"

    def multiply(self, first: Array, second: Array) -> Array:
        # Powers of x are spelled out in indicators before anything is multiplied.
        return np.where(first == second, first, ZERO)

    def log_normaliser(self, field: Array) -> Array:
        return log_sum_exp(self._log_weights(field))

    def mean(self, field: Array) -> Array:
        log_weights = self._log_weights(field)
        chances = np.exp(log_weights - log_sum_exp(log_weights)[..., None])
        return np.concatenate([chances @ self.levels[:, None], chances], axis=-1)

    def variances(self, mean: Array) -> Array:
        chances = mean[..., 1:]
        own = (chances * (self.levels - mean[..., :1]) ** 2).sum(axis=-1, keepdims=True)
        return np.concatenate([own, chances * (1 - chances)], axis=-1)

    def ranges(self, mean: Array) -> Array:
        ranges = np.ones(mean.shape)
        ranges[..., 0] = np.maximum(
            2 * np.sqrt(self.variances(mean)[..., 0]), np.diff(self.levels).min()
        )
        return ranges

    def mode(self, field: Array) -> Array:
        return np.asarray(self.levels[self._log_weights(field).argmax(axis=-1)])

    def field_for(self, mean: Array, count: float) -> Array:
        return self._field_with_mean(mean, count, self.levels[0], self.levels[-1])

    def draw(self, field: Array, rng: np.random.Generator) -> Array:
        return np.asarray(self.levels[draw_state(self._log_weights(field), rng)])

    def _log_weights(self, field: Array) -> Array:
        log_weights: Array = field[..., :1] * self.levels + field[..., 1:]
        return log_weights
