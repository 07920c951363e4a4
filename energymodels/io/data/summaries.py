"""Rows of delimited text that speak of the data: totals, averages and footnotes."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from energymodels.io.data.delimited import Body, Record, RowError
from energymodels.io.data.labels import folded, is_gap, tidied
from energymodels.io.data.numerals import decimals_of, is_number, marks_of, number_in, read_numbers
from energymodels.numerics.arrays import Array

__all__ = ["find_summaries"]

_STATISTICS: dict[str, Callable[[Array], Any]] = {
    r"(?:grand |sub-?)?totals?|sums?|summe|gesamt|totale|totaal|suma|итого|合[計计]|总计": np.sum,
    r"averages?|avg|means?|mittelwert|durchschnitt|moyenne|promedio|среднее|平均值?": np.mean,
    r"median": np.median,
    r"st(?:andard|d)?[ .]*dev(?:iation)?|std": lambda x: np.std(x, ddof=len(x) > 1),
    r"min(?:imum)?": np.min,
    r"max(?:imum)?": np.max,
    r"count": len,
}
_NAMES = re.compile(rf"\b(?:({')|('.join(_STATISTICS)}))\b")
# Wide tables are judged by their first columns.
_MOST_COLUMNS = 50
_MOST_AT_END = 50
# Over fewer rows than this, a number may be the others' sum by chance.
_LEAST_ABOVE = 5
# The chance of such a match below which an unlabelled row is in doubt, and is surely a summary.
_DOUBTFUL, _SURE = 1e-3, 1e-6


class _Label(NamedTuple):
    position: int
    statistic: Callable[[Array], Any]
    # Whether the label says no more than the statistic's name.
    is_bare: bool


def find_summaries(body: Body, lines: Array, row_at: Callable[[int], Record]) -> list[int]:
    """The lines that start such rows: any at the end, and the subtotals that lead there."""
    tail, end = list[Record](), None
    for row in map(row_at, lines[::-1][:_MOST_AT_END]):
        is_last = all(_is_note(other.cells) for other in tail)
        if not (_is_note(row.cells) or _label(row.cells) or (is_last and _has_no_text(row))):
            end = row.stop
            break
        tail.insert(0, row)
    labels = (_label(row.cells) for row in tail if len(row.cells) == len(body.columns))
    label = next(filter(None, labels), None)
    subtotals = _subtotals(body, label.position, tail[0].start, row_at) if label else []
    body, footer = body.without(subtotals), list[int]()
    is_alone = sum(not _is_note(row.cells) for row in tail if _label(row.cells)) < 2
    for row in tail:
        if _is_note(row.cells):
            # With empty cells after it, a note looks like a row whose other values are missing.
            is_footer = len(row.cells) == 1 or bool(footer) or end not in (None, row.start)
        else:
            stop = body.starts.searchsorted(footer[0] if footer else row.start)
            start = body.starts.searchsorted(subtotals[-1] if subtotals else 0)
            is_footer = _is_summary(row, body, np.arange(start, stop), np.arange(stop), is_alone)
        footer, end = [*footer, row.start] if is_footer else [], row.stop
    return subtotals + footer


def _subtotals(body: Body, position: int, stop: int, row_at: Callable[[int], Record]) -> list[int]:
    """The labelled rows before a line, if every one sums up the run of rows above it."""
    cells, codes = body.columns[position].coded()
    is_labelled = np.array([_label([cell]) is not None for cell in cells], bool)[codes]
    found, run, start = np.flatnonzero(is_labelled & (body.starts < stop)), np.arange(0), 0
    for index in found.tolist():
        run, start = np.arange(start, index) if index > start else run, index + 1
        row = row_at(body.starts[index])
        if not ((label := _label(row.cells)) and _sums_up(row, label, body, run)):
            return []
    lines: list[int] = body.starts[found].tolist()
    return lines


def _is_note(cells: Sequence[str]) -> bool:
    # One word alone may be all that is left of a truncated row.
    is_sentence = len(cells[0].split()) > 1 and not is_number(cells[0])
    return is_sentence and not any(map(str.strip, cells[1:]))


def _words(cells: Sequence[str]) -> list[int]:
    return [
        i for i, cell in enumerate(cells[:_MOST_COLUMNS]) if not (is_gap(cell) or is_number(cell))
    ]


def _has_no_text(row: Record) -> bool:
    """Whether a row has just a label and numbers, or numbers after an empty first cell."""
    return len(_words(row.cells)) == 1 or not (_words(row.cells) or row.cells[0].strip())


def _label(cells: Sequence[str]) -> _Label | None:
    """A row's only words, if they name a statistic."""
    if len(words := _words(cells)) == 1:
        text = folded(tidied(cells[words[0]])).strip(":*= ")
        if found := _NAMES.search(text):
            statistic = list(_STATISTICS.values())[found.groups().index(found[0])]
            return _Label(words[0], statistic, found[0] == text)
    return None


