"""exp and log in float64, written so that loops over them vectorise, and sums over layers."""

import math
from typing import Any

import numpy as np
from numba import types

from energymodels.numerics.arrays import Array
from energymodels.numerics.jit import inline, kernel
from energymodels.numerics.vectors import primitive

# Adding 1.5·2⁵² rounds a float64 to a whole number and leaves that number in its low bits.
_ROUNDER = 1.5 * 2**52
_LN2 = math.log(2)
_LN2_HEAD, _LN2_TAIL = 0.6931471803691238, 1.9082149292705877e-10
_SQRT_HALF_BITS, _ONE_BITS = 0x3FE6A09E667F3BCD, 0x3FF0000000000000
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(19, 0, -2))
# A product of this many numbers up to 2 does not overflow.
SEGMENT = 992
# States this much less probable than their row's best add nothing to a mean in float64.
NEGLIGIBLE = 1e-30


@primitive(lambda a, b, c: types.float64)
def _fma(call: Any) -> Any:
    return call.call("fmuladd", *(call.operand(index, types.float64) for index in range(3)))


@inline
def _horner(series: Any, x: float) -> float:
    total = 0.0
    for term in series:
        total = _fma(total, x, term)
    return total


@inline
def exp(x: float) -> float:
    """eˣ for x ≤ 0; exactly 0 below e⁻⁷⁰⁰."""
    shifted = _fma(x, 1 / _LN2, _ROUNDER)
    twos = shifted - _ROUNDER
    series = _horner(_EXP_SERIES, _fma(twos, -_LN2_TAIL, _fma(twos, -_LN2_HEAD, x)))
    bits = np.float64(series).view(np.int64) + (np.float64(shifted).view(np.int64) << 52)
    return np.int64(bits).view(np.float64) if x > -700.0 else 0.0


@inline
def log(x: float) -> float:
    """The natural logarithm of 0 or of a positive normal number."""
    # x = m·2ᵉ with √½ ≤ m < √2, and log m = 2 atanh((m − 1) / (m + 1)).
    bits = np.float64(x).view(np.int64) + (_ONE_BITS - _SQRT_HALF_BITS)
    m = np.int64((bits & (2**52 - 1)) + _SQRT_HALF_BITS).view(np.float64)
    s = (m - 1.0) / (m + 1.0)
    total = _fma(np.int32(bits >> 52) - 1023.0, _LN2, s * _horner(_ATANH_SERIES, s * s))
    return total if x > 0.0 else -np.inf


@kernel
def add_log_normalisers(fields: Array, lower: float, totals: Array, scratch: Array) -> None:
    """totals[row] += Σ log(exp(lower·f) + exp(f)) over a row of the flattened fields f."""
    n_units = len(fields) // len(totals)
    # Several short rows are taken together, so that they fill the vectors.
    n_rows = max(SEGMENT // n_units, 1)
    larger, factors = scratch[:SEGMENT], scratch[SEGMENT:]
    for first in range(0, len(totals), n_rows):
        for start in range(0, n_units, SEGMENT):
            width, mine = min(SEGMENT, n_units - start), totals[first : first + n_rows]
            piece = fields[first * n_units + start :][: width * len(mine)]
            for j in range(len(piece)):
                up, down = piece[j], piece[j] * lower
                larger[j], factors[j] = up if up > down else down, 1.0 + exp(-abs(up - down))
            for row in range(len(mine)):
                mine[row] += _fold(larger[row * width :], factors[row * width :], width)


@inline
def _fold(terms: Array, factors: Array, count: int) -> float:
    """Σ terms + log Π factors. Halving long arrays vectorises, where a running total cannot."""
    while count >= 64:
        half = count // 2
        count -= half
        far_terms, far_factors = terms[count:], factors[count:]
        for j in range(half):
            terms[j] += far_terms[j]
            factors[j] *= far_factors[j]
    total, product = 0.0, 1.0
    for j in range(count):
        total += terms[j]
        product *= factors[j]
    return total + log(product)


@kernel
def write_means(fields: Array, lower: float, means: Array) -> None:
    """The means of units whose values are `lower` and 1."""
    for unit in range(len(fields)):
        odds = exp(-abs(fields[unit]) * (1.0 - lower))
        upper = (1.0 if fields[unit] > 0.0 else odds) / (1.0 + odds)
        means[unit] = lower + (1.0 - lower) * upper


@kernel
def add_log_products(high: Array, low: Array, run: int, totals: Array, products: Array) -> None:
    """totals[i, j] += Σ log(1 + high[i, u]·low[u, j]) over u, with one log for each `run` of u."""
    for i in range(len(high)):
        total = totals[i]
        for start in range(0, len(low), run):
            for j in range(len(products)):
                products[j] = 1.0
            stop = min(start + run, len(low))
            for u in range(start, stop - 1, 2):
                a, b, first, second = high[i, u], high[i, u + 1], low[u], low[u + 1]
                for j in range(len(products)):
                    products[j] *= _fma(a, first[j], 1.0) * _fma(b, second[j], 1.0)
            a, last = high[i, stop - 1] * ((stop - start) % 2), low[stop - 1]
            for j in range(len(products)):
                total[j] += log(products[j] * _fma(a, last[j], 1.0))


@kernel
def add_probabilities(high: Array, low: Array, shares: Array, sums: Array) -> None:
    """sums[i, u] += Σ shares[i, j]·odds / (1 + odds) over j, for odds = high[i, u]·low[j, u]."""
    for i in range(len(high)):
        for j in range(len(low)):
            a, b, share, total = high[i], low[j], shares[i, j], sums[i]
            for u in range(len(total) if share > NEGLIGIBLE else 0):
                total[u] += share * (a[u] * b[u] / _fma(a[u], b[u], 1.0))
