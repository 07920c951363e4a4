"""The graph of the units that a query leaves free."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from energymodels.exact import _graph_kernels as kernels
from energymodels.model.polynomial import Polynomial
from energymodels.numerics.arrays import Array

__all__ = ["Graph"]


class Graph(NamedTuple):
    """Vertex i is the model's unit `units[i]`; its neighbours are ends[starts[i]:starts[i + 1]]."""

    units: Array
    n_states: Array
    starts: Array
    ends: Array

    @classmethod
    def of(cls, polynomial: Polynomial, extra: Any = None) -> "Graph":
        """All the units, with the edges in a symmetric sparse matrix added to their own."""
        layout, adjacency = polynomial.layout, polynomial.adjacency
        if extra is not None:
            adjacency = sparse.triu(extra, 1, "csr") + adjacency
            adjacency = adjacency + adjacency.T
        starts, ends = adjacency.indptr.astype(np.int64), np.asarray(adjacency.indices, np.int32)
        return cls(np.arange(layout.n_units), layout.n_states, starts, ends)

    @property
    def size(self) -> int:
        return len(self.units)

    @property
    def degrees(self) -> Array:
        degrees: Array = self.starts[1:] - self.starts[:-1]
        return degrees

    def matrix(self) -> Any:
        edges = (np.ones(len(self.ends), bool), self.ends, self.starts)
        return sparse.csr_array(edges, (self.size, self.size))

    def among(self, kept: Array) -> "Graph":
        """The subgraph of the vertices where `kept` is true."""
        (vertices,) = kept.nonzero()
        if len(vertices) == self.size:
            return self
        number = np.full(self.size, -1, np.int32)
        number[vertices] = np.arange(len(vertices))
        starts, ends = np.zeros(len(vertices) + 1, np.int64), np.empty_like(self.ends)
        kernels.induce(self.starts, self.ends, number, starts, ends)
        return Graph(self.units[vertices], self.n_states[vertices], starts, ends[: starts[-1]])

    def independent_set(self, candidates: Array) -> Array:
        """Which vertices are chosen, when each candidate in turn is unless a neighbour was."""
        chosen = np.zeros(self.size, bool)
        kernels.choose_independent(self.starts, self.ends, candidates, chosen)
        return chosen

    def breadth_first(self, roots: Array, count: int) -> Array:
        """The first vertices visited. `roots` orders all of them, as places to start from."""
        visits, seen = np.empty(count, np.int64), np.zeros(self.size, bool)
        kernels.breadth_first(self.starts, self.ends, np.ascontiguousarray(roots), seen, visits)
        return visits
