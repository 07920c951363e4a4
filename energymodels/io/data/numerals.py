"""Numbers as people write them in tables: 1,234.5, 1 234,5, $12 or 39 mm."""

import contextlib
import itertools
import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from energymodels.numerics.arrays import Array

if TYPE_CHECKING:
    from energymodels.io.data.texts import Texts

__all__ = [
    "MARKS",
    "Numbers",
    "Style",
    "decimals_of",
    "fits",
    "is_number",
    "marks_of",
    "number_in",
    "read_numbers",
]

MARKS = ".,"
# Cells with a mark that a column is judged by.
_MOST_JUDGED = 200

# Wide forms, typographic minus signs and no-break spaces. NFKC would also turn 10² into 102.
_PLAIN = {0xFEE0 + code: code for code in range(0x21, 0x7F)} | str.maketrans(
    "−–\xa0\u202f\u2009", "--   "
)
_NUMERAL = r"""
    (?P<sign>[-+]?) (?P<prefix>(?:[$€£¥₹][ ]?)?) (?P<minus>-?) (?=MARK?\d)
    (?P<whole> \d* | [1-9]\d{0,2} (?P<thousands>[OTHER '’]) \d{3} (?:(?P=thousands)\d{3})* )
    (?:MARK (?P<fraction>\d*))? (?P<exponent>(?:[eE][-+]?\d+)?)
    (?P<suffix> (?: [ ]?[%‰°℃$€£¥₹][CF]? | (?:[ ][^\W\d]|[a-zµ])[^\W\d]{0,7}(?:/\w{1,4})? )? )
"""
_NUMERALS = {
    mark: re.compile(_NUMERAL.replace("MARK", f"[{mark}]").replace("OTHER", other), re.VERBOSE)
    for mark, other in zip(MARKS, reversed(MARKS), strict=True)
}


class Style(NamedTuple):
    """How a column writes its numbers. `decimals` is None if they are not rounded."""

    mark: str = "."
    thousands: str = ""
    prefix: str = ""
    suffix: str = ""
    decimals: int | None = None
    signed: bool = True

    @property
    def unit(self) -> str:
        return self.prefix.strip() + self.suffix.strip()

    @property
    def is_percentage(self) -> bool:
        return self.unit in ("%", "‰")

    def rounded(self, values: Array) -> Array:
        """Values that the column could hold."""
        values = values if self.signed else np.maximum(values, 0)
        return values if self.decimals is None else np.round(values, self.decimals) + 0.0

    def texts(self, values: Sequence[float]) -> list[str]:
        # One text for all, since a million calls cost more than the formatting does.
        if self.decimals is not None and self.thousands:
            text = (f"{{:_.{self.decimals}f}}\n" * len(values)).format(*values)
        else:
            form = "%.7g\n" if self.decimals is None else f"%.{self.decimals}f\n"
            text = form * len(values) % tuple(values)
        lines = text.replace(".", self.mark).replace("_", self.thousands).splitlines()
        if not self.unit:
            return lines
        return [
            "-" * line.startswith("-") + self.prefix + line.removeprefix("-") + self.suffix
            for line in lines
        ]


class Numbers(NamedTuple):
    """Each cell's number or NaN, and how they are written."""

    values: Array
    style: Style
    # Cells with a percent sign beside others with none: the fewer of the two kinds.
    doubtful: Array


def fits(cell: str, mark: str) -> bool:
    """Whether a cell is a number under this decimal mark."""
    return bool(_match(cell, mark))


def is_number(cell: str) -> bool:
    return any(fits(cell, mark) for mark in MARKS)


def number_in(cell: str, mark: str) -> float:
    return _value(found) if (found := _match(cell, mark)) else math.nan


def marks_of(cells: "Texts") -> tuple[str, str]:
    """The decimal marks that make most of a column's marked cells numbers, and one such cell."""
    others = cells.take(np.flatnonzero(~cells.consist_of("0123456789- ")))
    sample, points, commas = [], 0, 0
    for cell in itertools.islice((c for c in others if "." in c or "," in c), _MOST_JUDGED):
        sample.append(cell)
        points, commas = points + fits(cell, "."), commas + fits(cell, ",")
        if abs(points - commas) > 2 and 2 * max(points, commas) > len(sample):
            break
    if 2 * max(points, commas) <= len(sample):
        return "", ""
    return "." * (points >= commas) + "," * (commas >= points), sample[0]


def read_numbers(cells: "Texts", mark: str) -> Numbers:
    """A number with a unit other than the usual one counts as text."""
    values, signs = np.full(len(cells), np.nan), f"{mark}eE+- "
    plain = np.flatnonzero(cells.consist_of(f"0123456789{signs}") & ~cells.consist_of(signs))
    with contextlib.suppress(ValueError):  # Dates, say, have the same characters.
        values[plain] = (cells.take(plain) if len(plain) < len(cells) else cells).as_floats(mark)
    rest, thousands, units = np.flatnonzero(np.isnan(values)), "", {}
    for index, cell in zip(rest.tolist(), cells.take(rest) if len(rest) else (), strict=True):
        if found := _match(cell, mark):
            values[index], thousands = _value(found), found["thousands"] or thousands
            if found["prefix"] or found["suffix"]:
                units[index] = found["prefix"], found["suffix"]
    values[np.isinf(values)] = np.nan
    if not units:
        return Numbers(values, Style(mark, thousands), rest[:0])
    is_bare = np.isfinite(values)
    is_bare[list(units)] = False
    counts = Counter(units.values()) + Counter({("", ""): int(is_bare.sum())})
    style = Style(mark, thousands, *counts.most_common(1)[0][0])
    styles = {unit: Style(mark, "", *unit) for unit in counts}
    percentages = np.array([i for i, unit in units.items() if styles[unit].is_percentage], np.intp)
    doubtful = min(np.flatnonzero(is_bare & (values != 0)), percentages, key=len)
    values[[i for i, unit in units.items() if styles[unit].unit != style.unit]] = np.nan
    return Numbers(values, style, doubtful)


def decimals_of(numbers: Array) -> int | None:
    """The fewest decimals that hold all these numbers, up to 9."""
    numbers = numbers[np.abs(numbers) < 1e15]
    # A few numbers rule out most choices.
    few = numbers[:: len(numbers) // 8 + 1]
    for decimals in np.flatnonzero(_are_rounded(few, 10.0 ** np.arange(10)[:, None])).tolist():
        if _are_rounded(numbers, 10.0**decimals):
            return int(decimals)
    return None


def _are_rounded(numbers: Array, scale: Array | float) -> Array:
    errors = np.abs(np.rint(numbers * scale) / scale - numbers)
    return np.asarray((errors <= 1e-14 * np.abs(numbers)).all(axis=-1))


def _value(found: re.Match[str]) -> float:
    sign, _, minus, whole, separator, fraction, exponent, _ = found.groups("")
    value = float(f"{whole.replace(separator, '')}.{fraction}{exponent}")
    return -value if "-" in (sign, minus) else value


def _match(cell: str, mark: str) -> re.Match[str] | None:
    return _NUMERALS[mark].fullmatch((cell if cell.isascii() else cell.translate(_PLAIN)).strip())
