"""Rows with gaps of their own get the answers that each gets alone."""

import numpy as np
import pytest

import energymodels as em
from energymodels.exact import Solver
from energymodels.learning.averages import average
from energymodels.model.target import Target


@pytest.fixture(scope="module")
def target():
    groups = [
        em.Gaussian("y", 3, scale=[0.5, 0.6, 0.4]),
        em.Spin("s", 2),
        em.Categorical("c", 1, states=3),
        em.Count("n", 1, most=2),
        em.Binary("h", 2, hidden=True),
    ]
    pairs = [(a, b) for i, a in enumerate(groups) for b in groups[i + (a.size == 1) :]]
    model, rng = em.Model(*(em.Coupling(a, b) for a, b in pairs)), np.random.default_rng(0)
    theta = model.parameter_vector()
    model = model.with_parameter_vector(np.where(theta, theta, rng.normal(0, 0.6, len(theta))))
    draws = em.sample(model, 30, n_chains=1, seed=0)
    values = {
        g.name: np.where(rng.random((30, g.size)) < 0.5, np.nan, draws[g.name][0]) for g in groups
    }
    return Target(model, 0.7, model.layout.to_features(values, 30))


def alone(target):
    return [target.with_known(row[None]) for row in target.known]


def test_log_z_means_and_summed_moments(target):
    solver, weights = Solver(target), np.arange(30.0)
    assert "each row's gaps" in str(solver)
    log_z, means = (
        np.concatenate([f(Solver(t)) for t in alone(target)]) for f in (Solver.log_z, Solver.means)
    )
    np.testing.assert_allclose(solver.log_z(), log_z)
    read = np.delete(np.arange(means.shape[1]), [1, 3, 5])  # Not the squares.
    np.testing.assert_allclose(solver.means()[:, read], means[:, read], atol=1e-10)
    moments = np.concatenate([Solver(each).moments() for each in alone(target)])
    np.testing.assert_allclose(average(target, weights), weights @ moments, atol=1e-8)
    np.testing.assert_allclose(solver.moments(), moments, atol=1e-10)


def test_draws_have_the_moments(target):
    many = target.with_known(np.tile(target.known, (400, 1)))
    found = Solver(target)._gaps.draws(400, np.random.default_rng(0))
    weights = np.full(len(found), 1 / len(found))
    expected = average(many, weights)
    np.testing.assert_allclose(average(many.with_known(found), weights), expected, 0.02, 0.03)
    by_row = Solver(target).draws(2, np.random.default_rng(0))
    is_known = ~np.isnan(target.known)
    np.testing.assert_array_equal(by_row[:, 1][is_known], target.known[is_known])
