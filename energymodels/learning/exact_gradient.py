"""Learning with no Markov chains, where exact inference is cheap."""

from dataclasses import dataclass

import numpy as np

from energymodels.engine.backend import Minibatch, Step
from energymodels.learning.averages import average, average_seconds
from energymodels.learning.gradient_rule import Ascent
from energymodels.learning.optimizers import Adam
from energymodels.learning.problem import Problem
from energymodels.learning.quasi_newton import centred_pairs, log_z_of, maximum
from energymodels.learning.rule import Learner, Rule
from energymodels.learning.runaway import usable_model
from energymodels.model.data import Rows
from energymodels.model.model import Model
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array

__all__ = ["ExactGradient", "ExactMaximum", "update_seconds"]

# Data with at most this many rows is one batch, and then no noise is left in the gradient.
_WHOLE, _BATCH = 512, 256
# L-BFGS holds at most this many values, and a pass over them may cost one core this long.
_MOST_VALUES, _MOST_PASS_SECONDS, _MOST_ITERATIONS = 2**22, 0.02, 1000
# With this many rows for each parameter, no choice of penalty is worth 0.01 nats a row.
_AMPLE_ROWS = 50


@dataclass(frozen=True)
class ExactGradient(Rule):
    """Both averages in the gradient of log p(v | inputs), by enumeration or elimination.

    It serves trees, chains and narrow lattices, CRFs, Gaussian networks, and models with few
    hidden or few visible units. A model that is too wide raises `TooCostlyError`.

    >>> import energymodels as em
    >>> s = em.Spin("s", 2)
    >>> data = [[1, 1], [-1, -1]] * 3 + [[1, -1], [-1, 1]]
    >>> pair = em.fit(em.Model(em.Product(s[0], s[1])), data, rule=ExactGradient(), weight_decay=0,
    ...               epochs=300).model
    >>> em.moments(pair, s[0], s[1]).value.round(2).item()
    0.5
    """

    def learner(self, problem: Problem, rng: np.random.Generator) -> Learner:
        return _CentredAscent(problem)

    def prepare(self, problem: Problem, rng: np.random.Generator) -> Problem:
        """New Gaussian units start at the maximum, since Adam cannot follow their ridges."""
        prepared = super().prepare(problem, rng)
        is_new = problem.model.unset == problem.model.parameters.keys() - problem.model.fixed
        if not (is_new and _has_ridges(problem) and _can_climb(problem)):
            return prepared
        model, scales = _climbed(prepared), prepared.scales.copy()
        theta, is_scale = model.parameter_vector(), model.polynomial.is_scale
        decays = prepared.decays & (np.abs(theta) < scales)
        # On a ridge, a small step is already a large one. A scale steps as its logarithm.
        narrowing = theta[is_scale] / prepared.model.parameter_vector()[is_scale]
        scales[~decays] *= narrowing.min(initial=1) ** (1 + 2 * is_scale[~decays])
        return prepared._replace(model=model, scales=scales, decays=decays)

    def describe(self, model: Model) -> str:
        return "centered exact gradients"

    def optimizer(self, problem: Problem) -> Adam:
        """With no chains to lag behind, steps can be longer and have momentum."""
        return Adam(rate=round(3 * super().optimizer(problem).rate, 4), momentum=0.9)

    def batch_size(self, n_rows: int) -> int:
        return n_rows if n_rows <= _WHOLE else _BATCH

    def seconds(self, problem: Problem) -> float:
        return min(update_seconds(problem.model, problem.rows, problem.batch_size), 10.0)


@dataclass(frozen=True)
class ExactMaximum(ExactGradient):
    """The same, but by L-BFGS alone where held-out rows would have little to choose."""

    def prepare(self, problem: Problem, rng: np.random.Generator) -> Problem:
        return Rule.prepare(self, problem, rng)

    def solve(self, problem: Problem) -> Model | None:
        is_ample = problem.n_observations >= _AMPLE_ROWS * np.count_nonzero(problem.scales)
        is_suited = (is_ample or _has_ridges(problem)) and _can_climb(problem)
        return _climbed(problem) if is_suited else None


