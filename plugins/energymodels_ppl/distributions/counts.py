"""Distributions over whole numbers."""

import copy
import math
from typing import Any

import numpy as np
from scipy import special

import energymodels as em
from energymodels_ppl.algebra.evaluation import bounds
from energymodels_ppl.algebra.expr import Expr, array, call
from energymodels_ppl.algebra.functions import log, maximum, minimum, where
from energymodels_ppl.algebra.nodes import value_of
from energymodels_ppl.algebra.sources import Array, Shape, Variable, as_evidence, as_numbers
from energymodels_ppl.distributions.base import Distribution, Domain, Request, weigh
from energymodels_ppl.distributions.finite import Trials

__all__ = ["Binomial", "Poisson"]

_COUNT = Domain(lambda x: (x >= 0) & (x < np.inf) & (x == np.floor(x)), "whole numbers from 0 up")
_RATE = Domain(
    lambda x: (x >= 0) & (x < np.inf),
    "numbers from 0 up, such as ppl.exp(x) or ppl.param(..., constraint='positive')",
)
# The largest value of an `em.Count`.
_MOST = 4095
# Observed counts that would have more states than this in all become inputs.
_MOST_STATES = 2**16
# The share of a Poisson count's probability that `most` may leave out.
_MOST_LOST = 1e-3


class Binomial(Trials):
    """The successes in `n` trials, each with the probability `probs`, or sigmoid(`logits`)."""

    def __init__(self, n: Any, probs: Any = None, *, logits: Any = None) -> None:
        super().__init__(probs, logits=logits)
        self.n = self._argument("n", n, _COUNT)

    def declare(self, request: Request) -> Variable:
        return _counts(request, _observed(request), bounds(self.n.node)[1])

    def log_prob(self, value: Any) -> Expr:
        x, n = array(value), self.n
        is_uniform = value_of(n.node) is not None and not n.node.shape
        failures = n - x if is_uniform else maximum(n - x, 0)
        ways = _log_factorial(n) - _log_factorial(x) - _log_factorial(n - x)
        return ways + self._log_chance(x, failures, n)

    def draw(self, rng: np.random.Generator, size: Shape, **arguments: Array) -> Array:
        return rng.binomial(arguments["n"].astype(np.int64), arguments["probs"], size)


class Poisson(Distribution):
    """A count with the mean `rate`.

    Counts that are not given range up to `most`, by default far above the highest possible rate.
    If rates have no bound, those of the missing counts level off above twice the highest
    observation, so that such counts still sum to 1 and say nothing about the other variables.
    """

    def __init__(self, rate: Any, *, most: int | None = None) -> None:
        super().__init__()
        self.rate, self._most = self._argument("rate", rate, _RATE), most

    def suited_to(self, request: Request) -> "Poisson":
        counts, highest, suited = _observed(request), bounds(self.rate.node)[1], copy.copy(self)
        is_missing, largest = np.isnan(counts), np.nanmax(counts, initial=0)
        if self._most and is_missing.any() and highest < math.inf:
            if (lost := special.pdtrc(max(self._most, largest), highest)) > _MOST_LOST:
                raise ValueError(
                    f"most={self._most} leaves out {lost:.1%} of {request.name!r} at the rate "
                    f"{highest:g}; raise it, and use ppl.constrain for a bound that you mean"
                )
        elif not (highest < math.inf or self._most or is_missing.all()):
            highest = 2 * largest + 10
            suited.rate = where(is_missing, minimum(self.rate, highest), self.rate)
        suited.is_cut_off = self._most is None and bool(is_missing.any())
        suited._most = max(self._most or np.ceil(highest + 8 * np.sqrt(highest) + 16), largest)
        return suited

    def declare(self, request: Request) -> Variable:
        return _counts(request, _observed(request), self._most or 1)

    def log_prob(self, value: Any) -> Expr:
        return weigh(value, log(self.rate)) - self.rate - _log_factorial(array(value))

    def draw(self, rng: np.random.Generator, size: Shape, **arguments: Array) -> Array:
        return rng.poisson(np.minimum(arguments["rate"], 1e18), size)


def _log_factorial(x: Expr) -> Expr:
    return call("gammaln", x + 1)


def _observed(request: Request) -> Array:
    """The values as numbers, with NaN for those that are missing."""
    name, shape, labels, values, _ = request
    reader = em.Gaussian(name, shape, labels=labels)
    counts = as_numbers(reader, as_evidence(reader, values))
    if len(wrong := counts[~(_COUNT.holds(counts) | np.isnan(counts))]):
        raise ValueError(f"{name!r} is given the value {wrong[0]:g}; expected {_COUNT.expected}")
    return counts


def _counts(request: Request, observed: Array, most: float) -> Variable:
    name, shape, labels, _, stays_given = request
    is_large = most > _MOST or most * math.prod(shape) > _MOST_STATES
    if is_large and stays_given and not np.isnan(observed).any():
        return Variable(em.Input(name, shape, labels=labels), is_count=True)  # type: ignore[abstract]
    if not most <= _MOST:
        raise ValueError(
            f"{name!r} may count up to {most:g}; the limit is {_MOST:,}, unless all its values are "
            "observed and the program has no ppl.param. Give Poisson a most=, leave out missing "
            "values, or use a Normal for counts this large"
        )
    return Variable(em.Count(name, shape, most=max(int(most), 1), labels=labels))
