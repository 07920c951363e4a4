"""The mean-field bound on log Z for many rows at once, at the speed of the engine."""

import numpy as np

from energymodels.engine.chains import Chains
from energymodels.engine.plan import plan_for
from energymodels.exact.density import Density
from energymodels.inference.approximate import as_estimate
from energymodels.inference.estimate import Estimate
from energymodels.model.model import Model
from energymodels.model.target import Target

__all__ = ["has_mean_field", "mean_field_bound"]

# Any independent distribution gives a bound, so there is no need to converge far.
_SWEEPS, _MOST_ROUNDS, _SETTLED = 8, 16, 1e-4
# Means of exactly 0 or 1 are smoothed as if they came from this many draws.
_SHARPNESS = 1e8


def has_mean_field(model: Model) -> bool:
    """Whether the engine can run mean field: it does not average over tables or functions."""
    return not (model.polynomial.tables or model.polynomial.functions)


def mean_field_bound(target: Target, rng: np.random.Generator) -> Estimate:
    """E_q[−E] + H(q) ≤ log Z for each row, where q makes the free units independent."""
    model, layout, known = target.model, target.model.layout, target.known
    if not has_mean_field(model):
        return as_estimate(target, "mean_field", of_means=False)
    plan = plan_for(model)
    chains = Chains(plan, plan.weights(model), len(known), rng)
    chains.clamp(known)
    actions, free = chains.actions("mean"), target.free
    for _ in range(_MOST_ROUNDS):
        before = chains.tiles.state.copy()
        chains.sweep(actions, _SWEEPS)
        if np.abs(chains.tiles.state - before).sum() <= _SETTLED * free.sum():
            break
    means, bound = chains.read().astype(np.float64), np.zeros(len(known))
    for group, features in layout.by_kind(np.flatnonzero(free.any(axis=0))):
        field = group.field_for(means[:, features], _SHARPNESS)
        means[:, features] = mean = group.mean(field)
        entropy = group.log_normaliser(field) - (field * mean).sum(axis=2)
        bound += entropy.sum(axis=1, where=free[:, layout.unit_of[features[:, 0]]])
    density = Density(model.polynomial, model.coefficients)
    bound += density.at(np.where(np.isnan(known), means, known)).constant
    return Estimate(bound, np.zeros_like(bound), False, "nats", "mean field", is_lower_bound=True)
