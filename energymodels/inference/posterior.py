"""The free units of many rows, each with its own pattern of gaps: exactly, or else by chains."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from energymodels.engine.plan import plan_for
from energymodels.exact import Solver
from energymodels.inference.estimate import exact_solver
from energymodels.inference.importance import Annealing, Runs, effective_count, relative_weights
from energymodels.model.target import ImpossibleError, Target
from energymodels.numerics.arrays import Array, slices
from energymodels.numerics.vectors import WIDTH
from energymodels.sampling.budget import CYCLES_PER_SECOND
from energymodels.sampling.local import Sweeps
from energymodels.sampling.start import start_chains

__all__ = ["Posterior", "posteriors"]

# A row's chains, and their sweeps in each of the two stages, whatever the budget.
_FEWEST_CHAINS, _FEWEST_SWEEPS, _MOST_SWEEPS = 4, 32, 1024
_MOST_CHAINS = 1024
# Chains that run at once hold about this many features.
_BATCH_FEATURES = 2**22
# Importance weights are flattened until they are worth this share of the chains, or this many.
_LEAST_SHARE, _ENOUGH_EFFECTIVE = 0.4, 24


class Posterior(NamedTuple):
    """Some rows' mean features, and draws as (row, draw, feature). `solver` is None for chains."""

    rows: Array
    means: Array
    draws: Array
    solver: Solver | None


def posteriors(
    target: Target, n_draws: int, method: str, seconds_a_row: float, rng: np.random.Generator
) -> Iterator[Posterior]:
    """Every row once, in runs. Exact runs have draws if `n_draws` is not 0, and else means."""
    n_free = target.free.sum(axis=1)
    waiting, sampled = [np.argsort(n_free, kind="stable")], []
    while waiting:
        rows = waiting.pop()
        part = target.with_known(target.known[rows])
        if solver := exact_solver(part, method):
            yield Posterior(rows, *_solve(solver, part, n_draws, rng), solver)
        elif method == "auto" and len(counts := np.unique(n_free[rows])) > 1:
            # Rows with few gaps may be cheap where the others are not.
            is_few = n_free[rows] < counts[len(counts) // 2]
            waiting += [rows[~is_few], rows[is_few]]
        else:
            sampled.append(rows)
    if sampled:
        rows = np.concatenate(sampled)
        n_chains, n_sweeps = _effort(target, seconds_a_row, n_draws)
        for run in slices(len(rows), _BATCH_FEATURES // (n_chains * target.known.shape[1])):
            part = target.with_known(target.known[rows[run]])
            yield Posterior(rows[run], *_sample(part, n_chains, n_sweeps, rng), None)


def _solve(
    solver: Solver, target: Target, n_draws: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    draws = np.empty((len(target.known), n_draws, target.known.shape[1]))
    if not n_draws:
        return solver.solve_possible(with_means=True).means, draws
    for row, piece, features in solver.draws(n_draws, rng):
        draws[row, piece] = features
    return draws.mean(axis=1), draws


def _effort(target: Target, seconds: float, n_draws: int) -> tuple[int, int]:
    """Chains and sweeps for a row. They grow together: one finds modes, and the other mixes."""
    plan = plan_for(target.model)
    work = seconds * CYCLES_PER_SECOND / min(plan.cycles(1), plan.cycles(WIDTH) / WIDTH) / 2
    n_chains = max(int(np.clip(math.sqrt(work / 4), _FEWEST_CHAINS, _MOST_CHAINS)), 2 * n_draws)
    return n_chains, int(np.clip(work / n_chains, _FEWEST_SWEEPS, _MOST_SWEEPS))


def _sample(
    target: Target, n_chains: int, n_sweeps: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Anneal, resample each row's chains by their importance weights, and average their sweeps.

    The weights give far-apart modes their shares, which chains that stay in one could not find.
    """
    runs = Runs(target, Annealing(n_sweeps, n_chains, tolerance=1), rng)
    log_weights = runs.forward(n_sweeps)
    shape = (len(target.known), n_chains, target.known.shape[1])
    states = runs.chains.read().reshape(shape)
    for row in np.flatnonzero(np.isinf(log_weights).all(axis=1)):
        states[row], log_weights[row] = _allowed_state(target, int(row), rng), 0
    parents = _resample(log_weights, rng)
    runs.chains.leave_path()
    runs.chains.write(np.take_along_axis(states, parents[..., None], axis=1).reshape(-1, shape[2]))
    means = Sweeps(runs.chains, "gibbs", "Gibbs").mean_features(n_sweeps).reshape(shape).mean(1)
    is_free, last = np.isnan(target.known), runs.chains.read().reshape(shape)
    return np.where(is_free, means, target.known), last


def _allowed_state(target: Target, row: int, rng: np.random.Generator) -> Array:
    try:
        return start_chains(target.with_known(target.known[[row]]), 1, rng).read()
    except ImpossibleError:
        raise target.impossible(row) from None


def _resample(log_weights: Array, rng: np.random.Generator) -> Array:
    """Each row's parents, by systematic resampling, in a random order."""
    n_rows, n_chains = log_weights.shape
    enough = np.minimum(_LEAST_SHARE * np.isfinite(log_weights).sum(axis=1), _ENOUGH_EFFECTIVE)
    while (is_uneven := effective_count(log_weights) < enough).any():
        log_weights[is_uneven] *= 0.7
    shares = relative_weights(log_weights).cumsum(axis=1)
    ends = np.floor(shares / shares[:, -1:] * n_chains + 0.999 * rng.random((n_rows, 1)))
    n_children = np.diff(ends, prepend=0).astype(np.intp)
    parents = np.repeat(np.tile(np.arange(n_chains), n_rows), n_children.ravel())
    return rng.permuted(parents.reshape(n_rows, n_chains), axis=1)
