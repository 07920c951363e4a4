"""What a function term can be called on: units' values, vectors of them, and weighted sums."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from scipy import sparse

from energymodels.numerics.arrays import Array, Shape
from energymodels.parameters import Param, as_param, in_order
from energymodels.units.group import Group, Selection, as_selection

__all__ = ["Members", "Sum", "Values"]


class Members(NamedTuple):
    """The units that an argument reads, as arrays of (*cliques, member).

    Each adds to one of the argument's `places`, times the weight at `entries`, if it is `present`.
    """

    units: Array
    places: Array
    entries: Array
    present: Array


class Values:
    """The values of a selection, or of a list of selections that may differ in length."""

    def __init__(self, units: Any, mask: Any = None) -> None:
        if isinstance(units, list | tuple) and mask is None:
            units, mask = _padded(units)
        self.selection = as_selection(units)
        self.mask = None if mask is None else np.asarray(mask, bool)
        self.params: dict[str, Param] = {}
        # The parameters that were given as plain numbers, which a constraint holds fixed.
        self.plain = set[str]()
        self.full_shape = self.shape = self.selection.shape

    def arrays(self) -> dict[str, Array]:
        return {} if self.mask is None else {"mask": self.mask}

    def members(self, is_vector: bool, weight_shape: Shape = ()) -> Members:
        """`weight_shape` is that of the weight in the model, less any axis of states."""
        entries = np.arange(math.prod(weight_shape)).reshape(weight_shape)
        present = np.True_ if self.mask is None else self.mask
        units, entries, present = (
            self._by_number(np.broadcast_to(array, self.full_shape))
            for array in (self.selection.units, entries, present)
        )
        places = np.zeros_like(units)
        if is_vector:
            places += np.arange(units.shape[-2])[:, None]
        cliques = units.shape[: -1 - is_vector]
        count = math.prod(units.shape[len(cliques) :])
        return Members._make(a.reshape(*cliques, count) for a in (units, places, entries, present))

    def _by_number(self, array: Array) -> Array:
        """With a last axis over the units that make up one number."""
        return array[..., None]


class Sum(Values):
    """offset + Σ weight·x over an axis of a selection, as an argument of a function term.

    Samplers keep the sum up to date as units change, so a clique of k units costs k steps a sweep
    where a vector would cost k². `weight` and `mask` broadcast against the selection, and `offset`
    against the result. With no weight, each unit counts once. Categorical units need one with a
    last axis over their states. For sums of different lengths, pass a list of selections, or a
    sparse `mask` or `weight` with a row for each sum.

    >>> from energymodels import Spin
    >>> Sum(Spin("s", 100), weight=np.ones((5, 100)))  # Five overlaps.
    <sums of 's', shape (5,)>
    """

    def __init__(
        self,
        units: Group | Selection | Sequence[Selection],
        weight: Any = None,
        offset: Any = None,
        *,
        axis: int | Sequence[int] | None = -1,
        mask: Any = None,
    ) -> None:
        if sparse.issparse(weight) or sparse.issparse(mask):
            units, weight, mask = _from_sparse(as_selection(units), weight, mask)
        super().__init__(units, mask)
        given = {"weight": weight, "offset": offset}
        self.plain = {role for role, value in given.items() if not isinstance(value, Param)}
        states, shapes = (
            self.selection.group.state_shape,
            [self.shape, () if self.mask is None else self.mask.shape],
        )
        if weight is not None:
            if len(self.shape) == 1 and hasattr(weight, "axes"):
                group = self.selection.group
                labels = [self.selection.labels, *[group.state_labels] * len(states)]
                weight = in_order("weight", weight, *labels)
            weight = weight if isinstance(weight, Param) else Param(weight)
            found = states if weight.value is None else weight.value.shape
            shapes.append(found[: len(found) - len(states)])
        if states and (weight is None or found[-1:] != states):
            raise ValueError(
                f"the categorical units {self.selection.group.name!r} have no values to add; "
                f"give Sum a weight whose last axis runs over their {states[0]} states"
            )
        try:
            self.full_shape = np.broadcast_shapes(*shapes) or (1,)
        except ValueError:
            raise ValueError(
                f"the selection, mask and weight of Sum have the shapes {shapes}, which do not "
                "broadcast; put the units on the weight's last axis"
            ) from None
        rank = len(self.full_shape)
        self.axes = normalize_axis_tuple(range(rank) if axis is None else axis, rank)
        self.shape = tuple(n for a, n in enumerate(self.full_shape) if a not in self.axes)
        if weight is not None:
            self.params["weight"] = weight
        if offset is not None:
            self.params["offset"] = as_param("offset", offset, self.shape, "one for each sum")

    def __repr__(self) -> str:
        return f"<sums of {self.selection.group.name!r}, shape {self.shape}>"

    def arrays(self) -> dict[str, Array]:
        return super().arrays() | {"axes": np.array(self.axes, np.int64)}

    def param_shape(self, role: str) -> Shape:
        return (
            self.full_shape + self.selection.group.state_shape if role == "weight" else self.shape
        )

    def _by_number(self, array: Array) -> Array:
        count = math.prod(self.full_shape[axis] for axis in self.axes)
        return np.moveaxis(array, self.axes, range(-len(self.axes), 0)).reshape(*self.shape, count)


def _padded(cliques: Sequence[Any]) -> tuple[Selection, Array]:
    """Selections of different sizes as the rows of one, with a mask of the units that count."""
    selections = [as_selection(clique) for clique in cliques]
    if len(names := {selection.group.name for selection in selections}) != 1:
        raise ValueError(
            f"a list of cliques selects from {len(names)} groups; expected one. "
            "Give the function an argument for each group"
        )
    units = np.concatenate([selection.units.ravel() for selection in selections])
    mask, padded = _as_rows(np.array([selection.size for selection in selections]), units)
    return Selection(selections[0].group, padded), mask


def _from_sparse(selection: Selection, weight: Any, mask: Any) -> tuple[Selection, Any, Array]:
    if sparse.issparse(weight) and mask is not None:
        raise ValueError(
            "Sum has a sparse weight and a mask; the weight's own entries are its mask"
        )
    matrix = sparse.csr_array(weight if mask is None else mask, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if matrix.ndim != 2 or matrix.shape[1] != selection.size:
        raise ValueError(
            f"Sum has a sparse matrix of shape {matrix.shape}; expected a row for each sum, and "
            f"{selection.size} columns, one for each unit"
        )
    counts = np.diff(matrix.indptr)
    present, units = _as_rows(counts, selection.units.ravel()[matrix.indices])
    if mask is None:
        weight = _as_rows(counts, matrix.data)[1]
    elif weight is not None and np.shape(getattr(weight, "value", weight)) != ():
        raise ValueError(
            "Sum has a sparse mask and an array of weights; pass one number, or a sparse weight"
        )
    return Selection(selection.group, units), weight, present


def _as_rows(counts: Array, values: Array) -> tuple[Array, Array]:
    """Runs of these lengths as rows that are padded with zeros, after a mask of what is theirs."""
    mask = np.arange(counts.max(initial=0)) < counts[:, None]
    rows = np.zeros(mask.shape, values.dtype)
    rows[mask] = values
    return mask, rows
