"""Which kind of unit suits a column, and which columns are not worth modelling."""

import re
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from energymodels.io.data.column import CellError, Column
from energymodels.io.data.labels import as_text
from energymodels.io.data.numerals import is_number
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import listing, unknown_name
from energymodels.registry import UNITS
from energymodels.units import Group

__all__ = [
    "Choice",
    "choose",
    "gather",
    "options_for",
    "required_options",
    "unused_name",
]

MOST_STATES = 256
# Numbers with this few values, each seen this often on average, are categories.
_FEW_VALUES, _REPEATS = 10, 5
# Past this ratio of mean to spread, float32 no longer resolves a Gaussian unit's variance.
_MOST_OFFSET = 5e3
_IDENTIFIER = re.compile(
    r"(?:^|[\W_])(?i:id|uuid|index|key|zip|phone|no|nr|number)\.?$|[a-z]I[Dd]$|^Unnamed: \d"
)
_PROSE = re.compile(r"(?:^|[\W_])(?:comments?|notes?|remarks?|description)$", re.IGNORECASE)
_DATED = re.compile(r"(?:^|[\W_])(?i:date|datum)|[a-z]Date")
_DATE = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?[ -][^\W\d]{3,9}\.?[ -]\d{2,4}"
    r"|[^\W\d]{3,9}\.? \d\d?, \d{4}"
)
# A whole cell with a leading zero, between separators.
_CODE = re.compile(r"\0\s*0\d+\s*\0")
_PLURALS = {"gaussian": "numbers", "binary": "bits", "categorical": "categories"}


class Choice(NamedTuple):
    """A kind of unit with its options, or no kind and the reason."""

    kind: str | None
    options: tuple[tuple[str, Any], ...] = ()
    reason: str = ""

    def __str__(self) -> str:
        if self.kind is None:
            return f"left out: {self.reason}"
        states = dict(self.options).get("states")
        return self.kind + (f": {listing(states, most=4)}" if isinstance(states, tuple) else "")


def choose(column: Column, kind: str | None = None) -> Choice:
    if kind is not None:
        return _as_kind(column, kind)
    if not column.n_known:
        return _left_out("empty")
    if column.name == "":
        return _left_out("no name")
    if column.is_written and _CODE.search("\0".join(["", *column.cells[:999], ""])):
        return _for_words(column)
    column.check_percentages()
    if not len(column.words):
        return _for_numbers(column)
    n_words, has_decimals = column.counts[column.words].sum(), column.has_decimals
    is_mostly_numbers = n_words <= max(column.n_known / 10, 1)
    are_quantities = len(column.levels) > 2 * _FEW_VALUES or has_decimals
    if is_mostly_numbers and are_quantities and not _is_identifier(column):
        raise _stray_words(column)
    choice = _for_words(column)
    # Identifiers have no decimals, so this is a column of quantities with many flaws.
    if choice.reason == "identifiers" and 2 * n_words < column.n_known and has_decimals:
        raise _stray_words(column)
    return choice


def options_for(kind: str, states: Callable[[], Any], numbers: Array) -> dict[str, Any]:
    """The arguments that a kind of unit cannot do without, from the values that it must take."""
    if kind not in UNITS:
        raise unknown_name("the kind of unit", kind, UNITS)
    known: dict[str, Callable[[], Any]] = {
        "states": states,
        "most": lambda: int(np.nanmax(numbers, initial=1)),
    }
    needed = required_options(UNITS[kind])
    if unknown := [name for name in needed if name not in known]:
        raise ValueError(f"{kind} units need {listing(unknown)}; declare them in a spec")
    return {name: known[name]() for name in needed}


def required_options(kind: type[Group]) -> list[str]:
    return [name for name in kind.option_names if not hasattr(kind, name)]


def gather(chosen: Sequence[tuple[Hashable, Choice]]) -> list[Group]:
    """One group for each set of alike columns, with the columns' names as its labels."""
    alike: dict[Choice, list[Hashable]] = {}
    for name, choice in chosen:
        alike.setdefault(choice, []).append(name)
    groups, taken = [], {name for name, _ in chosen}
    for (kind, options, _), names in alike.items():
        assert kind is not None
        if len(names) == 1 and isinstance(names[0], str) and names[0]:
            groups.append(UNITS[kind](names[0], **dict(options)))
        else:
            taken.add(name := unused_name(_PLURALS.get(kind, f"{kind}s"), taken))
            groups.append(UNITS[kind](name, len(names), labels=names, **dict(options)))
    return groups


