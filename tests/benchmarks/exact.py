"""Exact inference on a spin glass. Contenders return log Z and each spin's probability of +1.

`python -m tests.benchmarks.exact FOLDER` times energymodels alone, on the other exact queries.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .case import OURS, Case, Check, Contender
from .measure import timed

SIDE = 16


class Lattice(NamedTuple):
    """Open edges, since a periodic lattice is too wide for the peer. Fields make marginals vary."""

    i: np.ndarray
    j: np.ndarray
    weight: np.ndarray
    bias: np.ndarray

    @classmethod
    def of(cls, side, sigma=1.0):
        rng, spins = np.random.default_rng(0), np.arange(side * side).reshape(side, side)
        i = np.concatenate([spins[:-1].ravel(), spins[:, :-1].ravel()])
        j = np.concatenate([spins[1:].ravel(), spins[:, 1:].ravel()])
        return cls(i, j, rng.normal(0, sigma, len(i)), rng.normal(0, 0.1, spins.size))

    def to_model(self, kind="Spin"):
        import energymodels as em

        s = getattr(em, kind)("s", len(self.bias), bias=self.bias)
        return em.Model(em.Product(s[self.i], s[self.j], weight=self.weight))


def ours(job, share):
    import energymodels as em

    def run(seed):
        model = job.to_model()  # A new one, so that the search for an order is on the clock.
        return em.log_partition(model).value, em.marginals(model)["s"].value

    return run


def _dwave(job, order):
    import dimod
    from dwave.samplers import TreeDecompositionSampler

    model = dimod.BQM.from_numpy_vectors(-job.bias, (job.i, job.j, -job.weight), 0, "SPIN")

    def run(seed):
        info = TreeDecompositionSampler().sample(model, elimination_order=order, seed=seed).info
        marginals = [info["variable_marginals"][spin] for spin in range(len(job.bias))]
        return info["log_partition_function"], np.array(marginals)

    return run


def dwave_own_order(job, share):
    return _dwave(job, None)


def dwave_diagonals(job, share):
    """The order that energymodels finds for itself."""
    return _dwave(job, sorted(range(SIDE**2), key=lambda spin: sum(divmod(spin, SIDE))))


def race(options):
    def check(outputs):
        log_z, marginals = outputs[0][0]
        return Check(float(log_z + marginals @ marginals), margin=1e-6)

    return Case(
        title=f"Exact log Z and marginals, {SIDE}×{SIDE} spin glass",
        job=Lattice.of(SIDE),
        contenders=[
            Contender(OURS, ours),
            Contender("dwave-samplers", dwave_own_order, "min-fill", once=True),
            Contender("dwave-samplers", dwave_diagonals, "given the best order"),
        ],
        check=check,
        check_name="log Z + Σ p²",
        target=3,
    )


def queries(folder):
    """Each query's title and call, and a function that makes a new model and the arguments."""
    import energymodels as em
    from energymodels.io import read_evidence, read_uai

    rng = np.random.default_rng(0)

    def rbm(n_hidden):
        weight = rng.normal(0, 0.1, (784, n_hidden))
        return lambda: em.rbm(784, n_hidden).with_parameters({"v-h.weight": weight})

    def rows(count, missing, lower=0):
        values = np.where(rng.random((count, 784)) < 0.15, 1.0, lower)
        return np.where(rng.random(values.shape) < missing, np.nan, values)

    yield "log Z, 784×20 RBM", em.log_partition, rbm(20), {}
    title, given = "Marginals, 28×28 spins, 1,000 rows, 30% missing", {"s": rows(1000, 0.3, -1)}
    yield title, em.marginals, Lattice.of(28).to_model, {"given": given}
    for path in sorted(folder.glob("uai/*.uai")):
        given = read_evidence(f"{path}.evid", read_uai(path))
        yield f"Marginals, {path.stem}", em.marginals, lambda p=path: read_uai(p), {"given": given}


def main(folder):
    print("| Query | Seconds |\n| --- | --- |")
    for title, query, build, arguments in queries(folder):
        seconds = [timed(lambda: query(build(), **arguments))[0] for _ in range(4)]  # noqa: B023
        print(f"| {title} | {np.median(seconds[1:]):.2g} |", flush=True)


CASES = {"10-exact": race}

if __name__ == "__main__":
    main(Path(sys.argv[1]))
