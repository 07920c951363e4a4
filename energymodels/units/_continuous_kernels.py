"""Unit kernels for the density exp(a·x + b·x²) between two bounds.

Their settings are the bounds, and then the least and greatest draws, which lie just inside.
Whatever a and b are, the density is made of two slopes that each fall away from a peak.
"""

from typing import Any, NamedTuple

import numpy as np

from energymodels.numerics.arrays import Array
from energymodels.numerics.functions import exp, log, maximum, minimum
from energymodels.numerics.jit import inline
from energymodels.numerics.streams import normal, uniform
from energymodels.numerics.vectors import (
    WIDTH,
    Vector,
    fma,
    lane_bits,
    lane_numbers,
    load,
    splat,
    sqrt,
    store,
    where,
)
from energymodels.units._unit_kernels import PIECE, unit_kernel

__all__ = ["KERNELS", "quadrature_rule", "store_value"]

# At least half of all proposals are accepted. Only a unit whose field is improper uses them all.
_MOST_PROPOSALS = 64
# Means leave out what lies this far below a peak, in log-density.
_DEPTH = 16.0
# A slope that falls less than this is proposed uniformly, which float32 does more exactly.
_LEVEL = 0.25
_TINY = 1e-30


def quadrature_rule(n_nodes: int) -> tuple[Array, Array]:
    """Gauss-Legendre nodes and weights on (0, 1)."""
    nodes, weights = np.polynomial.legendre.leggauss(n_nodes)
    return (nodes + 1) / 2, weights / 2


_NODES, _WEIGHTS = (tuple(part.astype(np.float32)) for part in quadrature_rule(10))


class _Slope(NamedTuple):
    """The log-density at peak + direction·u is height − fall·u + b·u², for u up to `length`."""

    peak: Vector
    direction: Vector
    length: Vector
    fall: Vector
    height: Vector


@inline
def _slopes(a: Vector, b: Vector, bounds: Any) -> tuple[_Slope, _Slope]:
    """Those to the left and right of the parabola's vertex. The higher peak has the height 0."""
    lower, upper, is_hill = splat(bounds[0]), splat(bounds[1]), b < 0.0
    vertex = _clip(where(b == 0.0, where(a > 0.0, lower, upper), -0.5 * a / b), bounds)
    left, right = where(is_hill, vertex, lower), where(is_hill, vertex, upper)
    rise, outwards = (right - left) * fma(b, left + right, a), where(is_hill, 1.0, -1.0)
    left_fall = maximum(outwards * fma(b + b, left, a), 0.0)
    right_fall = maximum(outwards * (0.0 - fma(b + b, right, a)), 0.0)
    return (
        _Slope(left, 0.0 - outwards, vertex - lower, left_fall, minimum(0.0 - rise, 0.0)),
        _Slope(right, outwards, upper - vertex, right_fall, minimum(rise, 0.0)),
    )


@inline
def _clip(x: Vector, bounds: Any) -> Vector:
    return minimum(maximum(x, bounds[0]), bounds[1])


@inline
def _reach(slope: _Slope, b: Vector, depth: float) -> Vector:
    """How far a slope goes before it has fallen by `depth`, or ends."""
    root = sqrt(maximum(slope.fall * slope.fall - 4 * depth * b, 0.0))
    return minimum(2 * depth / (slope.fall + root), slope.length)


