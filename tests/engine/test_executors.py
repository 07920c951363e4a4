"""Verbs on a cluster of processes give the local result, whatever happens to the workers."""

import os
import signal
from concurrent.futures import Executor, ThreadPoolExecutor

import numpy as np
import pytest
from distributed import Client, LocalCluster

import energymodels as em
from energymodels.engine import remote


@em.term(register=False)
def crowding(total, *, weight):
    return weight * np.cos(total / 3)


s, rng = em.Spin("s", 40, bias=0.1), np.random.default_rng(0)
half = rng.normal(size=(40, 40)) / 12
GLASS = em.Model(em.Coupling(s, s, half + half.T))
CUSTOM = GLASS + crowding(em.Sum(s), weight=0.5)
RBM = em.rbm(20, 6).with_parameters({"v-h.weight": rng.normal(size=(20, 6))})
ROWS = rng.integers(2, size=(300, 20)).astype(float)
MANY = rng.integers(2, size=(170_000, 20), dtype=np.uint8)  # More than one batch.
GAPS = np.where(np.arange(20) < 5, np.nan, ROWS)


def draws(model, n_chains, sampler, **options):
    return lambda **where: em.sample(
        model, 30, n_chains=n_chains, sampler=sampler, seed=0, **options, **where
    ).chain_means["s"]


VERBS = {
    "flips": draws(GLASS, 5, em.Metropolis()),
    "tiles": draws(CUSTOM, 70, em.Gibbs(), given={"s": [1] + [None] * 39}),
    "means": draws(CUSTOM, 70, em.Gibbs(), keep_draws=False),
    "tempering": draws(CUSTOM, 3, em.Tempering()),
    "log_partition": lambda **where: em.log_partition(CUSTOM, n_steps=200, seed=0, **where).value,
    "minimize": lambda **where: em.minimize(CUSTOM, n_sweeps=100, seed=0, **where).state["s"],
    "free_energy": lambda **where: em.free_energy(RBM, GAPS, **where),
    "log_likelihood": lambda **where: em.log_likelihood(RBM, MANY, seed=0, **where).value,
    "encode": lambda **where: em.encode(RBM, GAPS, seed=0, **where),
    "complete": lambda **where: em.complete(RBM, GAPS, seed=0, **where),
}


class Watched(Executor):
    """Counts tasks, and calls `on_task` with each one's number once it is submitted."""

    def __init__(self, executor, on_task=lambda number: None):
        self.executor, self.on_task, self.n_tasks = executor, on_task, 0

    def submit(self, *arguments):
        future = self.executor.submit(*arguments)
        self.n_tasks += 1
        self.on_task(self.n_tasks)
        return future


@pytest.fixture(autouse=True)
def small_tasks(monkeypatch):
    monkeypatch.setattr(remote, "_LEAST_CYCLES", 1.5e5)
    monkeypatch.setattr(remote, "_CYCLES_PER_BYTE", 0)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.parametrize("verb", VERBS.values(), ids=VERBS)
def test_a_cluster_gives_the_local_result(verb, client):
    expected, executor = verb(), Watched(client.get_executor())
    assert np.array_equal(verb(executor=executor), expected)
    assert executor.n_tasks


def test_losing_a_worker_changes_nothing(client):
    job = {"n_chains": 512, "sampler": em.Gibbs(), "warmup": 3000, "seed": 0}
    expected, victim = em.sample(CUSTOM, 5, **job)["s"], min(client.run(os.getpid).values())
    killed = []

    def kill_half_way(number):
        # 16 tasks draw the starts, and the next 16 are the long warmup.
        if number == 24:
            os.kill(victim, signal.SIGKILL)
            killed.append(number)

    executor = Watched(client.get_executor(), kill_half_way)
    assert np.array_equal(em.sample(CUSTOM, 5, executor=executor, **job)["s"], expected)
    assert killed
    assert executor.n_tasks > 24


def test_any_executor_will_do_and_errors_come_back():
    broken = em.term(lambda total: np.sqrt(total), register=False)
    with ThreadPoolExecutor(2) as threads:
        assert np.array_equal(VERBS["tiles"](executor=threads), VERBS["tiles"]())
        model = em.Model(broken(em.Sum(s)))
        with pytest.raises(em.FormulaError, match="is NaN"):
            em.sample(
                model, n_chains=70, sampler=em.Gibbs(), init={"s": [1] * 40}, executor=threads
            )


def test_a_client_is_not_an_executor(client):
    with pytest.raises(TypeError, match=r"pass its \.get_executor\(\)"):
        em.minimize(GLASS, executor=client)
