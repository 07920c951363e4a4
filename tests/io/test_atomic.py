"""Whenever a writer dies or its disk fills, a whole file remains."""

import errno
import itertools
import os
import signal
import time

import numpy as np
import pytest

import energymodels as em

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

N_KILLS = 200
ROWS = np.random.default_rng(0).integers(2, size=(16, 6))


def kill_during(work, seconds):
    """Fork, and kill the child so long after it first calls the function that `work` is given."""
    hears, tells = os.pipe()
    if not (child := os.fork()):
        try:
            work(lambda: os.write(tells, b"."))
        finally:
            os._exit(0)
    os.close(tells)
    assert os.read(hears, 1)
    time.sleep(seconds)
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    os.close(hears)


def n_drafts(folder):
    """Each is a kill that fell in the middle of a write."""
    return len(list(folder.glob(".*.part")))


def test_a_killed_save_leaves_the_old_or_the_new_model(tmp_path):
    models = [em.rbm(100, 100).with_parameters({"v-h.weight": weight}) for weight in (1, 2)]
    em.save(models[0], path := tmp_path / "model.em")

    def save_for_ever(started):
        for model in itertools.cycle(models[::-1]):
            started()
            em.save(model, path)

    seen = set()
    for seconds in np.random.default_rng(0).uniform(0, 0.01, N_KILLS):
        kill_during(save_for_ever, seconds)
        (weight,) = np.unique(em.load(path).parameters["v-h.weight"])
        seen.add(weight)
    assert seen <= {1, 2}
    assert n_drafts(tmp_path)


def train(**options):
    return em.fit(em.rbm(6, 3), ROWS, rule=em.CD(), seed=0, **{"epochs": 1500} | options)


def test_a_run_that_is_killed_while_it_checkpoints_ends_as_if_it_never_was(tmp_path):
    expected, path = train().model.parameter_vector(), tmp_path / "checkpoint"

    def resume(started):
        def after_epoch(so_far):
            started()
            if next(epochs) == 6:  # However late the kill, the run outlasts all of them.
                signal.pause()

        epochs = itertools.count(1)
        train(checkpoint=path, checkpoint_seconds=0, callbacks=after_epoch)

    # Each child reads what the last one left, and never starts if it cannot.
    for seconds in np.random.default_rng(0).uniform(0, 0.005, N_KILLS):
        kill_during(resume, seconds)
    assert n_drafts(tmp_path)
    np.testing.assert_array_equal(train(checkpoint=path).model.parameter_vector(), expected)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: em.save(em.rbm(6, 3), path),
        lambda path: em.write_spec(em.rbm(6, 3), path),
        lambda path: em.write_uai(em.rbm(6, 3), path),
        lambda path: train(checkpoint=path, checkpoint_seconds=0, epochs=2),
    ],
    ids=["model", "spec", "UAI", "checkpoint"],
)
def test_a_disk_that_fills_is_named_and_leaves_what_was_there(write, tmp_path):
    write(tmp_path / "warm")
    (path := tmp_path / "file").touch()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OSError, match="file") as failure:
            write(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (failure.value.errno, failure.value.filename) == (errno.EFBIG, str(path))
    assert (path.read_bytes(), n_drafts(tmp_path)) == (b"", 0)


def test_a_truncated_or_altered_checkpoint_is_refused_or_changes_nothing(tmp_path):
    path = tmp_path / "checkpoint"
    train(
        checkpoint=path,
        checkpoint_seconds=0,
        epochs=4,
        callbacks=lambda fit: len(fit.history["epoch"]) > 2,
    )
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    expected = train(checkpoint=path, epochs=4).model.parameter_vector()
    for place in rng.integers(1, len(whole), 40):
        path.write_bytes(whole[:place])
        with pytest.raises(ValueError, match="is damaged"):
            train(checkpoint=path, epochs=4)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            assert (train(checkpoint=path, epochs=4).model.parameter_vector() == expected).all()
        except ValueError as error:
            assert "is damaged" in str(error)  # noqa: PT017
