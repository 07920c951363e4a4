"""The kernels as Python, under numba's CUDA simulator. NUMBA_ENABLE_CUDASIM=1 must be set."""

import inspect

import numpy as np
from numba import cuda

from energymodels.numerics import vectors
from energymodels_cuda.device import Gpu
from energymodels_cuda.formulas import attempt
from energymodels_cuda.porting import ONE_LANE, Port
from energymodels_cuda.runtime import Runtime
from tests.energymodels_cuda.arrays import cupy, unwrap


def item(array, offset, like=None):
    assert 0 <= offset < array.size
    return array.flat[offset]


def store(array, offset, value):
    assert 0 <= offset < array.size
    array.flat[offset] = value


def fma(a, b, c):
    a, b, c = np.array([a, b, c], np.float32).astype(np.float64)
    return np.float32(a * b + c)


def where(condition, if_true, if_false):
    is_wide = np.float64 in (type(if_true), type(if_false))
    return (np.float64 if is_wide else np.float32)(if_true if condition else if_false)


def attempt_in_python(function, arguments, is_constraint):
    names = inspect.signature(function.py_func).parameters
    try:
        value = function.py_func(**dict(zip(names, arguments, strict=True)))
    except Exception:
        return np.nan
    return np.float64(value ^ is_constraint if isinstance(value, bool | np.bool_) else value)


MEANINGS = {
    vectors.as_bits: lambda x: x.view(np.uint32),
    vectors.as_float: lambda bits: bits.view(np.float32),
    vectors.box: lambda value: (value,),
    vectors.first_lane: np.float32,
    vectors.fma: fma,
    vectors.gather: lambda array, offset, index: item(array, offset + int(index)),
    vectors.item: item,
    vectors.lane_bits: int,
    vectors.lane_numbers: lambda: np.float32(0),
    vectors.load: item,
    vectors.load_like: item,
    vectors.narrow: np.float32,
    vectors.splat: np.float32,
    vectors.sqrt: np.sqrt,
    vectors.store: store,
    vectors.to_float: np.float32,
    vectors.where: where,
    vectors.widen: np.float64,
    attempt: attempt_in_python,
}


class SimulatedRuntime(Runtime):
    def __init__(self):
        self.xp, self.port = cupy, Port(MEANINGS, ONE_LANE)

    def bind(self, kernel, *arguments):
        kernel, arguments = self.port(kernel), unwrap(arguments)

        def launch(n_threads, *integers):
            @cuda.jit
            def entry():
                with np.errstate(all="ignore"):
                    kernel(n_threads, *arguments, *integers)

            entry[n_threads + 1, 1]()  # A launch has threads to spare, which must do nothing.

        return launch


def simulated_gpu():
    return Gpu(SimulatedRuntime())
