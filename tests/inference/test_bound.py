"""The mean-field bound on the likelihood of deep models."""

import numpy as np
import pytest

import energymodels as em


def random_dbm(*sizes, spread):
    model, rng = em.dbm(*sizes), np.random.default_rng(0)
    values = {name: spread * rng.normal(size=x.shape) for name, x in model.parameters.items()}
    return model.with_parameters(values), rng.integers(2, size=(6, sizes[0])).astype(float)


def test_the_bound_is_the_mean_field_optimum_and_below_the_truth():
    model, rows = random_dbm(6, 5, 4, spread=0.6)
    rows[0, :2] = np.nan
    bound = em.log_likelihood(model, rows, posterior="mean_field", per_row=True)
    optimum = em.log_partition(model, given={"v": rows}, method="mean_field").value
    assert bound.kind == "lower bound"
    assert bound.value == pytest.approx(optimum - em.log_partition(model).value, abs=1e-4)
    assert (bound.value < em.log_likelihood(model, rows, per_row=True).value).all()


def test_the_bound_is_the_default_only_when_annealing_the_rows_is_too_costly():
    model, rows = random_dbm(10, 40, 40, spread=0.1)
    annealed = em.log_likelihood(model, rows, n_steps=500, seed=0)
    bound = em.log_likelihood(model, rows, n_steps=500, budget=1e-3, seed=0)
    assert (annealed.kind, bound.kind) == ("estimate", "lower bound")
    assert annealed.value - 1 < bound.value < annealed.value
