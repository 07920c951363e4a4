"""A networkx graph as a model."""

import itertools
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from energymodels.model.layout import Layout
from energymodels.model.model import Model
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import as_floats, unknown_name
from energymodels.registry import UNITS
from energymodels.terms import Coupling, Product, Table, Term
from energymodels.units import Group

if TYPE_CHECKING:
    import networkx

__all__ = ["from_networkx"]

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
    if "directed_order" in graph.graph:
        raise ValueError(
            "graph is that of a directed model, and its weights alone give another distribution; "
            "read model.undirected().graph() and call .directed(), or use em.save and em.load"
        )
    groups = _groups(graph)
    # One flat list, since a tuple for each edge would keep the garbage collector busy.
    edges = list(itertools.chain.from_iterable(graph.edges(data="weight", default=default_weight)))
    weights = np.fromiter(edges[2::3], object)
    is_unweighted = np.fromiter(map(operator.is_, weights, itertools.repeat(None)), bool)
    if is_unweighted.any() and not is_unweighted.all():
        u, v = edges[3 * int(is_unweighted.argmax()) :][:2]
        raise ValueError(
            f"the edge {(u, v)!r} has no weight, though others do; "
            "give it one, or pass default_weight="
        )
    terms = [
        _term(a, b, ends, None if is_unweighted.any() else weights[rows], turned)
        for a, b, ends, rows, turned in _between_groups(graph, groups, edges[::3] + edges[1::3])
    ]
    return Model(*groups, *terms, constant=graph.graph.get("constant", 0.0))


def _between_groups(
    graph: "networkx.Graph", groups: list[Group], nodes: list[Any]
) -> Iterator[tuple[Group, Group, Array, Array, Array]]:
    """For each pair of groups: its edges' units, their numbers, and which were turned around.

    `nodes` holds the first ends of all edges, and then their second ends.
    """
    layout = Layout(groups)
    labels = itertools.chain.from_iterable(group.labels or () for group in groups)
    number_of = dict(zip(labels, itertools.count()))
    ends = np.fromiter(map(number_of.__getitem__, nodes), np.intp, len(nodes)).reshape(2, -1)
    if not graph.is_directed():  # A matrix of weights then follows the order of the nodes.
        first, second = np.argsort(np.fromiter(map(number_of.__getitem__, graph), np.intp))[ends]
        ends = np.where(first > second, ends[::-1], ends)
    turned = np.greater(*layout.group_of[ends])
    ends = np.where(turned, ends[::-1], ends)
    pairs = np.array([len(groups), 1]) @ layout.group_of[ends]
    for first in np.sort(np.unique(pairs, return_index=True)[1]):
        a, b = (groups[index] for index in divmod(pairs[first], len(groups)))
        rows = np.flatnonzero(pairs == pairs[first])
        starts = [[layout.units[group.name].start] for group in (a, b)]
        yield a, b, ends[:, rows] - starts, rows, turned[rows]


def _groups(graph: "networkx.Graph") -> list[Group]:
    members: dict[_Description, list[Any]] = {}
    spin = _describe(None, {})
    for node, attributes in graph.nodes(data=True):
        is_spin = attributes.keys().isdisjoint(("kind", "states", "hidden"))
        members.setdefault(spin if is_spin else _describe(node, attributes), []).append(node)
    members = members or {spin: []}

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
    own, default = list(map(attributes.__getitem__, nodes)), group.default(role)
    if not any(role in entry for entry in own):
        return None
    values = [entry.get(role, default) for entry in own]
    return _stack(f"the {role} of the nodes in {group.name!r}", values, group.state_shape)


def _stack(name: str, values: Sequence[Any], shape: tuple[int, ...]) -> Any:
    if not shape:
        are_plain = set(map(type, values)) <= {int, float, np.float64}
        if are_plain or not any(map(np.ndim, values)):
            return as_floats(name, values)
    elif all(np.shape(value) in ((), shape) for value in values):
        return as_floats(name, [np.broadcast_to(value, shape) for value in values])
    raise ValueError(f"{name} must each be a number" + f" or have shape {shape}" * bool(shape))


def _term(a: Group, b: Group, units: Array, weights: Array | None, turned: Array) -> Term:
    ends, shape, weight = (a[units[0]], b[units[1]]), a.state_shape + b.state_shape, None
    name = f"the weights of the edges between {a.name!r} and {b.name!r}"
    if weights is not None:
        if shape and not all(map(np.ndim, weights)):
            raise ValueError(
                f"{name} must have shape {shape}, since a categorical unit has no value to "
                "multiply; for agreement between equal states, use weight * np.eye(n_states)"
            )
        for edge in np.flatnonzero(turned) if shape else ():
            weights[edge] = np.transpose(weights[edge])
        weight = _stack(name, weights.tolist(), shape)
    if not shape:
        return Product(*ends, weight=weight)
    if a is b and np.array_equal(*units):  # Only self-loops, which Coupling(a, a) would leave out.
        return Table(*ends, energy=None if weight is None else -weight)
    # The diagonal of the mask pairs the two ends of each edge.
    return Coupling(*ends, weight, mask=sparse.eye_array(len(turned), dtype=bool))
