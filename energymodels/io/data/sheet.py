"""Delimited text, read with the `csv` module and written back with only its gaps changed."""

import csv
import itertools
import re
from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import IO

import numpy as np

from energymodels.io.contents import FormatError, PathLike, read_text
from energymodels.io.data import outline
from energymodels.io.data.column import Column
from energymodels.io.data.form import Form
from energymodels.io.data.kinds import CellError, Choice
from energymodels.io.data.labels import MISSING, as_text, guarded, is_formula, tidied
from energymodels.io.data.matching import encode
from energymodels.io.data.numerals import MARKS, Style, fits, is_number
from energymodels.io.data.outline import Record
from energymodels.io.data.source import Options
from energymodels.io.data.spelling import quoted, spell
from energymodels.io.data.table import Gaps, Table
from energymodels.model.model import Model
from energymodels.numerics.checks import listing

__all__ = ["Sheet"]

_MOST_COLUMNS = 10**6
# Cells coded at a time, and the most distinct cells that a column is searched for repeats of.
_CHUNK, _MANY = 2**12, 2**14


class Sheet(Table):
    def __init__(self, path: PathLike, options: Options) -> None:
        self.name, self._options = str(path), options
        self._file = read_text(path, options.encoding)
        self._lines = re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", self._file.text)
        self._file = self._file._replace(text="")
        self._delimiter = options.delimiter or outline.find_delimiter(self._lines)
        # The first line of each row of data, and the lines that hold something else.
        self._starts, self._skipped = array("q"), list[int]()
        try:
            rows = self._read_header(outline.records(self._lines, self._delimiter))
            cells, codes = _code(self._data_rows(rows), len(self._names))
        except csv.Error as error:
            cause, line = error.args
            hint = "check its quotes, and double any that are part of a cell"
            raise FormatError(f"{path}, line {line}: {cause}; {hint}") from None
        # By position, a cell such as 1.234 whose mark only custom decided.
        self._guessed: dict[int, str] = {}
        marks = self._decimal_marks(cells)
        self._mark = options.decimal or MARKS[marks.count(",") > marks.count(".")]
        columns = zip(self._names, cells, codes, marks, strict=True)
        super().__init__(
            self.name,
            [
                Column.from_text(
                    name, texts, np.asarray(numbers), mark or self._mark, options.missing
                )
                for name, texts, numbers, mark in columns
            ],
        )
        self._remark()

    def where(self, row: int) -> str:
        return f"line {self._starts[row] + 1}"

    def form(self, model: Model) -> Form:
        return replace(
            super().form(model),
            delimiter=self._delimiter,
            n_unnamed=0 if self._header else self._n_used,
            marked=bool(self._file.mark) or self._file.encoding != "utf-8",
            missing=None if self._options.missing is None else list(self._options.missing),
        )

    def check_against(self, model: Model, form: Form) -> None:
        if form.n_unnamed and not self._header and self._n_used > form.n_unnamed:
            raise self.error(
                f"there are {self._n_used:,} columns with no names, and the model was trained on "
                f"{form.n_unnamed:,}; give both files the same columns"
            )
        for _, _, name, position in self.places(model, True):
            if position in self._guessed and form.styles.get(name, Style()).mark != ".":
                raise self._ambiguous(position)
        super().check_against(model, form)

    def write_filled(self, file: IO[bytes], gaps: Sequence[Gaps]) -> None:
        changes: defaultdict[int, dict[int, str]] = defaultdict(dict)
        added = itertools.count(len(self.columns))
        for gap in gaps:
            position = next(added) if gap.place.position is None else gap.place.position
            if gap.place.position is None and self._header:
                changes[self._header.start][position] = guarded(as_text(gap.place.name))
            for row, text in zip(gap.rows.tolist(), self._spell(gap), strict=True):
                changes[self._starts[row]][position] = text
        lines = list(self._lines)
        for start, texts in changes.items():
            self._splice(lines, start, texts)
        file.write(self._file._replace(text="".join(lines)).encoded())
        cells = (c.cells[code].strip() for c in self.columns for code in c.words)
        if formulas := [cell for cell in cells if cell.startswith("=") and is_formula(cell)]:
            self.remarks.append(f"copied formulas as they were, such as {formulas[0]!r:.60}")

    @property
    def _n_used(self) -> int:
        """A delimiter at the end of each row makes no column."""
        return len(self.columns) - (self.columns[-1].cells == [""])

    def _choose(self, column: Column, kind: str | None) -> Choice:
        choice = super()._choose(column, kind)
        states = dict(choice.options).get("states", ())
        are_codes = states and all(re.fullmatch("[A-Z]{2}", as_text(state)) for state in states)
        if (
            are_codes
            and self._options.missing is None
            and "NA" in column.cells
            and not any("NA" in other.cells for other in self.columns if len(other.levels))
        ):
            raise CellError(
                [column.cells.index("NA")],
                f"which may be missing, or a code like {states[0]!r}; set the 'missing' "
                "option to NA, or to nothing",
            )
        return choice

    def _read_header(self, rows: Iterator[Record]) -> Iterator[Record]:
        """Take the names from the top of the file, and give the rows below them."""
        if not (sample := list(itertools.islice(rows, outline.N_SAMPLED))):
            raise self.error("the file is empty")
        start, has_header = outline.find_start(sample, self._options.header)
        self._skipped += [row.start for row in sample[:start]]
        first, *below = sample[start:]
        if len(first.cells) > _MOST_COLUMNS:
            raise self.error(f"the table exceeds the limit of {_MOST_COLUMNS:,} columns")
        self._header = first if has_header else None
        self._names: Sequence[Hashable] = range(len(first.cells))
        if not has_header:
            return itertools.chain([first], below, rows)
        self._names = [tidied(cell) for cell in first.cells]
        if below and outline.is_units_row(below[0].cells, [row.cells for row in below[1:]]):
            self._skipped.append(below.pop(0).start)
        return itertools.chain(below, rows)

    def _data_rows(self, rows: Iterable[Record]) -> Iterator[list[str]]:
        width, names = len(self._names), self._header and self._header.cells
        names = None if names and all(map(is_number, filter(None, names))) else names
        # A delimiter at the end of the header makes a last column that rows need not have.
        least = max((i + 1 for i, name in enumerate(self._names) if name != ""), default=1)
        # Rows that are data if more follows, and otherwise totals and footnotes.
        doubtful: list[Record] = []
        end = 0
        for row in rows:
            gap, cells, end = range(end or row.start, row.start), row.cells, row.stop
            if follows_gap := bool(gap):  # Empty cells may be a spacer, or a row with no values.
                self._skipped += [line for line in gap if self._delimiter in self._lines[line]]
            if cells == names or (len(cells) != width and outline.is_comment(cells)):
                self._skipped.append(row.start)
            elif width > 1 and outline.is_footer(cells, follows_gap or bool(doubtful)):
                doubtful.append(row)
            else:
                for start, _, cells in [*doubtful, row]:
                    if len(cells) != width:
                        cells = self._resized(start, cells, least)
                    self._starts.append(start)
                    yield cells
                doubtful = []
        self._skipped += [row.start for row in doubtful]

    def _resized(self, start: int, cells: list[str], least: int) -> list[str]:
        width = len(self._names)
        if len(cells) >= least and not outline.n_filled(cells[width:]):
            return (cells + [""] * width)[:width]
        if self._header is None:
            expected = f"the first row has {width}"
        else:
            expected = f"line {self._header.start + 1}, taken for the header, has {least}"
        raise FormatError(
            f"{self.name}, line {start + 1}: the row has {len(cells)} cells, but {expected}; "
            f"give every row the same cells, and quote any that holds {self._delimiter!r}"
        )

    def _decimal_marks(self, columns: Sequence[list[str]]) -> list[str]:
        """Each column's mark, or "" if it has none. 1,234 is read as other columns suggest."""
        found = [_marks_that_fit(cells) for cells in columns]
        certain = {marks for marks, _ in found if len(marks) == 1}
        usual = self._options.decimal or ("".join(certain) if len(certain) == 1 else "")
        for position, (marks, example) in enumerate(found):
            if marks == MARKS and not usual:
                self._guessed[position] = example
                if not (self._delimiter == "," or (self._delimiter != ";" and "." in example)):
                    raise self._ambiguous(position)
        return [(usual or ".") if marks == MARKS else marks for marks, _ in found]

    def _ambiguous(self, position: int) -> FormatError:
        return self.error(
            f"column {self._names[position]!r} holds {self._guessed[position]!r}, whose mark may "
            "part decimals or thousands; set the 'decimal' option to '.' or ','"
        )

    def _remark(self) -> None:
        read = [f"{self._file.encoding} text"] * (not self._file.encoding.startswith("utf"))
        read += ["decimal commas"] * (self._mark == ",") + ["no header"] * (not self._header)
        if read:
            self.remarks.append(f"read as having {' and '.join(read)}")
        if self._skipped:
            lines = listing(start + 1 for start in sorted(self._skipped))
            self.remarks.append(f"not read as data: line{'s' * (len(self._skipped) > 1)} {lines}")

    def _spell(self, gaps: Gaps) -> list[str]:
        """New cells, with each state spelt as the column most often spells it."""
        group, position, usual = gaps.place.group, gaps.place.position, {}
        style = gaps.style
        if position is None or not len(self.columns[position].levels):
            style = style._replace(mark=self._mark, thousands="")
        if position is not None and group.n_states:
            column = self.columns[position]
            x = encode(column, group)[0]
            for code in np.argsort(column.counts, kind="stable"):
                cell = column.cells[code].strip()
                usual[x[code]] = guarded(cell) if np.isnan(column.numbers[code]) else cell
        texts = spell(group, gaps.values, style)
        return [usual.get(x, text) for x, text in zip(gaps.values.tolist(), texts, strict=True)]

    def _splice(self, lines: list[str], start: int, texts: dict[int, str]) -> None:
        """Change some cells of the row that starts on a line, and no other character."""
        rest = (self._lines[number] for number in range(start, len(self._lines)))
        stop = start + next(outline.records(rest, self._delimiter)).stop
        row, delimiter = "".join(self._lines[start:stop]), re.escape(self._delimiter)
        body = row.rstrip("\r\n")
        cell = rf'( *)("(?:[^"]|"")*"|[^{delimiter}]*)(?:{delimiter}|\Z)'
        fields = re.findall(cell, body + self._delimiter)[:-1]
        fields += [("", "")] * (max(texts) + 1 - len(fields))
        for position, text in texts.items():
            spaces, old = fields[position]
            fields[position] = (spaces, quoted(text, self._delimiter, old.startswith('"')))
        lines[start:stop] = [""] * (stop - start)
        lines[start] = self._delimiter.join(map("".join, fields)) + row[len(body) :]


