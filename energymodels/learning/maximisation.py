"""Rules that maximise the likelihood of all the rows at once, with no step size to choose."""

import warnings
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from energymodels.engine.backend import Minibatch
from energymodels.exact import Solver
from energymodels.learning.gradient_rule import Gradient, GradientRule
from energymodels.learning.problem import Problem
from energymodels.learning.quasi_newton import log_z_of, maximum
from energymodels.learning.regression import has_closed_form, solved
from energymodels.learning.rule import Learner, Rule
from energymodels.model.data import Rows
from energymodels.model.model import Model
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import as_count
from energymodels.sampling.local import Sweeps
from energymodels.sampling.start import start_chains

__all__ = ["EM", "Maximisation", "suits_maximisation"]

# All the rows are held at once, so larger data are left to other rules.
_MOST_VALUES = 2**24
# Each round of sampling leaves at least this many states, with at least one for each row.
_N_STATES = 32
_FIRST_SWEEPS, _SWEEPS = 200, 10
# Rounds are taken in runs of these lengths, until the parameters stop drifting within one.
_RUNS = (8, 16, 32, 64, 128, 256)
_MOST_ITERATIONS, _ITERATIONS_A_ROUND = 2000, 20


@dataclass(frozen=True)
class EM(Rule):
    """Expectation maximisation in closed form, for up to `max_iter` passes.

    It takes Gaussian and finite units with a weight between every two, of which one finite unit
    may be hidden. Held-out rows say when that unit's states stop helping, and it stays in its first
    state if they never do. Ridges take the place of penalties, and there is no history.

    >>> import energymodels as em
    >>> x = em.Gaussian("x", 2)
    >>> line = em.fit(em.Model(em.Coupling(x, x)), np.arange(40).reshape(20, 2), rule=EM()).model
    >>> em.complete(line, [[100, np.nan]]).round(1).tolist()
    [[100.0, 101.0]]
    """

    max_iter: int = 100
    selects: ClassVar[bool] = False

    def __post_init__(self) -> None:
        as_count("max_iter", self.max_iter)

    def describe(self, model: Model) -> str:
        return "EM in closed form"

    def learner(self, problem: Problem, rng: np.random.Generator) -> Learner:
        raise TypeError("EM() has a closed form, and makes no updates")

    def prepare(self, problem: Problem, rng: np.random.Generator) -> Problem:
        is_plain = problem.scales.all() and not (problem.weight_decay or problem.l1)
        if not (is_plain and has_closed_form(problem.model)):
            raise ValueError(
                "EM() needs Gaussian units and a few finite ones, of which at most one is hidden, "
                "with a weight between every two and no parameter that is set, tied, frozen or "
                "penalised; leave the rule out"
            )
        return problem._replace(model=solved(problem, self.max_iter, rng))

    def solve(self, problem: Problem) -> Model:
        return problem.model


def suits_maximisation(model: Model, rows: Rows | None) -> bool:
    """Whether the model vouches, as a compiled program does, that learning leaves Z as it is."""
    vouched: frozenset[str] = getattr(model, "normalised_parameters", frozenset())
    if not (vouched and model.parameters.keys() - model.fixed <= vouched):
        return False
    return rows is None or (
        rows.n_rows * model.layout.n_features <= _MOST_VALUES
        and rows.conditions(slice(1)).keys() <= model.inputs.keys()
        and not rows.has_probabilities
    )


@dataclass(frozen=True)
class Maximisation(GradientRule):
    """Raises Σ log Z(row), which is the log-likelihood up to a constant if Z is constant.

    Where each row's hidden units can be summed out, L-BFGS runs on all the rows at once. Elsewhere
    it is Monte Carlo EM: chains fill in the rows, and L-BFGS runs on those. Neither has a step size
    to choose, so the loop of epochs runs only afterwards, and only for `l1`.
    """

    selects: ClassVar[bool] = False
    reconstructs: ClassVar[bool] = False

    def describe(self, model: Model) -> str:
        return "L-BFGS on the likelihood, or Monte Carlo EM"

    def prepare(self, problem: Problem, rng: np.random.Generator) -> Problem:
        problem = super().prepare(problem, rng) if problem.model.unset else problem
        rows, model = problem.rows, problem.model
        known = rows.features(slice(0, rows.n_rows))
        weights = np.ones(len(known)) if problem.weights is None else problem.weights
        weights, solver = weights / weights.sum(), Solver(Target(model, 1.0, known).checked())
        if not solver.is_cheap:
            return problem._replace(model=_by_sampling(problem, known, weights, rng))
        solver.check_possible()
        return problem._replace(model=_maximised(problem, model, known, weights, _MOST_ITERATIONS))

    def gradient(self, problem: Problem, rng: np.random.Generator) -> Gradient:
        def slope(theta: Array, batch: Minibatch) -> Array:
            model = problem.model.with_parameter_vector(theta)
            known = model.layout.to_features(batch.values, len(batch.weights))
            return model.polynomial.chain_rule(
                theta, log_z_of(model, known, batch.weights)(model)[1]
            )

        return slope

    def solve(self, problem: Problem) -> Model | None:
        return None if problem.l1 else problem.model


def _maximised(problem: Problem, model: Model, known: Array, weights: Array, most: int) -> Model:
    uncentered = problem._replace(model=model, biases=np.full_like(problem.biases, -1))
    return maximum(uncentered, log_z_of(model, known, weights), np.zeros(known.shape[1]), most)


def _by_sampling(problem: Problem, known: Array, weights: Array, rng: np.random.Generator) -> Model:
    model, free, copies = problem.model, np.flatnonzero(problem.scales), -(-_N_STATES // len(known))
    known, weights = np.tile(known, (copies, 1)), np.tile(weights / copies, copies)
    states = None
    for n_rounds in _RUNS:
        path = []
        for _ in range(n_rounds):
            chains = start_chains(Target(model, 1.0, known), len(known), rng, states)
            Sweeps(chains, "gibbs", "Gibbs").advance(_FIRST_SWEEPS if states is None else _SWEEPS)
            states = np.where(np.isnan(known), chains.read(), known)
            model = _maximised(problem, model, states, weights, _ITERATIONS_A_ROUND)
            path.append(model.parameter_vector()[free])
        # Noise alone carries a parameter about as far as the root of its squared steps.
        steps = np.diff(path, axis=0)
        is_settled = np.sum(steps.sum(axis=0) ** 2 / ((steps**2).sum(axis=0) + 1e-18)) <= len(free)
        if is_settled and n_rounds > _RUNS[0]:
            break
    else:
        warnings.warn("the parameters were still drifting; fit the result again", stacklevel=4)
    theta = model.parameter_vector()
    theta[free] = np.mean(path[n_rounds // 2 :], axis=0)
    return model.with_parameter_vector(theta)
