"""Rules for directed models.

The wake phase fills in each row's hidden units from the recognition network q, and the generative
network p learns from those states. q learns from the same states, reweighted, or from p's dreams.
"""

import abc
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from energymodels.engine.backend import Minibatch, Step
from energymodels.engine.network import Networks
from energymodels.engine.network_update import NetworkUpdate
from energymodels.engine.pace import Pace
from energymodels.engine.particles import Particles, issue_jobs
from energymodels.engine.tape import issue
from energymodels.engine.threads import split
from energymodels.inference.recognition import importance_bound
from energymodels.learning.optimizers import SGD, Adam
from energymodels.learning.preparation import prepare
from energymodels.learning.problem import Problem, entries_of
from energymodels.learning.rule import Learner, Rule
from energymodels.model.data import Rows
from energymodels.model.directed import Directed
from energymodels.model.model import Model
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import as_count
from energymodels.sampling.budget import CYCLES_PER_SECOND

__all__ = ["DirectedRule", "ReweightedWakeSleep", "WakeSleep", "WakeSleepLearner", "halves"]


# With no hidden units, missing values are drawn blindly, given their parents, this many times.
_FILLINGS = 40


class Phases(NamedTuple):
    n_draws: int
    # The shares of q's gradient that come from the weighted wake states, and from dreams.
    wake: float
    sleep: float


class DirectedRule(Rule):
    """A rule for a directed model, which only says what its phases are."""

    reconstructs = False
    # A Gaussian child's weights rightly grow as 1/σ², however small σ becomes.
    most_steps = 1e12

    @abc.abstractmethod
    def phases(self) -> Phases: ...

    def learner(self, problem: Problem, rng: np.random.Generator) -> Learner:
        return WakeSleepLearner(problem, self._needed_phases(problem), rng)

    def describe(self, model: Model) -> str:
        is_hidden = isinstance(model, Directed) and model.recognised
        return f"centered {self!r}" if is_hidden else "each conditional's exact gradient, centered"

    def prepare(self, problem: Problem, rng: np.random.Generator) -> Problem:
        model = self._checked(problem)
        generative, *others = halves(problem)
        parts = [prepare(generative, rng), *(prepare(_with_stand_ins(q), rng) for q in others)]
        starts = np.cumsum([0, *(len(part.scales) for part in parts)])
        shifted = (
            np.where(p.biases < 0, -1, p.biases + at) for p, at in zip(parts, starts, strict=False)
        )
        return problem._replace(
            model=model.with_halves(*(part.model for part in parts)),
            scales=np.concatenate([part.scales for part in parts]),
            decays=np.concatenate([part.decays for part in parts]),
            biases=np.concatenate(list(shifted)),
        )

    def score(
        self, problem: Problem, model: Model, rows: Rows, seconds: float, rng: np.random.Generator
    ) -> Array:
        assert isinstance(model, Directed)
        networks = Networks(model)
        n_draws = int(
            np.clip(seconds * CYCLES_PER_SECOND / networks.weighing_cycles / rows.n_rows, 4, 200)
        )
        n_draws = n_draws if model.recognised or rows.has_missing else 1
        known = (rows.features(batch, rng) for batch in rows.batches())
        return np.concatenate([importance_bound(networks, each, n_draws, rng) for each in known])

    def optimizer(self, problem: Problem) -> SGD | Adam:
        """No chain lags behind the model here, so momentum and a higher rate do no harm."""
        self._checked(problem)
        return Adam(min(2 * super().optimizer(halves(problem)[0]).rate, 0.03), momentum=0.9)

    def seconds(self, problem: Problem) -> float:
        model = self._checked(problem)
        n_draws, _, sleep = self._needed_phases(problem)
        n_states = problem.batch_size * (n_draws + bool(sleep)) + 40
        return 4e-4 + 2 * n_states * Networks(model).cycles / CYCLES_PER_SECOND

    def _needed_phases(self, problem: Problem) -> Phases:
        model = self._checked(problem)
        if model.recognised:
            return self.phases()
        has_gaps = problem.rows.has_missing and model.arrows
        return Phases(max(self.phases().n_draws, _FILLINGS) if has_gaps else 1, 0.0, 0.0)

    def _checked(self, problem: Problem) -> Directed:
        model = problem.model
        if not isinstance(model, Directed):
            raise TypeError(
                f"{self!r} trains directed models; pass model.directed(), or another rule"
            )
        if held := problem.rows.conditions(slice(1)).keys() - model.inputs.keys():
            raise ValueError(
                f"the model holds evidence about {min(held)!r}, and a directed model cannot be "
                "trained conditionally on that; declare the group as an em.Input, or put its "
                "values in the data and train model.given(None)"
            )
        self._check_top(model)
        return model

    def _check_top(self, model: Directed) -> None:
        if model.top:
            raise ValueError(f"{self!r} cannot train an undirected top; use em.UpDown()")


@dataclass(frozen=True)
class WakeSleep(DirectedRule):
    """p ascends E_q[log p(v, h)], from one draw a row; q ascends E_p[log q(h | v)], from dreams."""

    def phases(self) -> Phases:
        return Phases(1, 0.0, 1.0)


