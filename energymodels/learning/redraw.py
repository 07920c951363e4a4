"""Rescuing persistent chains that have stopped mixing.

Chains that are locked into their modes cannot tell how much weight the model gives each. The
gradient of those weights then never changes sign, and drives them arbitrarily far from the data's.
"""

import math
from collections.abc import Mapping

import numpy as np

from energymodels.engine.backend import Backend, Minibatch, Phases
from energymodels.engine.plan import cycles_per_chain
from energymodels.exact import Solver
from energymodels.inference.importance import Annealing, Runs
from energymodels.learning.balance import balanced
from energymodels.learning.modes import Weighted, draws_near
from energymodels.learning.problem import Problem
from energymodels.learning.runaway import usable_model
from energymodels.learning.watch import Watch
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array
from energymodels.sampling.budget import CYCLES_PER_SECOND

__all__ = ["Redraw"]

# Runs of these lengths may end before a lock shows, so it is enough that the data has clusters.
_SHORT_RUNS = range(4, 200)
# Redrawing may cost this many times what the updates do. Each costs this many seconds at least,
# and this many more for each parameter.
_ALLOWANCE, _OVERHEAD, _PER_ENTRY = 1.0, 0.003, 1e-7
_ANNEALING_STEPS = 200
# The cap on a step's KL divergence, in nats, when the chains lock and at the end of the run.
_FIRST_CAP, _LAST_CAP = 30.0, 1e-4


class Redraw:
    """Watches the free chains. Once they are locked, it keeps replacing them with fresh draws.

    Between draws nothing corrects the modes' weights, so it also caps the KL divergence of each
    step, ever more tightly. Chains that mix need no cap: large steps only help them along.
    """

    def __init__(
        self,
        problem: Problem,
        phases: Phases,
        rows: Array,
        seconds: float,
        rng: np.random.Generator,
    ) -> None:
        """`rows` has the features of some rows of data. An update costs `seconds`."""
        self._problem, self._rows, self._seconds, self._rng = problem, rows, seconds, rng
        self._model, self._n_updates = problem.model, problem.n_updates
        self._n_chains = max(free.n_chains for free in phases.free)
        self._watch = Watch(self._model.layout, rows, self._n_chains, self._n_updates)
        # With further phases, the objective is not the likelihood.
        self._balances = len(phases.free) == 1 and not problem.rows_stand_in
        # The updates so far, before the chains locked, and between redraws: 0 while they mix.
        self._count = self._mixed = self._interval = 0
        self._is_exact, self._factor = False, 1.0

    def advance(self, device: Backend, batches: Minibatch, steps: Array) -> bool:
        """`device.advance`, under the guard."""
        first = 0
        while first < len(steps):
            every = 1 if self._interval else self._watch.interval
            last = min(first + every - self._count % every, len(steps))
            if not self._advance(device, batches.part(first, last), steps[first:last]):
                return False
            first = last
        return True

    def _advance(self, device: Backend, batches: Minibatch, steps: Array) -> bool:
        self._count += len(steps)
        is_due = self._count % (self._interval or self._watch.interval) == 0
        is_measured = self._interval and self._count % min(self._interval, 4) == 0
        if is_measured:
            device.mark()
        steps[:, 0] *= self._factor  # The rate.
        if not device.advance(batches, steps):
            return False
        if is_measured:
            done = (self._count - self._mixed) / max(self._n_updates - self._mixed, 1)
            cap = _FIRST_CAP * (_LAST_CAP / _FIRST_CAP) ** done
            # KL grows as the square of the rate; go half of the way, since it is noisy.
            ratio = (cap / max(device.divergence(), cap / 4)) ** 0.25
            self._factor = min(self._factor * ratio, 1.0)
        if is_due and not self._interval and self._watch.is_locked(device.chains()):
            self._mixed = self._count
            self._choose_method()
        if is_due and self._interval:
            device.restart(self._draws(Target.of(usable_model(self._model, device.parameters()))))
        return True

    def finished(self, theta: Array) -> Array:
        """θ as it is, or, after the run's last update, with its modes' weights put right."""
        if self._count < self._n_updates or not self._balances:
            return theta
        is_doubtful = self._interval or (
            self._n_updates in _SHORT_RUNS and self._watch.sees_clusters()
        )
        return balanced(self._problem, theta, self._rng) if is_doubtful else theta

    def state(self) -> dict[str, Array]:
        return {
            "redraw.counts": np.array([self._count, self._mixed, self._interval, self._is_exact]),
            "redraw.factor": np.array(self._factor),
            "redraw.looks": np.array(self._watch.looks),
        }

    def restore(self, state: Mapping[str, Array]) -> None:
        self._count, self._mixed, self._interval, self._is_exact = state["redraw.counts"].tolist()
        self._factor = float(state["redraw.factor"])
        self._watch.looks.extend(state["redraw.looks"])

    def _draws(self, target: Target) -> Array:
        if self._is_exact:
            return np.asarray(Solver(target).draws(self._n_chains, self._rng)[0])
        runs = Runs(target, Annealing(_ANNEALING_STEPS, max(self._n_chains, 2), 1), self._rng)
        log_weights = runs.forward(_ANNEALING_STEPS)[0]
        rivals = (
            Weighted(runs.chains.read(), log_weights),
            draws_near(target, self._rows, self._rng),
        )
        return max(rivals, key=lambda draws: draws.log_z).resampled(self._n_chains, self._rng)

    def _choose_method(self) -> None:
        solver = Solver(Target.of(self._model))
        sweep = cycles_per_chain(self._model) * self._n_chains / CYCLES_PER_SECOND
        annealing = 1.5 * _ANNEALING_STEPS * sweep
        self._is_exact = solver.is_cheap and solver.seconds < annealing + 2 * _OVERHEAD
        seconds = _OVERHEAD + (solver.seconds if self._is_exact else annealing)
        seconds += _PER_ENTRY * len(self._problem.scales)
        self._interval = math.ceil(seconds / (_ALLOWANCE * self._seconds))
