"""Text files of numbers, read with errors that give the line and the cause."""

import bisect
import functools
import itertools
import math
import re

import numpy as np

from energymodels.io.contents import FormatError, PathLike, read_text
from energymodels.numerics.arrays import Array

__all__ = ["Words"]

_MOST_BYTES = 2**28


class Words:
    """A cursor over the words of a file. `#` starts a comment that runs to the line's end."""

    def __init__(self, path: PathLike, text: str | None = None) -> None:
        if text is None:
            text = read_text(path, most_bytes=_MOST_BYTES).data.decode()
            text = re.sub("#.*", "", text.replace("\r\n", "\n").replace("\r", "\n"))
        self.path, self.text = path, text
        # How many words have been read.
        self.position = 0

    @functools.cached_property
    def words(self) -> list[str]:
        return self.text.split()

    @functools.cached_property
    def line_lengths(self) -> list[int]:
        """The number of words on each line."""
        return [len(line.split()) for line in self.text.split("\n")]

    @property
    def n_left(self) -> int:
        return len(self.words) - self.position

    def first_line(self) -> "Words":
        """The first line that has words, read without splitting the others."""
        return Words(self.path, re.match(r"\s*.*", self.text)[0])  # type: ignore[index]

    def error(self, cause: str, position: int | None = None) -> FormatError:
        """An error at the word with this number, by default the one last read."""
        position = self.position - 1 if position is None else position
        ends = list(itertools.accumulate(self.line_lengths))
        line = 1 + bisect.bisect_right(ends, min(position, len(self.words) - 1))
        return FormatError(f"{self.path}, line {line}: {cause}")

    def unexpected(self, what: str, expected: str, position: int | None = None) -> FormatError:
        word = self.words[self.position - 1 if position is None else position]
        shown = repr(word[:40]) + "…" * (len(word) > 40)
        return self.error(f"{what} is {shown}; expected {expected}", position)

    def take(self, what: str) -> str:
        if not self.n_left:
            raise self.error(f"the file ends before {what}", self.position)
        self.position += 1
        return self.words[self.position - 1]

    def integer(self, what: str, low: int, high: int) -> int:
        """The next word, as a whole number from `low` to `high`."""
        word = self.take(what)
        try:
            if low <= (value := int(word)) <= high:
                return value
        except ValueError:
            pass
        raise self.unexpected(what, f"a whole number from {low:,} to {high:,}")

    def rest_as_numbers(self) -> Array:
        """The words not yet read, with NaN for any that is no number. The cursor stays."""
        rest = self.words[self.position :]
        try:
            return np.array(rest, np.float64)
        except ValueError:
            return np.array([_as_number(word) for word in rest])

    def finish(self, what: str) -> None:
        """Require that nothing follows."""
        if self.n_left:
            raise self.unexpected(f"the word after {what}", "the end of the file", self.position)


def _as_number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        return math.nan
