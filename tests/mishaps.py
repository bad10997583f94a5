"""Run a command in a process of its own, and kill it or fill its disk on the way."""

import contextlib
import io
import multiprocessing
import os
import resource
import signal
import sys
from typing import NamedTuple

from spanbox import cli

_CHANGES = ("os.rename", "os.mkdir", "os.remove", "os.rmdir")
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["spanbox.study.demo", "spanbox.report.charts", "scipy.sparse.csgraph", "timm"])


class Ending(NamedTuple):
    status: int
    changes: int = 0  # how often it changed the working folder
    err: str = ""


def _child(arguments, folder, kill_at, kill_signal, file_bytes, answer):
    os.chdir(folder)
    changes = 0

    def watch(event, details):
        nonlocal changes
        writes = event == "open" and isinstance(details[2], int) and details[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in _CHANGES) and os.path.abspath(str(details[0])).startswith(folder):  # noqa: PTH100
            changes += 1
            if changes == kill_at:
                os.kill(os.getpid(), kill_signal)

    sys.addaudithook(watch)
    if file_bytes is not None:  # a write past this fails half done, as on a full disk
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))
    sys.argv[1:] = arguments
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(err := io.StringIO()):
        try:
            cli.main()
        except SystemExit as end:
            answer.put(Ending(end.code, changes, err.getvalue()))


def run(arguments, *, kill_at=None, kill_signal=signal.SIGKILL, file_bytes=None):
    """The signal comes just before the command's change number `kill_at` to the working folder."""
    answer = _CONTEXT.SimpleQueue()
    process = _CONTEXT.Process(target=_child, args=(arguments, os.getcwd(), kill_at, kill_signal, file_bytes, answer))  # noqa: PTH109
    process.start()
    process.join()
    return Ending(process.exitcode) if answer.empty() else answer.get()
