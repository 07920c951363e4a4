"""Chain rules whose free phases compare each row with states of their own making."""

import abc
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from energymodels.engine.backend import FreePhase, Training
from energymodels.engine.batch import Batch
from energymodels.engine.chains import Actions
from energymodels.engine.cpu_backend import CpuBackend
from energymodels.engine.ordering import Stage
from energymodels.engine.phase import Clamped, Free
from energymodels.learning.problem import Problem
from energymodels.learning.rule import Learner
from energymodels.learning.rules import ChainRule

__all__ = ["Contrast", "ContrastRule"]


class Contrast(Free):
    """A free phase with a chain for each row, which may also rewrite the `data` rows.

    Its `run` and `remember` either `issue` kernels, or are Python functions marked `@issued`.
    """

    def __init__(
        self,
        batch: Batch,
        first: int,
        settings: FreePhase,
        clamped: Clamped,
        training: Training,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(batch, first, settings, clamped, training)
        self.data, self.model, self.rng = clamped.batch, training.model, rng
        self.plan = self.chains.plan
        layout, evidence = self.plan.layout, self.model.encoded_evidence
        held = layout.to_features({name: x[None] for name, x in evidence.items()}, 1)[0]
        for name in self.model.inputs:
            held[layout.features[name]] = 0
        # Which positions the objective is about; it is conditional on the others.
        self.is_modelled = np.zeros(self.plan.n_positions, bool)
        self.is_modelled[self.plan.position] = np.isnan(held)
        # The groups that are no inputs, each with its positions as (unit, statistic).
        self.positions = {
            group: self.plan.position[layout.features[name]].reshape(group.size, group.width)
            for name, group in self.model.groups.items()
            if name not in self.model.inputs
        }

    def actions(self, mover: str, moves: Callable[[Stage], bool] = lambda stage: True) -> Actions:
        """Moves that leave the inputs alone."""
        inputs = self.model.inputs
        return self.chains.actions(mover, moves=lambda s: s.group.name not in inputs and moves(s))


class ContrastRule(ChainRule):
    """Its free phases with a chain for each row are `contrast`s, which run on the CPU."""

    @abc.abstractmethod
    def contrast(self, problem: Problem) -> Any:
        """What builds such a phase from the arguments of `Contrast`, or None for plain chains."""

    def learner(self, problem: Problem, rng: np.random.Generator) -> Learner:
        build = self.contrast(problem)
        if build is None:
            return super().learner(problem, rng)

        def free(batch: Batch, first: int, settings: FreePhase, *others: Any) -> Free:
            if settings.n_chains:
                return Free(batch, first, settings, *others)
            phase: Free = build(batch, first, settings, *others, rng)
            return phase

        backend = functools.partial(CpuBackend, free=free)
        return super().learner(problem._replace(backend=backend), rng)
