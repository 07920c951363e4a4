"""Finding the dense blocks among a model's pairwise weights."""

from typing import NamedTuple

import numpy as np

from energymodels.engine.ordering import LINE, Ordering
from energymodels.numerics.arrays import Array, offsets, round_up
from energymodels.numerics.vectors import WIDTH

__all__ = ["Blocks", "find_blocks"]


class Blocks(NamedTuple):
    """Dense matrices between pairs of segments, each stored twice: as it is, and transposed.

    `table` has a row for each matrix, by target segment and then source: the target's first
    position and size, the source's, the offset and row stride of W[source, target], and those of
    its twin. In memory they have that order too, but with all the transposes last.
    """

    table: Array
    # Where each segment's rows of `table` start.
    starts: Array
    n_cells: int
    # The pairs that the blocks hold, and each one's cell in W[first, second] and in the twin.
    pairs: Array
    cells: Array
    twin_cells: Array


def find_blocks(
    ordering: Ordering, first: Array, second: Array, eligible: Array, density: float, least: int
) -> Blocks:
    """Blocks of at least `least` pairs and this density, for pairs of positions first < second."""
    _, starts, reach = np.array(ordering.segments, np.int64).reshape(-1, 3).T
    segment_of = np.searchsorted(starts, np.arange(ordering.n_positions), side="right") - 1
    place = np.arange(ordering.n_positions) - np.append(starts, 0)[segment_of]
    covered = place < np.append(reach, 0)[segment_of]
    a, b = segment_of[first], segment_of[second]
    candidates = np.flatnonzero(eligible & (a != b) & covered[first] & covered[second])

    keys = (a * len(starts) + b)[candidates]
    counts = np.bincount(keys)
    found = np.flatnonzero(counts >= least)
    rows, columns = np.divmod(found, max(len(starts), 1))
    dense = counts[found] >= density * reach[rows] * reach[columns]
    found, rows, columns = found[dense], rows[dense], columns[dense]
    block_of = np.full(len(counts), -1)
    block_of[found] = np.arange(len(found))
    block = block_of[keys]
    pairs, block = candidates[block >= 0], block[block >= 0]

    # Matrix k is W[rows[k], columns[k]], and matrix k + len(found) its transpose.
    source, target = np.concatenate([rows, columns]), np.concatenate([columns, rows])
    stride = round_up(reach[target], WIDTH) + LINE * (reach[target] > WIDTH)
    stored = np.lexsort([source, target, source > target])
    bounds = offsets((reach[source] * stride)[stored])
    offset, twin = bounds[stored.argsort()], np.roll(np.arange(len(source)), len(found))
    sides = [starts[target], reach[target], starts[source], reach[source]]
    table = np.stack([*sides, offset, stride, offset[twin], stride[twin]], axis=1)
    i, j = place[first[pairs]], place[second[pairs]]
    return Blocks(
        table=table[np.lexsort([source, target])],
        starts=offsets(np.bincount(target, minlength=len(starts))),
        n_cells=int(bounds[-1]),
        pairs=pairs,
        cells=offset[block] + i * stride[block] + j,
        twin_cells=offset[twin][block] + j * stride[twin][block] + i,
    )
