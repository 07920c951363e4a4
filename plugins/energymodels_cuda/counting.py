"""A `range` for the engine's loops, which all count upwards.

NVIDIA's compiler does not see through numba's own, and spends more instructions on a loop's
counter than on a neighbour's field.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model

from energymodels.numerics.vectors import primitive

__all__ = ["upward_range"]


class _Counter(types.SimpleIteratorType):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Counter", types.int64)


class _CounterModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, counter: _Counter) -> None:
        place = types.EphemeralPointer(types.int64)
        members = [("place", place), ("stop", types.int64), ("step", types.int64)]
        super().__init__(manager, counter, members)


@primitive(lambda first, second=None, step=None: _Counter())
def upward_range(call: Any) -> Any:
    """`upward_range(stop)` or `upward_range(start, stop, step=1)`, with a positive step."""
    given, number = [call.operand(i, types.int64) for i in range(len(call.values))], ir.IntType(64)
    start, stop, step = [*[number(0)] * (len(given) == 1), *given, number(1)][:3]
    counter = call.context.make_helper(call.builder, _Counter())
    counter.place = cgutils.alloca_once_value(call.builder, start)
    counter.stop, counter.step = stop, step
    return counter._getvalue()


def _advance(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    counter = context.make_helper(builder, _Counter(), values[0])
    place = builder.load(counter.place)
    pair = context.make_helper(builder, signature.return_type)
    pair.first, pair.second = place, builder.icmp_signed("<", place, counter.stop)
    builder.store(builder.add(place, counter.step, flags=["nsw"]), counter.place)
    return pair._getvalue()


register_model(_Counter)(_CounterModel)
lower_builtin("iternext", _Counter)(_advance)
