"""Mean field and belief propagation, where theory says what they must give."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from scipy import optimize, special

import energymodels as em
from energymodels.exact import Solver
from energymodels.inference import approximate as module
from energymodels.inference.approximate import approximate
from energymodels.model.target import Target
from energymodels.testing.strategies import cases
from tests.exact.truth import FINITE, SEARCH, true_log_z
from tests.oracle import Oracle

EQUAL = [[0, np.inf], [np.inf, 0]]


def torus(weight, bias):
    s = em.Spin("s", (6, 6), bias=bias)
    return em.Model(
        *(em.Product(s, t, weight=weight) for t in (s[np.r_[1:6, 0]], s[:, np.r_[1:6, 0]]))
    )


@settings(SEARCH, max_examples=40)
@given(cases())
def test_mean_field_is_a_lower_bound(case):
    bounds, _ = approximate(Target.of(case.model, case.given, case.beta), "mean_field")
    assert (bounds <= [true_log_z(row) + 1e-9 for row in Oracle(case.code).distributions()]).all()


@settings(SEARCH, max_examples=40)
@given(cases(kinds=FINITE, constraints=False))
def test_mean_field_gives_a_fixed_point_and_its_bound(case):
    bounds, means = approximate(Target.of(case.model, case.given, case.beta), "mean_field")
    oracle, layout = Oracle(case.code), case.model.layout
    for truth, bound, mean in zip(oracle.distributions(), bounds, means, strict=True):
        by_unit = [
            p if group.state_shape else np.array([1 - p, p])
            for group, part in layout.by_group(mean)
            for p in group.marginal(part)
        ]
        states = np.array(list(itertools.product(*map(range, map(len, truth.levels)))), int)
        q = [by_unit[unit][mine] for unit, mine in zip(truth.finite, states.T, strict=True)]
        log_weights = -case.beta * oracle.energy(truth.states)
        joint = np.prod(q, axis=0)
        assert bound == pytest.approx((joint * log_weights + special.entr(joint)).sum(), abs=1e-9)
        for index, unit in enumerate(truth.finite):
            others = np.prod(q[:index] + q[index + 1 :], axis=0)
            field = np.bincount(states[:, index], others * log_weights)
            assert by_unit[unit] == pytest.approx(special.softmax(field), abs=1e-5)


@pytest.mark.parametrize("bias", [-0.01, 0.01])
def test_mean_field_finds_the_better_phase_of_a_ferromagnet(bias):
    expected = optimize.brentq(lambda m: np.tanh(2 * m + abs(bias)) - m, 0.1, 1) * np.sign(bias)
    assert approximate(Target.of(torus(0.5, bias)), "mean_field")[1] == pytest.approx(expected)


def test_mean_field_has_the_exact_means_of_a_gaussian_model():
    x = em.Gaussian("x", 3, bias=[1, 0, -2])
    _, means = approximate(Target.of(em.Model(em.Coupling(x, x, 0.3))), "mean_field")
    expected = np.linalg.solve(1.3 * np.eye(3) - 0.3, [1, 0, -2])
    assert means[0] == pytest.approx(np.stack([expected, expected**2 + 1], 1).ravel(), abs=1e-5)


def test_mean_field_says_when_it_cannot_meet_the_constraints():
    x = em.Binary("x", 3)
    model = em.Model(em.Table(x, x[[1, 2, 0]], energy=[[np.inf, 0], [0, np.inf]]))
    with pytest.raises(em.ConvergenceError, match="forbidden states"):
        approximate(Target.of(model), "mean_field")


@pytest.mark.parametrize("scale", [1.0, 1e3])
@pytest.mark.parametrize("seed", range(4))
def test_belief_propagation_is_exact_on_a_tree(seed, scale):
    rng = np.random.default_rng(seed)
    s, b = em.Spin("s", 8, bias=rng.normal(size=8)), em.Binary("b", 2, bias=0.3)
    c, x = em.Categorical("c", 2, states=3), em.Gaussian("x", 1)
    parents = s[[rng.integers(child) for child in range(1, 8)]]
    forbidding = np.where(rng.random((2, 3, 2, 2)) < 0.3, np.inf, rng.normal(size=(2, 3, 2, 2)))
    forbidding[:, 1] = 0.5
    model = em.Model(
        em.Product(s[1:], parents, weight=rng.normal(size=7)),
        em.Table(parents[0], s[1], s[1], energy=rng.normal(size=(2, 2, 2))),  # The same edge again.
        em.Table(c, s[[2, 5]], b, energy=forbidding),
        em.Coupling(x, s, weight=rng.normal(size=(1, 8))),
    )
    known = {"x": [[0.5], [-1.0]], "s": [[np.nan] * 8, [1, *[np.nan] * 6, -1]]}
    target = Target.of(model, known, beta=scale)
    truths = Solver(target).log_z(), Solver(target).means()
    for found, truth in zip(approximate(target, "belief_propagation"), truths, strict=True):
        assert found == pytest.approx(truth, abs=1e-5)


def test_belief_propagation_solves_the_bethe_lattice():
    def cavity(field):
        return np.arctanh(np.tanh(0.3) * np.tanh(field))

    field = optimize.brentq(lambda h: 0.1 + 3 * cavity(h) - h, 0, 5)
    whole = 0.1 + 4 * cavity(field)
    pair = 2 * np.exp(0.3) * np.cosh(2 * field) + 2 * np.exp(-0.3)
    scale = np.cosh(0.3) * np.cosh(field) / np.cosh(cavity(field))
    site = 2 * np.cosh(whole) * (2 * scale) ** 4
    log_z, means = approximate(Target.of(torus(0.3, 0.1)), "belief_propagation")
    assert means == pytest.approx(np.tanh(whole), abs=1e-5)
    assert log_z == pytest.approx(36 * (np.log(site) - 2 * np.log(pair)))


def test_belief_propagation_settles_on_a_loop_of_constraints():
    s = em.Spin("s", 4, bias=0.5)
    model = em.Model(em.Table(*(s[side] for side in np.triu_indices(4, 1)), energy=EQUAL))
    log_z, means = approximate(Target.of(model), "belief_propagation")
    assert (log_z, means) == (pytest.approx(2.0), pytest.approx(1.0))


def test_belief_propagation_detects_impossible_evidence():
    x = em.Binary("x", 4)
    target = Target.of(
        em.Model(em.Table(x[:-1], x[1:], energy=EQUAL)), {"x": [0, np.nan, np.nan, 1]}
    )
    with pytest.raises(em.ImpossibleError):
        approximate(target, "belief_propagation")


def test_belief_propagation_refuses_free_gaussian_units():
    with pytest.raises(ValueError, match=r"x\[0\] are continuous"):
        approximate(Target.of(em.Model(em.Gaussian("x", 1))), "belief_propagation")


@pytest.mark.parametrize("method", module.APPROXIMATIONS)
def test_independent_units_are_exact(method):
    log_z, means = approximate(Target.of(em.Model(em.Spin("s", 2, bias=0.5), constant=1)), method)
    assert log_z == pytest.approx(2 * np.log(2 * np.cosh(0.5)) - 1)
    assert means == pytest.approx(np.tanh(0.5))
    assert approximate(Target.of(em.Model(constant=1)), method)[0] == -1


@pytest.mark.parametrize("method", module.APPROXIMATIONS)
def test_no_convergence_is_an_error_with_the_partial_result(method, monkeypatch):
    monkeypatch.setattr(module, "_MOST_SWEEPS", 2)
    with pytest.raises(em.ConvergenceError, match=f"{method} did not converge") as caught:
        approximate(Target.of(torus(0.3, 0.1)), method)
    log_z, means = caught.value.partial
    assert np.isfinite(log_z).all()
    assert (means > 0).all()
