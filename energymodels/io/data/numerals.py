"""Numbers as people write them in tables: 1,234.5, 1 234,5, $12 or 39 mm."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from energymodels.numerics.arrays import Array

__all__ = ["MARKS", "Style", "decimals_of", "fits", "is_number", "read_numbers"]

MARKS = ".,"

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

    def rounded(self, values: Array) -> Array:
        """Values that the column could hold."""
        values = values if self.signed else np.maximum(values, 0)
        return values if self.decimals is None else np.round(values, self.decimals) + 0.0

    def texts(self, values: Iterable[float]) -> list[str]:
        form = ".7g" if self.decimals is None else f"{'_' * bool(self.thousands)}.{self.decimals}f"
        # One text for all, since a million replacements cost more than the formatting does.
        text = "\n".join(map(f"{{:{form}}}".format, values))
        lines = text.replace(".", self.mark).replace("_", self.thousands).splitlines()
        if not self.unit:
            return lines
        return [
            "-" * line.startswith("-") + self.prefix + line.removeprefix("-") + self.suffix
            for line in lines
        ]


def fits(cell: str, mark: str) -> bool:
    """Whether a cell is a number under this decimal mark."""
    return bool(_match(cell, mark))


def is_number(cell: str) -> bool:
    return any(fits(cell, mark) for mark in MARKS)


def read_numbers(cells: Sequence[str], mark: str) -> tuple[Array, Style]:
    """Each cell's number, or NaN. A number with a unit other than the usual one counts as text."""
    other, values, thousands, units = MARKS.replace(mark, ""), list[float](), "", {}
    for cell in cells:
        try:
            if other in cell or "_" in cell:
                raise ValueError
            value = float(cell.replace(mark, "."))
        except ValueError:
            value = math.nan
            if found := _match(cell, mark):
                sign, prefix, minus, whole, separator, fraction, exponent, suffix = found.groups("")
                value = float(f"{whole.replace(separator, '')}.{fraction}{exponent}")
                value = -value if "-" in (sign, minus) else value
                thousands, units[len(values)] = separator or thousands, (prefix, suffix)
        values.append(value)
    numbers, counts = np.array(values), Counter(units.values())
    numbers[np.isinf(numbers)] = np.nan
    counts["", ""] += int(np.isfinite(numbers).sum()) - len(units)
    style = Style(mark, thousands, *counts.most_common(1)[0][0])
    alike = {unit for unit in counts if "".join(map(str.strip, unit)) in ("", style.unit)}
    numbers[[index for index, unit in units.items() if unit not in alike]] = np.nan
    return numbers, style


def decimals_of(numbers: Array) -> int | None:
    """The fewest decimals that hold all these numbers, up to 9."""
    numbers = numbers[np.abs(numbers) < 1e15]
    for decimals in range(10):
        if (np.abs(np.round(numbers, decimals) - numbers) <= 1e-14 * np.abs(numbers)).all():
            return decimals
    return None


def _match(cell: str, mark: str) -> re.Match[str] | None:
    return _NUMERALS[mark].fullmatch((cell if cell.isascii() else cell.translate(_PLAIN)).strip())
