"""Distributions over real numbers."""

import math
import numbers
from typing import Any

import numpy as np

import energymodels as em
from energymodels_ppl.algebra.evaluation import some_values
from energymodels_ppl.algebra.expr import Expr, array, call
from energymodels_ppl.algebra.functions import exp, log, log1p, sigmoid, softplus, where
from energymodels_ppl.algebra.sources import Array, Shape, Variable
from energymodels_ppl.distributions.base import POSITIVE, REAL, Distribution, Request, weigh

__all__ = ["Beta", "Dirichlet", "HalfNormal", "Normal", "Uniform"]

# Below this concentration a Beta has weight closer to its ends than float32 can resolve.
_SPIKY = 0.5


class Normal(Distribution):
    """A real number with the mean `loc` and the standard deviation `scale`."""

    def __init__(self, loc: Any = 0.0, scale: Any = 1.0) -> None:
        super().__init__()
        self.loc = self._argument("loc", loc, REAL)
        self.scale = self._argument("scale", scale, POSITIVE)

    def declare(self, request: Request) -> Variable:
        return Variable(em.Gaussian(request.name, request.shape, labels=request.labels))

    def log_prob(self, value: Any) -> Expr:
        distance = (array(value) - self.loc) ** 2 * (1 / self.scale**2)
        return -0.5 * distance - log(self.scale) - 0.5 * math.log(2 * math.pi)

    def draw(self, rng: np.random.Generator, size: Shape, **arguments: Array) -> Array:
        return rng.normal(arguments["loc"], arguments["scale"], size)


class HalfNormal(Normal):
    """The absolute value of a Normal with the mean 0 and the standard deviation `scale`."""

    def __init__(self, scale: Any = 1.0) -> None:
        super().__init__(0.0, scale)

    def declare(self, request: Request) -> Variable:
        return Variable(em.Rectified(request.name, request.shape, labels=request.labels))

    def log_density(self, units: Expr) -> Expr:
        return super().log_prob(units) + math.log(2)

    def log_prob(self, value: Any) -> Expr:
        return where(array(value) >= 0, self.log_density(value), -np.inf)

    def draw(self, rng: np.random.Generator, size: Shape, **arguments: Array) -> Array:
        return np.abs(super().draw(rng, size, **arguments))


class Uniform(Distribution):
    """Any number between two fixed ones."""

    def __init__(self, low: float = 0.0, high: float = 1.0) -> None:
        super().__init__()
        are_numbers = isinstance(low, numbers.Real) and isinstance(high, numbers.Real)
        if not (are_numbers and 0 < high - low < math.inf):
            raise ValueError(
                f"Uniform has the ends {low!r} and {high!r}; expected two rising numbers. "
                "For ends that vary, write low + (high - low) * u for a u from Uniform()"
            )
        self.low, self.high = float(low), float(high)

    def declare(self, request: Request) -> Variable:
        name, shape, labels, *_ = request
        return Variable(em.Bounded(name, shape, lower=self.low, upper=self.high, labels=labels))

    def log_density(self, units: Expr) -> Expr:
        return array(-math.log(self.high - self.low))

    def log_prob(self, value: Any) -> Expr:
        x = array(value)
        return where((x >= self.low) & (x <= self.high), self.log_density(x), -np.inf)

    def draw(self, rng: np.random.Generator, size: Shape, **arguments: Array) -> Array:
        return rng.uniform(self.low, self.high, size)


