"""Public names."""

from energymodels.learning.up_down import UpDown
from energymodels.learning.wake_sleep import ReweightedWakeSleep, WakeSleep
from energymodels.model.directed import Directed
from energymodels.sampling.ancestral import Ancestral
from energymodels.units.input import Input

__all__ = ["Ancestral", "Directed", "Input", "ReweightedWakeSleep", "UpDown", "WakeSleep"]
