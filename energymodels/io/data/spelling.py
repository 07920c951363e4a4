"""Values as the text of cells."""

import functools

import numpy as np

from energymodels.io.data.labels import as_text, guarded
from energymodels.io.data.matching import states_of
from energymodels.io.data.numerals import Style, decimals_of
from energymodels.numerics.arrays import Array
from energymodels.units import Group

__all__ = ["needs_quotes", "quoted", "spell"]


def spell(group: Group, x: Array, style: Style) -> list[str]:
    """The cells for a column of a group's numbers. No spreadsheet takes one for a formula."""
    if group.levels is None:
        return style.texts(style.rounded(x).tolist())
    cells: list[str] = _spelt_states(group, style).take(group.positions(x)).tolist()
    return cells


def needs_quotes(text: str, delimiter: str) -> bool:
    # A spreadsheet may split at a delimiter other than the file's.
    return any(map(text.__contains__, f'{delimiter};\t"\r\n'))


def quoted(text: str, delimiter: str, always: bool = False) -> str:
    return '"' + text.replace('"', '""') + '"' if always or needs_quotes(text, delimiter) else text


@functools.lru_cache(maxsize=256)
def _spelt_states(group: Group, style: Style) -> Array:
    texts = [
        style._replace(decimals=decimals_of(np.array([state], float))).texts([state])[0]
        if isinstance(state, int | float) and not isinstance(state, bool)
        else guarded(as_text(state))
        for state in states_of(group)
    ]
    return np.array(texts, object)
