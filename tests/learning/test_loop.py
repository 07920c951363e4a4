"""What the loop does for every rule: weights, penalties, callbacks, checkpoints and streams."""

import os
import signal
import subprocess
import sys
import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import expit

import energymodels as em
from energymodels.engine import backend
from energymodels.learning import feed
from tests.learning.samples import TEST, TRAIN


@dataclass(frozen=True)
class Means(em.GradientRule):
    """A rule from outside: the exact gradient of independent bits, with noise from the stream."""

    def gradient(self, problem, rng):
        return lambda theta, batch: (
            batch.weights @ batch.values["v"] - expit(theta) + 1e-3 * rng.normal(size=len(theta))
        )


def same(one, other):
    np.testing.assert_array_equal(one.model.parameter_vector(), other.model.parameter_vector())
    assert one.history.keys() == other.history.keys()
    for name in one.history.keys() - {"seconds"}:
        np.testing.assert_array_equal(one.history[name], other.history[name])


@pytest.mark.parametrize("rule", [Means(), em.PCD(1)], ids=str)
@pytest.mark.parametrize("copies", [1, 100])
def test_weights_count_as_repeated_rows(rule, copies):
    rows, weights = np.tile([[1, 0], [1, 1], [0, 0], [0, 1]], (copies, 1)), [6, 3, 1, 0] * copies
    model = em.Model(em.Binary("v", 2, bias=np.zeros(2)))
    trained = em.fit(model, rows, weights=weights, rule=rule, epochs=400 // min(copies, 4), seed=0)
    np.testing.assert_allclose(expit(trained.model.parameters["v.bias"]), [0.9, 0.3], atol=0.01)


@pytest.mark.parametrize("size", [4, 40], ids=["entries", "blocks"])
@pytest.mark.parametrize("optimizer", [em.SGD(0.3, 0.5), em.Adam(0.05)], ids=str)
def test_penalised_fits_meet_their_conditions_of_optimality(size, optimizer):
    # Given the inputs, the outputs are independent, so the gradient has no noise.
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=(100, size))
    y = rng.random(x.shape) < expit(3 * x - 1.5)
    model = em.Model(em.Coupling(em.Input("x", size, states=2), em.Binary("y", size)))
    options = {"rule": em.CD(1), "optimizer": optimizer, "epochs": 400, "seed": 0}
    found = em.fit(model, {"x": x, "y": y}, l1=0.06, weight_decay=0.02, **options).model.parameters
    inputs, weight = np.eye(2)[x].reshape(100, -1), np.moveaxis(found["x-y.weight"], 2, 1)
    weight = weight.reshape(2 * size, size)
    slope = inputs.T @ (y - expit(inputs @ weight + found["y.bias"])) / 100 - 0.02 * weight
    assert 0.5 < (weight == 0).mean() < 1
    assert np.abs(slope[weight == 0]).max() < 0.062
    np.testing.assert_allclose(slope[weight != 0], 0.06 * np.sign(weight[weight != 0]), atol=0.003)


def test_frozen_parameters_stay_and_are_still_learnable_afterwards():
    start = em.fit(em.rbm(20, 40), TRAIN, epochs=1, seed=0).model
    for frozen in (["v-h.weight"], ["h.bias", "v.bias"]):
        trained = em.fit(start, TRAIN, frozen=frozen, epochs=2, seed=0).model
        for name, value in start.parameters.items():
            assert np.array_equal(trained.parameters[name], value) == (name in frozen)
        assert not trained.fixed


def test_a_callback_sees_each_epoch_and_can_end_the_run():
    seen = []
    callbacks = [seen.append, lambda fit: fit.history["epoch"][-1] == 3]
    result = em.fit(em.rbm(20, 4), TRAIN, epochs=9, callbacks=callbacks, seed=0)
    assert [len(fit.history["epoch"]) for fit in seen] == [1, 2, 3]
    assert not result.interrupted
    same(seen[-1], result)


u, v, h = em.Input("u", 4), em.Binary("v", 16), em.Binary("h", 4, hidden=True)
GAPS = np.where(np.random.default_rng(0).random(TRAIN.shape) < 0.2, np.nan, 0.9 * TRAIN)
APART = np.repeat([[0] * 30, [1] * 30], [150, 50], axis=0)
RUNS = {
    "blocks": (em.rbm(20, 40), TRAIN, {"epochs": 4, "optimizer": em.Adam(0.01, momentum=0.5)}),
    "gaps": (em.dbm(20, 4, 3), GAPS, {"epochs": 4, "weights": np.arange(500)}),
    "inputs": (em.Model(em.Coupling(u, v), em.Coupling(v, h)), TRAIN, {"epochs": 4}),
    "locked": (em.rbm(30, 3), APART, {"epochs": 40}),
    "natural": (
        em.Model(em.Coupling(em.Gaussian("x", 20), h)),
        TRAIN + TEST[::-1] * 0.3,
        {"epochs": 4},
    ),
    "search": (em.Model(em.Binary("v", 20)), TRAIN, {"rule": Means()}),
}


@pytest.mark.parametrize("name", ["blocks", "inputs", "locked", "natural"])
def test_updates_made_together_equal_those_made_one_by_one(name, monkeypatch):
    model, data, options = RUNS[name]
    together = em.fit(model, data, seed=0, **options)
    monkeypatch.setattr(backend, "_MOST_UPDATES", 1)
    same(em.fit(model, data, seed=0, **options), together)


