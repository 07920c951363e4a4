"""The graph that a table gets when its owner has declared none."""

import itertools
import math
from collections.abc import Hashable

from energymodels.io.data.kinds import unused_name
from energymodels.model.model import Model
from energymodels.terms import Coupling
from energymodels.units import Binary, Categorical, Group
from energymodels.units.input import Input

__all__ = ["connect"]

# Tables up to this many columns have an edge between every two.
_NARROW = 32
# So do tables with quantities up to this many values a row, if they have three rows for each value.
# Their linear relations are then learned in closed form, which a hidden layer cannot match.
_NARROW_WITH_QUANTITIES = 200
# If the other columns have at most this many joint states, `EM` learns a mixture in closed form.
_MOST_JOINT_STATES, _MOST_STATES = 4096, 32


def connect(visible: list[Group], n_rows: int, hidden: int | None) -> Model:
    """Hidden units coupled to every column, and in a narrow table the columns to each other."""
    n_columns = sum(group.size for group in visible)
    n_values = sum(group.size * len(group.slots("bias")) for group in visible)
    kinds = {group.kind for group in visible}
    is_narrow = n_columns <= _NARROW or (
        "gaussian" in kinds and n_values <= min(_NARROW_WITH_QUANTITIES, n_rows / 3)
    )
    is_mixture = (
        hidden is None
        and is_narrow
        and kinds - {"binary", "spin", "categorical"} == {"gaussian"}
        and math.prod(max(g.n_states, 1) ** g.size for g in visible) <= _MOST_JOINT_STATES
    )
    if hidden is None:
        hidden = 8 if is_narrow else min(500, max(16, 2 * math.isqrt(n_rows)))
    pairs: list[tuple[Group, Group]] = []
    if is_narrow or not hidden:
        pairs += itertools.combinations_with_replacement(visible, 2)
    if hidden:
        taken: set[Hashable] = {name for g in visible for name in (g.name, *(g.labels or ()))}
        name, n_states = unused_name("h", taken), min(math.isqrt(n_rows), _MOST_STATES)
        h: Group = Binary(name, hidden, hidden=True)
        if is_mixture:
            h = Categorical(name, hidden=True, states=n_states)
        pairs += [(group, h) for group in visible]
    return Model(*visible, *(Coupling(a, b) for a, b in pairs if _has_edges(a, b)))


def _has_edges(a: Group, b: Group) -> bool:
    return (a is not b or a.size > 1) and not (isinstance(a, Input) and isinstance(b, Input))
