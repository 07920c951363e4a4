"""Where a model's layers, units and edges go in a diagram, whatever draws it.

Distances are in the spacing of units, and y points up.
"""

import itertools
from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from energymodels.model.model import Model
from energymodels.numerics.arrays import Array
from energymodels.plot.axes import short
from energymodels.units import Group

if TYPE_CHECKING:
    import networkx

__all__ = ["FILLS", "RADIUS", "Diagram", "group_graph", "lay_out", "layers_of", "role"]

RADIUS = 0.3
FILLS = {"visible": "#8db6dd", "hidden": "#ffffff", "input": "#d0d0d0"}

_PLACES_IN_A_ROW = 7
_LATTICE_ROWS = 4
_LAYER_GAP = 2.4
_LETTER_WIDTH = 0.19
_GROUP_GAP = 0.5
_DOTS = (-0.22, 0, 0.22)
_CURVE = np.linspace(0, 1, 25)[:, None]
_ARROW = np.array([[0, 0], [-0.24, 0.07], [-0.24, -0.07]])


class Caption(NamedTuple):
    x: float
    y: float
    text: str
    # "left", "center" or "right".
    align: str


class Diagram(NamedTuple):
    """Shapes as arrays of (x, y), in the order in which to paint them."""

    bands: list[Array]
    edges: list[Array]
    arrowheads: list[Array]
    units: list[tuple[Array, str]]
    dots: list[Array]
    captions: list[Caption]

    def bounds(self) -> tuple[Array, Array]:
        """The lower left and upper right corners."""
        spots = [np.zeros(2), *self.dots, *(centre for centre, _ in self.units)]
        points = [np.array(spots), *self.edges]
        for x, y, text, align in self.captions:
            width = _text_width(text)
            left = x - width * {"left": 0, "center": 0.5, "right": 1}[align]
            points.append(np.array([[left, y], [left + width, y]]))
        return np.concatenate(points).min(axis=0) - 0.5, np.concatenate(points).max(axis=0) + 0.5


def role(group: Group) -> str:
    return "input" if group.kind == "input" else "hidden" if group.hidden else "visible"


def group_graph(model: Model) -> "networkx.Graph":
    """The groups by name, joined where any of their units are."""
    import networkx

    layout, graph = model.layout, networkx.Graph()
    graph.add_nodes_from(name for name, group in model.groups.items() if group.size)
    first, second = (layout.group_of[end] for end in model.polynomial.adjacency.nonzero())
    for pair in np.unique(first.astype(np.int64) * len(layout.groups) + second).tolist():
        graph.add_edge(*(layout.groups[index].name for index in divmod(pair, len(layout.groups))))
    return graph


def layers_of(model: Model, graph: "networkx.Graph") -> list[list[Group]]:
    """From the bottom: inputs, visible groups, then hidden ones by their distance from those."""
    import networkx

    visible = [name for name in graph if role(model.groups[name]) == "visible"]
    modelled = graph.subgraph(name for name in graph if role(model.groups[name]) != "input")
    depths = {
        name: depth
        for depth, layer in enumerate(networkx.bfs_layers(modelled, visible))
        for name in layer
    }
    layers = defaultdict(list)
    for name in graph:
        layers[depths.get(name, 1) if name in modelled else -1].append(model.groups[name])
    return [layers[depth] for depth in sorted(layers)]


def lay_out(model: Model) -> Diagram:
    """Each layer in a row. A wide group shows its first units and its last."""
    arrows, is_recognised = model.arrows, getattr(model, "recognition", None) is not None
    model = model.undirected()
    graph, diagram = group_graph(model), Diagram([], [], [], [], [], [])
    layers = layers_of(model, graph)
    if len(graph) == 1 and not arrows and (lattice := _lay_out_lattice(model, layers[0][0])):
        return lattice
    places: dict[int, Array] = {}
    spans: dict[str, Array] = {}
    for depth, layer in enumerate(layers):
        _place_layer(diagram, model, layer, depth, places, spans)
    shown, centres = np.array(list(places), np.intp), list(places.values())
    names = [model.layout.groups[index].name for index in model.layout.group_of[shown]]
    joined = model.polynomial.adjacency[shown][:, shown].toarray()
    for i, j in np.argwhere(np.triu(joined)).tolist():
        if (names[j], names[i]) in arrows and names[i] != names[j]:
            i, j = j, i
        # A lone bottom row has its captions beside it, and room for its arcs below.
        downward = centres[i][1] == 0 and len(layers[0]) == 1 < len(layers)
        diagram.edges.append(_edge(centres[i], centres[j], -1 if downward else 1))
        if (names[i], names[j]) in arrows:
            diagram.arrowheads.append(_arrowhead(diagram.edges[-1]))
    for a, b in graph.edges:
        # A band shows that two groups are joined even where the units on show are not.
        if 0 < abs(spans[a][0, 1] - spans[b][0, 1]) < 1.5 * _LAYER_GAP:
            diagram.bands.append(np.concatenate([spans[a], spans[b][::-1]]))
    if is_recognised and len(layers) > 1:
        x, top = diagram.bounds()[1][0] + 0.3, (len(layers) - 1) * _LAYER_GAP
        diagram.edges.append(np.array([[x, 0], [x, top]]))
        diagram.arrowheads.append(_arrowhead(np.array([[x, 0], [x, top + RADIUS]])))
        diagram.captions.append(Caption(x + 0.2, top / 2, "recognition\nmodel", "left"))
    return diagram


