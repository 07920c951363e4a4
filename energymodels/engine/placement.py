"""Where a verb's work runs: here, on an executor's workers, or on a device."""

import functools
from collections.abc import Callable
from concurrent.futures import Executor
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar, cast

from energymodels.registry import DEVICES

__all__ = ["Placement", "method_on_device", "placed", "placement", "require_cpu"]

Verb = TypeVar("Verb", bound=Callable[..., Any])


class Placement(NamedTuple):
    executor: Executor | None = None
    # What the entry point of the device's name gives when it is called; None for the CPU.
    device: Any = None


_current: ContextVar[Placement | None] = ContextVar("energymodels_placement", default=None)


def placement() -> Placement:
    return _current.get() or Placement()


def require_cpu(work: str, remedy: str) -> None:
    """Refuse work that has no kernels for a device, if one was asked for."""
    if device := placement().device:
        raise ValueError(
            f"device is {device.name!r}, and {work} runs only on the CPU; {remedy}, "
            "or leave out device="
        )


def method_on_device(method: str) -> str:
    """A query's `method`. A device runs chains and nothing else."""
    if placement().device and method == "auto":
        return "mcmc"
    if method != "mcmc":
        require_cpu(f"method={method!r}", "pass method='mcmc'")
    return method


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
