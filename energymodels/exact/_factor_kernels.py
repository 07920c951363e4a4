"""Between rows of features and the states of finite units, which lie end to end as (state, row)."""

import math
from typing import NamedTuple

from energymodels.numerics.arrays import Array
from energymodels.numerics.jit import kernel


class States(NamedTuple):
    """States are numbered unit by unit from `first`.

    In state s, `feature[s]` is `value[s]`. The unit's other features are 0, but for x in a kind
    that has it beside its indicators: `x_feature[s]` is `x[s]`.
    """

    first: Array
    feature: Array
    value: Array
    x_feature: Array
    x: Array


@kernel
def write_own(
    states: States, units: Array, known: Array, fields: Array, column: Array, own: Array
) -> None:
    """The log-weight that each row gives to each state: −inf if another one is known."""
    place = 0
    for unit in units:
        for s in range(states.first[unit], states.first[unit + 1]):
            feature, value, x = states.feature[s], states.value[s], states.x[s]
            on_feature, on_x = column[feature], column[states.x_feature[s]]
            for row in range(len(known)):
                weight = fields[row, on_feature] * value + fields[row, on_x] * x
                own[place, row] = -math.inf if abs(known[row, feature] - value) > 0 else weight
            place += 1


@kernel
def fill_means(states: States, units: Array, chances: Array, means: Array) -> None:
    """Replace these units' features, where they are NaN, by their means."""
    place = 0
    for unit in units:
        first, stop = states.first[unit], states.first[unit + 1]
        x_feature = states.x_feature[first]
        for row in range(len(means)):
            if math.isnan(means[row, x_feature]):
                x, total, latest = 0.0, 0.0, x_feature
                for s in range(first, stop):
                    chance, feature = chances[place + s - first, row], states.feature[s]
                    total = total * (feature == latest) + chance * states.value[s]
                    means[row, feature], x, latest = total, x + chance * states.x[s], feature
                if states.feature[first] != x_feature:
                    means[row, x_feature] = x
        place += stop - first
