"""Rebuilding the engine's functions, and users', as functions that a GPU thread can call."""

import dis
import functools
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from types import CellType, CodeType, FunctionType
from typing import Any

from numba import cuda

from energymodels.numerics import vectors

__all__ = ["ONE_LANE", "Port"]

# A thread holds one lane of one unit, where the CPU holds vectors of many.
ONE_LANE = {"WIDTH": 1, "PIECE": 1, "STREAM_WORDS": 4}

# The modules whose functions are the compiler's to translate.
_LIBRARIES = ("numba", "numpy")
_PACKAGES = ("energymodels", "energymodels_cuda")


class Port:
    """Copies a function and all that it calls, with some names given other meanings.

    `meanings` maps an object to what stands in for it. `names` gives values to globals and
    builtins by their name, in the engine's own functions alone.
    """

    def __init__(self, meanings: Mapping[Any, Any], names: Mapping[str, Any]) -> None:
        self._meanings, self._names = meanings, names
        self._by_identity = {id(old): new for old, new in meanings.items()}
        self._done: dict[FunctionType, Any] = {}

    def where(self, meanings: Mapping[Any, Any]) -> "Port":
        return Port({**self._meanings, **meanings}, self._names)

    def __call__(self, value: Any) -> Any:
        value = self._by_identity.get(id(value), value)
        if type(value).__name__ == "CPUDispatcher":
            value = value.py_func
        if not isinstance(value, FunctionType) or _is_native(value):
            return value
        if value not in self._done:
            is_ours = (value.__module__ or "").partition(".")[0] in _PACKAGES
            known = ChainMap(dict(self._names) if is_ours else {}, value.__globals__)
            used = (name for name in _global_names(value.__code__) if name in known)
            names = {name: self(known[name]) for name in used}
            cells = [self(cell.cell_contents) for cell in value.__closure__ or ()]
            self._done[value] = _rebuilt(_Copy(value, names, cells))
        return self._done[value]


def _is_native(function: FunctionType) -> bool:
    """Whether the compiler knows a function as it is. Primitives all come from `vectors`."""
    module = function.__module__ or ""
    return module.partition(".")[0] in _LIBRARIES or module == vectors.__name__


class _Copy:
    """Copies that read the same objects are equal, so that kernels share what they can."""

    def __init__(self, function: FunctionType, names: dict[str, Any], cells: list[Any]) -> None:
        self.function, self.names, self.cells = function, names, cells
        self._key = (function, *map(id, names.values()), *map(id, cells))

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Copy) and self._key == other._key


@functools.lru_cache(maxsize=1024)
def _rebuilt(copy: _Copy) -> Callable[..., Any]:
    old, cells = copy.function, tuple(map(CellType, copy.cells))
    spelling = {"range": "own_range"} if "range" in copy.names else {}  # numba guards that name.
    names = {spelling.get(name, name): value for name, value in copy.names.items()}
    code = old.__code__.replace(co_names=tuple(spelling.get(n, n) for n in old.__code__.co_names))
    new = FunctionType(
        code, names | {"__name__": old.__module__}, old.__name__, old.__defaults__, cells
    )
    new.__kwdefaults__ = old.__kwdefaults__
    compiled: Callable[..., Any] = cuda.jit(new, device=True)
    return compiled


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)