@dataclass(frozen=True)
class ReweightedWakeSleep(DirectedRule):
    """p ascends the bound log (1/K) Σₖ wₖ, for K = `n_draws` states of q with weights w = p/q.

    q ascends Σₖ wₖ log q(hₖ | v) / Σₖ wₖ, which draws it to the posterior of the data. With
    `sleep`, it also learns from a dream for each row.
    """

    n_draws: int = 10
    sleep: bool = False

    def __post_init__(self) -> None:
        as_count("n_draws", self.n_draws, 2)

    def phases(self) -> Phases:
        return Phases(self.n_draws, 1.0, float(self.sleep))


def halves(problem: Problem) -> list[Problem]:
    """The problem of the generative parameters, and that of any recognition network's."""
    model, start = problem.model, 0
    found: list[Problem] = []
    assert isinstance(model, Directed)
    n_features = model.layout.n_features
    for half in filter(None, [model.undirected(), model.recognition]):
        span = slice(start, start + sum(value.size for value in half.parameters.values()))
        biases = np.resize(np.roll(problem.biases, -n_features * len(found)), n_features)
        scales, decays, start = problem.scales[span], problem.decays[span], span.stop
        biases = np.where(biases < 0, -1, biases - span.start)
        found.append(problem._replace(model=half, scales=scales, decays=decays, biases=biases))
    return found


def _with_stand_ins(half: Problem) -> Problem:
    """q's problem with its visible units as the data's, since their means stand in for gaps.

    They have no gradient, so any penalty would erase them.
    """
    q = half.model
    alone = q.only([name for name, group in q.groups.items() if not group.hidden])
    frozen = frozenset(name for name in alone.parameters if not half.scales[q.entries[name]].any())
    own = Problem.of(alone, half.rows, frozen)._replace(weights=half.weights)
    found = prepare(own, np.random.default_rng(0)).model.parameters
    return half._replace(
        model=q.with_parameters({name: found[name] for name in alone.unset - frozen}),
        decays=half.decays & ~entries_of(q, frozenset(found)),
    )


class WakeSleepLearner:
    """A step is recorded once, and played for each batch."""

    def __init__(self, problem: Problem, phases: Phases, rng: np.random.Generator) -> None:
        assert isinstance(problem.model, Directed)
        networks, n_rows = Networks(problem.model), problem.batch_size
        self._phases, self._rng, self._has_gaps = phases, rng, problem.rows.has_missing
        n_awake, n_dreams = n_rows * phases.n_draws, n_rows * bool(phases.sleep)
        self.particles = Particles(networks, rng, n_rows, phases.n_draws, n_dreams)
        parts = [(networks.generative, n_awake), (networks.recognition, n_awake + n_dreams)]
        self._updates = [
            NetworkUpdate(network, half.model, half.scales, half.decays, half.biases, n_states)
            for (network, n_states), half in zip(parts, halves(problem), strict=False)
        ]
        self._n_threads = len(split(n_rows, n_awake * networks.cycles))
        self._pace, self._step = Pace(self._n_threads > 1), np.zeros(len(Step._fields))

    def step(self, batch: Minibatch, step: Step) -> bool:
        self.batch, self._step[...] = batch, step
        self.particles.load(batch.values)
        return self._pace.play(self._issue_step, 1)

    def issue_passes(self, n_threads: int) -> None:
        """Draw the wake states, and any dreams."""
        particles, (n_draws, _, sleep) = self.particles, self._phases
        if sleep and n_draws == 1 and n_threads > 1:  # The two are as long, so go side by side.
            jobs = particles.wake(self._has_gaps, n_threads - n_threads // 2)
            issue_jobs(jobs + particles.dream(True, n_threads // 2))
            return
        issue_jobs(particles.wake(self._has_gaps, n_threads))
        issue_jobs(particles.dream(True, n_threads) if sleep else [])

    def _issue_step(self, threaded: bool) -> None:
        n_threads, updates = self._n_threads if threaded else 1, self._updates
        self.issue_passes(n_threads)
        issue(self._weigh)
        states, residuals = self.particles.states, self.particles.residuals
        each = max(n_threads // len(updates), 1)
        gathers = [functools.partial(update.gather, states, residuals) for update in updates]
        issue_jobs(gathers, threaded)
        jobs = [
            job for update in updates for job in update.step_blocks(residuals, self._step, each)
        ]
        issue_jobs(jobs, threaded)
        for update in updates:
            issue(update.step_entries, residuals, self._step)

    def _weigh(self) -> None:
        """Give each state its share of each network's gradient."""
        (n_draws, wake, sleep), awake = self._phases, self.batch.weights
        if n_draws > 1:
            # If a table forbids all of a row's draws, none is better than another.
            log_weights = np.maximum(self.particles.log_weights, -1e30)
            shares = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
            shares /= shares.sum(axis=1, keepdims=True)
            # The update skips states with no share, so small ones are rounded, without bias.
            rounded = (self._rng.random(shares.shape) < n_draws * shares) / n_draws
            awake = (np.where(shares < 1 / n_draws, rounded, shares) * awake[:, None]).ravel()
        self._updates[0].weights[...] = awake
        for update in self._updates[1:]:
            update.weights[: len(awake)] = wake * awake
            update.weights[len(awake) :] = sleep * self.batch.weights if sleep else 0

    def parameters(self) -> Array:
        return np.concatenate([update.parameters() for update in self._updates])

    def state(self) -> dict[str, Array]:
        named = zip(["generative", "recognition"], self._updates, strict=False)
        arrays = {f"{name}.{key}": x for name, each in named for key, x in each.arrays().items()}
        return arrays | {"streams": self.particles.streams}

    def restore(self, state: Mapping[str, Array]) -> None:
        for name, array in self.state().items():
            array[...] = state[name]
