"""A polynomial with values for its coefficients, and what known units contribute to it."""

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from energymodels.model.polynomial import Polynomial
from energymodels.numerics.arrays import Array

__all__ = ["Given", "Split", "Weights", "compact"]

# A matrix is stored whole if it is this small, or if one in this many entries is set.
_SMALL, _DENSE = 2**16, 50


class Given(NamedTuple):
    """Rows of features, NaN where free, and what the known ones leave of singles and pairs.

    That is `constant`, and `fields[:, column[feature]]` on each feature that is free in any row.
    Rows may share their free units by `pins`, which hold the values that some of those have.
    """

    known: Array
    constant: Array
    fields: Array
    column: Array
    pins: Array | None = None

    def take(self, rows: Array | slice) -> "Given":
        pins = None if self.pins is None else self.pins[rows]
        return Given(self.known[rows], self.constant[rows], self.fields[rows], self.column, pins)

    def fields_on(self, features: Array) -> Array:
        return self.fields.take(self.column[features], axis=1)


class Weights:
    """log-weight = constant + linear·φ + ½ φᵀ·pairs·φ + longer products + tables."""

    def __init__(self, polynomial: Polynomial, coefficients: Array) -> None:
        self.polynomial, self.coefficients = polynomial, coefficients
        self.constant = coefficients[polynomial.spans[0]].item()
        self.linear = coefficients[polynomial.spans[1]]
        # Memory that elimination keeps from one set of free units to the next.
        self.workspace = np.zeros(0)

    @functools.cached_property
    def pairs(self) -> Any:
        """The weights of pairs of features, as a symmetric sparse matrix."""
        numbers = self.polynomial.derived(_pair_numbers)
        entries = (self.coefficients[numbers.data], numbers.indices, numbers.indptr)
        return sparse.csr_array(entries, numbers.shape)

    def block(self, rows: Array, columns: Array) -> Any:
        """Part of `pairs`, in whichever form multiplies faster."""
        if self.pairs.shape[0] ** 2 < min(max(_DENSE * self.pairs.nnz, _SMALL), 2**22):
            return compact(self._dense_pairs.take(rows, axis=0).take(columns, axis=1))
        return compact(self.pairs[rows][:, columns])

    def given(self, known: Array) -> Given:
        unknown = np.isnan(known)
        free, read = np.flatnonzero(unknown.any(axis=0)), np.flatnonzero(~unknown.all(axis=0))
        x = known.take(read, axis=1)
        if len(free) + len(read) > known.shape[1]:
            x[np.isnan(x)] = 0
        column = np.full(known.shape[1], -1)
        column[free] = np.arange(len(free))
        return Given(known, *Split(self, read, free).at(x), column)

    @functools.cached_property
    def _dense_pairs(self) -> Array:
        return np.asarray(self.pairs.toarray())


class Split:
    """The singles and pairs that involve the features `read`, and their fields on `others`."""

    def __init__(self, weights: Weights, read: Array, others: Array) -> None:
        self._constant = weights.constant
        self._own, self._others = weights.linear[read], weights.linear[others]
        self._within, self._onto = weights.block(read, read), weights.block(read, others)

    def at(self, x: Array) -> tuple[Array, Array]:
        """The log-weight of rows of the features that are read, and the fields."""
        constant = x @ self._own + self._constant
        if self._within.size:  # A sparse matrix counts its entries.
            constant += 0.5 * np.einsum("ij,ij->i", x @ self._within, x)
        fields = np.ascontiguousarray(x @ self._onto)
        fields += self._others
        return constant, fields


def compact(matrix: Any) -> Any:
    """A matrix as a dense one, unless it is large and nearly empty."""
    size = matrix.shape[0] * matrix.shape[1]
    if sparse.issparse(matrix):
        return matrix.toarray() if size < max(_DENSE * matrix.nnz, _SMALL) else matrix.tocsr()
    return matrix if size < _SMALL or size < _DENSE * np.count_nonzero(matrix) else _sparse(matrix)


def _sparse(matrix: Array) -> Any:
    return sparse.csr_array(matrix) if matrix.any() else sparse.csr_array(matrix.shape)


def _pair_numbers(polynomial: Polynomial) -> Any:
    """The number of the coefficient of each pair of features."""
    span, size = polynomial.spans[2], polynomial.layout.n_features
    entries = (np.arange(span.start, span.stop), tuple(polynomial.monomials[2].T))
    half = sparse.csr_array(entries, (size, size))
    return half + half.T
