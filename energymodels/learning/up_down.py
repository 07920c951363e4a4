"""Training deep belief networks: one layer at a time, and then all together."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from energymodels.engine.backend import Backend, Step, Training
from energymodels.engine.particles import issue_jobs
from energymodels.engine.tape import issue
from energymodels.learning.greedy import Codes, pretrained
from energymodels.learning.optimizers import SGD, Adam
from energymodels.learning.problem import Problem
from energymodels.learning.rule import Learner
from energymodels.learning.rules import PCD
from energymodels.learning.scoring import quick_log_z
from energymodels.learning.wake_sleep import DirectedRule, Phases, WakeSleepLearner, halves
from energymodels.model.ancestry import top_features, top_target
from energymodels.model.data import Rows
from energymodels.model.directed import Directed
from energymodels.model.model import Model
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import as_count

__all__ = ["UpDown"]

# Fine-tuning starts near an optimum, at this share of the rate that would suit a new model.
_FINE = 0.05


@dataclass(frozen=True)
class UpDown(DirectedRule):
    """Wake-sleep below an undirected top, which learns from the wake states by PCD-`k`.

    Dreams start from the top's chains. Before that, each layer whose weights are unset is trained
    as an RBM on the codes of those below it, by `fit` with the options in `pretraining`.
    """

    k: int = 4
    n_chains: int = 128
    pretraining: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        as_count("k", self.k)
        as_count("n_chains", self.n_chains)
        if not isinstance(self.pretraining, Mapping):
            raise TypeError(
                f"pretraining is {self.pretraining!r}; expected options of fit, as a dict"
            )

    def phases(self) -> Phases:
        return Phases(1, 0.0, 1.0)

    def describe(self, model: Model) -> str:
        return f"an RBM for each layer in turn, then centered {self!r}"

    def prepare(self, problem: Problem, rng: np.random.Generator) -> Problem:
        model = pretrained(problem._replace(model=self._checked(problem)), self.pretraining, rng)
        return super().prepare(problem._replace(model=model), rng)

    def learner(self, problem: Problem, rng: np.random.Generator) -> Learner:
        return _UpDownLearner(problem, PCD(self.k, self.n_chains), rng)

    def score(
        self, problem: Problem, model: Model, rows: Rows, seconds: float, rng: np.random.Generator
    ) -> Array:
        found = super().score(problem, model, rows, seconds / 2, rng)
        for batch in rows.batches() if model.inputs else [slice(None)]:
            conditions = rows.conditions(batch)
            known = model.layout.to_features(conditions, len(found[batch]) if conditions else 1)
            found[batch] -= quick_log_z(top_target(Target(model, 1.0, known)), seconds, rng)
        return found

    def optimizer(self, problem: Problem) -> SGD | Adam:
        return Adam(float(f"{_FINE * super().optimizer(problem).rate:.2g}"))

    def seconds(self, problem: Problem) -> float:
        n_entries = problem.model.top_model().parameter_vector().size
        return super().seconds(problem) + 3e-4 + 2e-11 * n_entries * self.n_chains * (3 + self.k)

    def _check_top(self, model: Directed) -> None:
        if not model.top:
            raise ValueError(
                f"{self!r} needs an undirected top; pass model.directed(keep_top=True), or use "
                "em.ReweightedWakeSleep()"
            )
        top, base = model.top_model(), model.undirected()
        below = (part for part in base.parts if part not in top.parts)
        for name in (name for part in below for name in base.parameter_names(part).values()):
            if name in top.parameters and name not in model.fixed:
                raise ValueError(
                    f"{name} is shared by the undirected top and the groups below it, which are "
                    "trained apart; give each its own parameter"
                )


class _UpDownLearner(WakeSleepLearner):
    def __init__(self, problem: Problem, rule: PCD, rng: np.random.Generator) -> None:
        model = problem.model
        assert isinstance(model, Directed)
        self._features = top_features(model)
        self._drawn = [model.groups[name] for name in model.recognised if name in model.top]
        self._top = top = model.only(model.top_model().groups, visible=model.recognised)
        self._entries = np.concatenate([np.r_[model.entries[name]] for name in top.parameters])
        place = np.full(len(problem.scales) + 1, -1)
        place[self._entries] = np.arange(len(self._entries))
        rows = Codes(problem.rows, model, top)
        self._devices: list[Backend] = []

        def backend(training: Training, rng: np.random.Generator) -> Backend:
            self._devices.append(problem.backend(training, rng))
            return self._devices[-1]

        biases = place[halves(problem)[0].biases[self._features]]
        scales, decays = problem.scales[self._entries], problem.decays[self._entries]
        upper = Problem(top, rows, None, problem.batch_size, scales, decays, biases, backend)
        self._upper = rule.learner(
            upper._replace(n_updates=problem.n_updates, rows_stand_in=True), rng
        )
        # With inputs in it the top has no chains of its own for dreams to start from.
        self._dreams = bool(model.recognised) and not top.inputs
        super().__init__(problem, Phases(1, 0.0, float(self._dreams)), rng)

    def issue_passes(self, n_threads: int) -> None:
        issue_jobs(self.particles.wake(self._has_gaps, n_threads))
        issue(self._step_top)
        issue_jobs(self.particles.dream(True, n_threads) if self._dreams else [])

    def parameters(self) -> Array:
        theta = super().parameters()
        theta[self._entries] = self._upper.parameters()
        return theta

    def state(self) -> dict[str, Array]:
        return self._upper.state() | super().state()

    def restore(self, state: Mapping[str, Array]) -> None:
        self._upper.restore(state)
        for name, array in super().state().items():
            array[...] = state[name]

    def _step_top(self) -> bool:
        """Train the top on the wake states, and start the dreams from its chains."""
        particles, batch = self.particles, self.batch
        values = {**batch.values, **particles.values(self._drawn)}
        values = {name: x for name, x in values.items() if name in self._top.groups}
        is_finite = self._upper.step(batch._replace(values=values), Step(*self._step.tolist()))
        if self._dreams:
            chains = self._devices[0].chains()
            shape = len(particles.dreams), chains.shape[1]
            particles.dreams_start[:, self._features] = np.resize(chains, shape)
        return bool(is_finite)
