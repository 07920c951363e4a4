"""Users' terms on the device: the same function, behind the engine's contract for evaluators."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numba import cuda, types
from numba.extending import intrinsic

from energymodels.engine.source import split_energy, split_violation
from energymodels.numerics.vectors import store
from energymodels.terms import Calls, Formula
from energymodels.terms.evaluator import FormulaError, Operand, emit_attempt

__all__ = ["Evaluator", "attempt"]

# A thread copies each vector argument, and the driver sets that much aside for every thread.
_MOST_NUMBERS = 4096

_LOOP = """
def evaluate(rows, at, out, to, count):
    {buffers}
    for i in range(count):
        {copies}
        value = attempt(function, ({arguments},), {is_constraint})
        out[to + i], out[to + count + i] = split(value)
"""


class Evaluator(NamedTuple):
    """A formula on arguments of given sizes."""

    formula: Formula
    operands: tuple[Operand, ...]
    sizes: tuple[int, ...]

    @classmethod
    def of(cls, calls: Calls) -> "Evaluator":
        if calls.row_size > _MOST_NUMBERS:
            raise ValueError(
                f"{calls.formula.kind} receives {calls.row_size:,} numbers for each clique; the "
                f"limit on a GPU is {_MOST_NUMBERS:,}. Pass it an em.Sum in place of a vector"
            )
        return cls(calls.formula, calls.operands, tuple(np.diff(calls.bounds).tolist()))

    def source(self) -> Callable[..., None]:
        """`f(rows, offset, out, offset, count)`, to be ported."""
        buffers, copies, arguments, start = [], [], [], 0
        for a, (operand, size) in enumerate(zip(self.operands, self.sizes, strict=True)):
            number = "np.int64" if operand.is_whole else "np.float64"
            if operand.is_array:
                axes = tuple(map(int, operand.further_axes))
                shape = (size // math.prod(axes), *axes)
                value = f"rows[at + ({start} + j) * count + i]"
                buffers.append(f"x{a} = cuda.local.array({shape}, {number})")
                copies.append(f"for j in range({size}): store(x{a}, j, {value})")
                arguments.append(f"x{a}")
            else:
                arguments.append(f"{number}(rows[at + {start} * count + i])")
            start += size
        is_constraint = bool(self.formula.is_constraint)
        text = _LOOP.format(
            buffers="\n    ".join(buffers),
            copies="\n        ".join(copies),
            arguments=", ".join(arguments),
            is_constraint=is_constraint,
        )
        names: dict[str, Any] = {"cuda": cuda, "np": np, "store": store, "attempt": attempt}
        names |= {"function": self.formula.function, "__name__": __name__}
        names["split"] = split_violation if is_constraint else split_energy
        exec(text, names)  # The text holds only numbers and the names above.
        evaluate: Callable[..., None] = names["evaluate"]
        return evaluate


def _attempt(typing: Any, function: Any, arguments: Any, is_constraint: Any) -> Any:
    compiled = _compile(function.dispatcher, tuple(map(types.unliteral, arguments)))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_attempt(context, builder, compiled, values)

    return types.float64(function, arguments, types.boolean), emit


attempt: Any = intrinsic(_attempt)


def _compile(dispatcher: Any, signature: tuple[Any, ...]) -> Any:
    try:
        with _checking_bounds(dispatcher.targetctx):
            return dispatcher.compile_device(signature)
    except Exception as error:  # A function that is missing on the device is a bare KeyError.
        code = dispatcher.py_func.__code__
        raise FormulaError(
            f"{code.co_name} ({code.co_filename}, line {code.co_firstlineno}) cannot be compiled "
            "for the GPU, where a term cannot make new arrays, as x * w does, and has only part "
            "of NumPy; write it with loops and math, or leave out device="
        ) from error


@contextlib.contextmanager
def _checking_bounds(context: Any) -> Iterator[None]:
    """A bad index must fail as on the CPU. numba-cuda can check, and has no option that does."""
    target = type(context)
    unchecked, target.enable_boundscheck = target.enable_boundscheck, True
    try:
        yield
    finally:
        target.enable_boundscheck = unchecked
