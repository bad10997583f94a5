"""The one way in which spanbox compiles a kernel. Importing this module starts Numba, so import kernels lazily."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use and keep the result on disk. Kernels release the GIL, so threads run them side by side."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def summing_kernel(function: Function) -> Function:
    """A kernel that may add up in any order, which lets its sums use vector instructions."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc"})(function))


def inlined(function: Function) -> Function:
    """A helper that is compiled into the kernels that call it. It may not allocate, and so counts no references."""
    return cast(Function, numba.njit(error_model="numpy", forceinline=True, _nrt=False)(function))


class _CompileNotice(event.Listener):  # type: ignore[misc]
    told = False

    def on_start(self, started: Any) -> None:
        if not self.told and started.data["dispatcher"].py_func.__module__.startswith("spanbox."):
            self.told = True
            logging.getLogger("spanbox").info("Compiling kernels for this machine; later runs skip this.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
