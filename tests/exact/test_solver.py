"""Both exact methods against brute force, on generated models of every kind."""

import numpy as np
import pytest
from hypothesis import given, settings

from energymodels.exact import Solver
from energymodels.model.target import Target
from energymodels.testing.strategies import cases
from tests.exact.truth import (
    FINITE,
    SEARCH,
    features_of,
    forcing,
    modes,
    true_log_z,
    true_moments,
    values,
)
from tests.oracle import Oracle


def solvers(case):
    """Each route's solver, with the oracle's distribution for each row."""
    oracle = Oracle(case.code)
    for route in ("enumeration", "chunks", "elimination", "pinning", "rowwise"):
        with forcing(route):
            model = type(case)(case.code).model  # A new one, with no plans kept.
            yield Solver(Target.of(model, case.given, case.beta)), oracle.distributions()


def check(case):
    model, rng = case.model, np.random.default_rng(0)
    squares = model.layout.first_feature[model.layout.is_gaussian] + 1
    for found, truths in solvers(case):
        log_z, means = found.log_z(), found.means()
        moments = np.array([true_moments(model, truth) for truth in truths])
        assert log_z == pytest.approx([true_log_z(truth) for truth in truths], abs=1e-9)
        read = np.setdiff1d(np.arange(means.shape[1]), squares)
        assert means[:, read] == pytest.approx(moments[:, read], abs=1e-8)

        best = values(model, found.most_probable())
        features = found.draws(2000, rng)
        draws = [values(model, mine) for mine in features]
        assert (features == [features_of(model, mine) for mine in draws]).all()
        for truth, state, mine in zip(truths, best, draws, strict=True):
            energy, clamped = truth.oracle.energy, ~np.isnan(truth.known)
            assert (state[clamped] == truth.known[clamped]).all()
            assert energy(state[None])[0] == pytest.approx(energy(modes(truth)).min(), abs=1e-9)
            assert truth.p_value(mine) > 1e-7
        assert found.moments() == pytest.approx(moments, abs=1e-8)


@settings(SEARCH, max_examples=60)
@given(cases())
def test_every_answer_matches_brute_force(case):
    check(case)


@settings(SEARCH, max_examples=60)
@given(cases(kinds=FINITE, max_units=8, max_terms=7))
def test_every_answer_matches_brute_force_on_finite_units(case):
    check(case)
