"""`verify` on continuous units that have no normal law."""

import math

import numpy as np
import pytest
from scipy import stats

import energymodels as em
from energymodels.model.target import Target
from energymodels.testing.binned import truth_of


@em.term(register=False)
def beta_or_student(x, *, a, b, is_beta):
    if is_beta:
        return -(a - 1) * math.log(x) - (b - 1) * math.log1p(-x)
    return (a + 1) / 2 * math.log1p((x - b) ** 2 / a)


@em.constraint(register=False)
def in_order(x, y):
    return x <= y


def one_unit(group, **params):
    return em.Model(beta_or_student(group, **params))


X, R = em.Bounded("x"), em.Rectified("x", scale=1e-3, bias=1e9)
PAIR = em.Bounded("x", 2)
LAWS = {
    "poles at both ends": (one_unit(X, a=0.5, b=0.7, is_beta=1), stats.beta(0.5, 0.7)),
    "narrow": (one_unit(X, a=3e4, b=1e4, is_beta=1), stats.beta(3e4, 1e4)),
    "heavy tails, far off": (
        one_unit(em.Gaussian("x", scale=1e8), a=2, b=500, is_beta=0),
        stats.t(2, 500),
    ),
    "a million deviations out": (em.Model(R), stats.norm(1e3, 1e-3)),
    "below a bound": (
        em.Model(em.Bounded("x", lower=-np.inf, upper=-1)),
        stats.truncnorm(-np.inf, -1),
    ),
}


@pytest.mark.parametrize(("model", "law"), LAWS.values(), ids=LAWS)
def test_known_laws_pass_and_slightly_wrong_ones_fail(model, law):
    u = np.random.default_rng(0).random((200_000, 1))
    assert em.verify_draws({"x": law.ppf(u)}, model).passed
    assert em.verify_draws({"x": law.ppf(u**1.03)}, model).verdict == "failed"
    draws = truth_of(Target.of(model)).draw(100_000, np.random.default_rng(0))
    assert stats.kstest(draws[:, 0], law.cdf).pvalue > 1e-3


def test_the_edge_of_a_constraint_is_unbiased_and_enforced():
    model = em.Model(in_order(PAIR[0], PAIR[1]))
    x = np.sort(np.random.default_rng(0).random((400_000, 1, 2)))
    assert em.verify_draws({"x": x}, model).passed
    x[0, 0] = 0.5 + 1e-8, 0.5  # As far out as rounding to float32 can put it.
    assert em.verify_draws({"x": x}, model).passed
    x[0, 0] = 0.501, 0.5
    assert "forbids 1 of the draws" in str(em.verify_draws({"x": x}, model))


def test_samplers_are_judged_on_mixed_units():
    r, c = em.Rectified("r", 2, bias=[1, -1]), em.Count("c", most=2)
    model = em.Model(em.Coupling(r, r, -0.8), em.Coupling(c, r, 0.4), in_order(r[1], r[0]))
    effort = {"n_chains": 20_000, "n_steps": 60, "seed": 0}
    assert em.verify(em.Gibbs(), model, **effort).passed

    def too_cold(states, rng):
        return em.sample(
            model, 1, sampler=em.Gibbs(), warmup=0, init=states, beta=1.1, seed=rng
        ).last

    assert em.verify(too_cold, model, **effort)["invariance"].verdict == "failed"
    assert em.verify(lambda states, rng: states, model, **effort)["mixing"].verdict == "failed"


def test_too_many_units_are_refused():
    with pytest.raises(em.TooCostlyError, match="4 free continuous units, some with no closed"):
        em.verify(em.Gibbs(), em.Model(em.Rectified("r", 4)))
