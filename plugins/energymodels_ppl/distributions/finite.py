"""Distributions over two states, or several unordered ones."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

import energymodels as em
from energymodels_ppl.algebra.evaluation import some_values
from energymodels_ppl.algebra.expr import Expr, array
from energymodels_ppl.algebra.functions import (
    concatenate,
    exp,
    log,
    log1p,
    logsumexp,
    sigmoid,
    softplus,
)
from energymodels_ppl.algebra.nodes import is_call, pick, widen
from energymodels_ppl.algebra.sources import Array, Shape, Variable
from energymodels_ppl.distributions.base import PROBABILITY, Distribution, Domain, Request, weigh

__all__ = ["Bernoulli", "Bits", "Categorical", "MarkovChain", "Spins", "States", "Trials"]

_LOG_ODDS = Domain(lambda x: ~np.isnan(x), "numbers")
_LOG_WEIGHTS = Domain(lambda x: x < np.inf, "finite numbers, or -inf for an impossible state")
# Probabilities that were rounded to two digits may miss a sum of 1 by this much.
_SLACK = 0.02


class Trials(Distribution):
    """Independent trials, whose chance of success is `probs`, or the sigmoid of `logits`."""

    def __init__(self, probs: Any = None, *, logits: Any = None) -> None:
        super().__init__()
        self._expect_one(probs=probs, logits=logits)
        if logits is not None:
            probs = sigmoid(logits := self._argument("logits", logits, _LOG_ODDS))
        self.probs = self._argument("probs", probs, PROBABILITY)
        if is_call(node := self.probs.node, "sigmoid"):
            logits = Expr(node.arguments[0], self.probs.shape)
        self._logits: Expr | None = logits

    def _log_chance(self, successes: Expr, failures: Expr, trials: Expr) -> Expr:
        logits = self._logits
        if logits is None:
            return weigh(successes, log(self.probs)) + weigh(failures, log1p(-self.probs))
        if np.isfinite(some_values(logits.node)).all():
            # This form makes couplings of a linear predictor.
            return successes * logits - trials * softplus(logits)
        return -weigh(successes, softplus(-logits)) - weigh(failures, softplus(logits))


class Bernoulli(Trials):
    """1 with the probability `probs`, or sigmoid(`logits`), and otherwise 0."""

    def declare(self, request: Request) -> Variable:
        return Variable(em.Binary(request.name, request.shape, labels=request.labels))

    def log_prob(self, value: Any) -> Expr:
        x = array(value)
        return self._log_chance(x, x == 0, array(1))

    def draw(self, rng: np.random.Generator, size: Shape, **arguments: Array) -> Array:
        return rng.random(size) < arguments["probs"]


class _OverStates(Distribution):
    states: int | tuple[Hashable, ...]

    def declare(self, request: Request) -> Variable:
        name, shape, labels, *_ = request
        return Variable(em.Categorical(name, shape, states=self.states, labels=labels))

    def value(self, units: Expr) -> Expr:
        return units.labelled(None if isinstance(self.states, int) else self.states)

    def log_prob(self, value: Any) -> Expr:
        if isinstance(value, Expr) and (value.states or isinstance(self.states, int)):
            return self.log_density(array(range(self._n_states))[value])
        if isinstance(value, Expr):
            return self.log_density((value[..., None] == self.states) @ np.arange(self._n_states))
        group = em.Categorical("value", states=self.states)
        return self.log_density(array(group.encode("value", value)))

    @property
    def _n_states(self) -> int:
        return self.states if isinstance(self.states, int) else len(self.states)

    def _set_states(self, states: Any, count: Any = None) -> None:
        group = em.Categorical(type(self).__name__, states=count if states is None else states)
        self.states = group.states
        if count not in (None, group.n_states):
            raise ValueError(
                f"{type(self).__name__} has {group.n_states} states and {count} probabilities"
            )

    def _log_probs(self, name: str, probs: Any, n_inner: int = 1) -> Expr:
        probs = self._argument(name, probs, PROBABILITY, n_inner)
        totals = probs.sum(-1, keepdims=True)
        misses = some_values(totals.node) - 1
        worst = misses.flat[np.abs(misses).argmax()] if misses.size else 0
        if abs(worst) > _SLACK:
            raise ValueError(
                f"{name} of {type(self).__name__} sums to {1 + worst:g} along its last axis; "
                "expected 1. Divide by the sum, or use ppl.softmax or constraint='simplex'"
            )
        return log(probs / totals if abs(worst) > 1e-12 else probs)


class Categorical(_OverStates):
    """One of several states, with `probs`, or softmax(`logits`), along the last axis.

    The values are 0, 1, 2 and so on, or the labels in `states`.
    """

    def __init__(
        self, probs: Any = None, *, logits: Any = None, states: Iterable[Hashable] | None = None
    ) -> None:
        super().__init__()
        self._expect_one(probs=probs, logits=logits)
        if logits is None:
            self._log_chances = self._log_probs("probs", probs)
        else:
            logits = self._argument("logits", logits, _LOG_WEIGHTS, 1)
            self._log_chances = logits - logsumexp(logits, -1, keepdims=True)
            self._argument("probs", exp(self._log_chances), PROBABILITY, 1)
        self._set_states(states, self._log_chances.shape[-1])

    def log_density(self, units: Expr) -> Expr:
        shape = np.broadcast_shapes(self.batch_shape, units.shape)
        return Expr(pick(self._log_chances.node, units.node), shape)

    def draw(self, rng: np.random.Generator, size: Shape, **arguments: Array) -> Array:
        return _choose(rng, arguments["probs"])


class MarkovChain(_OverStates):
    """`n_steps` states: the first from `initial`, and each next one from `transition[state]`."""

    def __init__(
        self,
        initial: Any,
        transition: Any,
        n_steps: int,
        *,
        states: Iterable[Hashable] | None = None,
    ) -> None:
        super().__init__()
        self._first = self._log_probs("initial", initial)
        self._next = self._log_probs("transition", transition, 2)
        count = self._first.shape[-1]
        if self._next.shape[-2:] != (count, count):
            raise ValueError(
                f"transition of MarkovChain has shape {self._next.shape}; expected it to end in "
                f"{(count, count)}, a row and a column for each state of initial"
            )
        if not (isinstance(n_steps, int | np.integer) and n_steps >= 1):
            raise ValueError(f"n_steps is {n_steps!r}; expected a whole number, at least 1")
        self.event_shape = (int(n_steps),)
        self._set_states(states, count)

    def log_density(self, units: Expr) -> Expr:
        units = units.broadcast_to(np.broadcast_shapes((*self.batch_shape, 1), units.shape))
        first, before, after = units[..., :1], units[..., :-1], units[..., 1:]
        start = pick(self._first[..., None, :].node, first.node)
        row = pick(self._next.mT[..., None, :, :].node, widen(before.node))
        steps = Expr(start, first.shape), Expr(pick(row, after.node), after.shape)
        return concatenate(steps, axis=-1)

    def log_prob(self, value: Any) -> Expr:
        return super().log_prob(value).sum(-1)

    def draw(self, rng: np.random.Generator, size: Shape, **arguments: Array) -> Array:
        chain, places = [_choose(rng, arguments["initial"])], np.indices(size, sparse=True)
        for _ in range(1, *self.event_shape):
            chain.append(_choose(rng, arguments["transition"][*places, chain[-1]]))
        return np.stack(chain, axis=-1)


class _Flat(Distribution):
    """A weight of 1 for every value, for variables whose distribution comes from `factor`."""

    is_normalised = False

    def log_density(self, units: Expr) -> Expr:
        return array(np.zeros(units.shape))

    def log_prob(self, value: Any) -> Expr:
        raise TypeError(
            f"{type(self).__name__} has no probabilities; its weights come from factors"
        )

    def draw(self, rng: np.random.Generator, size: Shape, **arguments: Array) -> Array:
        return rng.choice(self.declare(Request("flat", (), None, None, False)).levels, size)


class Bits(_Flat):
    """0 or 1, each with a weight of 1."""

    def declare(self, request: Request) -> Variable:
        return Variable(em.Binary(request.name, request.shape, labels=request.labels))


class Spins(_Flat):
    """−1 or +1, each with a weight of 1."""

    def declare(self, request: Request) -> Variable:
        return Variable(em.Spin(request.name, request.shape, labels=request.labels))


class States(_Flat, _OverStates):
    """One of `states`, a count or labels, each with a weight of 1."""

    def __init__(self, states: int | Iterable[Hashable]) -> None:
        super().__init__()
        self._set_states(states)


def _choose(rng: np.random.Generator, probs: Array) -> Array:
    totals = probs.cumsum(axis=-1)
    return np.asarray((totals <= totals[..., -1:] * rng.random((*probs.shape[:-1], 1))).sum(-1))
