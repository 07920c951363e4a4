"""A brute-force interpreter of programs, which shares no code with the plugin.

It runs a program on plain NumPy arrays once for every state of its variables.
"""

import contextlib
import itertools
import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np


class Finite(NamedTuple):
    """`probs` has a last axis over `values`."""

    values: list
    probs: np.ndarray


class Density(NamedTuple):
    """A distribution that can only be observed."""

    pdf: object


class Result(NamedTuple):
    total: float
    total_unobserved: float
    # The posterior probability of each value, as {name: {value: array}}.
    marginals: dict


class Run:
    """Stands in for the module `ppl`, on one path through a program's choices."""

    where, exp, minimum, maximum = map(staticmethod, (np.where, np.exp, np.minimum, np.maximum))
    stack, concatenate, clip, tanh = map(staticmethod, (np.stack, np.concatenate, np.clip, np.tanh))

    def __init__(self, choices, interventions, observing):
        self.choices, self.counts, self.weight, self.values = choices, [], 1.0, {}
        self.interventions, self.observing, self.plate_shape = interventions, observing, ()

    def array(self, values):
        return Table(np.asarray(values, float))

    def sigmoid(self, x):
        return 1 / (1 + np.exp(-x))

    def Bernoulli(self, probs=None, logits=None):
        return self.Binomial(1, probs, logits)

    def Binomial(self, n, probs=None, logits=None):
        p = np.asarray(self.sigmoid(logits) if probs is None else probs, float)
        chances = [math.comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(n + 1)]
        return Finite(list(range(n + 1)), np.stack(chances, axis=-1))

    def Categorical(self, probs=None, logits=None):
        weights = np.exp(logits) if probs is None else np.asarray(probs, float)
        return Finite(list(range(weights.shape[-1])), weights / weights.sum(-1, keepdims=True))

    def Spins(self):
        return Finite([-1, 1], np.ones(2))

    def Normal(self, loc, scale):
        root = math.sqrt(2 * math.pi)
        return Density(lambda y: np.exp(-0.5 * ((y - loc) / scale) ** 2) / scale / root)

    def Poisson(self, rate):
        return Density(lambda y: np.exp(-rate) * rate**y / np.vectorize(math.gamma)(np.add(y, 1)))

    def param(self, name, value):
        return np.asarray(value, float)

    @contextlib.contextmanager
    def plate(self, name, size):
        self.plate_shape = (size,)
        yield
        self.plate_shape = ()

    def sample(self, name, distribution, shape=()):
        return self.observe(name, distribution, np.full(shape, np.nan))

    def observe(self, name, distribution, value):
        value = np.asarray(value, float)
        if isinstance(distribution, Density):
            if self.observing:
                self.weight *= np.prod(np.where(np.isnan(value), 1, distribution.pdf(value)))
            return value
        values, probs = distribution
        shape = np.broadcast_shapes(value.shape, probs.shape[:-1], self.plate_shape)
        probs = np.broadcast_to(probs, (*shape, len(values)))
        x = np.broadcast_to(value if self.observing else np.nan, shape).copy()
        setting = np.broadcast_to(self.interventions.get(name, np.nan), shape)
        for place in np.ndindex(shape):
            if not np.isnan(setting[place]):
                x[place] = setting[place]
                continue
            if np.isnan(x[place]):
                self.counts.append(len(values))
                taken = len(self.counts) - 1
                x[place] = values[self.choices[taken] if taken < len(self.choices) else 0]
            self.weight *= probs[place][values.index(x[place])]
        self.values[name] = x
        return x

    def factor(self, log_weight):
        self.weight *= math.exp(np.sum(log_weight))

    def constrain(self, condition):
        self.weight *= bool(np.all(condition))


class Table:
    """An array that takes whole numbers of any type as indices."""

    def __init__(self, values):
        self.values = values

    def __getitem__(self, key):
        key = key if isinstance(key, tuple) else (key,)
        is_array = (not (k is None or k is Ellipsis or isinstance(k, slice)) for k in key)
        pairs = zip(key, is_array, strict=True)
        return self.values[tuple(np.asarray(k).astype(int) if cast else k for k, cast in pairs)]


def interpret(function, interventions=None):
    """Sum over all the states of `function(ppl)`, with and without its observations."""

    def runs(observing):
        first = Run((), interventions or {}, observing)
        function(first)
        for choices in itertools.product(*map(range, first.counts)):
            run = Run(choices, interventions or {}, observing)
            function(run)
            yield run

    total, weights = 0.0, defaultdict(lambda: defaultdict(float))
    for run in runs(observing=True):
        total += run.weight
        for name, x in run.values.items():
            for value in set(x.flat):
                weights[name][value] += run.weight * (x == value)
    marginals = {
        name: {value: weight / (total or 1) for value, weight in by_value.items()}
        for name, by_value in weights.items()
    }
    return Result(total, sum(run.weight for run in runs(observing=False)), marginals)
