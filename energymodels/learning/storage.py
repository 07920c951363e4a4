"""Storing patterns in an associative memory."""

import functools
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from energymodels.engine.backend import FreePhase
from energymodels.engine.tape import issued
from energymodels.inference.descent import uniform_means
from energymodels.inference.memories import finite_visible_groups
from energymodels.learning.averages import average
from energymodels.learning.contrast import Contrast, ContrastRule
from energymodels.learning.problem import Problem
from energymodels.learning.rule import Learner, Rule
from energymodels.model.model import Model
from energymodels.model.pairwise import is_pairwise
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import as_count, as_number

__all__ = ["Hebb", "Unlearning"]


@dataclass(frozen=True)
class Hebb(Rule):
    """Add each pattern ξ to the weights of n units in one step: Wᵢⱼ += ξᵢξⱼ/n.

    Bits get the weights and biases of the same network of spins. Categorical units use their
    indicators less 1/states, and a missing unit adds nothing. About 0.14·n random patterns are
    recalled with few errors, and n/(4·ln n) with none.

    >>> import energymodels as em
    >>> em.fit(em.hopfield(2), [[1, -1]], rule=Hebb()).model.parameters["s-s.weight"][0, 1].item()
    -0.5
    """

    selects: ClassVar[bool] = False

    def learner(self, problem: Problem, rng: np.random.Generator) -> Learner:
        raise TypeError("Hebb() has a closed form, and makes no updates")

    def prepare(self, problem: Problem, rng: np.random.Generator) -> Problem:
        """Parameters that were never set stay at 0."""
        model = problem.model
        if model.layout.hidden.any() or not is_pairwise(model):
            raise ValueError(
                "Hebb() needs a network with pairwise weights and no hidden units; "
                "use em.Unlearning()"
            )
        finite_visible_groups(model)
        return problem

    def solve(self, problem: Problem) -> Model:
        model, rows = problem.model, problem.rows
        polynomial, layout = model.polynomial, model.layout
        centre = uniform_means(layout)
        # A spin is (feature − centre)·gain.
        gain = np.where(layout.widths[layout.unit_of] == 1, 1 / (1 - centre), 1)
        (first, second), pairs = polynomial.monomials[2].T, polynomial.spans[2]
        sums = np.zeros(len(first))
        for batch in rows.batches():
            spins = np.nan_to_num(rows.features(batch) - centre) * gain
            counts = np.ones(len(spins)) if problem.weights is None else problem.weights[batch]
            sums += average(Target(model, 1.0, spins), counts)[pairs]

        wanted = np.zeros(polynomial.n_coefficients)
        wanted[pairs] = sums * gain[first] * gain[second] / layout.n_units
        theta = model.parameter_vector() + _nearest_change(problem, wanted)
        if centre.any():  # The biases take up what the weights add between the centres.
            stored, size = (
                polynomial.coefficients(theta)[pairs] - model.coefficients[pairs],
                len(wanted),
            )
            pulls = -np.bincount(first, stored * centre[second], size)
            theta += _nearest_change(
                problem, pulls - np.bincount(second, stored * centre[first], size)
            )
        return model.with_parameter_vector(theta)


@dataclass(frozen=True)
class Unlearning(ContrastRule):
    """Lower the energy of each pattern, and raise that of the valley that recall finds near it.

    Recall starts from the pattern with a share of its units changed: none half of the time, and
    otherwise up to `noise`. It runs `n_sweeps` at zero temperature. Half of the time, a state
    between the pattern and the valley is raised in its place. Learning stops once recall always
    comes back to the pattern. Any graph will do, with hidden units or without.

    >>> import energymodels as em
    >>> patterns = np.random.default_rng(0).choice([-1, 1], (12, 30))
    >>> memory = em.fit(em.hopfield(30), patterns, rule=Unlearning(), epochs=300, seed=0).model
    >>> np.array_equal(em.denoise(memory, patterns), patterns)
    True
    """

    noise: float = 0.1
    n_sweeps: int = 4
    selects: ClassVar[bool] = False
    reconstructs: ClassVar[bool] = False

    def __post_init__(self) -> None:
        as_number("noise", self.noise, below=0.5)
        as_count("n_sweeps", self.n_sweeps)

    def describe(self, model: Model) -> str:
        return f"centered {self!r}"

    def free_phases(self, problem: Problem) -> list[FreePhase]:
        finite_visible_groups(problem.model)
        return [FreePhase(self.n_sweeps)]

    def contrast(self, problem: Problem) -> Any:
        return functools.partial(_Valleys, noise=self.noise)


