"""Values as the text of cells."""

import numpy as np

from energymodels.io.data.labels import as_text, guarded
from energymodels.io.data.matching import states_of
from energymodels.io.data.numerals import Style, decimals_of
from energymodels.numerics.arrays import Array
from energymodels.units import Group

__all__ = ["spell"]


def spell(group: Group, x: Array, style: Style) -> list[str]:
    """The cells for a column of a group's numbers. No spreadsheet takes one for a formula."""
    if group.levels is None:
        return style.texts(style.rounded(x).tolist())
    texts = [
        style._replace(decimals=decimals_of(np.array([state], float))).texts([state])[0]
        if isinstance(state, int | float) and not isinstance(state, bool)
        else guarded(as_text(state))
        for state in states_of(group)
    ]
    cells: list[str] = np.array(texts, object)[group.positions(x)].tolist()
    return cells
