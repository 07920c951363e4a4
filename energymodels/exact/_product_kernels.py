"""The engine's product that skips zeros, in float64."""

from energymodels.engine._matrix_kernels import add_product
from energymodels.numerics.arrays import Array
from energymodels.numerics.jit import kernel


@kernel
def add_sparse_product(totals: Array, x: Array, matrix: Array, masks: Array) -> None:
    """totals += x @ matrix. Rows of x are padded to whole masks, and the others' to vectors."""
    width = matrix.shape[1]
    out, left, right = (totals, 0, width), (x, 0, x.shape[1]), (matrix, 0, width)
    add_product(out, left, right, len(x), len(matrix), width, masks)