def unused_name(name: str, taken: set[Hashable]) -> str:
    numbered = (f"{name}{number}" if number > 1 else name for number in range(1, len(taken) + 2))
    return next(candidate for candidate in numbered if candidate not in taken)


def _left_out(reason: str) -> Choice:
    return Choice(None, reason=reason)


def _stray_words(column: Column) -> CellError:
    return CellError(
        column.words,
        "but the rest of the column holds numbers; correct it, list it in the 'missing' "
        "option, or ignore the column",
    )


def _as_kind(column: Column, kind: str) -> Choice:
    options = options_for(kind, lambda: _states(column), column.levels)
    if kind == "input" and len(column.words):
        options = {"states": _states(column)}
    return Choice(kind, tuple(options.items()))


def _states(column: Column) -> tuple[Hashable, ...]:
    if len(column.words):
        return _labels(column)
    return tuple(int(x) if x.is_integer() else x for x in column.levels.tolist())


def _labels(column: Column) -> tuple[Hashable, ...]:
    return tuple(sorted(set(column.labels.values()), key=as_text))


def _for_numbers(column: Column) -> Choice:
    levels, has_gaps = column.levels, column.n_known < len(column.codes)
    few = levels[:3].tolist()
    # An always-off pixel is a unit like its neighbours, but a tick with gaps says nothing.
    if few in ([0, 1], [0]) or (few == [1] and not has_gaps):
        return Choice("binary")
    if few == [-1, 1]:
        return Choice("spin")
    if len(levels) == 1:
        return _left_out("constant")
    if _DATED.search(as_text(column.name)) and _is_dates(levels):
        return _left_out("dates")
    if len(levels) <= min(_FEW_VALUES, column.n_known / _REPEATS):
        return _as_kind(column, "categorical")
    if _is_identifier(column):
        if len(levels) <= min(MOST_STATES, column.n_known / (4 * _REPEATS)):
            return _as_kind(column, "categorical")
        return _left_out("identifiers")
    if np.abs(levels).max() > 1e15:
        return _left_out("numbers beyond 1e15; rescale them")
    values = np.where(column.missing, 0, column.numbers)
    mean = values @ column.counts / column.n_known
    if mean**2 > _MOST_OFFSET**2 * (values - mean) ** 2 @ column.counts / column.n_known:
        return _left_out("it varies too little for its size; subtract a round number from it")
    return Choice("gaussian")


def _is_dates(levels: Array) -> bool:
    """Days as spreadsheets count them, or as 20240131."""
    return bool((levels[0] > 1e4 and levels[-1] < 8e4) or (levels[0] > 18e6 and levels[-1] < 22e6))


def _is_identifier(column: Column) -> bool:
    """Whole numbers that are named as identifiers, or that count the rows."""
    if column.has_decimals:
        return False
    steps = np.diff(column.numbers[column.codes])
    counts_rows = len(steps) >= _FEW_VALUES and (steps == 1).mean() > 0.9
    return bool(counts_rows or _IDENTIFIER.search(as_text(column.name)))


def _for_words(column: Column) -> Choice:
    texts = [as_text(column.cells[code]).strip() for code in np.flatnonzero(~column.missing)[:999]]
    if all(_DATE.match(text) for text in texts):
        return _left_out("dates")
    n_sentences = sum(text.endswith((".", "!", "。")) and len(text.split()) > 2 for text in texts)
    if _PROSE.search(as_text(column.name)) or n_sentences > 0.6 * len(texts):
        return _left_out("free text")
    # So many spellings cannot be few labels, and folding them all would be slow.
    n_labels = len(texts) if len(texts) == 999 else len(_labels(column))
    if n_labels == 1:
        return _left_out("constant")
    if n_labels <= min(MOST_STATES, max(column.n_known / 4, min(20, 0.8 * column.n_known), 2)):
        return Choice("categorical", (("states", _labels(column)),))
    if not column.is_written and sum(is_number(t) and "." in t for t in texts) > len(texts) / 2:
        raise CellError(column.words, "a text; convert the column to numbers, or ignore it")
    is_prose = sum(" " in text for text in texts) > len(texts) / 2
    return _left_out("names or free text" if is_prose else "identifiers")