class _Valleys(Contrast):
    def __init__(self, *arguments: Any, noise: float) -> None:
        super().__init__(*arguments)
        self._noise, self._all = noise, self.actions("mode")
        self._hidden = self.actions("mode", lambda stage: stage.group.hidden)
        self._n_hidden_sweeps = self.settings.n_sweeps * bool(self.plan.layout.hidden.any())
        # What each row's start has in place of its own values, or NaN. Threads only read it.
        self._changes = np.full_like(self.batch.matrix, np.nan)
        # Where the raised state keeps the pattern's value, in place of the valley's.
        self._kept = np.zeros(self._changes.shape, bool)
        self._neutral = np.full(self.plan.n_positions, np.nan, np.float32)
        is_hidden = self.plan.layout.hidden[self.plan.layout.unit_of]
        self._neutral[self.plan.position[is_hidden]] = uniform_means(self.plan.layout)[is_hidden]

    @issued
    def run(self, part: int, tiles: slice) -> None:
        rows, patterns = self.batch.rows(tiles), self.data.states(tiles)
        self._start(part, tiles, patterns)
        self.data.matrix[rows] = self.batch.states(tiles)
        changes = self._changes[rows]
        self._start(part, tiles, np.where(np.isnan(changes), patterns, changes))
        self.batch.run(part, tiles, self._all, self.settings.n_sweeps)
        np.copyto(self.batch.matrix[rows], self.data.matrix[rows], where=self._kept[rows])

    @issued
    def remember(self) -> None:
        n_rows = len(self._changes)
        shares = self._noise * np.maximum(self.rng.uniform(-1, 1, (n_rows, 1)), 0)
        # A valley may be another pattern, and raising only that would never part the two.
        nearness = np.maximum(self.rng.uniform(-1, 1, (n_rows, 1, 1)), 0)
        for group, positions in self.positions.items():
            self._kept[:, positions] = self.rng.random((n_rows, group.size, 1)) < nearness
            if not group.hidden:
                # A random state is sometimes the unit's own.
                chances = shares * group.n_states / max(group.n_states - 1, 1)
                x = self.rng.choice(np.asarray(group.levels), (n_rows, group.size))
                x[self.rng.random(x.shape) >= chances] = np.nan
                self._changes[:, positions] = group.statistics(x)
        self._changes[:, ~self.is_modelled] = np.nan

    def arrays(self) -> dict[str, Array]:
        return super().arrays() | {"changes": self._changes, "kept": self._kept}

    def _start(self, part: int, tiles: slice, states: Array) -> None:
        """Enter these visible states, with the hidden units at their best."""
        is_reset = self.is_modelled & ~np.isnan(self._neutral)
        self.batch.matrix[self.batch.rows(tiles)] = np.where(is_reset, self._neutral, states)
        self.batch.enter(tiles)
        self.batch.sweep(part, tiles, self._hidden, self._n_hidden_sweeps)


def _nearest_change(problem: Problem, wanted: Array) -> Array:
    """The change in θ for a wanted one in the coefficients. Tied entries take their mean."""
    polynomial = problem.model.polynomial
    sources, targets = polynomial.sources, polynomial.targets
    factors = polynomial.factors * (problem.scales > 0)[sources]
    shares = wanted / np.maximum(np.bincount(targets, factors**2, len(wanted)), 1e-300)
    sums = np.bincount(sources, factors * shares[targets], len(problem.scales))
    return np.asarray(sums / np.maximum(np.bincount(sources, minlength=len(sums)), 1))