class Beta(Distribution):
    """A probability x with a density proportional to x^(alpha − 1) · (1 − x)^(beta − 1).

    If either argument can be below ½, the units hold log-odds, in a group named "name.logit".
    """

    def __init__(self, alpha: Any, beta: Any) -> None:
        super().__init__()
        self.alpha = self._argument("alpha", alpha, POSITIVE)
        self.beta = self._argument("beta", beta, POSITIVE)
        least = min(some_values(x.node).min(initial=np.inf) for x in (self.alpha, self.beta))
        self._as_logit = least < _SPIKY

    def declare(self, request: Request) -> Variable:
        name, shape, labels, *_ = request
        if self._as_logit:
            return Variable(em.Gaussian(f"{name}.logit", shape, labels=labels))
        return Variable(em.Bounded(name, shape, labels=labels))

    def log_prob(self, value: Any) -> Expr:
        x, a, b = array(value), self.alpha, self.beta
        return weigh(a - 1, log(x)) + weigh(b - 1, log1p(-x)) - _log_beta(a, b)

    def log_density(self, units: Expr) -> Expr:
        return _of_logit(units, self.alpha, self.beta) if self._as_logit else self.log_prob(units)

    def value(self, units: Expr) -> Expr:
        return sigmoid(units) if self._as_logit else units

    def encode(self, name: str, values: Any) -> tuple[Any, float]:
        if not self._as_logit:
            return values, 0.0
        x = np.asarray(values, np.float64)
        logits, log_slope = _sticks(name, np.stack([x, 1 - x], axis=-1))
        return logits[..., 0], log_slope

    def draw(self, rng: np.random.Generator, size: Shape, **arguments: Array) -> Array:
        a, b = arguments["alpha"], arguments["beta"]
        return _draw_logit(rng, a, b) if self._as_logit else rng.beta(a, b, size)


class Dirichlet(Distribution):
    """Probabilities along a last axis, with a density proportional to Π xₖ^(concentrationₖ − 1).

    The units, in a group named "name.sticks", hold the log-odds of each probability against all
    the later ones. Those are independent, and lose no precision near 0.
    """

    def __init__(self, concentration: Any) -> None:
        super().__init__()
        self.concentration = self._argument("concentration", concentration, POSITIVE, 1)
        count = self.concentration.shape[-1]
        if count < 2:
            raise ValueError("concentration of Dirichlet has one entry; expected at least two")
        self.event_shape = (count,)
        self._is_before = np.tri(count, count - 1, -1)

    def declare(self, request: Request) -> Variable:
        *batch, count = request.shape
        return Variable(em.Gaussian(f"{request.name}.sticks", (*batch, count - 1)))

    def log_prob(self, value: Any) -> Expr:
        a = self.concentration
        own = weigh(a - 1, log(value)) - call("gammaln", a)
        return own.sum(-1) + call("gammaln", a.sum(-1))

    def log_density(self, units: Expr) -> Expr:
        return _of_logit(units, self.concentration[..., :-1], self.concentration @ self._is_before)

    def value(self, units: Expr) -> Expr:
        sticks, is_own = units[..., None, :], np.eye(*self._is_before.shape)
        return exp(-(is_own * softplus(-sticks) + self._is_before * softplus(sticks)).sum(-1))

    def encode(self, name: str, values: Any) -> tuple[Any, float]:
        return _sticks(name, np.asarray(values, np.float64))

    def draw(self, rng: np.random.Generator, size: Shape, **arguments: Array) -> Array:
        concentration = arguments["concentration"]
        return _draw_logit(rng, concentration[..., :-1], concentration @ self._is_before)


def _log_beta(a: Expr, b: Expr) -> Expr:
    return call("gammaln", a) + call("gammaln", b) - call("gammaln", a + b)


def _of_logit(logit: Expr, a: Expr, b: Expr) -> Expr:
    """The log-density of the log-odds of a Beta."""
    return -a * softplus(-logit) - b * softplus(logit) - _log_beta(a, b)


def _draw_logit(rng: np.random.Generator, a: Array, b: Array) -> Array:
    # Gamma(c) is Gamma(c + 1)·U^(1/c), whose logarithm cannot underflow.
    first, second = (np.log(rng.gamma(c + 1)) - rng.exponential(size=c.shape) / c for c in (a, b))
    return np.asarray(first - second)


def _sticks(name: str, probs: Array) -> tuple[Array, float]:
    rows = probs[~np.isnan(probs).all(axis=-1)]
    if len(wrong := rows[~((rows > 0).all(axis=-1) & (np.abs(rows.sum(axis=-1) - 1) < 1e-6))]):
        raise ValueError(
            f"{name!r} is given the probabilities {wrong[0].tolist()}; expected all of them to be "
            "above 0 and to sum to 1, or all to be missing"
        )
    later = probs[..., :0:-1].cumsum(axis=-1)[..., ::-1]
    return np.log(probs[..., :-1] / later), float(np.log(rows).sum())
