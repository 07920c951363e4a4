"""The search for a low state: ever longer anneals of a population, each merged into the best."""

import math
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np

from energymodels.engine.plan import plan_for
from energymodels.engine.threads import n_workers
from energymodels.inference.cooling import anneal, measure_cooling, measure_gaps
from energymodels.inference.descent import cold_weights
from energymodels.inference.population import Population
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array, slices
from energymodels.numerics.vectors import WIDTH

__all__ = ["Search"]

_FIRST_SWEEPS = 500
_GROWTH = 2
# With no time limit, the search ends when this many anneals in a row find the best energy again,
# or before one would take this many processor cycles.
_AGREEMENTS = 3
_BUDGET = 1e10
# The most of a time limit that measuring the schedule may take.
_TRIAL_SHARE = 0.25
_CYCLES_PER_SECOND = 3e9
_N_CHAINS = 2 * WIDTH
_LEAST_CHAINS = 2
# Chains that run at once hold about this many features.
_BATCH_FEATURES = 2**23
_MOST_FEATURES = 2**31
# The fine for a forbidden cell grows while fewer than this share of the chains avoid it.
_ALLOWED_SHARE = 0.25
_FINE_GROWTH = 3
_LARGEST_FINE = 1e4


@dataclass(frozen=True)
class Search:
    """`deadline` is a time by `perf_counter`, or inf. `stop_at` is an energy, or −inf."""

    n_sweeps: int | None = None
    n_chains: int | None = None
    deadline: float = math.inf
    stop_at: float = -math.inf

    def lowest(self, target: Target, init: Array | None, rng: np.random.Generator) -> Array:
        """The lowest features found for each row. They may be forbidden."""
        n_rows, n_features = target.known.shape
        n_chains = self.n_chains or self._count_chains(target)
        if n_chains * n_features > _MOST_FEATURES:
            raise ValueError(
                f"n_chains is {n_chains:,}; the limit for a model of this size is "
                f"{_MOST_FEATURES // n_features:,}"
            )
        weights, found = cold_weights(target.model), np.empty(target.known.shape)
        # With only these units free, the energy has a single minimum.
        layout, is_called = target.model.layout, target.model.polynomial.functions.units
        is_settled = (layout.n_states == 1) | (layout.is_gaussian & ~is_called)
        for rows in slices(n_rows, _BATCH_FEATURES // (n_chains * n_features)):
            batch, count = target.with_known(target.known[rows]), rows.stop - rows.start
            has_choices = (batch.free & ~is_settled).any()
            population = Population(batch, weights, n_chains if has_choices else 1, rng)
            if init is not None or not has_choices:
                population.offer(batch.known if init is None else init[rows])
            if has_choices and not population.has_reached(self.stop_at):
                share = replace(self, deadline=self._after(count / (n_rows - rows.start)))
                share._run(population, _BUDGET * count / n_rows)
            found[rows] = population.best
        return found

    def _after(self, share: float) -> float:
        """The time at which this share of what is left will have passed."""
        now = perf_counter()
        return now + share * (self.deadline - now)

    def _count_chains(self, target: Target) -> int:
        """Chains side by side are cheap, but a large job gains more from longer anneals."""
        plan, n_rows, most, cycles = plan_for(target.model), len(target.known), _N_CHAINS, _BUDGET
        if self.deadline < math.inf:
            most = max(most, WIDTH * n_workers())
            cycles = (self.deadline - perf_counter()) * _CYCLES_PER_SECOND * n_workers()
        in_time = WIDTH * cycles / (plan.cycles(WIDTH) * _FIRST_SWEEPS * n_rows)
        affordable = int(min(in_time, _BATCH_FEATURES / plan.n_positions))
        if affordable >= most:
            return most
        # Too few to fill every worker's vectors: each sweeps one chain at a time.
        return most // WIDTH if n_rows == 1 else max(affordable, _LEAST_CHAINS)

    def _run(self, population: Population, budget: float) -> None:
        chains, began = population.chains, perf_counter()
        population.scatter()
        population.collect()
        # Every anneal leaves this long for its descent and crossovers.
        closing = perf_counter() - began
        gaps = measure_gaps(chains, np.repeat(population.target.free, population.size, axis=0))
        # At this fine, no single move gains by breaking a constraint.
        fine = gaps.largest * population.has_constraints
        n_sweeps: float = self.n_sweeps or _FIRST_SWEEPS
        cooling, agreements = None, 0
        while perf_counter() + closing < self.deadline and not population.has_reached(self.stop_at):
            if cooling is None:
                population.scatter()
                cooling = measure_cooling(chains, gaps, fine, self._after(_TRIAL_SHARE))
            began = perf_counter()
            population.scatter()
            anneal(chains, cooling, n_sweeps, self.deadline - closing, population.select)
            annealed = perf_counter()
            agreements = agreements + 1 if population.collect() else 0
            if self.n_sweeps or n_sweeps == math.inf:
                return
            n_sweeps, closing = n_sweeps * _GROWTH, perf_counter() - annealed
            if self.deadline == math.inf:
                if agreements >= _AGREEMENTS or n_sweeps * chains.cycles > budget:
                    return
            elif self.deadline - annealed < (annealed - began) * _GROWTH * (1 + _GROWTH):
                n_sweeps = math.inf  # The last anneal takes the time that is too short for two.
            if population.allowed_share < _ALLOWED_SHARE and fine < _LARGEST_FINE * gaps.largest:
                cooling, fine = None, fine * _FINE_GROWTH
