"""The contract between kernels and a compiled formula.

An evaluator is `f(rows, bounds, out, count)`. It handles `count` settings of one clique. Number j
of setting i is `rows[j * count + i]`, and argument a has the numbers from `bounds[a]` up to
`bounds[a + 1]`. The finite energy goes to `out[i]`, or NaN if the formula failed. How far the
setting is from being allowed, a whole number, goes to `out[count + i]`.
"""

from typing import Any

from llvmlite import ir
from numba import types

from energymodels.numerics.arrays import Array
from energymodels.numerics.jit import kernel
from energymodels.numerics.vectors import primitive

__all__ = ["SIGNATURE", "call_evaluator", "evaluate_cliques"]

_DOUBLES = types.CPointer(types.float64)
SIGNATURE = types.void(_DOUBLES, types.CPointer(types.int64), _DOUBLES, types.int64)


@primitive(lambda address, rows, rows_at, bounds, bounds_at, out, out_at, count: types.none)
def call_evaluator(call: Any) -> None:
    """`call_evaluator(address, rows, offset, bounds, offset, out, offset, count)`."""
    arguments = [
        call.address(1, ir.DoubleType()),
        call.address(3, ir.IntType(64)),
        call.address(5, ir.DoubleType()),
        call.operand(7, types.int64),
    ]
    shape = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    call.builder.call(call.builder.inttoptr(call.values[0], shape.as_pointer()), arguments)


@kernel
def evaluate_cliques(address: int, rows: Array, bounds: Array, out: Array) -> None:
    """`rows` is (clique, number, setting), and `out` is (clique, 2, setting)."""
    n_cliques, size, count = rows.shape
    for clique in range(n_cliques):
        call_evaluator(
            address, rows, clique * size * count, bounds, 0, out, clique * 2 * count, count
        )
