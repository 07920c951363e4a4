"""What the engine's vector language and NumPy's scalar functions mean in one GPU thread."""

import functools
import math
from types import ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.cuda import libdevice

from energymodels.numerics import vectors
from energymodels.numerics.vectors import VectorType, primitive
from energymodels_cuda.porting import Port

__all__ = ["MEANINGS", "add_extremes"]

_LANE = VectorType(types.float32, 1)


@primitive(lambda number: _LANE)
def _splat(call: Any) -> Any:
    return call.operand(0, _LANE)


@primitive(lambda: _LANE)
def _lane_numbers(call: Any) -> Any:
    return _LANE.llvm(0.0)


@primitive(lambda array, offset: VectorType(array.dtype, 1))
def _load(call: Any) -> Any:
    return call.read()


def _sign(x: float) -> float:
    return 1.0 if x > 0 else -1.0 if x < 0 else x


def _square(x: float) -> float:
    return x * x


def _clip(x: float, lower: float, upper: float) -> float:
    return lower if x < lower else upper if x > upper else x


def _logaddexp(a: float, b: float) -> float:
    return a + math.log(2) if a == b else max(a, b) + math.log1p(math.exp(-abs(a - b)))


def _dot(a: Any, b: Any) -> float:
    if len(a) != len(b):
        raise ValueError("lengths differ")
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


# numba-cuda compiles only some of NumPy's functions. These stand in for others, on numbers.
_NUMPY: dict[Any, Any] = {
    **{getattr(np, name): getattr(math, name) for name in ("exp", "expm1", "log1p", "sqrt")},
    **{getattr(np, name): getattr(math, name) for name in ("isinf", "isfinite", "copysign")},
    **{getattr(np, name): getattr(libdevice, name) for name in ("ceil", "floor", "rint", "trunc")},
    **{np.abs: abs, np.fabs: abs, np.power: pow, np.sign: _sign, np.square: _square},
    **{np.clip: _clip, np.logaddexp: _logaddexp, np.dot: _dot},
}


@functools.cache
def add_extremes() -> None:
    """numba-cuda's own `x.max()` and `x.min()` allocate, which a kernel cannot."""
    from numba.cuda.extending import overload
    from numba.cuda.np.arraymath import npy_max, npy_min

    for function in (npy_max, np.max):
        overload(function)(lambda a: lambda a: a.flat[a.argmax()])
    for function in (npy_min, np.min):
        overload(function)(lambda a: lambda a: a.flat[a.argmin()])


def _numpy_with(replacements: dict[Any, Any]) -> ModuleType:
    module, port = ModuleType("numpy_on_the_device"), Port(replacements, {})
    vars(module).update({name: x for name, x in vars(np).items() if not name.startswith("_")})
    for name, value in list(vars(module).items()):
        if any(value is old for old in replacements):
            setattr(module, name, port(value))
    return module


MEANINGS: dict[Any, Any] = {
    vectors.splat: _splat,
    vectors.lane_numbers: _lane_numbers,
    vectors.load: _load,
    np: _numpy_with(_NUMPY),
    **_NUMPY,
}
