"""Rules that take their averages from Markov chains.

The gradient of the log-likelihood is ⟨−∂E/∂θ⟩ with the data clamped, minus the same with nothing
clamped. A rule says how the second average is taken; the first follows from the graph.
"""

import abc
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from energymodels.engine.backend import (
    Backend,
    FreePhase,
    Minibatch,
    Phases,
    Step,
    Training,
    updates_at_once,
)
from energymodels.engine.plan import cycles_per_chain, plan_for
from energymodels.inference.features import has_independent_hidden_units
from energymodels.learning.problem import Problem
from energymodels.learning.redraw import Redraw
from energymodels.learning.rule import Learner, Rule
from energymodels.learning.stack import is_deep, stacked
from energymodels.model.model import Model
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import as_count
from energymodels.sampling.budget import CYCLES_PER_SECOND
from energymodels.sampling.start import start_chains

__all__ = ["CD", "PCD", "ChainRule"]

# Sweeps that let the clamped phase settle, where hidden or missing units depend on each other.
_DATA_SWEEPS = 10
_N_STARTS = 128
# The loop regains control after about this many seconds, for Ctrl-C and the progress bar.
_PROMPT = 0.1


class ChainRule(Rule):
    """A rule that runs on the engine, and only says what its free phases are."""

    # Whether persistent chains that lock into their modes are replaced.
    redraw = True
    # Whether the clamped phase is mean field; None decides from the graph.
    mean_field: bool | None = None

    @abc.abstractmethod
    def free_phases(self, problem: Problem) -> list[FreePhase]:
        """The averages that the gradient loses. Inputs and evidence are held in all of them."""

    def prepare(self, problem: Problem, rng: np.random.Generator) -> Problem:
        prepared = super().prepare(problem, rng)
        if is_deep(problem.model):
            return prepared._replace(model=stacked(problem, prepared, rng))
        return prepared

    def learner(self, problem: Problem, rng: np.random.Generator) -> Learner:
        model, rows, phases = problem.model, problem.rows, self.phases(problem)
        n_chains = max(free.n_chains for free in phases.free)
        shares = None if problem.weights is None else problem.weights / problem.weights.sum()
        known = rows.features(rng.choice(rows.n_rows, max(n_chains, _N_STARTS), p=shares), rng)
        start = start_chains(Target(model, 1.0, known).checked(), len(known), rng).read()
        training = Training(model, phases, problem.scales, problem.decays, problem.biases, start)
        redraw, seconds = None, self.seconds(problem)
        if self.redraw and n_chains:
            redraw = Redraw(problem, phases, known.astype(np.float32), seconds, rng)
        at_once = min(updates_at_once(training), math.ceil(_PROMPT / seconds))
        return _ChainLearner(problem.backend(training, rng), redraw, at_once)

    @property
    def runs_on_devices(self) -> bool:
        """A rule that makes its own learner may put another backend in the device's place."""
        return type(self).learner is ChainRule.learner

    def phases(self, problem: Problem) -> Phases:
        model, rows = problem.model, problem.rows
        free = self.free_phases(problem)
        if inputs := frozenset(model.inputs):
            # Each row has its own distribution, and so its own chain.
            free = [
                FreePhase(n_sweeps, 0, given | inputs, weight, resumes or n_chains > 0)
                for n_sweeps, n_chains, given, weight, resumes in free
            ]
        data_sweeps, mean_field = self._clamped_phase(model, rows.has_missing)
        return Phases(
            rows.n_rows, problem.batch_size, data_sweeps, mean_field, rows.has_missing, tuple(free)
        )

    def describe(self, model: Model) -> str:
        n_sweeps, mean_field = self._clamped_phase(model, has_missing=False)
        how = f"by {n_sweeps} {'mean-field' if mean_field else 'clamped'} sweeps"
        return f"centered {self!r}; data phase {how if n_sweeps else 'in closed form'}"

    def seconds(self, problem: Problem) -> float:
        plan, phases = plan_for(problem.model, learning=True), self.phases(problem)
        n_sweeps = phases.batch_size * (2 + phases.data_sweeps * (1 + 2 * phases.mean_field))
        n_sweeps += sum(
            (free.n_chains or phases.batch_size) * (1 + free.n_sweeps) for free in phases.free
        )
        cycles = n_sweeps * cycles_per_chain(problem.model)
        n_entries = len(problem.scales) - len(plan.blocks.pairs)
        return 1.5e-4 + 4e-8 * n_entries + cycles / CYCLES_PER_SECOND

    def _clamped_phase(self, model: Model, has_missing: bool) -> tuple[int, bool]:
        if has_independent_hidden_units(plan_for(model, learning=True)) and not has_missing:
            return 0, False
        if self.mean_field or (self.mean_field is None and is_deep(model) and not has_missing):
            return 2 * max(sum(group.hidden for group in model.groups.values()), 2), True
        return _DATA_SWEEPS, False


@dataclass(frozen=True)
class CD(ChainRule):
    """Contrastive divergence: chains restart at each batch of data, and run `k` sweeps."""

    k: int = 1

    def __post_init__(self) -> None:
        as_count("k", self.k)

    def free_phases(self, problem: Problem) -> list[FreePhase]:
        return [FreePhase(self.k)]


@dataclass(frozen=True)
class PCD(ChainRule):
    """Persistent contrastive divergence: `n_chains` carry on, for `k` sweeps an update.

    With `redraw`, chains that become locked in their modes are replaced, from then on, by exact
    draws if those are cheap, and otherwise by weighted ones. `mean_field` says whether hidden units
    that depend on each other pass means or draws; by default, means in a wide deep machine.
    """

    k: int = 1
    n_chains: int = 128
    redraw: bool = True
    mean_field: bool | None = None

    def __post_init__(self) -> None:
        as_count("k", self.k)
        as_count("n_chains", self.n_chains)

    def free_phases(self, problem: Problem) -> list[FreePhase]:
        return [FreePhase(self.k, self.n_chains)]


class _ChainLearner:
    def __init__(self, device: Backend, redraw: Redraw | None, at_once: int) -> None:
        self._device, self._redraw, self.at_once = device, redraw, at_once

    def step(self, batch: Minibatch, step: Step) -> bool:
        steps = np.empty((len(batch.rows) // len(batch.weights), len(step)))
        for column, field in enumerate(step):
            steps[:, column] = field
        if self._redraw:
            return self._redraw.advance(self._device, batch, steps)
        return self._device.advance(batch, steps)

    def parameters(self) -> Array:
        theta = self._device.parameters()
        return self._redraw.finished(theta) if self._redraw else theta

    def state(self) -> dict[str, Array]:
        return self._device.state() | (self._redraw.state() if self._redraw else {})

    def restore(self, state: Mapping[str, Array]) -> None:
        self._device.restore(state)
        if self._redraw:
            self._redraw.restore(state)
