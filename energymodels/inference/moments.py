"""The joint behaviour of several units."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from energymodels.inference.averaging import LEAST_VISIT, standard_errors
from energymodels.inference.estimate import Estimate, exact_solver
from energymodels.model.model import Model, check_model
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array, slices
from energymodels.numerics.checks import as_count, unknown_name
from energymodels.numerics.streams import Seed, generator
from energymodels.sampling import Job
from energymodels.sampling.ancestral import default_sampler
from energymodels.terms import Product, Table, Term
from energymodels.units.group import Group, Selection

__all__ = ["joint_marginals", "moments"]


def moments(
    model: Model,
    *selections: Group | Selection,
    given: Any = None,
    beta: float = 1.0,
    method: str = "auto",
    n_draws: int = 1000,
    n_chains: int = 32,
    seed: Seed = None,
) -> Estimate:
    """E[x₁⋯x_k] for each clique that the selections broadcast into, as in `Product`.

    The cliques need not be the model's own. `given`, `beta` and `method` are as in `marginals`; an
    estimate takes `n_draws` from each of `n_chains`.

    >>> import energymodels as em
    >>> s = em.Spin("s", 3)
    >>> chain = em.Model(em.Product(s[:-1], s[1:], weight=1.0))
    >>> moments(chain, s[0], s).value.round(3).tolist()
    [1.0, 0.762, 0.58]
    """
    return _measure(model, Product(*selections), given, beta, method, n_draws, n_chains, seed)


def joint_marginals(
    model: Model,
    *selections: Group | Selection,
    given: Any = None,
    beta: float = 1.0,
    method: str = "auto",
    n_draws: int = 1000,
    n_chains: int = 32,
    seed: Seed = None,
) -> Estimate:
    """p(x₁, …, x_k) for each clique of finite units, with a last axis for each selection's states.

    The cliques need not be the model's own. `given`, `beta` and `method` are as in `marginals`; an
    estimate takes `n_draws` from each of `n_chains`.

    >>> import energymodels as em
    >>> s = em.Spin("s", 2)
    >>> pair = em.Model(em.Product(s[0], s[1], weight=1.0))
    >>> joint_marginals(pair, s[0], s[1]).value.round(2).tolist()
    [[0.44, 0.06], [0.06, 0.44]]
    """
    return _measure(model, Table(*selections), given, beta, method, n_draws, n_chains, seed)


def _measure(
    model: Model,
    probe: Term,
    given: Any,
    beta: float,
    method: str,
    n_draws: int,
    n_chains: int,
    seed: Seed,
) -> Estimate:
    """The mean of what multiplies each entry of the parameter of a term that adds no energy."""
    check_model(model)
    for group in probe.groups:
        if group.name not in model.groups:
            raise unknown_name("selections", group.name, model.groups)
    n_draws, n_chains = as_count("n_draws", n_draws), as_count("n_chains", n_chains, 2)
    rng, probed = generator(seed), model.joint() + probe
    target = Target.of(probed, given, beta)
    shape = target.shape + probe.shape + probe.event_shape
    if solver := exact_solver(target, method):
        value = _gradient(probed, probe, solver.moments()).reshape(shape)
        return Estimate.exactly(value[()], "", str(solver))
    value, stderr = np.empty((2, len(target.known), math.prod(probe.shape + probe.event_shape)))
    is_finite = all(group.n_states for group in probe.groups)
    for row, known in enumerate(target.known):
        part = Target(model, target.beta, known[None])
        job = Job(part, n_chains, n_draws, 200, 1, None, True, rng)
        samples = default_sampler(job).run(job)
        draws = {group.name: samples[group.name] for group in probe.groups}
        by_chain = np.array([_average(probe, model, draws, chain) for chain in range(n_chains)])
        value[row] = by_chain.mean(axis=0)
        stderr[row] = standard_errors(by_chain, n_draws / LEAST_VISIT, is_finite)
    name = f"{samples.sampler} with {n_chains} chains"
    return Estimate(value.reshape(shape)[()], stderr.reshape(shape)[()], False, method=name)


def _gradient(model: Model, probe: Term, moments: Array) -> Array:
    """∂ log Z by each weight of a product, or by minus each energy of a table."""
    polynomial, (name,) = model.polynomial, model.parameter_names(probe).values()
    entries = polynomial.entries[name]
    mine = (polynomial.sources >= entries.start) & (polynomial.sources < entries.stop)
    links = (polynomial.targets[mine], polynomial.sources[mine] - entries.start)
    shape = (polynomial.n_coefficients, entries.stop - entries.start)
    gradient: Array = moments @ sparse.csr_array((polynomial.factors[mine], links), shape)
    return np.clip(-gradient, 0, 1) + 0.0 if isinstance(probe, Table) else gradient


def _average(probe: Term, model: Model, draws: dict[str, Array], chain: int) -> Array:
    groups = [model.groups[group.name] for group in probe.groups]
    values = [group.encode("draws", draws[group.name][chain]) for group in groups]
    members = [np.broadcast_to(units, probe.shape).ravel() for units in probe.members]
    n_draws, n_cliques = len(values[0]), probe.n_cliques
    total = np.zeros(n_cliques * math.prod(probe.event_shape))
    for part in slices(n_draws, 2**20 // max(n_cliques, 1)):
        x = [v.reshape(n_draws, -1)[part, units] for v, units in zip(values, members, strict=True)]
        if isinstance(probe, Table):
            states = (group.positions(each) for group, each in zip(groups, x, strict=True))
            cells = np.ravel_multi_index(
                (np.arange(n_cliques), *states), (n_cliques, *probe.event_shape)
            )
            total += np.bincount(np.ravel(cells), minlength=len(total))
        else:
            total += np.prod(x, axis=0).sum(axis=0)
    return total / n_draws
