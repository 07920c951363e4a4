"""Finding out, during a run of many short steps, whether threads pay."""

import statistics
import time
from collections.abc import Callable

from energymodels.engine.threads import run_parts

__all__ = ["Pace"]

# In each period of steps, the last few try the other way and are compared with those before.
_PERIOD, _TRIAL = 128, 3


class Pace:
    """Runs each step on all threads or on one, whichever has lately been faster.

    Each training step rewrites the weights that all threads read. Between cores that share no
    cache, or on a busy machine, that costs more than threads gain. Results are the same either way.
    """

    def __init__(self) -> None:
        self._threaded, self._count = True, _PERIOD - 5 * _TRIAL
        self._seconds: dict[bool, list[float]] = {True: [], False: []}
        self._last = time.perf_counter()

    def run(self, task: Callable[..., None], *splits: list[slice]) -> None:
        """Call `task(part, *shares)` with each thread's share of each split, or with all of it."""
        if len(splits[0]) == 1:
            task(0, *[split[0] for split in splits])
        elif self._uses_threads:
            run_parts(lambda part: task(part, *(split[part] for split in splits)), len(splits[0]))
        else:
            task(0, *(slice(0, split[-1].stop) for split in splits))

    def end_step(self) -> None:
        now = time.perf_counter()
        self._seconds[self._uses_threads].append(now - self._last)
        self._last, self._count = now, (self._count + 1) % _PERIOD
        if not self._count:
            serial, threaded = (
                statistics.median(self._seconds[way][-_TRIAL:]) for way in (False, True)
            )
            self._threaded, self._seconds = threaded < serial, {True: [], False: []}

    @property
    def _uses_threads(self) -> bool:
        return self._threaded != (self._count >= _PERIOD - _TRIAL)
