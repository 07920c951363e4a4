"""The values of a node: at given states, at every state of its clique, or at the extremes."""

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from energymodels_ppl.algebra.nodes import (
    Apply,
    Leaf,
    Node,
    Pick,
    Reduce,
    Use,
    common_shape,
    gather,
    grid,
    lifted,
    padded,
    value_of,
)
from energymodels_ppl.algebra.operations import COMPARISONS, OPERATIONS, calculate, calculate_along
from energymodels_ppl.algebra.sources import Array, Variable

__all__ = [
    "bounds",
    "evaluate",
    "has_few_states",
    "is_tabulable",
    "possible_cells",
    "some_values",
    "tabulate",
]

# A clique's table may have this many cells. A reduction is cheap to update when one unit changes,
# so it leaves tables behind sooner.
_MOST_CELLS, _MOST_CELLS_REDUCED = 2**20, 2**12
# All of a term's tables together may have this many.
_MOST_TABULATED = 2**26
# About this many numbers are worked on at a time.
_CHUNK = 2**21
_N_PROBES = 8


def evaluate(node: Node, values: Mapping[str, Array]) -> Array:
    """The node as (row, *shape), given its sources by name as (row or 1, size)."""
    needed = {leaf.source.name: values[leaf.source.name] for leaf, _ in node.uses if leaf.source}
    n_rows = max(map(len, needed.values()), default=1)

    def part(rows: slice) -> Array:
        columns = {name: (x[rows] if len(x) > 1 else x).T for name, x in needed.items()}
        return _run(node, lambda use: columns[use.leaf.source.name][use.leaf.array])  # type: ignore[union-attr]

    return np.moveaxis(_in_parts(part, n_rows, math.prod(node.shape) * node.work), -1, 0)


def is_tabulable(node: Node) -> bool:
    return not node.parameters and has_few_states(node)


def has_few_states(node: Node) -> bool:
    """Whether the node would fit in a table, parameters aside."""
    if node.members is None or len(node.members) > 24:
        return False
    n_cells = math.prod(leaf.variable.group.n_states for leaf in node.members)
    most = _MOST_CELLS if node.work == 1 else _MOST_CELLS_REDUCED
    return 0 < n_cells <= most and n_cells * _n_tables(node) <= _MOST_TABULATED


def tabulate(node: Node, order: Sequence[Leaf] | None = None) -> Array:
    """The node at every state of its clique, with a last axis for each member."""
    if (known := value_of(node)) is not None:
        return known
    clique = order or node.members or []
    sizes = tuple(leaf.variable.group.n_states for leaf in clique)

    def part(cells: slice) -> Array:
        states = np.unravel_index(np.arange(cells.start, cells.stop), sizes) if sizes else ()
        values = {leaf: leaf.variable.levels[x] for leaf, x in zip(clique, states, strict=True)}

        def read(use: Use) -> Array:
            return np.array([values[leaf] for leaf in use.columns]).reshape(*use.inner_shape, -1)

        return _run(node, read)

    table = _in_parts(part, math.prod(sizes), _n_tables(node) * node.work)
    return table.reshape(table.shape[:-1] + sizes)


def possible_cells(clique: Sequence[Leaf]) -> Array | None:
    """Which cells of the tables agree about a unit that stands twice; None if that is costly."""
    possible, sizes = np.array(True), tuple(m.variable.group.n_states for m in clique)
    for (i, a), (j, b) in itertools.combinations(enumerate(clique), 2):
        if a.source is b.source and (is_same := a.array == b.array).any():
            is_same, first, second = lifted(is_same, len(clique)), grid(sizes)[i], grid(sizes)[j]
            if np.broadcast(possible, is_same, first, second).size > _MOST_TABULATED:
                return None
            possible = possible & (~is_same | (first == second))
    return possible


def some_values(node: Node) -> Array:
    """All the values that a node can take if they are few, or else those at some random states."""
    if is_tabulable(node):
        table, possible = tabulate(node), possible_cells(node.members or [])
        if possible is not None and not possible.ndim:
            return table.ravel()
        if possible is not None and np.broadcast(table, possible).size <= _MOST_TABULATED:
            table, possible = np.broadcast_arrays(table, possible)
            return table[possible]
    rng = np.random.default_rng(0)
    sources = dict.fromkeys(leaf.source for leaf, _ in node.uses if leaf.source)
    return evaluate(node, {source.name: source.scattered(_N_PROBES, rng) for source in sources})


