"""Text files of numbers, read with errors that give the line and the cause."""

import bisect
import functools
import itertools
import os
import re

import numpy as np

from energymodels.io.contents import FormatError, read_text
from energymodels.numerics.arrays import Array

__all__ = ["Words"]

_MOST_BYTES = 2**28


class Words:
    """A cursor over the words of a file. `#` starts a comment that runs to the line's end."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)
        text = read_text(path, most_bytes=_MOST_BYTES).data.decode()
        self._text = re.sub("#.*", "", re.sub("\r\n?", "\n", text))
        self.words = self._text.split()
        # How many words have been read.
        self.position = 0

    @property
    def n_left(self) -> int:
        return len(self.words) - self.position

    @functools.cached_property
    def line_lengths(self) -> list[int]:
        """The number of words on each line."""
        return [len(line.split()) for line in self._text.split("\n")]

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

    def take(self, what: str, count: int = 1) -> list[str]:
        if count > self.n_left:
            cause = f"in {what}, after {self.n_left:,} of {count:,} values"
            raise self.error(
                f"the file ends {cause if count > 1 else f'before {what}'}", len(self.words)
            )
        self.position += count
        return self.words[self.position - count : self.position]

    def integer(self, what: str, low: int, high: int) -> int:
        """The next word, as a whole number from `low` to `high`."""
        (word,) = self.take(what)
        try:
            if low <= (value := int(word)) <= high:
                return value
        except ValueError:
            pass
        expected = f"{low:,}" if low == high else f"a whole number from {low:,} to {high:,}"
        raise self.unexpected(what, expected)

    def numbers(self, what: str, count: int) -> Array:
        """The next words, as float64. They may be infinite or NaN."""
        words = self.take(what, count)
        try:
            return np.array(words, np.float64)
        except ValueError:
            position = self.position - count + [*map(_is_number, words)].index(False)
        raise self.unexpected(f"a value in {what}", "a number such as 0.25 or 1e-3", position)

    def finish(self, what: str) -> None:
        """Require that nothing follows."""
        if self.n_left:
            raise self.unexpected(f"the word after {what}", "the end of the file", self.position)


def _is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True
