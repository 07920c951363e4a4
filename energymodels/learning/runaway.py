"""Telling when parameters no longer make a usable model."""

from energymodels.model.directed import Directed
from energymodels.model.family import input_units
from energymodels.model.model import Model
from energymodels.model.propriety import NotNormalisableError, check_normalisable
from energymodels.numerics.arrays import Array

__all__ = ["RunawayError", "is_always_usable", "usable_model"]


class RunawayError(Exception):
    """The updates have diverged. The loop goes back to the last good model."""


def is_always_usable(model: Model) -> bool:
    """Whether any finite parameters will do."""
    if isinstance(model, Directed) or not model.layout.n_states.all():
        return False
    return not (model.polynomial.functions or len(model.polynomial.computed.entries))


def usable_model(model: Model, theta: Array) -> Model:
    try:
        model = model.with_parameter_vector(theta)
        top = model.top_model()  # A directed model's children are checked as they are drawn.
        check_normalisable(top, ~input_units(top.layout), 1.0)
    except NotNormalisableError:
        raise RunawayError("the Gaussian units' couplings outgrew their own energy") from None
    except ValueError as error:
        raise RunawayError(str(error)) from None
    return model
