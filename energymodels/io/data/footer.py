"""The rows at the end of delimited text that are not data: footnotes, totals and averages."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from energymodels.io.data.delimited import Body, Record, RowError
from energymodels.io.data.labels import folded, is_gap, tidied
from energymodels.io.data.numerals import decimals_of, is_number, marks_of, number_in, read_numbers
from energymodels.numerics.arrays import Array

__all__ = ["find_footer"]

_STATISTICS: dict[str, Callable[[Array], Any]] = {
    r"(?:grand |sub-?)?totals?|sums?|summe|gesamt|totale|totaal|suma|итого|合[計计]|总计": np.sum,
    r"averages?|avg|means?|mittelwert|durchschnitt|moyenne|promedio|среднее|平均值?": np.mean,
    r"median": np.median,
    r"st(?:andard|d)?[ .]*dev(?:iation)?|std|sd": lambda x: np.std(x, ddof=len(x) > 1),
    r"min(?:imum)?": np.min,
    r"max(?:imum)?": np.max,
    r"count|n": len,
}
# Wide tables are judged by their first columns.
_MOST_COLUMNS = 50


def find_footer(backwards: Iterable[Record], body: Body) -> list[int]:
    """The lines that start such rows, given the rows from the last upwards."""
    tail, end = list[Record](), None
    for row in backwards:
        if row.is_blank:
            continue
        if not (_is_note(row.cells) or _statistic(row.cells) or (not tail and _is_sparse(row))):
            end = row.stop
            break
        tail.append(row)
    footer: list[int] = []
    for row in reversed(tail):
        n_above = int(body.starts.searchsorted([*footer, row.start][0]))
        if _is_note(row.cells):
            # With empty cells after it, a note looks like a row whose other values are missing.
            is_footer = len(row.cells) == 1 or bool(footer) or end not in (None, row.start)
        else:
            is_footer = _is_summary(row, body, n_above)
        footer, end = [*footer, row.start] if is_footer else [], row.stop
    return footer


def _is_note(cells: Sequence[str]) -> bool:
    # One word alone may be all that is left of a truncated row.
    is_sentence = len(cells[0].split()) > 1 and not is_number(cells[0])
    return is_sentence and not any(map(str.strip, cells[1:]))


def _words(cells: Sequence[str]) -> list[int]:
    return [
        i for i, cell in enumerate(cells[:_MOST_COLUMNS]) if not (is_gap(cell) or is_number(cell))
    ]


def _is_sparse(row: Record) -> bool:
    """Whether a row has just a label and numbers, or numbers after an empty first cell."""
    return len(_words(row.cells)) == 1 or not (_words(row.cells) or row.cells[0].strip())


def _statistic(cells: Sequence[str]) -> tuple[Callable[[Array], Any], bool] | None:
    """What a row's only label speaks of, and whether it says no more than that."""
    if len(words := _words(cells)) == 1:
        label = folded(tidied(cells[words[0]])).strip(":*= ")
        for names, statistic in _STATISTICS.items():
            if found := re.search(rf"\b(?:{names})\b", label):
                return statistic, found[0] == label
    return None


def _is_summary(row: Record, body: Body, n_above: int) -> bool:
    """A label alone proves little, since "Average" may be a rating and "Max" a name."""
    statistic, is_all = _statistic(row.cells) or (None, False)
    if len(row.cells) != len(body.columns):
        return statistic is not None
    pairs = _numbers(row, body, n_above)
    if statistic is None:
        first = next(pairs, None)
        return first is not None and _stands_out(*first) and all(_stands_out(*p) for p in pairs)
    position = _words(row.cells)[0]
    label, others = row.cells[position], body.columns[position].take(np.arange(n_above)).coded()[0]
    if folded(tidied(label)) in {folded(other.strip()) for other in others}:
        return False
    agrees = [_agrees(x, statistic(above), 0.01 * above.std()) for x, above in pairs]
    if 2 * sum(agrees) > len(agrees) or (is_all and statistic is np.sum):
        return True
    if is_all and agrees and statistic in (np.mean, np.median):
        raise RowError(
            row.start,
            f"the row is labelled {label.strip()!r}, but its numbers are not those of the rows "
            "above; remove it if it sums them up, or move it up if it is data",
        )
    return False


def _numbers(row: Record, body: Body, n_above: int) -> Iterator[tuple[float, Array]]:
    """Each of a row's numbers, with those above it."""
    for cell, column in zip(row.cells[:_MOST_COLUMNS], body.columns, strict=False):
        if is_number(cell):
            cells, codes = column.take(np.arange(n_above)).coded()
            mark = (marks_of(cells)[0] or ".")[0]
            above, x = read_numbers(cells, mark).values[codes], number_in(cell, mark)
            if len(above := above[~np.isnan(above)]):
                # Above whole numbers, 82,212 may be their sum and 3,5 their mean.
                readings = np.array([x, number_in(cell, ",")])
                errors = np.abs(readings[:, None] - [above.sum(), above.mean()]).min(axis=1)
                yield float(readings[np.argsort(errors)[0]]), above


def _stands_out(x: float, above: Array) -> bool:
    """Whether a number is the others' sum or mean, and could not be so by chance."""
    if len(above) < 5:
        return False
    if _agrees(x, above.sum()):
        return not above.min() <= x <= above.max()
    return _agrees(x, above.mean()) and (x not in above and _places(x) > min(_places(above), 3))


def _places(numbers: Array | float) -> int:
    decimals = decimals_of(np.atleast_1d(numbers))
    return 10 if decimals is None else decimals


def _agrees(x: float, statistic: float, slack: float = 0.0) -> bool:
    """To the digits that x is written with."""
    return bool(abs(x - statistic) <= 0.51 * 10.0 ** -_places(x) + 1e-12 * abs(x) + slack)
