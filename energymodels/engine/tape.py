"""Recording the calls that a short step makes, so that it can be repeated at almost no cost.

numba takes about as long to unpack a sweep's arguments as a small model takes to sweep. A tape
unpacks them once, and compiled code then makes its consecutive calls of kernels.
"""

import functools
import itertools
import math
import struct
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, ParamSpec

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core.dispatcher import Dispatcher

from energymodels.engine._tape_kernels import DONE, RAISED, REFUSED, play_calls
from energymodels.engine.threads import run_parts
from energymodels.numerics.arrays import Array

__all__ = ["Tape", "issue", "issue_in_parts", "issued", "words_of"]

Arguments = ParamSpec("Arguments")
Call = tuple[Callable[..., Any], tuple[Any, ...]]

_INTEGERS = int, np.integer

_recording: ContextVar[list[Call] | None] = ContextVar("energymodels_tape", default=None)
# For each kernel and kinds of arguments: the address of its caller, and what keeps that in memory.
_callers: dict[tuple[Any, ...], tuple[int, Any]] = {}


def issue(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function, or, if a tape is being recorded, add the call to that."""
    if (calls := _recording.get()) is None:
        return function(*arguments)
    return calls.append((function, arguments))


def issued(function: Callable[Arguments, Any]) -> Callable[Arguments, Any]:
    """Make every call of a Python function an `issue`."""
    return functools.wraps(function)(lambda *arguments: issue(function, *arguments))  # type: ignore[return-value]


def issue_in_parts(task: Callable[..., None], *splits: list[slice]) -> None:
    """Issue `task(part, *shares)` for each thread's share of each split, to run at once."""
    if len(splits[0]) == 1:
        return task(0, *(split[0] for split in splits))
    tapes = [Tape(task, part, *shares) for part, shares in enumerate(zip(*splits, strict=True))]
    issue(run_parts, lambda part: tapes[part].play(), len(tapes))
    return None


class Tape:
    """What `task(*arguments)` issues. Whatever else it does happens once, while it is recorded.

    The calls keep their arguments, so all that varies from play to play must lie in arrays.
    """

    def __init__(self, task: Callable[..., None], *arguments: Any) -> None:
        calls: list[Call] = []
        token = _recording.set(calls)
        try:
            task(*arguments)
        finally:
            _recording.reset(token)
        self._pieces: list[Callable[[], Any]] = []
        for are_kernels, run in itertools.groupby(calls, lambda c: isinstance(c[0], Dispatcher)):
            if are_kernels:
                self._pieces.append(_Kernels(list(run)))
            else:
                self._pieces += [functools.partial(function, *values) for function, values in run]

    def play(self, n_times: int = 1) -> bool:
        """Make the calls, over and over. Stop at any that returns False, and return that."""
        if len(self._pieces) == 1 and isinstance(self._pieces[0], _Kernels):
            return self._pieces[0](n_times)
        return all(piece() is not False for _ in range(n_times) for piece in self._pieces)


def words_of(values: tuple[Any, ...], address: Callable[[Any], int], kinds: list[Any]) -> list[int]:
    """Numbers, contiguous arrays and tuples of them as kernels receive them, in 64-bit words.

    All that sets their types is added to `kinds`.
    """
    words: list[int] = []
    for value in values:
        kinds.append(type(value))
        if isinstance(value, tuple):
            words += words_of(value, address, kinds)
            kinds.append(len(value))
        elif isinstance(value, float):
            words += struct.unpack("q", struct.pack("d", value))
        elif isinstance(value, _INTEGERS):
            words.append(int(value))
        elif value.flags.c_contiguous:
            shape, size = value.shape, value.itemsize
            kinds += value.dtype, len(shape)
            # An axis of length 1 may report any stride, and kernels count on the usual one.
            strides = [size * math.prod(shape[axis:]) for axis in range(1, len(shape))]
            # The first two words are for a memory manager and a Python object.
            words += 0, 0, value.size, size, address(value), *shape, *strides, size
        else:
            raise ValueError(f"an array of shape {value.shape} is not contiguous")
    return words


class _Kernels:
    """Consecutive calls of kernels. Each is the words: caller, outcome, arguments."""

    def __init__(self, calls: list[Call]) -> None:
        self._calls = calls  # The arrays must outlive their addresses.
        words, starts = list[int](), []
        for function, arguments in calls:
            kinds: list[Any] = [function]
            own = words_of(arguments, _address, kinds)
            if (key := tuple(kinds)) not in _callers:
                _callers.setdefault(key, _new_caller(function, arguments))
            starts.append(len(words))
            words += _callers[key][0], DONE, *own
        self._words, self._starts = np.array(words, np.int64), np.array(starts, np.int64)
        self._address = _address(self._words)

    def __call__(self, n_times: int = 1) -> bool:
        outcome = play_calls(self._words, self._address, self._starts, n_times)
        if outcome == RAISED:
            raise IndexError("a kernel on a tape went out of bounds")
        return outcome == DONE


def _address(array: Array) -> int:
    return array.ctypes.data


def _new_caller(kernel: Any, arguments: tuple[Any, ...]) -> tuple[int, Any]:
    """Machine code that takes the address of a call's words, and passes them to the kernel."""
    types = tuple(map(numba.typeof, arguments))
    kernel.compile(types)
    compiled, word = kernel.overloads[types], ir.IntType(64)
    returned = compiled.signature.return_type
    shape = compiled.target_context.call_conv.get_function_type(returned, types)
    callee = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)

    module = ir.Module()
    caller = ir.Function(module, ir.FunctionType(ir.VoidType(), [word.as_pointer()]), "call")
    builder = ir.IRBuilder(caller.append_basic_block())

    def place(index: int, kind: Any) -> Any:
        return builder.bitcast(builder.gep(caller.args[0], [word(index)]), kind.as_pointer())

    # numba's functions take places for their result and their exception, and return a status.
    result, exception = builder.alloca(word, 8), builder.alloca(word)
    places = map(builder.bitcast, (result, exception), shape.args)
    values = [builder.load(place(at, kind)) for at, kind in enumerate(shape.args[2:], 2)]
    status = builder.call(builder.inttoptr(word(callee), shape.as_pointer()), [*places, *values])
    outcome = word(DONE)
    if returned == numba.boolean:
        is_true = builder.trunc(builder.load(result), ir.IntType(1))
        outcome = builder.select(is_true, outcome, word(REFUSED))
    has_raised = builder.icmp_signed(">", status, status.type(0))
    builder.store(builder.select(has_raised, word(RAISED), outcome), place(1, word))
    builder.ret_void()

    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        opt=0, jit=True
    )
    engine = binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine)
    return engine.get_function_address("call"), engine
