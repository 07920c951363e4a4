"""`device="cuda"`: the engine's own kernels, compiled for an NVIDIA GPU.

The verbs find `open_gpu` through the entry-point group `energymodels.devices`.
"""

import functools
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from energymodels_cuda.device import Gpu

__all__ = ["NoGpuError", "open_gpu"]

_OR_CPU = "or leave out device= to run on the CPU"


class NoGpuError(RuntimeError):
    """A GPU was asked for, and the card, its driver or the libraries for it are missing."""


def open_gpu() -> "Gpu":
    """CuPy's current device."""
    try:
        import cupy
        import numba_cuda  # noqa: F401
    except ImportError as error:
        raise NoGpuError(
            f"device='cuda' needs numba-cuda and CuPy ({error}); install them with "
            f"pip install 'numba-cuda[cu12]' 'cupy-cuda12x[ctk]', {_OR_CPU}"
        ) from error
    from numba import cuda

    if cuda.config.ENABLE_CUDASIM:
        raise NoGpuError(
            f"device is 'cuda', and NUMBA_ENABLE_CUDASIM puts a simulator in its place; "
            f"unset it, {_OR_CPU}"
        )
    try:
        device = cupy.cuda.Device()
        device.synchronize()  # This also makes the device's context current on this thread.
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise NoGpuError(
            f"device is 'cuda', and no usable NVIDIA GPU was found ({error}); check nvidia-smi "
            f"and CUDA_VISIBLE_DEVICES, {_OR_CPU}"
        ) from error
    return _gpu(device.id)


@functools.cache
def _gpu(number: int) -> "Gpu":
    import cupy
    from cuda.bindings import driver

    from energymodels_cuda.device import Gpu
    from energymodels_cuda.runtime import Runtime

    return Gpu(Runtime(cupy, driver))