def bounds(node: Node) -> tuple[float, float]:
    """An interval that holds all the node's values."""
    with np.errstate(all="ignore"):
        low, high = _bounds(node)
    return float(np.min(low, initial=np.inf)), float(np.max(high, initial=-np.inf))


def _n_tables(node: Node) -> int:
    """How many of the node's cliques have constants or parameters of their own."""
    shapes = {use.outer_shape for use in node.uses if not isinstance(use.leaf.source, Variable)}
    return math.prod(common_shape(*shapes))


def _in_parts(part: Callable[[slice], Array], count: int, width: int) -> Array:
    step = max(_CHUNK // max(width, 1), 1)
    parts = []
    for start in range(0, count, step):
        x = part(slice(start, stop := min(start + step, count)))
        parts.append(x if x.shape[-1] == stop - start else x.repeat(stop - start, axis=-1))
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)


def _run(root: Node, read: Callable[[Use], Array]) -> Array:
    """The node's values. These, and what `read` returns, have a last axis for the states tried."""

    @functools.cache
    def visit(node: Node, depth: int) -> Array:
        if isinstance(node, Leaf):
            return read(Use(node, depth)) if node.source else node.array[..., None]
        if isinstance(node, Apply):
            return calculate(node.name, *(visit(child, depth) for child in node.arguments))
        if isinstance(node, Reduce):
            return calculate_along(node.name, visit(node.body, depth + 1), -2)
        assert isinstance(node, Pick)
        table = visit(node.leaf, depth + len(node.indices))
        outer = [axis[..., None] for axis in grid(table.shape[: -len(node.indices) - 1])]
        picked = [visit(index, depth).astype(np.intp) for index in node.indices]
        return gather(table, [*outer, *picked, np.arange(table.shape[-1])])

    try:
        return visit(root, 0)
    finally:
        visit.cache_clear()  # The closure refers to itself, so its arrays would linger.


def _bounds(node: Node) -> tuple[Array, Array]:
    unknown = np.array(-np.inf), np.array(np.inf)
    if isinstance(node, Leaf):
        if isinstance(node.source, Variable):
            return np.array(node.source.interval[0]), np.array(node.source.interval[1])
        return unknown if node.source else (node.array, node.array)
    if is_tabulable(node):
        table, axes = tabulate(node), tuple(range(-len(node.members or []), 0))
        return table.min(axis=axes), table.max(axis=axes)
    if isinstance(node, Pick):
        low, high = (padded(end, len(node.indices)) for end in _bounds(node.leaf))
        axes = tuple(range(-len(node.indices), 0))
        return low.min(axis=axes), high.max(axis=axes)
    assert isinstance(node, Apply | Reduce)
    if node.name in COMPARISONS:
        return np.array(0.0), np.array(1.0)
    if isinstance(node, Reduce):
        ends = [np.broadcast_to(end, node.body.shape) for end in _bounds(node.body)]
        if node.name == "multiply" and (ends[0] < 0).any():
            return unknown
        return calculate_along(node.name, ends[0], -1), calculate_along(node.name, ends[1], -1)
    intervals = [_bounds(child) for child in node.arguments]
    lows, highs = zip(*intervals, strict=True)
    if OPERATIONS[node.name].is_increasing:
        return calculate(node.name, *lows), calculate(node.name, *highs)
    if node.name == "choose":
        return calculate("minimum", *lows[1:]), calculate("maximum", *highs[1:])
    if node.name == "absolute":
        return np.array(0.0), np.maximum(-lows[0], highs[0])
    if node.name == "remainder":
        return np.minimum(lows[1], 0), np.maximum(np.nextafter(highs[1], 0), 0)
    if node.name in ("multiply", "weigh"):
        return functools.reduce(functools.partial(_corners, "weigh"), intervals)
    if node.name in ("divide", "floor_divide") and (lows[1] * highs[1] > 0).all():
        return _corners(node.name, *intervals)
    return unknown


def _corners(name: str, a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
    corners = [calculate(name, *ends) for ends in itertools.product(a, b)]
    return calculate("minimum", *corners), calculate("maximum", *corners)
