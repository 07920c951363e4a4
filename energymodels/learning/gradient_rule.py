"""Rules that only compute a gradient."""

import abc
from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np

from energymodels.engine.backend import Minibatch, Step
from energymodels.engine.updates import ParameterUpdate
from energymodels.learning.problem import Problem
from energymodels.learning.rule import Learner, Rule
from energymodels.numerics.arrays import Array

__all__ = ["Ascent", "Gradient", "GradientRule"]

Gradient: TypeAlias = Callable[[Array, Minibatch], Array]


class GradientRule(Rule):
    @abc.abstractmethod
    def gradient(self, problem: Problem, rng: np.random.Generator) -> Gradient:
        """A function from θ and a batch to the slope, by θ, of the objective to raise.

        The objective is the rows' weighted mean, in nats. The function may draw from `rng`, and
        must keep no other state. `Polynomial.chain_rule` converts a slope by coefficients.
        """

    def learner(self, problem: Problem, rng: np.random.Generator) -> Learner:
        return _PlainAscent(problem, self.gradient(problem, rng))


class Ascent(abc.ABC):
    """A learner whose whole state is θ and the optimizer's memory."""

    def __init__(self, problem: Problem) -> None:
        model = problem.model
        self._update = ParameterUpdate(
            model.parameter_vector(), problem.scales, problem.decays, model.polynomial.is_scale
        )

    @abc.abstractmethod
    def step(self, batch: Minibatch, step: Step) -> bool: ...

    def parameters(self) -> Array:
        return self._update.theta.copy()

    def state(self) -> dict[str, Array]:
        return self._update.arrays()

    def restore(self, state: Mapping[str, Array]) -> None:
        for name, array in self.state().items():
            array[...] = state[name]


class _PlainAscent(Ascent):
    def __init__(self, problem: Problem, gradient: Gradient) -> None:
        super().__init__(problem)
        self._gradient = gradient

    def step(self, batch: Minibatch, step: Step) -> bool:
        return self._update.apply(self._gradient(self._update.theta, batch), step)