@pytest.fixture
def _terminal():
    """A background job ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("_terminal")
@pytest.mark.parametrize(("model", "data", "options"), RUNS.values(), ids=RUNS)
def test_ctrl_c_returns_the_model_and_the_run_resumes_identically(model, data, options, tmp_path):
    calls, limit = [], [np.inf]

    def schedule(done):
        calls.append(done)
        if len(calls) == limit[0]:
            signal.raise_signal(signal.SIGINT)
        return 1 - done

    options = options | {"schedule": schedule, "seed": 0}
    whole = em.fit(model, data, **options)
    limit[0], path = 8 + len(calls) // 3, tmp_path / "run"
    for _ in range(2):
        calls.clear()
        with pytest.warns(UserWarning, match="interrupted.*resumes from"):
            part = em.fit(model, data, checkpoint=path, **options)
        assert part.interrupted
        assert not part.model.unset
    limit[0] = np.inf
    with em.threads(1):
        same(em.fit(model, data, checkpoint=path, **options), whole)
    calls.clear()
    same(em.fit(model, data, checkpoint=path, **options), whole)
    assert len(calls) < 8  # A finished run is only read.
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_killed_run_resumes_to_the_identical_result(tmp_path):
    script = """if True:
        import os, signal, sys, energymodels as em
        from tests.learning.samples import TRAIN
        def kill(fit):
            if len(fit.history["epoch"]) == 3:
                os.kill(os.getpid(), signal.SIGKILL)
        em.fit(em.rbm(20, 8), TRAIN, epochs=5, seed=0, callbacks=kill,
               checkpoint=sys.argv[1], checkpoint_seconds=0)
    """
    paths = {"PYTHONPATH": os.pathsep.join(sys.path)}
    child = subprocess.run([sys.executable, "-c", script, tmp_path / "run"], env=os.environ | paths)
    assert child.returncode == -signal.SIGKILL
    seen, options = [], {"epochs": 5, "seed": 0}
    resumed = em.fit(
        em.rbm(20, 8), TRAIN, checkpoint=tmp_path / "run", callbacks=seen.append, **options
    )
    assert len(seen) == 3
    same(resumed, em.fit(em.rbm(20, 8), TRAIN, **options))


def test_a_checkpoint_of_another_run_or_another_file_is_refused_and_kept(tmp_path):
    call = {"model": em.rbm(20, 4), "data": TRAIN, "epochs": 1, "checkpoint": tmp_path / "run"}
    first = em.fit(**call)
    same(em.fit(**call), first)  # With no seed, the file's is taken.
    for name, value in [("data", TEST), ("model", em.rbm(20, 5)), ("epochs", 2), ("l1", 0.1)]:
        with pytest.raises(ValueError, match=f"a run with another {name}"):
            em.fit(**call | {name: value})
    em.save(first.model, tmp_path / "model")
    for contents in [
        (tmp_path / "model").read_bytes(),
        b"notes",
        (tmp_path / "run").read_bytes()[:99],
    ]:
        (tmp_path / "run").write_bytes(contents)
        with pytest.raises(ValueError, match="damaged or is no checkpoint"):
            em.fit(**call)
        assert (tmp_path / "run").read_bytes() == contents


def test_batches_and_memory_maps_give_the_result_of_the_array(tmp_path):
    data = np.vstack([TRAIN, GAPS])  # The later batches need a wider type.
    np.save(tmp_path / "data.npy", data)
    options = {"epochs": 2, "seed": 0}
    whole = em.fit(em.rbm(20, 4), data, validation=TEST, **options)
    for other in (iter(np.split(data, [0, 7, 500, 900])), np.load(tmp_path / "data.npy", "r")):
        same(em.fit(em.rbm(20, 4), other, validation=({"v": x} for x in [TEST]), **options), whole)
    with pytest.raises(ValueError, match="batch 1 of data holds 2"):
        em.fit(em.rbm(20, 4), iter([TRAIN, 2 * TRAIN]))
    with pytest.raises(ValueError, match="no batches left"):
        em.fit(em.rbm(20, 4), iter([]))


def test_neither_an_array_nor_a_stream_is_held_in_memory():
    data = np.zeros((200_000, 200), np.uint8)
    em.fit(em.rbm(200, 4), data[:10], epochs=1)
    for source in (data, iter(np.split(data, 50))):
        tracemalloc.start()
        try:
            em.fit(em.rbm(200, 4), source, epochs=1, batch_size=1000)
            assert tracemalloc.get_traced_memory()[1] < data.nbytes / 2
        finally:
            tracemalloc.stop()


@pytest.mark.parametrize("is_huge", [False, True])
def test_each_epoch_shows_every_row_once_in_a_new_order(is_huge, monkeypatch):
    if is_huge:
        for name, value in {"_MOST_SCATTERED": 0, "_RUN_VALUES": 140, "_RUNS_MIXED": 8}.items():
            monkeypatch.setattr(feed, name, value)
    seen = []

    class Watch(em.GradientRule):
        def gradient(self, problem, rng):
            return lambda theta, batch: seen.append(batch.rows) or 0 * theta

    em.fit(em.rbm(20, 1), TRAIN, rule=Watch(), epochs=2, batch_size=100, seed=0)
    first, second = np.reshape(seen, (2, 500))
    assert sorted(first) == sorted(second) == list(range(500))
    assert (first != second).mean() > 0.9
    assert np.ptp(first[:100]) > 300


def test_a_callback_sees_every_epoch_however_short():
    seen = []
    rows = np.random.default_rng(0).integers(2, size=(16, 6))
    em.fit(
        em.rbm(6, 3),
        rows,
        epochs=300,
        callbacks=lambda fit: seen.append(fit.history["epoch"][-1]),
        seed=0,
    )
    assert seen == list(range(1, 301))
