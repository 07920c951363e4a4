"""What commands print, where they write, and how they end."""

import argparse
import contextlib
import enum
import json
import math
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

import numpy as np

from energymodels.io.atomic import check_replaceable
from energymodels.io.contents import PathLike, writing
from energymodels.io.data.formats import split_member

__all__ = [
    "Exit",
    "aligned",
    "check_output",
    "destination",
    "file_or_none",
    "remark",
    "report",
    "say",
]


class Exit(enum.IntEnum):
    DONE = 0
    BAD_INPUT = 1
    USAGE = 2
    GAVE_UP = 3
    FAILED = 4
    INCONCLUSIVE = 5
    INTERRUPTED = 130
    PIPE_CLOSED = 141


def remark(*messages: str) -> None:
    """One line each on standard error, which results never use."""
    for message in messages:
        print("energymodels:", _printable(" ".join(message.splitlines())), file=sys.stderr)


def say(options: argparse.Namespace, *lines: str) -> None:
    """Text for a person, unless JSON was asked for."""
    if not options.json:
        print("\n".join(map(_printable, "\n".join(lines).split("\n"))), flush=True)


def report(options: argparse.Namespace, facts: Mapping[str, Any], *lines: str) -> None:
    if options.json:
        print(json.dumps(_plain(facts), allow_nan=False))
    elif lines:
        say(options, *lines)


def aligned(pairs: Mapping[str, str]) -> list[str]:
    width = min(max(map(len, pairs), default=0), 30)
    return [f"  {label:<{width}}  {text}" for label, text in pairs.items()]


def file_or_none(path: str) -> str | None:
    """The name "-" stands for standard output."""
    return None if path == "-" else path


def check_output(path: PathLike | None, inputs: Iterable[PathLike | None]) -> None:
    """Refuse, before any work, a path that cannot be written or that holds one of the inputs."""
    if path is None:
        return
    files = (split_member(os.fspath(source))[0] for source in filter(None, inputs))
    if os.path.exists(path) and any(os.path.exists(f) and os.path.samefile(path, f) for f in files):
        raise ValueError(f"{path} is an input too, and would be lost; choose another output")
    check_replaceable(path)


@contextlib.contextmanager
def destination(path: PathLike | None) -> Iterator[IO[bytes]]:
    """The file to write, or else standard output."""
    if path is None:
        yield sys.stdout.buffer
    else:
        with writing(path) as file:
            yield file


def _printable(line: str) -> str:
    """Text from users' files must not steer the terminal."""
    if line.isprintable():
        return line
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)


def _plain(value: Any) -> Any:
    """Values that strict JSON can hold: NaN is null, and infinities are text."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
