"""A stand-in for CuPy that keeps its arrays in the host's memory, and refuses what CuPy refuses.

Its arrays never become NumPy's by accident, and NumPy's are no operands for them.
"""

import operator
from types import SimpleNamespace

import numpy as np

# The only NumPy functions and array methods that the plugin may count on CuPy to have.
FUNCTIONS = {
    "ascontiguousarray", "concatenate", "copyto", "flatnonzero", "full_like", "isnan",
    "nan_to_num", "zeros", "zeros_like",
}  # fmt: skip
METHODS = {
    "astype",
    "copy",
    "dot",
    "max",
    "reshape",
    "sum",
    "swapaxes",
    "take",
    "transpose",
    "var",
    "view",
}
ATTRIBUTES = {"T", "dtype", "flags", "itemsize", "nbytes", "ndim", "shape", "size"}


def unwrap(value, strict=True):
    if isinstance(value, DeviceArray):
        return value.memory
    if isinstance(value, list | tuple):
        parts = [unwrap(part, strict) for part in value]
        return value._make(parts) if hasattr(value, "_make") else type(value)(parts)
    if strict and isinstance(value, np.ndarray) and value.ndim:
        raise TypeError("a NumPy array is mixed with arrays on the device")
    return value


def wrap(value):
    is_array = isinstance(value, np.ndarray | np.generic)
    return DeviceArray(np.asarray(value)) if is_array else value


def on_device(function):
    def call(*arguments, **options):
        options = {name: unwrap(value) for name, value in options.items()}
        with np.errstate(all="ignore"):
            return wrap(function(*unwrap(arguments), **options))

    return call


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, memory):
        self.memory = memory
        self.data = SimpleNamespace(ptr=memory.ctypes.data)

    def __array__(self, *arguments, **options):
        raise TypeError("an array on the device is used as one of NumPy's")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        assert method == "__call__"
        result = on_device(ufunc)(*inputs, **options)
        return options["out"][0] if "out" in options else result

    def __array_function__(self, function, types, arguments, options):
        return getattr(cupy, function.__name__)(*arguments, **options)

    def __getattr__(self, name):
        if name not in METHODS | ATTRIBUTES:
            raise AttributeError(name)
        found = getattr(self.memory, name)
        return on_device(found) if name in METHODS else wrap(found)

    def __getitem__(self, index):
        return wrap(self.memory[unwrap(index, strict=False)])  # CuPy uploads indices itself.

    def __setitem__(self, index, value):
        operator.setitem(self.memory, unwrap(index, strict=False), unwrap(value))

    def __len__(self):
        return len(self.memory)

    def __iter__(self):
        return map(wrap, self.memory)

    def __float__(self):
        return float(self.memory)

    def __bool__(self):
        return bool(self.memory)


stream = SimpleNamespace(ptr=0, synchronize=lambda: None)
cupy = SimpleNamespace(
    array=lambda array, order: DeviceArray(np.array(array, order=order)),
    asnumpy=lambda array: np.array(array.memory, order="C"),
    cuda=SimpleNamespace(
        Device=lambda: SimpleNamespace(compute_capability="90"), get_current_stream=lambda: stream
    ),
    **{name: on_device(getattr(np, name)) for name in FUNCTIONS},
)
