"""One column of a table, from a text file or a data frame."""

import functools
import itertools
import numbers
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import numpy as np

from energymodels.io.data.labels import MISSING, NO_NUMBER, keys_of, tidied
from energymodels.io.data.numerals import Style, decimals_of, number_in, read_numbers
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import as_unmasked

if TYPE_CHECKING:
    from energymodels.io.data.texts import Texts

__all__ = ["CellError", "Column"]

# Numbers are searched for repeats if the first of them have few values.
_FIRST, _FEW = 1000, 256


class CellError(Exception):
    """Its arguments are the codes of some of a column's cells, and what is wrong with them."""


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
    # The codes of numbers that may be percentages or fractions.
    doubtful: Sequence[int] = ()

    @classmethod
    def from_text(
        cls,
        name: Hashable,
        cells: "Texts",
        codes: Array,
        mark: str,
        markers: Collection[str] | None,
    ) -> "Column":
        """`markers` are the texts that mean "missing", besides none at all."""
        gaps = {"", *(MISSING if markers is None else markers)}
        values, notation, doubtful = read_numbers(cells, mark)
        # Only a marker such as -999 makes it necessary to look at the numbers' cells again.
        marked = [number_in(marker, mark) for marker in markers or ()]
        suspects = np.flatnonzero(np.isnan(values) | (np.isin(values, marked) if marked else False))
        texts = [cell.strip() for cell in cells.take(suspects)] if len(suspects) else []
        missing = np.zeros(len(cells), bool)
        missing[suspects] = [text in gaps for text in texts]
        values[missing] = np.nan
        if markers is None and texts and (n_numbers := np.isfinite(values).sum()) > 1:
            # Beside a few numbers, such as 1, 2 and 3, "none" may well be an answer.
            marks = {mark for mark in NO_NUMBER if n_numbers > 10 or not mark.isalpha()}
            is_blank = np.array([text.casefold() in marks for text in texts])
            if (~is_blank & ~missing[suspects]).sum() <= n_numbers // 10:
                missing[suspects[is_blank]] = True
        doubtful = doubtful[~missing[doubtful]].tolist()
        return cls(name, cells, codes, values, missing, notation, True, doubtful)

    @classmethod
    def from_values(cls, name: Hashable, series: Any) -> "Column":
        is_plain = isinstance(series, list | tuple)
        values = np.fromiter(series, object) if is_plain else np.asarray(as_unmasked(series))
        if values.ndim != 1:
            raise ValueError(f"column {name!r} has shape {values.shape}; expected one value a row")
        cells: Any
        if values.dtype.kind in "biuf":
            cells, codes = values, np.arange(len(values))
            if len(np.unique(values[:_FIRST])) <= _FEW:
                codes = (cells := np.unique(values)).searchsorted(values)
            floats = cells.astype(np.float64)
            return cls(name, cells, codes, floats, np.isnan(floats), Style(), is_written=False)
        items = values.astype(str).tolist() if values.dtype.kind in "mM" else values.tolist()
        if not all(issubclass(kind, Hashable) for kind in set(map(type, items))):
            items = [item if isinstance(item, Hashable) else repr(item) for item in items]
        found: defaultdict[Hashable, int] = defaultdict(itertools.count().__next__)
        codes = np.fromiter(map(found.__getitem__, items), np.intp, len(items))
        cells = [None if cell != cell else cell for cell in found]
        floats = np.array([c if isinstance(c, numbers.Real | Decimal) else np.nan for c in cells])
        gaps = (None, "NaT") if values.dtype.kind in "mM" else (None,)
        missing = np.array([cell in gaps for cell in cells], bool)
        return cls(name, cells, codes, floats.astype(np.float64), missing, Style(), False)

    @functools.cached_property
    def counts(self) -> Array:
        """How many rows hold each cell; 0 for those that are missing."""
        return np.where(self.missing, 0, np.bincount(self.codes, minlength=len(self.cells)))

    @functools.cached_property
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

    @property
    def has_decimals(self) -> bool:
        return bool((self.levels != np.floor(self.levels)).any())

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

    def check_percentages(self) -> None:
        """Refuse a column in which 0.41 may be 41%, or 0.41%."""
        if self.doubtful and 2 * len(np.setdiff1d(self.words, self.doubtful)) < len(self.cells):
            raise CellError(
                self.doubtful,
                "but only some of the column's numbers are written as percentages, so that 0.41 "
                "may mean 41% or 0.41%; write them all one way",
            )

    def conflict_with(self, trained: Style) -> str:
        """Why these numbers cannot stand for those of a training column, if they cannot."""
        own, units = self.notation, (self.notation.unit, trained.unit)
        # A bare number has the model's unit, unless it may be a percentage or a fraction.
        is_doubtful = self.is_written and own.is_percentage != trained.is_percentage
        if (all(units) and own.unit != trained.unit) or (is_doubtful and self.levels.any()):
            found, expected = (unit or "plain numbers" for unit in units)
            return f"is in {found}, and the model's is in {expected}; convert it"
        return ""

    def first_row(self, codes: Any) -> int:
        """The first row that holds one of these cells."""
        return int(np.argmax(np.isin(self.codes, codes)))

    def cell(self, row: int) -> Any:
        cell = self.cells[self.codes[row]]
        return cell.item() if isinstance(cell, np.generic) else cell
