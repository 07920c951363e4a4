import inspect
import unittest

import numpy as np
import pytest

import energymodels as em

dimod = pytest.importorskip("dimod")

from energymodels_dimod import SimulatedAnnealingSampler, from_dimod, from_sampleset  # noqa: E402

SAMPLER = SimulatedAnnealingSampler()


class AlwaysAnnealing(SimulatedAnnealingSampler):
    def sample(self, bqm):
        return super().sample(bqm, num_sweeps=10)


@dimod.testing.load_sampler_bqm_tests(AlwaysAnnealing)
@dimod.testing.load_sampler_bqm_tests(SimulatedAnnealingSampler)
class TestDimodsOwn(unittest.TestCase):
    def test_api(self):
        dimod.testing.assert_sampler_api(SAMPLER)


def glass(size, vartype="SPIN", seed=0):
    biases = np.random.default_rng(seed).normal(size=(size, size))
    return dimod.BQM(biases.diagonal(), np.triu(biases, 1), 0.5 * biases[-1, 0], vartype)


def test_it_takes_the_arguments_of_dwave_samplers_in_their_order():
    peer = pytest.importorskip("dwave.samplers").SimulatedAnnealingSampler()
    ours, theirs = (inspect.signature(s.sample).parameters.values() for s in (SAMPLER, peer))
    assert [(p.name, p.default) for p in ours][:-1] == [(p.name, p.default) for p in theirs][:-1]
    bqm = dimod.BQM({"b": 1, "c": 1, "a": 1}, {}, 0, "BINARY")
    ours, theirs = SAMPLER.sample(bqm), peer.sample(bqm)
    assert list(ours.variables) == list(theirs.variables)
    assert ours.record.dtype == theirs.record.dtype
    assert ours.info.keys() == theirs.info.keys()


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
@pytest.mark.parametrize("size", [7, 16])
@pytest.mark.parametrize("scale", [1e-40, 1, 1e40])
def test_it_finds_ground_states_at_any_scale(vartype, size, scale):
    bqm = glass(size, vartype) * scale
    reads = SAMPLER.sample(bqm, num_reads=10, seed=0)
    lowest = dimod.ExactSolver().sample(bqm).record.energy.min()
    assert np.median(reads.record.energy) / scale == pytest.approx(lowest / scale)


def test_tied_ground_states_are_all_returned():
    reads = SAMPLER.sample_ising({}, {"ab": 0.1, "bc": 0.1, "ac": 0.1}, num_reads=100, seed=0)
    assert len(reads.aggregate()) == 6


@pytest.mark.parametrize("penalty", [2, 1e9])
def test_penalties_do_not_drown_the_objective(penalty):
    # The heaviest independent set of a path, whose odd nodes are heavier.
    bqm = dimod.BQM({i: -0.3 - 0.7 * (i % 2) for i in range(21)}, {}, 0, "BINARY")
    bqm.add_quadratic_from((i, i + 1, penalty) for i in range(20))
    assert np.median(SAMPLER.sample(bqm, num_reads=20, seed=0).record.energy) == -10


@pytest.mark.parametrize("criteria", ["Metropolis", "Gibbs"])
def test_a_given_range_ends_in_the_boltzmann_distribution(criteria):
    bqm, options = glass(4, "BINARY"), {"proposal_acceptance_criteria": criteria, "seed": 0}
    reads = SAMPLER.sample(bqm, (1.5, 1.5), 4000, 30, **options)
    draws = from_sampleset(reads, from_dimod(bqm))["x"].reshape(40, 100, 4)
    assert em.verify_draws({"x": draws}, from_dimod(bqm * 1.5)).passed
    assert not em.verify_draws({"x": draws}, from_dimod(bqm)).passed


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_polynomials_are_annealed_as_they_are(vartype):
    rng = np.random.default_rng(0)
    terms = {
        tuple(rng.choice(8, 1 + k % 4, replace=False).tolist()): rng.normal() for k in range(20)
    }
    polynomial = dimod.BinaryPolynomial(terms | {(): 2.0}, vartype)
    reads = SAMPLER.sample_poly(polynomial, num_reads=10, seed=0)
    np.testing.assert_allclose(reads.record.energy, polynomial.energies(reads))
    exact = dimod.ExactPolySolver().sample_poly(polynomial)
    assert reads.first.energy == pytest.approx(exact.first.energy)
    assert SAMPLER.sample_hubo({(): 3}, num_sweeps=5).first.energy == 3


def test_initial_states_are_matched_by_label_and_tiled():
    bqm, starts = dimod.BQM({"b": 1, 0: 1}, {}, 0, "SPIN"), ([[0, 1], [1, 1]], [0, "b"])
    options = {"initial_states": starts, "initial_states_generator": "tile", "num_sweeps": 0}
    reads = SAMPLER.sample(bqm, num_reads=3, **options)
    assert reads.samples(sorted_by=None)[:, [0, "b"]].tolist() == [[-1, 1], [1, 1], [-1, 1]]


def test_a_seed_gives_one_result_on_any_threads_and_spares_global_state():
    def run(seed):
        return SAMPLER.sample(glass(40), num_reads=64, num_sweeps=30, seed=seed).record.sample

    before = np.random.get_state()[1].copy()  # noqa: NPY002
    with em.threads(1):
        first = run(1)
    np.testing.assert_array_equal(first, run(1))
    assert (first != run(2)).any()
    np.testing.assert_array_equal(before, np.random.get_state()[1])  # noqa: NPY002


def test_an_interrupt_returns_the_reads_so_far():
    assert len(SAMPLER.sample(glass(20), num_reads=99, interrupt_function=lambda: True)) == 1
    assert len(SAMPLER.sample(glass(20), num_reads=99, interrupt_function=lambda: False)) == 99


def test_ignored_arguments_warn():
    with pytest.warns(dimod.exceptions.SamplerUnknownArgWarning, match="randomize_order"):
        SAMPLER.sample(glass(2), randomize_order=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_reads": 0}, "num_reads is 0"),
        ({"num_reads": 10**10}, "the limit is"),
        ({"num_sweeps": 10, "num_sweeps_per_beta": 3}, "a multiple of"),
        ({"beta_range": (0, 1)}, "both above 0"),
        ({"beta_range": (-1, 1)}, "at least 0"),
        ({"beta_schedule": [1, 2]}, "together"),
        ({"beta_schedule": [1, 2], "beta_schedule_type": "custom", "num_sweeps": 3}, "make 2"),
        ({"beta_schedule_type": "cosine"}, "expected one of"),
        ({"seed": "a"}, "seed is 'a'"),
        ({"proposal_acceptance_criteria": "Glauber"}, "'Metropolis' or 'Gibbs'"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        SAMPLER.sample(glass(2), **options)
