"""Running parts of a job on an executor.

A task is a function of the bytes that it is sent and of nothing else. So its result is the one
that this process would have got, and an executor may run it again after losing a worker.
"""

import collections
import contextvars
import pickle
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from energymodels.engine.placement import placement
from energymodels.engine.threads import threads
from energymodels.numerics.arrays import Array

__all__ = ["Divisible", "run_each", "run_remotely"]

Result = TypeVar("Result")

# A task is worth sending if it takes this many processor cycles, and this many for each byte.
_LEAST_CYCLES, _CYCLES_PER_BYTE = 3e8, 30
# Tasks in flight at once, and the bytes that they may hold.
_MOST_TASKS, _MOST_BYTES = 256, 2**30


class Divisible(Protocol):
    """Work on independent items, such as tiles of chains, that changes some arrays."""

    def take(self, items: slice) -> Self:
        """The work on these items, with views of their arrays."""

    def changed(self) -> list[Array]: ...

    def run_here(self) -> None:
        """Do the work in this process, which need not be the one that made it."""


def run_remotely(work: Divisible, n_items: int, cycles: float, n_shared_bytes: int) -> bool:
    """Share out work on the executor, if there is one and that pays. Say whether it was done."""
    n_tasks = min(
        n_items, _MOST_TASKS, int(cycles / (_LEAST_CYCLES + _CYCLES_PER_BYTE * n_shared_bytes))
    )
    if placement().executor is None or n_tasks < 2:
        return False
    bounds = np.linspace(0, n_items, n_tasks + 1).astype(int).tolist()
    parts = [work.take(items) for items in map(slice, bounds, bounds[1:])]
    for part, arrays in zip(parts, run_each(_changed_by, ((part,) for part in parts)), strict=True):
        for target, array in zip(part.changed(), arrays, strict=True):
            target[...] = array
    return True


def run_each(
    function: Callable[..., Result], arguments: Iterable[tuple[Any, ...]]
) -> Iterator[Result]:
    """`function(*each)` in order: on the executor if there is one, and otherwise here."""
    if (executor := placement().executor) is None:
        yield from (function(*each) for each in arguments)
        return
    import cloudpickle

    pending: collections.deque[Future[Result]] = collections.deque()
    try:
        for each in arguments:
            # Protocol 4 gives a worker arrays of its own, which it may write to.
            task = cloudpickle.dumps((function, each), protocol=4)
            pending.append(executor.submit(_run_task, task))
            if len(pending) >= min(_MOST_TASKS, max(_MOST_BYTES // len(task), 2)):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def _changed_by(work: Divisible) -> list[Array]:
    work.run_here()
    return work.changed()


def _run_task(task: bytes) -> Any:
    function, arguments = pickle.loads(task)

    def run() -> Any:
        with threads(1):  # The executor decides how many cores to use.
            return function(*arguments)

    return contextvars.Context().run(run)  # A forked worker inherits its parent's executor.
