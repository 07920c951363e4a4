"""The move of a continuous unit that function terms read, which has no closed-form conditional.

First the move that its kind proposed from the quadratic part alone is accepted or rejected. Then
comes a slice step, with stepping out and shrinkage (Neal, 2003). That finds its own scale, so
nothing is tuned and every sweep leaves the distribution unchanged.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from energymodels.engine._call_kernels import try_values
from energymodels.numerics.arrays import Array
from energymodels.numerics.functions import log, maximum, minimum
from energymodels.numerics.jit import inline, subroutine
from energymodels.numerics.streams import uniform
from energymodels.numerics.vectors import (
    WIDTH,
    Vector,
    fma,
    item,
    lane_bits,
    load,
    splat,
    sqrt,
    store,
    where,
)

__all__ = ["Line", "slice_step"]

# The interval starts this many standard deviations wide, and grows to at most this many widths.
_START, _MOST_WIDTHS = 2.0, 24
# Enough halvings to cross all of float32's precision.
_MOST_SHRINKS = 100
_LARGEST_GAIN = 1e30


class Line(NamedTuple):
    """One unit's log-weight in each lane: linear·x + square·x² + t·calls − penalty·violations."""

    linear: Vector
    square: Vector
    t: Vector
    penalty: Vector
    lower: float
    upper: float


@inline
def slice_step(
    site: Any, line: Line, x: Vector, proposal: Vector, moves: Vector,
    stream: Array, buffer: Array, climbs: bool,
) -> tuple[Vector, Vector, Vector]:  # fmt: skip
    """The next values of the lanes that `moves`, with the changes in calls and in violations.

    `site` points to the arguments of `try_values`. A step that `climbs` takes only better values.
    """
    _try(site, x, buffer, True)
    gain, broken = _try(site, where(moves, proposal, x), buffer, False)
    rise = line.t * gain - line.penalty * broken
    if climbs:
        takes = moves & (rise + _quadratic_rise(line, x, proposal) >= 0.0)
    else:
        takes = moves & (rise >= log(uniform(stream)))
    x, gain, broken = where(takes, proposal, x), where(takes, gain, 0.0), where(takes, broken, 0.0)

    # At the start of the path the proposal was already an exact draw.
    is_open = moves & ((line.t > 0.0) | (line.penalty > 0.0))
    level = splat(0.0) if climbs else log(uniform(stream))
    width = where(line.square < 0.0, _START * sqrt(-0.5 / line.square), math.inf)
    width = minimum(width, splat(line.upper - line.lower))
    width = where(width < math.inf, width, 1.0)
    left, steps = x - width * uniform(stream), _MOST_WIDTHS * uniform(stream)
    right = left + width
    for side in range(2):
        # The steps are shared at random between the two sides.
        end, step, n_left = (
            (right, width, _MOST_WIDTHS - steps) if side else (left, 0.0 - width, steps)
        )
        grows = is_open
        while True:
            grows = grows & (n_left > 1.0) & (end > line.lower) & (end < line.upper)
            if not lane_bits(grows):
                break
            there, violations = _try(site, where(grows, end, x), buffer, False)
            grows = grows & (_rise(line, x, end, there - gain, violations - broken) > level)
            end, n_left = where(grows, end + step, end), n_left - 1.0
        left, right = (
            (left, minimum(end, splat(line.upper)))
            if side
            else (maximum(end, splat(line.lower)), right)
        )

    for _ in range(_MOST_SHRINKS):
        if not lane_bits(is_open):
            break
        new = where(is_open, minimum(fma(right - left, uniform(stream), left), right), x)
        there, violations = _try(site, new, buffer, False)
        inside = _rise(line, x, new, there - gain, violations - broken) > level
        left, right = where(new < x, new, left), where(new > x, new, right)
        takes = is_open & (inside | (new == x))
        x, gain, broken = (
            where(takes, new, x),
            where(takes, there, gain),
            where(takes, violations, broken),
        )
        is_open = is_open ^ takes
    return x, gain, broken


@inline
def _quadratic_rise(line: Line, old: Vector, new: Vector) -> Vector:
    return (new - old) * fma(line.square, new + old, line.linear)


@inline
def _rise(line: Line, old: Vector, new: Vector, gain: Vector, broken: Vector) -> Vector:
    return fma(line.t, gain, _quadratic_rise(line, old, new)) - line.penalty * broken


@inline
def _try(site: Any, x: Vector, buffer: Array, is_base: bool) -> tuple[Vector, Vector]:
    """The calls' log-weight and violations at x, less those at the base."""
    store(buffer, 0, x)
    _compare(site, buffer, is_base)
    return load(buffer, 0), load(buffer, WIDTH)


@subroutine
def _compare(site: Any, buffer: Array, is_base: bool) -> None:
    wiring, weights, bench, state, at, lanes, position = site[0]
    for lane in range(lanes):
        old, new = np.float64(item(state, at + position * lanes + lane)), item(buffer, lane)
        store(bench.changes, lane, new - old)
        store(bench.changes, lanes + lane, (new - old) * (new + old))
    try_values(wiring, weights, bench, state, at, lanes, position, 1)
    results, stride = bench.results, bench.results.shape[1]
    for row in range(2):
        found, base = row * stride, (2 + row) * stride
        for lane in range(lanes if is_base else 0):
            store(results, base + lane, item(results, found + lane))
        for lane in range(lanes):
            change = item(results, found + lane) - item(results, base + lane)
            store(buffer, row * WIDTH + lane, min(max(change, -_LARGEST_GAIN), _LARGEST_GAIN))
