"""The updates of one round of training."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from energymodels.learning.feed import Feed
from energymodels.learning.optimizers import SGD, Adam, Schedule
from energymodels.learning.problem import Problem
from energymodels.learning.rule import Rule
from energymodels.learning.runaway import RunawayError, usable_model
from energymodels.model.model import Model
from energymodels.numerics.arrays import Array

__all__ = ["Run"]


class Run:
    """`problem.n_updates` steps along the schedule, of which `done` are behind it."""

    def __init__(
        self, problem: Problem, rule: Rule, optimizer: SGD | Adam, schedule: Schedule, seed: int
    ) -> None:
        self.problem, self._rule, self._schedule = problem, rule, schedule
        self.optimizer = optimizer
        self._feed, self._seed = Feed(problem, seed), seed
        # The latest model that passed its checks, and the updates that led to it.
        self.model, self.checked = problem.model, 0
        self.n_retreats = 0
        self._begin()

    @property
    def rate(self) -> float:
        """That of the latest update."""
        return self.optimizer.rate * self._schedule(max(self.done - 1, 0) / self.problem.n_updates)

    def advance(self, most: int) -> None:
        """Make at least one update, and at most this many."""
        problem, learner, done = self.problem, self._learner, self.done
        count = min(most, getattr(learner, "at_once", 1))
        factors = [self._schedule(at / problem.n_updates) for at in range(done, done + count)]
        number = done - self._begun + 1
        when = (
            (number, factors[0]) if count == 1 else (number + np.arange(count), np.array(factors))
        )
        step = self.optimizer.step(*when, problem.weight_decay, problem.l1)
        if not learner.step(self._feed.batches(done, count, self._rng), step):
            raise RunawayError("the parameters are no longer finite")
        self.done += count

    def current(self) -> Model:
        """The model as it stands, or a `RunawayError`."""
        problem, theta = self.problem, self._learner.parameters()
        model, first = usable_model(problem.model, theta), 0
        for name, start in problem.model.parameters.items():
            span, first = slice(first, first + start.size), first + start.size
            distance = np.zeros(start.size)
            np.subtract(theta[span], start.ravel(), out=distance, where=problem.decays[span])
            np.abs(distance, out=distance)
            if (distance / self._rule.most_steps > problem.scales[span]).any():
                raise RunawayError(f"{name} has moved by {distance.max():.3g}")
        return model

    def check(self) -> None:
        """Make the model as it stands the one to fall back on."""
        self.model, self.checked = self.current(), self.done

    def retreat(self) -> None:
        """Go back to the last good model, with half the rate."""
        self._slow_down(1)
        self._begin()

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        facts = {
            "counts": [self.done, self._begun, self.checked, self.n_retreats],
            "rng": self._rng.bit_generator.state,
        }
        models = {"good": self.model, "begun": self._first_model}
        return facts, self._learner.state() | {k: m.parameter_vector() for k, m in models.items()}

    def restore(self, facts: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
        if facts["counts"][-1]:  # After a retreat, the learner was made for another model.
            self.model = self.problem.model.with_parameter_vector(arrays["begun"])
            self.checked = facts["counts"][1]
            self._begin()
        self.done, self._begun, self.checked, n_retreats = facts["counts"]
        self._slow_down(n_retreats)
        self.model = self.problem.model.with_parameter_vector(arrays["good"])
        self._learner.restore(arrays)
        self._rng.bit_generator.state = facts["rng"]

    def _slow_down(self, n_retreats: int) -> None:
        self.n_retreats += n_retreats
        self.optimizer = replace(self.optimizer, rate=self.optimizer.rate / 2**n_retreats)

    def _begin(self) -> None:
        self.done = self._begun = self.checked
        self._first_model = self.model
        self._rng = np.random.default_rng(np.random.SeedSequence(self._seed).spawn(1)[0])
        rest = self.problem._replace(model=self.model, n_updates=self.problem.n_updates - self.done)
        self._learner = self._rule.learner(rest, self._rng)
