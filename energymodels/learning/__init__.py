"""One training loop, and the rules, optimizers and schedules that it takes."""

from energymodels.learning.fit import fit
from energymodels.learning.optimizers import SGD, Adam
from energymodels.learning.result import DivergenceError, Fit
from energymodels.learning.rules import CD, PCD

__all__ = ["CD", "PCD", "SGD", "Adam", "DivergenceError", "Fit", "fit"]
