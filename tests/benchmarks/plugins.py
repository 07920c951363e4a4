"""The dimod and scikit-learn plugins through their own interfaces, conversion included.

Both sides get the same arguments. Ours must reach the peer's quality, less two standard errors.
"""

import importlib
import warnings
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from . import datasets
from .case import OURS, Case, Check, Contender
from .measure import measure


class Job(NamedTuple):
    data: Any
    options: dict
    # Small jobs are repeated, so that a run lasts long enough to time.
    n_calls: int = 1


def race(title, job, prepare, peer, check, check_name, *, per_core=False, goal_repeats=1):
    package, module = peer
    ours = "energymodels_dimod" if package == "dwave-samplers" else "energymodels_sklearn"
    rival = Contender(package, partial(prepare, module), per_core=per_core)
    contenders = [Contender(OURS, partial(prepare, ours)), rival]
    case = Case(title, job, contenders, check, check_name, 2, partial(_per_call, job.n_calls))
    value, margin = measure(case, rival, goal_repeats).check
    return replace(case, goal=value - margin)


def _per_call(n_calls, seconds):
    return f"{1000 * seconds / n_calls:.4g} ms a call"


def _mean(values):
    values = np.ravel(values)
    return Check(float(values.mean()), 2 * float(values.std()) / np.sqrt(len(values)) + 1e-9)


def anneal(module, job, share):
    sampler = importlib.import_module(module).SimulatedAnnealingSampler()
    n_reads = len(share.of(range(job.options["num_reads"])))

    def run(seed):
        seeds = share.seed(seed) * job.n_calls + np.arange(job.n_calls)
        reads = [sampler.sample(job.data, num_reads=n_reads, seed=int(s)) for s in seeds]
        return np.concatenate([each.record.energy for each in reads])

    return run


def annealing(size, density, vartype, n_reads, n_calls, options):
    import dimod
    import networkx as nx

    rng = np.random.default_rng(100)
    if density == "hubs":
        i, j = np.array(nx.barabasi_albert_graph(size, 3, seed=0).edges).T
    else:
        i, j = np.nonzero(np.triu(rng.random((size, size)) < density, 1))
    quadratic = i, j, rng.normal(size=len(i))
    bqm = dimod.BQM.from_numpy_vectors(rng.normal(size=size), quadratic, 0, vartype)
    return race(
        f"{size:,} {vartype.lower()} variables, {len(i):,} interactions, num_reads={n_reads}",
        Job(bqm, {"num_reads": n_reads}, n_calls),
        anneal,
        ("dwave-samplers", "dwave.samplers"),
        lambda outputs: _mean(-np.concatenate([part for run in outputs for part in run])),
        "minus the mean energy",
        per_core=n_reads >= 100,
        goal_repeats=3,  # One read in hundreds may be stuck, which a single run can miss.
    )


def fit_rbm(module, job, share):
    machine = importlib.import_module(module).BernoulliRBM

    def run(seed):
        for _ in range(job.n_calls):
            rbm = machine(random_state=seed, **job.options)
            rbm.fit_transform(job.data)
        return rbm

    return run


def _pseudolikelihood(rbm, row):
    fields, signs = rbm.components_ @ row + rbm.intercept_hidden_, 1 - 2 * row
    flipped = np.logaddexp(0, fields + signs[:, None] * rbm.components_.T).sum(axis=1)
    gains = signs * rbm.intercept_visible_ + flipped - np.logaddexp(0, fields).sum()
    return -np.logaddexp(0, gains).sum()


