"""Matrix products and transposes on parts of flat arrays.

A matrix is (array, offset, row stride). Each entry of a product is summed in the order of the inner
index, whatever the tiling and whether zeros are skipped, so neither the split between threads nor
the choice of kernel can change a bit of the result. BLAS promises no such thing.
"""

from typing import Any, TypeAlias

from energymodels.numerics.arrays import Array
from energymodels.numerics.jit import inline, kernel, subroutine
from energymodels.numerics.vectors import (
    REGISTER,
    WIDTH,
    Vector,
    count_ones,
    fma,
    item,
    lane_bits,
    load,
    load_like,
    splat,
    store,
    trailing_zeros,
    transpose_square,
    zeros,
)

__all__ = [
    "MASK_BITS",
    "add_dense_product",
    "add_product",
    "clear",
    "set_columns",
    "transpose",
    "transpose_tiles",
]

Matrix: TypeAlias = tuple[Array, int, int]

# The inner index is cut into runs that one mask covers, whose rows of B stay in the L1 cache.
MASK_BITS = 64
_PANEL = 8 * REGISTER
_HALF_PANEL = _PANEL // 2
_TILE = 2 * REGISTER
_DEPTH = 256
# Skipping zeros loses B's reuse between rows, and pays below about this density of a few rows.
_SPARSE_BELOW, _SAMPLED_ROWS = 0.6, 6


@inline
def clear(array: Array, offset: int, count: int) -> None:
    for i in range(offset, offset + count, WIDTH):
        store(array, i, splat(0.0))


