"""Likelihoods of held-out rows, for a fixed amount of work."""

import numpy as np

from energymodels.engine.plan import cycles_per_chain
from energymodels.exact import Solver
from energymodels.inference.bound import mean_field_bound
from energymodels.inference.importance import Annealing
from energymodels.learning.modes import draws_near
from energymodels.model.data import Rows
from energymodels.model.model import Model
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array
from energymodels.sampling.budget import CYCLES_PER_SECOND

__all__ = ["quick_log_likelihood", "quick_log_z"]

# Chains and least steps of annealing for one log Z that all rows share, and for each row's own.
_SHARED, _OWN = (64, 200), (2, 20)
# The data's modes are weighed from this many rows. That estimate can be this high by luck.
_N_STARTS, _LUCK = 128, 2.0


def quick_log_likelihood(
    model: Model, rows: Rows, seconds: float, rng: np.random.Generator
) -> Array:
    """Each row's log-likelihood: exact if that fits in `seconds` of one core, else by annealing.

    Unlike `log_likelihood`, it never extends a run and never refuses.
    """

    def log_z(known: Array, share: float) -> Array:
        return quick_log_z(Target(model, 1.0, known), share * seconds, rng)

    parts = []
    for batch in rows.batches():
        known = rows.features(batch, rng)
        share = len(known) / rows.n_rows / 2
        least = len(known) * np.prod(_OWN) * cycles_per_chain(model) / CYCLES_PER_SECOND
        if model.family == "dbm" and not rows.has_missing and least > 4 * share * seconds:
            parts.append(mean_field_bound(Target(model, 1.0, known), rng).value)
        else:
            parts.append(log_z(known, share))
        if model.inputs:
            parts[-1] -= log_z(model.layout.to_features(rows.conditions(batch), len(known)), share)
    if model.inputs:
        return np.concatenate(parts)
    whole = Target.of(model)
    shared = quick_log_z(whole, seconds, rng)[0]
    if not _exact_solver(whole, seconds):
        near = draws_near(whole, rows.features(rng.choice(rows.n_rows, _N_STARTS), rng), rng)
        shared = max(shared, near.log_z - _LUCK)
    return np.asarray(np.concatenate(parts) - shared)


def quick_log_z(target: Target, seconds: float, rng: np.random.Generator) -> Array:
    if solver := _exact_solver(target, seconds):
        return solver.log_z()
    n_chains, fewest = _OWN if len(target.known) > 1 else _SHARED
    cycles = n_chains * len(target.known) * cycles_per_chain(target.model)
    n_steps = max(fewest, int(seconds * CYCLES_PER_SECOND / cycles))
    return np.asarray(Annealing(n_steps, n_chains, tolerance=1).log_z(target, rng).value)


def _exact_solver(target: Target, seconds: float) -> Solver | None:
    solver, allowed = Solver(target), max(4 * seconds, 2e-4 * len(target.known))
    return solver if solver.is_cheap and solver.seconds <= allowed else None
