"""One column of a table, from a text file or a data frame."""

import functools
import numbers
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from energymodels.io.data.labels import MISSING, NO_NUMBER, keys_of, tidied
from energymodels.io.data.numerals import Style, decimals_of, is_number, read_numbers
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import as_unmasked

__all__ = ["Column"]


@dataclass(eq=False)
class Column:
    """Row i holds `cells[codes[i]]`. `numbers` and `missing` have an item for each of `cells`.

    `is_written` marks the text of a file, in which one value may have several spellings.
    """

    name: Hashable
    cells: Sequence[Any]
    codes: Array
    numbers: Array
    missing: Array
    notation: Style
    is_written: bool

    @classmethod
    def from_text(
        cls,
        name: Hashable,
        cells: Sequence[str],
        codes: Array,
        mark: str,
        markers: Collection[str] | None,
    ) -> "Column":
        """`markers` are the texts that mean "missing", besides none at all."""
        gaps = {"", *(MISSING if markers is None else markers)}
        values, notation = read_numbers(cells, mark)
        # Only a marker such as -999 makes it necessary to look at the numbers' cells again.
        suspects = np.flatnonzero(np.isnan(values) | any(map(is_number, markers or ()))).tolist()
        missing = np.zeros(len(cells), bool)
        missing[suspects] = [cells[code].strip() in gaps for code in suspects]
        values[missing] = np.nan
        if markers is None and (n_numbers := np.isfinite(values).sum()) > 1:
            words = np.flatnonzero(np.isnan(values) & ~missing).tolist()
            # Beside a few numbers, such as 1, 2 and 3, "none" may well be an answer.
            marks = {mark for mark in NO_NUMBER if n_numbers > 10 or not mark.isalpha()}
            blanks = [code for code in words if cells[code].strip().casefold() in marks]
            missing[blanks] = len(words) - len(blanks) <= n_numbers // 10
        return cls(name, cells, codes, values, missing, notation, is_written=True)

    @classmethod
    def from_values(cls, name: Hashable, series: Any) -> "Column":
        is_plain = isinstance(series, list | tuple)
        values = np.fromiter(series, object) if is_plain else np.asarray(as_unmasked(series))
        if values.ndim != 1:
            raise ValueError(f"column {name!r} has shape {values.shape}; expected one value a row")
        cells: Any
        if values.dtype.kind in "biuf":
            cells, codes = np.unique(values, return_inverse=True)
            floats = cells.astype(np.float64)
            return cls(name, cells, codes, floats, np.isnan(floats), Style(), is_written=False)
        found: dict[Hashable, int] = {}
        items = values.astype(str).tolist() if values.dtype.kind in "mM" else values.tolist()
        hashable = (item if isinstance(item, Hashable) else repr(item) for item in items)
        # NaN differs from itself, and would be a new cell each time.
        keys = (None if item != item else item for item in hashable)
        codes = np.array([found.setdefault(key, len(found)) for key in keys], np.intp)
        cells = list(found)
        floats = np.array([c if isinstance(c, numbers.Real | Decimal) else np.nan for c in cells])
        gaps = (None, "NaT") if values.dtype.kind in "mM" else (None,)
        missing = np.array([cell in gaps for cell in cells], bool)
        return cls(name, cells, codes, floats.astype(np.float64), missing, Style(), False)

    @functools.cached_property
    def counts(self) -> Array:
        """How many rows hold each cell; 0 for those that are missing."""
        return np.where(self.missing, 0, np.bincount(self.codes, minlength=len(self.cells)))

    @property
    def n_known(self) -> int:
        return int(self.counts.sum())

    @functools.cached_property
    def words(self) -> Array:
        """The codes of the known cells that are not numbers."""
        return np.flatnonzero(~self.missing & ~np.isfinite(self.numbers))

    @functools.cached_property
    def levels(self) -> Array:
        """The distinct numbers, in order."""
        return np.unique(self.numbers[np.isfinite(self.numbers)])

    @functools.cached_property
    def style(self) -> Style:
        signed = not len(self.levels) or bool(self.levels[0] < 0)
        return self.notation._replace(decimals=decimals_of(self.levels), signed=signed)

    @functools.cached_property
    def labels(self) -> dict[int, Hashable]:
        """Each known cell's label by its code. Of several spellings, the most frequent stands."""
        known = np.flatnonzero(~self.missing).tolist()
        if not self.is_written:
            return {code: self.cells[code] for code in known}
        spellings = {code: tidied(self.cells[code]) for code in known}
        keys, counts = keys_of(spellings.values()), Counter[str]()
        for code, spelling in spellings.items():
            counts[spelling] += self.counts[code]
        usual = {keys[spelling]: spelling for spelling, _ in reversed(counts.most_common())}
        return {code: usual[keys[spelling]] for code, spelling in spellings.items()}

    def first_row(self, codes: Any) -> int:
        """The first row that holds one of these cells."""
        return int(np.argmax(np.isin(self.codes, codes)))

    def cell(self, row: int) -> Any:
        cell = self.cells[self.codes[row]]
        return cell.item() if isinstance(cell, np.generic) else cell
