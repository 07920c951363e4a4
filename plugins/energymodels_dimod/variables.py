"""A model's units as dimod's variables."""

import itertools
from collections.abc import Hashable
from typing import Any, TypeAlias

import dimod
import numpy as np
from numpy.typing import NDArray

import energymodels as em

__all__ = ["KINDS", "Array", "free_variables", "known_values", "lower_value", "vartype_for"]

Array: TypeAlias = NDArray[Any]

KINDS: dict[Any, type[em.Spin] | type[em.Binary]] = {dimod.SPIN: em.Spin, dimod.BINARY: em.Binary}


def known_values(model: em.Model) -> Array:
    """Each unit's value in the model's evidence, or NaN."""
    known = np.full(model.layout.n_units, np.nan)
    for name, values in model.encoded_evidence.items():
        known[model.layout.units[name]] = values
    return known


def free_variables(model: em.Model) -> list[Hashable]:
    """The units that the evidence leaves free: each one's label, or else (group name, *index)."""
    places: list[Hashable] = []
    labels: list[Hashable] = []
    for group in model.groups.values():
        own = [(group.name, *index) for index in np.ndindex(group.shape)]
        places += own
        labels += group.labels or own
    names = labels if len(set(labels)) == len(labels) else places
    return list(itertools.compress(names, np.isnan(known_values(model))))


def vartype_for(model: em.Model, vartype: Any) -> Any:
    """The vartype that was asked for, or else that of the model's units."""
    if not isinstance(model, em.Model):
        raise TypeError(f"model is a {type(model).__name__}; expected an em.Model")
    for group in model.groups.values():
        if not isinstance(group, em.Spin | em.Binary):
            raise ValueError(f"the model has {group!r}; dimod takes only em.Spin and em.Binary")
    if vartype is not None:
        return dimod.as_vartype(vartype)
    has_bits = any(isinstance(group, em.Binary) for group in model.groups.values())
    return dimod.BINARY if has_bits else dimod.SPIN


def lower_value(vartype: Any) -> int:
    return -1 if vartype is dimod.SPIN else 0
