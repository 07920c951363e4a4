"""The density exp(a·x + b·x²) between two bounds, in float64.

Where a bound is infinite, b must be negative. Closed forms cancel badly far out in a tail and as
b nears 0, so each of the density's two slopes is integrated over just the part that has weight.
"""

from typing import NamedTuple

import numpy as np

from energymodels.numerics.arrays import Array, slices
from energymodels.units._continuous_kernels import quadrature_rule

__all__ = ["Truncated"]

# What lies this far below a peak, in log-density, is below rounding error.
_DEPTH = 40.0
_NODES, _WEIGHTS = quadrature_rule(28)
# A half-line's closed form serves until the vertex is this many deviations outside it.
_DEEPEST_TAIL = 8.0


class _Slopes(NamedTuple):
    """The log-density at peak + direction·u is height − fall·u + b·u², for u up to `length`.

    The first axis has the slopes to the left and right of the parabola's vertex.
    """

    peak: Array
    direction: Array
    length: Array
    fall: Array
    height: Array

    @property
    def mode(self) -> Array:
        return np.asarray(np.where(self.height[0] < 0, self.peak[1], self.peak[0]))


class Truncated:
    """Fields have a and b on their last axis."""

    def __init__(self, field: Array, lower: float, upper: float) -> None:
        self._shape, self._lower, self._upper = field.shape[:-1], lower, upper
        self._a, self._b = np.reshape(field, (-1, 2)).T.astype(np.float64)

    def integrals(self) -> tuple[Array, Array, Array]:
        """The log-normaliser, and the means of x and x²."""
        found, left = np.empty((3, len(self._a))), np.arange(len(self._a))
        if np.isinf(self._lower) != np.isinf(self._upper):
            found, depth = self._on_a_half_line()
            left = np.flatnonzero(depth > _DEEPEST_TAIL)
        for part in slices(len(left), 2**10):
            found[:, left[part]] = self._by_quadrature(left[part])
        log_normaliser, mean, square = found.reshape(3, *self._shape)
        return log_normaliser, mean, square

    def mode(self) -> Array:
        return self._slopes(slice(None)).mode.reshape(self._shape)

    def draw(self, rng: np.random.Generator) -> Array:
        """By rejection, from a level top out to where a slope has fallen by 1, and then a tail.

        Past that point a hill falls at least as fast as it has so far, and a valley half as fast.
        """
        from scipy.special import exprel

        x, pending = np.empty(len(self._a)), np.arange(len(self._a))
        while len(pending):
            slopes, b = self._slopes(pending), self._b[pending]
            top = self._reach(slopes, b, 1.0)
            rate = np.where(b < 0, 1.0, 0.25) / np.where(top > 0, top, 1)
            rest = np.minimum(slopes.length - top, _DEPTH / rate)
            tail = np.exp(-rate * top) * rest * exprel(-rate * rest)
            bounds = np.cumsum((np.array([top, tail]) * np.exp(slopes.height)).reshape(4, -1), 0)
            which, place, test = rng.random((3, len(b)))
            in_tail, side = np.divmod((bounds[:3] <= which * bounds[3]).sum(axis=0), 2)
            peak, direction, _, fall, _, top, rate, rest = (
                np.where(side, part[1], part[0]) for part in (*slopes, top, rate, rest)
            )
            u = np.where(
                in_tail, top - np.log1p(place * np.expm1(-rate * rest)) / rate, place * top
            )
            x[pending] = peak + direction * u
            pending = pending[test > np.exp((b * u - fall + in_tail * rate) * u)]
        ends = np.array([self._lower, self._upper])
        return np.asarray(x.clip(*np.nextafter(ends, ends[::-1]))).reshape(self._shape)

    def _slopes(self, which: Array | slice) -> _Slopes:
        a, b, ends = self._a[which], self._b[which], np.array([[self._lower], [self._upper]])
        with np.errstate(all="ignore"):
            vertex = np.where(b == 0, np.where(a > 0, *ends), -0.5 * a / b).clip(*ends)
        peak = np.where(b < 0, vertex, ends)
        direction = np.where(b < 0, 1.0, -1.0) * [[-1], [1]]
        rise = (peak[1] - peak[0]) * (a + b * peak.sum(axis=0))
        fall = np.maximum(-direction * (a + 2 * b * peak), 0)
        return _Slopes(peak, direction, np.abs(ends - vertex), fall, np.minimum([-rise, rise], 0))

    @staticmethod
    def _reach(slopes: _Slopes, b: Array, depth: float) -> Array:
        """How far each slope goes before it has fallen by `depth`, or ends."""
        root = np.sqrt(np.maximum(slopes.fall**2 - 4 * depth * b, 0))
        with np.errstate(divide="ignore"):
            return np.asarray(np.minimum(2 * depth / (slopes.fall + root), slopes.length))

    def _by_quadrature(self, which: Array) -> tuple[Array, Array, Array]:
        slopes, a, b = self._slopes(which), self._a[which], self._b[which]
        reach = self._reach(slopes, b, _DEPTH)
        u = reach * _NODES[:, None, None]
        weights = np.exp((b * u - slopes.fall) * u + slopes.height) * reach
        x = slopes.peak + slopes.direction * u
        mass, first, second = (
            np.tensordot(_WEIGHTS, part, 1).sum(axis=0)
            for part in (weights, weights * x, weights * x * x)
        )
        mode = slopes.mode
        return mode * (a + b * mode) + np.log(mass), first / mass, second / mass

    def _on_a_half_line(self) -> tuple[Array, Array]:
        """The closed form, and how many deviations outside the support the vertex is."""
        from scipy.special import log_ndtr

        end, sign = (self._lower, 1) if np.isinf(self._upper) else (self._upper, -1)
        sigma = np.sqrt(-0.5 / self._b)
        z = sign * (self._a + 2 * self._b * end) * sigma
        near = np.maximum(z, -_DEEPEST_TAIL)
        log_mass = log_ndtr(near) + 0.5 * (near**2 + np.log(2 * np.pi))
        distance = near + np.exp(-log_mass)
        mean = end + sign * sigma * distance
        variance = sigma**2 * (1 - np.exp(-log_mass) * distance)
        log_normaliser = end * (self._a + self._b * end) + np.log(sigma) + log_mass
        return np.array([log_normaliser, mean, mean**2 + variance]), -z
