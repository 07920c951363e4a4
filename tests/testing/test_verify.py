import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import energymodels as em
from tests.benchmarks.verify_false_alarms import lazy_coin, magnet, trap
from tests.testing.mutants import HARD_CORE, ISING, MUTANTS, POTTS, RBM, ising_gibbs

verify = partial(em.verify, n_chains=20_000, seed=0)


def verdicts(report):
    return [check.verdict for check in report.checks]


@pytest.mark.parametrize("mutant", MUTANTS.values(), ids=MUTANTS)
def test_each_mutant_fails_and_passes_once_repaired(mutant):
    assert mutant.verify(0, n_chains=80_000).verdict == "failed"
    assert mutant.verify(0, n_chains=20_000, repaired=True).passed


@pytest.mark.parametrize("sampler", [em.Gibbs(), em.Metropolis(), em.Exact()], ids=repr)
@pytest.mark.parametrize(
    ("model", "options"),
    [
        (POTTS, {"beta": 0}),
        (HARD_CORE, {"beta": 0, "given": {"x": [1] + [np.nan] * 4}}),
        (RBM, {"beta": 2, "given": {"v": [[0.3, np.nan], [np.nan, np.nan]]}}),
        (em.Model(em.Gaussian("g", (2, 2), bias=1.0)), {}),
        (em.Model(em.Spin("s", 2, bias=[1e4, 0])), {"beta": 1e6}),
        (em.Model(em.Categorical("c", 2, states=["b", "a"])), {"given": {"c": ["a", None]}}),
        (em.Model(em.Categorical("c", states=1)), {}),
    ],
)
def test_our_samplers_pass(sampler, model, options):
    report = verify(sampler, model, n_chains=4000, **options)
    assert report.passed, report


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("a frozen chain", "never changed"),
        ("the last unit skipped", r"s[5] never changed"),
        ("a periodic chain", "multiples of 2 steps"),
    ],
)
def test_mixing_is_judged_apart_from_invariance(name, words):
    report = MUTANTS[name].verify(0, n_chains=80_000)
    assert verdicts(report) == ["passed", "failed"]
    assert words in report["mixing"].reason


@pytest.mark.parametrize(
    "model", [magnet(3.0), trap(), em.Model(em.Coupling(*[em.Spin("s", 2)] * 2, 50))]
)
def test_a_correct_sampler_that_is_too_slow_is_inconclusive(model):
    report = verify(em.Gibbs(), model, n_chains=100_000)
    assert verdicts(report) == ["passed", "inconclusive", "passed"]
    assert not report.passed
    assert not report


def test_a_slow_sampler_is_given_longer():
    report = verify(lazy_coin, em.Model(em.Spin("s", bias=0.5)))
    assert report.passed
    time = float(report["mixing"].reason.split()[-1])
    assert time == pytest.approx(2 * 30 - 1, rel=0.5)


def test_a_drift_too_slow_for_ten_steps_still_fails():
    def step(states, rng):
        redrawn = rng.random(len(states["s"])) < 0.003
        return {
            "s": np.where(redrawn, rng.choice([-1, 1], len(redrawn), p=[0.45, 0.55]), states["s"])
        }

    report = verify(step, em.Model(em.Spin("s")), n_chains=50_000)
    assert report["invariance"].verdict == "failed"
    assert "over 10 steps" not in report["invariance"].reason


@pytest.mark.parametrize(
    ("step", "group"),
    [
        (lambda states, rng: {"x": 1.5 * states["x"]}, em.Gaussian("x")),
        (lambda states, rng: {"x": states["x"] > 0}, em.Spin("x")),
    ],
)
def test_values_that_a_unit_cannot_take_fail(step, group):
    report = verify(step, em.Model(group))
    assert report.verdict == "failed"
    assert "['x'] holds" in report["mixing"].reason


class Wrapped:
    """Gibbs on the sampler protocol, with the job changed first."""

    def __init__(self, change, markov=True):
        self.change, self.markov = change, markov

    def run(self, job):
        return em.Gibbs().run(self.change(job))


def test_clamps_on_the_wrong_chains_fail():
    def first_row_for_all(job):
        return replace(job, target=job.target.with_known(job.target.known[:1]))

    given = {"s": [[1] + [np.nan] * 5, [-1] + [np.nan] * 5]}
    report = verify(Wrapped(first_row_for_all), ISING, given=given)
    assert [(c.row, c.verdict) for c in report.checks[:2]] == [(0, "passed"), (1, "failed")]
    assert "s[0] is clamped to -1, but is 1" in report["invariance"].reason


@pytest.mark.parametrize(
    ("model", "beta", "verdict"),
    [(ISING, 1.0, "passed"), (ISING, 1.1, "failed"), (magnet(3.0), 1.0, "inconclusive")],
)
def test_a_sampler_that_is_not_markov_is_judged_on_its_own_draws(model, beta, verdict):
    def change(job):
        assert job.init is None
        return replace(job, target=replace(job.target, beta=beta))

    report = verify(Wrapped(change, markov=False), model)
    assert [(check.name, check.verdict) for check in report.checks] == [("draws", verdict)]


def test_one_seed_gives_one_report():
    first, again, other = (repr(verify(ising_gibbs, ISING, seed=seed)) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"sampler": em.Gibbs}, TypeError, r"expected a sampler such as em.Gibbs\(\)"),
        ({"sampler": {"s": []}}, TypeError, "use em.verify_draws"),
        ({"model": "s"}, TypeError, "model is a str"),
        ({"model": em.Model()}, ValueError, "model has no units"),
        ({"model": em.Model(em.Spin("s", 17))}, em.TooCostlyError, "131,072 states.* 65,536"),
        ({"model": em.Model(em.Spin("s", 10**5))}, em.TooCostlyError, "100,000 units"),
        ({"model": em.Model(em.Gaussian("g", 17))}, em.TooCostlyError, "17 free continuous"),
        ({"given": {"s": 1}}, ValueError, "given clamps every unit"),
        ({"given": {"s": np.full((65, 6), np.nan)}}, ValueError, "65 rows.*limit is 64"),
        ({"model": HARD_CORE, "given": {"x": [1, 1, 0, 0, np.nan]}}, em.ImpossibleError, "given"),
        ({"level": 5}, ValueError, "level is 5; .* below 1"),
        ({"beta": -1}, ValueError, "beta is -1"),
        ({"n_chains": 8}, ValueError, "n_chains is 8; .* at least 400"),
        ({"n_chains": 10**9}, ValueError, "n_chains=1,000,000,000 .* limit"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        verify(**{"sampler": em.Gibbs(), "model": ISING} | arguments)


def test_importing_the_library_loads_no_heavy_extras():
    heavy = ["hypothesis", "matplotlib", "scipy.stats", "energymodels.testing.comparison"]
    code = f"import sys, energymodels.testing; print(sys.modules.keys() & {heavy})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
