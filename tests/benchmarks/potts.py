"""Pseudolikelihood of a 21-state Potts model of PF00014, with adabmDCA's default penalty."""

import gzip
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from . import datasets
from .case import OURS, Case, Check, Contender

ALPHABET = "-ACDEFGHIKLMNPQRSTVWY"
GOAL = -61.3  # Nats a sequence, after the penalty.
EPOCHS, ITERATIONS = 5, 45  # About the fewest that reach it.


class Alignment(NamedTuple):
    states: np.ndarray
    weights: np.ndarray

    @property
    def weight_decay(self):
        return 2 * 0.2 * (self.states.shape[1] - 1) / self.weights.sum()

    def one_hot(self):
        return np.eye(len(ALPHABET), dtype=np.float32)[self.states].reshape(len(self.states), -1)


def read(options):
    path = datasets.find(options.data, "protein/PF00014_mgap6.fasta.gz", "--data")
    records = gzip.decompress(path.read_bytes()).decode().split(">")[1:]
    sequences = ("".join(record.splitlines()[1:]) for record in records)
    states = np.array([[ALPHABET.index(letter) for letter in each] for each in sequences])
    x = Alignment(states, None).one_hot()
    n_alike = [(part @ x.T >= 0.8 * states.shape[1]).sum(axis=1) for part in np.array_split(x, 16)]
    return Alignment(states, 1 / np.concatenate(n_alike))


def ours(job, share, epochs=EPOCHS):
    import energymodels as em

    def run(seed):
        s = em.Categorical("s", job.states.shape[1], states=len(ALPHABET))
        found = em.fit(
            em.Model(em.Coupling(s, s)), job.states, weights=job.weights, epochs=epochs,
            rule=em.Pseudolikelihood(), weight_decay=job.weight_decay, seed=seed,
        ).model.parameters  # fmt: skip
        return found["s.bias"], found["s-s.weight"].transpose(0, 2, 1, 3)

    return run


def adabm_dca(job, share):
    import torch
    from adabmDCA.plm import fit_plm

    def run(seed):
        states, weights = torch.tensor(job.states), torch.tensor(job.weights)
        found = fit_plm(states, weights, len(ALPHABET), max_iterations=ITERATIONS).params
        return found["bias"].numpy(), found["coupling_matrix"].numpy()

    return run


def objective(job, bias, couplings):
    x, matrix = job.one_hot(), couplings.reshape(bias.size, bias.size).astype(np.float32)
    logs = log_softmax((x @ matrix).reshape(len(x), *bias.shape) + bias, axis=2)
    fit = np.average((logs.reshape(x.shape) * x).sum(axis=1), weights=job.weights)
    return float(fit - job.weight_decay * (matrix.astype(float) ** 2).sum() / 4)


def time_to_goal(options):
    job = read(options)
    return Case(
        title=f"time to a pseudolikelihood of {GOAL}, Potts model of PF00014",
        job=job,
        contenders=[
            Contender(OURS, ours, f"{EPOCHS} epochs"),
            Contender("adabmDCA", adabm_dca, f"{ITERATIONS} iterations", once=True),
        ],
        check=lambda outputs: Check(objective(job, *outputs[0][0])),
        check_name="penalised pseudolikelihood",
        target=2,
        goal=GOAL,
    )


CASES = {"potts-pseudolikelihood": time_to_goal}
