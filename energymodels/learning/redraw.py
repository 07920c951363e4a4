"""Rescuing persistent chains that have stopped mixing.

Chains that are locked into their modes cannot tell how much weight the model gives each. The
gradient of those weights then never changes sign, and drives them arbitrarily far from the data's.
"""

import math
from collections import deque
from collections.abc import Mapping

import numpy as np

from energymodels.engine.backend import Backend, Training
from energymodels.engine.plan import plan_for
from energymodels.exact import Solver
from energymodels.inference.importance import annealed_draws
from energymodels.learning.runaway import usable_model
from energymodels.model.model import Model
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array
from energymodels.numerics.vectors import WIDTH
from energymodels.sampling.budget import CYCLES_PER_SECOND

__all__ = ["Redraw"]

# The chains are looked at after this many updates, and compared with this many earlier looks.
_LOOK_EVERY, _N_LOOKS = 16, 8
# They are locked if they remember this much of the oldest look, and nearly as much as the latest.
_LEAST_MEMORY, _SLOWEST_FADING = 0.1, 0.8
# Redrawing takes about this many seconds of one core in a run, and this many for each redraw.
_ALLOWANCE, _OVERHEAD = 10.0, 0.004
_ANNEALING_STEPS = 200


class Redraw:
    """Watches the free chains. Once they are locked, it keeps replacing them with fresh draws."""

    def __init__(self, training: Training, n_updates: int, rng: np.random.Generator) -> None:
        self._training, self._n_updates, self._rng = training, n_updates, rng
        layout = training.model.layout
        self._watched = ~layout.hidden[layout.unit_of]
        self._watched[layout.first_feature[layout.n_states == 0] + 1] = False  # The squares.
        data = training.start[:, self._watched]
        self._centre = data.mean(axis=0)
        # Real units count in standard deviations.
        is_real = (layout.n_states == 0)[layout.unit_of[self._watched]]
        self._spread = np.where(is_real & (data.std(axis=0) > 0), data.std(axis=0), 1)
        self._looks: deque[Array] = deque(maxlen=_N_LOOKS)
        # The updates so far, and between redraws: 0 while the chains mix.
        self._count = self._interval = 0
        self._is_exact = False

    def after_update(self, device: Backend) -> None:
        self._count += 1
        if (
            not self._interval
            and self._count % _LOOK_EVERY == 0
            and self._is_locked(device.chains())
        ):
            self._choose_method()
        if self._interval and self._count % self._interval == 0:
            device.restart(self._draws(usable_model(self._training.model, device.parameters())))

    def state(self) -> dict[str, Array]:
        return {
            "redraw.counts": np.array([self._count, self._interval, self._is_exact]),
            "redraw.looks": np.array(self._looks),
            "redraw.centre": self._centre,
            "redraw.spread": self._spread,
        }

    def restore(self, state: Mapping[str, Array]) -> None:
        self._count, self._interval, self._is_exact = state["redraw.counts"].tolist()
        self._looks.extend(state["redraw.looks"])
        self._centre, self._spread = state["redraw.centre"], state["redraw.spread"]

    def _draws(self, model: Model) -> Array:
        target, n_chains = Target.of(model), len(self._training.start)
        if self._is_exact:
            return np.concatenate([x for _, _, x in Solver(target).draws(n_chains, self._rng)])
        return annealed_draws(target, n_chains, _ANNEALING_STEPS, self._rng)

    def _is_locked(self, chains: Array) -> bool:
        now = (chains[:, self._watched] - self._centre) / self._spread
        self._looks.append(now)
        if len(self._looks) < _N_LOOKS:
            return False
        oldest, latest, own = ((now * self._looks[index]).sum() for index in (0, -2, -1))
        return bool(oldest > max(_LEAST_MEMORY * own, _SLOWEST_FADING * latest))

    def _choose_method(self) -> None:
        model, n_chains = self._training.model, len(self._training.start)
        plan, solver = plan_for(model), Solver(Target.of(model))
        sweep = min(plan.cycles(1), plan.cycles(WIDTH) / WIDTH) * n_chains / CYCLES_PER_SECOND
        annealing = 1.2 * _ANNEALING_STEPS * sweep
        self._is_exact = solver.is_cheap and solver.seconds < annealing + 2 * _OVERHEAD
        seconds = _OVERHEAD + (solver.seconds if self._is_exact else annealing)
        self._interval = max(2, math.ceil(self._n_updates * seconds / _ALLOWANCE))
