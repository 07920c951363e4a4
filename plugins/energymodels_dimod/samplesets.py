"""States and draws, to and from `dimod.SampleSet`."""

from collections.abc import Mapping
from typing import Any

import dimod
import numpy as np

import energymodels as em
from energymodels_dimod.variables import (
    Array,
    free_variables,
    known_values,
    lower_value,
    vartype_for,
)

__all__ = ["from_sampleset", "to_sampleset"]


def to_sampleset(states: Mapping[str, Any], model: em.Model, vartype: Any = None) -> Any:
    """A `dimod.SampleSet` with a row and an energy for each state, chain after chain.

    `states` is what `em.sample` returns, or any arrays by group with leading axes, such as
    `em.minimize(model).state`. Variables and `vartype` are as for `to_bqm`.

    >>> model = em.Model(em.Spin("s", 2, bias=[1.0, -1.0], labels=["a", "b"]))
    >>> best = to_sampleset(em.minimize(model).state, model).first
    >>> int(best.sample["b"]), float(best.energy)
    (-1, -2.0)
    """
    vartype, energies = vartype_for(model, vartype), np.asarray(model.energy(states))
    values = np.empty((energies.size, model.layout.n_units), np.int8)
    is_free = np.isnan(known_values(model))
    for name, group in model.groups.items():
        if is_free[units := model.layout.units[name]].any():
            upper = np.broadcast_to(np.equal(states[name], 1), energies.shape + group.shape)
            values[:, units] = np.where(upper, 1, lower_value(vartype)).reshape(-1, group.size)
    samples = values[:, is_free], free_variables(model)
    return dimod.SampleSet.from_samples(samples, vartype, energies.ravel(), sort_labels=False)


def from_sampleset(sampleset: Any, model: em.Model) -> dict[str, Array]:
    """Each group's values as (read, *shape), with a row for every occurrence.

    Variables are matched to units by label, and spins and bits convert as the units need.

    >>> model = em.Model(em.Spin("s", 2, labels=["a", "b"]))
    >>> reads = dimod.SampleSet.from_samples({"b": 1, "a": 0}, "BINARY", 0, num_occurrences=2)
    >>> from_sampleset(reads, model)["s"].tolist()
    [[-1, 1], [-1, 1]]
    """
    vartype_for(model, None)
    if not isinstance(sampleset, dimod.SampleSet):
        raise TypeError(f"sampleset is a {type(sampleset).__name__}; expected a dimod.SampleSet")
    rows = np.repeat(sampleset.record.sample, sampleset.record.num_occurrences, axis=0)
    if len(others := rows[(rows != 0) & (abs(rows) != 1)]):
        raise ValueError(f"sampleset holds {others[0]}; expected spins or bits")
    labels, known, states = free_variables(model), known_values(model), {}
    if absent := [label for label in labels if label not in sampleset.variables]:
        raise ValueError(f"sampleset has no variable {absent[0]!r}, which the model needs")
    upper = np.tile(known == 1, (len(rows), 1))
    upper[:, np.isnan(known)] = rows[:, list(map(sampleset.variables.index, labels))] == 1
    for name, group in model.groups.items():
        values = np.where(upper[:, model.layout.units[name]], 1, int(group.setting)).astype(np.int8)
        states[name] = values.reshape(len(rows), *group.shape)
    return states
