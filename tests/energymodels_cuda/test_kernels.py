"""Given the same random numbers, the device does what the CPU does, step for step."""

import numpy as np
import pytest

import energymodels as em
from energymodels.engine import Chains, plan_for
from energymodels.engine.backend import FreePhase, Minibatch, Phases, Step, Training
from energymodels.engine.chains import NO_OUTPUTS, Recording, path_points
from energymodels.engine.cpu_backend import CpuBackend
from energymodels.engine.ladders import LadderSweeps
from energymodels.engine.source import Rungs
from energymodels.inference.descent import report
from energymodels.numerics.arrays import aligned_zeros
from energymodels_cuda import launches, recorder
from tests.energymodels_cuda import models
from tests.energymodels_cuda.models import DENSE, FUNCTIONS, KINDS, SPARSE, SPINS

CLOSE = {"rtol": 2e-4, "atol": 2e-5}


class SameStreams:
    """In place of a generator: every lane of the CPU and thread of the GPU gets one stream."""

    def integers(self, high, size, dtype):
        words = np.random.default_rng(0).integers(high, size=(4, 1), dtype=dtype)
        return np.broadcast_to(words.repeat(32) if size[1] == 128 else words, size)


@pytest.fixture
def one_worker(monkeypatch):
    """Each chain then uses its random numbers in the order that the CPU does."""
    monkeypatch.setattr(launches, "_THREADS", 1)


def states(model, n_chains):
    draws = em.sample(model, 1, n_chains=n_chains, sampler=em.Gibbs(), warmup=5, seed=0).last
    groups = model.groups.items()
    return model.layout.to_features(
        {name: g.encode(name, draws[name]) for name, g in groups}, n_chains
    )


def on_gpu(gpu, model, tuning, start, rng):
    plan = plan_for(model, tuning)
    chains = gpu.chains(plan, gpu.put(plan.weights(model)), len(start), rng)
    chains.write(start)
    return chains


def on_cpu(model, tuning, start):
    plan = plan_for(model, tuning)
    chains = Chains(plan, plan.weights(model), len(start), SameStreams())
    chains.write(start)
    return chains


@pytest.mark.usefixtures("one_worker")
@pytest.mark.parametrize(
    ("model", "tuning", "mover", "reporter"),
    [
        (KINDS, DENSE, "gibbs", "mean"),
        (KINDS, SPARSE, "metropolis", "mode"),
        (FUNCTIONS, SPARSE, "gibbs", None),
    ],
    ids=["gibbs", "metropolis", "functions"],
)
def test_sweeps_along_a_path_follow_the_cpus(gpu, model, tuning, mover, reporter):
    start, layout = states(model, 2), model.layout
    known = np.where(layout.unit_of == 1, start, np.nan)
    known[1] = np.where(layout.unit_of == layout.n_units - 1, start[1], np.nan)
    reference = np.zeros(layout.n_features)
    reference[layout.first_feature[layout.n_states == 0] + 1] = -0.5

    def run(chains, rows):
        chains.clamp(known[rows])
        chains.enter_path(reference)
        chains.track(np.array([1.0, 2.0])[rows], 0)
        outputs = NO_OUTPUTS._replace(report=aligned_zeros(chains.tiles.state.shape))
        schedule = path_points(np.array([0.2, 0.6, 0.9]))
        for sweep in range(2):
            chains.sweep(chains.actions(mover, reporter), 1, outputs, schedule[sweep:])
        return np.hstack([chains.read(), chains.as_features(outputs.report), chains.scores().T])

    found = run(on_gpu(gpu, model, tuning, start, SameStreams()), slice(None))
    # A vector on the CPU draws until its last lane accepts, so there each chain fills a tile.
    copies = np.repeat([0, 1], 32)
    expected = run(on_cpu(model, tuning, start[copies]), copies)[::32]
    np.testing.assert_allclose(found, expected, **CLOSE)
    assert (found[:, : layout.n_features] != start).mean() > 0.2


@pytest.mark.parametrize("tuning", [DENSE, SPARSE], ids=["dense", "sparse"])
def test_threads_that_share_a_chain_find_its_fields(gpu, tuning):
    start = states(SPINS, 3)
    chains = on_gpu(gpu, SPINS, tuning, start, np.random.default_rng(0))
    assert chains.n_workers > 1

    def energy(unit, value):
        changed = np.where(np.arange(8) == unit, value, start)
        return SPINS.energy({"s": changed[:, :5], "t": changed[:, 5:]})

    expected = np.transpose([(energy(unit, -1) - energy(unit, 1)) / 2 for unit in range(8)])
    np.testing.assert_allclose(report(chains, "field"), expected, **CLOSE)


@pytest.mark.parametrize("model", [SPINS, FUNCTIONS], ids=["spins", "functions"])
def test_the_threads_scores_add_up_to_the_energy(gpu, model):
    def energy(features):
        return model.energy(model.layout.to_values(features))

    start = states(model, 3)
    chains = on_gpu(gpu, model, SPARSE, start, np.random.default_rng(0))
    chains.enter_path(np.zeros(model.layout.n_features), path_points(np.array(1.0)))
    chains.track(-energy(start), 0)
    chains.sweep(chains.actions("gibbs"), 2)
    chains.keep_first(2)
    chains.sweep(chains.actions("gibbs"), 1)
    assert (chains.read() != start[:2]).any(axis=1).all()
    np.testing.assert_allclose(chains.scores()[0], -energy(chains.read()), atol=1e-4)


