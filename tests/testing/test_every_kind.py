"""Generated models with every kind of unit and function term, against the independent oracle."""

import numpy as np
import pytest
from hypothesis import example, given, settings

import energymodels as em
from energymodels.exact import Solver
from energymodels.model.target import Target
from energymodels.terms import lowering
from energymodels.testing import Case, cases
from energymodels.testing.binned import truth_of
from energymodels.testing.writer import KINDS, TERMS
from tests.exact.truth import forcing, modes, true_log_z, true_moments, values
from tests.oracle import SEARCH, Oracle
from tests.sampling.test_distribution import PATHS, assert_exact, declared

FINITE = ["spin", "binary", "categorical", "count"]
NEW_KINDS = cases(kinds=["binary", "gaussian", "count", "rectified", "bounded"])
FUNCTIONS = cases(kinds=FINITE, terms=["coupling", "function", "sum", "constraint"])
EVERYTHING = NEW_KINDS | FUNCTIONS | cases(kinds=KINDS, terms=TERMS)

POWERS = declared(
    "n = em.Count('n', 2, most=3, bias=[0.2, -0.3])",
    "r = em.Rectified('r', 1, bias=0.5)",
    "model = em.Model(n, r, em.Product(n[[0]], n[[0]], n[[1]], n[[0]], weight=-0.02), "
    "em.Product(n[[1]], n[[1]], r[[0]], r[[0]], weight=-0.1), "
    "em.Table(n[[0]], n[[1]], energy=[[0, 1, inf, 0]] * 4))",
)
EMISSIONS = declared(
    "from energymodels.testing import formulas",
    "c = em.Categorical('c', 3, states=3)",
    "g = em.Gaussian('g', 2)",
    "model = em.Model(c, g, formulas.blend(c[[0, 1]], g[[0, 1]], weight=0.8, slant=[0.5, -1]), "
    "formulas.blend(g[[0]], g[[1]], weight=1.0, slant=0.3), "
    "formulas.at_most(em.Sum(c[[[0, 1, 2] * 2],], weight=[0, 1, 2]), bound=7))",
    given="{'g': [[0.5, -1], [1.5, 0.25], [0, 1]], 'c': [[nan] * 3, [nan] * 3, [nan, 1, nan]]}",
    beta=0.5,
)


def lowerings(case):
    """The case as it is, and if that differs, with every function called and none tabulated."""
    yield case
    if "formulas" in case.code:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(lowering, "_tabulation", lambda *arguments: None)
            yield Case(case.code)


def on_cases(count):
    def decorate(test):
        test = given(EVERYTHING)(example(POWERS)(example(EMISSIONS)(test)))
        return settings(SEARCH, max_examples=count)(test)

    return decorate


@on_cases(15)
def test_sweeps_keep_the_exact_distribution(case):
    oracle = Oracle(case.code)
    distributions = oracle.distributions()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Oracle, "distributions", lambda self: distributions)
        for number, lowered in enumerate(lowerings(case)):
            # A third of the paths suffice, since each case takes others.
            for sampler in list(PATHS.values())[:8][(len(case.code) + number) % 3 :: 3]:
                assert_exact(lowered, sampler, n_sweeps=3, n_chains=10_001)


@on_cases(40)
def test_energies_and_exact_answers_match_the_oracle(case):
    oracle, rng = Oracle(case.code), np.random.default_rng(0)
    truths = oracle.distributions()
    states = truths[0].draw(50, rng)
    assert case.model.energy(oracle.state(states)) == pytest.approx(oracle.energy(states))
    tolerance = 1e-3 if any(len(getattr(t, "gridded", ())) > 1 for t in truths) else 1e-7
    for _ in lowerings(case):
        for route in ("chunks", "elimination", "pinning", "rowwise"):
            with forcing(route):
                model = Case(case.code).model
                solver = Solver(Target.of(model, case.given, case.beta))
                if solver.seconds == np.inf:
                    assert any(len(getattr(truth, "gridded", ())) for truth in truths)
                    with pytest.raises(em.TooCostlyError, match="no closed form"):
                        solver.log_z()
                    continue
                check_solver(solver, model, truths, tolerance, rng)


def check_solver(solver, model, truths, tolerance, rng):
    n_plain = model.polynomial.functions.multipliers.start
    assert solver.log_z() == pytest.approx([true_log_z(t) for t in truths], abs=tolerance)
    best, moments = values(model, solver.most_probable()), solver.moments()
    shares, counted = rng.normal(size=len(truths)), moments.copy()
    pairs = model.polynomial.monomials[2]
    counted[:, model.polynomial.spans[2]] *= solver.is_open[:, pairs].all(axis=2)
    means, sums = solver.summed_moments(shares)
    assert means == pytest.approx(moments[:, : means.shape[1]])
    assert sums == pytest.approx(shares @ counted, abs=1e-9)
    draws = [values(model, features) for features in solver.draws(2000, rng)]
    for truth, state, found, drawn in zip(truths, best, moments, draws, strict=True):
        expected = true_moments(model, truth)
        assert found[:n_plain] == pytest.approx(expected[:n_plain], tolerance, tolerance)
        assert truth.oracle.energy(state[None]) <= truth.oracle.energy(modes(truth)).min() + 1e-9
        assert truth.p_value(drawn) > 1e-7


@settings(SEARCH, max_examples=15)
@given(FUNCTIONS)
@example(EMISSIONS)
def test_exact_gradients_are_those_of_log_z(case):
    for _ in lowerings(case):
        for route in ("chunks", "elimination"):
            with forcing(route):
                model = Case(case.code).model
                polynomial, theta = model.polynomial, model.parameter_vector()
                step = 1e-5 * np.random.default_rng(0).normal(size=len(theta))
                for name in model.fixed:
                    step[polynomial.entries[name]] = 0
                up, down = (model.with_parameter_vector(theta + s) for s in (step, -step))
                step = (up.parameter_vector() - down.parameter_vector()) / 2
                high, low = (Solver(Target.of(m, case.given)).log_z() for m in (up, down))
                moments = Solver(Target.of(model, case.given)).moments()
                slopes = [polynomial.chain_rule(theta, row) @ step for row in moments]
                assert slopes == pytest.approx((high - low) / 2, abs=1e-10)


@on_cases(6)
def test_verify_takes_the_oracles_distribution_for_the_truth(case):
    target, rng = Target.of(case.model, case.given, case.beta), np.random.default_rng(0)
    expected = Oracle(case.code).distributions()[0]
    assert expected.p_value(truth_of(target).draw(50_000, rng)) > 1e-6
