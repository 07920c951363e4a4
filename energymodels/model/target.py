"""The distribution that a query is about: a model, a temperature and what is given."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from energymodels.model.evidence import ImpossibleError, check_inputs, filled
from energymodels.model.model import Model, check_model
from energymodels.model.propriety import check_normalisable
from energymodels.model.states import read_state
from energymodels.numerics.arrays import Array, Shape
from energymodels.numerics.checks import as_number

__all__ = ["ImpossibleError", "Target", "read_features"]


@dataclass(frozen=True)
class Target:
    """p(x) ∝ exp(−β·E(x)) over the units that are NaN in `known`, for each of its rows."""

    model: Model
    beta: float
    known: Array
    # The shape that the user's rows had; () for a single one.
    shape: Shape = ()

    @classmethod
    def of(cls, model: Model, given: Any = None, beta: float = 1.0) -> "Target":
        """Check a user's arguments, and add the model's evidence to what is given."""
        check_model(model)
        values, shape = read_state("given", {} if given is None else given, model.groups)
        if not (n_rows := math.prod(shape)):
            raise ValueError("given has no rows; expected at least one")
        for name, held in model.encoded_evidence.items():
            values[name] = filled("given", model.groups[name], values.get(name, held[None]), held)
        check_inputs("given", values, model.inputs)
        known = model.layout.to_features(values, n_rows)
        return cls(model, as_number("beta", beta), known, shape).checked()

    @property
    def free(self) -> Array:
        """Which units are free, as (row, unit)."""
        return self.model.layout.unknown_units(self.known)

    @property
    def coefficients(self) -> Array:
        """The coefficients of −β·E. A forbidden cell stays −inf, even at β = 0."""
        coefficients = self.model.coefficients
        return (
            coefficients
            if self.beta == 1
            else self.model.polynomial.scaled(coefficients, self.beta)
        )

    def checked(self) -> "Target":
        """A directed model's children are checked as their fields are found."""
        if not self.model.layout.is_unbounded.any():
            return self
        top, free = self.model.top_model(), np.asarray(self.free.any(axis=0))
        if top is not self.model and self.beta:
            spans = (free[self.model.layout.units[name]] for name in top.groups)
            check_normalisable(top, np.concatenate([free[:0], *spans]), self.beta)
        else:
            check_normalisable(self.model, free, self.beta)
        return self

    def with_known(self, known: Array) -> "Target":
        return replace(self, known=known, shape=(len(known),))

    def impossible(self, row: int) -> ImpossibleError:
        if np.isnan(self.known[row]).all():
            return ImpossibleError("the model is impossible: its tables forbid every state")
        which = f" in row {row}" if len(self.known) > 1 else ""
        return ImpossibleError(
            f"the given values{which} are impossible: the model forbids every state that has them"
        )


def read_features(argument: str, state: Any, model: Model) -> tuple[Array, Shape]:
    """A partial state as features (row, feature), with the shape of its rows."""
    values, shape = read_state(argument, state, model.groups)
    return model.layout.to_features(values, math.prod(shape)), shape
