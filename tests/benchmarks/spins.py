"""Sweeps of spin glasses. Every contender starts from random spins and returns the last states."""

import importlib
from functools import partial
from typing import NamedTuple

import numpy as np

from .case import OURS, Case, Check, Contender
from .glasses import Glass, complete, lattice, regular, scale_free

COLD = 10.0


class Sweeps(NamedTuple):
    glass: Glass
    n_chains: int
    n_sweeps: int
    beta: float

    def n_chains_in(self, share):
        return len(share.of(range(self.n_chains)))


def ours(job, share):
    import energymodels as em

    model = job.glass.to_model()
    settings = {"n_chains": job.n_chains, "warmup": job.n_sweeps - 1, "thin": 1, "beta": job.beta}
    return lambda seed: em.sample(model, 1, sampler=em.Gibbs(), seed=seed, **settings)["s"][:, 0]


def dwave(rule, job, share):
    import dimod
    from dwave.samplers import SimulatedAnnealingSampler

    _, n_spins, i, j, weight = job.glass
    model = dimod.BQM.from_numpy_vectors(np.zeros(n_spins), (i, j, -weight), 0, "SPIN")

    def run(seed):
        reads = SimulatedAnnealingSampler().sample(
            model,
            num_reads=job.n_chains_in(share),
            beta_schedule_type="custom",
            beta_schedule=[job.beta],
            num_sweeps_per_beta=job.n_sweeps,
            proposal_acceptance_criteria=rule,
            seed=share.seed(seed),
        )
        return _in_spin_order(reads)

    return run


def openjij(job, share):
    import openjij as oj

    _, _, i, j, weight = job.glass
    couplings = {(int(a), int(b)): -float(w) for a, b, w in zip(i, j, weight, strict=True)}
    model = oj.BinaryQuadraticModel({}, couplings, "SPIN", sparse=not job.glass.is_complete)

    def run(seed):
        reads = oj.SASampler().sample(
            model,
            num_reads=job.n_chains_in(share),
            schedule=[[job.beta, job.n_sweeps]],
            sparse=model.sparse,
            seed=share.seed(seed),
        )
        return _in_spin_order(reads)

    return run


def jax_blocks(package, vectorise, job, share):
    """Block Gibbs in THRML or hamon, which share an interface.

    On a CPU, `vmap` over the chains is not always faster than running them in turn.
    """
    import jax
    import jax.numpy as jnp

    library, models = importlib.import_module(package), importlib.import_module(f"{package}.models")
    _, n_spins, i, j, weight = job.glass
    nodes = [library.SpinNode() for _ in range(n_spins)]
    edges = [(nodes[a], nodes[b]) for a, b in zip(i, j, strict=True)]
    model = models.IsingEBM(
        nodes, edges, jnp.zeros(n_spins), jnp.array(weight), jnp.array(job.beta)
    )
    blocks = [library.Block([nodes[k] for k in spins]) for spins in job.glass.colour_classes()]
    program = models.IsingSamplingProgram(model, blocks, [])
    schedule = library.SamplingSchedule(n_warmup=job.n_sweeps, n_samples=1, steps_per_sample=1)

    def chain(key):
        start_key, key = jax.random.split(key)
        start = models.hinton_init(start_key, model, blocks, ())
        (draws,) = library.sample_states(key, program, schedule, start, [], [library.Block(nodes)])
        return 2 * draws[0].astype(jnp.int8) - 1

    @jax.jit
    def chains(seed):
        keys = jax.random.split(jax.random.key(seed), job.n_chains_in(share))
        return jax.vmap(chain)(keys) if vectorise else jax.lax.map(chain, keys)

    return lambda seed: np.asarray(chains(share.seed(seed)))


def race(glass, n_sweeps, target=None, n_chains=128, beta=1.0):
    peer = partial(Contender, per_core=n_chains > 1)
    contenders = [
        Contender(OURS, ours),
        *(peer("dwave-samplers", partial(dwave, rule), rule) for rule in ("Gibbs", "Metropolis")),
        peer("openjij", openjij),
    ]
    if not glass.is_complete:  # There each spin would be a block, compiled separately.
        for package in ("hamon", "thrml"):
            contenders.append(peer(package, partial(jax_blocks, package, False)))
            if n_chains > 1:
                contenders.append(peer(package, partial(jax_blocks, package, True), "vmap"))

    def check(outputs):
        states = np.concatenate([part for run in outputs for part in run])
        # Gibbs and Metropolis relax at different rates, and a glass is still relaxing.
        return Check.of_mean(glass.energy(states) / glass.n_spins, slack=0.01)

    n_updates = glass.n_spins * n_chains * n_sweeps
    return Case(
        title=f"{glass.title}, β = {beta:g}, {n_chains} × {n_sweeps:,} sweeps",
        job=Sweeps(glass, n_chains, n_sweeps, beta),
        contenders=contenders,
        check=check,
        check_name="energy per spin",
        target=target,
        speed=lambda seconds: f"{n_updates / seconds / 1e6:,.0f} M updates/s",
    )


def _in_spin_order(reads):
    return reads.record.sample[:, np.argsort(list(reads.variables))]


CASES = {
    "1-lattice": lambda _: race(lattice(64, 64), 1000, target=10),
    "1-cold": lambda _: race(lattice(64, 64), 1000, target=10, beta=COLD),
    "2-sparse": lambda _: race(regular(4096, 16), 500, target=10),
    "2-cold": lambda _: race(regular(4096, 16), 500, target=10, beta=COLD),
    "3-dense": lambda _: race(complete(512), 1000, target=10),
    "3-cold": lambda _: race(complete(512), 1000, target=10, beta=COLD),
    "4-one-chain": lambda _: race(lattice(64, 64), 20_000, target=2, n_chains=1),
    "odd-lattice": lambda _: race(lattice(37, 51), 2000, n_chains=37),
    "odd-sparse": lambda _: race(regular(1001, 6), 10_000, n_chains=6),
    "odd-dense": lambda _: race(complete(203), 2000, n_chains=70),
    **{
        f"hubs-{n}": lambda _, n=n: race(scale_free(3001), max(6000 // n, 40), 2, n_chains=n)
        for n in (1, 3, 65, 1000)
    },
}
