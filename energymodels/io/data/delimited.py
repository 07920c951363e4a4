"""Delimited text as cells. pyarrow reads the table, and `csv` the single rows around it."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow
import pyarrow.csv

from energymodels.io.data.spelling import quoted
from energymodels.io.data.texts import Texts
from energymodels.numerics.arrays import Array

__all__ = ["Body", "Delimited", "Record", "RowError", "records"]

_QUOTED = '"(?:[^"]+|"")*+"'


class RowError(Exception):
    """Its arguments are the line that a row starts on, and what is wrong with it."""


class Record(NamedTuple):
    """A row's cells, and the lines from `start` up to `stop` that hold it."""

    start: int
    stop: int
    cells: list[str]

    @property
    def is_blank(self) -> bool:
        return not any(map(str.strip, self.cells))


class Body(NamedTuple):
    """Rows of one width by column, with the line that each starts on."""

    columns: list[Texts]
    starts: Array

    def without(self, lines: Iterable[int]) -> "Body":
        is_dropped = np.isin(self.starts, list(lines))
        return self._take(np.flatnonzero(~is_dropped)) if is_dropped.any() else self

    def with_rows(self, rows: Mapping[int, Sequence[str]]) -> "Body":
        """With more rows, given by their lines."""
        if not rows:
            return self
        columns = map(Texts.followed_by, self.columns, zip(*rows.values(), strict=True))
        starts = np.concatenate([self.starts, list(rows)])
        return Body(list(columns), starts)._take(np.argsort(starts))

    def lines_of(self, cells: Sequence[str]) -> list[int]:
        """The lines whose rows have these cells, spaces aside."""
        rows = np.flatnonzero(self.columns[0].equals(cells[0]))
        for column, cell in zip(self.columns, cells, strict=True):
            if len(rows):
                rows = rows[column.take(rows).equals(cell)]
        lines: list[int] = self.starts[rows].tolist()
        return lines

    def _take(self, rows: Array) -> "Body":
        return Body([column.take(rows) for column in self.columns], self.starts[rows])


class Delimited:
    """UTF-8 text by line, counted from 0."""

    def __init__(self, data: bytes) -> None:
        self._data, codes = data, np.frombuffer(data, np.uint8)
        ends = codes == ord("\n")
        if b"\r" in data:
            ends |= (codes == ord("\r")) & ~np.append(ends[1:], False)
        ends[-1:] = True
        self._bounds = np.append(0, np.flatnonzero(ends) + 1)
        self.n_lines = len(self._bounds) - 1

    def lines(self, first: int = 0) -> Iterator[str]:
        return (self._between(line, line + 1).decode() for line in range(first, self.n_lines))

    def n_bytes(self, row: Record) -> int:
        return int(self._bounds[row.stop] - self._bounds[row.start])

    def record(self, line: int, delimiter: str) -> Record:
        return next(records(self.lines(line), delimiter, line))

    def body(self, first: int, delimiter: str, width: int) -> tuple[Body, Array]:
        """From a line on: the rows of this width, and the lines that start the others."""
        names, others = list(map(str, range(width))), []

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            others.append(row.number - 1)
            return "skip"

        data = _unpadded(self._data, int(self._bounds[first]), delimiter) or memoryview(b"\n")
        table = pyarrow.csv.read_csv(
            pyarrow.py_buffer(data),
            # Only a single thread numbers the rows that it sets aside.
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pyarrow.string())
            ),
        )
        starts = first + np.arange(table.num_rows + len(others))
        if len(starts) < self.n_lines - first:  # A cell holds a line end, or a quote is left open.
            starts = np.array([row.start for row in records(self.lines(first), delimiter, first)])
        columns = (c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns)
        return Body(list(map(Texts, columns)), np.delete(starts, others)), starts[others]

    def spliced(self, changes: Mapping[int, Mapping[int, str]], delimiter: str) -> bytes:
        """The text with new cells, by their row's line and their position, and no other change."""
        mark = re.escape(delimiter)
        cell = re.compile(f"( *(?:{_QUOTED})?+[^{mark}]*){mark}")
        pieces, done = [], 0
        for start, texts in sorted(changes.items()):
            stop, row = start + 1, self._between(start, start + 1).decode()
            if has_quotes := '"' in row:
                stop = next(records(self.lines(start), delimiter, start, strict=False)).stop
                row = self._between(start, stop).decode()
            bare = row.rstrip("\r\n")
            is_plain = not has_quotes and delimiter != " "
            cells = bare.split(delimiter) if is_plain else cell.findall(bare + delimiter)
            cells += [""] * (max(texts) + 1 - len(cells))
            for position, text in texts.items():
                old = cells[position].lstrip(" ")
                spaces = cells[position].removesuffix(old)
                cells[position] = spaces + quoted(text, delimiter, old.startswith('"'))
            row = delimiter.join(cells) + row[len(bare) :]
            pieces += [self._between(done, start), row.encode()]
            done = stop
        return b"".join([*pieces, self._between(done, self.n_lines)])

    def _between(self, start: int, stop: int) -> bytes:
        return self._data[self._bounds[start] : self._bounds[stop]]


def records(
    lines: Iterable[str], delimiter: str, first: int = 0, strict: bool = True
) -> Iterator[Record]:
    """The rows in lines numbered from `first`."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    start = first
    try:
        for cells in reader:
            yield Record(start, first + reader.line_num, cells)
            start = first + reader.line_num
    except csv.Error as error:
        hint = "check its quotes, and double any that are part of a cell"
        raise RowError(start, f"{error}; {hint}") from None


def _unpadded(data: bytes, start: int, delimiter: str) -> memoryview:
    """Without spaces at the start of cells, where pyarrow would miss a quote or count columns."""
    signs = [b' "'] * (b'"' in data) + [b"  ", b"\n ", b"\r "] * (delimiter == " ")
    if not (data.startswith(b" ") or any(sign in data for sign in signs)):
        return memoryview(data)[start:]
    padded = rf"(?<![^{re.escape(delimiter)}\r\n])(?: *({_QUOTED})| ++(?=[^\r\n]))"
    return memoryview(re.sub(padded.encode(), rb"\1", data[start:]))
