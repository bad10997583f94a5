"""Shorten the wait for Numba. A command owns its process, so it may do what the library must not."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")
_BLAS = "scipy.linalg.cython_blas"
_work: list[Callable[[], Any]] = []  # a forked child finds its job here, so the job need not be pickled


def start_numba() -> None:
    """Numba imports SciPy to see whether BLAS is there. That is a third of its start, and no kernel here uses BLAS."""
    if _BLAS not in sys.modules:
        sys.modules[_BLAS] = None  # type: ignore[assignment]
        try:
            import numba.np.arraymath  # noqa: F401
        finally:
            del sys.modules[_BLAS]


def _run_work() -> Any:
    return _work[0]()


def side_by_side(work: Callable[[], T], meanwhile: Callable[[], object]) -> T:
    """Parsing and starting Numba both hold the GIL, so `work` runs in a child process where forking is safe."""
    if sys.platform != "linux" or "numba" in sys.modules:
        return work()
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    _work[:] = [work]
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        result = child.submit(_run_work)
        meanwhile()
        return result.result()  # type: ignore[no-any-return]
