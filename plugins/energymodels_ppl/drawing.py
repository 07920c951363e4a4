"""A picture of what a program compiled into."""

from collections import Counter, defaultdict
from typing import Any

import networkx
import numpy as np

import energymodels as em
from energymodels_ppl.compilation import CompiledModel, trace_of

__all__ = ["draw"]

_MOST_GROUPS = 100
_INK, _FAINT, _OBSERVED, _PARTLY = "#24292f", "#9aa4b1", "#c3cedb", "#e9eff6"
_TEXT: dict[str, Any] = {"ha": "center", "va": "center", "parse_math": False, "usetex": False}


def draw(model: CompiledModel, ax: Any = None) -> Any:
    """The variables, with parents above children, and a box for the terms that join them.

    Observed variables are shaded. A box names its kinds of term and counts their cliques.
    For single units, use `energymodels.plot.factor_graph`.
    """
    trace = trace_of(model)
    if len(trace.owners) > _MOST_GROUPS:
        raise ValueError(
            f"the program has {len(trace.owners):,} variables; the limit for a drawing is "
            f"{_MOST_GROUPS}. Declare those of a loop as one array, with shape="
        )
    places, boxes = _places(model), _boxes(model)
    centres = _box_places(places, boxes)
    points = np.array([*places.values(), *centres.values()])
    low, high = points.min(axis=0) - 0.5, points.max(axis=0) + 0.4
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=1.5 * (high - low), layout="constrained")[1]
    for names, counts in boxes.items():
        for name in names:
            ax.plot(*np.transpose([places[name], centres[names]]), color=_FAINT, linewidth=1)
        label = "\n".join(f"{kind} ×{count:,}" for kind, count in counts.items())
        box = {"boxstyle": "square", "fc": _INK, "ec": _INK}
        ax.text(*centres[names], label, color="white", fontsize=7, bbox=box, **_TEXT)
    for variable in trace.owners:
        is_known = ~np.isnan(model.encoded_evidence.get(variable.name, np.nan))
        fill = _OBSERVED if is_known.all() else _PARTLY if is_known.any() else "white"
        shape = "×".join(map(str, variable.shape))
        label = f"{variable.name}\n{shape} {variable.group.kind}".replace("\n ", "\n")
        box = {"boxstyle": "round,pad=0.5,rounding_size=1.2", "fc": fill, "ec": _INK}
        ax.text(*places[variable.name], label, color=_INK, fontsize=9, bbox=box, **_TEXT)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    ax.set_axis_off()
    return ax


def _places(model: CompiledModel) -> dict[str, Any]:
    graph = networkx.DiGraph()
    for variable, site in model.trace.owners.items():
        graph.add_node(variable.name)
        parents = site.parents
        if site.copies and not variable.group.hidden:
            parents = [other for other in site.variables if other.group.hidden]
        graph.add_edges_from((parent.name, variable.name) for parent in parents)
    places: dict[str, Any] = {}
    for depth, row in enumerate(networkx.topological_generations(graph)):
        row.sort(key=lambda name: np.mean([places[p][0] for p in graph.predecessors(name)] or 0))
        places |= {name: np.array([x - (len(row) - 1) / 2, -depth]) for x, name in enumerate(row)}
    return places


def _boxes(model: em.Model) -> dict[frozenset[str], Counter[str]]:
    """The cliques of each kind of term, by the groups that they join."""
    boxes: defaultdict[frozenset[str], Counter[str]] = defaultdict(Counter)
    for term in model.terms:
        names = frozenset(group.name for group in term.groups)
        boxes[names][term.kind.removeprefix("ppl.")] += term.n_cliques
    return boxes


def _box_places(places: dict[str, Any], boxes: dict[frozenset[str], Any]) -> dict[Any, Any]:
    """Each box among its variables, at the nearest point that has room."""
    steps = np.mgrid[-4:5, -4:5].reshape(2, -1).T * [0.2, 0.125]
    steps = steps[np.argsort(np.hypot(*steps.T), kind="stable")]
    taken, centres = list(places.values()), {}
    for names in sorted(boxes, key=len, reverse=True):
        own = np.array([places[name] for name in sorted(names)])
        # Halfway between the lowest variable and the others, where an arrow would end.
        lowest = own[:, 1] == own[:, 1].min()
        middle = (own[lowest].mean(axis=0) + own[~lowest | lowest.all()].mean(axis=0)) / 2
        gaps = np.abs((middle + steps)[:, None] - np.array(taken)) / [0.75, 0.33]
        room = np.minimum(gaps.max(axis=2).min(axis=1), 1)
        centres[names] = middle + steps[np.argmax(room)]
        taken.append(centres[names])
    return centres
