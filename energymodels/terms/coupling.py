"""Weights between every pair of units from two selections."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse

from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import as_floats
from energymodels.parameters import Fixed, Labels, Param, as_param, entry_numbers, in_order
from energymodels.terms.term import Monomials, Term
from energymodels.units.group import Group, Selection

__all__ = ["Coupling"]


class Coupling(Term):
    """E = −aᵀWb = −Σᵢⱼ Wᵢⱼ aᵢ bⱼ.

    W has shape (a.size, b.size), then an axis for the states of `a`, and one for those of `b`, if
    they are categorical. `Coupling(a, a)` counts each pair once: E = −Σ_{i<j} Wᵢⱼ aᵢ aⱼ. Its W must
    be symmetric, and the diagonal is not read.

    `mask` says which pairs are joined. With a SciPy sparse mask, or a sparse `weight`, only the
    edges are stored: W has one row for each, in the mask's row-major order (i < j for `a` with
    itself).

    >>> from energymodels import Binary
    >>> v = Binary("v", 4)
    >>> Coupling(v, v), Coupling(v, Binary("h", 3, hidden=True))
    (Coupling(v, v; 6 cliques), Coupling(v, h; 12 cliques))
    """

    kind = "coupling"

    def __init__(
        self, a: Group | Selection, b: Group | Selection, weight: Any = None, mask: Any = None
    ) -> None:
        super().__init__((a, b))
        first, second = (selection.units.ravel() for selection in self.selections)
        self.symmetric = _same_units(*self.selections)
        self._sizes = (first.size, second.size)
        labels = self.axis_labels()
        weight, mask = in_order("weight", weight, *labels), in_order("mask", mask, *labels[:2])
        # The row and column of each stored edge; None if W is a whole matrix.
        self._edges: Array | None = None
        if mask is None and sparse.issparse(weight):
            mask = weight != 0
        if sparse.issparse(mask):
            self._edges = self._edges_of(mask)
            self._set_members([first[self._edges[0]], second[self._edges[1]]])
            weight, meaning = self._weights_at_edges(weight), "one for each edge of the mask"
        else:
            self._set_members([first[:, None], second[None, :]])
            self.kept = self._pairs_in(mask)
            weight = weight.toarray() if sparse.issparse(weight) else weight
            meaning = f"a row for each unit of {self.groups[0].name!r}"
        meaning += " and then the axes of states" if self.event_shape else ""
        shape, event_ndim = self.param_shape("weight"), len(self.event_shape)
        self.params = {"weight": as_param("weight", weight, shape, meaning, event_ndim)}

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self.groups[0].state_shape + self.groups[1].state_shape

    @property
    def working_size(self) -> int:
        if self._is_gathered:
            return 3 * math.prod(self.shape)
        counts = (units.size for units in self.members)
        return sum(count * group.width for count, group in zip(counts, self.groups, strict=True))

    def axis_labels(self) -> list[Labels]:
        states = (group.state_labels for group in self.groups if group.state_shape)
        return [*(selection.labels for selection in self.selections), *states]

    def reading(self, role: str, value: Array) -> str:
        mirrors = self._is_symmetric_matrix and value.size > 1
        return "a symmetric matrix" if mirrors else super().reading(role, value)

    def check(self, role: str, name: str, value: Array) -> None:
        super().check(role, name, value)
        if self._is_symmetric_matrix:
            weight = self._with_all_axes(value)
            if not _alike(weight, self._swap(weight)):
                raise self._asymmetry(name)

    def mirrored(self, value: Array) -> Array:
        return value.ravel()[self._upper_entries(value)] if self._is_symmetric_matrix else value

    def arrays(self) -> dict[str, Array]:
        return super().arrays() | ({} if self._edges is None else {"edges": self._edges})

    @classmethod
    def restore(
        cls, selections: Sequence[Selection], params: Mapping[str, Param], arrays: Mapping[str, Any]
    ) -> Self:
        a, b = selections
        mask = None
        if "edges" in arrays:
            rows, columns = arrays["edges"]
            mask = sparse.coo_array((np.ones(len(rows), bool), (rows, columns)), (a.size, b.size))
        elif _same_units(a, b) and arrays["kept"].shape != (a.size, b.size):
            # Checked first, so that a small file cannot make us build a large triangle.
            raise ValueError(f"the coupling of {a.group.name!r} with itself lacks its pairs")
        return cls(a, b, params["weight"], mask)._restored(arrays)

    def energy(self, values: Sequence[Array], params: Mapping[str, Array]) -> Array:
        weight = np.broadcast_to(params["weight"], self.param_shape("weight"))
        if self._is_gathered:
            return self._gathered_energy(values, weight)
        widths = [math.prod(group.state_shape) for group in self.groups]
        weight = weight.reshape(*self.shape, *widths)
        if self.kept is not None:
            weight = weight * self.kept[..., None, None]
        a, b = (
            group.statistics(x[:, units.ravel()])[..., :width]
            for group, x, units, width in zip(
                self.groups, values, self.members, widths, strict=True
            )
        )
        return np.asarray(-np.einsum("nul,nul->n", np.tensordot(a, weight, ((1, 2), (0, 2))), b))

    def expand(self, params: Mapping[str, Array]) -> Iterator[Monomials]:
        value = params["weight"]
        slots = [group.slots("bias") for group in self.groups]
        widths = (len(slots[0]), len(slots[1]))
        symmetric = self._is_symmetric_matrix
        entries = self._upper_entries(value) if symmetric else entry_numbers(value, value.shape)
        entries = np.broadcast_to(entries, self.param_shape("weight")).reshape(self.shape + widths)
        # With no mask the members broadcast, which spares a copy of each for every pair.
        members = self.members
        if self.kept is not None:
            entries, members = entries[self.kept], self._cliques()
        units = [units[..., None, None] for units in members]
        yield Monomials("weight", entries, units, [slots[0][:, None], slots[1]])

    def _gathered_energy(self, values: Sequence[Array], weight: Array) -> Array:
        """A categorical end picks its edge's weight, and any other end multiplies it."""
        index = [self._per_clique(axis)[:, None] for axis in np.indices(self.shape, sparse=True)]
        factors = []
        for group, x, units in zip(self.groups, values, self._cliques(), strict=True):
            if group.state_shape:
                index.append(x.T.astype(np.intp)[units])
            else:
                factors.append(x.T[units])
        return np.asarray(-math.prod(factors, start=weight[*index]).sum(axis=0))

    @property
    def _is_gathered(self) -> bool:
        """Whether looking up each edge's weight beats a product of matrices."""
        return self._edges is not None or math.prod(self.event_shape) > 64

    @property
    def _is_symmetric_matrix(self) -> bool:
        return self.symmetric and self._edges is None

    def _with_all_axes(self, weight: Array) -> Array:
        return weight.reshape((1,) * (2 + len(self.event_shape) - weight.ndim) + weight.shape)

    def _swap(self, weight: Array) -> Array:
        """W as seen from the other end of each edge."""
        return weight.transpose(1, 0, 3, 2) if self.event_shape else weight.T

    def _upper_entries(self, value: Array) -> Array:
        """One entry for each pair of entries that symmetry makes equal."""
        entries = entry_numbers(value, self._with_all_axes(value).shape)
        return np.asarray(np.minimum(entries, self._swap(entries)).reshape(value.shape))

    def _asymmetry(self, name: str) -> ValueError:
        return ValueError(
            f"{name} couples {self.groups[0].name!r} with itself, but is not symmetric; "
            "pass W + W.T for a triangular matrix, or (W + W.T) / 2 to average the two halves"
        )

    def _check_matrix(self, argument: str, matrix: Any) -> None:
        if matrix.shape != self._sizes:
            raise ValueError(
                f"{argument} has shape {matrix.shape}; expected {self._sizes}, "
                f"a row for each unit of {self.groups[0].name!r}"
            )

    def _pairs_in(self, mask: Any) -> Array | None:
        if mask is None:
            return np.triu(np.ones(self._sizes, bool), 1) if self.symmetric else None
        numbers = as_floats("mask", mask)
        self._check_matrix("mask", numbers)
        joined: Array = numbers != 0
        if (numbers[joined] != 1).any():
            found = numbers[joined & (numbers != 1)][0]
            raise ValueError(f"mask holds {found:g}; expected True and False, or 1 and 0")
        return np.triu(joined | joined.T, 1) if self.symmetric else joined

    def _edges_of(self, mask: Any) -> Array:
        self._check_matrix("mask", mask)
        joined = sparse.csr_array(mask != 0)
        if self.symmetric:
            joined = sparse.triu(joined + joined.T, 1, format="csr")
        joined.sort_indices()
        return np.array(joined.nonzero(), np.intp)

    def _weights_at_edges(self, weight: Any) -> Any:
        """A whole matrix of weights, cut down to the edges; anything else as it is."""
        if self.event_shape:
            return weight
        if isinstance(weight, Fixed) and np.ndim(weight.value) == 2:  # type: ignore[arg-type]
            return Fixed(self._weights_at_edges(weight.value), weight.name)
        if weight is None or isinstance(weight, Param):
            return weight
        matrix = (
            sparse.csr_array(weight) if sparse.issparse(weight) else as_floats("weight", weight)
        )
        if matrix.ndim != 2:
            return matrix
        self._check_matrix("weight", matrix)
        assert self._edges is not None
        rows, columns = self._edges
        if not len(rows):
            return np.zeros(0)
        if self.symmetric and not _alike(matrix[rows, columns], matrix[columns, rows]):
            raise self._asymmetry("weight")
        return matrix[rows, columns]


def _same_units(a: Selection, b: Selection) -> bool:
    return a.group.name == b.group.name and np.array_equal(a.units.ravel(), b.units.ravel())


def _alike(first: Array, second: Array) -> bool:
    """Whether two halves of a matrix agree, to within the rounding of float32."""
    if first.shape != second.shape:
        return False
    if np.array_equal(first, second, equal_nan=True):
        return True
    return np.allclose(first, second, rtol=1e-5, atol=1e-7 * float(np.abs(first).max()))
