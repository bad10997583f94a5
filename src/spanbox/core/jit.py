"""The one way in which spanbox compiles a kernel. Importing this module starts Numba, so import kernels lazily."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use and keep the result on disk. Kernels release the GIL, so threads run them side by side.

    A kernel of a quick command avoids NumPy's reductions, such as `max` and `cumsum`: loading those imports SciPy.
    """
    return _cached(function)


def summing_kernel(function: Function) -> Function:
    """A kernel that may add up in any order, which lets its sums use vector instructions."""
    return _cached(function, fastmath={"reassoc"})


def inlined(function: Function) -> Function:
    """A helper that is compiled into the kernels that call it. It may not allocate, and so counts no references."""
    return cast(Function, numba.njit(error_model="numpy", forceinline=True, _nrt=False)(function))


def _cached(function: Function, **options: Any) -> Function:
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # no folder can be written, so every run compiles
        compiled._cache = _QuickCache(function)
    return cast(Function, compiled)


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Numba's `cache=True`, less its loading of the whole compiler, which is most of a short command's time."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with suppress(OSError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):  # a full disk costs a compile next time, and no more
            super().save_overload(signature, result)


class _CompileNotice(event.Listener):  # type: ignore[misc]
    told = False

    def on_start(self, started: Any) -> None:
        if not self.told and started.data["dispatcher"].py_func.__module__.startswith("spanbox."):
            self.told = True
            logging.getLogger("spanbox").warning("Compiling kernels for this machine; later runs skip this.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
