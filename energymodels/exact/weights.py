"""A polynomial with values for its coefficients, and what known units contribute to it."""

import copy
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from energymodels.engine._matrix_kernels import MASK_BITS
from energymodels.exact._product_kernels import add_sparse_product
from energymodels.model.polynomial import Polynomial
from energymodels.numerics.arrays import Array, aligned_zeros, round_up
from energymodels.numerics.vectors import WIDTH

__all__ = ["Given", "Split", "Weights", "as_index", "compact"]

Kept = TypeVar("Kept")

# A matrix is stored whole if it is this small, or if one in this many entries is set.
_SMALL, _DENSE = 2**16, 50
# Skipping the zeros of rows of data beats BLAS below this density.
_SPARSE_ROWS = 0.25
_MOST_KEPT = 12


class Given(NamedTuple):
    """Rows of features, NaN where free, and what the known ones leave of singles and pairs.

    That is `constant`, and `fields[:, column[feature]]` on each feature that is open in any row.
    """

    known: Array
    constant: Array
    fields: Array
    column: Array

    def take(self, rows: Array | slice) -> "Given":
        return Given(self.known[rows], self.constant[rows], self.fields[rows], self.column)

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
        latest = polynomial.derived(_Latest)
        held, kept = latest.both
        self._kept = kept if held is coefficients else {}
        if not coefficients.flags.writeable:
            latest.both = coefficients, self._kept

    def kept(self, key: Hashable, build: Callable[[], Kept]) -> Kept:
        """`build()`, which later queries on the same model may share and must not change."""
        found: Kept | None = self._kept.pop(key, None)
        self._kept[key] = found = build() if found is None else found
        for oldest in list(self._kept)[:-_MOST_KEPT]:
            self._kept.pop(oldest, None)
        return found

    def detached(self) -> "Weights":
        """A copy for what is `kept` to hold, which forms no cycle and has no workspace."""
        other = copy.copy(self)
        other.polynomial, other.workspace = self.polynomial.derived(_Latest).polynomial, np.zeros(0)
        other._kept = {key: x for key, x in self._kept.copy().items() if key in ("dense", "sparse")}
        return other

    @property
    def pairs(self) -> Any:
        """The weights of pairs of features, as a symmetric sparse matrix."""
        return self.kept("sparse", self._sparse_pairs)

    @property
    def dense_pairs(self) -> Array:
        return self.kept("dense", self._dense_pairs)

    def block(self, rows: Array, columns: Array) -> Any:
        """Part of `pairs`, in whichever form multiplies faster."""
        n_pairs, size = len(self.polynomial.monomials[2]), len(self.linear)
        if not (n_pairs and len(rows) and len(columns)):
            return _zeros(len(rows), len(columns))
        if size**2 < min(max(2 * _DENSE * n_pairs, _SMALL), 2**22):
            return compact(self.dense_pairs[rows].take(columns, axis=1))
        return compact(self.pairs[rows][:, columns])

    def given(self, known: Array, is_open: Array | None = None, scored: bool = True) -> Given:
        """Features in `is_open` are left open in every row, even where they are known.

        Unless `scored`, the constants leave out pairs, which no probability depends on.
        """
        if is_open is None:
            unknown = np.isnan(known)
            is_open, is_read = np.asarray(unknown.any(axis=0)), ~np.asarray(unknown.all(axis=0))
        else:
            is_read = ~is_open
        read = as_index(*is_read.nonzero())
        x = known[:, read] if isinstance(read, slice) else known.take(read, axis=1)
        if (is_open & is_read).any():
            x = np.where(np.isnan(x), 0.0, x)
        column = np.where(is_open, is_open.cumsum() - 1, -1)
        return Given(known, *self.split(is_read, is_open).at(x, scored), column)

    def split(self, is_read: Array, is_other: Array) -> "Split":
        key = is_read.tobytes(), is_other.tobytes()
        return self.kept(key, lambda: Split(self, *is_read.nonzero(), *is_other.nonzero()))

    def _sparse_pairs(self) -> Any:
        numbers = self.polynomial.derived(_pair_numbers)
        entries = (self.coefficients[numbers.data], numbers.indices, numbers.indptr)
        return sparse.csr_array(entries, numbers.shape)

    def _dense_pairs(self) -> Array:
        pairs, (first, second) = np.zeros((len(self.linear),) * 2), self.polynomial.monomials[2].T
        pairs[first, second] = pairs[second, first] = self.coefficients[self.polynomial.spans[2]]
        return pairs


