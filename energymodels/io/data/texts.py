"""A column of cells, held by pyarrow and seen as strings."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow
from pyarrow import compute

from energymodels.numerics.arrays import Array

__all__ = ["Texts"]

# If this many cells in a row all differ, looking for repeats would not pay.
_MANY = 1000


class Texts(Sequence[str]):
    def __init__(self, cells: pyarrow.StringArray | Sequence[str]) -> None:
        self._cells = cells if isinstance(cells, pyarrow.Array) else pyarrow.array(cells, "string")

    def __len__(self) -> int:
        return len(self._cells)

    def __getitem__(self, index: Any) -> Any:
        cells = self._cells[index]
        return cells.to_pylist() if isinstance(index, slice) else cells.as_py()

    def __iter__(self) -> Iterator[str]:
        start = 0
        while start < len(self):  # In growing runs, since many readers stop early.
            yield from self[start : (start := 2 * start + 8)]

    def take(self, rows: Array) -> "Texts":
        buffers = [None, pyarrow.py_buffer(rows.astype(np.int64))]
        return Texts(
            self._cells.take(pyarrow.Array.from_buffers(pyarrow.int64(), len(rows), buffers))
        )

    def followed_by(self, cells: Iterable[str]) -> "Texts":
        return Texts(pyarrow.concat_arrays([self._cells, Texts(list(cells))._cells]))

    def coded(self) -> tuple["Texts", Array]:
        """The cells without their repeats, if they have many, and each row's place among those."""
        if len(self) > _MANY and len(self._cells[:_MANY].unique()) == _MANY:
            return self, np.arange(len(self))
        coded = self._cells.dictionary_encode()
        return Texts(coded.dictionary), _as_numpy(coded.indices)

    def equals(self, text: str) -> Array:
        """Which cells hold this text, spaces aside."""
        cells, text = compute.utf8_trim_whitespace(self._cells), text.strip()
        found = _as_numpy(compute.binary_length(cells)) == len(text.encode())
        return np.asarray(found & _as_numpy(compute.starts_with(cells, text).cast("int8")), bool)

    def consist_of(self, characters: str) -> Array:
        """Which cells have none but these ASCII characters."""
        rests = compute.ascii_ltrim(self._cells, characters)
        return np.asarray(_as_numpy(compute.binary_length(rests)) == 0)

    def as_floats(self, mark: str) -> Array:
        """Each cell's number, if all are plain ones such as -1.5e3; or else a `ValueError`."""
        cells = compute.ascii_trim_whitespace(self._cells)
        cells = cells if mark == "." else compute.replace_substring(cells, mark, ".")
        return _as_numpy(cells.cast("float64"))


def _as_numpy(numbers: pyarrow.Array) -> Array:
    """pyarrow's own conversions, to NumPy and from it, would import pandas."""
    return np.from_dlpack(numbers)
