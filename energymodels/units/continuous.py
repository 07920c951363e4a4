"""Real-valued units, whose statistics are x and x²."""

import math
import numbers
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from energymodels.numerics.arrays import Array
from energymodels.parameters import ParamLike, as_param, in_order
from energymodels.units._continuous_kernels import KERNELS
from energymodels.units.custom import CustomGroup
from energymodels.units.group import LARGEST_VALUE
from energymodels.units.truncated import Truncated

__all__ = ["Bounded", "Continuous", "Rectified"]

# Vertices, in deviations from the end of a half-line, among which data's spread is looked up.
_VERTICES = np.linspace(-4, 10, 1401)
# Draws stay off the ends, where log x is infinite. Any nearer, x² would be subnormal and slow.
_NEAR_ZERO = 1e-18


class Continuous(CustomGroup, base=True):
    """The base for kinds that take any number on an interval, with the energy −b·x.

    A subclass gives the interval's ends in `domain`. If an end is infinite the energy also has
    x²/2σ², where σ is the parameter `scale`. Annotated attributes become keyword arguments.

    >>> class Angle(Continuous):
    ...     def domain(self):
    ...         return -3.0, 3.0
    >>> Angle("a", 5).support
    (-3.0, 3.0)
    """

    kernels: ClassVar = KERNELS
    width = 2

    def __init__(
        self,
        name: str,
        shape: int | Iterable[int] = (),
        hidden: bool = False,
        bias: ParamLike = None,
        *,
        scale: ParamLike = None,
        labels: Iterable[Hashable] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(name, shape, hidden, bias, labels=labels, **options)
        if self.is_unbounded:
            scale = in_order(f"scale of {name!r}", scale, self.labels)
            self.params["scale"] = as_param(
                f"scale of {name!r}", scale, self.shape, "one for each unit"
            )
        elif scale is not None:
            raise TypeError(
                f"{self!r} has two finite ends, and so no scale; for an energy in x², add "
                "em.Product(x, x)"
            )

    def domain(self) -> tuple[float, float]:
        """The least and the greatest value."""
        raise NotImplementedError(f"{type(self).__name__} needs a domain() that gives its ends")

    def _adopt(self, domain: Any) -> None:
        is_pair = len(domain) == 2 and all(
            isinstance(end, numbers.Real) and (math.isinf(end) or math.fabs(end) <= LARGEST_VALUE)
            for end in domain
        )
        if is_pair:
            self.support = (float(domain[0]), float(domain[1]))
        if not (is_pair and domain[0] < domain[1] and self.settings()[2] < self.settings()[3]):
            raise ValueError(
                f"the ends of {self.name!r} are {domain!r}; expected a lower and a higher number "
                f"that float32 can tell apart, each infinite or within ±{LARGEST_VALUE:g}"
            )

    def settings(self) -> Sequence[float]:
        """The ends, rounded inwards to float32, and then the extremes that draws may have."""
        exact, ends = np.array(self.support), np.array(self.support, np.float32)
        inwards = np.nextafter(ends, ends[::-1])
        ends = np.where([ends[0] < exact[0], ends[1] > exact[1]], inwards, ends)
        return [*ends, *np.where(exact == 0, [_NEAR_ZERO, -_NEAR_ZERO], inwards)]

    def default(self, role: str) -> float:
        return 1.0 if role == "scale" else 0.0

    def reading(self, role: str, value: Array) -> str:
        return "a scale" if role == "scale" else super().reading(role, value)

    def check(self, role: str, name: str, value: Array) -> None:
        if role != "scale":
            super().check(role, name, value)
        elif (wrong := ~((value >= 1 / LARGEST_VALUE) & (value <= LARGEST_VALUE))).any():
            raise ValueError(
                f"{name} holds {value[wrong].flat[0]:g}; expected standard deviations "
                f"between {1 / LARGEST_VALUE:g} and {LARGEST_VALUE:g}"
            )

    def slots(self, role: str) -> Array:
        return np.array([1 if role == "scale" else 0])

    def energy(self, x: Array, params: Mapping[str, Array]) -> Array:
        energy: Array = super().energy(x, params) + 0.5 * (x / params.get("scale", np.inf)) ** 2
        return energy

    def statistics(self, x: Array) -> Array:
        return np.stack([x, np.square(x, dtype=np.float64)], axis=-1)

    def summed(self, x: Array) -> Array:
        squares = np.einsum("cdu,cdu->cu", x, x, dtype=np.float64)
        return np.stack([x.sum(axis=1, dtype=np.float64), squares], axis=-1)

    def allows(self, x: Array, probabilities: bool) -> Array:
        lower, upper = np.clip(self.support, -LARGEST_VALUE, LARGEST_VALUE)
        allowed: Array = (x >= lower) & (x <= upper)
        if x.dtype == np.float32:  # An end may have been rounded outwards.
            allowed |= (x == np.float32(lower)) | (x == np.float32(upper))
        return allowed

    def remedy(self, x: Array, probabilities: bool) -> str:
        lower, upper = np.clip(self.support, -LARGEST_VALUE, LARGEST_VALUE)
        return (
            f"the units {self!r} take numbers from {lower:g} to {upper:g}; "
            "shift or rescale the values, and mark missing ones with NaN"
        )

    def multiply(self, first: Array, second: Array) -> Array:
        powers: Array = first + second + 1
        return powers

    def log_normaliser(self, field: Array) -> Array:
        return Truncated(field, *self.support).integrals()[0]

    def mean(self, field: Array) -> Array:
        return np.stack(Truncated(field, *self.support).integrals()[1:], axis=-1)

    def variances(self, mean: Array) -> Array:
        # float32 has rounded x², so a tiny difference is no variance at all.
        variance = mean[..., 1] - mean[..., 0] ** 2
        return np.stack([variance * (variance > 3e-7 * mean[..., 1]), 0 * variance], axis=-1)

    def ranges(self, mean: Array) -> Array:
        return np.asarray(2 * np.sqrt(self.variances(mean).clip(min=0)))

    def mode(self, field: Array) -> Array:
        return Truncated(field, *self.support).mode()

    def field_for(self, mean: Array, count: float) -> Array:
        lower, upper = self.support
        if not self.is_unbounded:
            return self._field_with_mean(mean, count, lower, upper)
        centre, variance = mean[..., 0], mean[..., 1] - mean[..., 0] ** 2
        # A constant has no spread of its own; give it one that float32 can resolve.
        constant = variance <= 1e-12 * mean[..., 1]
        variance = np.where(constant, np.maximum(1e-4 * mean[..., 1], 1e-4), variance)
        if not self.is_gaussian:
            end, sign = (lower, 1) if math.isinf(upper) else (upper, -1)
            vertex, variance = _untruncated(sign * (centre - end), variance, count)
            centre = end + sign * vertex
        return np.stack([centre / variance, -0.5 / variance], axis=-1)

    def draw(self, field: Array, rng: np.random.Generator) -> Array:
        return Truncated(field, *self.support).draw(rng)


class Rectified(Continuous):
    """Units that are 0 or more, each with the energy x²/2σ² − b·x; σ is the parameter `scale`.

    Given its neighbours a unit is a Gaussian cut off at 0. Its mode is σ²·max(field, 0), as in a
    rectified linear unit, and its mean is a smooth version of that.

    >>> import energymodels as em
    >>> em.minimize(em.Model(Rectified("r", 2, bias=[-1, 2]))).state["r"].tolist()
    [0.0, 2.0]
    """

    def domain(self) -> tuple[float, float]:
        return 0.0, math.inf


class Bounded(Continuous):
    """Units between `lower` and `upper`, each with the energy −b·x. With no field they are uniform.

    If an end is infinite, the energy also has x²/2σ², where σ is the parameter `scale`.

    >>> Bounded("p", 3)
    Bounded('p', 3, lower=0.0, upper=1.0)
    """

    lower: float = 0.0
    upper: float = 1.0

    def domain(self) -> tuple[float, float]:
        return self.lower, self.upper

    def options(self) -> dict[str, Any]:
        return dict(zip(("lower", "upper"), self.support, strict=True))


def _untruncated(mean: Array, variance: Array, count: float) -> tuple[Array, Array]:
    """The mean and variance of the Gaussian that has these when it is cut off at 0.

    None spreads more than its mean, so data that does gets the nearest that is not far from it.
    """
    standard = np.stack([_VERTICES, np.full(len(_VERTICES), -0.5)], axis=-1)
    _, means, squares = Truncated(standard, 0, math.inf).integrals()
    ratios, mean = (
        means / np.sqrt(squares - means**2),
        np.maximum(mean, variance**0.5 / (count + 1)),
    )
    ratio = mean / np.sqrt(variance)
    vertex = np.where(ratio < ratios[-1], np.interp(ratio, ratios, _VERTICES), ratio)
    sigma = mean / np.where(ratio < ratios[-1], np.interp(vertex, _VERTICES, means), ratio)
    return vertex * sigma, sigma**2
