"""One GPU: arrays through CuPy, and launches through the driver."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from energymodels.engine.tape import words_of
from energymodels.numerics.arrays import Array
from energymodels_cuda import compiler
from energymodels_cuda.counting import upward_range
from energymodels_cuda.lanes import MEANINGS, add_extremes
from energymodels_cuda.porting import ONE_LANE, Port

__all__ = ["Launch", "Runtime"]

# `launch(n_threads, *integers)`.
Launch = Callable[..., None]


class Runtime:
    """Everything goes to CuPy's current stream, so kernels and matrix products stay in order."""

    def __init__(self, cupy: Any, driver: Any) -> None:
        add_extremes()
        self.xp, self._driver = cupy, driver
        self.port = Port(MEANINGS, ONE_LANE | {"range": upward_range})
        self._capability = divmod(int(cupy.cuda.Device().compute_capability), 10)
        self._function = functools.lru_cache(maxsize=1024)(self._load)

    def put(self, array: Any) -> Array:
        """A copy on the device."""
        copy: Array = self.xp.array(array, order="C")
        return copy

    def get(self, array: Array) -> Array:
        """A copy on the host, once the work before it is done."""
        copy: Array = self.xp.asnumpy(array)
        return copy

    def wait(self) -> None:
        self.xp.cuda.get_current_stream().synchronize()

    def bind(self, kernel: Any, *arguments: Any) -> Launch:
        """Prepare launches of `kernel(n_threads, *arguments, *integers)`.

        numba would take the arguments apart at every launch, which costs more than a small kernel.
        """
        kernel = self.port(kernel)
        n_integers = kernel.py_func.__code__.co_argcount - len(arguments) - 1
        everything = (0, *arguments, *[0] * n_integers)
        function = self._function(kernel, tuple(map(compiler.type_of, everything)))
        words = np.array(words_of(everything, lambda array: array.data.ptr, []), np.int64)
        pointers = words.ctypes.data + 8 * np.arange(len(words), dtype=np.uint64)
        address, last = pointers.ctypes.data, slice(len(words) - n_integers, None)

        def launch(n_threads: int, *integers: int, _alive: Any = (arguments, pointers)) -> None:
            if n_threads:
                words[0], words[last] = n_threads, integers
                shape = -(-n_threads // compiler.BLOCK), 1, 1, compiler.BLOCK, 1, 1
                stream = self.xp.cuda.get_current_stream().ptr
                _checked(self._driver.cuLaunchKernel(function, *shape, 0, stream, address, 0))

        return launch

    def launch(self, kernel: Any, n_threads: int, *arguments: Any) -> None:
        self.bind(kernel, *arguments)(n_threads)

    def _load(self, kernel: Any, signature: tuple[Any, ...]) -> Any:
        ptx, name = compiler.compile_ptx(kernel, signature, self._capability)
        module = _checked(self._driver.cuModuleLoadData(compiler.assemble(ptx, self._capability)))
        return _checked(self._driver.cuModuleGetFunction(module, name.encode()))


def _checked(outcome: tuple[Any, ...]) -> Any:
    """The driver's functions return a status, and then their result if they have one."""
    if outcome[0]:
        raise RuntimeError(f"the CUDA driver reported {outcome[0].name}")
    return outcome[-1]
