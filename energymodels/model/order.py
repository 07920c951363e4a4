"""Which groups of a directed model come before which."""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

from energymodels.model.model import Model
from energymodels.numerics.checks import listing, unknown_name
from energymodels.units import Group

__all__ = ["Direction", "group_graph", "read_direction"]


class Direction(NamedTuple):
    """All the groups, parents first: inputs, then the undirected `top`, then the others."""

    order: tuple[str, ...]
    top: tuple[str, ...]


def read_direction(model: Model, order: Any, keep_top: Any) -> Direction:
    """Check the arguments of `Model.directed`, and derive what they leave open."""
    is_flag = isinstance(keep_top, bool)
    top = [] if is_flag else _names("keep_top", keep_top, model)
    if order is None:
        names = _from_the_data_up(model, top)[::-1]
    else:
        names = [name for name in _names("order", order, model) if name not in top]
        if absent := [n for n in model.groups if n not in {*names, *top, *model.inputs}]:
            raise ValueError(
                f"order lacks {listing(absent)}; expected every group but the inputs, parents first"
            )
    if keep_top is True:
        top, names = names[:2], names[2:]
    return Direction((*model.inputs, *top, *names), tuple(top))


def group_graph(model: Model) -> Any:
    """The groups' names, joined where a term reads both."""
    import networkx

    graph = networkx.Graph()
    graph.add_nodes_from(model.groups)
    for term in model.terms:
        graph.add_edges_from(itertools.combinations({g.name: g for g in term.groups}, 2))
    return graph


def _names(argument: str, groups: Any, model: Model) -> list[str]:
    if isinstance(groups, str | set | frozenset) or not isinstance(groups, Iterable):
        flag = "True, or " * (argument == "keep_top")
        raise TypeError(f"{argument} is {groups!r}; expected {flag}a list of groups or their names")
    names = [group.name if isinstance(group, Group) else group for group in groups]
    for name in names:
        if name not in model.groups:
            raise unknown_name(argument, name, model.groups)
        if names.count(name) > 1:
            raise ValueError(f"{argument} has {name!r} more than once; expected each group once")
    return [name for name in names if name not in model.inputs]


def _from_the_data_up(model: Model, top: list[str]) -> list[str]:
    """Visible groups, then hidden ones that adjoin those below: the one declared nearest first."""
    import networkx

    graph = group_graph(model)
    graph.remove_nodes_from([*top, *model.inputs])
    place = {name: index for index, name in enumerate(model.groups)}
    visible = [name for name in graph if not model.groups[name].hidden]
    depth = networkx.multi_source_dijkstra_path_length(graph, visible) if visible else {}
    below, waiting = visible[::-1], [name for name in graph if name not in visible]

    def lateness(name: str) -> tuple[bool, int, float]:
        distance = min((abs(place[name] - place[other]) for other in visible), default=0)
        return graph[name].keys().isdisjoint(below), distance, depth.get(name, 0)

    while waiting:
        below.append(min(waiting, key=lateness))
        waiting.remove(below[-1])
    return below
