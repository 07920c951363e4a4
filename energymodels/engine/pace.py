"""Finding out, during a run of many short steps, whether threads pay."""

import math
import time
from collections import deque
from collections.abc import Callable

from energymodels.engine.tape import Tape

__all__ = ["Pace"]

# Each period of plays starts with a few in each way. The first of each finds the caches cold.
_PERIOD, _TRIAL = 64, 2


class Pace:
    """Plays a step on all threads or on one, whichever has lately been faster.

    Each training step rewrites the weights that all threads read. Between cores that share no
    cache, or on a busy machine, that costs more than threads gain. Results are the same either way.
    """

    def __init__(self, can_share: bool) -> None:
        self._can_share, self._count = can_share, 0
        self._tapes: dict[bool, Tape] = {}
        self._seconds = {way: deque([math.inf], _TRIAL) for way in (False, True)}

    def play(self, step: Callable[[bool], None], n_times: int) -> bool:
        """`step(threaded)` issues the calls, and is recorded once for each way."""
        threaded = self._can_share and self._uses_threads()
        if threaded not in self._tapes:
            self._tapes[threaded] = Tape(step, threaded)
        began = time.perf_counter()
        outcome = self._tapes[threaded].play(n_times)
        self._seconds[threaded].append((time.perf_counter() - began) / n_times)
        self._count += 1
        return outcome

    def _uses_threads(self) -> bool:
        trial = self._count % _PERIOD // _TRIAL
        return bool(trial) if trial < 2 else min(self._seconds[True]) < min(self._seconds[False])
