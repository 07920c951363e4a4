import numpy as np
import pytest
from hypothesis import given, settings
from scipy import sparse, stats

import energymodels as em
from energymodels.model.target import Target
from energymodels.sampling.custom import unit_values
from energymodels.testing import cases
from energymodels.testing.transitions import periods, sweep_matrix, transitions_of
from energymodels.testing.truth import Truth, as_state
from tests.oracle import SEARCH

THREE = em.Model(em.Categorical("c", states=3))


@settings(SEARCH, max_examples=25)
@given(cases(kinds=["spin", "binary", "categorical"], max_units=4, max_given_rows=1))
def test_the_matrix_is_that_of_the_compiled_sweep(case):
    truth = Truth(Target.of(case.model, case.given, case.beta))
    n, repeats = len(truth.values), 400
    starts = np.repeat(np.arange(n), repeats)
    options = {"init": as_state(case.model, truth.values[starts]), "warmup": 0, "seed": 0}
    for sampler in (em.Gibbs(), em.Metropolis()):
        samples = em.sample(
            case.model, 1, sampler=sampler, given=case.given, beta=case.beta, **options
        )
        ends = truth.locate(unit_values("draws", samples, case.model)).states[:, 0]
        counts = np.bincount(starts * n + ends, minlength=n * n).reshape(n, n)
        law = stats.binom(repeats, np.minimum(sweep_matrix(sampler, truth, truth.energies), 1))
        assert np.minimum(law.cdf(counts), law.sf(counts - 1)).min() > 1e-7 / n**2
        found = transitions_of(sampler, truth, None)
        assert (found.stationary, found.irreducible, found.aperiodic) == (True, True, True)


def analyse(sampler, model, **options):
    return em.verify(sampler, model, n_chains=2000, seed=0, **options)["transitions"]


@pytest.mark.parametrize("weight", [0.7, 9.0])
def test_a_fixed_scan_lacks_detailed_balance_and_is_correct(weight):
    s = em.Spin("s", 2)
    check = analyse(em.Gibbs(), em.Model(em.Coupling(s, s, weight=weight)))
    assert (check.verdict, check.transitions.detailed_balance) == ("passed", False)
    # Each update keeps tanh J of the other spin's mean.
    assert check.transitions.spectral_gap == pytest.approx(1 - np.tanh(weight) ** 2, rel=1e-3)


def test_metropolis_on_a_free_spin_is_reversible_and_aperiodic():
    found = analyse(em.Metropolis(), em.Model(em.Spin("s"))).transitions
    assert (found.detailed_balance, found.period) == (True, 1)
    assert found.spectral_gap == pytest.approx(0.2)


def test_constraints_that_cut_the_states_apart_fail():
    x = em.Binary("x", 2)
    check = analyse(em.Gibbs(), em.Model(em.Table(x[0], x[1], energy=[[0, np.inf], [np.inf, 0]])))
    assert (check.verdict, check.transitions.n_classes) == ("failed", 2)


@pytest.mark.parametrize(
    ("matrix", "words"),
    [
        (np.roll(np.eye(3), 1, axis=1), "periodic (period 3)"),
        (np.eye(3), "reducible (3 classes"),
        ((1 - 1e-8) * np.eye(3) + [5e-9, 3e-9, 2e-9], "not stationary"),
        (np.tile([0.5, 0.25, 0.25], (3, 1)), "not stationary (by 0.17)"),
    ],
)
def test_a_users_matrix_is_analysed(matrix, words):
    check = analyse(em.Exact(), THREE, transitions=lambda states: matrix[states["c"]])
    assert check.verdict == "failed"
    assert words in check.reason


@pytest.mark.parametrize(
    ("model", "transitions", "message"),
    [
        (THREE, np.eye(3), "transitions is a ndarray; expected a function"),
        (THREE, lambda states: np.eye(2), r"shape \(2, 2\); expected \(3, 3\)"),
        (THREE, lambda states: np.ones((3, 3)), "row 0 .* sums to 3"),
        (THREE, lambda states: np.full((3, 3), np.nan), "sums to nan"),
        (em.Model(em.Gaussian("g")), lambda states: [[1]], "no free continuous units"),
    ],
)
def test_a_bad_matrix_is_named(model, transitions, message):
    with pytest.raises((TypeError, ValueError), match=message):
        analyse(em.Gibbs(), model, transitions=transitions)


def test_the_period_is_the_common_divisor_of_the_cycles():
    # Cycles of 4 and 6 through node 0, and a node that only leads to them.
    paths = [[0, 1, 2, 3, 0], [0, 4, 5, 6, 7, 8, 0], [9, 0]]
    tails, heads = (np.concatenate([p[part] for p in paths]) for part in (np.s_[:-1], np.s_[1:]))
    classes, lengths = periods(sparse.csr_array((np.ones(len(tails)), (tails, heads)), (10, 10)))
    assert lengths[classes].tolist() == [2] * 9 + [0]
