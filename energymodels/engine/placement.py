"""Where a verb's work runs: here, on an executor's workers, or on a device."""

import functools
from collections.abc import Callable
from concurrent.futures import Executor
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar, cast

from energymodels.registry import DEVICES

__all__ = ["Placement", "placed", "placement"]

Verb = TypeVar("Verb", bound=Callable[..., Any])


class Placement(NamedTuple):
    executor: Executor | None = None
    # What the entry point of the device's name gives when it is called; None for the CPU.
    device: Any = None


_current: ContextVar[Placement | None] = ContextVar("energymodels_placement", default=None)


def placement() -> Placement:
    return _current.get() or Placement()


def placed(verb: Verb) -> Verb:
    """Make a verb's `executor=` and `device=` hold for all that it calls."""

    @functools.wraps(verb)
    def run(*arguments: Any, **options: Any) -> Any:
        executor, device = options.get("executor"), options.get("device", "cpu")
        if executor is None and device == "cpu":
            return verb(*arguments, **options)
        if not isinstance(executor, Executor | None):
            hint = "; pass its .get_executor()" * hasattr(executor, "get_executor")
            raise TypeError(
                f"executor is {executor!r}; expected a concurrent.futures.Executor{hint}"
            )
        if executor is not None and device != "cpu":
            raise ValueError(f"device is {device!r}, and an executor runs on CPUs; pass only one")
        token = _current.set(Placement(executor, None if device == "cpu" else DEVICES[device]()))
        try:
            return verb(*arguments, **options)
        finally:
            _current.reset(token)

    return cast(Verb, run)
