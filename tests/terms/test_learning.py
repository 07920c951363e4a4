"""`fit` recovers planted parameters of function terms, with each way of lowering and each rule."""

import math

import numpy as np
import pytest

import energymodels as em


@em.term(register=False)
def follows(a, b, c, *, weight):
    return -weight * max(a * b, a * c)


@em.term(register=False)
def crowds(total, *, centre, width):
    return math.log1p(((total - centre) / width) ** 2) * 3


def by_phase(x, *, phase):
    return -2 * math.sin(x - phase)


@em.term(register=False, gradients={"phase": by_phase})
def ripples(x, *, phase):
    return -2 * math.cos(x - phase)


def chain(weight):
    s = em.Spin("s", 10, bias=em.Fixed(0.0))
    return em.Model(follows(s[1:-1], s[:-2], s[2:], weight=weight))


def crowd(size):
    def build(centre, width):
        x = em.Binary("x", (2, size), bias=em.Fixed(0.0))
        return em.Model(crowds(em.Sum(x), centre=centre, width=width))

    return build


def ripple(phase):
    x = em.Gaussian("x", 4, bias=em.Fixed(0.0), scale=em.Fixed(2.0))
    return em.Model(ripples(x, phase=phase))


@pytest.mark.parametrize("rule", [None, em.PCD(2)], ids=["derived", "PCD"])
@pytest.mark.parametrize(
    ("build", "planted", "start"),
    [
        (chain, [0.6], [0.0]),
        (crowd(6), [4.0, 1.5], [3.0, 2.5]),
        (crowd(12), [4.5, 1.5], [6.0, 2.5]),
        (ripple, [0.7], [0.0]),
    ],
    ids=["linear", "tabulated", "called", "continuous"],
)
def test_planted_parameters_are_recovered(build, planted, start, rule):
    data = em.sample(build(*planted), 1, n_chains=4000, sampler=em.Gibbs(), seed=0).last
    trained = em.fit(build(*start), data, rule=rule, epochs=8, seed=0).model
    found = [value for name, value in trained.parameters.items() if name not in trained.fixed]
    assert np.allclose(found, planted, rtol=0.08)
