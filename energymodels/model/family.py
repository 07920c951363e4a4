"""The family of a model, read from its unit-level graph."""

from typing import Any, NamedTuple

import numpy as np

from energymodels.model.layout import Layout
from energymodels.model.polynomial import Polynomial
from energymodels.numerics.arrays import Array
from energymodels.units.input import Input

__all__ = ["Family", "classify", "input_units"]


class Family(NamedTuple):
    name: str
    reason: str


def classify(polynomial: Polynomial) -> Family:
    """Inputs are no part of the graph: they only shift the weights of the other units."""
    layout, modelled = polynomial.layout, ~input_units(polynomial.layout)
    if not layout.hidden.any():
        order = polynomial.order if modelled.all() else _order(polynomial, modelled)
        if order > 2:
            return Family("markov", f"no hidden units, and cliques of {order} units")
        if (is_other := modelled & (layout.n_states != 2)).any():
            unit = layout.name_units([int(np.argmax(is_other))])
            return Family("markov", f"no hidden units, and {unit} does not have two states")
        return Family("hopfield", "no hidden units, two states each, and pairwise terms only")

    rbm = Family("rbm", "every edge joins a visible and a hidden unit")
    # The commonest case needs no search of the graph.
    if polynomial.order <= 2 and all(_cross(layout.hidden, c) for c in polynomial.cliques()):
        return rbm
    adjacency = polynomial.adjacency
    if not modelled.all():
        adjacency = adjacency.multiply(modelled).multiply(modelled[:, None]).tocsr()
        adjacency.eliminate_zeros()
    first, second = adjacency.nonzero()
    depth = _depths(adjacency, np.flatnonzero(modelled & ~layout.hidden))
    lateral = np.flatnonzero(depth[first] == depth[second])
    if lateral.size:
        units = layout.name_units([first[lateral[0]], second[lateral[0]]])
        return Family("boltzmann", f"hidden units, and an edge within one layer: {units}")
    n_layers = int(depth[np.isfinite(depth)].max(initial=0))
    if n_layers <= 1:
        return rbm
    return Family("dbm", f"{n_layers} hidden layers, with edges only between adjacent layers")


def input_units(layout: Layout) -> Array:
    """Which units are inputs."""
    return np.array([isinstance(group, Input) for group in layout.groups], bool)[layout.group_of]


def _cross(side: Array, cliques: Array) -> bool:
    """Whether each clique starts on one side and ends on the other."""
    return bool((side.take(cliques[:, 0]) != side.take(cliques[:, -1])).all())


def _order(polynomial: Polynomial, counted: Array) -> int:
    """The most distinct counted units in a clique."""
    ordered = (np.sort(np.where(counted[units], units, -1)) for units in polynomial.cliques())
    changes = (np.count_nonzero(np.diff(units, prepend=-1), axis=1) for units in ordered)
    return max(int(counts.max(initial=1)) for counts in changes)


def _depths(adjacency: Any, visible: Array) -> Array:
    """How many edges lie between each unit and the nearest visible one."""
    from scipy.sparse import csgraph

    if not visible.size:
        return np.full(adjacency.shape[0], np.inf)
    depths: Array = csgraph.dijkstra(adjacency, indices=visible, unweighted=True, min_only=True)
    return depths
