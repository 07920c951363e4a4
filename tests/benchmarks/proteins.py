"""Gibbs sweeps of a fully connected Potts model with 21 states, as in protein families."""

from typing import NamedTuple

import numpy as np

from .case import OURS, Case, Check, Contender
from .factors import sweeps_of

N_STATES = 21


class Family(NamedTuple):
    couplings: np.ndarray  # (site, site, state, state)
    n_chains: int
    n_sweeps: int


def ours(job, share):
    import energymodels as em

    x = em.Categorical("x", len(job.couplings), states=N_STATES)
    return sweeps_of(em.Model(em.Coupling(x, x, weight=job.couplings)), job)


def adabm_dca(job, share):
    import torch
    from adabmDCA.numba_kernels import sample_categorical

    matrix, n_sites = torch.tensor(job.couplings.transpose(0, 2, 1, 3).copy()), len(job.couplings)
    parameters = {"bias": torch.zeros(n_sites, N_STATES), "coupling_matrix": matrix}

    def run(seed):
        torch.manual_seed(share.seed(seed))
        shape = len(share.of(range(job.n_chains))), n_sites
        start = torch.randint(N_STATES, shape, dtype=torch.int32)
        return sample_categorical("gibbs", start, parameters, job.n_sweeps).numpy()

    return run


def race(n_sites, n_chains):
    halves = np.random.default_rng(0).normal(0, 0.5 * n_sites**-0.5, (n_sites,) * 2 + (21, 21))
    halves *= np.triu(np.ones((n_sites, n_sites)), 1)[..., None, None]
    couplings = (halves + halves.transpose(1, 0, 3, 2)).astype(np.float32)
    job, (i, j) = Family(couplings, n_chains, max(10_000 // n_chains, 20)), np.triu_indices(n_sites)

    def check(outputs):
        states = np.concatenate([part for run in outputs for part in run])
        sums = couplings[i, j, states[:, i], states[:, j]].sum(axis=1)
        return Check.of_mean(sums, slack=0.3 / n_chains)

    peers = [Contender("adabmDCA", adabm_dca, per_core=split) for split in {False, n_chains > 1}]
    return Case(
        title=f"{n_sites} sites of {N_STATES} states, {n_chains} × {job.n_sweeps:,} sweeps",
        job=job,
        contenders=[Contender(OURS, ours), *peers],
        check=check,
        check_name="log-weight",
        target=2,
        speed=lambda seconds: (
            f"{n_sites * n_chains * job.n_sweeps / seconds / 1e6:.3g} M updates/s"
        ),
    )


CASES = {
    f"protein-{sites}-{chains}": lambda _, sizes=(sites, chains): race(*sizes)
    for sites, chains in [(53, 1), (53, 8), (53, 1000), (151, 65)]
}
