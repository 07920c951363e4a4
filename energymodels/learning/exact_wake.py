"""Stochastic EM for directed models whose posterior is cheap, but beyond q."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from energymodels.engine.backend import Minibatch, Step
from energymodels.engine.network import Networks
from energymodels.engine.particles import issue_jobs
from energymodels.exact import Solver
from energymodels.learning.problem import Problem
from energymodels.learning.rule import Learner
from energymodels.learning.runaway import usable_model
from energymodels.learning.wake_sleep import DirectedRule, Phases, WakeSleepLearner
from energymodels.model.data import Rows
from energymodels.model.directed import Directed
from energymodels.model.model import Model
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array

__all__ = ["ExactWake", "suits_exact_wake"]

# The posterior is that of a model at most this many updates old, since building it takes long.
_REFRESH = 8
_MOST_ROW_SECONDS, _MOST_COEFFICIENTS, _N_PROBED = 1e-4, 100_000, 128


@dataclass(frozen=True)
class ExactWake(DirectedRule):
    """Both p and q learn from an exact draw of each row's hidden and missing units."""

    def phases(self) -> Phases:
        return Phases(1, 1.0, 0.0)

    def describe(self, model: Model) -> str:
        return "stochastic EM, with exact draws of the hidden units"

    def learner(self, problem: Problem, rng: np.random.Generator) -> Learner:
        return _ExactWakeLearner(problem, self.phases(), rng)

    def score(
        self, problem: Problem, model: Model, rows: Rows, seconds: float, rng: np.random.Generator
    ) -> Array:
        targets = (Target(model, 1.0, rows.features(batch, rng)) for batch in rows.batches())
        return np.concatenate([Solver(target).log_z() for target in targets])

    def seconds(self, problem: Problem) -> float:
        return 1e-3 + 3 * problem.batch_size * _row_seconds(problem.model, problem.rows)


def suits_exact_wake(model: Directed, rows: Rows | None) -> bool:
    """Whether hidden units form chains within a group, as in an HMM, that are cheap to sum out.

    q would make them independent.
    """
    if model.top or model.undirected().polynomial.n_coefficients > _MOST_COEFFICIENTS:
        return False
    is_chained = any(x.is_sequential and x.group.hidden for x in Networks(model).generative.layers)
    return is_chained and model.has_joint and _row_seconds(model, rows) <= _MOST_ROW_SECONDS


def _row_seconds(model: Model, rows: Rows | None) -> float:
    if rows:
        chosen = np.arange(_N_PROBED) * rows.n_rows // _N_PROBED
        known = rows.features(chosen, np.random.default_rng(0))
    else:
        is_hidden = model.layout.hidden[model.layout.unit_of]
        known = np.tile(np.where(is_hidden, np.nan, 0), (_N_PROBED, 1))
    solver = Solver(Target(model, 1.0, known))
    return solver.seconds / _N_PROBED if solver.is_cheap else np.inf


class _ExactWakeLearner(WakeSleepLearner):
    def __init__(self, problem: Problem, phases: Phases, rng: np.random.Generator) -> None:
        super().__init__(problem, phases, rng)
        self._model, self._age = problem.model, np.zeros((), np.int64)
        self._theta = self._model.parameter_vector()

    def step(self, batch: Minibatch, step: Step) -> bool:
        if self._age == _REFRESH:
            self._theta[...], self._age[...] = self.parameters(), 0
            self._model = usable_model(self._model, self._theta)
        self._age += 1
        known = self._model.layout.to_features(batch.values, len(batch.weights))
        for rows, features in Solver(Target(self._model, 1.0, known)).draws_in_pieces(1, self._rng):
            self.particles.known[rows] = features
        return super().step(batch._replace(values={}), step)

    def issue_passes(self, n_threads: int) -> None:
        issue_jobs(self.particles.score(n_threads))

    def state(self) -> dict[str, Array]:
        return super().state() | {"posterior": self._theta, "age": self._age}

    def restore(self, state: Mapping[str, Array]) -> None:
        super().restore(state)
        self._model = self._model.with_parameter_vector(self._theta)
