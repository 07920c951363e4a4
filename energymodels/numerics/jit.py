"""The one place that sets numba's options and its disk cache."""

import contextlib
import functools
import hashlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, ccallback, sigutils
from numba.extending import register_jitable

__all__ = ["Callback", "inline", "kernel", "subroutine"]

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels never allocate, so they need no reference counts. `fastmath` stays off: it would make
# infinities undefined and let the compiler reorder sums.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    _attach_cache(dispatcher, function)
    return cast(Function, dispatcher)


def subroutine(function: Function) -> Function:
    """Let kernels call a function."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def inline(function: Function) -> Function:
    """Let kernels call a function at no cost."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


class Callback:
    """A function that kernels call by address, so that a new one recompiles none of them."""

    def __init__(self, function: Callable[..., None], signature: Any) -> None:
        self.function = function
        self.signature = signature

    @functools.cached_property
    def _compiled(self) -> Any:
        signature = sigutils.normalize_signature(self.signature)
        compiled = ccallback.CFunc(self.function, signature, locals={}, options=dict(_OPTIONS))
        _attach_cache(compiled, self.function)
        compiled.compile()
        _LIVE_CALLBACKS.append(compiled)
        return compiled

    @property
    def address(self) -> int:
        return int(self._compiled.address)


# Two threads may compile one callback at once, and either's address may be in use.
_LIVE_CALLBACKS: list[Any] = []


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """numba's cache, which also notices edits to callees in other files."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        sources = _source_stamp(Path(function.__code__.co_filename))
        stamp = (self._impl.locator.get_source_stamp(), sources, numba.config.BOUNDSCHECK)
        self._cache_file = caching.IndexDataCacheFile(
            self._cache_path, self._impl.filename_base, stamp
        )

    def load_overload(self, signature: Any, context: Any) -> Any:
        compiled = super().load_overload(signature, context)
        if compiled is None:
            _announce_compiling()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # A full disk costs a recompilation, nothing more.
            super().save_overload(signature, compiled)


def _attach_cache(compiled: Any, function: Callable[..., Any]) -> None:
    # numba found no folder that it can write to, or the function has no file.
    with contextlib.suppress(RuntimeError, OSError):
        compiled._cache = _Cache(function)


@functools.cache
def _source_stamp(path: Path) -> str:
    """A digest of a file, and of the kernel code that it imports, however indirectly."""
    source, root = path.read_bytes(), Path(__file__).parents[2]
    modules = re.findall(
        rb"^from (energymodels\.(?:numerics\.\w+|\S+_kernels)) import", source, re.M
    )
    stamps = (_source_stamp(root / f"{name.decode().replace('.', '/')}.py") for name in modules)
    return hashlib.sha256(source + "".join(stamps).encode()).hexdigest()


@functools.cache
def _announce_compiling() -> None:
    print("energymodels: compiling kernels for this CPU; later runs reuse them", file=sys.stderr)
