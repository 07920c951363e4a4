"""The contract between the sweep and the compiled functions of a kind of unit.

A unit kernel is `f(field, value, stream, count, settings)`. It handles `count` independent units.
Statistic j of unit i is `value[j * PIECE + i]` and its natural parameter is `field[j * PIECE + i]`.
It may run on past `count` to the end of a vector. `settings` points to the group's own constants.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from energymodels.numerics.jit import Callback
from energymodels.numerics.vectors import primitive

__all__ = ["MOVE_CHANCE", "PIECE", "call_unit_kernel", "unit_kernel"]

# No power of two, or all of a unit's statistics would compete for the same sets of the cache.
PIECE = 17 * 32

# Metropolis proposes a new finite state this often. If it always did, a unit with no field would
# flip on every sweep, and the chain would be periodic.
MOVE_CHANCE = 0.9

_FLOATS = types.CPointer(types.float32)
_SIGNATURE = types.void(_FLOATS, _FLOATS, types.CPointer(types.uint32), types.int64, _FLOATS)


def unit_kernel(function: Callable[[Any, Any, Any, int, Any], None]) -> Callback:
    return Callback(function, _SIGNATURE)


@primitive(lambda address, field, value, streams, stream_at, count, settings, at: types.none)
def call_unit_kernel(call: Any) -> None:
    """`call_unit_kernel(address, field, value, streams, offset, count, settings, offset)`."""
    start = ir.IntType(64)(0)
    arguments = [
        call.address(1, ir.FloatType(), start),
        call.address(2, ir.FloatType(), start),
        call.address(3, ir.IntType(32)),
        call.operand(5, types.int64),
        call.address(6, ir.FloatType()),
    ]
    call.call_pointer(arguments)
