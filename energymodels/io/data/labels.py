"""Words in cells: which mean "missing", which spellings are one label, and which are formulas."""

import re
import unicodedata
from collections.abc import Hashable, Iterable

__all__ = [
    "MISSING",
    "NO_NUMBER",
    "TRUTH",
    "as_text",
    "folded",
    "guarded",
    "is_formula",
    "is_gap",
    "keys_of",
    "name_key",
    "tidied",
    "unguarded",
]

_SPREADSHEET_ERRORS = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!"}
MISSING = {"NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "NULL", "null", "?", "<NA>", "\\N"}
MISSING |= _SPREADSHEET_ERRORS
# These mean "missing" only among numbers, in any case. Among words they may be labels.
NO_NUMBER = {"-", "--", "–", "—", ".", "none", "missing", "unknown", "na", "n.a.", "null"}
TRUTH = dict.fromkeys(["yes", "y", "true", "t", "1"], 1) | dict.fromkeys(
    ["no", "n", "false", "f", "0"], 0
)

_FORMULA = re.compile(r"\s*[-=+@－＝＋＠](?=.)|[\t\r]", re.DOTALL)
# Terminal colours, padding, zero-width spaces and stray byte-order marks.
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\0\u200b\ufeff]")
_SIGNED_NUMBER = re.compile(r"[-+]\d+(?:[.,]\d+)?")


def as_text(label: Hashable) -> str:
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)


def is_gap(cell: str) -> bool:
    """Whether a cell among numbers would be missing."""
    return not (cell := cell.strip()) or cell in MISSING or cell.casefold() in NO_NUMBER


def tidied(cell: str) -> str:
    """A cell's words, in one Unicode form and with single spaces between them."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", unguarded(cell))).split())


def folded(label: str) -> str:
    """What is left of a label without its case, width and final period."""
    key = unicodedata.normalize("NFKC", label).casefold()
    return key.removesuffix(".") or key


def name_key(name: Hashable) -> str:
    """One key for "Body Mass", "body_mass" and "bodyMass"."""
    return re.sub(r"[\s_]", "", folded(as_text(name)))


def keys_of(labels: Iterable[str]) -> dict[str, Hashable]:
    """A key for each of a column's tidied labels, equal for those that are one label."""
    keys = {label: folded(label) for label in labels}
    if TRUTH.keys() >= set(keys.values()):
        return {label: TRUTH[key] for label, key in keys.items()}
    short = [key for key in keys.values() if len(key) <= 2 and key not in ("no", "m", "f", "ok")]
    # In codes such as the genotypes AA, Aa and aa, case has a meaning.
    return {label: label for label in keys} if len(set(short)) < len(short) else dict(keys)


def is_formula(text: str) -> bool:
    """Whether a spreadsheet would evaluate this text."""
    return bool(_FORMULA.match(text)) and not _SIGNED_NUMBER.fullmatch(text)


def guarded(text: str) -> str:
    """Text that a spreadsheet shows and does not evaluate."""
    return "'" + text if is_formula(text) else text


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and is_formula(cell[1:]) else cell
