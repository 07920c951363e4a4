"""Rescuing persistent chains that have stopped mixing.

Chains that are locked into their modes cannot tell how much weight the model gives each. The
gradient of those weights then never changes sign, and drives them arbitrarily far from the data's.
"""

import math
from collections import deque
from collections.abc import Mapping

import numpy as np

from energymodels.engine.backend import Backend, Minibatch
from energymodels.engine.plan import cycles_per_chain
from energymodels.exact import Solver
from energymodels.inference.importance import Annealing, Runs
from energymodels.learning.balance import balanced
from energymodels.learning.modes import Weighted, draws_near
from energymodels.learning.problem import Problem
from energymodels.learning.runaway import usable_model
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array
from energymodels.sampling.budget import CYCLES_PER_SECOND

__all__ = ["Redraw"]

# The chains are looked at after this many updates at most, and compared with this many looks.
_LOOK_EVERY, _N_LOOKS = 16, 8
_MOST_QUICK_VALUES, _FEWEST_WATCHED = 2**15, 32
# They are locked if they remember this share of the oldest look, and that share of what they do of
# the latest: a little that hardly fades, or much that fades slowly.
_LITTLE, _MUCH = (0.1, 0.8), (0.25, 0.6)
# Runs of these lengths may end before that shows, so it is enough that the data has clusters: that
# its variance lies along axes which typically have this much, where one bit has at most ¼.
_SHORT_RUNS, _CLUSTERED = range(4, 200), 2.0
# Redrawing may cost this many times what the updates do. Each costs this many seconds at least.
_ALLOWANCE, _OVERHEAD = 1.0, 0.003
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
        rows: Array,
        seconds: float,
        is_alone: bool,
        rng: np.random.Generator,
    ) -> None:
        """`rows` has the features of a row of data for each chain. An update costs `seconds`.

        If these chains' phase `is_alone`, the objective is the likelihood and nothing else.
        """
        self._balances = is_alone and not problem.rows_stand_in
        model, n_updates = problem.model, problem.n_updates
        self._model, self._rows, self._n_chains, self._rng = model, rows, len(rows), rng
        self._problem, self._n_updates, self._seconds = problem, n_updates, seconds
        layout = model.layout
        is_real = (layout.n_states == 0)[layout.unit_of]
        self._watched = ~layout.hidden[layout.unit_of] & ~np.isnan(rows).all(axis=0)
        self._watched[layout.first_feature[layout.n_states == 0] + 1] = False  # The squares.
        data = rows[:, self._watched]
        self._centre, spread = np.nanmean(data, axis=0), np.nanstd(data, axis=0)
        # Every unit counts as a bit does.
        is_real = is_real[self._watched]
        spread = np.where(is_real, 2 * spread, np.nanmax(data, axis=0) - np.nanmin(data, axis=0))
        self._spread = np.where(spread > 0, spread, 1)
        # A short run needs quicker looks, which only small chains can afford. Of large ones, a
        # few tell enough.
        is_small = rows.size <= _MOST_QUICK_VALUES
        self._look_every = min(max(n_updates // (128 if is_small else 24), 2), _LOOK_EVERY)
        self._n_watched = len(rows) if is_small else _FEWEST_WATCHED
        self._looks: deque[Array] = deque(maxlen=_N_LOOKS)
        # The updates so far, before the chains locked, and between redraws: 0 while they mix.
        self._count = self._mixed = self._interval = 0
        self._is_exact, self._factor = False, 1.0

    def advance(self, device: Backend, batches: Minibatch, steps: Array) -> bool:
        """`device.advance`, under the guard."""
        first = 0
        while first < len(steps):
            unwatched = 1 if self._interval else self._look_every - self._count % self._look_every
            last = min(first + unwatched, len(steps))
            if not self._advance(device, batches.part(first, last), steps[first:last]):
                return False
            first = last
        return True

    def _advance(self, device: Backend, batches: Minibatch, steps: Array) -> bool:
        self._count += len(steps)
        is_due = self._count % (self._interval or self._look_every) == 0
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
        if is_due and not self._interval and self._is_locked(device.chains()):
            self._mixed = self._count
            self._choose_method()
        if is_due and self._interval:
            device.restart(self._draws(Target.of(usable_model(self._model, device.parameters()))))
        return True

    def finished(self, theta: Array) -> Array:
        """θ as it is, or, after the run's last update, with its modes' weights put right."""
        if self._count < self._n_updates or not self._balances:
            return theta
        is_doubtful = self._interval or (self._n_updates in _SHORT_RUNS and self._has_clusters())
        return balanced(self._problem, theta, self._rng) if is_doubtful else theta

    def state(self) -> dict[str, Array]:
        return {
            "redraw.counts": np.array([self._count, self._mixed, self._interval, self._is_exact]),
            "redraw.factor": np.array(self._factor),
            "redraw.looks": np.array(self._looks),
        }

    def restore(self, state: Mapping[str, Array]) -> None:
        self._count, self._mixed, self._interval, self._is_exact = state["redraw.counts"].tolist()
        self._factor = float(state["redraw.factor"])
        self._looks.extend(state["redraw.looks"])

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

    def _is_locked(self, chains: Array) -> bool:
        self._looks.append(
            now := self._standardised(chains[:: max(len(chains) // self._n_watched, 1)])
        )
        if len(self._looks) < _N_LOOKS:
            return False

        def persists(now: Array, *signs: tuple[float, float]) -> bool:
            oldest, latest, own = (np.vdot(now, self._looks[index]) for index in (0, -2, -1))
            return any(oldest > max(least * own, fading * latest) for least, fading in signs)

        # Each chain keeps to its own mode, or all of them keep away from the data.
        return persists(now - now.mean(axis=0), _LITTLE, _MUCH) or persists(now, _MUCH)

    def _has_clusters(self) -> bool:
        rows = np.nan_to_num(self._standardised(self._rows[:128]))
        products = rows @ rows.T
        between_rows = np.vdot(products, products) - np.square(products.diagonal()).sum()
        return bool(between_rows > _CLUSTERED * (len(rows) - 1) * products.trace())

    def _standardised(self, features: Array) -> Array:
        return np.asarray((features[:, self._watched] - self._centre) / self._spread, np.float32)

    def _choose_method(self) -> None:
        solver = Solver(Target.of(self._model))
        sweep = cycles_per_chain(self._model) * self._n_chains / CYCLES_PER_SECOND
        annealing = 1.5 * _ANNEALING_STEPS * sweep
        self._is_exact = solver.is_cheap and solver.seconds < annealing + 2 * _OVERHEAD
        seconds = _OVERHEAD + (solver.seconds if self._is_exact else annealing)
        self._interval = math.ceil(seconds / (_ALLOWANCE * self._seconds))
