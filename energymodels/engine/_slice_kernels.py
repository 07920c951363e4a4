"""The move of a continuous unit that function terms read, which has no closed-form conditional.

First the move that its kind proposed from the quadratic part alone is accepted or rejected. Then
comes a slice step, with stepping out and shrinkage (Neal, 2003). That finds its own scale, so
nothing is tuned and every sweep leaves the distribution unchanged.
"""

import numpy as np

from energymodels.engine._call_kernels import Bench, Wiring, try_values
from energymodels.numerics.arrays import Array
from energymodels.numerics.jit import inline, subroutine
from energymodels.numerics.streams import uniform
from energymodels.numerics.vectors import WIDTH, item, store
from energymodels.units._unit_kernels import PIECE

__all__ = ["BROKEN", "GAINED", "N_RESULTS", "slice_step"]

# The rows of `Bench.results`. GAINED and BROKEN are the changes that the whole move made.
N_RESULTS = 13
(
    _GAIN,
    _BANS,
    _TRIAL,
    _X,
    _OWN_GAIN,
    _OWN_BANS,
    GAINED,
    BROKEN,
    _END,
    _STEPS,
    _LEVEL,
    _WIDTH,
    _OPEN,
) = range(N_RESULTS)
# The interval starts this many standard deviations wide, and grows to at most this many widths.
_START, _MOST_WIDTHS = 2.0, 24
# Enough halvings to cross all of float32's precision.
_MOST_SHRINKS = 100


@subroutine
def slice_step(
    wiring: Wiring, weights: Array, bench: Bench, state: Array, at: int, lanes: int,
    position: int, support: int, field: Array, value: Array, point: Array, stream: Array,
    noise: Array, climbs: bool,
) -> None:  # fmt: skip
    """Replace the proposal in `value` with the unit's next value; NaN holds a lane still.

    `field` is the tempered quadratic part. `point` has each lane's t, then its penalty. A step
    that `climbs` takes only better values.
    """
    r, place = bench.results, at + position * lanes
    lower, upper = wiring.constants[support], wiring.constants[support + 1]
    store(noise, 0, uniform(stream))
    for lane in range(lanes):
        r[_X, lane] = r[_TRIAL, lane] = item(state, place + lane)
        r[_OPEN, lane] = item(value, lane) == item(value, lane)
        r[_TRIAL, lanes + lane] = item(value, lane) if r[_OPEN, lane] else r[_X, lane]
    _try(wiring, weights, bench, state, at, lanes, position, 2)
    for lane in range(lanes):
        r[_OWN_GAIN, lane], r[_OWN_BANS, lane] = r[_GAIN, lane], r[_BANS, lane]
        r[GAINED, lane] = r[BROKEN, lane] = 0
        rise = _rise(r, field, point, lane, lanes + lane, climbs)
        if rise >= (0.0 if climbs else np.log(noise[lane])):
            _accept(r, lane, lanes + lane)

    for part in range(3):
        store(noise, part * WIDTH, uniform(stream))
    for lane in range(lanes):
        square = item(field, PIECE + lane)
        width = min(_START * np.sqrt(-0.5 / square) if square < 0 else np.inf, upper - lower)
        r[_WIDTH, lane] = width = width if width < np.inf else 1.0
        r[_LEVEL, lane] = 0.0 if climbs else np.log(noise[lane])
        r[_END, lane] = r[_X, lane] - width * noise[WIDTH + lane]
        r[_END, lanes + lane] = r[_END, lane] + width
        r[_STEPS, lane] = np.floor(_MOST_WIDTHS * noise[2 * WIDTH + lane])
        r[_STEPS, lanes + lane] = _MOST_WIDTHS - 1 - r[_STEPS, lane]
        # At the start of the path the proposal was already an exact draw.
        r[_OPEN, lane] *= item(point, lane) > 0 or item(point, WIDTH + lane) > 0
    # Both ends step out together, then the interval shrinks onto the slice.
    n_ends = 2
    for _ in range(_MOST_WIDTHS + _MOST_SHRINKS):
        if n_ends == 1:
            store(noise, 0, uniform(stream))
        for i in range(n_ends * lanes):
            lane = i % lanes
            x = (
                r[_END, i] + (r[_END, lanes + i] - r[_END, i]) * noise[i]
                if n_ends == 1
                else r[_END, i]
            )
            r[_TRIAL, i] = np.float32(min(max(x, lower), upper)) if r[_OPEN, lane] else r[_X, lane]
        _try(wiring, weights, bench, state, at, lanes, position, n_ends)
        is_busy = False
        for i in range(n_ends * lanes):
            lane = i % lanes
            if not r[_OPEN, lane]:
                continue
            inside = _rise(r, field, point, lane, i, True) > r[_LEVEL, lane]
            if n_ends == 2:
                if inside and r[_STEPS, i] > 0 and lower < r[_END, i] < upper:
                    r[_END, i] += r[_WIDTH, lane] if i >= lanes else -r[_WIDTH, lane]
                    r[_STEPS, i] -= 1
                    is_busy = True
                else:
                    r[_END, i], r[_STEPS, i] = min(max(r[_END, i], lower), upper), 0
            elif inside or r[_TRIAL, i] == r[_X, lane]:
                _accept(r, lane, i)
                r[_OPEN, lane] = 0
            else:
                r[_END, lane + (lanes if r[_TRIAL, i] > r[_X, lane] else 0)] = r[_TRIAL, i]
                is_busy = True
        if not is_busy and n_ends == 1:
            break
        n_ends -= not is_busy
    for lane in range(lanes):
        store(value, lane, r[_X, lane])
        store(value, PIECE + lane, r[_X, lane] ** 2)


@inline
def _try(
    wiring: Wiring, weights: Array, bench: Bench, state: Array, at: int, lanes: int,
    position: int, n_trials: int,
) -> None:  # fmt: skip
    count = n_trials * lanes
    for i in range(count):
        new, old = (
            bench.results[_TRIAL, i],
            np.float64(item(state, at + position * lanes + i % lanes)),
        )
        bench.changes[i], bench.changes[count + i] = new - old, new * new - old * old
    try_values(wiring, weights, bench, state, at, lanes, position, n_trials)


@inline
def _rise(r: Array, field: Array, point: Array, lane: int, i: int, whole: bool) -> float:
    """How much trial i raises the log-weight: the calls' part, or the `whole` of it."""
    rise = item(point, lane) * (r[_GAIN, i] - r[_OWN_GAIN, lane])
    if whole:
        new, old = r[_TRIAL, i], r[_X, lane]
        rise += (new - old) * (item(field, lane) + item(field, PIECE + lane) * (new + old))
    return rise - item(point, WIDTH + lane) * (r[_BANS, i] - r[_OWN_BANS, lane])  # type: ignore[no-any-return]


@inline
def _accept(r: Array, lane: int, i: int) -> None:
    r[GAINED, lane] += r[_GAIN, i] - r[_OWN_GAIN, lane]
    r[BROKEN, lane] += r[_BANS, i] - r[_OWN_BANS, lane]
    r[_X, lane], r[_OWN_GAIN, lane], r[_OWN_BANS, lane] = r[_TRIAL, i], r[_GAIN, i], r[_BANS, i]
