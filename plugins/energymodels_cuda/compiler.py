"""From a kernel and its arguments to machine code."""

import re
from typing import Any

import numba
from numba import cuda, types

__all__ = ["BLOCK", "assemble", "compile_ptx", "type_of"]

# Threads in a block.
BLOCK = 128


def type_of(value: Any) -> Any:
    """The type of an argument: a number, a C-contiguous array, or a named tuple of such."""
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([type_of(part) for part in value], type(value))
    if isinstance(value, int | float):
        return types.int64 if isinstance(value, int) else types.float64
    return types.Array(numba.from_dtype(value.dtype), value.ndim, "C")


def compile_ptx(
    kernel: Any, signature: tuple[Any, ...], capability: tuple[int, int]
) -> tuple[str, str]:
    """The PTX of a ported kernel, and the name of its entry."""
    ptx, _ = cuda.compile(
        kernel.py_func, signature, device=False, abi="numba", cc=capability, launch_bounds=BLOCK
    )
    return ptx, re.findall(r"\.entry\s+([\w$]+)", ptx)[0]


def assemble(ptx: str, capability: tuple[int, int]) -> bytes:
    """Machine code, which loads on drivers that are too old for the PTX."""
    from cuda.bindings import nvjitlink

    linker, source = nvjitlink.create(1, ["-arch=sm_{}{}".format(*capability)]), ptx.encode()
    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, source, len(source), "kernel.ptx")
        nvjitlink.complete(linker)
        cubin = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, cubin)
    finally:
        nvjitlink.destroy(linker)
    return bytes(cubin)
