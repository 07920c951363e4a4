"""A single chain's edges as vectors, where the graph is regular, as a lattice is.

A band holds edges into one vector of units whose sources also lie within one vector, lane for lane.
"""

from typing import NamedTuple

import numpy as np

from energymodels.engine._band_kernels import Bands, assign_bands
from energymodels.engine._field_kernels import Graph
from energymodels.numerics.arrays import Array, aligned_zeros, offsets
from energymodels.numerics.vectors import WIDTH

__all__ = ["NO_BANDS", "Banding", "find_bands"]

NO_BANDS = Bands(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.float32))


class Banding(NamedTuple):
    starts: Array
    sources: Array
    # Each edge's place among the bands' weights, or −1.
    cells: Array
    # The processor cycles that they take off a sweep.
    saving: float

    def bind(self, edge_weights: Array) -> Bands:
        weights = aligned_zeros(WIDTH * len(self.sources) + 1)
        weights[self.cells] = edge_weights
        return Bands(self.starts, self.sources, weights)


def find_bands(graph: Graph, joins_last: Array) -> Banding | None:
    """Serial and joined stages get none, since their vectors may start anywhere."""
    stages, is_joined = graph.stages, joins_last | np.append(joins_last[1:], False)
    stages = stages[(stages[:, 5] < 0) & ~is_joined & (stages[:, 1] > WIDTH // 2)]
    n_edges = len(graph.edge_sources)
    if not (len(stages) and n_edges):
        return None
    counts, latest = np.zeros((2, len(graph.edge_starts) - 1), np.int64)
    sources, cells = np.empty(n_edges, np.int64), np.full(n_edges, -1)
    assign_bands(graph.edge_starts, graph.edge_sources, stages, counts, sources, cells, latest)
    starts = offsets(counts)
    saving = 2.0 * np.count_nonzero(cells >= 0) - 4 * starts[-1]
    return Banding(starts, sources[: starts[-1]].copy(), cells, saving) if starts[-1] else None
