"""Sweeps of lattices of finite units: three-body terms, Potts agreement and arbitrary tables."""

import importlib
from functools import partial
from typing import NamedTuple

import numpy as np

from .case import OURS, Case, Check, Contender


class Lattice(NamedTuple):
    """`cliques` is (clique, member), and no clique holds two units of one colour."""

    n_units: int
    cliques: np.ndarray
    colours: np.ndarray
    weight: float | np.ndarray  # Or log-weights by (clique, *states).
    n_chains: int
    n_sweeps: int
    n_states: int = 0  # 0 for spins.


def triples(height, width):
    """Each unit with its neighbours to the right and below."""
    rows, columns = np.indices((height, width))
    units = rows * width + columns
    cliques = np.stack([units[:-1, :-1], units[:-1, 1:], units[1:, :-1]], -1).reshape(-1, 3)
    return units.size, cliques, ((columns - rows) % 3).ravel()


def pairs(height, width):
    rows, columns = np.indices((height, width))
    units = rows * width + columns
    sides = [(units[:-1], units[1:]), (units[:, :-1], units[:, 1:])]
    cliques = np.concatenate([np.stack(side, -1).reshape(-1, 2) for side in sides])
    return units.size, cliques, ((rows + columns) % 2).ravel()


def sweeps_of(model, job):
    import energymodels as em

    settings = {"n_chains": job.n_chains, "warmup": job.n_sweeps - 1, "thin": 1}
    return lambda seed: em.sample(model, 1, sampler=em.Gibbs(), seed=seed, **settings)["x"][:, 0]


def ours(how, job, share):
    import energymodels as em
    from energymodels_terms import potts

    @em.term
    def three_body(a, b, c, *, weight):
        return -weight * a * b * c

    def table(*members, weight):
        return em.Table(*members, energy=-weight)

    kind = {"user's term": three_body, "built-in": em.Product, "potts": potts, "table": table}[how]
    x = em.Spin("x", job.n_units)
    if job.n_states:
        x = em.Categorical("x", job.n_units, states=job.n_states)
    return sweeps_of(em.Model(kind(*(x[u] for u in job.cliques.T), weight=job.weight)), job)


def log_weights(job):
    """A table for each clique of categorical units."""
    agreement = np.eye(job.n_states) * np.ones((len(job.cliques), 1, 1))
    return job.weight if np.ndim(job.weight) else job.weight * agreement


def jax_factors(package, vectorise, job, share):
    """Block Gibbs in THRML or hamon, with their own factors for these energies."""
    import jax
    import jax.numpy as jnp

    library, models = importlib.import_module(package), importlib.import_module(f"{package}.models")
    node = library.CategoricalNode if job.n_states else library.SpinNode
    nodes = [node() for _ in range(job.n_units)]

    def block(units):
        return library.Block([nodes[unit] for unit in units])

    members = list(map(block, job.cliques.T))
    if job.n_states:
        factor = models.SquareCategoricalEBMFactor(members, jnp.array(log_weights(job)))
        sampler = models.CategoricalGibbsConditional(job.n_states)
    else:
        factor = models.SpinEBMFactor(members, jnp.full(len(job.cliques), job.weight))
        sampler = models.SpinGibbsConditional()
    blocks = [block(np.flatnonzero(job.colours == colour)) for colour in np.unique(job.colours)]
    program = library.FactorSamplingProgram(
        library.BlockGibbsSpec(blocks, []), [sampler] * len(blocks), [factor], []
    )

    def start(key):
        count, dtype = (job.n_states, jnp.uint8) if job.n_states else (2, bool)
        keys = jax.random.split(key, len(blocks))
        return [
            jax.random.randint(k, (len(b),), 0, count).astype(dtype)
            for k, b in zip(keys, blocks, strict=True)
        ]

    return jax_chains(library, program, nodes, start, vectorise, job, share)


def jax_chains(library, program, nodes, start, vectorise, job, share):
    """On a CPU, `vmap` over the chains is not always faster than running them in turn."""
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


def jax_peers(prepare, job, packages=("hamon", "thrml")):
    several = job.n_chains > 1
    return [
        Contender(package, partial(prepare, package, vmap), "vmap" * vmap, per_core=several)
        for package in packages
        for vmap in range(1 + several)
    ]


def race(title, job, contenders, target=2):
    def check(outputs):
        values = np.concatenate([part for run in outputs for part in run])[:, job.cliques]
        if job.n_states:
            cells = log_weights(job)[np.arange(len(job.cliques)), *np.moveaxis(values, -1, 0)]
        else:
            cells = job.weight * values.prod(axis=-1)
        return Check.of_mean(cells.mean(axis=1), slack=0.005 + 0.05 / job.n_chains)

    n_updates = job.n_units * job.n_chains * job.n_sweeps
    return Case(
        title=f"{title}, {job.n_chains} × {job.n_sweeps:,} sweeps",
        job=job,
        contenders=contenders,
        check=check,
        check_name="a clique's mean log-weight",
        target=target,
        speed=lambda seconds: f"{n_updates / seconds / 1e6:,.0f} M updates/s",
    )


def finite(title, job, *routes, target=2):
    mine = [Contender(OURS, partial(ours, route), route) for route in routes]
    return race(title, job, mine + jax_peers(jax_factors, job), target)


def agreement(n_states, n_chains):
    job = Lattice(*pairs(37, 51), 1.0, n_chains, max(1000 // n_chains, 30), n_states)
    return finite(f"37×51 Potts, {n_states} states", job, "potts")


def tables(n_states, order, n_chains):
    n_units, cliques, colours = {2: pairs, 3: triples}[order](37, 51)
    cells = np.random.default_rng(0).normal(0, 0.5, (len(cliques), *[n_states] * order))
    job = Lattice(n_units, cliques, colours, cells, n_chains, max(1000 // n_chains, 30), n_states)
    return finite(f"37×51, a table of {n_states}^{order} cells for each clique", job, "table")


CASES = {
    "8-three-body": lambda _: finite(
        "64×64, a user's three-body term",
        Lattice(*triples(64, 64), 0.3, 128, 300),
        "user's term",
        "built-in",
        target=10,
    ),
    "8-potts": lambda _: finite(
        "64×64 Potts, 8 states", Lattice(*pairs(64, 64), 1.0, 128, 100, 8), "potts", target=10
    ),
    **{f"agreement-21-{n}": lambda _, n=n: agreement(21, n) for n in (1, 8, 65)},
    **{
        f"tables-{q}^{k}-{n}": lambda _, q=q, k=k, n=n: tables(q, k, n)
        for q, k in [(4, 2), (21, 2), (3, 3)]
        for n in (1, 8, 65)
    },
}
