"""Small models that between them reach every kernel. Each new kind of stage is a compilation."""

import math

import numba
import numpy as np

import energymodels as em

DENSE = em.Tuning(lanes=32, segment_size=1, block_size=1, block_density=0.0)
SPARSE = em.Tuning(lanes=32, block_size=10**9)

s, t = em.Spin("s", 5), em.Spin("t", 3, hidden=True)
c, n = em.Categorical("c", 3, states=3), em.Count("n", 3, most=2)
x, r = em.Gaussian("x", 3), em.Rectified("r", 3)


def at_random(*terms, seed=0):
    model = em.Model(*terms)
    theta = np.random.default_rng(seed).normal(size=len(model.parameter_vector())) * 0.25
    return model.with_parameter_vector(np.where(model.polynomial.is_scale, 0.8, theta))


@numba.njit
def softplus(y):
    return np.logaddexp(0.0, y)


@em.term(register=False)
def crowding(total, spin, *, weight):
    return weight * softplus(total * spin)


@em.term(register=False, vectors=["reals", "pattern"])
def recalling(reals, *, pattern):
    return -math.sqrt(1 + np.dot(reals, pattern) ** 2) + 0.1 * (reals.max() - np.min(reals))


@em.term(register=False)
def waving(spin, real, *, weight):
    return weight * np.exp(-np.abs(real - spin))


@em.constraint(register=False)
def not_far(real, *, reach):
    return real * real < reach


FORBIDS = [[0, 1, 0], [0, 0.5, np.inf], [-1, 0, 0]]
SPINS = at_random(em.Coupling(s, t), em.Product(s[:-1], s[1:]), em.Product(s[0], s[2], t[0]))
KINDS = at_random(
    em.Coupling(s, c), em.Coupling(s, n), em.Coupling(s, x), em.Coupling(c, r),
    em.Product(s[:3], n, x), em.Table(c[0], c[1], energy=em.Fixed(FORBIDS)),
)  # fmt: skip
FUNCTIONS = at_random(
    crowding(em.Sum(x, weight=np.ones(3)), s[0], weight=0.0),
    waving(s[2:], x, weight=np.zeros(3)),
    recalling(x, pattern=np.zeros(3)),
    not_far(x[0], reach=6.0),
    em.Product(s[0], s[1]),
)
