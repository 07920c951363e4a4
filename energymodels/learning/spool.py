"""Data that arrives in batches, kept in temporary files so that it need not fit in memory."""

import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from energymodels.model.data import Rows
from energymodels.model.model import Model
from energymodels.numerics.arrays import Array

__all__ = ["as_rows"]

# The files may take this share of the space that was free.
_MOST_SHARE = 0.8


def as_rows(argument: str, data: Any, model: Model) -> Rows:
    """Rows from anything that `Rows` reads, or from an iterable of such batches."""
    if isinstance(data, Rows):
        return data
    is_whole = isinstance(data, Sequence | Mapping) or not isinstance(data, Iterable)
    if is_whole or any(hasattr(data, name) for name in ("shape", "columns", "__array__")):
        return Rows(argument, data, model)
    return _Spool(argument, data, model)


class _Spool(Rows):
    """The batches are read once. They can then be shuffled and held out as any rows can."""

    def __init__(self, argument: str, batches: Iterable[Any], model: Model) -> None:
        columns: dict[str, _Column] = {}
        room = _MOST_SHARE * shutil.disk_usage(tempfile.gettempdir()).free
        n_rows, has_missing, has_probabilities = 0, False, False
        for index, batch in enumerate(batches):
            if getattr(batch, "shape", ())[:1] == (0,):
                continue
            rows = Rows(f"batch {index} of {argument}", batch, model)
            if not n_rows:
                vars(self).update(vars(rows))
                columns = {group.name: _Column(group.size) for group in rows.supplied}
            elif rows.supplied != self.supplied:
                raise ValueError(f"batch {index} of {argument} has other groups than the first")
            for part in rows.batches():
                values = rows.take(part)
                for name, column in columns.items():
                    column.append(values[name])
            n_rows += rows.n_rows
            has_missing |= rows.has_missing
            has_probabilities |= rows.has_probabilities
            if sum(column.n_bytes for column in columns.values()) > room:
                raise ValueError(
                    f"{argument} has not ended after {n_rows:,} rows, which fill the folder "
                    f"{tempfile.gettempdir()}; take fewer batches, set TMPDIR to a larger folder, "
                    "or pass a memory-mapped array"
                )
        if not n_rows:
            raise ValueError(f"{argument} has no batches left; expected at least one row")
        self.n_rows, self.has_missing = n_rows, has_missing
        self.has_probabilities = has_probabilities
        self._sources = {name: (c.mapped(n_rows), slice(None)) for name, c in columns.items()}


class _Column:
    """One group's values in a nameless file, in the narrowest type that holds them exactly."""

    def __init__(self, size: int) -> None:
        self._size, self._dtype = size, np.dtype(np.int8)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115

    @property
    def n_bytes(self) -> int:
        return self._file.tell()

    def append(self, values: Array) -> None:
        with np.errstate(invalid="ignore"):
            while self._dtype != np.float64 and not np.array_equal(
                values.astype(self._dtype), values, equal_nan=True
            ):
                self._widen(np.dtype(np.float32 if self._dtype == np.int8 else np.float64))
        self._file.write(values.astype(self._dtype).tobytes())

    def mapped(self, n_rows: int) -> Array:
        with self._file as file:
            file.flush()
            if not self._size:
                return np.zeros((n_rows, 0))
            return np.asarray(np.memmap(file, self._dtype, "r", shape=(n_rows, self._size)))

    def _widen(self, dtype: np.dtype[Any]) -> None:
        with self._file as old:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            old.seek(0)
            while piece := old.read(2**20):
                self._file.write(np.frombuffer(piece, self._dtype).astype(dtype).tobytes())
        self._dtype = dtype