class Split:
    """The singles and pairs that involve the features `read`, and their fields on `others`."""

    def __init__(self, weights: Weights, read: Array, others: Array) -> None:
        self._constant = weights.constant
        self._own, self._others = weights.linear[read], weights.linear[others]
        self._within, self._onto = (_Product(weights.block(read, to)) for to in (read, others))

    def at(self, x: Array, scored: bool = True) -> tuple[Array, Array]:
        """The log-weight of rows of the features that are read, and the fields."""
        constant, fields = x @ self._own + self._constant, np.empty((len(x), len(self._others)))
        fields[...] = self._others
        if scored and self._within.size:
            constant += 0.5 * np.einsum("ij,ij->i", self._within(x), x[:, self._within.columns])
        if self._onto.size:
            fields[:, self._onto.columns] += self._onto(x)
        return constant, fields


class _Product:
    """x @ matrix at the `columns` that are not 0, such as those of x among x and x²."""

    def __init__(self, matrix: Any) -> None:
        self._rows = self.columns = slice(None)
        self._padded: Array | None = None
        if not sparse.issparse(matrix) and matrix.size >= _SMALL / 8:
            self._rows, self.columns = (_covering(matrix.any(axis=i).nonzero()[0]) for i in (1, 0))
            n_rows, n_columns = (used := matrix[self._rows, self.columns]).shape
            # Rows that start on cache lines are read twice as fast.
            self._padded = aligned_zeros((n_rows, round_up(n_columns, WIDTH)), np.float64)
            matrix = self._padded[:, :n_columns]
            matrix[...] = used
        self._matrix, self.size = matrix, matrix.size  # A sparse matrix counts its entries.

    def __call__(self, x: Array) -> Array:
        x = x[:, self._rows]
        some = x[:: 1 + len(x) // 8]
        if self._padded is None or np.count_nonzero(some) > _SPARSE_ROWS * some.size:
            return np.asarray(np.ascontiguousarray(x, np.float64) @ self._matrix)
        padded = np.empty((len(x), round_up(x.shape[1], MASK_BITS)))
        padded[:, : x.shape[1]] = x
        totals = aligned_zeros((len(x), self._padded.shape[1]), np.float64)
        add_sparse_product(
            totals, padded, self._padded, np.empty(padded.size // MASK_BITS, np.int64)
        )
        return totals[:, : self._matrix.shape[1]]


def as_index(numbers: Array) -> Array | slice:
    """Evenly rising numbers as a slice, which NumPy reads and writes several times faster."""
    steps = numbers[1:] - numbers[:-1]
    if not len(steps) or steps[0] <= 0 or (steps != steps[0]).any():
        return numbers
    return slice(numbers[0], numbers[-1] + 1, steps[0])


def compact(matrix: Any) -> Any:
    """A matrix as a dense one, unless it is large and nearly empty."""
    size = matrix.shape[0] * matrix.shape[1]
    if sparse.issparse(matrix):
        return matrix.toarray() if size < max(_DENSE * matrix.nnz, _SMALL) else matrix.tocsr()
    if size < _SMALL or size < _DENSE * (count := np.count_nonzero(matrix)):
        return matrix
    return sparse.csr_array(matrix if count else matrix.shape)


class _Latest:
    """The coefficients that were last asked about, and what was built from them."""

    def __init__(self, polynomial: Polynomial) -> None:
        self.polynomial = polynomial
        self.both: tuple[Array | None, dict[Hashable, Any]] = None, {}


def _zeros(*shape: int) -> Any:
    return np.zeros(shape) if shape[0] * shape[1] < _SMALL else sparse.csr_array(shape)


def _covering(numbers: Array) -> slice:
    """The shortest slice that has these rising numbers."""
    if not len(numbers):
        return slice(0, 0, 1)
    return slice(numbers[0], numbers[-1] + 1, np.gcd.reduce(numbers - numbers[0]) or 1)


def _pair_numbers(polynomial: Polynomial) -> Any:
    """The number of the coefficient of each pair of features."""
    span, size = polynomial.spans[2], polynomial.layout.n_features
    entries = (np.arange(span.start, span.stop), tuple(polynomial.monomials[2].T))
    half = sparse.csr_array(entries, (size, size))
    return half + half.T
