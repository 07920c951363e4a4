"""Compiling a user's scalar function into an evaluator that kernels call by address."""

import dis
import linecache
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from numba.core import cgutils, errors

from energymodels.numerics.jit import inline
from energymodels.numerics.vectors import primitive
from energymodels.terms._call_kernels import SIGNATURE, split_energy, split_violation

__all__ = ["Evaluator", "FormulaError", "Operand", "compile_evaluator", "emit_attempt"]

# Calls in compiled code to functions that take tens of cycles, such as exp.
_SLOW_CALL = re.compile(
    r"call .*double @(?!llvm\.(fabs|fmuladd|max|min|floor|ceil|rint|sqrt|copys))"
)

_LOOP = """
def evaluate(rows, bounds, out, count):
    {starts}, = {bounds},
    {buffers}
    for i in range(count):
        {copies}
        out[i], out[count + i] = split(attempt(function, ({arguments},), {is_constraint}))
"""


class FormulaError(ValueError):
    """A term's function cannot be compiled, or gave something that is no energy."""


class Operand(NamedTuple):
    """How one argument reaches the function. An array's first axis may have any length."""

    is_whole: bool = False
    is_array: bool = False
    further_axes: tuple[int, ...] = ()
    # Whether it is a sum whose rounding error is taken off, so that 0.1 + 0.2 is 0.3.
    is_decimal: bool = False

    @property
    def numba_type(self) -> Any:
        number = types.int64 if self.is_whole else types.float64
        return types.Array(number, 1 + len(self.further_axes), "C") if self.is_array else number


@inline
def _as_decimal(total: float) -> float:
    """The number with six decimals that is within rounding error of a sum, or else the sum."""
    nearest = np.rint(total * 1e6) / 1e6
    return nearest if abs(nearest - total) <= 1e-11 + 1e-14 * abs(total) else total


def emit_attempt(context: Any, builder: Any, compiled: Any, values: Any) -> Any:
    """`attempt(function, arguments, is_constraint)`: what it returns as a float, or NaN if it
    raises. A constraint's True is a distance of 0. With `try`, the loop would vectorise badly."""
    context.add_linking_libs([compiled.library])
    returned, arguments = compiled.signature.return_type, cgutils.unpack_tuple(builder, values[1])
    status, value = context.call_internal_no_propagate(
        builder, compiled.fndesc, compiled.signature, arguments
    )
    if isinstance(returned, types.Boolean):
        value = builder.xor(value, values[2])
    value = context.cast(builder, value, returned, types.float64)
    return builder.select(status.is_error, value.type(np.nan), value)


@primitive(lambda function, arguments, is_constraint: types.float64)
def _attempt(call: Any) -> Any:
    (compiled,) = call.types[0].dispatcher.overloads.values()
    return emit_attempt(call.context, call.builder, compiled, call.values)


class Evaluator(NamedTuple):
    """A C function with the contract of `_call_kernels`. Keep it for as long as its address."""

    compiled: Any
    # Roughly, for one setting of a clique.
    cycles: float


def compile_evaluator(
    function: Callable[..., Any], operands: Sequence[Operand], is_constraint: bool
) -> Evaluator:
    # Users' code is not cached on disk, since it may read globals that differ in the next run.
    options = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    compiled = numba.njit(boundscheck=True, forceinline=True, **options)(function)
    try:
        compiled.compile(tuple(operand.numba_type for operand in operands))
    except (errors.NumbaError, errors.UnsupportedBytecodeError) as error:
        raise _short_error(function, str(error)) from None
    returned = compiled.nopython_signatures[0].return_type
    if not isinstance(returned, types.Integer | types.Float | types.Boolean):
        found = f"it returns {returned}; expected one real number, on every path"
        raise _short_error(function, found)
    split = split_violation if is_constraint else split_energy
    namespace = {"function": compiled, "split": split, "np": np, "__name__": __name__}
    namespace |= {"as_decimal": _as_decimal, "attempt": _attempt}
    exec(_source(operands, is_constraint), namespace)  # It holds only numbers and these names.
    n_slow = len(_SLOW_CALL.findall(compiled.inspect_llvm(compiled.signatures[0])))
    cycles = 2 + 30 * n_slow + 30 * sum(operand.is_array for operand in operands)
    return Evaluator(numba.cfunc(SIGNATURE, error_model="numpy")(namespace["evaluate"]), cycles)


def _source(operands: Sequence[Operand], is_constraint: bool) -> str:
    buffers, copies, arguments = [], [], []
    for a, operand in enumerate(operands):
        number = "np.int64" if operand.is_whole else "np.float64"
        read = "as_decimal" if operand.is_decimal else number
        if operand.is_array:
            buffers.append(f"x{a} = np.empty(b{a + 1} - b{a}, {number})")
            value = f"{read}(rows[(b{a} + j) * count + i])"
            copies.append(f"for j in range(len(x{a})): x{a}[j] = {value}")
            shape = (-1, *map(int, operand.further_axes))
            arguments.append(f"x{a}.reshape({shape})" if operand.further_axes else f"x{a}")
        else:
            arguments.append(f"{read}(rows[b{a} * count + i])")
    places = range(len(operands) + 1)
    return _LOOP.format(
        is_constraint=bool(is_constraint),
        starts=", ".join(f"b{a}" for a in places),
        bounds=", ".join(f"bounds[{a}]" for a in places),
        buffers="\n    ".join(buffers),
        copies="\n        ".join(copies),
        arguments=", ".join(arguments),
    )


def _short_error(function: Callable[..., Any], message: str) -> FormulaError:
    """numba's pages of message, cut to the cause and the user's line."""
    code, message = function.__code__, re.sub(r"\x1b\[[\d;]*m", "", message)
    name = re.escape(re.split(r"[/\\]", code.co_filename)[-1])
    found = re.search(rf'{name}(?:", line | \()(\d+)', message)
    # For a name that is not defined, numba gives no line.
    uses = (i for i in dis.get_instructions(code) if f"name '{i.argval}' is not" in message)
    lines_used = [i.positions.lineno for i in uses if i.positions and i.positions.lineno]
    number = int(found[1]) if found else next(iter(lines_used), code.co_firstlineno)
    lines = (line.strip(" >") for line in message.splitlines())
    useful = [line for line in lines if line and not line.startswith("Failed in nopython")]
    cause = useful[0]
    if cause.startswith("No implementation") and len(useful) > 1:
        cause = f"there is no compiled form of {useful[1]}"
    text = linecache.getline(code.co_filename, number).strip()
    return FormulaError(
        f"cannot compile {function.__name__}: {cause[:300]}\n"
        f'  File "{code.co_filename}", line {number}' + (f"\n    {text}" if text else "") + "\n"
        "A term may use numbers, math, NumPy and functions marked @numba.njit. "
        "Categorical states arrive as integers, and all other values as floats"
    )
