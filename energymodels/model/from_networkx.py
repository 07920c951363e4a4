"""A networkx graph as a model."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from energymodels.model.model import Model
from energymodels.numerics.checks import as_floats, unknown_name
from energymodels.registry import UNITS
from energymodels.terms import Coupling, Product, Table, Term
from energymodels.units import Group

if TYPE_CHECKING:
    import networkx

__all__ = ["from_networkx"]

# Two ends and a weight.
_Edge = tuple[Any, Any, Any]
# What the nodes of one group share: its name, and their kind, options and `hidden`.
_Description = tuple[str, str, Any, bool]


def from_networkx(graph: "networkx.Graph", *, default_weight: float | None = None) -> Model:
    """E = −Σ biasᵢ·xᵢ − Σ weightᵢⱼ·xᵢ·xⱼ, from node and edge attributes.

    Nodes become the spins "s" in node order, and keep their labels. The attributes `kind`
    (such as "binary" or "count"), its options (`states`, `most`) and `hidden` form further groups,
    named by the kind's first letter, with "_hidden" added; a node that has a `kind` may also name
    its own `group`. Every edge counts once, so parallel and opposite edges add. If no edge has a
    weight and there is no `default_weight`, the weights are unset: zero, until `fit` starts them.

    >>> import networkx
    >>> graph = networkx.Graph([("a", "b", {"weight": 0.5})])
    >>> float(from_networkx(graph).energy({"a": 1, "b": -1}))
    0.5
    """
    if not hasattr(graph, "is_multigraph"):
        raise TypeError(f"graph is a {type(graph).__name__}; expected a networkx graph")
    if graph.graph.get("cliques"):
        raise ValueError(
            f"graph lists the clique {graph.graph['cliques'][0]!r}, whose energy edge weights "
            "cannot hold; use em.save and em.load to copy such a model"
        )
    groups = _groups(graph)
    edges = list(graph.edges(data="weight", default=default_weight))
    unweighted = [(u, v) for u, v, weight in edges if weight is None]
    if 0 < len(unweighted) < len(edges):
        raise ValueError(
            f"the edge {unweighted[0]!r} has no weight, though others do; "
            "give it one, or pass default_weight="
        )
    terms = [
        _term(groups[a], groups[b], listed, weighted=not unweighted)
        for (a, b), listed in _between_groups(graph, groups, edges).items()
    ]
    return Model(*groups, *terms, constant=graph.graph.get("constant", 0.0))


def _between_groups(
    graph: "networkx.Graph", groups: list[Group], edges: list[_Edge]
) -> dict[tuple[int, int], list[_Edge]]:
    """The edges between each pair of groups, with their ends as numbers of units."""
    places = {
        node: (index, unit)
        for index, group in enumerate(groups)
        for unit, node in enumerate(group.labels or ())
    }
    ranks, is_directed = {node: rank for rank, node in enumerate(graph)}, graph.is_directed()
    between: defaultdict[tuple[int, int], list[_Edge]] = defaultdict(list)
    for u, v, weight in edges:
        # A matrix of weights follows the edge's direction, or else the order of the nodes.
        if not is_directed and ranks[u] > ranks[v]:
            u, v = v, u
        (a, i), (b, j) = places[u], places[v]
        if a <= b:
            between[a, b].append((i, j, weight))
        else:
            between[b, a].append((j, i, np.transpose(weight) if groups[a].state_shape else weight))
    return between


def _groups(graph: "networkx.Graph") -> list[Group]:
    members: dict[_Description, list[Any]] = {}
    for node, attributes in graph.nodes(data=True):
        members.setdefault(_describe(node, attributes), []).append(node)
    members = members or {_describe(None, {}): []}

    groups: dict[str, Group] = {}
    for (stem, kind, shared, hidden), nodes in members.items():
        numbered = itertools.chain([stem], (f"{stem}{n}" for n in itertools.count(2)))
        name = next(name for name in numbered if name not in groups)
        options: dict[str, Any] = dict(shared)
        blank = UNITS[kind](name, len(nodes), hidden, **options)
        options |= {role: _node_values(graph.nodes, nodes, blank, role) for role in blank.params}
        groups[name] = UNITS[kind](name, len(nodes), hidden, labels=nodes, **options)
    return list(groups.values())


def _describe(node: Any, attributes: Mapping[str, Any]) -> _Description:
    states, hidden = attributes.get("states"), attributes.get("hidden", False)
    kind = attributes.get("kind", "spin" if states is None else "categorical")
    if not isinstance(kind, str) or kind not in UNITS:
        raise unknown_name(f"the kind of node {node!r}", kind, UNITS)
    is_misplaced = kind != "input" and (kind == "categorical") == (states is None)
    if is_misplaced or isinstance(states, set | frozenset):
        raise ValueError(
            f"node {node!r} has kind={kind!r} and states={states!r}; "
            "categorical nodes need a count or a list of states, and others have none"
        )
    if hidden not in (False, True):
        raise TypeError(f"hidden of node {node!r} is {hidden!r}; expected True or False")
    name = kind[0] + "_hidden" * bool(hidden)
    # Graphs from elsewhere often use "group" for communities, and those must not split the spins.
    if "kind" in attributes:
        name = str(attributes.get("group", name))
    options = tuple(
        (key, tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else value)
        for key in dict.fromkeys(["states", *UNITS[kind].option_names])
        if (value := attributes.get(key)) is not None
    )
    return name, kind, options, bool(hidden)


def _node_values(attributes: Mapping[Any, Any], nodes: list[Any], group: Group, role: str) -> Any:
    if not any(role in attributes[node] for node in nodes):
        return None
    values = [attributes[node].get(role, group.default(role)) for node in nodes]
    return _stack(f"the {role} of the nodes in {group.name!r}", values, group.state_shape)


def _stack(name: str, values: Sequence[Any], shape: tuple[int, ...]) -> Any:
    if not shape:
        if all(isinstance(value, float) or np.ndim(value) == 0 for value in values):
            return as_floats(name, values)
    elif all(np.shape(value) in ((), shape) for value in values):
        return as_floats(name, [np.broadcast_to(value, shape) for value in values])
    raise ValueError(f"{name} must each be a number" + f" or have shape {shape}" * bool(shape))


def _term(a: Group, b: Group, edges: list[_Edge], weighted: bool) -> Term:
    first, second, weights = zip(*edges, strict=True)
    ends, shape = (a[np.array(first)], b[np.array(second)]), a.state_shape + b.state_shape
    name = f"the weights of the edges between {a.name!r} and {b.name!r}"
    if shape and weighted and any(np.ndim(weight) == 0 for weight in weights):
        raise ValueError(
            f"{name} must have shape {shape}, since a categorical unit has no value to multiply; "
            "for agreement between equal states, use weight * np.eye(n_states)"
        )
    weight = _stack(name, weights, shape) if weighted else None
    if not shape:
        return Product(*ends, weight=weight)
    if a is b and first == second:  # Only self-loops, which Coupling(a, a) would leave out.
        return Table(*ends, energy=None if weight is None else -weight)
    # The diagonal of the mask pairs the two ends of each edge.
    return Coupling(*ends, weight, mask=sparse.eye_array(len(edges), dtype=bool))
