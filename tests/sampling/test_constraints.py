"""Constraints that no single-unit move can satisfy or connect, under the default sampler."""

import numpy as np
import pytest

import energymodels as em
import energymodels_terms as terms


def chances_of_exactly(k, odds):
    """Each unit's chance to be on, from the elementary symmetric polynomials of the odds."""

    def symmetric(values, degree):
        return np.poly(-values)[degree]

    others = [symmetric(np.delete(odds, unit), k - 1) for unit in range(len(odds))]
    return odds * others / symmetric(odds, k)


def test_exactly_k_of_many():
    bias = np.random.default_rng(0).normal(size=60)
    model = em.Model(terms.exactly(em.Binary("x", 60, bias=bias), 5))
    samples = em.sample(model, 2000, seed=0)
    assert samples.sampler == "Tempering of constraints"
    assert (samples["x"].sum(axis=-1) == 5).all()
    assert np.abs(samples.mean["x"] - chances_of_exactly(5, np.exp(bias))).max() < 0.025
    log_z = em.log_partition(model, seed=0)
    assert abs(log_z.value - np.log(np.poly(-np.exp(bias))[5])) < 5 * log_z.stderr


def test_one_parity_check_on_many_units():
    bias = np.append(np.full(38, -5.0), [0.5, -0.5])
    samples = em.sample(
        em.Model(terms.parity(em.Binary("x", 40, bias=bias), odd=True)), 2000, seed=0
    )
    chance = 1 / (1 + np.exp(-bias))
    tilt = 1 - 2 * chance
    expected = chance * (1 + tilt.prod() / tilt) / (1 - tilt.prod())
    assert (samples["x"].sum(axis=-1) % 2 == 1).all()
    assert np.abs(samples.mean["x"] - expected).max() < 0.025


def test_a_constraint_on_continuous_units():
    @em.constraint(register=False)
    def ordered(a, b):
        return a - b

    x = em.Gaussian("x", 3)
    model = em.Model(ordered(x[:-1], x[1:]))
    draws = em.sample(model, 2000, seed=0)["x"]
    assert (np.diff(draws) >= 0).all()
    # The greatest of three standard normals has the mean 3/(2√π).
    assert np.allclose(
        draws.mean(axis=(0, 1)), np.array([-3, 0, 3]) / 2 / np.sqrt(np.pi), atol=0.04
    )
    log_z = em.log_partition(model, seed=0)
    assert abs(log_z.value - np.log((2 * np.pi) ** 1.5 / 6)) < 5 * log_z.stderr


def test_chains_say_if_they_find_no_allowed_state():
    x = em.Binary("x", 40)
    with pytest.raises(em.ImpossibleError, match="found no state that the model allows"):
        em.sample(em.Model(terms.exactly(x, 3), terms.parity(x)), sampler=em.Gibbs(), seed=0)


def test_minimize_with_sums_and_continuous_units():
    bias = np.random.default_rng(0).normal(size=50)
    state = em.minimize(em.Model(terms.exactly(em.Binary("x", 50, bias=bias), 7)), seed=0).state
    assert set(np.flatnonzero(state["x"])) == set(np.argsort(bias)[-7:])

    @em.term(register=False)
    def valley(x, y):
        return (x * x - 4) ** 2 + 3 * (y - x) ** 2 + x - (x * x + y * y) / 2

    g = em.Gaussian("g", 2)
    lowest = min(np.roots([4, 0, -16, 1]).real)
    assert np.allclose(
        em.minimize(em.Model(valley(g[0], g[1])), seed=0).state["g"], lowest, atol=2e-3
    )