@subroutine
def add_product(c: Matrix, a: Matrix, b: Matrix, m: int, k: int, n: int, masks: Array) -> None:
    """C[m, n] += A[m, k] · B[k, n], for n rounded up to a vector. Skips A's zeros if that pays."""
    n_runs, n_sampled, n_nonzero = (k + MASK_BITS - 1) // MASK_BITS, min(m, _SAMPLED_ROWS), 0
    for row in range(n_sampled):
        for run in range(n_runs):
            n_nonzero += count_ones(_nonzeros(a, row * m // n_sampled, run, k)[0])
    if m > 3 and n_nonzero > _SPARSE_BELOW * n_sampled * k:
        add_dense_product(c, a, b, m, k, n)
        return
    if n <= WIDTH:
        _add_narrow_product(c, a, b, m, k, n_runs)
        return
    not_ones = 0
    for row in range(m):
        for run in range(n_runs):
            mask, ones = _nonzeros(a, row, run, k)
            store(masks, run * m + row, mask)
            not_ones |= mask & ~ones
    sums = (c, a, b, m, n_runs, masks, not_ones == 0)
    # A lone vector would wait on its own additions, so the last one joins the panel before it.
    column, left = 0, (n + WIDTH - 1) // WIDTH * WIDTH
    while left >= _PANEL:
        _add_active_rows(sums, column, _PANEL, left == _PANEL + WIDTH, zeros(_PANEL))
        done = left if left == _PANEL + WIDTH else _PANEL
        column, left = column + done, left - done
    if left:
        _add_active_rows(sums, column, _HALF_PANEL, left > _HALF_PANEL, zeros(_HALF_PANEL))


@inline
def _nonzeros(a: Matrix, row: int, run: int, k: int) -> tuple[int, int]:
    """Masks of the values in one run of a row that are not 0, and of those that are 1."""
    at, left = a[1] + row * a[2] + run * MASK_BITS, k - run * MASK_BITS
    low, high = load(a[0], at), load(a[0], at + WIDTH)
    mask = lane_bits(abs(low) > 0.0) | lane_bits(abs(high) > 0.0) << WIDTH
    if left < MASK_BITS:
        mask &= (1 << left) - 1
    return mask, lane_bits(low == 1.0) | lane_bits(high == 1.0) << WIDTH


@inline
def _add_narrow_product(c: Matrix, a: Matrix, b: Matrix, m: int, k: int, n_runs: int) -> None:
    """With one vector of columns, no mask would be used twice, so none is kept."""
    for row in range(m):
        total = load(c[0], c[1] + row * c[2])
        for run in range(n_runs):
            mask = _nonzeros(a, row, run, k)[0]
            while mask:
                inner = run * MASK_BITS + trailing_zeros(mask)
                factor = item(a[0], a[1] + row * a[2] + inner)
                total = fma(factor, load(b[0], b[1] + inner * b[2]), total)
                mask &= mask - 1
        store(c[0], c[1] + row * c[2], total)


@inline
def _add_active_rows(sums: Any, column: int, width: int, has_more: bool, like: Vector) -> None:
    """Sum one panel of columns in registers: the `width` of `like`, and a vector if `has_more`."""
    c, a, b, m, n_runs, masks, all_ones = sums
    for run in range(n_runs):
        b_at = b[1] + run * MASK_BITS * b[2] + column
        for row in range(m):
            mask = item(masks, run * m + row)
            if not mask:
                continue
            a_at, c_at = a[1] + row * a[2] + run * MASK_BITS, c[1] + row * c[2] + column
            total = load_like(c[0], c_at, like)
            if has_more:
                more = load(c[0], c_at + width)
                while mask:
                    inner = trailing_zeros(mask)
                    factor, at = item(a[0], a_at + inner), b_at + inner * b[2]
                    total = fma(factor, load_like(b[0], at, like), total)
                    more = fma(factor, load(b[0], at + width), more)
                    mask &= mask - 1
                store(c[0], c_at + width, more)
            while mask and all_ones:
                total += load_like(b[0], b_at + trailing_zeros(mask) * b[2], like)
                mask &= mask - 1
            while mask:
                inner = trailing_zeros(mask)
                weights = load_like(b[0], b_at + inner * b[2], like)
                total = fma(item(a[0], a_at + inner), weights, total)
                mask &= mask - 1
            store(c[0], c_at, total)


@subroutine
def add_dense_product(c: Matrix, a: Matrix, b: Matrix, m: int, k: int, n: int) -> None:
    """C += A·B in tiles of six rows by two registers."""
    like = zeros(_TILE)
    for begin in range(0, k, _DEPTH):
        for column in range(0, n, _TILE):
            for r0 in range(0, m, 6):
                # Past the last row, repeat it: the same sums are stored twice.
                r1, r2, r3 = min(r0 + 1, m - 1), min(r0 + 2, m - 1), min(r0 + 3, m - 1)
                r4, r5 = min(r0 + 4, m - 1), min(r0 + 5, m - 1)
                out, at, stride = c[0], c[1] + column, c[2]
                t0, t1 = (
                    load_like(out, at + r0 * stride, like),
                    load_like(out, at + r1 * stride, like),
                )
                t2, t3 = (
                    load_like(out, at + r2 * stride, like),
                    load_like(out, at + r3 * stride, like),
                )
                t4, t5 = (
                    load_like(out, at + r4 * stride, like),
                    load_like(out, at + r5 * stride, like),
                )
                for inner in range(begin, min(begin + _DEPTH, k)):
                    right = load_like(b[0], b[1] + inner * b[2] + column, like)
                    t0 = fma(item(a[0], a[1] + r0 * a[2] + inner), right, t0)
                    t1 = fma(item(a[0], a[1] + r1 * a[2] + inner), right, t1)
                    t2 = fma(item(a[0], a[1] + r2 * a[2] + inner), right, t2)
                    t3 = fma(item(a[0], a[1] + r3 * a[2] + inner), right, t3)
                    t4 = fma(item(a[0], a[1] + r4 * a[2] + inner), right, t4)
                    t5 = fma(item(a[0], a[1] + r5 * a[2] + inner), right, t5)
                store(out, at + r0 * stride, t0)
                store(out, at + r1 * stride, t1)
                store(out, at + r2 * stride, t2)
                store(out, at + r3 * stride, t3)
                store(out, at + r4 * stride, t4)
                store(out, at + r5 * stride, t5)


@subroutine
def transpose(target: Matrix, source: Matrix, m: int, n: int) -> None:
    """target[n, m] = source[m, n]ᵀ, touching nothing outside either."""
    if min(m, n) < REGISTER:
        for row in range(m):
            for column in range(n):
                value = item(source[0], source[1] + row * source[2] + column)
                store(target[0], target[1] + column * target[2] + row, value)
        return
    for next_column in range(0, n, REGISTER):
        for next_row in range(0, m, REGISTER):
            # The last squares overlap those before them.
            row, column = min(next_row, m - REGISTER), min(next_column, n - REGISTER)
            at, to = source[1] + row * source[2] + column, target[1] + column * target[2] + row
            transpose_square(source[0], at, source[2], target[0], to, target[2])


@kernel
def transpose_tiles(target: Array, source: Array, m: int, n: int) -> None:
    """Transpose each of the m × n matrices that lie end to end in `source`."""
    if m == 1 or n == 1:
        for at in range(source.size):
            store(target, at, item(source, at))
        return
    for at in range(0, source.size, m * n):
        transpose((target, at, m), (source, at, n), m, n)


@kernel
def set_columns(target: Array, columns: Array, values: Array) -> None:
    """`target[:, :n, columns] = values`, for n rows in each matrix, much faster than NumPy."""
    count, n_rows, n_columns = values.shape
    for matrix in range(count):
        for row in range(n_rows):
            to = (matrix * target.shape[1] + row) * target.shape[2]
            at = (matrix * n_rows + row) * n_columns
            for i in range(n_columns):
                store(target, to + item(columns, i), item(values, at + i))
