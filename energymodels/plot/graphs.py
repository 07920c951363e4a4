"""Pictures of a model's structure."""

from typing import TYPE_CHECKING, Any

import numpy as np

from energymodels.model.model import Model, check_model
from energymodels.numerics.arrays import Array
from energymodels.plot.arguments import unit_label, unit_numbers
from energymodels.plot.axes import LITERAL, axes_or_new, short
from energymodels.plot.diagram import FILLS, RADIUS, group_graph, lay_out, layers_of, role

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["architecture", "factor_graph"]

_INK, _EDGE, _BAND = "#24292f", "#7d8896", "#e9eff6"
# By the number of units in the clique: two, three, and more.
_FACTOR_COLOURS = ("#24292f", "#d1603d", "#8250df")
_MOST_GROUPS = 100
_MOST_UNITS, _MOST_FACTORS, _MOST_LABELS = 400, 2000, 40
# The height of text, in the spacing of units.
_TEXT_HEIGHT = 0.3
_UNIT_RADIUS = 0.23
# In points.
_SMALLEST_TEXT = 5.5


def architecture(model: Model, ax: "Axes | None" = None) -> "Axes":
    """The groups as rows of units, the visible ones shaded and at the bottom, with their edges.

    A wide group shows its first units and its last. Directed edges have arrows.

    >>> import energymodels as em
    >>> [text.get_text() for text in architecture(em.rbm((28, 28), 500)).texts]
    ['v\\n28×28 binary', 'h\\n500 binary']
    """
    check_model(model)
    if not 0 < len(model.groups) <= _MOST_GROUPS:
        raise ValueError(
            f"the model has {len(model.groups):,} groups; a diagram needs 1 to {_MOST_GROUPS}. "
            "Draw a part of it with plot.factor_graph(model, units=...)"
        )
    ax, diagram = axes_or_new(ax), lay_out(model)

    from matplotlib.collections import LineCollection, PolyCollection

    ax.add_collection(PolyCollection(diagram.bands, facecolors=_BAND, linewidths=0))
    ax.add_collection(LineCollection(diagram.edges, colors=_EDGE, linewidths=0.7))
    ax.add_collection(PolyCollection(diagram.arrowheads, color=_INK, linewidths=0, zorder=2.5))
    fills = [FILLS[kind] for _, kind in diagram.units]
    _circles(ax, [centre for centre, _ in diagram.units], RADIUS, fills)
    _circles(ax, diagram.dots, 0.03, _INK)
    size = min(_frame(ax, *diagram.bounds()) * _TEXT_HEIGHT, 12)
    for x, y, text, align in diagram.captions:
        ax.text(x, y, text, ha=align, va="center", fontsize=size, **LITERAL)
    return ax


def factor_graph(model: Model, ax: "Axes | None" = None, *, units: Any = None) -> "Axes":
    """A circle for each unit, and a square for each set of units that share a clique.

    Squares are black for two units, orange for three and purple for more; biases have none.
    `units` keeps only part of the model: a group, its name, a selection or a list of those. The
    limits are 400 units and 2,000 squares.

    >>> import energymodels as em
    >>> s = em.Spin("s", 1000)
    >>> ax = factor_graph(em.Model(em.Product(s[:-1], s[1:])), units=s[:3])
    >>> [text.get_text() for text in ax.texts]
    ['s[0]', 's[1]', 's[2]']
    """
    check_model(model)
    argument, units = ("model", list(model.groups)) if units is None else ("units", units)
    shown = np.unique(unit_numbers(argument, units, model))
    _check_count(len(shown), _MOST_UNITS, "units")
    cliques = _cliques(model, shown)
    _check_count(len(cliques), _MOST_FACTORS, "cliques")
    circles, squares = _positions(model, shown, cliques)
    ax, layout = axes_or_new(ax), model.layout

    from matplotlib.collections import LineCollection, PolyCollection

    colours = [_FACTOR_COLOURS[min(len(clique), 4) - 2] for clique in cliques]
    links = [(factor, unit) for factor, clique in enumerate(cliques) for unit in clique]
    lines = [np.array([squares[factor], circles[unit]]) for factor, unit in links]
    inks = [colours[factor] for factor, _ in links]
    ax.add_collection(LineCollection(lines, colors=inks, linewidths=0.7, alpha=0.6))
    corners = squares[:, None] + 0.07 * np.array([[-1, -1], [-1, 1], [1, 1], [1, -1]])
    ax.add_collection(PolyCollection(list(corners), color=colours, linewidths=0, zorder=2.5))
    fills = [FILLS[role(layout.groups[index])] for index in layout.group_of[shown]]
    _circles(ax, list(circles), _UNIT_RADIUS, fills)
    points = np.concatenate([circles, squares])
    scale = _frame(ax, points.min(axis=0) - 0.5, points.max(axis=0) + 0.5)
    if len(shown) <= _MOST_LABELS:
        _label(ax, circles, [short(unit_label(model, unit), 16) for unit in shown], scale)
    return ax


def _label(ax: "Axes", circles: Array, labels: list[str], scale: float) -> None:
    """Inside the circles if that can be read, and otherwise beside them, facing outwards."""
    fitting = 4.4 * _UNIT_RADIUS * scale / max(3, *map(len, labels))
    inside = fitting >= _SMALLEST_TEXT
    size = min(fitting, 11) if inside else _SMALLEST_TEXT + 1
    shift = 0 if inside else 1.3 * _UNIT_RADIUS * scale + 0.7 * size
    backing = None if inside else {"fc": "white", "ec": "none", "alpha": 0.8, "pad": 0.3}
    for (x, y), label in zip(circles, labels, strict=True):
        ax.annotate(
            label, (x, y), (0, shift if y > circles[:, 1].mean() else -shift),
            textcoords="offset points", ha="center", va="center", fontsize=size, bbox=backing,
            zorder=4 if inside else 2.2, **LITERAL,
        )  # fmt: skip


