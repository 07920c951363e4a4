"""From a trace to a model."""

import functools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

import energymodels as em
from energymodels_ppl.algebra.sources import Array, Variable
from energymodels_ppl.compiler.assembly import Assembly
from energymodels_ppl.forward import draw_forward
from energymodels_ppl.trace import Site, Trace

__all__ = ["CompiledModel", "compile_part", "compile_trace", "parameter_values", "trace_of"]

_N_SPREAD_DRAWS = 32
# Further from 0 than this many standard deviations, x² − 2μx + μ² is lost to rounding.
_FURTHEST = 1e6


class CompiledModel(em.Model):
    """A model that also remembers its program's statements, for `posterior` and its siblings."""

    trace: Trace
    # The params on which Z does not depend, so that `em.fit` needs no free phase for them.
    normalised_parameters: frozenset[str]


def compile_trace(trace: Trace) -> CompiledModel:
    if not trace.owners:
        raise ValueError("the program has no random variable; declare one with ppl.sample")
    model = _compile(trace, list(trace.sites.values()), observed=True)
    nodes = [factor for site in trace.weighted for piece in site.pieces for factor in piece.factors]
    weighing = {leaf.parameter for node in nodes for leaf, _ in node.parameters}
    declared = {parameter for parameter, _ in trace.params.values()}
    model.trace, model.normalised_parameters = trace, frozenset(p.name for p in declared - weighing)
    return model


def compile_part(model: CompiledModel, sites: Sequence[Site]) -> em.Model:
    """The model of some sites alone, with no observations, at the current parameters."""
    part = _compile(model.trace, sites, observed=False)
    names = [parameter.name for parameter, _ in model.trace.params.values()]
    names += [param.name or "" for s in sites if s.copies for param in s.copies.params.values()]
    shared = set(names) & part.parameters.keys() & model.parameters.keys()
    return part.with_parameters({name: model.parameters[name] for name in shared})


def trace_of(model: em.Model) -> Trace:
    if not isinstance(model, CompiledModel):
        if isinstance(model, em.Model):
            hint = (
                ". A model that was loaded or added to has lost its program: call the program "
                "again, and pass the parameters that you need to its with_parameters"
            )
        else:
            hint = "; pass its .model" if hasattr(model, "model") else "; call it" * callable(model)
        raise TypeError(f"model is a {type(model).__name__}; expected what a program returns{hint}")
    return model.trace


def parameter_values(trace: Trace, current: Mapping[str, Array]) -> dict[str, Array]:
    """The program's params as one row each. Those that no term reads keep their first values."""
    parameters = (parameter for parameter, _ in trace.params.values())
    return {p.name: current.get(p.name, p.value).reshape(1, -1) for p in parameters}


def _compile(trace: Trace, sites: Sequence[Site], observed: bool) -> CompiledModel:
    owners, priors = trace.owners, [site for site in sites if site.copies]
    used = {variable for site in sites for variable in (*site.variables, *site.parents)}
    variables = [variable for variable in owners if variable in used]
    own = [variable for variable in variables if owners[variable] not in priors]
    assembly = Assembly(own)
    for site in sites:
        for piece in site.pieces + site.observed_pieces * observed:
            assembly.add(site.name, piece)
    assembly.settle_tables()

    observes = any(site.observed is not None and site.variables for site in trace.sites.values())

    def is_hidden(site: Site) -> bool:
        return observes if site.hidden is None else site.hidden

    @functools.cache
    def draws() -> dict[str, Array]:
        rng, values = np.random.default_rng(0), parameter_values(trace, {})
        for site in trace.sites.values():
            if site.is_directed:
                values |= draw_forward(site, values, _N_SPREAD_DRAWS, rng)
            else:
                values |= {v.name: v.scattered(_N_SPREAD_DRAWS, rng) for v in site.variables}
        return values

    def spread(variable: Variable) -> Array:
        typical = np.nan_to_num(np.median(np.abs(draws()[variable.name]), axis=0))
        seen = np.abs(np.asarray((owners[variable].observed or {}).get(variable.name, 0.0)))
        return np.asarray(
            np.clip(np.maximum(2 * typical, np.nan_to_num(seen).max(initial=0)), 1e-12, 1e12)
        )

    groups = {
        v.name: assembly.group(v, is_hidden(owners[v]), functools.partial(spread, v)) for v in own
    }
    for variable in own:
        _check_distance(groups[variable.name], owners[variable].observed or {})
    terms, constant = list[em.Term](), -assembly.constant
    for site in priors:
        assert site.copies
        groups |= site.copies.groups(is_hidden(site))
        terms += site.copies.terms(groups)
        constant += site.copies.constant
    # Densities can always be normalised. Whether a factor on real units can is for the core to say.
    is_proper = all(v.group.n_states for s in sites if s.is_factor for v in s.parents)
    terms += assembly.terms(groups, _anchor(variables, owners), is_proper)
    model = CompiledModel(*(groups[v.name] for v in variables), *terms, constant=constant)
    held = {name: x for site in sites for name, x in site.held.items()}
    seen = {name: x for site in sites if observed for name, x in (site.observed or {}).items()}
    return model.given(held).given(seen)  # type: ignore[return-value]


def _check_distance(group: em.Group, observed: Mapping[str, Array]) -> None:
    if "scale" in group.params:
        scale, bias = (np.asarray(group.params[role].value, float) for role in ("scale", "bias"))
        seen = np.asarray(observed.get(group.name, 0))
        if (np.abs(seen / scale) > _FURTHEST).any() or (np.abs(bias * scale) > _FURTHEST).any():
            raise ValueError(
                f"{group.name!r} lies more than {_FURTHEST:,.0f} standard deviations from 0, which "
                "is the limit; subtract a typical value from it"
            )


def _anchor(variables: Iterable[Variable], owners: Mapping[Variable, Site]) -> str:
    """The group that loses least by having a term attached that reads none of its values."""

    def cost(variable: Variable) -> tuple[bool, bool, bool]:
        return not variable.group.size, variable.is_wide, not owners[variable].observed

    return min(variables, key=cost).name if variables else ""
