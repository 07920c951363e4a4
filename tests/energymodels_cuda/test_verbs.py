"""The verbs under `device="cuda"`: right answers, and clear refusals."""

import itertools

import numpy as np
import pytest

import energymodels as em
from energymodels.engine import chains, placement
from energymodels.learning.natural import NaturalPCD
from tests.energymodels_cuda.models import SPINS, s, x

pytestmark = pytest.mark.usefixtures("gpu")

ROWS = np.repeat([[1, 1, 0, 0] * 4, [0, 0, 1, 1] * 4], 32, axis=0) * 2 - 1
LAYERS = em.Model(em.Coupling(em.Spin("v", 16), em.Spin("h", 8, hidden=True)))


@pytest.fixture
def no_cpu_sweeps(monkeypatch):
    for name in ("run_sweeps", "run_flips"):
        monkeypatch.setattr(chains, name, None)


@pytest.mark.parametrize("sampler", [em.Gibbs(), em.Tempering()], ids=["Gibbs", "Tempering"])
@pytest.mark.usefixtures("no_cpu_sweeps")
def test_samplers_pass_verify(sampler):
    verify = placement.placed(lambda device: em.verify(sampler, SPINS, n_chains=8000, seed=0))
    assert verify(device="cuda").passed


@pytest.mark.usefixtures("no_cpu_sweeps")
def test_the_default_sampler_runs_checked_chains_that_repeat_and_resume():
    given = {"s": [1, None, None, None, None]}
    first, again = (em.sample(SPINS, 300, given=given, device="cuda", seed=0) for _ in range(2))
    assert first.sampler == "Gibbs"
    np.testing.assert_array_equal(first["t"], again["t"])
    assert em.verify_draws(first.resume(1000), SPINS, given=given).passed


@pytest.mark.usefixtures("no_cpu_sweeps")
def test_log_partition_anneals_to_the_exact_value():
    found = em.log_partition(SPINS, device="cuda", seed=0)
    assert not found.exact
    assert abs(found.value - em.log_partition(SPINS).value) < 4 * found.stderr < 0.1


@pytest.mark.usefixtures("no_cpu_sweeps")
def test_minimize_finds_the_lowest_state():
    found = em.minimize(SPINS, device="cuda", n_sweeps=30, seed=0)
    assert not found.exact
    assert found.energy == pytest.approx(em.minimize(SPINS).energy)


def test_fit_learns_and_resumes_from_a_checkpoint(tmp_path):
    def fit(**options):
        return em.fit(LAYERS, ROWS, epochs=200, device="cuda", seed=0, **options).model

    def interrupt(found):
        if next(calls) == 2:
            raise KeyboardInterrupt

    trained, calls = fit(), itertools.count()
    assert em.log_likelihood(trained, ROWS).value > -1.5  # Independent units get −11.
    with pytest.warns(UserWarning, match="interrupted"):
        fit(checkpoint=tmp_path / "run", checkpoint_seconds=0, callbacks=interrupt)
    resumed = fit(checkpoint=tmp_path / "run")
    np.testing.assert_array_equal(resumed.parameter_vector(), trained.parameter_vector())


def on_gpu(model, init=None):
    return em.sample(model, 20, sampler=em.Gibbs(), warmup=0, init=init, device="cuda", seed=0)


def test_a_bad_index_in_a_term_is_an_error():
    @em.term(register=False, vectors=["table"])
    def looks_up(y, *, table):
        return table[int(abs(y) * 3)]

    with pytest.raises(em.FormulaError, match="the energy looks_up for a state that a chain tried"):
        on_gpu(em.Model(looks_up(x, table=np.zeros(2))), init={"x": np.zeros(3)})


def test_a_term_that_makes_arrays_is_refused():
    @em.term(register=False, vectors=["y"])
    def norm(y):
        return (y * y).sum()

    with pytest.raises(em.FormulaError, match=r"norm \(.*test_verbs.py, line.*make new arrays"):
        on_gpu(em.Model(norm(x)))


REFUSED = {
    "SwendsenWang": lambda **where: em.sample(SPINS, sampler=em.SwendsenWang(), **where),
    "Stepper": lambda **where: em.sample(SPINS, sampler=em.Stepper(lambda y, _: y), **where),
    "Ancestral": lambda **where: em.sample(em.rbm(2, 2).directed(), **where),
    "method='exact'": lambda **where: em.minimize(SPINS, method="exact", **where),
    "method='mean_field'": lambda **where: em.log_partition(SPINS, method="mean_field", **where),
    "NaturalPCD": lambda **where: em.fit(LAYERS, ROWS, rule=NaturalPCD(), **where),
    "ExactGradient": lambda **where: em.fit(
        em.Model(s), [[1] * 5], rule=em.ExactGradient(), **where
    ),
}


@pytest.mark.parametrize(("work", "call"), REFUSED.items(), ids=REFUSED)
def test_what_has_no_kernels_for_the_device_is_refused(work, call):
    with pytest.raises(ValueError, match=f"device is 'cuda', and .*{work}.* runs only on the CPU"):
        call(device="cuda")


def test_too_many_states_are_refused():
    with pytest.raises(ValueError, match="'c' has 3,000 states; the limit on a GPU is 2,048"):
        on_gpu(em.Model(em.Categorical("c", states=3000)))
