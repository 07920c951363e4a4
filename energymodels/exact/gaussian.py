"""Factorised precision matrices of jointly Gaussian units. Vectors are the rows of a matrix."""

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from energymodels.exact import _gaussian_kernels as kernels
from energymodels.exact.graph import Graph
from energymodels.numerics.arrays import Array, offsets, slices

__all__ = ["DensePrecision", "Factoring", "SparsePrecision", "plan_factoring"]

# A covariance matrix loses digits as the square of the variance inflation, and its root as that.
_MOST_INFLATION = 100


class Factoring(NamedTuple):
    is_sparse: bool
    seconds: float
    n_bytes: float


def plan_factoring(graph: Graph, may_be_sparse: bool) -> Factoring:
    """The cost of one factorisation. A sparse one's is bounded by that under a simple order."""
    size = graph.size
    dense = Factoring(False, 1e-10 * size**3 + 2e-8 * size**2, 32.0 * size**2)
    if size <= 300 or not may_be_sparse:
        return dense
    from scipy.sparse import csgraph

    # In breadth-first order, backwards, a row fills in no further than its first entry.
    visits = graph.breadth_first(np.argsort(graph.degrees, kind="stable"), size)
    rank = np.empty(size, np.int32)
    rank[visits] = np.arange(size)
    widths = np.maximum(np.maximum.reduceat(rank[graph.ends], graph.starts[:-1]) - rank, 0.0)
    # Leaves and chains go with no cost, which leaves at most two units for each cycle.
    n_parts = csgraph.connected_components(graph.matrix(), return_labels=False)
    core = 2 * (len(graph.ends) / 2 - size + n_parts)
    n_products = min(float(widths @ widths), core**3 / 3)
    # Minimum degree, the order that is used, does far better than this bound on memory.
    n_entries = min(float(widths.sum()), core**2 / 2, 50.0 * size + 10 * n_products ** (2 / 3))
    seconds = 1e-10 * n_products + 2e-6 * size + 1e-7 * len(graph.ends)
    return min(
        dense, Factoring(True, seconds, 40 * n_entries + 500 * size), key=lambda f: f.seconds
    )


class DensePrecision:
    """One matrix for all the rows, or one for each."""

    def __init__(self, matrices: Array) -> None:
        # Triangular, with the covariance R·Rᵀ.
        self._root = np.linalg.inv(np.linalg.cholesky(matrices)).mT
        self.log_determinant = -2 * np.log(np.diagonal(self._root, axis1=1, axis2=2)).sum(axis=1)
        self._diagonal = np.diagonal(matrices, axis1=1, axis2=2)

    def solve(self, vectors: Array) -> Array:
        if len(vectors) >= 32 * len(self._root) and self._inflation <= _MOST_INFLATION:
            return _times(self._covariance, np.ascontiguousarray(vectors))
        return self.correlate(_times(self._root.mT, vectors))

    def correlate(self, noise: Array) -> Array:
        """Turn standard normal vectors into ones with this precision."""
        return _times(self._root, noise)

    def covariances(self, first: Array, second: Array) -> Array:
        return np.asarray(self._covariance[:, first, second])

    @functools.cached_property
    def _covariance(self) -> Array:
        return np.asarray(self._root @ self._root.mT)

    @functools.cached_property
    def _inflation(self) -> float:
        """The most that a unit's variance exceeds its variance given the others by, as a factor."""
        return float((self._diagonal * np.square(self._root).sum(axis=2)).max(initial=1))


class SparsePrecision:
    """One sparse matrix. Its stored entries, zeros included, are where covariances can be read."""

    def __init__(self, matrix: Any) -> None:
        from scipy.sparse import linalg

        self._matrix = sparse.csc_array(matrix)
        # With no pivoting, L·U is L·D·Lᵀ in the order `perm_c`.
        self._factors = linalg.splu(
            self._matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )
        self._place = self._factors.perm_c.astype(np.int64)
        self._diagonal = self._factors.U.diagonal()
        self.log_determinant = np.log(self._diagonal).sum(keepdims=True)

    def solve(self, vectors: Array) -> Array:
        return np.asarray(self._factors.solve(vectors.T).T)

    def correlate(self, noise: Array) -> Array:
        vectors = np.divide(noise.T, np.sqrt(self._diagonal)[:, None], order="C")
        kernels.solve_transposed(self._below.indptr, self._below.indices, self._below.data, vectors)
        return np.asarray(vectors[self._place].T)

    def covariances(self, first: Array, second: Array) -> Array:
        keys, below, diagonal = self._inverse
        first, second = self._place[first], self._place[second]
        found, apart = diagonal[first], first != second
        found[apart] = below[keys.searchsorted(self._keys(first[apart], second[apart]))]
        return found[None]

    def _keys(self, first: Array, second: Array) -> Array:
        return np.asarray(np.minimum(first, second) * len(self._place) + np.maximum(first, second))

    @functools.cached_property
    def _below(self) -> Any:
        """L without its diagonal."""
        factor = sparse.tril(self._factors.L, -1, "csc")
        factor.eliminate_zeros()
        return factor

    @functools.cached_property
    def _inverse(self) -> tuple[Array, Array, Array]:
        """The keys of the entries below the diagonal, the inverse there, and its diagonal."""
        size, entries = len(self._place), self._matrix.tocoo()
        ends = tuple(self._place[end] for end in entries.coords)
        pattern = sparse.csr_array((np.ones(entries.nnz, bool), ends), (size, size))
        # The factor's own pattern will not do, since it leaves out entries that happen to be 0.
        counts, parent, mark = np.zeros((3, size), np.int64)
        trace = functools.partial(
            kernels.trace_factor, pattern.indptr, pattern.indices, parent, mark
        )
        trace(counts, np.empty(0, np.uint32))
        starts = offsets(counts)
        rows = np.empty(starts[-1], np.uint32)
        trace(starts.copy(), rows)
        keys = np.repeat(np.arange(size) * size, counts) + rows

        factor = self._below.tocoo()
        below, diagonal, scratch = np.zeros(len(rows)), self._diagonal.copy(), np.zeros((2, size))
        below[keys.searchsorted(self._keys(*np.array(factor.coords, np.int64)))] = factor.data
        for part in reversed([*slices(size, 1024)]):
            kernels.invert_selected(starts, rows, below, diagonal, scratch, part.start, part.stop)
        return keys, below, diagonal


def _times(matrices: Array, vectors: Array) -> Array:
    if len(matrices) == 1:
        return np.asarray(vectors @ matrices[0].T)
    return np.asarray((matrices @ vectors[..., None])[..., 0])
