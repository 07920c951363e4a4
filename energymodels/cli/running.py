"""How and where a command's work runs: its method and budget, a Dask cluster, a device."""

import argparse
import contextlib
from collections.abc import Iterator
from concurrent.futures import Executor

__all__ = ["add_device", "add_method", "add_scheduler", "executor_at"]

_SECONDS_TO_CONNECT = 10


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="cpu", metavar="NAME", help="(default: %(default)s)")


def add_method(parser: argparse.ArgumentParser, budget: float | None) -> None:
    add = parser.add_argument
    methods = ["auto", "exact", "mcmc"]
    add("--method", choices=methods, default="auto", help="(default: auto, exact if that is cheap)")
    if budget is not None:
        meaning = "of one core, for mcmc (default: %(default)g)"
        add("--budget", type=float, default=budget, metavar="SECONDS", help=meaning)


def add_scheduler(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="share the work among a Dask scheduler's workers"
    )


@contextlib.contextmanager
def executor_at(address: str | None) -> Iterator[Executor | None]:
    if address is None:
        yield None
        return
    from distributed import Client

    if not address:  # Dask would start a cluster of its own.
        raise ValueError("--scheduler is empty; expected an address such as tcp://HOST:8786")
    with Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False) as client:
        yield client.get_executor()
