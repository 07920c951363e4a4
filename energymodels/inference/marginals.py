"""Each unit's own distribution."""

from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np

from energymodels.engine.particles import Networks
from energymodels.engine.placement import placed
from energymodels.inference.approximate import APPROXIMATIONS, as_estimate
from energymodels.inference.estimate import Estimate, check_method, exact_solver
from energymodels.model.ancestry import is_ancestral
from energymodels.model.directed import Directed
from energymodels.model.model import Model
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array, slices
from energymodels.numerics.checks import as_count, as_number
from energymodels.numerics.streams import Seed, generator
from energymodels.sampling.ancestral import Ancestral
from energymodels.sampling.automatic import Automatic, equilibrate
from energymodels.sampling.budget import BUDGET, Budget, ConvergenceError
from energymodels.sampling.diagnostics import ranges
from energymodels.sampling.job import Job

__all__ = ["marginals", "mean_features"]

# Enough chains that their spread is itself a good estimate.
_N_CHAINS = 32
_FIRST_DRAWS = 256


@placed
def marginals(
    model: Model,
    *,
    given: Any = None,
    beta: float = 1.0,
    method: str = "auto",
    tolerance: float = 0.005,
    n_draws: int | None = None,
    budget: float = BUDGET,
    executor: Executor | None = None,
    seed: Seed = None,
) -> dict[str, Estimate]:
    """Each group's marginals: the probability of a two-state unit's upper state, those of a
    categorical unit's states, or a Gaussian unit's mean.

    `given` may have leading axes, which the results then have too. `method` is "exact", "mcmc",
    "auto" (exact if that is cheap), "mean_field" or "belief_propagation". With "mcmc", 32 chains a
    row are brought to agree as `Automatic` does it. They then run for `n_draws`, or until the
    standard errors of probabilities are within `tolerance` or the `budget` is spent.

    >>> import energymodels as em
    >>> em.marginals(em.Model(em.Spin("s", 2, bias=[0, 1])))["s"].value.round(3).tolist()
    [0.5, 0.881]
    """
    target, tolerance = (
        Target.of(model, given, beta),
        as_number("tolerance", tolerance, positive=True),
    )
    n_draws = None if n_draws is None else as_count("n_draws", n_draws)
    try:
        return _by_group(
            target, mean_features(target, method, generator(seed), tolerance, budget, n_draws)
        )
    except ConvergenceError as error:
        error.partial = _by_group(target, error.partial)
        raise


def mean_features(
    target: Target,
    method: str,
    rng: np.random.Generator,
    tolerance: float,
    budget: float = BUDGET,
    n_draws: int | None = None,
    n_chains: int = _N_CHAINS,
) -> Estimate:
    """An estimate of shape (row, feature). Each batch of rows has the whole budget."""
    Budget(budget)
    check_method(method, *APPROXIMATIONS)
    if method in APPROXIMATIONS:
        return as_estimate(target, method, of_means=True)
    if method == "auto" and isinstance(target.model, Directed) and not target.model.has_joint:
        method = "mcmc"
    if solver := exact_solver(target, method):
        means = solver.solve_possible(with_means=True).means
        return Estimate(means, np.zeros_like(means), True, method=str(solver))
    means, stderr = np.full((2, *target.known.shape), np.nan)
    if is_ancestral(target):
        return _ancestral_means(target, rng, tolerance, budget, n_draws, n_chains)
    for rows in slices(len(means), 2**20 // (n_chains * max(means.shape[1], 1))):
        part, spending = replace(target, known=target.known[rows]), Budget(budget)
        n_rows = len(part.known)
        walk, complaint = equilibrate(part, n_rows * n_chains, rng, spending)
        estimate = Estimate(means, stderr, False, method=f"{walk.name} with {n_chains} chains")
        totals, count, more = 0.0, 0, n_draws or _FIRST_DRAWS
        while more:
            totals, count = totals + walk.mean_features(more) * more, count + more
            spending.spend(more * walk.cycles)
            by_chain = (
                np.reshape(totals, (walk.chains.n_chains // n_rows, *part.known.shape)) / count
            )
            means[rows], stderr[rows], excess = _summary(part, by_chain, count)
            wanted = count * min(1.2 * (excess / tolerance) ** 2 - 1, 8) * (excess > tolerance)
            affordable = spending.left / walk.cycles
            more = (
                0
                if n_draws or complaint or affordable < count / 4
                else int(min(wanted, affordable))
            )
        if complaint:
            raise ConvergenceError(f"{complaint}; {spending.advice}", estimate)
    return estimate


def _ancestral_means(
    target: Target,
    rng: np.random.Generator,
    tolerance: float,
    budget: float,
    n_draws: int | None,
    n_chains: int,
) -> Estimate:
    assert isinstance(target.model, Directed)
    means, stderr = np.full((2, *target.known.shape), np.nan)
    cycles = n_chains * Networks(target.model).weighing_cycles
    most = Budget(budget).total / cycles / len(means)
    for row in slices(len(means), 1):
        part = replace(target, known=target.known[row])
        job = Job(part, n_chains, n_draws or _FIRST_DRAWS, 200, 1, None, False, rng)
        try:
            samples = Ancestral(Automatic(budget)).run(job)
        except ConvergenceError as error:
            means[row], stderr[row], _ = _summary(
                part, error.partial.chain_features[:, None], job.n_draws
            )
            error.partial = Estimate(means, stderr, False, method=error.partial.sampler)
            raise
        while True:
            means[row], stderr[row], excess = _summary(
                part, samples.chain_features[:, None], samples.n_draws
            )
            if n_draws or excess <= tolerance or 2 * samples.n_draws > most:
                break
            samples = samples.extend(samples.n_draws)
    return Estimate(means, stderr, False, method=f"{samples.sampler} with {n_chains} chains")


def _summary(target: Target, by_chain: Array, n_draws: int) -> tuple[Array, Array, float]:
    """Means, their standard errors, and the largest of those on the scale of a probability."""
    layout, is_free = target.model.layout, np.isnan(target.known)
    means = np.where(is_free, by_chain.mean(axis=0), target.known)
    stderr = by_chain.std(axis=0, ddof=1) / np.sqrt(len(by_chain)) * is_free
    # That spread is itself an estimate, and runs stop when it is low, so its own error is added.
    stderr *= 1 + 1 / np.sqrt(2 * (len(by_chain) - 1))
    is_finite = (layout.n_states > 0)[layout.unit_of]
    # A state that was never seen may still be about this likely.
    stderr = np.hypot(stderr, is_free * is_finite * 2 / (len(by_chain) * n_draws))
    return means, stderr, float((stderr / ranges(layout, means)).max(initial=0))


def _by_group(target: Target, means: Estimate) -> dict[str, Estimate]:
    layout = target.model.layout
    shape = (*target.shape, layout.n_features)
    parts = (layout.by_group(array.reshape(shape)) for array in (means.value, means.stderr))
    results = {}
    for (group, mean), (_, error) in zip(*parts, strict=True):
        if group.name in target.model.inputs:
            continue
        stderr = group.marginal(error) - group.marginal(0 * error)
        results[group.name] = replace(means, value=group.marginal(mean)[()], stderr=stderr[()])
    return results