def _has_ridges(problem: Problem) -> bool:
    """Whether Gaussian units are modelled, with a few rows for each neighbour that one has."""
    model = problem.model
    degree = np.diff(model.polynomial.adjacency.indptr).max(initial=0)
    is_gaussian = any(group.is_gaussian for group in problem.rows.visible)
    return bool(is_gaussian and problem.n_observations > 3 * (degree + 1))


def _can_climb(problem: Problem) -> bool:
    model, rows = problem.model, problem.rows
    if model.layout.hidden.any() or rows.n_rows * model.layout.n_features > _MOST_VALUES:
        return False
    # Complete rows are summed up once.
    is_summed = not (rows.has_missing or model.inputs or model.polynomial.functions)
    return update_seconds(model, rows, 1 if is_summed else rows.n_rows) <= _MOST_PASS_SECONDS


def _climbed(problem: Problem) -> Model:
    model, rows = problem.model, problem.rows
    known = rows.features(slice(None), np.random.default_rng(0))
    weights = np.ones(len(known)) if problem.weights is None else problem.weights
    weights = weights / weights.sum()
    clamped = log_z_of(model, known, weights)
    free = log_z_of(model, *_held(problem, np.arange(len(known)), weights))

    def log_likelihood(model: Model) -> tuple[float, Array]:
        (gain, up), (loss, down) = clamped(model), free(model)
        return gain - loss, up - down

    means = clamped(model)[1][: known.shape[1]]
    return maximum(problem, log_likelihood, means, _MOST_ITERATIONS, is_robust=True)


def _held(problem: Problem, chosen: Array, weights: Array) -> tuple[Array, Array]:
    """What the free phase knows, with its rows' weights. Without inputs one row stands for all."""
    weights = weights if problem.model.inputs else np.ones(1)
    conditions = problem.rows.conditions(chosen[: len(weights)])
    return problem.model.layout.to_features(conditions, len(weights)), weights


def update_seconds(model: Model, rows: Rows | None, batch_size: int) -> float:
    """Roughly what an exact update costs one core, or inf. Without `rows`, no value is missing."""
    layout = model.layout
    if rows is None:
        known = np.tile(np.where(layout.hidden[layout.unit_of], np.nan, 0.0), (batch_size, 1))
        held = {name: np.zeros((1, group.size)) for name, group in model.inputs.items()}
        held = dict(model.encoded_evidence) | held
    else:
        chosen = np.linspace(0, rows.n_rows - 1, min(batch_size, rows.n_rows)).astype(np.intp)
        known, held = rows.features(chosen, np.random.default_rng(0)), rows.conditions(chosen)
    free = layout.to_features({k: np.atleast_2d(x)[:1] for k, x in held.items()}, 1)
    free = np.repeat(free, len(known) if model.inputs else 1, axis=0)
    seconds = 5e-4 + 1e-7 * model.polynomial.n_coefficients
    for phase in (free, known):
        seconds += average_seconds(Target(model, 1.0, phase)) if seconds < np.inf else 0
    return seconds


class _CentredAscent(Ascent):
    """Steps as if each pair's energy were W·(xᵢ − μᵢ)(xⱼ − μⱼ), for the batch's means μ."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._problem = problem
        self._centred = np.flatnonzero(problem.biases >= 0)
        self._ends, self._pairs = centred_pairs(problem.model)

    def step(self, batch: Minibatch, step: Step) -> bool:
        problem, theta, (first, second) = self._problem, self._update.theta, self._ends
        model, layout = usable_model(problem.model, theta), problem.model.layout
        known = layout.to_features(batch.values, len(batch.weights))
        held, shares = _held(problem, batch.rows, batch.weights)
        gradient = average(Target(model, 1.0, known), batch.weights)
        means = gradient[: layout.n_features].copy()
        gradient -= average(Target(model, 1.0, held), shares)

        pulls = np.zeros(layout.n_features)
        pulls[self._centred] = gradient[self._centred]
        gradient[self._pairs] -= pulls[first] * means[second] + pulls[second] * means[first]
        if not self._update.apply(model.polynomial.chain_rule(theta, gradient), step):
            return False
        changes = (
            model.polynomial.coefficients(theta)[self._pairs] - model.coefficients[self._pairs]
        )
        for end, other in ((first, second), (second, first)):
            shifts = np.bincount(end, changes * means[other], layout.n_features)
            theta[problem.biases[self._centred]] -= shifts[self._centred]
        return True
