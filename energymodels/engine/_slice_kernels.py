"""The move of a continuous unit that function terms read, which has no closed-form conditional.

First the move that its kind proposed from the quadratic part alone is accepted or rejected. Then
comes a slice step, with stepping out and shrinkage (Neal, 2003). That finds its own scale, so
nothing is tuned and every sweep leaves the distribution unchanged.
"""

import math
from typing import Any, NamedTuple, TypeAlias

from energymodels.engine._call_kernels import try_values
from energymodels.numerics.arrays import Array
from energymodels.numerics.functions import log, maximum, minimum
from energymodels.numerics.jit import inline, subroutine
from energymodels.numerics.streams import uniform
from energymodels.numerics.vectors import (
    WIDTH,
    Vector,
    first_lane,
    fma,
    lane_bits,
    load,
    narrow,
    splat,
    sqrt,
    store,
    where,
    widen,
)

__all__ = ["Line", "slice_step"]

# The interval starts this many standard deviations wide, and grows to at most this many widths.
_START, _MOST_WIDTHS = 3.0, 24
# Enough halvings to cross all of float32's precision.
_MOST_SHRINKS = 100
_LARGEST_GAIN = 1e30

# The calls' log-weight and violations.
Found: TypeAlias = tuple[Vector, Vector]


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
    sites: Any, line: Line, x: Vector, proposal: Vector, moves: Vector, stream: Array, climbs: bool
) -> tuple[Vector, Vector, Vector]:
    """The next values of the lanes that `moves`, with the changes in calls and in violations.

    `sites` points to a `Sites`. A step that `climbs` takes only better values.
    """
    base, proposed = _try(sites, x, where(moves, proposal, x), True)
    gain, broken = _change(proposed, base)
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
    # The steps are shared at random between the two sides.
    left, steps_left = x - width * uniform(stream), _MOST_WIDTHS * uniform(stream)
    right, steps_right = left + width, _MOST_WIDTHS - steps_left
    grows_left = grows_right = is_open
    # Each lane goes at its own pace. It tries both ends at once, and then two points at a time:
    # the second is the one that would follow if the first were rejected.
    for _ in range(_MOST_WIDTHS + _MOST_SHRINKS // 2):
        if not lane_bits(is_open):
            break
        grows_left = grows_left & (steps_left > 1.0) & (left > line.lower)
        grows_right = grows_right & (steps_right > 1.0) & (right < line.upper)
        shrinks = is_open ^ (grows_left | grows_right)
        low, high = maximum(left, splat(line.lower)), minimum(right, splat(line.upper))
        a, low, high = _shrink(x, low, high, stream)
        b, low, high = _shrink(x, low, high, stream)
        a = where(shrinks, a, where(grows_left, left, x))
        b = where(shrinks, b, where(grows_right, right, x))
        found_a, found_b = _try(sites, a, b, False)
        (gain_a, broken_a), (gain_b, broken_b) = _change(found_a, base), _change(found_b, base)
        has_a = _rise(line, x, a, gain_a - gain, broken_a - broken) > level
        has_b = _rise(line, x, b, gain_b - gain, broken_b - broken) > level

        grows_left, grows_right = grows_left & has_a, grows_right & has_b
        steps_left, steps_right = steps_left - 1.0, steps_right - 1.0
        left = where(shrinks, low, where(grows_left, left - width, left))
        right = where(shrinks, high, where(grows_right, right + width, right))
        takes_a, takes_b = shrinks & (has_a | (a == x)), shrinks & (has_b | (b == x))
        x, is_open = where(takes_a, a, where(takes_b, b, x)), is_open ^ (takes_a | takes_b)
        gain = where(takes_a, gain_a, where(takes_b, gain_b, gain))
        broken = where(takes_a, broken_a, where(takes_b, broken_b, broken))
    return x, gain, broken


@inline
def _shrink(x: Vector, low: Vector, high: Vector, stream: Array) -> tuple[Vector, Vector, Vector]:
    """A point in the interval, and what is left of that if the point is rejected."""
    new = minimum(fma(high - low, uniform(stream), low), high)
    return new, where(new < x, new, low), where(new > x, new, high)


@inline
def _quadratic_rise(line: Line, old: Vector, new: Vector) -> Vector:
    return (new - old) * fma(line.square, new + old, line.linear)


@inline
def _rise(line: Line, old: Vector, new: Vector, gain: Vector, broken: Vector) -> Vector:
    return fma(line.t, gain, _quadratic_rise(line, old, new)) - line.penalty * broken


@inline
def _change(found: Found, base: Found) -> Found:
    gain = minimum(maximum(narrow(found[0] - base[0]), -_LARGEST_GAIN), _LARGEST_GAIN)
    return gain, narrow(found[1] - base[1])


@inline
def _try(sites: Any, a: Vector, b: Vector, is_first: bool) -> tuple[Found, Found]:
    values, results = sites[0].bench.values, sites[0].bench.results
    if sites[0].n_units * sites[0].lanes == 1:  # Each lane is then another clique of one unit.
        a, b = splat(first_lane(a)), splat(first_lane(b))
    store(values, 0, a)
    store(values, WIDTH, widen(a) * a)
    store(values, 2 * WIDTH, b)
    store(values, 3 * WIDTH, widen(b) * b)
    _try_stored(sites, is_first)
    found = load(results, 0), load(results, WIDTH)
    return found, (load(results, 2 * WIDTH), load(results, 3 * WIDTH))


@subroutine
def _try_stored(sites: Any, is_first: bool) -> None:
    try_values(sites[0], sites[0].bench.values, 0, (2 * WIDTH, WIDTH), 2, is_first, splat(0.0))
