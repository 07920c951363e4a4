"""Giving far-apart modes the data's weights, at the end of a run whose chains could not.

Each update moves those weights by many nats, so a short run leaves them almost anywhere. A small
change in the biases, along the few directions in which the data's clusters differ, puts them right.
It raises δ·⟨x⟩ − log Z(δ), where ⟨x⟩ is the data's mean: a concave bound on the likelihood's gain.
"""

import numpy as np

from energymodels.learning.modes import Weighted, draws_near
from energymodels.learning.preparation import own_biases
from energymodels.learning.problem import Problem
from energymodels.learning.runaway import usable_model
from energymodels.model.model import Model
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array
from energymodels.sampling.start import start_chains

__all__ = ["balanced"]

# The data's mean is taken from this many features, and the modes from this many of those rows.
_MOST_FEATURES, _N_STARTS = 2**19, 128
# Clusters differ along directions with this much variance, where one bit has at most ¼.
_LEAST_VARIANCE = 1.0
# Draws say little about a model that is much changed. So a bias moves by about this many natural
# steps before they are taken afresh, which happens this often at most.
_VISIBLE_STEPS, _HIDDEN_STEPS, _N_PASSES = 0.3, 1.5, 6
# A change is followed up if they end up worth this many independent draws, and kept at this many.
_HOPEFUL, _TRUSTED = 8, 80


def balanced(problem: Problem, theta: Array, rng: np.random.Generator) -> Array:
    """θ with the changes that clearly raise the likelihood, if there are any."""
    layout, biases = problem.model.layout, own_biases(problem.model, problem.scales > 0)
    free = np.flatnonzero(biases >= 0)
    # In natural steps, a real unit has a variance of 1. It should count like a bit.
    steps = problem.scales[biases[free]] / np.where(layout.n_states[layout.unit_of[free]], 1, 2)
    is_hidden = layout.hidden[layout.unit_of[free]]
    kept = theta
    for _ in range(_N_PASSES):
        model = usable_model(problem.model, theta)
        data, shares = _completed_rows(problem, model, rng)
        starts, mean = data[rng.choice(len(data), _N_STARTS, p=shares)], shares @ data[:, free]
        axes = _wide_axes((starts[:, free] - mean) * steps)
        # Hidden units that tell the modes apart can weigh them, and leave their shapes alone.
        axes = np.hstack([axes * is_hidden[:, None], axes * ~is_hidden[:, None]])
        sizes = np.abs(axes).max(axis=0, initial=0)
        directions = steps[:, None] * axes[:, sizes > 1e-6] / sizes[sizes > 1e-6]
        directions *= np.where(is_hidden, _HIDDEN_STEPS, _VISIBLE_STEPS)[:, None]
        if not directions.size:
            break
        states, log_weights = draws_near(Target.of(model), starts, rng)
        draws = Weighted((states[:, free] - mean) @ directions, log_weights)
        n_rows = len(data) if len(data) < problem.rows.n_rows else np.inf
        if not np.isfinite(draws.log_z):
            break
        amounts, gain, n_draws = _best_amounts(draws)
        if not (n_draws >= _HOPEFUL and gain > len(amounts) * (1 / n_draws + 1 / n_rows)):
            return theta if n_draws >= _TRUSTED else kept  # Luck could account for the rest.
        theta = theta.copy()
        theta[biases[free]] += directions @ amounts
        kept = theta if n_draws >= _TRUSTED else kept
    return kept


def _completed_rows(
    problem: Problem, model: Model, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The features of some rows with their unknown units drawn, and their shares of the data."""
    rows, count = problem.rows, max(_MOST_FEATURES // model.layout.n_features, _N_STARTS)
    chosen = np.sort(rng.choice(rows.n_rows, min(count, rows.n_rows), replace=False))
    chains = start_chains(Target(model, 1.0, rows.features(chosen, rng)), len(chosen), rng)
    is_closed = model.family == "rbm" and not rows.has_missing
    chains.sweep(chains.actions("gibbs"), 1 if is_closed else 10)
    weights = np.ones(len(chosen)) if problem.weights is None else problem.weights[chosen]
    return chains.read(), weights / weights.sum()


def _wide_axes(centred: Array) -> Array:
    """The principal axes, as columns, whose variance noise cannot account for."""
    variances, by_row = np.linalg.eigh(centred @ centred.T / len(centred))
    is_wide = variances > _LEAST_VARIANCE * (1 + centred.shape[1] / len(centred))
    return np.asarray(centred.T @ by_row[:, is_wide])


def _best_amounts(draws: Weighted) -> tuple[Array, float, float]:
    """The δ that lowers Σ weights·exp(δ·states) most, by how many nats, and the draws' worth."""
    from scipy import optimize, special

    def loss(amounts: Array) -> tuple[float, Array]:
        log_weights = draws.log_weights + draws.states @ amounts
        total = np.logaddexp.reduce(log_weights)
        return total, np.exp(log_weights - total) @ draws.states

    none = np.zeros(draws.states.shape[1])
    bounds = [(-1, 1)] * len(none)
    found = optimize.minimize(loss, none, jac=True, bounds=bounds, options={"gtol": 1e-3})
    n_draws = 1 / np.square(special.softmax(draws.log_weights + draws.states @ found.x)).sum()
    return found.x, loss(none)[0] - found.fun, n_draws
