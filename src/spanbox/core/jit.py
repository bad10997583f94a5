"""The one way in which spanbox compiles a kernel. Importing this module starts Numba, so import kernels lazily."""

import functools
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
from numba.core import event

_TESTED_NUMBA = "0.68."  # whose private cache is known to fit
_NOT_KEPT = "The kernels cannot be saved, so every run compiles; set NUMBA_CACHE_DIR to a folder that can be written."
_homeless: set[Callable[..., Any]] = set()  # the kernels that have no folder to be kept in


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use and keep the result on disk. Kernels release the GIL, so threads run them side by side.

    A kernel of a quick command avoids NumPy's reductions, such as `max` and `cumsum`: loading those imports SciPy.
    """
    return _cached(function)


def summing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that may add up in any order, which lets its sums use vector instructions."""
    return _cached(function, fastmath={"reassoc"})


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper that is compiled into the kernels that call it. It may not allocate, and so counts no references."""
    return cast(Function, numba.njit(error_model="numpy", forceinline=True, _nrt=False)(function))


def _cached[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    njit = functools.partial(numba.njit, nogil=True, error_model="numpy", **options)
    try:
        compiled = njit(cache=True)(function)
    except RuntimeError:  # Numba has tried NUMBA_CACHE_DIR, the package's folder and the user's cache folder
        _homeless.add(function)
        return cast(Function, njit()(function))
    if numba.__version__.startswith(_TESTED_NUMBA):
        with suppress(AttributeError):
            _speed_up_cache(compiled._cache)
    return cast(Function, compiled)


def _speed_up_cache(cache: Any) -> None:
    """Load kernels without Numba's compiler, which is most of a short command's time.

    This is private to Numba. So it is done only on tested releases, and any failure leads to the public way.
    """
    public_load, public_save = cache.load_overload, cache.save_overload

    def load(signature: Any, context: Any) -> Any:
        try:
            from numba.core.runtime import rtsys

            rtsys.initialize(context)
            return cache._load_overload(signature, context)
        except OSError:
            return None
        except Exception:
            return public_load(signature, context)

    def save(signature: Any, result: Any) -> None:
        try:
            public_save(signature, result)
        except OSError:  # a full disk costs a compile next time, and no more
            _tell(_NOT_KEPT)

    cache.load_overload, cache.save_overload = load, save


@functools.cache
def _tell(notice: str) -> None:
    """Once in a run."""
    logging.getLogger("spanbox").warning(notice)


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """It promises nothing of later runs, since only saving a kernel shows that it can be kept."""

    def on_start(self, started: Any) -> None:
        function = started.data["dispatcher"].py_func
        if function.__module__.startswith("spanbox."):
            _tell("Compiling kernels for this machine.")
        if function in _homeless:
            _tell(_NOT_KEPT)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
