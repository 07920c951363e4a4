"""The questions that need a program's statements, and not only its model."""

import functools
import math
from collections.abc import Container, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

import energymodels as em
from energymodels_ppl.algebra.sources import Array
from energymodels_ppl.compilation import CompiledModel, compile_part, parameter_values, trace_of
from energymodels_ppl.draws import Draws
from energymodels_ppl.forward import draw_forward
from energymodels_ppl.trace import Site

__all__ = ["log_evidence", "params", "posterior", "posterior_predictive", "prior_predictive"]

_N_CHAINS = 8


def posterior(model: CompiledModel, n_draws: int = 1000, **options: Any) -> Draws:
    """`em.sample`, with results for all that is not wholly observed, deterministic values too."""
    trace_of(model)
    return _as_draws(model, em.sample(model, n_draws, **options))


def prior_predictive(
    model: CompiledModel, n_draws: int = 1000, *, seed: Any = None, **options: Any
) -> Draws:
    """One chain of draws of everything, with the observations set aside.

    Variables that factors, constraints or an energy model bear on come from `em.sample`, which
    takes the `options`. The rest are drawn from their distributions, in the program's order.
    """
    if not (isinstance(n_draws, int | np.integer) and n_draws >= 1):
        raise ValueError(f"n_draws is {n_draws!r}; expected a whole number, at least 1")
    trace = trace_of(model)
    values = _simulate(model, {}, n_draws, np.random.default_rng(seed), options)
    sites = {name: site for site in trace.sites.values() for name in site.values}
    return Draws(model, sites, (1, n_draws), values.__getitem__)


def posterior_predictive(
    model: CompiledModel, draws: Draws | em.Samples, *, seed: Any = None, **options: Any
) -> Draws:
    """The observed variables, and deterministic values, drawn again for each posterior draw.

    `model` may come from a call with other inputs than those behind `draws`. Variables that the
    draws lack are then drawn too, and params that it has not changed keep the draws' values.
    """
    trace = trace_of(model)
    samples = draws.samples if isinstance(draws, Draws) else draws
    if not isinstance(samples, em.Samples):
        raise TypeError("draws must come from ppl.posterior or em.sample")
    if isinstance(draws, Draws):
        model = _with_learned(model, draws.learned)
    known = {}
    for variable, site in trace.owners.items():
        is_replicated = site.observed is not None and not model.groups[variable.name].hidden
        if variable.name in samples and not is_replicated:
            if (shape := samples[variable.name].shape[2:]) != variable.shape:
                raise ValueError(
                    f"the draws of {variable.name!r} have the shape {shape}, and the model expects "
                    f"{variable.shape}; to draw it afresh, give it another name in this model"
                )
            known[variable.name] = _units(model, samples, variable.name)
    count = samples.n_chains * samples.n_draws
    values = _simulate(model, known, count, np.random.default_rng(seed), options)
    shape = samples.n_chains, samples.n_draws
    return Draws(model, _sites_beyond(model, known), shape, values.__getitem__)


def log_evidence(model: CompiledModel, *, seed: Any = None, **options: Any) -> em.Estimate:
    """log p(observations) in nats, with every variable that is not observed summed out.

    It is `em.log_partition(model)`, which takes the `options`, less the log-normaliser of the
    program's factors, constraints and energy models.
    """
    trace, rng = trace_of(model), np.random.default_rng(seed)
    sites, weighted = trace.sites.values(), trace.weighted
    is_observed = model.evidence or options.get("given") or any(s.observed_pieces for s in sites)
    if weighted and not is_observed:
        raise ValueError(
            "the program observes nothing, so its evidence is 1; for the total of its weights, "
            "use em.log_partition"
        )
    joint = em.log_partition(model, seed=rng, **options)
    if not weighted:
        return joint
    options.pop("given", None)
    total = em.log_partition(compile_part(model, weighted), seed=rng, **options)
    return replace(
        joint,
        value=joint.value - total.value,
        stderr=np.hypot(joint.stderr, total.stderr),
        exact=joint.exact and total.exact,
        method=f"{joint.method}, normalised by {total.method}",
        is_lower_bound=joint.is_lower_bound and total.exact,
    )


def params(model: CompiledModel) -> dict[str, Array]:
    """The current values of the program's params, within their constraints."""
    trace = trace_of(model)
    values = parameter_values(trace, model.parameters)
    return {name: value.evaluate(values)[0].copy() for name, (_, value) in trace.params.items()}


def _with_learned(model: CompiledModel, learned: Mapping[str, Array]) -> Any:
    fresh = (parameter for parameter, _ in model.trace.params.values())
    return model.with_parameters(
        {
            p.name: learned[p.name].reshape(p.shape)
            for p in fresh
            if p.name in learned
            and learned[p.name].size == p.value.size
            and np.array_equal(model.parameters.get(p.name, np.nan), p.value)
        }
    )


def _units(model: em.Model, samples: em.Samples, name: str) -> Array:
    group, values = model.groups[name], samples[name]
    values = group.encode(name, values) if group.has_state_labels else values
    return values.reshape(samples.n_chains * samples.n_draws, group.size).astype(np.float64)


def _as_draws(model: CompiledModel, samples: em.Samples) -> Draws:
    given = {name for name, x in model.encoded_evidence.items() if not np.isnan(x).any()}
    units, shape = functools.partial(_units, model, samples), (samples.n_chains, samples.n_draws)
    return Draws(model, _sites_beyond(model, given), shape, units, samples)


def _sites_beyond(model: CompiledModel, known: Container[str]) -> dict[str, Site]:
    """By name: the deterministic values, and the variables that are not known."""
    return {
        name: site
        for site in model.trace.sites.values()
        for name, value in site.values.items()
        if not site.variables
        or any(leaf.variable.name not in known for leaf, _ in value.node.variables)
    }


def _simulate(
    model: CompiledModel,
    known: Mapping[str, Array],
    count: int,
    rng: np.random.Generator,
    options: Mapping[str, Any],
) -> dict[str, Array]:
    """Rows of every variable and param. Each row of `known` is completed by one draw."""
    trace = model.trace
    values = parameter_values(trace, model.parameters) | dict(known)
    open_sites = [
        site
        for site in trace.sites.values()
        if any(v.name not in known for v in (site.parents if site.is_factor else site.variables))
    ]
    tangled = trace.with_ancestors((s for s in open_sites if not s.is_directed), open_sites)
    if tangled:
        part = compile_part(model, tangled)
        given = {
            name: group.decode(known[name]).reshape(count, *group.shape)
            for name, group in part.groups.items()
            if name in known
        }
        n_chains = count if given else _N_CHAINS
        n_draws = math.ceil(count / n_chains)
        samples = em.sample(part, n_draws, n_chains=n_chains, given=given, seed=rng, **options)
        values |= {name: _units(part, samples, name)[:count] for name in part.groups}
    for site in open_sites:
        if site not in tangled:
            values |= draw_forward(site, values, count, rng)
    return values
