"""What a directed model's recognition network q says about rows of features."""

from collections.abc import Iterator

import numpy as np

from energymodels.engine.network import Networks
from energymodels.engine.particles import Particles, issue_jobs
from energymodels.exact import Solver
from energymodels.model.ancestry import top_features
from energymodels.model.directed import Directed
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array, slices

__all__ = ["importance_bound", "is_recognised", "recognition_means", "weighted_states"]

# The states of one pass hold about this many features.
_BATCH_FEATURES = 2**21


def importance_bound(
    networks: Networks, known: Array, n_draws: int, rng: np.random.Generator
) -> Array:
    """log (1/K) Σₖ p*(v, hₖ)/q(hₖ | v) for each row, where p* lacks only the top's Z.

    In the mean it is a lower bound on log p*(v), which for K = 1 is the variational one.
    """
    totals = np.full(len(known), -np.inf)
    for rows, _, log_weights in weighted_states(networks, known, n_draws, rng):
        totals[rows] = np.logaddexp(totals[rows], np.logaddexp.reduce(log_weights, axis=1))
    return np.asarray(totals - np.log(n_draws))


def weighted_states(
    networks: Networks, known: Array, n_draws: int, rng: np.random.Generator
) -> Iterator[tuple[slice, Array, Array]]:
    """Some rows, some of their draws as (row, draw, feature), and the draws' log-weights."""
    model, particles = networks.model, None
    is_visible = ~model.layout.hidden[model.layout.unit_of]
    at_once = max(_BATCH_FEATURES // known.shape[1], 1)
    for rows in slices(len(known), at_once // n_draws):
        for draws in slices(n_draws, at_once):
            shape = rows.stop - rows.start, draws.stop - draws.start
            if particles is None or (particles.n_rows, particles.copies) != shape:
                particles = Particles(networks, rng, *shape)
            particles.known[...] = known[rows]
            issue_jobs(particles.wake(bool(np.isnan(known[rows][:, is_visible]).any())))
            states, log_weights = particles.awake.reshape(*shape, -1), particles.log_weights
            yield rows, states, log_weights + _top_log_weights(model, known[rows], states)


def _top_log_weights(model: Directed, known: Array, states: Array) -> Array:
    """The top's log-weight of what is known or drawn, with its other units summed out."""
    top, layout = model.top_model(), model.layout
    parts = [
        states[..., layout.features[name]]
        if name in model.recognised
        else known[:, None, layout.features[name]]
        for name in top.groups
    ]
    n_rows, copies = len(known), max([1, *(part.shape[1] for part in parts)])
    parts = [np.broadcast_to(part, (n_rows, copies, part.shape[2])) for part in parts]
    if not parts:
        return np.array(-top.constant)
    features = np.concatenate(parts, axis=2, dtype=np.float64).reshape(n_rows * copies, -1)
    return Solver(Target(top, 1.0, features)).log_z().reshape(n_rows, copies)


def is_recognised(target: Target) -> bool:
    """Whether a query about these rows falls to q: it has been trained, and exact is not cheap."""
    model = target.model
    if not (isinstance(model, Directed) and model.has_recognition):
        return False
    return not (model.has_joint and Solver(target).is_cheap)


def recognition_means(model: Directed, known: Array) -> Array:
    """The features with q's means for free units, each group's given the means of those below."""
    networks, means, particles = Networks(model), np.empty(known.shape, np.float32), None
    for rows in slices(len(known), _BATCH_FEATURES // 4 // known.shape[1]):
        if particles is None or particles.n_rows != rows.stop - rows.start:
            particles = Particles(networks, np.random.default_rng(0), rows.stop - rows.start)
        particles.known[...] = known[rows]
        issue_jobs(particles.recognise("mean"))
        means[rows] = particles.awake
    if model.top:
        top, is_drawn = top_features(model), np.zeros(known.shape[1], bool)
        for name in model.recognised:
            is_drawn[model.layout.features[name]] = True
        given = np.where(is_drawn, means, known)[:, top]
        means[:, top] = Solver(Target(model.top_model(), 1.0, given)).means()
    return means
