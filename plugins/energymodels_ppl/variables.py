"""`sample` and `observe`: the statements that declare random variables."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

import energymodels as em
from energymodels_ppl.algebra.expr import Expr, array, broadcast_shapes
from energymodels_ppl.algebra.functions import where
from energymodels_ppl.algebra.nodes import constant, value_of
from energymodels_ppl.algebra.sources import Array, Shape, Variable, as_evidence, as_numbers
from energymodels_ppl.compiler.pieces import Piece
from energymodels_ppl.distributions.base import Distribution, Request
from energymodels_ppl.distributions.energy import Copies, Energy
from energymodels_ppl.trace import Plate, Site, Tracer, current

__all__ = ["aligned", "observe", "sample"]

Prior = Distribution | Energy | em.Model
Plates = tuple[Plate | None, ...]


def sample(
    name: str,
    distribution: Prior,
    *,
    shape: int | Iterable[int] | None = None,
    obs: Any = None,
    hidden: bool | None = None,
) -> Any:
    """Declare a random variable, and return it as an expression.

    `shape` is the whole shape of the value; it broadcasts with the distribution's and the plates'.
    With `obs` this is `observe`. The variable is `hidden`, so that data need no columns for it, if
    the program observes anything. A model with several visible groups gives a dict of them.
    """
    tracer = current("sample")
    return _declare(
        tracer, tracer.full_name(name), distribution, shape, obs, obs is not None, hidden
    )


def observe(
    name: str, distribution: Prior, value: Any, *, shape: int | Iterable[int] | None = None
) -> Any:
    """Declare a random variable and make `value` the model's evidence about it.

    NaN, `None` and masked entries are unobserved, and so is everything if `value` is None.
    """
    tracer = current("observe")
    return _declare(tracer, tracer.full_name(name), distribution, shape, value, True, False)


def aligned(name: str, value: Any, plates: Plates) -> Any:
    """A series or a data frame in the order of its plates' labels."""
    for axis, (index, plate) in enumerate(zip(getattr(value, "axes", ()), plates, strict=False)):
        if plate and plate.labels:
            places = index.get_indexer_for(list(plate.labels))
            if (places < 0).any():
                raise ValueError(
                    f"{name!r} has no values for {plate.labels[np.argmin(places)]!r} of the plate "
                    f"{plate.name!r}; to match them by position, pass their .to_numpy()"
                )
            value = value.take(places, axis=axis)
    return value


def _declare(
    tracer: Tracer,
    name: str,
    distribution: Any,
    shape: Any,
    value: Any,
    is_observed: bool,
    hidden: bool | None,
) -> Any:
    if shape is not None:
        shape = em.Binary(name, shape).shape
    if name in tracer.conditions:
        shape = _shape_of(name, value) or None if shape is None else shape
        value, is_observed = tracer.conditions[name], True
    if not is_observed and name in tracer.interventions:
        value = tracer.interventions[name]
    site = Site(name, hidden=False if is_observed else hidden, observed={} if is_observed else None)
    if isinstance(distribution, Distribution):
        return _from_distribution(tracer, site, distribution, shape, value)
    if isinstance(distribution, type) or not (
        isinstance(distribution, Energy | em.Model) or hasattr(distribution, "model")
    ):
        raise TypeError(
            f"the distribution of {name!r} is {distribution!r}; expected one such as "
            "ppl.Bernoulli(0.5), or an em.Model"
        )
    energy = distribution if isinstance(distribution, Energy) else Energy(distribution)
    return _from_energy(tracer, site, energy, shape, value)


