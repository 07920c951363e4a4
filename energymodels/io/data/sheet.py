"""Delimited text as a table, written back with only its gaps changed."""

import itertools
import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import IO

import numpy as np

from energymodels.io.contents import FormatError, PathLike, read_text
from energymodels.io.data import outline
from energymodels.io.data.column import CellError, Column
from energymodels.io.data.delimited import Body, Delimited, Record, RowError
from energymodels.io.data.form import Form
from energymodels.io.data.kinds import Choice
from energymodels.io.data.labels import as_text, guarded, is_formula, tidied
from energymodels.io.data.matching import encode
from energymodels.io.data.numerals import MARKS, Style, is_number, marks_of
from energymodels.io.data.source import Options
from energymodels.io.data.spelling import spell
from energymodels.io.data.summaries import find_summaries
from energymodels.io.data.table import Gaps, Table
from energymodels.io.data.texts import Texts
from energymodels.model.model import Model
from energymodels.numerics.checks import listing

__all__ = ["Sheet"]

_MOST_COLUMNS = 10**6


class Sheet(Table):
    def __init__(self, path: PathLike, options: Options) -> None:
        self.name, self._options = str(path), options
        self._file = read_text(path, options.encoding)
        self._text = Delimited(self._file.data)
        self._delimiter = options.delimiter or outline.find_delimiter(self._text)
        # The lines that hold something other than data.
        self._skipped: list[int] = []
        try:
            body = self._read_body(self._read_header())
        except RowError as error:
            line, cause = error.args
            raise FormatError(f"{path}, line {line + 1}: {cause}") from None
        self._starts = body.starts
        coded = [column.coded() for column in body.columns]
        # By position, a cell such as 1.234 whose mark only custom decided.
        self._guessed: dict[int, str] = {}
        marks = self._decimal_marks([cells for cells, _ in coded])
        self._mark = options.decimal or MARKS[marks.count(",") > marks.count(".")]
        columns = [
            Column.from_text(name, cells, codes, mark or self._mark, options.missing)
            for name, (cells, codes), mark in zip(self._names, coded, marks, strict=True)
        ]
        super().__init__(self.name, columns)
        self._remark()

    def where(self, row: int) -> str:
        return f"line {self._starts[row] + 1}"

    def form(self, model: Model) -> Form:
        return replace(
            super().form(model),
            delimiter=self._delimiter,
            n_unnamed=0 if self._header else self._n_used,
            marked=self._file.is_marked or self._file.encoding != "utf-8",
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
            for line, text in zip(self._starts[gap.rows].tolist(), self._spell(gap), strict=True):
                changes[line][position] = text
        file.write(self._file._replace(data=self._text.spliced(changes, self._delimiter)).encoded())
        cells = (
            cell.strip() for column in self.columns if len(column.words) for cell in column.cells
        )
        if formulas := [cell for cell in cells if cell.startswith("=") and is_formula(cell)]:
            self.remarks.append(f"copied formulas as they were, such as {formulas[0]!r:.60}")

    @property
    def _n_used(self) -> int:
        """A delimiter at the end of each row makes no column."""
        return len(self.columns) - (self.columns[-1].cells[:2] == [""])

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

    def _read_header(self) -> int:
        """Take the names from the top of the file, and give the first line below them."""
        if not (sample := outline.first_rows(self._text, self._delimiter)):
            raise self.error("the file is empty")
        start, has_header = outline.find_start(sample, self._options.header)
        self._skipped += [row.start for row in sample[:start]]
        first, *below = sample[start:]
        if len(first.cells) > _MOST_COLUMNS:
            raise self.error(f"the table exceeds the limit of {_MOST_COLUMNS:,} columns")
        self._header = first if has_header else None
        self._names: Sequence[Hashable] = range(len(first.cells))
        if not has_header:
            return first.start
        self._names = [tidied(cell) for cell in first.cells]
        if below and outline.is_units_row(below[0].cells, [row.cells for row in below[1:]]):
            self._skipped.append(below[0].start)
            return below[0].stop
        return first.stop

    def _read_body(self, first: int) -> Body:
        """The rows of data from a line on."""
        text, delimiter, width = self._text, self._delimiter, len(self._names)
        if first == text.n_lines:
            raise self.error("there are no rows of data")
        body, odd_lines = text.body(first, delimiter, width)

        def row_at(line: int) -> Record:
            return text.record(int(line), delimiter)

        row_at(max([*body.starts[-1:], *odd_lines[-1:]]))  # pyarrow lets a last quote stay open.
        blank, others = body.lines_of([""] * width), list[int]()
        if self._header and not all(map(is_number, filter(None, self._header.cells))):
            others += body.lines_of(self._header.cells)
        # A delimiter at the end of the header makes a last column that rows need not have.
        least = max((i + 1 for i, name in enumerate(self._names) if name != ""), default=1)
        resized, misfits = {}, set[int]()
        for row in map(row_at, odd_lines):
            if row.is_blank or outline.is_comment(row.cells):
                (blank if row.is_blank else others).append(row.start)
            elif len(row.cells) >= least and not outline.n_filled(row.cells[width:]):
                resized[row.start] = (row.cells + [""] * width)[:width]
            else:
                misfits.add(row.start)
        body = body.without(blank + others).with_rows(resized)
        if width > 1:
            lines = np.sort(np.append(body.starts, np.fromiter(misfits, int)))
            summaries = find_summaries(body, lines, row_at)
            body, others = body.without(summaries), others + summaries
        if misfits := misfits.difference(others):
            raise self._misfit(row_at(min(misfits)), least)
        # Empty cells may be a spacer, or a row with no values.
        end = body.starts.max(initial=0)
        self._skipped += others + [n for n in blank if n < end and delimiter in next(text.lines(n))]
        return body

    def _misfit(self, row: Record, least: int) -> RowError:
        if self._header is None:
            expected = f"the first row has {least}"
        else:
            expected = f"line {self._header.start + 1}, taken for the header, has {least}"
        return RowError(
            row.start,
            f"the row has {len(row.cells)} cells, but {expected}; give every row the same cells, "
            f"and quote any that holds {self._delimiter!r}",
        )

    def _decimal_marks(self, columns: Sequence[Texts]) -> list[str]:
        """Each column's mark, or "" if it has none. 1,234 is read as other columns suggest."""
        found = list(map(marks_of, columns))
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
