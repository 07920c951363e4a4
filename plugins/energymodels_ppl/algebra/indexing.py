"""NumPy's indexing, reshaping and matrix products on nodes, with indices that may be random."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from energymodels_ppl.algebra.evaluation import bounds, some_values
from energymodels_ppl.algebra.nodes import (
    Node,
    apply,
    constant,
    grid,
    is_call,
    lifted,
    pick,
    reduce,
    take,
    value_of,
    widen,
)
from energymodels_ppl.algebra.sources import Array, Shape

__all__ = ["RandomIndex", "index", "reshape", "sparse_rows", "total", "transpose"]

_MOST_PADDED = 10**8


class RandomIndex(NamedTuple):
    node: Node
    shape: Shape


def index(node: Node, shape: Shape, key: Sequence[Any]) -> tuple[Node, Shape]:
    """node[key] and its shape."""
    stand_ins = (np.zeros(k.shape, np.intp) if isinstance(k, RandomIndex) else k for k in key)
    result = np.broadcast_to(np.int8(0), shape)[tuple(stand_ins)].shape
    items, are_adjacent = _one_for_each_axis(key, len(shape))
    plain = [item is None or isinstance(item, slice) for item in items]
    # The arrays among the indices share one block of the result's axes.
    n_shared = len(result) - sum(plain)
    first_shared = plain.index(False) if are_adjacent and not all(plain) else 0
    n_after = len(result) - first_shared - n_shared
    axes = grid(result)
    own_axes = iter(axes[:first_shared] + axes[first_shared + n_shared :])

    sizes, places, random = iter(shape), list[Array | None](), list[tuple[Node, int]]()
    for item in items:
        if item is None:
            next(own_axes)
        elif isinstance(item, slice):
            places.append(np.arange(next(sizes))[item][next(own_axes)])
        elif isinstance(item, RandomIndex):
            random.append((widen(_checked(item.node, size := next(sizes)), n_after), size))
            places.append(None)
        else:
            places.append(lifted(item % max(next(sizes), 1), n_after))
    # Each randomly indexed axis moves to the end, and is picked from there.
    inner = iter(grid(tuple(size for _, size in random)))
    node = take(node, [next(inner) if at is None else lifted(at, len(random)) for at in places])
    for n_left, (chooser, _) in reversed(list(enumerate(random))):
        node = pick(node, widen(chooser, n_left))
    return node, result


def transpose(node: Node, shape: Shape, order: Sequence[int]) -> Node:
    axes = grid(tuple(shape[axis] for axis in order))
    return take(node, [axes[place] for place in np.argsort(order)])


def reshape(node: Node, shape: Shape, new: Shape) -> Node:
    if [size for size in shape if size != 1] == [size for size in new if size != 1]:
        axes = (axis for axis in grid(new) if axis.size != 1)
        return take(node, [np.array(0) if size == 1 else next(axes) for size in shape])
    return take(node, np.unravel_index(np.arange(math.prod(new)).reshape(new), shape))


def total(node: Node, length: int) -> Node:
    """The sum over the last axis, less the entries that a constant 0 multiplies."""
    present = np.array(True)
    for factor in node.arguments if is_call(node, "multiply") else ():
        if (values := value_of(factor)) is not None:
            present = present & (values != 0)
    if present.shape[-1:] == (length,):
        most = int(present.sum(axis=-1).max(initial=0))
        if most <= length // 2 or (most < length and present.ndim == 1):
            order = np.argsort(~present, axis=-1, kind="stable")[..., :most]
            kept = np.take_along_axis(present, order, axis=-1)
            # Short rows repeat their first unit, and so add none to the clique.
            places = [*grid((*node.shape[:-1], 1))[:-1], np.where(kept, order, order[..., :1])]
            node, length = apply("multiply", take(node, places), constant(kept)), most
    return reduce("add", node, length)


def sparse_rows(matrix: Any) -> tuple[Array, Array]:
    """A sparse matrix's columns and values, in rows of one length that are padded with zeros."""
    rows = sparse.csr_array(matrix)
    counts = np.diff(rows.indptr)
    if len(counts) * int(counts.max(initial=0)) > _MOST_PADDED:
        raise ValueError(
            f"a sparse matrix has {len(counts):,} rows of up to {counts.max():,} entries; the "
            f"limit on their product is {_MOST_PADDED:,}. Index by its edges, as in x[i] * x[j]"
        )
    kept = np.arange(counts.max(initial=0)) < counts[:, None]
    columns, values = np.zeros(kept.shape, np.intp), np.zeros(kept.shape)
    columns[kept], values[kept] = rows.indices, rows.data
    return np.where(kept, columns, columns[:, :1]), values


def _one_for_each_axis(key: Sequence[Any], ndim: int) -> tuple[list[Any], bool]:
    """The key with masks and any ellipsis spelled out, and whether its arrays stand together."""
    items: list[Any] = []
    for item in key:
        if item is None or item is Ellipsis or isinstance(item, slice | RandomIndex):
            items.append(item)
        elif (array := np.asarray(item)).dtype != bool:
            items.append(array.astype(np.intp))
        elif array.ndim:
            items.extend(array.nonzero())
        else:
            raise IndexError(f"an index is {item!r}; expected numbers, or an array of booleans")
    arrays = [i for i, item in enumerate(items) if isinstance(item, np.ndarray | RandomIndex)]
    are_adjacent = not arrays or arrays[-1] - arrays[0] < len(arrays)
    n_missing = ndim - sum(item is not None and item is not Ellipsis for item in items)
    gap = next((i for i, item in enumerate(items) if item is Ellipsis), len(items))
    return [*items[:gap], *[slice(None)] * n_missing, *items[gap + 1 :]], are_adjacent


def _checked(node: Node, size: int) -> Node:
    """A random index that is sure to be in range, counted from the start."""
    if len(fractions := (values := some_values(node))[values != np.floor(values)]):
        raise IndexError(f"a random index can be {fractions[0]:g}; expected whole numbers")
    low, high = bounds(node)
    if not (low > -size - 1 and high < size):
        raise IndexError(
            f"a random index may range from {low:g} to {high:g}, on an axis of length {size}; "
            f"keep it within range, as with ppl.clip(index, 0, {size - 1})"
        )
    return node if low >= 0 else apply("remainder", node, constant(size))
