"""A directed model as a networkx graph."""

from typing import TYPE_CHECKING, Any

import networkx
import numpy as np

if TYPE_CHECKING:
    from energymodels.model.directed import Directed

__all__ = ["to_digraph"]


def to_digraph(model: "Directed") -> Any:
    """The undirected graph's nodes and weights, with an edge from each parent to its child.

    An edge of the undirected top runs both ways.
    """
    graph = model.undirected().graph()
    number = {node: index for index, node in enumerate(graph)}
    rank = {node: (model.order.index(name), number[node]) for node, name in graph.nodes("group")}
    digraph = networkx.DiGraph(**graph.graph, directed_order=model.order)
    digraph.add_nodes_from(graph.nodes(data=True))

    def join(parent: Any, child: Any, **attributes: Any) -> None:
        digraph.add_edge(parent, child, **attributes)
        if graph.nodes[parent]["group"] in model.top and graph.nodes[child]["group"] in model.top:
            digraph.add_edge(child, parent, **attributes)

    for first, second, attributes in graph.edges(data=True):
        if "weight" in attributes:
            join(*sorted((first, second), key=rank.__getitem__), **attributes)
    for clique in graph.graph.get("cliques", ()):
        *parents, child = sorted(clique, key=rank.__getitem__)
        for parent in parents:
            join(parent, child)
    for parent, child, attributes in digraph.edges(data=True):
        if np.ndim(attributes.get("weight")) == 2 and number[parent] > number[child]:
            attributes["weight"] = attributes["weight"].T  # The parent's states come first.
    return digraph
