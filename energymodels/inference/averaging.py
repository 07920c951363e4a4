"""Mean features from Markov chains, with standard errors from the spread between them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from energymodels.engine.network import Networks
from energymodels.inference.estimate import Estimate
from energymodels.model.ancestry import is_ancestral, top_target
from energymodels.model.directed import Directed
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array, slices
from energymodels.numerics.checks import as_count, as_number
from energymodels.sampling.ancestral import Ancestral
from energymodels.sampling.automatic import Automatic, equilibrate
from energymodels.sampling.budget import BUDGET, Budget, ConvergenceError
from energymodels.sampling.diagnostics import ranges
from energymodels.sampling.job import Job

__all__ = ["LEAST_VISIT", "Averaging", "standard_errors"]

_FIRST_DRAWS = 256
# Chains that run at once hold about this many features.
_BATCH_FEATURES = 2**20
# Chains agree once those that started in minor modes have left them, so a later visit to such a
# mode may last this share of the sweeps that agreeing took.
_VISIT_SHARE = 1 / 12
# That share, if chains agree at the first look.
LEAST_VISIT = 16


class _Source(NamedTuple):
    """Chains that are ready to be averaged. Chain i is for row i modulo the number of rows."""

    name: str
    # Takes this many further draws, and returns each chain's mean over them.
    advance: Callable[[int], Array]
    cycles: float
    # How many draws in a row a rare state may last.
    visit: float
    complaint: str
    # The rows that the complaint is about, if it is not about all.
    apart: Array


@dataclass(frozen=True)
class Averaging:
    """`n_chains` for each row run for `n_draws`, or else until the standard errors of
    probabilities are within `tolerance` or the `budget` is spent.
    """

    tolerance: float
    budget: float = BUDGET
    n_draws: int | None = None
    # Enough that their spread is itself a good estimate.
    n_chains: int = 32

    def __post_init__(self) -> None:
        as_number("tolerance", self.tolerance, positive=True)
        Budget(self.budget)
        if self.n_draws is not None:
            as_count("n_draws", self.n_draws)

    def means(self, target: Target, rng: np.random.Generator) -> Estimate:
        """An estimate of shape (row, feature). Each batch of rows has the whole budget."""
        means, stderr = np.full((2, *target.known.shape), np.nan)
        start, at_once = self._agreeing, _BATCH_FEATURES // (self.n_chains * means.shape[1] or 1)
        seconds = self.budget
        if is_ancestral(target):
            start, at_once, seconds = self._ancestral, 1, self.budget / len(means)
        waiting = [np.r_[rows] for rows in slices(len(means), at_once)]
        while waiting:
            rows, budget = waiting.pop(0), Budget(seconds)
            part = target.with_known(target.known[rows])
            source = start(part, budget, rng)
            has_few_apart = 0 < len(source.apart) <= len(rows) / 2
            is_lost = bool(source.complaint) and not has_few_apart
            means[rows], stderr[rows] = self._average(part, source, budget, is_lost)
            estimate = Estimate(
                means, stderr, False, method=f"{source.name} with {self.n_chains} chains"
            )
            if is_lost:
                raise ConvergenceError(source.complaint, estimate)
            if has_few_apart:  # They make a batch of their own.
                waiting.append(rows[source.apart])
        return estimate

    def _agreeing(self, target: Target, budget: Budget, rng: np.random.Generator) -> _Source:
        walk, complaint = equilibrate(target, len(target.known) * self.n_chains, rng, budget)
        visit = max(_VISIT_SHARE * (budget.total - budget.left) / (walk.cycles or np.inf), 1)
        complaint = complaint and f"{complaint}; {budget.advice}"
        apart = np.flatnonzero(walk.is_apart)
        return _Source(walk.name, walk.mean_features, walk.cycles, visit, complaint, apart)

    def _ancestral(self, target: Target, budget: Budget, rng: np.random.Generator) -> _Source:
        assert isinstance(target.model, Directed)
        job = Job(target, self.n_chains, 1, 200, 1, None, False, rng)
        try:
            samples, complaint = Ancestral(Automatic(self.budget)).run(job), ""
        except ConvergenceError as error:
            samples, complaint = error.partial, str(error)
        resume = samples.resume
        assert resume
        return _Source(
            samples.sampler,
            lambda count: resume(count).chain_features,
            self.n_chains * Networks(target.model).weighing_cycles,
            LEAST_VISIT if top_target(target).free.any() else 1,
            complaint,
            np.zeros(0, np.intp),
        )

    def _average(
        self, target: Target, source: _Source, budget: Budget, is_lost: bool
    ) -> tuple[Array, Array]:
        layout, is_free = target.model.layout, np.isnan(target.known)
        totals, count, more = 0.0, 0, self.n_draws or _FIRST_DRAWS
        while True:
            sums = source.advance(more) * more
            totals += sums.reshape(len(sums) // len(is_free), *is_free.shape)
            count += more
            budget.spend(more * source.cycles)
            by_chain = np.divide(totals, count)
            scales = ranges(layout, means := by_chain.mean(axis=0))
            stderr = standard_errors(
                by_chain, count / source.visit, np.nan_to_num(scales, posinf=0)
            )
            excess = (is_free * stderr / scales).max(initial=0) / self.tolerance
            affordable = budget.left / source.cycles if source.cycles else 0
            if self.n_draws or excess <= 1 or affordable < count / 4 or is_lost:
                break
            more = int(min(count * min(1.2 * excess**2 - 1, 8), affordable))
        return np.where(is_free, means, target.known), stderr * is_free


def standard_errors(by_chain: Array, n_visits: float, scales: Array | float) -> Array:
    """Those of the mean of chains' means, if each had time for `n_visits` to a rare state that
    differs by `scales`.
    """
    n_chains = len(by_chain)
    # The spread is itself an estimate, and runs stop when it is low, so its own error is added.
    spread = by_chain.std(axis=0, ddof=1) * (1 + 1 / np.sqrt(2 * (n_chains - 1)))
    # A rare state may have been due two more visits than it had.
    unseen = min(2 / (n_chains * n_visits), 0.5) * scales
    return np.asarray(np.hypot(spread / np.sqrt(n_chains), unseen))