def _check_count(count: int, most: int, what: str) -> None:
    if count > most:
        raise ValueError(
            f"the factor graph would have {count:,} {what}; the limit is {most:,}. "
            "Draw a part of it with units=, or the layers with plot.architecture"
        )


def _cliques(model: Model, shown: Array) -> list[list[int]]:
    """The distinct sets of several units that interact, by their places in `shown`."""
    place = np.full(model.layout.n_units, -1)
    place[shown] = np.arange(len(shown))
    found = set()
    for block in model.polynomial.cliques():
        inside = place[block[(place[block] >= 0).all(axis=1)]]
        found |= {tuple(sorted(set(clique))) for clique in np.unique(inside, axis=0).tolist()}
    return [list(clique) for clique in sorted(found) if len(clique) > 1]


def _positions(model: Model, shown: Array, cliques: list[list[int]]) -> tuple[Array, Array]:
    """Units on their own grid, or in layers, where that suits the cliques; otherwise by springs."""
    layout = model.layout
    owners = [layout.groups[index] for index in layout.group_of[shown]]
    if len(set(owners)) == 1 and len(owners[0].shape) == 2:
        places = shown - layout.units[owners[0].name].start
        rows, columns = np.unravel_index(places, owners[0].shape)
        grid = np.stack([columns, -rows], axis=1).astype(float)
        if all(np.ptp(grid[clique], axis=0).max() <= 2 for clique in cliques):
            return grid, _beside(grid, cliques)
    layers = layers_of(model, group_graph(model))
    depth_of = {group: depth for depth, layer in enumerate(layers) for group in layer}
    depths = np.array([depth_of[group] for group in owners])
    if cliques and all(np.ptp(depths[clique]) == 1 for clique in cliques):
        return _in_layers(depths, cliques)
    return _by_springs(len(shown), cliques)


def _beside(circles: Array, cliques: list[list[int]]) -> Array:
    """Each factor at the centre of its units, or at the nearest place to it that is free."""
    steps = np.array(sorted(np.ndindex(5, 5), key=lambda step: np.hypot(*np.subtract(step, 2))))
    taken = circles
    for clique in cliques:
        places = circles[clique].mean(axis=0) + (steps - 2) / 4
        room = np.linalg.norm(places[:, None] - taken, axis=2)
        room[:, : len(circles)] -= 0.15
        taken = np.vstack([taken, places[np.argmax(np.minimum(room.min(axis=1), 0.2))]])
    return taken[len(circles) :]


def _in_layers(depths: Array, cliques: list[list[int]]) -> tuple[Array, Array]:
    """Rows of units, with a row of factors between each two."""
    gaps = np.array([depths[clique].min() for clique in cliques])
    width = max(np.bincount(depths).max(), np.bincount(gaps).max() / 4)
    rise = max(width / 3, 2)

    def in_rows(rows: Array, order: Array) -> Array:
        xs = np.empty(len(rows))
        for row in np.unique(rows):
            members = order[rows[order] == row]
            xs[members] = (np.arange(len(members)) + 0.5) * width / len(members)
        return np.stack([xs, rows * rise], axis=1)

    circles = in_rows(depths, np.arange(len(depths)))
    centres = [circles[clique, 0].mean() for clique in cliques]
    return circles, in_rows(gaps + 0.5, np.argsort(centres, kind="stable"))


def _by_springs(n_units: int, cliques: list[list[int]]) -> tuple[Array, Array]:
    import networkx

    graph = networkx.empty_graph(n_units)
    for clique in cliques:
        graph.add_edges_from(networkx.complete_graph(clique).edges)
    hops = networkx.floyd_warshall_numpy(graph)
    # Parts that nothing joins stand a little further apart than any part is wide.
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() + 1
    distances = {unit: dict(enumerate(row)) for unit, row in enumerate(hops.tolist())}
    # Springs would pull a dense graph into a knot.
    is_dense = networkx.density(graph) > 0.5
    places = (
        networkx.circular_layout(graph)
        if is_dense
        else networkx.kamada_kawai_layout(graph, distances)
    )
    circles = np.array([places[unit] for unit in range(n_units)])
    if n_units > 1:
        apart = np.linalg.norm(circles[:, None] - circles, axis=2) + np.diag([np.inf] * n_units)
        nearest, is_joined = apart.min(axis=1), (hops == 1).any(axis=1)
        circles *= 1.2 / np.median(nearest[is_joined] if is_joined.any() else nearest)
    return circles, _beside(circles, cliques)


def _circles(ax: "Axes", centres: list[Array], radius: float, fills: Any) -> None:
    from matplotlib.collections import PatchCollection
    from matplotlib.patches import Circle

    patches = [Circle((x, y), radius) for x, y in centres]
    ax.add_collection(PatchCollection(patches, fc=fills, ec=_INK, linewidths=0.8, zorder=3))


def _frame(ax: "Axes", low: Array, high: Array) -> float:
    """Show this rectangle and nothing else, and return about how many points a unit spans."""
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    ax.set_axis_off()
    return float((ax.bbox.size / (high - low)).min() * 72 / ax.figure.dpi)
