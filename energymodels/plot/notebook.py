"""How models and results look in a notebook. It needs no matplotlib, and runs no query."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from energymodels.inference import Estimate, Minimum, Settled
from energymodels.learning import Fit
from energymodels.model.model import Model
from energymodels.numerics.arrays import Array, Shape
from energymodels.numerics.checks import listing
from energymodels.plot.axes import short
from energymodels.plot.curves import scores_in
from energymodels.plot.diagram import lay_out, role
from energymodels.plot.markup import card, curve_svg, diagram_svg, element, folded, table
from energymodels.sampling import Samples
from energymodels.units import Group

__all__ = ["as_html"]

# Past these sizes, a display would take seconds, and leaves out the family or the diagnostics.
_MOST_CLIQUES = 5 * 10**6
_MOST_DRAWN_VALUES = 10**7
_MOST_GROUPS_DRAWN = 16
_LONGEST_NAME = 80


@functools.singledispatch
def as_html(result: Any) -> str:
    """A model or a result as a fragment of HTML, with no scripts and no links.

    >>> import energymodels as em
    >>> "<b>Model</b>" in as_html(em.rbm(6, 3))
    True
    """
    raise TypeError(f"a {type(result).__name__} has no display; expected a model or a result")


@as_html.register
def _model(model: Model) -> str:
    return card("Model", *_describe(model))


@as_html.register
def _fit(fit: Fit) -> str:
    history, parts = fit.history, []
    for score, splits in scores_in(history).items():
        title = score.replace("_", " ") + ", nats per row"
        if max(np.isfinite(values).sum() for values in splits.values()) > 1:
            parts.append(curve_svg(title + ", by epoch", splits))
        last = (f"{split} {x[np.isfinite(x)][-1]:.4g}" for split, x in splits.items())
        parts.append(element("p", f"Last {title}: {', '.join(last)}"))
    n_epochs = len(history.get("epoch", ()))
    subtitle = _count(n_epochs, "epoch")
    if n_epochs:
        subtitle += f" in {history['seconds'][-1]:,.1f} s"
    family, *details = _describe(fit.model)
    return card("Fit", subtitle, *parts, element("p", f"model: {family}"), *details)


@as_html.register
def _samples(samples: Samples) -> str:
    shape, groups = (samples.n_chains, samples.n_draws), samples.groups.values()
    n_values = shape[0] * shape[1] * sum(group.size * group.width for group in groups)
    columns: dict[str, Mapping[str, str]] = {}
    if n_values <= _MOST_DRAWN_VALUES or not samples.has_draws:
        columns["means"] = {name: _span(means) for name, means in samples.mean.items()}
    if n_values <= _MOST_DRAWN_VALUES and samples.has_draws and samples.n_draws >= 4:
        worst = {name: values.max(initial=1) for name, values in samples.r_hat.items()}
        columns["highest R-hat"] = {
            name: f"{value:.2f}" + " (chains disagree)" * bool(value > 1.05)
            for name, value in worst.items()
        }
        columns["lowest ESS"] = {
            name: f"{values.min(initial=np.inf):,.0f}" for name, values in samples.ess.items()
        }
    rows = (
        [_name(g.name), _kind(g), _shape(g.shape), *(cells[g.name] for cells in columns.values())]
        for g in groups
    )
    subtitle = f"{_count(shape[0], 'chain')} × {_count(shape[1], 'draw')} by {samples.sampler}"
    subtitle += "; only means were kept" * (not samples.has_draws)
    return card("Samples", subtitle, table(["group", "kind", "shape", *columns], rows, len(groups)))


@as_html.register
def _estimate(estimate: Estimate) -> str:
    value = np.asarray(estimate.value)
    if not value.ndim:
        return card("Estimate", str(estimate))
    errors = np.broadcast_to(estimate.stderr, value.shape)
    columns = ["index", "value", "standard error"][: 3 if np.nansum(errors) else 2]
    rows = (
        [", ".join(map(str, index)), f"{value[index]:.5g}", f"{errors[index]:.2g}"][: len(columns)]
        for index in np.ndindex(value.shape)
    )
    subtitle = f"{_shape(value.shape)} values, {_span(value)} {estimate.unit}".rstrip()
    subtitle += f" ({estimate.kind}, by {estimate.method})"
    return card("Estimate", subtitle, folded("Values", table(columns, rows, value.size)))


@as_html.register
def _minimum(minimum: Minimum) -> str:
    proof = "exact" if minimum.exact else "the lowest found, by annealing"
    return card("Minimum", f"energy {_span(minimum.energy)} ({proof})", _state(minimum.state))


@as_html.register
def _settled(settled: Settled) -> str:
    period = np.asarray(settled.period)
    ends = {"at a fixed point": period == 1, "in a cycle": period > 1, "unsettled": period == 0}
    counts = ", ".join(f"{np.sum(rows):,} {end}" for end, rows in ends.items() if np.any(rows))
    subtitle = f"energy {_span(settled.energy)} after {_span(settled.n_sweeps)} sweeps; {counts}"
    return card("Settled", subtitle, _state(settled.state))


def _describe(model: Model) -> tuple[str, Element, Element, Element]:
    """A line on the family, then the groups, terms and parameters."""
    n_units = sum(group.size for group in model.groups.values())
    summary, overview = _count(n_units, "unit"), element("div")
    if n_units and n_units + sum(term.n_cliques for term in model.terms) <= _MOST_CLIQUES:
        family = model.classification
        summary = f"{family.name} with {summary} ({family.reason})"
        if len(model.groups) <= _MOST_GROUPS_DRAWN:
            overview.append(diagram_svg(lay_out(model)))
    groups = (
        [_name(g.name), _kind(g), _shape(g.shape), _role(model, g)] for g in model.groups.values()
    )
    overview.append(table(["group", "kind", "shape", "role"], groups, len(model.groups)))
    terms = (
        [
            _name(term.kind),
            listing((_name(group.name) for group in term.groups), quote=False),
            f"{term.n_cliques:,}",
            listing(map(_name, model.parameter_names(term).values()), quote=False),
        ]
        for term in model.terms
    )
    listings = [
        ("term", ["kind", "groups", "cliques", "parameters"], terms, len(model.terms)),
        ("parameter", ["name", "shape", "values", ""], _parameters(model), len(model.parameters)),
    ]
    first, second = (
        folded(_count(count, noun), table(columns, rows, count))
        for noun, columns, rows, count in listings
    )
    return summary, overview, first, second


def _role(model: Model, group: Group) -> str:
    n_known = np.count_nonzero(~np.isnan(model.encoded_evidence.get(group.name, np.nan)))
    return role(group) + f", {n_known:,} given" * bool(n_known)


def _parameters(model: Model) -> Iterator[list[str]]:
    fixed, unset = model.fixed, model.unset
    for name, value in model.parameters.items():
        status = "fixed" if name in fixed else "not set" if name in unset else ""
        yield [_name(name), _shape(value.shape), _span(value), status]


def _state(state: Mapping[str, Array]) -> Element:
    def first(values: Iterable[Any], size: int) -> str:
        shown = (f"{x:.4g}" if isinstance(x, float) else short(x) for x in values)
        return " ".join(shown) + " …" * (size > 16)

    rows = (
        [_name(name), _shape(x.shape), first(x.flat[:16].tolist(), x.size)]
        for name, x in state.items()
    )
    return table(["group", "shape", "values"], rows, len(state))


def _kind(group: Group) -> str:
    if not group.state_shape:
        return group.kind
    states = map(short, group.decode(np.arange(group.n_states)))
    return f"{group.kind}: {listing(states, quote=False)}"


def _name(name: str) -> str:
    return short(name, _LONGEST_NAME)


def _shape(shape: Shape) -> str:
    return " × ".join(f"{length:,}" for length in shape) or "1"


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _span(values: Any) -> str:
    if not np.size(values):
        return "none"
    low, high = np.min(values), np.max(values)
    return f"{low:z.8g}" if np.isclose(low, high, 1e-9, 0) else f"{low:z.4g} to {high:z.4g}"