def _lay_out_lattice(model: Model, group: Group) -> Diagram | None:
    """The corner of a matrix of units, if only next neighbours are joined there."""
    if len(group.shape) != 2:
        return None
    corner = group[:_LATTICE_ROWS, : _PLACES_IN_A_ROW - 1]
    centres = np.array([(x, -y) for y, x in np.ndindex(corner.shape)], float)
    shown = model.layout.units[group.name].start + corner.units.ravel()
    edges = centres[np.argwhere(np.triu(model.polynomial.adjacency[shown][:, shown].toarray()))]
    if np.ptp(edges, axis=1).max(initial=0) > 1:
        return None
    right, bottom = centres[-1]
    dots = [(right + 1 + shift, bottom / 2) for shift in _DOTS if group.shape[1] > corner.shape[1]]
    dots += [(right / 2, bottom - 1 + shift) for shift in _DOTS if group.shape[0] > corner.shape[0]]
    units = [(centre, role(group)) for centre in centres]
    caption = Caption(-0.6, bottom / 2, _caption(group), "right")
    return Diagram([], list(edges), [], units, list(np.array(dots)), [caption])


def _place_layer(
    diagram: Diagram,
    model: Model,
    layer: list[Group],
    depth: int,
    places: dict[int, Array],
    spans: dict[str, Array],
) -> None:
    room, y = max(_PLACES_IN_A_ROW + 1 - len(layer), 4), depth * _LAYER_GAP
    captions = [_caption(group) for group in layer]
    widths = [float(min(group.size, room)) for group in layer]
    if len(layer) > 1:
        widths = [max(w, _text_width(text)) for w, text in zip(widths, captions, strict=True)]
    ends = np.cumsum([0, *(width + _GROUP_GAP for width in widths)])
    for group, text, (left, right) in zip(layer, captions, itertools.pairwise(ends), strict=True):
        middle = (left + right - ends[-1]) / 2
        units = range(group.size) if group.size <= room else [*range(room - 2), -1, group.size - 1]
        xs = middle + np.arange(len(units)) - (len(units) - 1) / 2
        for unit, x in zip(units, xs, strict=True):
            if unit < 0:
                diagram.dots.extend(np.array([x + shift, y]) for shift in _DOTS)
            else:
                places[model.layout.units[group.name].start + unit] = centre = np.array([x, y])
                diagram.units.append((centre, role(group)))
        spans[group.name] = np.array([[xs[0], y], [xs[-1], y]])
        if len(layer) == 1:
            diagram.captions.append(Caption(xs[0] - 0.6, y, text, "right"))
        else:
            diagram.captions.append(Caption(middle, y + (0.8 if depth else -0.8), text, "center"))


def _caption(group: Group) -> str:
    name = group.labels[0] if group.size == 1 and group.labels else group.name
    shape = "×".join(f"{length:,}" for length in group.shape) if group.size > 1 else ""
    kind = f"{'with ' * bool(shape)}{group.n_states} states" if group.state_shape else group.kind
    return f"{short(name, 16)}\n" + f"{shape} {kind}".strip()


def _text_width(text: str) -> float:
    return _LETTER_WIDTH * max(map(len, text.splitlines()))


def _edge(start: Array, end: Array, side: int) -> Array:
    """Straight between neighbouring layers, and otherwise bowed to miss the units between."""
    across, up = np.abs(end - start)
    if up:
        bow = np.array([0.5 * (up > 1.5 * _LAYER_GAP), 0])
    else:
        bow = np.array([0, side * min(0.3 * across**0.75, 1.3) * (across > 1.01)])
    if not bow.any():
        return np.array([start, end])
    curve: Array = start + _CURVE * (end - start) + 4 * _CURVE * (1 - _CURVE) * bow
    return curve


def _arrowhead(edge: Array) -> Array:
    outside = edge[np.hypot(*(edge - edge[-1]).T) > RADIUS][-1]
    x, y = (edge[-1] - outside) / np.hypot(*(edge[-1] - outside))
    corners: Array = edge[-1] + (_ARROW - [RADIUS, 0]) @ np.array([[x, y], [-y, x]])
    return corners