def rbm(source, n_rows, settings, n_calls, options):
    from sklearn.datasets import load_digits

    from energymodels_sklearn import BernoulliRBM

    if source == "MNIST":
        path = datasets.find(options.data, "mnist/binarized_mnist.npz", "--data")
        images = np.load(path)["train"].astype(np.float32)
    else:
        images = np.random.default_rng(0).permutation(load_digits().data >= 8).astype(np.float32)

    def check(outputs):
        first = outputs[0][0]
        if source == "MNIST":  # AIS does not settle on the peer's machines.
            return _mean([_pseudolikelihood(first, row) for row in images[-200:]])
        scored = first if isinstance(first, BernoulliRBM) else BernoulliRBM.from_sklearn(first)
        return _mean(scored.score_samples(images[-500:]))

    shown = ", ".join(f"{key}={value}" for key, value in settings.items())
    return race(
        f"`fit_transform` of {n_rows:,} {source} images, {shown}",
        Job(images[:n_rows], settings, n_calls),
        fit_rbm,
        ("scikit-learn", "sklearn.neural_network"),
        check,
        f"held-out log-{'pseudo' * (source == 'MNIST')}likelihood",
    )


def impute(module, job, share):
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401

    warnings.simplefilter("ignore")  # The peer seldom converges within its ten rounds.
    found = vars(importlib.import_module(module))
    imputer = found.get("IterativeImputer") or found["BoltzmannImputer"]
    return lambda seed: [imputer(random_state=seed).fit_transform(table) for table in job.data]


def imputing(source, share, n_calls, options):
    from sklearn import datasets as bundled

    rng = np.random.default_rng(100)
    if source == "factors":
        truth = rng.normal(size=(20_000, 6)) @ rng.normal(size=(6, 24))
        truth += rng.normal(size=truth.shape)
    else:
        truth = getattr(bundled, f"load_{source}")().data
    gaps = rng.random((n_calls, *truth.shape)) < share

    def check(outputs):
        errors = (np.array(outputs[0][0]) - truth) / np.where(truth.std(0), truth.std(0), 1)
        return _mean(-(errors[gaps] ** 2))

    return race(
        f"`fit_transform` of {source}, {len(truth):,} × {truth.shape[1]}, {share:.0%} missing",
        Job(np.where(gaps, np.nan, truth), {}, n_calls),
        impute,
        ("scikit-learn", "sklearn.impute"),
        check,
        "minus the squared error in variances",
    )


CASES = {
    "dimod-tiny": partial(annealing, 10, 1, "SPIN", 1, 200),
    "dimod-small": partial(annealing, 20, 1, "SPIN", 1, 200),
    "dimod-qubo": partial(annealing, 200, 0.1, "BINARY", 10, 10),
    "dimod-dense": partial(annealing, 500, 1, "SPIN", 100, 1),
    "dimod-sparse": partial(annealing, 3000, 0.002, "SPIN", 100, 1),
    "dimod-65": partial(annealing, 17, 1, "SPIN", 65, 10),
    "dimod-1000": partial(annealing, 17, 1, "SPIN", 1000, 1),
    "dimod-hubs-1": partial(annealing, 1000, "hubs", "SPIN", 1, 20),
    "dimod-hubs-3": partial(annealing, 1000, "hubs", "SPIN", 3, 10),
    "rbm-tiny": partial(rbm, "8×8", 100, {"n_components": 16}, 20),
    "rbm-digits": partial(rbm, "8×8", 1200, {"n_components": 256}, 1),
    "rbm-plain": partial(rbm, "8×8", 1200, {"n_components": 100, "learning_rate": 0.06}, 1),
    "rbm-mnist": partial(rbm, "MNIST", 10_000, {"n_iter": 1}, 1),
    "rbm-batches": partial(
        rbm,
        "MNIST",
        30_000,
        {"n_components": 500, "learning_rate": 0.02, "batch_size": 100, "n_iter": 2},
        1,
    ),
    "imputer-iris": partial(imputing, "iris", 0.2, 10),
    "imputer-cancer": partial(imputing, "breast_cancer", 0.2, 2),
    "imputer-digits": partial(imputing, "digits", 0.1, 1),
    "imputer-large": partial(imputing, "factors", 0.2, 1),
}
