"""Parse two large files at once. A command owns its process, so it may fork."""

import os
import pickle
import signal
import sys
from collections.abc import Callable


def side_by_side[T, U](work: Callable[[], T], meanwhile: Callable[[], U]) -> tuple[T, U]:
    """Both hold the GIL, so `work` runs in a child process where forking is safe."""
    if sys.platform != "linux" or "llvmlite.binding" in sys.modules:  # kernels may have started threads
        other = meanwhile()
        return work(), other
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            os.close(reading)
            with os.fdopen(writing, "wb") as pipe:
                pickle.dump(work(), pipe, pickle.HIGHEST_PROTOCOL)
        finally:
            os._exit(0)
    os.close(writing)
    try:
        with os.fdopen(reading, "rb") as pipe:
            other = meanwhile()
            try:
                return pickle.load(pipe), other
            except EOFError, pickle.UnpicklingError:  # the work failed, and doing it here raises its error
                return work(), other
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
