"""Groups of units, one file for each kind."""

from energymodels.registry import UNITS
from energymodels.units.categorical import Categorical
from energymodels.units.gaussian import Gaussian
from energymodels.units.group import Group, Selection
from energymodels.units.two_state import Binary, Spin

__all__ = ["Binary", "Categorical", "Gaussian", "Group", "Selection", "Spin"]

for _kind in (Binary, Spin, Categorical, Gaussian):
    UNITS.register(_kind.kind, _kind)