@inline
def _envelope(slope: _Slope, b: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    """An exponential above a slope: its rate, its lift at the peak, its last value and its mass.

    It is a tangent to a hill, and a chord over a valley.
    """
    touch = where(b < 0.0, minimum(_reach(slope, b + b, 1.0), 0.5 * slope.length), 0.0)
    rate = slope.fall - b * where(b < 0.0, touch + touch, slope.length)
    is_steep = rate * slope.length > _LEVEL
    rate, lift = where(is_steep, rate, 0.0), where(is_steep, 0.0 - b * touch * touch, 0.0)
    last = exp(0.0 - rate * slope.length)
    # The lift is at most ½, and `exp` takes nothing above 0.
    mass = exp(slope.height + lift - 1.0) * where(is_steep, (1.0 - last) / rate, slope.length)
    return rate, lift, last, mass


@inline
def store_value(value: Any, i: int, x: Vector) -> None:
    store(value, i, x)
    store(value, PIECE + i, x * x)


def _gibbs(field: Any, value: Any, stream: Any, count: int, bounds: Any) -> None:
    for i in range(0, count, WIDTH):
        b = load(field, PIECE + i)
        left, right = _slopes(load(field, i), b, bounds)
        first, second = _envelope(left, b), _envelope(right, b)
        share = first[3] / (first[3] + second[3])
        # What lies past `count` differs between threads, and must not use up random numbers.
        x, pending = left.peak, lane_numbers() < count - i
        for _ in range(_MOST_PROPOSALS):
            is_left, chance = uniform(stream) < share, uniform(stream)
            rate, last = where(is_left, first[0], second[0]), where(is_left, first[2], second[2])
            u = where(
                rate > 0.0,
                (0.0 - log(fma(chance, 1.0 - last, last))) / rate,
                chance * where(is_left, left.length, right.length),
            )
            gap = fma(b, u, rate - where(is_left, left.fall, right.fall)) * u
            gap -= where(is_left, first[1], second[1])
            accepted = pending & (uniform(stream) < exp(minimum(gap, 0.0)))
            new = where(
                is_left, fma(left.direction, u, left.peak), fma(right.direction, u, right.peak)
            )
            x = where(accepted, new, x)
            pending = pending ^ accepted
            if not lane_bits(pending):
                break
        store_value(value, i, minimum(maximum(x, bounds[2]), bounds[3]))


def _metropolis(field: Any, value: Any, stream: Any, count: int, bounds: Any) -> None:
    for i in range(0, count, WIDTH):
        a, b, old = load(field, i), load(field, PIECE + i), _clip(load(value, i), bounds)
        left, right = _slopes(a, b, bounds)
        new = fma(0.6 * (_reach(left, b, 2.0) + _reach(right, b, 2.0)), normal(stream), old)
        acceptance = exp(minimum((new - old) * fma(b, new + old, a), 0.0))
        accepted = (uniform(stream) < acceptance) & (new >= bounds[2]) & (new <= bounds[3])
        store_value(value, i, where(accepted, new, old))


@inline
def _integrals(slope: _Slope, b: Vector, centre: Vector) -> tuple[Vector, Vector, Vector]:
    """Those of the density times 1, x − centre and (x − centre)²."""
    reach, mass, first, second = _reach(slope, b, _DEPTH), splat(0.0), splat(0.0), splat(0.0)
    for node in range(len(_NODES)):
        u = reach * _NODES[node]
        weight = exp(minimum(fma(fma(b, u, 0.0 - slope.fall), u, slope.height), 0.0))
        weight *= reach * _WEIGHTS[node]
        offset = fma(slope.direction, u, slope.peak - centre)
        mass, first = mass + weight, fma(weight, offset, first)
        second = fma(weight * offset, offset, second)
    return mass, first, second


def _mean(field: Any, value: Any, stream: Any, count: int, bounds: Any) -> None:
    for i in range(0, count, WIDTH):
        b = load(field, PIECE + i)
        left, right = _slopes(load(field, i), b, bounds)
        centre = where(left.height < right.height, right.peak, left.peak)
        first, second = _integrals(left, b, centre), _integrals(right, b, centre)
        share = 1.0 / maximum(first[0] + second[0], _TINY)
        shift = (first[1] + second[1]) * share
        store(value, i, centre + shift)
        store(value, PIECE + i, fma(centre, centre + 2.0 * shift, (first[2] + second[2]) * share))


def _mode(field: Any, value: Any, stream: Any, count: int, bounds: Any) -> None:
    for i in range(0, count, WIDTH):
        a, b, old = load(field, i), load(field, PIECE + i), _clip(load(value, i), bounds)
        left, right = _slopes(a, b, bounds)
        stays_right = (left.height == right.height) & (old == right.peak)
        best = where((left.height < right.height) | stays_right, right.peak, left.peak)
        store_value(value, i, where((a == 0.0) & (b == 0.0), old, best))


KERNELS = {role.__name__[1:]: unit_kernel(role) for role in (_gibbs, _metropolis, _mean, _mode)}
