"""A model as a networkx graph."""

import itertools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import networkx
import numpy as np

from energymodels.numerics.arrays import Array, offsets
from energymodels.units import Group

if TYPE_CHECKING:
    from energymodels.model.model import Model

__all__ = ["to_networkx"]


def to_networkx(model: "Model") -> networkx.Graph:
    """One node for each unit and one edge for each pair that interacts.

    A node is its unit's label, or else (group name, *index). It has the attributes `group`, `kind`,
    `hidden` and `bias`, and its kind's options and `scale`, if any. `weight` is the total coupling
    of an edge; between categorical units it is an array whose axes follow the order of the nodes.
    If there are cliques that weights cannot express, `graph.graph["cliques"]` lists them.
    """
    polynomial, layout, nodes = model.polynomial, model.layout, _nodes(model)
    graph = networkx.Graph(constant=0.0 - float(model.coefficients[polynomial.spans[0]][0]))
    _add_nodes(graph, nodes, model)

    pairs, weights = polynomial.monomials[2], model.coefficients[polynomial.spans[2]]
    units = layout.unit_of[pairs]
    slots = pairs - layout.first_feature[units]
    has_states = np.array([bool(g.state_shape) for g in layout.groups], bool)[layout.group_of]
    # No weight multiplies a real unit's square, or a count's indicators.
    squared = ((slots > 0) & ~has_states[units]).any(axis=1)
    tabular = has_states[units].any(axis=1) & ~squared
    plain = ~(squared | tabular)
    ends = (map(nodes.__getitem__, end.tolist()) for end in units[plain].T)
    graph.add_weighted_edges_from(zip(*ends, weights[plain].tolist(), strict=True))
    _add_weight_arrays(graph, nodes, model, units[tabular], slots[tabular], weights[tabular])

    _, *higher = polynomial.cliques()
    cliques = {
        tuple(nodes[unit] for unit in dict.fromkeys(clique)): None
        for block in (_reweighted(model), units[squared], *higher)
        for clique in block.tolist()
    }
    if cliques:
        graph.graph["cliques"] = list(cliques)
    for clique in cliques:
        graph.add_edges_from(itertools.combinations(clique, 2))
    return graph


def _add_nodes(graph: networkx.Graph, nodes: list[Any], model: "Model") -> None:
    for group, fields in model.layout.by_group(model.coefficients[model.polynomial.spans[1]]):
        fields = fields.reshape(group.size, group.width)
        members = nodes[model.layout.units[group.name]]
        biases = fields.copy() if group.state_shape else fields[:, 0].tolist()
        shared = {"group": group.name, "kind": group.kind, "hidden": group.hidden} | group.options()
        graph.add_nodes_from(
            (node, shared | {"bias": bias}) for node, bias in zip(members, biases, strict=True)
        )
        if group.levels is not None:
            continue
        scales = np.full(group.size, np.inf)
        if "scale" in group.params:
            scale = model.parameters[model.parameter_names(group)["scale"]]
            scales = np.broadcast_to(scale, group.shape).ravel()
        for node, sigma, square in zip(members, scales.tolist(), fields[:, 1], strict=True):
            if "scale" in group.params:
                graph.nodes[node]["scale"] = sigma
            if not np.isclose(square, -0.5 / sigma**2, rtol=1e-12, atol=0):
                graph.add_edge(node, node, weight=float(square + 0.5 / sigma**2))


def _reweighted(model: "Model") -> Array:
    """As cliques, the numeric finite units whose single states have weights from terms."""
    layout, found = model.layout, [np.zeros(0, np.intp)]
    for group, fields in layout.by_group(model.coefficients[model.polynomial.spans[1]]):
        if group.first_indicator:
            differs = (fields != group.base_field())[..., group.first_indicator :].any(axis=-1)
            found.append(layout.units[group.name].start + np.flatnonzero(differs))
    return np.concatenate(found)[:, None]


def _add_weight_arrays(
    graph: networkx.Graph,
    nodes: list[Any],
    model: "Model",
    units: Array,
    slots: Array,
    weights: Array,
) -> None:
    """Edges with a categorical end, from one weight for each pair of units and their states."""
    layout = model.layout
    keys = units[:, 0].astype(np.int64) * layout.n_units + units[:, 1]
    pairs, which = np.unique(keys, return_inverse=True)
    ends = np.divmod(pairs, layout.n_units)
    sizes = np.array([math.prod(group.state_shape) for group in layout.groups])[layout.group_of]
    starts = offsets(sizes[ends[0]] * sizes[ends[1]])
    cells = np.zeros(starts[-1])
    cells[starts[which] + slots[:, 0] * sizes[units[:, 1]] + slots[:, 1]] = weights
    for i, j, weight in zip(*ends, np.split(cells, starts[1:-1]), strict=False):
        first, second = (layout.groups[layout.group_of[unit]].state_shape for unit in (i, j))
        graph.add_edge(nodes[i], nodes[j], weight=weight.reshape(first + second))


def _nodes(model: "Model") -> list[Any]:
    groups = model.groups.values()

    def places(group: Group) -> Iterator[Any]:
        return itertools.product([group.name], *map(range, group.shape))

    nodes = [node for group in groups for node in group.labels or places(group)]
    return nodes if len(set(nodes)) == len(nodes) else [n for g in groups for n in places(g)]
