"""The free units of many rows, each with its own pattern of gaps: exactly, or else by chains."""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from energymodels.engine.beliefs import BeliefNetwork
from energymodels.engine.chains import Chains
from energymodels.engine.plan import cycles_per_chain
from energymodels.exact import Solver
from energymodels.inference.estimate import exact_solver
from energymodels.inference.importance import Annealing, Runs, effective_count, relative_weights
from energymodels.model.pairwise import is_pairwise
from energymodels.model.target import ImpossibleError, Target
from energymodels.numerics.arrays import Array, slices
from energymodels.sampling.budget import CYCLES_PER_SECOND
from energymodels.sampling.local import Sweeps
from energymodels.sampling.path import Path
from energymodels.sampling.start import new_chains, start_chains

__all__ = ["Posterior", "exact_runs", "posteriors"]

# A row's chains, and their sweeps in each of the two stages, whatever the budget.
_FEWEST_CHAINS, _FEWEST_SWEEPS, _MOST_SWEEPS = 4, 32, 1024
_MOST_CHAINS = 1024
# Fewer chains than this are too few for importance weights to help.
_FEWEST_WEIGHED = 16
# A row is worth solving exactly at this cost, whatever the budget. Means cost three times log Z.
_EXACT_SECONDS = 6e-3
# Chains that run at once hold about this many features.
_BATCH_FEATURES = 2**22
# Importance weights are flattened until they are worth this share of the chains, or this many.
_LEAST_SHARE, _ENOUGH_EFFECTIVE = 0.5, 24


class Posterior(NamedTuple):
    """Some rows' mean features, and draws as (row, draw, feature). `solver` is None for chains."""

    rows: Array | slice
    means: Array
    draws: Array
    solver: Solver | None


def exact_runs(
    target: Target, method: str, seconds_a_row: float
) -> Iterator[tuple[Array | slice, Solver | None]]:
    """Every row once: runs that a solver can afford, and last the others, with no solver."""
    n_free, every = target.free.sum(axis=1), np.arange(len(target.known))
    waiting: list[Array | slice] = [slice(None)]
    sampled = []
    while waiting:
        rows = waiting.pop()
        solver, numbers = exact_solver(target.with_known(target.known[rows]), method), every[rows]
        affordable = len(numbers) * max(seconds_a_row, _EXACT_SECONDS)
        if solver and (method == "exact" or 3 * solver.seconds <= affordable):
            yield rows, solver
        elif method == "auto" and len(counts := np.unique(n_free[rows])) > 1:
            # Rows with few gaps may be cheap where the others are not.
            is_few = n_free[rows] < counts[len(counts) // 2]
            waiting += [numbers[~is_few], numbers[is_few]]
        else:
            sampled.append(numbers)
    if sampled:
        yield np.concatenate(sampled), None


def posteriors(
    target: Target, n_draws: int, method: str, seconds_a_row: float, rng: np.random.Generator
) -> Iterator[Posterior]:
    """Every row once, in runs. Exact runs have draws if `n_draws` is not 0, and else means."""
    for rows, solver in exact_runs(target, method, seconds_a_row):
        if solver:
            yield Posterior(rows, *_solve(solver, n_draws, rng), solver)
            continue
        assert not isinstance(rows, slice)
        network = BeliefNetwork.of(target.model) if target.beta == 1 else None
        cycles = network.cycles if network else cycles_per_chain(target.model)
        n_chains, n_sweeps = _effort(cycles, seconds_a_row, n_draws)
        sample = functools.partial(_explain, network) if network else _sample
        for run in slices(len(rows), _BATCH_FEATURES // (n_chains * target.known.shape[1])):
            part = target.with_known(target.known[rows[run]])
            yield Posterior(rows[run], *sample(part, n_chains, n_sweeps, rng), None)


def _solve(solver: Solver, n_draws: int, rng: np.random.Generator) -> tuple[Array, Array]:
    if not n_draws:
        means = solver.means()
        return means, means[:, None][:, :0]
    draws = solver.draws(n_draws, rng)
    return draws.mean(axis=1), draws


def _effort(cycles: float, seconds: float, n_draws: int) -> tuple[int, int]:
    """Chains and sweeps for a row. They grow together: one finds modes, and the other mixes."""
    work = seconds * CYCLES_PER_SECOND / cycles / 2
    n_chains = max(int(np.clip(math.sqrt(work / 8), _FEWEST_CHAINS, _MOST_CHAINS)), 2 * n_draws)
    return n_chains, int(np.clip(work / n_chains, _FEWEST_SWEEPS, _MOST_SWEEPS))


def _sample(
    target: Target, n_chains: int, n_sweeps: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Each row's mean over its chains' sweeps, and their last states."""
    is_quick = n_chains < _FEWEST_WEIGHED and is_pairwise(target.model)
    chains = (_from_typical_values if is_quick else _annealed)(target, n_chains, n_sweeps, rng)
    shape = (len(target.known), n_chains, target.known.shape[1])
    means = Sweeps(chains, "gibbs", "Gibbs").mean_features(n_sweeps).reshape(shape).mean(axis=1)
    return np.where(np.isnan(target.known), means, target.known), chains.read().reshape(shape)


def _explain(
    network: BeliefNetwork, target: Target, n_chains: int, n_sweeps: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Like `_sample`, with a directed network's own sweeps."""
    known, shape = target.known.repeat(n_chains, axis=0), (len(target.known), n_chains, -1)
    states, log_weights = network.anneal(known, n_sweeps, rng)
    parents = _resample(log_weights.reshape(shape[:2]), rng)
    states = np.concatenate(np.take_along_axis(states.reshape(shape), parents[..., None], axis=1))
    means, states = network.average(known, states, n_sweeps, rng)
    means = means.reshape(shape).mean(axis=1)
    return np.where(np.isnan(target.known), means, target.known), states.reshape(shape)


def _from_typical_values(
    target: Target, n_chains: int, n_sweeps: int, rng: np.random.Generator
) -> Chains:
    """In a short run, letting the known values shape the hidden units first beats annealing."""
    fields = target.model.layout.by_group(Path.to(target, rng, n_sweeps).reference)
    typical = np.concatenate([group.mean(field).ravel() for group, field in fields])
    known = np.repeat(target.known, n_chains, axis=0)
    chains = new_chains(target.with_known(known), len(known), rng)
    chains.write(np.where(np.isnan(known), typical, known))
    chains.sweep(chains.actions("gibbs", moves=lambda stage: stage.group.hidden), 1)
    chains.sweep(chains.actions("gibbs"), n_sweeps)
    return chains


def _annealed(target: Target, n_chains: int, n_sweeps: int, rng: np.random.Generator) -> Chains:
    """Resampling by importance weights gives far-apart modes their shares, as sweeps could not."""
    runs = Runs(target, Annealing(n_sweeps, n_chains, tolerance=1), rng)
    log_weights = runs.forward(n_sweeps)
    states = runs.chains.read().reshape(len(log_weights), n_chains, -1)
    for row in np.flatnonzero(np.isinf(log_weights).all(axis=1)):
        states[row], log_weights[row] = _allowed_state(target, int(row), rng), 0
    parents = _resample(log_weights, rng)
    runs.chains.leave_path()
    runs.chains.write(np.concatenate(np.take_along_axis(states, parents[..., None], axis=1)))
    return runs.chains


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