def _from_distribution(
    tracer: Tracer, site: Site, distribution: Distribution, shape: Shape | None, value: Any
) -> Expr:
    name, event, found = site.name, distribution.event_shape, _shape_of(site.name, value)
    for stated in filter(None, [shape, found]):
        if stated[len(stated) - len(event) :] != event:
            raise ValueError(
                f"{name!r} has the shape {stated}; expected it to end in {event}, the shape of "
                f"one draw of {type(distribution).__name__}"
            )
    batches = [s[: len(s) - len(event)] for s in (shape or event, found or event)]
    what = f"the distribution, plates, shape= and values of {name!r}"
    batch = broadcast_shapes(what, distribution.batch_shape, tracer.plate_shape, *batches)
    if found not in ((), batch + event):
        raise ValueError(
            f"the values of {name!r} have the shape {found}; expected {batch + event}, which "
            "follows from its distribution and plates"
        )
    site.plates = tracer.plates_of(len(batch))
    labels = _labels(site.plates) if not event else None
    value = aligned(name, value, site.plates) if site.observed is not None else None
    stays_given = not (tracer.trace.params or name in tracer.interventions)
    request = Request(name, batch + event, labels, value, stays_given)
    distribution = distribution.suited_to(request)
    variable = distribution.declare(request)
    units = Expr.of(variable)
    density = distribution.log_density(units)

    def read(values: Any) -> tuple[dict[str, Array], float]:
        encoded, log_slope = distribution.encode(name, values)
        return as_evidence(variable.group, encoded), log_slope

    is_set = np.zeros(variable.shape, bool)
    if name in tracer.interventions:
        setting = aligned(name, tracer.interventions[name], site.plates)
        if variable.name != name and not np.isnan(np.asarray(setting, float)).any():
            return _fix(tracer, site, {name: array(setting).broadcast_to(batch + event)})
        site.held = read(setting)[0]
        numbers = as_numbers(variable.group, site.held)
        is_set = ~np.isnan(numbers)
        units = where(is_set, np.nan_to_num(numbers), units)
        if is_set.all():
            return _fix(tracer, site, {name: distribution.value(units)})
        # A real unit needs some density, and this one is 1 at the value that is set.
        point = (
            -math.pi * (Expr.of(variable) - units) ** 2 if "scale" in variable.group.params else 0
        )
        density = where(is_set, point, distribution.log_density(units))
    site.values = {name: distribution.value(units)}
    if value is not None:
        evidence, log_slope = read(value)
        site.observed = {key: np.ma.masked_array(x, is_set) for key, x in evidence.items()}
        site.observed_pieces = [Piece((constant(-log_slope),), ())]
    site.distribution, site.variables = distribution, [variable]
    site.pieces = [Piece((density.node,), variable.shape)]
    tracer.add(site)
    return site.values[name]


def _from_energy(
    tracer: Tracer, site: Site, energy: Energy, shape: Shape | None, value: Any
) -> Any:
    name, is_lone = site.name, len(energy.visible) == 1
    if shape is None and is_lone and value is not None:
        shape = _shape_of(name, value) or None
    batch, event = energy.split(name, shape)
    batch = broadcast_shapes(f"the plates and copies of {name!r}", tracer.plate_shape, batch)
    site.plates = tracer.plates_of(len(batch))
    copies = Copies(name, energy, batch, event, _labels(site.plates))
    variables = {new: Variable(group) for new, group in copies.groups(False).items()}
    visible = {old: variables[copies.names[old]] for old in copies.visible}

    def read(values: Any) -> dict[str, Array]:
        by_group = {copies.visible[0]: values} if is_lone else values
        if not (isinstance(by_group, Mapping) and by_group.keys() <= visible.keys()):
            raise ValueError(f"the values of {name!r} must be a dict with keys among {[*visible]}")
        parts = (
            as_evidence(visible[old].group, aligned(name, x, site.plates))
            for old, x in by_group.items()
        )
        return {key: x for part in parts for key, x in part.items()}

    values = {new: Expr.of(v).labelled(v.states) for new, v in variables.items()}
    if name in tracer.interventions:
        setting = read(tracer.interventions[name])
        numbers = {variable: as_numbers(variable.group, setting) for variable in visible.values()}
        if any(np.isnan(x).any() for x in numbers.values()):
            raise ValueError(
                f"do sets only part of {name!r}, whose units depend on each other with no "
                "direction; set all of it, or use ppl.condition"
            )
        values = {v.name: array(x).labelled(v.states) for v, x in numbers.items()}
        _fix(tracer, site, values)
    else:
        site.copies, site.held, site.values = copies, copies.evidence, values
        site.variables = list(variables.values())
        if value is not None:
            site.observed = read(value)
        tracer.add(site)
    return values[name] if is_lone else {old: values[v.name] for old, v in visible.items()}


def _fix(tracer: Tracer, site: Site, values: dict[str, Expr]) -> Expr:
    """Record a variable that is wholly set as the constant that it now is."""
    tracer.add(Site(site.name, values=values, plates=site.plates))
    return next(iter(values.values()))


def _shape_of(name: str, value: Any) -> Shape:
    if isinstance(value, Expr):
        kind = "an expression" if value_of(value.node) is not None else "random"
        raise TypeError(
            f"the value of {name!r} is {kind}; expected data. To score an expression, write "
            "ppl.factor(name, distribution.log_prob(expression))"
        )
    return tuple(value.shape) if hasattr(value, "shape") else np.asarray(value, object).shape


def _labels(plates: Plates) -> Any:
    return plates[0].labels if len(plates) == 1 and plates[0] else None