def test_draws_and_means_are_the_states_that_the_chains_passed(gpu, monkeypatch):
    monkeypatch.setattr(recorder, "_BLOCK_BYTES", 2 * 2 * 8)  # Two draws at a time.
    start = states(SPINS, 2)
    watched, kept, summed = (
        on_gpu(gpu, SPINS, SPARSE, start, np.random.default_rng(0)) for _ in range(3)
    )
    passed = []
    for _ in range(3):
        watched.sweep(watched.actions("gibbs"), 2)
        passed.append(watched.read())
    draws, means = Recording(kept, 3, 2, keep=True), Recording(summed, 3, 2, keep=False)
    for chains, recording in [(kept, draws), (summed, means)]:
        chains.sweep(chains.actions("gibbs"), 6, recording.outputs)
    np.testing.assert_array_equal(draws.draws, np.swapaxes(passed, 0, 1))
    np.testing.assert_allclose(means.mean_features(), np.mean(passed, axis=0), **CLOSE)


def test_ladders_swap_by_their_replicas_scores(gpu):
    def gain(features):
        return -SPINS.energy(SPINS.layout.to_values(features))

    start, rng, t = states(SPINS, 8), np.random.default_rng(0), np.array([0, 0.2, 0.5, 1])
    replicas, top = (on_gpu(gpu, SPINS, SPARSE, rows, rng) for rows in (start, start[:2]))
    replicas.enter_path(np.zeros(8))
    replicas.track(gain(start), 0)
    holders, zeros = np.tile(np.arange(4), (2, 1)), np.zeros((2, 4), np.int64)
    counts = np.zeros((2, 2), np.int64)
    rungs = Rungs(path_points(t), holders, zeros, np.zeros((2, 4)), *counts)
    LadderSweeps(replicas, top, rungs, replicas.actions("gibbs"), 1, NO_OUTPUTS, 1.0).run()

    gains = gain(replicas.read()).reshape(2, 4)
    chances = np.exp(np.minimum(np.diff(t) * -np.diff(gains), 0))[:, ::2]
    np.testing.assert_allclose(rungs.rejections[:, ::2], 1 - chances, **CLOSE)
    assert (chances < 1).any()
    assert (holders[:, ::2][chances == 1] % 2 == 1).all()
    np.testing.assert_array_equal(top.read(), replicas.read()[[0, 4] + holders[:, -1]])


s, t, x, tied = models.s, models.t, models.x, em.Param(0.2, "tied")
TRAINED = {
    "dense": (models.at_random(em.Coupling(s, t), em.Coupling(x, t)), DENSE, FreePhase(2, 3)),
    "sparse, tied": (
        SPINS + em.Product(s[:-2], s[2:], weight=tied),
        SPARSE,
        FreePhase(1, resumes=True),
    ),
    "tables": (models.at_random(em.Table(models.c[:2], s[:2]), t), SPARSE, FreePhase(1)),
}


@pytest.mark.usefixtures("one_worker")
@pytest.mark.parametrize(("model", "tuning", "free"), TRAINED.values(), ids=TRAINED)
def test_training_follows_the_cpus(gpu, model, tuning, free):
    start, layout, size = states(model, 3), model.layout, len(model.parameter_vector())
    data = {name: x.astype(float) for name, x in layout.to_values(start).items() if name != "t"}
    data["s"][0, 1] = np.nan
    biases = np.full(layout.n_features, -1)
    biases[layout.features["s"]] = model.polynomial.sources[
        np.isin(model.polynomial.targets, np.r_[layout.features["s"]])
    ][:5]
    phases = Phases(3, 3, 1, False, True, (free,))
    decays = ~model.polynomial.is_scale
    training = Training(model, phases, np.linspace(0, 1, size), decays, biases, start)
    batch = Minibatch(data, np.array([0.5, 0.2, 0.3]), np.array([2, 0, 1]))

    def step(backend):
        backend.mark()
        assert backend.advance(batch, np.array([Step(0.05, 0.9, 0.1, 0.1, 1e-3, 0.01, 0.02)]))
        return np.append(backend.parameters(), backend.divergence())

    ours, cpus = (make(training, SameStreams(), tuning) for make in (gpu.backend, CpuBackend))
    np.testing.assert_allclose(step(ours), step(cpus), **CLOSE)
    resumed = gpu.backend(training, np.random.default_rng(0), tuning)
    resumed.restore(ours.state())
    np.testing.assert_allclose(step(resumed), expected := step(cpus), **CLOSE)
    assert (np.abs(expected[:-1] - model.parameter_vector()) > 0.005).mean() > 0.4
    assert not resumed.advance(batch, np.array([Step(np.inf, 0, 1, 0, 0, 0, 0)]))
