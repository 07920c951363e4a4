"""Sweeps of lattices with a user's three-body term, and with Potts agreement."""

import importlib
from functools import partial
from typing import NamedTuple

import numpy as np

from .case import OURS, Case, Check, Contender

N_STATES = 8


class Lattice(NamedTuple):
    """`cliques` is (clique, member), and no clique holds two units of one colour."""

    n_units: int
    cliques: np.ndarray
    colours: np.ndarray
    weight: float
    n_chains: int
    n_sweeps: int


def triples(side):
    """Each spin with its neighbours to the right and below."""
    units, (rows, columns) = np.arange(side**2).reshape(side, side), np.indices((side, side))
    cliques = np.stack([units[:-1, :-1], units[:-1, 1:], units[1:, :-1]], -1).reshape(-1, 3)
    return side**2, cliques, ((columns - rows) % 3).ravel()


def pairs(side):
    units = np.arange(side**2).reshape(side, side)
    ends = [
        np.stack([a, b], -1).reshape(-1, 2)
        for a, b in [(units[:-1], units[1:]), (units[:, :-1], units[:, 1:])]
    ]
    return side**2, np.concatenate(ends), (np.indices((side, side)).sum(axis=0) % 2).ravel()


def ours(how, job, share):
    import energymodels as em
    from energymodels_terms import potts

    @em.term
    def three_body(a, b, c, *, weight):
        return -weight * a * b * c

    kind = {"user's term": three_body, "built-in": em.Product, "potts": potts}[how]
    x = (
        em.Categorical("x", job.n_units, states=N_STATES)
        if kind is potts
        else em.Spin("x", job.n_units)
    )
    model = em.Model(kind(*(x[units] for units in job.cliques.T), weight=job.weight))
    settings = {"n_chains": job.n_chains, "warmup": job.n_sweeps - 1, "thin": 1}
    return lambda seed: em.sample(model, 1, sampler=em.Gibbs(), seed=seed, **settings)["x"][:, 0]


def jax_factors(package, vectorise, job, share):
    """Block Gibbs in THRML or hamon, with their own factors for these energies."""
    import jax
    import jax.numpy as jnp

    library, models = importlib.import_module(package), importlib.import_module(f"{package}.models")
    is_potts = job.cliques.shape[1] == 2
    nodes = [
        (library.CategoricalNode if is_potts else library.SpinNode)() for _ in range(job.n_units)
    ]

    def block(units):
        return library.Block([nodes[unit] for unit in units])

    members, weights = list(map(block, job.cliques.T)), jnp.full(len(job.cliques), job.weight)
    if is_potts:
        factor = models.SquareCategoricalEBMFactor(
            members, weights[:, None, None] * jnp.eye(N_STATES)
        )
        sampler = models.CategoricalGibbsConditional(N_STATES)
    else:
        factor, sampler = models.SpinEBMFactor(members, weights), models.SpinGibbsConditional()
    blocks = [block(np.flatnonzero(job.colours == colour)) for colour in np.unique(job.colours)]
    program = library.FactorSamplingProgram(
        library.BlockGibbsSpec(blocks, []), [sampler] * len(blocks), [factor], []
    )

    def start(key):
        count, dtype = (N_STATES, jnp.uint8) if is_potts else (2, bool)
        keys = jax.random.split(key, len(blocks))
        return [
            jax.random.randint(k, (len(b),), 0, count).astype(dtype)
            for k, b in zip(keys, blocks, strict=True)
        ]

    return _jax_chains(library, program, nodes, start, vectorise, job, share)


def _jax_chains(library, program, nodes, start, vectorise, job, share):
    import jax

    schedule = library.SamplingSchedule(n_warmup=job.n_sweeps, n_samples=1, steps_per_sample=1)

    def chain(key):
        key, start_key = jax.random.split(key)
        everything = [library.Block(nodes)]
        (draws,) = library.sample_states(key, program, schedule, start(start_key), [], everything)
        return 2 * draws[0].astype("int8") - 1 if draws.dtype == bool else draws[0]

    @jax.jit
    def chains(seed):
        keys = jax.random.split(jax.random.key(seed), len(share.of(range(job.n_chains))))
        return jax.vmap(chain)(keys) if vectorise else jax.lax.map(chain, keys)

    return lambda seed: np.asarray(chains(share.seed(seed)))


def finite(title, job, *routes):
    peers = [
        Contender(package, partial(jax_factors, package, vmap), "vmap" * vmap, per_core=True)
        for package in ("hamon", "thrml")
        for vmap in (False, True)
    ]
    return race(title, job, [*(Contender(OURS, partial(ours, r), r) for r in routes), *peers], 10)


def race(title, job, contenders, target):
    def check(outputs):
        values = np.concatenate([part for run in outputs for part in run])[:, job.cliques]
        statistic = values[..., 0] == values[..., 1] if "Potts" in title else values.prod(axis=-1)
        return Check.of_mean(statistic.mean(axis=1), slack=0.005)

    n_updates = job.n_units * job.n_chains * job.n_sweeps
    return Case(
        title=f"{title}, {job.n_chains} × {job.n_sweeps:,} sweeps",
        job=job,
        contenders=contenders,
        check=check,
        check_name="mean of a clique's statistic",
        target=target,
        speed=lambda seconds: f"{n_updates / seconds / 1e6:,.0f} M updates/s",
    )


def our_wells(job, share):
    import energymodels as em

    @em.term
    def double_well(x):
        return (x * x - 1) ** 2 - x * x / 2  # The last part cancels the unit's own energy.

    x = em.Gaussian("x", job.n_units)
    model = em.Model(double_well(x), em.Product(*(x[u] for u in job.cliques.T), weight=job.weight))
    settings = {"n_chains": job.n_chains, "warmup": job.n_sweeps - 1, "thin": 1}
    return lambda seed: em.sample(model, 1, sampler=em.Gibbs(), seed=seed, **settings)["x"][:, 0]


def hamon_wells(vectorise, job, share):
    import hamon
    import jax.numpy as jnp
    from hamon import models

    nodes = [hamon.GaussianNode() for _ in range(job.n_units)]
    edges = [(nodes[a], nodes[b]) for a, b in job.cliques]
    ones, couplings = jnp.ones(job.n_units), jnp.full(len(edges), -job.weight)
    model = models.DoubleWellEBM(nodes, edges, ones, 0 * ones, couplings, 1.0)
    blocks = [hamon.Block([nodes[u] for u in np.flatnonzero(job.colours == c)]) for c in (0, 1)]
    program = models.DoubleWellSamplingProgram(model, blocks, [])
    return _jax_chains(
        hamon,
        program,
        nodes,
        lambda key: models.double_well_init(key, model, blocks),
        vectorise,
        job,
        share,
    )


def wells():
    job = Lattice(*pairs(64), 0.2, 128, 30)
    peers = [
        Contender("hamon", partial(hamon_wells, vmap), "vmap" * vmap, True)
        for vmap in (False, True)
    ]
    return race(
        "64×64 double wells, by slice steps", job, [Contender(OURS, our_wells), *peers], None
    )


CASES = {
    "8-three-body": lambda _: finite(
        "64×64, a user's three-body term",
        Lattice(*triples(64), 0.3, 128, 300),
        "user's term",
        "built-in",
    ),
    "8-potts": lambda _: finite(
        "64×64 Potts, 8 states", Lattice(*pairs(64), 1.0, 128, 100), "potts"
    ),
    "slice": lambda _: wells(),
}
