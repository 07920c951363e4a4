"""The rule that `fit` derives from a graph."""

from energymodels.engine.placement import placement
from energymodels.learning.exact_gradient import ExactGradient, ExactMaximum, update_seconds
from energymodels.learning.exact_wake import ExactWake, suits_exact_wake
from energymodels.learning.maximisation import EM, Maximisation, suits_maximisation
from energymodels.learning.natural import NaturalPCD, suits_natural_gradient
from energymodels.learning.regression import has_closed_form
from energymodels.learning.rule import Rule
from energymodels.learning.rules import PCD
from energymodels.learning.up_down import UpDown
from energymodels.learning.wake_sleep import ReweightedWakeSleep
from energymodels.model.data import Rows
from energymodels.model.directed import Directed
from energymodels.model.model import Model

__all__ = ["default_rule"]

# Exact gradients are the default while an update is estimated to cost one core at most this.
_MOST_EXACT_SECONDS = 0.01
# With inputs, chains are a poorer rival, since each row needs its own.
_MOST_CONDITIONAL_SECONDS = 0.1
_TYPICAL_ROWS = 10_000


def default_rule(
    model: Model, rows: Rows | None = None, sets_rate: bool = True, is_plain: bool = True
) -> Rule:
    """Without `rows`, the rule for data that has no gaps.

    Unless it `sets_rate` itself, the rule is one that the usual rates of SGD and Adam suit. A call
    `is_plain` if it has no option that only a run of updates could honour.
    """
    if isinstance(model, Directed):
        if suits_exact_wake(model, rows):
            return ExactWake()
        return UpDown() if model.top else ReweightedWakeSleep()
    on_cpu = not placement().device
    if on_cpu and suits_maximisation(model, rows):
        return Maximisation()
    if on_cpu and is_plain and model.layout.is_gaussian.any() and has_closed_form(model):
        return EM()
    if on_cpu and not model.layout.hidden.any():
        rule = ExactMaximum() if is_plain else ExactGradient()
        size = rule.batch_size(rows.n_rows if rows else _TYPICAL_ROWS)
        if update_seconds(model, rows, size) <= (
            _MOST_CONDITIONAL_SECONDS if model.inputs else _MOST_EXACT_SECONDS
        ):
            return rule
    if on_cpu and sets_rate and suits_natural_gradient(model):
        return NaturalPCD(4)
    return PCD(4)
