"""Public names."""

from energymodels.engine.backend import FreePhase
from energymodels.learning.gradient_rule import GradientRule
from energymodels.learning.natural import NaturalPCD
from energymodels.learning.rule import Rule
from energymodels.learning.rules import ChainRule

__all__ = ["ChainRule", "FreePhase", "GradientRule", "NaturalPCD", "Rule"]
