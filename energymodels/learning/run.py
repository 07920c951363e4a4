"""The updates of one round of training."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from energymodels.learning.feed import Feed
from energymodels.learning.optimizers import SGD, Adam, Schedule
from energymodels.learning.problem import Problem
from energymodels.learning.rule import Rule
from energymodels.learning.runaway import RunawayError, is_always_usable, usable_model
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
        # The latest model or θ that passed its checks, and the updates that led to it.
        self._good: Model | Array = problem.model
        self.checked = 0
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
        number, penalties = done - self._begun + 1, (problem.weight_decay, problem.l1)
        if count == 1:
            step = self.optimizer.step(number, factors[0], *penalties)
        else:
            step = self.optimizer.step(number + np.arange(count), np.array(factors), *penalties)
        if not learner.step(self._feed.batches(done, count, self._rng), step):
            raise RunawayError("the parameters are no longer finite")
        self.done += count

    @property
    def model(self) -> Model:
        """The latest model that passed its checks."""
        if not isinstance(self._good, Model):
            self._good = self.problem.model.with_parameter_vector(self._good)
        return self._good

    def check(self) -> None:
        """Make the model as it stands the one to fall back on, or raise a `RunawayError`."""
        problem, theta = self.problem, self._learner.parameters()
        # Building a model takes longer than a small one's epoch, so it waits if it cannot fail.
        is_usable = is_always_usable(problem.model) and not np.isnan(theta).any()
        good = theta if is_usable else usable_model(problem.model, theta)
        with np.errstate(invalid="ignore"):
            distance = np.abs(theta - problem.model.parameter_vector())
            has_run = problem.decays & (distance > self._rule.most_steps * problem.scales)
        if has_run.any():
            name = next(k for k, span in problem.model.entries.items() if has_run[span].any())
            raise RunawayError(f"{name} has moved by {distance[has_run].max():.3g}")
        self._good, self.checked = good, self.done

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
            self._good = arrays["begun"]
            self.checked = facts["counts"][1]
            self._begin()
        self.done, self._begun, self.checked, n_retreats = facts["counts"]
        self._slow_down(n_retreats)
        self._good = arrays["good"]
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
