"""The samplers' property tests, with the device in place of the CPU.

Every random model compiles kernels of its own, so these run only if ENERGYMODELS_GPU is set.
"""

import os

import pytest
from hypothesis import given, settings

import energymodels as em
from energymodels.engine.placement import placed
from energymodels.testing import cases
from tests.energymodels_cuda.models import DENSE, FUNCTIONS, KINDS, SPARSE
from tests.oracle import SEARCH
from tests.sampling.test_distribution import SPINS, assert_invariant, with_examples

pytestmark = [
    pytest.mark.skipif(not os.environ.get("ENERGYMODELS_GPU"), reason="set ENERGYMODELS_GPU=1"),
    pytest.mark.usefixtures("gpu"),
]


def on_gpu(function, *arguments, **options):
    return placed(lambda device: function(*arguments, **options))(device="cuda")


@settings(SEARCH, max_examples=30)
@given(cases())
@with_examples
def test_sweeps_keep_the_exact_distribution(case):
    for sampler in (em.Gibbs(DENSE), em.Gibbs(SPARSE), em.Metropolis()):
        on_gpu(assert_invariant, case, sampler)


@settings(SEARCH, max_examples=12)
@given(
    cases(
        kinds=["spin", "categorical", "gaussian", "count", "rectified", "bounded"],
        terms=["coupling", "function", "sum", "constraint"],
    )
)
def test_sweeps_keep_it_with_functions_and_further_kinds(case):
    on_gpu(assert_invariant, case, em.Gibbs())


def test_a_slightly_wrong_temperature_is_caught():
    with pytest.raises(AssertionError, match="the frequencies are wrong"):
        on_gpu(assert_invariant, SPINS, em.Gibbs(), beta_error=0.15)


@pytest.mark.parametrize("sampler", [em.Gibbs(), em.Metropolis(), em.Tempering()], ids=repr)
@pytest.mark.parametrize(
    ("model", "known"),
    [
        (KINDS, {"x": [0.5, -1, 0], "r": [0.1, 1, 2], "s": [1, -1, 1, None, None]}),
        (FUNCTIONS, {"x": [None, 0.5, -1]}),
    ],
    ids=["kinds", "functions"],
)
def test_samplers_pass_verify(sampler, model, known):
    report = on_gpu(em.verify, sampler, model, given=known, n_chains=40_000, seed=0)
    assert report.passed, report
