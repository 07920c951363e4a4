"""The contract between kernels and a compiled formula.

An evaluator is `f(rows, bounds, out, count)`. It handles `count` settings of one clique. Number j
of setting i is `rows[j * count + i]`, and argument a has the numbers from `bounds[a]` up to
`bounds[a + 1]`. The finite energy goes to `out[i]`, or NaN if the formula failed. How far the
setting is from being allowed, a whole number, goes to `out[count + i]`.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from energymodels.numerics.arrays import Array
from energymodels.numerics.jit import inline, kernel
from energymodels.numerics.vectors import primitive

__all__ = ["SIGNATURE", "call_evaluator", "evaluate_cliques", "split_energy", "split_violation"]

_DOUBLES = types.CPointer(types.float64)
SIGNATURE = types.void(_DOUBLES, types.CPointer(types.int64), _DOUBLES, types.int64)

# Violations are multiplied by a penalty of up to 1e33 in float32.
_MOST_VIOLATION = 1e4


@inline
def split_energy(value: float) -> tuple[float, float]:
    """An evaluator's two outputs, for what a term's function returned."""
    energy = value if abs(value) < np.inf else (0.0 if value > 0 else np.nan)
    return energy, 1.0 if value == np.inf else 0.0


@inline
def split_violation(value: float) -> tuple[float, float]:
    """The same for how far a constraint is from being satisfied."""
    violation = min(np.ceil(value), _MOST_VIOLATION) if value > 0 else 0.0
    return 0.0 if value == value else np.nan, violation


@primitive(lambda address, rows, rows_at, bounds, bounds_at, out, out_at, count: types.none)
def call_evaluator(call: Any) -> None:
    """`call_evaluator(address, rows, offset, bounds, offset, out, offset, count)`."""
    arguments = [
        call.address(1, ir.DoubleType()),
        call.address(3, ir.IntType(64)),
        call.address(5, ir.DoubleType()),
        call.operand(7, types.int64),
    ]
    call.call_pointer(arguments)


@kernel
def evaluate_cliques(address: int, rows: Array, bounds: Array, out: Array) -> None:
    """`rows` is (clique, number, setting), and `out` is (clique, 2, setting)."""
    n_cliques, size, count = rows.shape
    for clique in range(n_cliques):
        call_evaluator(
            address, rows, clique * size * count, bounds, 0, out, clique * 2 * count, count
        )
