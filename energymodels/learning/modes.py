"""Weighing the modes that the data lie in, which annealing can miss altogether."""

from typing import NamedTuple

import numpy as np

from energymodels.exact.density import Density
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array
from energymodels.sampling.start import start_chains

__all__ = ["Weighted", "draws_near"]

_N_SWEEPS, _DRAWS_EACH = 10, 4
# A proposal is as sharp as the means of this many draws can be.
_SHARPNESS = 1e4


class Weighted(NamedTuple):
    """States as (draw, feature), whose mean weight estimates Z."""

    states: Array
    log_weights: Array

    @property
    def log_z(self) -> float:
        return float(np.logaddexp.reduce(self.log_weights) - np.log(len(self.log_weights)))

    def resampled(self, count: int, rng: np.random.Generator) -> Array:
        if not np.isfinite(self.log_z):
            return np.full((1, self.states.shape[1]), np.nan)
        totals = np.exp(self.log_weights - self.log_weights.max()).cumsum()
        evenly_spread = (np.arange(count) + 1 - rng.random()) / count * totals[-1]
        return np.asarray(self.states[totals.searchsorted(evenly_spread)])


def draws_near(target: Target, rows: Array, rng: np.random.Generator) -> Weighted:
    """Importance sampling from the mixture of the mean-field solutions that rows of features reach.

    The deeper and farther apart the modes are, the better this does, and the worse annealing does.
    Either one falls short of Z when it fails, so the one with the greater estimate is the better.
    """
    from scipy.special import logsumexp

    model, layout = target.model, target.model.layout
    if model.polynomial.functions:  # They have no mean field.
        return Weighted(rows[:1], np.array([-np.inf]))
    chains = start_chains(target, len(rows), rng, init=rows)
    chains.sweep(chains.actions("mean"), _N_SWEEPS)
    means = chains.read().astype(np.float64)
    states, fields = np.repeat(means, _DRAWS_EACH, axis=0), np.zeros_like(means)
    normalisers = np.zeros(len(means))
    for group, features in layout.by_kind(np.flatnonzero(target.free[0])):
        fields[:, features] = field = group.field_for(means[:, features], _SHARPNESS)
        normalisers += group.log_normaliser(field).sum(axis=1)
        states[:, features] = group.statistics(group.draw(field.repeat(_DRAWS_EACH, axis=0), rng))
    proposal = logsumexp(states @ fields.T - normalisers, axis=1) - np.log(len(means))
    density = Density(model.polynomial, model.coefficients).at(states)
    return Weighted(
        states, np.where(density.n_forbidden > 0.5, -np.inf, density.constant - proposal)
    )