def _is_summary(row: Record, body: Body, last_run: Array, above: Array, is_alone: bool) -> bool:
    """A label alone proves little, since "Average" may be a rating and "Max" a name."""
    label = _label(row.cells)
    if len(row.cells) != len(body.columns):
        return label is not None
    if label is None:
        chance = _chance(_numbers(row, body, above)) if len(above) >= _LEAST_ABOVE else 1
        if _SURE <= chance < _DOUBTFUL:
            raise _doubt(row, "the row's numbers are the sums or means of those above")
        return chance < _SURE
    text, others = row.cells[label.position], np.flatnonzero(body.starts != row.start)
    if folded(tidied(text)) in map(
        folded, map(str.strip, body.columns[label.position].take(others))
    ):
        return False
    if any(_sums_up(row, label, body, rows) for rows in (above, last_run)):
        if is_alone and label.statistic in (np.min, np.max):  # Someone's values may be extreme.
            raise _doubt(row, f"{text.strip()!r} may be a name, or sum up the rows above")
        return True
    if label.is_bare and label.statistic in (np.mean, np.median) and any(map(is_number, row.cells)):
        found = f"the row is labelled {text.strip()!r}, but its numbers are not those of the rows"
        raise _doubt(row, f"{found} above")
    return label.is_bare and label.statistic is np.sum


def _doubt(row: Record, cause: str) -> RowError:
    return RowError(
        row.start, f"{cause}; remove it if it sums them up, or move it up if it is data"
    )


def _sums_up(row: Record, label: _Label, body: Body, rows: Array) -> bool:
    """Whether most of a row's numbers are the statistic of these rows."""
    pairs = _numbers(row, body, rows)
    agrees = [_agrees(x, label.statistic(above), 0.01 * above.std()) for x, above in pairs]
    return 2 * sum(agrees) > len(agrees)


def _numbers(row: Record, body: Body, rows: Array) -> Iterator[tuple[float, Array]]:
    """Each of a row's numbers, with those of these rows."""
    for cell, column in zip(row.cells[:_MOST_COLUMNS], body.columns, strict=False):
        if is_number(cell):
            cells, codes = column.take(rows).coded()
            mark = (marks_of(cells)[0] or ".")[0]
            above, x = read_numbers(cells, mark).values[codes], number_in(cell, mark)
            if len(above := above[~np.isnan(above)]):
                # Above whole numbers, 82,212 may be their sum and 3,5 their mean.
                readings = np.array([x, number_in(cell, ",")])
                errors = np.abs(readings[:, None] - [above.sum(), above.mean()]).min(axis=1)
                yield float(readings[np.argsort(errors)[0]]), above


def _chance(pairs: Iterator[tuple[float, Array]]) -> float:
    """Roughly how often a row of data would match each column's sum or mean this closely."""
    chance = 1.0
    for x, above in pairs:
        if _agrees(x, above.sum()):
            # A value within the column's range is no surprise, and one far outside it is.
            excess = abs(x) / (np.abs(above).max() or np.inf)
            chance *= min(max(_step(x), _step(above)) / abs(x) / excess, 1) if excess > 1 else 1
        elif _agrees(x, above.mean()):
            is_finer = _step(x) < _step(above)  # It has decimals that the column lacks.
            if x not in above and above.std():
                chance *= min(_step(x) / above.std() * 0.1**is_finer, 1)
        else:
            return 1.0
    return chance


def _step(numbers: Array | float) -> float:
    """What the last digit of these numbers is worth, or 0 if they are not rounded."""
    decimals = decimals_of(np.atleast_1d(numbers))
    return 0.0 if decimals is None else 10.0**-decimals


def _agrees(x: float, statistic: float, slack: float = 0.0) -> bool:
    """To the digits that x is written with."""
    return bool(abs(x - statistic) <= 0.51 * _step(x) + 1e-9 * abs(x) + slack)
