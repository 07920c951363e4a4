"""Work on a sparse Cholesky factor: the inverse's entries in its pattern, and many solves."""

from energymodels.numerics.arrays import Array
from energymodels.numerics.jit import kernel


@kernel
def trace_factor(
    starts: Array, ends: Array, parent: Array, mark: Array, filled: Array, rows: Array
) -> None:
    """Visit the entries below the factor's diagonal, row by row, by climbing the elimination tree.

    Each advances `filled[column]`, after writing its row there unless `rows` is empty.
    """
    for row in range(len(parent)):
        parent[row] = mark[row] = row
        for entry in range(starts[row], starts[row + 1]):
            column = ends[entry]
            while column < row and mark[column] != row:
                mark[column] = row
                if len(rows):
                    rows[filled[column]] = row
                filled[column] += 1
                if parent[column] == column:
                    parent[column] = row
                column = parent[column]


@kernel
def invert_selected(
    starts: Array, rows: Array, below: Array, diagonal: Array, scratch: Array, first: int, stop: int
) -> None:
    """Takahashi's recurrence, from column `stop` − 1 down to `first`.

    `below` and `diagonal` hold the factors of L·D·Lᵀ, and are replaced by those of its inverse.
    `scratch` is two rows of zeros.
    """
    factor, sums = scratch[0], scratch[1]
    for column in range(stop - 1, first - 1, -1):
        mine = range(starts[column], starts[column + 1])
        for entry in mine:
            factor[rows[entry]], sums[rows[entry]] = below[entry], 0.0
        for entry in mine:
            row, weight = rows[entry], below[entry]
            others, inverse = rows[starts[row] : starts[row + 1]], below[starts[row] :]
            total = diagonal[row] * weight
            for index in range(len(others)):
                total += inverse[index] * factor[others[index]]
                sums[others[index]] += inverse[index] * weight
            sums[row] += total
        diagonal[column] = 1 / diagonal[column]
        for entry in mine:
            diagonal[column] += below[entry] * sums[rows[entry]]
            below[entry], factor[rows[entry]] = -sums[rows[entry]], 0.0


@kernel
def solve_transposed(starts: Array, rows: Array, below: Array, vectors: Array) -> None:
    """Replace the columns of `vectors` by L⁻ᵀ times them, for the part of L `below` its ones."""
    for column in range(len(vectors) - 1, -1, -1):
        mine = vectors[column]
        for entry in range(starts[column], starts[column + 1]):
            other, weight = vectors[rows[entry]], below[entry]
            for j in range(len(mine)):
                mine[j] -= weight * other[j]
