"""What the fit loop asks of a learning rule."""

import abc
import math
from collections.abc import Mapping
from typing import ClassVar, Protocol

import numpy as np

from energymodels.engine.backend import Minibatch, Step
from energymodels.learning.optimizers import SGD, Adam
from energymodels.learning.preparation import prepare
from energymodels.learning.problem import Problem
from energymodels.learning.scoring import quick_log_likelihood
from energymodels.model.data import Rows
from energymodels.model.model import Model
from energymodels.numerics.arrays import Array

__all__ = ["Learner", "Rule"]


class Learner(Protocol):
    """Holds the parameters during one run of updates.

    One with the attribute `at_once` is given up to that many batches end to end, and a `Step`
    whose fields may be arrays, with an item for each.
    """

    def step(self, batch: Minibatch, step: Step) -> bool:
        """Move the parameters along this batch's gradient; say whether they are still finite."""

    def parameters(self) -> Array:
        """A copy of θ."""

    def state(self) -> dict[str, Array]:
        """All that later steps depend on, but for the generator that it was made with."""

    def restore(self, state: Mapping[str, Array]) -> None:
        """Go on from the `state` of a learner that was made with the same arguments."""


class Rule(abc.ABC):
    """How a batch becomes a gradient.

    The loop keeps the optimizer, penalties, row weights, choices on held-out rows, callbacks and
    checkpoints. A rule's `repr` must show its settings, since a checkpoint is matched by it. Most
    rules are a `ChainRule` or a `GradientRule`.
    """

    # What `score` measures, for the history.
    score_name: ClassVar[str] = "log_likelihood"
    # Whether run length and penalties are chosen on held-out rows. If not, there is no penalty.
    selects: ClassVar[bool] = True
    # Whether the history records the cross-entropy of reconstructions.
    reconstructs: ClassVar[bool] = True
    # A factor on the weight decay that a fit starts from.
    decay_factor: ClassVar[float] = 1.0
    # A weight that moves this many natural steps in one round has run away.
    most_steps: ClassVar[float] = 1e3

    @abc.abstractmethod
    def learner(self, problem: Problem, rng: np.random.Generator) -> Learner: ...

    @property
    def runs_on_devices(self) -> bool:
        """Whether its steps all go through `problem.backend`, so that `device=` can move them."""
        return False

    def describe(self, model: Model) -> str:
        return repr(self)

    def prepare(self, problem: Problem, rng: np.random.Generator) -> Problem:
        """The problem with starting values for unset parameters, and each entry's natural step."""
        return prepare(problem, rng)

    def solve(self, problem: Problem) -> Model | None:
        """The trained model if it has a closed form, in which case no loop runs."""
        return None

    def score(
        self, problem: Problem, model: Model, rows: Rows, seconds: float, rng: np.random.Generator
    ) -> Array:
        """How well each held-out row is explained, in nats, for about this much of one core."""
        return quick_log_likelihood(model, rows, seconds, rng)

    def optimizer(self, problem: Problem) -> SGD | Adam:
        """Adam moves all weights at once, so the more neighbours a unit has, the lower the rate."""
        degree = np.diff(problem.model.polynomial.adjacency.indptr).max(initial=1)
        return Adam(rate=float(f"{min(0.05, max(4 / degree, 0.15 / math.sqrt(degree))):.2g}"))

    def batch_size(self, n_rows: int) -> int:
        return 128

    def seconds(self, problem: Problem) -> float:
        """Roughly what an update costs one core. It is never timed, so that seeds repeat."""
        return 3e-4 + 2e-10 * len(problem.scales) * (100 + problem.batch_size)
