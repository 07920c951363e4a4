"""Sweeps of lattices of real units: Gaussian ones, and a user's double well by slice steps."""

from functools import partial

import numpy as np

from .case import OURS, Contender
from .factors import Lattice, jax_chains, jax_peers, pairs, race, sweeps_of


def ours(has_wells, job, share):
    import energymodels as em

    @em.term
    def double_well(x):
        return (x * x - 1) ** 2 - x * x / 2  # The last part cancels the unit's own energy.

    x = em.Gaussian("x", job.n_units)
    model = em.Model(em.Product(*(x[u] for u in job.cliques.T), weight=job.weight))
    return sweeps_of(model + double_well(x) if has_wells else model, job)


def hamon_blocks(has_wells, package, vectorise, job, share):
    import hamon
    import jax.numpy as jnp
    from hamon import models

    energy, sampling, init = (
        (models.DoubleWellEBM, models.DoubleWellSamplingProgram, models.double_well_init)
        if has_wells
        else (models.GaussianEBM, models.GaussianSamplingProgram, models.gaussian_init)
    )
    nodes = [hamon.GaussianNode() for _ in range(job.n_units)]
    edges = [(nodes[a], nodes[b]) for a, b in job.cliques]
    ones, couplings = jnp.ones(job.n_units), jnp.full(len(edges), -job.weight)
    model = energy(nodes, edges, ones, 0 * ones, couplings, 1.0)
    blocks = [hamon.Block([nodes[u] for u in np.flatnonzero(job.colours == c)]) for c in (0, 1)]
    start = partial(init, model=model, blocks=blocks)
    return jax_chains(hamon, sampling(model, blocks, []), nodes, start, vectorise, job, share)


def lattice(has_wells, n_chains):
    job = Lattice(*pairs(37, 51), 0.2, n_chains, max(3000 // n_chains, 30))
    peers = jax_peers(partial(hamon_blocks, has_wells), job, ["hamon"])
    title = "37×51 double wells" if has_wells else "37×51 Gaussian units"
    return race(title, job, [Contender(OURS, partial(ours, has_wells)), *peers])


CASES = {
    f"{name}-{n_chains}": lambda _, options=(name == "wells", n_chains): lattice(*options)
    for name in ("gaussian", "wells")
    for n_chains in (1, 8, 65)
}