def _code(rows: Iterator[list[str]], width: int) -> tuple[list[list[str]], list["array[int]"]]:
    """Each column's cells, and the position among them of each row's.

    A column's cells are distinct until there are many, when looking for repeats stops paying.
    """
    later: list[list[str]] = [[] for _ in range(width)]
    codes = [array("i") for _ in range(width)]
    seen = [defaultdict[str, int](itertools.count().__next__) for _ in range(width)]
    while chunk := list(itertools.islice(rows, max(_CHUNK // width, 64))):
        for index, texts in enumerate(zip(*chunk, strict=True)):
            if len(seen[index]) > _MANY:
                later[index] += texts
            else:
                codes[index].extend(map(seen[index].__getitem__, texts))
    for first, rest, numbers in zip(seen, later, codes, strict=True):
        numbers.extend(range(len(first), len(first) + len(rest)))
    return [[*first, *rest] for first, rest in zip(seen, later, strict=True)], codes


def _marks_that_fit(cells: list[str]) -> tuple[str, str]:
    """The decimal marks that make most of a column's marked cells numbers, and one such cell."""
    marked = (cell for cell in cells if ("." in cell or "," in cell) and cell not in MISSING)
    sample = list(itertools.islice(marked, 200))
    counts = {mark: sum(fits(cell, mark) for cell in sample) for mark in MARKS}
    if 2 * max(counts.values()) <= len(sample):
        return "", ""
    return "".join(mark for mark in MARKS if counts[mark] == max(counts.values())), sample[0]
