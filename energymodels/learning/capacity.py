"""How many random patterns a network can be taught to recall."""

from typing import Any, NamedTuple

import numpy as np

from energymodels.inference.denoising import denoise
from energymodels.inference.memories import finite_visible_groups, random_states
from energymodels.learning.fit import fit
from energymodels.learning.rule import Rule
from energymodels.model.model import Model, check_model
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import as_count, as_number
from energymodels.numerics.streams import Seed, generator

__all__ = ["Capacity", "capacity"]

# The search ends when its bounds are this close.
_PRECISION = 0.03


class Capacity(NamedTuple):
    """The most patterns that were held, and the share recalled at each load that was tried."""

    n_patterns: int
    loads: Array
    recalled: Array


def capacity(
    model: Model,
    rule: Rule,
    *,
    noise: float = 0.0,
    errors: float = 0.0,
    success: float = 0.95,
    most: int = 4096,
    seed: Seed = None,
    **options: Any,
) -> Capacity:
    """The most random patterns, up to `most`, of which a share `success` is recalled.

    Each load is stored by `fit(model, patterns, rule=rule, **options)`, and loads double and then
    bisect. A pattern is recalled if `denoise` leads from it, with a share `noise` of its units
    changed, to a state with at most a share `errors` of them wrong.

    >>> import energymodels as em
    >>> 8 <= capacity(em.hopfield(100), em.Hebb(), errors=0.02, seed=0).n_patterns <= 16
    True
    """
    check_model(model)
    groups, rng = finite_visible_groups(model), generator(seed)
    noise, errors = as_number("noise", noise, below=1), as_number("errors", errors, below=1)
    if as_number("success", success, positive=True) > 1:
        raise ValueError(f"success is {success}; expected a share, at most 1")
    n_units, most = sum(group.size for group in groups), as_count("most", most)

    def recall(count: int) -> float:
        patterns = random_states(groups, count, rng)
        stored = {g.name: g.decode(patterns[g.name]) for g in groups}
        memory = fit(model, stored, rule=rule, seed=rng, **options).model
        chosen = rng.random((count, n_units)).argsort(axis=1) < round(noise * n_units)
        cues, first = {}, 0
        for group in groups:
            steps = rng.integers(1, max(group.n_states, 2), (count, group.size))
            steps *= chosen[:, first : (first := first + group.size)]
            states = (group.positions(patterns[group.name]) + steps) % group.n_states
            cues[group.name] = group.decode(np.asarray(group.levels)[states])
        found = denoise(memory, cues)
        n_wrong = sum((found[name] != x).sum(axis=1) for name, x in stored.items())
        return float(np.mean(n_wrong <= errors * n_units))

    shares: dict[int, float] = {}
    held, failed = 0, most + 1
    while failed - held > max(1, _PRECISION * held):
        load = min(max(2 * held, 1), most) if failed > most else (held + failed) // 2
        shares[load] = recall(load)
        held, failed = (load, failed) if shares[load] >= success else (held, load)
    loads = sorted(shares)
    return Capacity(held, np.array(loads), np.array([shares[load] for load in loads]))
