"""Models that have only biases and weights."""

import numpy as np

from energymodels.model.layout import Layout
from energymodels.model.model import Model
from energymodels.numerics.arrays import Array
from energymodels.units import Group

__all__ = ["is_pairwise", "weighted_features"]


def is_pairwise(model: Model) -> bool:
    """Whether the energy has only biases and weights between two units."""
    polynomial = model.polynomial
    longer = (len(members) for order, members in polynomial.monomials.items() if order > 2)
    return not (any(longer) or polynomial.tables or polynomial.functions)


def weighted_features(layout: Layout, group: Group) -> Array:
    """The features of a group that weights multiply: values, or each state's indicator."""
    first = layout.first_feature[layout.units[group.name], None]
    return np.asarray(first + group.slots("bias")).ravel()
