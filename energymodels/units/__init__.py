"""Groups of units, one file for each kind."""

from energymodels.registry import UNITS
from energymodels.units.categorical import Categorical
from energymodels.units.continuous import Bounded, Continuous, Rectified
from energymodels.units.count import Count
from energymodels.units.discrete import Discrete
from energymodels.units.gaussian import Gaussian
from energymodels.units.group import Group, Selection
from energymodels.units.two_state import Binary, Spin

__all__ = [
    "Binary",
    "Bounded",
    "Categorical",
    "Continuous",
    "Count",
    "Discrete",
    "Gaussian",
    "Group",
    "Rectified",
    "Selection",
    "Spin",
]

for _kind in (Binary, Spin, Categorical):
    UNITS.register(_kind.kind, _kind)
