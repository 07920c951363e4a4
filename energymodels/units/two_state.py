"""Units with two states: bits and spins."""

from typing import Any, ClassVar

import numpy as np

from energymodels.numerics.arrays import Array
from energymodels.numerics.functions import exp, minimum, sigmoid
from energymodels.numerics.streams import uniform
from energymodels.numerics.vectors import WIDTH, fma, load, store, where
from energymodels.units._unit_kernels import MOVE_CHANCE, unit_kernel
from energymodels.units.group import ONE, Group

__all__ = ["Binary", "Spin"]


@unit_kernel
def _gibbs(field: Any, value: Any, stream: Any, count: int, settings: Any) -> None:
    lower = settings[0]
    for i in range(0, count, WIDTH):
        log_odds = load(field, i) * (1 - lower)
        odds = exp(0.0 - abs(log_odds))
        # Testing the rarer state puts its probability where uniforms are finest, near 0.
        u = uniform(stream)
        takes_rarer = fma(u, odds, u) < odds
        store(value, i, where((log_odds > 0.0) ^ takes_rarer, 1.0, lower))


@unit_kernel
def _metropolis(field: Any, value: Any, stream: Any, count: int, settings: Any) -> None:
    lower = settings[0]
    for i in range(0, count, WIDTH):
        old = load(value, i)
        new = (1 + lower) - old
        acceptance = exp(minimum(load(field, i) * (new - old), 0.0))
        store(value, i, where(uniform(stream) < MOVE_CHANCE * acceptance, new, old))


@unit_kernel
def _mean(field: Any, value: Any, stream: Any, count: int, settings: Any) -> None:
    lower = settings[0]
    for i in range(0, count, WIDTH):
        store(value, i, fma(sigmoid(load(field, i) * (1 - lower)), 1 - lower, lower))


@unit_kernel
def _mode(field: Any, value: Any, stream: Any, count: int, settings: Any) -> None:
    lower = settings[0]
    for i in range(0, count, WIDTH):
        pull = load(field, i)
        stays_up = (pull == 0.0) & (load(value, i) > 0.5)
        store(value, i, where((pull > 0.0) | stays_up, 1.0, lower))


class _TwoState(Group):
    """A unit whose values are `setting` and 1."""

    kernels: ClassVar = {"gibbs": _gibbs, "metropolis": _metropolis, "mean": _mean, "mode": _mode}

    @property
    def _gap(self) -> float:
        return 1 - self.setting

    def marginal(self, mean: Array) -> Array:
        return (mean[..., 0] - self.setting) / self._gap

    def positions(self, x: Array) -> Array:
        return (x > 0.5).astype(np.intp)

    def indicators(self) -> list[tuple[int, int, float]]:
        share = 1 / self._gap
        parts = [(0, ONE, share), (0, 0, -share), (1, ONE, -self.setting * share), (1, 0, share)]
        return [part for part in parts if part[2]]

    def allows(self, x: Array, probabilities: bool) -> Array:
        allowed: Array = (x == self.setting) | (x == 1)
        return allowed

    def log_normaliser(self, field: Array) -> Array:
        # np.logaddexp gives the same, but is not vectorised and takes several times as long.
        upper, lower = field[..., 0], field[..., 0] * self.setting
        total: Array = np.maximum(upper, lower) + np.log1p(np.exp(-np.abs(upper - lower)))
        return total

    def mean(self, field: Array) -> Array:
        upper: Array = np.exp(field - self.log_normaliser(field)[..., None])
        return self.setting + self._gap * upper

    def variances(self, mean: Array) -> Array:
        return np.asarray((1 - mean) * (mean - self.setting))

    def ranges(self, mean: Array) -> Array:
        return np.full(mean.shape, self._gap)

    def mode(self, field: Array) -> Array:
        return np.where(field[..., 0] > 0, 1.0, self.setting)

    def field_for(self, mean: Array, count: float) -> Array:
        upper = (self.marginal(mean) * count + 0.5) / (count + 1)
        field: Array = np.log(upper / (1 - upper))[..., None] / self._gap
        return field

    def draw(self, field: Array, rng: np.random.Generator) -> Array:
        noise = rng.logistic(size=field.shape[:-1])
        return np.where(field[..., 0] * self._gap > noise, 1.0, self.setting)


class Binary(_TwoState):
    """Units that are 0 or 1, each with the energy −b·x.

    >>> Binary("v", (28, 28))[:, 0].shape
    (28,)
    """

    kind = "binary"
    levels = np.array([0.0, 1.0])

    def allows(self, x: Array, probabilities: bool) -> Array:
        return (x >= 0) & (x <= 1) if probabilities else super().allows(x, probabilities)

    def remedy(self, x: Array, probabilities: bool) -> str:
        takes = f"the binary units {self.name!r} take 0 or 1"
        if probabilities:
            takes += ", or a probability between them"
        if np.nanmin(x) == -1:
            return f"{takes}; for ±1 values use em.Spin, or convert them with (x + 1) / 2"
        if np.nanmin(x) < 0:
            return f"{takes}; for real values use em.Gaussian"
        scale = ", divide grey levels by their maximum (x / 255)" if probabilities else ""
        return f"{takes}; threshold the values{scale}, or use em.Gaussian or em.Categorical"

    def multiply(self, first: Array, second: Array) -> Array:
        return first


class Spin(_TwoState):
    """Units that are −1 or +1, each with the energy −b·s."""

    kind = "spin"
    levels = np.array([-1.0, 1.0])
    setting = -1.0

    def remedy(self, x: Array, probabilities: bool) -> str:
        return (
            f"the spins {self.name!r} take -1 or 1; "
            "for 0/1 values use em.Binary, or convert them with 2 * x - 1"
        )

    def multiply(self, first: Array, second: Array) -> Array:
        return np.full_like(first, ONE)
