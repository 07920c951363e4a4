"""The rule that `fit` derives from a graph."""

from energymodels.learning.rule import Rule
from energymodels.learning.rules import PCD
from energymodels.model.data import Rows
from energymodels.model.model import Model

__all__ = ["default_rule"]


def default_rule(model: Model, rows: Rows | None = None) -> Rule:
    """Without `rows`, the rule for data that has no gaps."""
    return PCD(4)
