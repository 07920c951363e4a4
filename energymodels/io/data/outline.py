"""Where a table starts in delimited text: its delimiter, its header, and the rows above it."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from energymodels.io.data.delimited import Delimited, Record, RowError, records
from energymodels.io.data.labels import MISSING, is_gap
from energymodels.io.data.numerals import is_number, number_in

__all__ = ["find_delimiter", "find_start", "first_rows", "is_comment", "is_units_row", "n_filled"]

# In order of preference: a comma may be a decimal mark, and the others are rarely anything else.
_DELIMITERS = "\t;|,"
_MOST_ABOVE = 100
# The rows that a table is judged by. Long ones stop sooner, once they outnumber any titles.
_MOST_ROWS, _LONG, _ENOUGH_LONG = 200, 1000, 20
# Wide tables are judged by their first columns.
_MOST_COLUMNS = 50


def first_rows(text: Delimited, delimiter: str, strict: bool = True) -> list[Record]:
    """Enough rows that are not blank to judge a table by."""
    sample, n_long = [], 0
    for row in records(text.lines(), delimiter, strict=strict):
        if not row.is_blank:
            sample.append(row)
            n_long += text.n_bytes(row) > _LONG
        if len(sample) == _MOST_ROWS or n_long >= max(_ENOUGH_LONG, 0.75 * len(sample)):
            break
    return sample


def find_delimiter(text: Delimited) -> str:
    """The delimiter that gives the most rows one width. `csv.Sniffer` is misled by titles."""
    scores: dict[str, int] = {}
    for delimiter in _DELIMITERS + " ":
        try:
            rows = first_rows(text, delimiter, strict=False)
            sample = [row.cells for row in rows if not is_comment(row.cells)]
        except RowError:
            continue
        widths = Counter(len(cells) for cells in sample if len(cells) > 1)
        if delimiter == " ":  # Spaces part only numbers, as `numpy.savetxt` writes them.
            cells = (cell for row in sample[1:] for cell in row[:_MOST_COLUMNS])
            if any(scores.values()) or not all(is_number(c) or is_gap(c) for c in cells):
                continue
        count = max(widths.values(), default=0)
        scores[delimiter] = count if 2 * widths.total() > len(sample) else 0
    return max(scores, key=scores.__getitem__) if any(scores.values()) else ","


def find_start(sample: Sequence[Record], header: bool | None) -> tuple[int, bool]:
    """Which of the first rows starts the table, and whether it is a header."""
    rows = [record.cells for record in sample]
    width = Counter(map(len, rows[::-1])).most_common(1)[0][0]
    candidates, first = [], 0
    for first, row in enumerate(rows[:_MOST_ABOVE]):
        is_wide, is_names = 2 * _n_named(row) > width, _is_names(row, rows[first + 1 :])
        if header and is_wide and not (is_comment(row) and len(row) != width):
            return first, True
        if is_names and header is None and (is_wide or width == 2):
            candidates.append(first)
        elif len(row) >= width and not is_comment(row) and (is_wide or not is_names):
            break
    else:
        first = 0
    # A title, or a row of headings above the names, fills fewer cells than the names do.
    start = max(candidates, key=lambda i: (_n_named(rows[i]), not is_comment(rows[i])), default=-1)
    if start < 0 or (is_comment(rows[start]) and _n_named(rows[start]) != width):
        return first, bool(header)
    return start, True


def is_units_row(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether a row under the header has words, and no numbers, above the columns of numbers."""
    if any(map(is_number, row)):
        return False
    if re.fullmatch(r"[-\s]+", "".join(row)):  # No units at all, or a rule under the names.
        return True
    words = [i for i, cell in enumerate(row[:_MOST_COLUMNS]) if not is_gap(cell)]
    known = (
        [other[i] for other in below if i < len(other) and not is_gap(other[i])] for i in words
    )
    n_units = sum(bool(cells) and all(map(is_number, cells[:-1] or cells)) for cells in known)
    return n_units >= min(2, max(len(words), 1))


def is_comment(row: Sequence[str]) -> bool:
    return row[0].startswith(("#", "```", "sep=")) and row[0] not in MISSING


def n_filled(row: Sequence[str]) -> int:
    return sum(map(bool, map(str.strip, row)))


def _n_named(row: Sequence[str]) -> int:
    """An index column often has no name."""
    return 1 + n_filled(row[1:])


def _is_names(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether more of a row's cells look like names than like the values below them."""
    if row not in below and _is_series(row, below):
        return True
    others, votes = [other for other in below if other != row], 0
    for index, cell in enumerate(row[:_MOST_COLUMNS]):
        if is_gap(cell):
            continue
        recurs = any(other[index] == cell for other in others if index < len(other))
        if recurs or (is_number(cell) and not cell.strip().isdigit()):
            votes -= 1
        elif not is_number(cell):
            votes += 1
    return votes > 0


def _is_series(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether a row counts evenly, as years, wavelengths and pandas' default names do."""

    def counts(cells: Sequence[str]) -> bool:
        steps = np.diff([number_in(c, ".") for c in cells[not is_number(cells[0]) : _MOST_COLUMNS]])
        return len(steps) > 1 and steps[0] != 0 and np.allclose(steps, steps[0], atol=0)

    if not counts(row) or (below and counts(below[0])):
        return False
    is_new = not any(a == b for other in below for a, b in zip(row, other, strict=False))
    return is_new or list(filter(None, row))[:2] == ["0", "1"]
