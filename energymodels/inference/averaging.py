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
from energymodels.sampling.budget import BUDGET, CYCLES_PER_SECOND, Budget, ConvergenceError
from energymodels.sampling.diagnostics import ranges
from energymodels.sampling.job import Job

__all__ = ["LEAST_VISIT", "Averaging", "standard_errors"]

_FIRST_DRAWS = 256
# Chains that run at once hold about this many features.
_BATCH_FEATURES = 2**20
# Several rows get this share of their budget to agree in. The rest is for those that do not.
_TRIAL_SHARE = 0.25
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
    # The rows that the complaint is about.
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
        """An estimate of shape (row, feature). Batches of rows share what is left of the budget."""
        means, stderr = np.full((2, *target.known.shape), np.nan)
        budget, n_rows = Budget(self.budget), len(means)
        start, at_once = self._agreeing, _BATCH_FEATURES // (self.n_chains * means.shape[1] or 1)
        if is_ancestral(target):
            start, at_once = self._ancestral, 1

        def attempt(rows: Array, cycles: float, trial_share: float) -> _Source:
            part = target.with_known(target.known[rows])
            own = Budget(trial_share * cycles / CYCLES_PER_SECOND)
            source = start(part, own, rng)
            budget.spend(spent := own.total - own.left)
            left = cycles - spent
            if source.complaint:  # Only the rows that agree are worth averaging for long.
                left = own.total * (1 - len(source.apart) / len(rows)) * (trial_share < 1)
            means[rows], stderr[rows], n_draws = self._average(part, source, left)
            budget.spend(0 if self.n_draws else n_draws * source.cycles)
            return source

        for batch in slices(n_rows, at_once):
            rows = np.r_[batch]
            later = budget.left * (1 - len(rows) / (n_rows - batch.start))
            source = attempt(rows, budget.left - later, _TRIAL_SHARE if len(rows) > 1 else 1)
            if source.complaint and len(rows) > 1 and budget.left > later:
                source = attempt(rows[source.apart], budget.left - later, 1)
            method, complaint = f"{source.name} with {self.n_chains} chains", source.complaint
            estimate = Estimate(means, stderr, False, method=method)
            if budget.left <= 0 and batch.stop < n_rows:
                complaint = complaint or f"only {batch.stop:,} of {n_rows:,} rows were sampled"
            if complaint:
                raise ConvergenceError(f"{complaint}; {budget.advice}", estimate)
        return estimate

    def _agreeing(self, target: Target, budget: Budget, rng: np.random.Generator) -> _Source:
        walk, complaint = equilibrate(target, len(target.known) * self.n_chains, rng, budget)
        visit = max(_VISIT_SHARE * (budget.total - budget.left) / (walk.cycles or np.inf), 1)
        apart = np.flatnonzero(walk.is_apart | ~walk.is_apart.any())
        return _Source(walk.name, walk.mean_features, walk.cycles, visit, complaint, apart)

    def _ancestral(self, target: Target, budget: Budget, rng: np.random.Generator) -> _Source:
        assert isinstance(target.model, Directed)
        job = Job(target, self.n_chains, 1, 200, 1, None, False, rng)
        top, has_top = Budget(budget.seconds / 2), top_target(target).free.any()
        budget.spend(top.total * has_top)
        try:
            samples, complaint = Ancestral(Automatic(top.seconds)).run(job), ""
        except ConvergenceError as error:
            samples, complaint = error.partial, str(error).partition(f"; {top.advice}")[0]
        resume = samples.resume
        assert resume
        return _Source(
            samples.sampler,
            lambda count: resume(count).chain_features,
            self.n_chains * Networks(target.model).weighing_cycles,
            LEAST_VISIT if has_top else 1,
            complaint,
            np.arange(1),
        )

    def _average(self, target: Target, source: _Source, cycles: float) -> tuple[Array, Array, int]:
        """The means, their errors and the draws of each chain, within about so many `cycles`."""
        layout, is_free = target.model.layout, np.isnan(target.known)
        totals, count, more = 0.0, 0, self.n_draws or _FIRST_DRAWS
        while True:
            sums = source.advance(more) * more
            totals += sums.reshape(len(sums) // len(is_free), *is_free.shape)
            count += more
            by_chain = np.divide(totals, count)
            scales = ranges(layout, means := by_chain.mean(axis=0))
            stderr = standard_errors(
                by_chain, count / source.visit, np.nan_to_num(scales, posinf=0)
            )
            excess = (is_free * stderr / scales).max(initial=0) / self.tolerance
            affordable = cycles / source.cycles - count if source.cycles else 0
            if self.n_draws or excess <= 1 or affordable < count / 4:
                break
            more = int(min(count * min(1.2 * excess**2 - 1, 8), affordable))
        return np.where(is_free, means, target.known), stderr * is_free, count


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
