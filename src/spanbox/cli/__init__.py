"""The `spanbox` command: parse options, call the library, print."""

import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from spanbox.core.errors import SpanboxError

if TYPE_CHECKING:
    from cyclopts import App

_GROUPS = {
    "data": "Build, convert, split, merge, check and look at data sets.",
    "proposals": "Convert, label, generate and check temporal proposal lists.",
    "boost": "Train and use classifiers of boosted pixel comparisons.",
}


def _version() -> str:
    from importlib.metadata import version

    return version("spanbox")


def application() -> App:
    from cyclopts import App, Parameter

    from spanbox.cli import audit, boost, data, detectors, evaluation, proposals, tracking

    app = App(
        "spanbox",
        help="Prepare data, propose regions, train fast CPU models and score any detector.\n\nExample: spanbox demo",
        version=_version,
        default_parameter=Parameter(negative=()),
        help_format="plaintext",
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for name, module in (("data", data), ("proposals", proposals), ("boost", boost)):
        group = App(name, help=f"{_GROUPS[name]}\n\nExample: {module.EXAMPLE}")
        app.command(group)
        for command in module.COMMANDS:
            group.command(command)
    for command in (*evaluation.COMMANDS, *audit.COMMANDS, *detectors.COMMANDS, *tracking.COMMANDS, boost.bsip):
        app.command(command)
    return app


def _dispatch(arguments: Sequence[str]) -> int:
    from cyclopts import CycloptsError, UnusedCliTokensError

    from spanbox.cli.terminal import BAR

    app = application()
    try:
        with BAR:
            return int(app(arguments, exit_on_error=False, print_error=False) or 0)
    except UnusedCliTokensError as error:
        extra = " ".join(error.unused_tokens or ())
        raise SpanboxError(f"{extra!r} is left over; lists take commas, and paths with spaces need quotes") from error
    except CycloptsError as error:
        name = arguments[0] if arguments else ""
        meant = [f"`spanbox {group} {name}`" for group in _GROUPS if name in app[group] and name not in app]
        cause = f"there is no command {name!r}; use {' or '.join(meant)}" if meant else str(error)
        raise SpanboxError(cause) from error


def run(arguments: Sequence[str]) -> int:
    """The exit status: 0 done, 1 a check found faults, 2 unusable input or options, 130 interrupted."""
    try:
        return _dispatch(arguments)
    except KeyboardInterrupt as interrupt:
        print(f"spanbox: {str(interrupt) or 'interrupted'}", file=sys.stderr)
        return 130
    except BrokenPipeError:  # the reader of our output has gone, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (SpanboxError, OSError, MemoryError) as error:
        print(f"spanbox: error: {str(error) or 'out of memory'}", file=sys.stderr)
        return 2


def main() -> None:
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # idle BLAS threads would spin on the cores that we need
    gc.set_threshold(200_000)  # starting up makes many objects and no garbage
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a class name must not fail on a narrow terminal
    # A scheduler's SIGTERM saves a checkpoint and cleans up, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.getLogger("spanbox").propagate = False  # to Python's last resort: standard error, wherever it then points
    for name in ("distributed.client", "tornado.application"):  # a lost cluster gets one message, and no tracebacks
        logging.getLogger(name).disabled = True
    status = run(sys.argv[1:])
    gc.freeze()  # no collection on the way out
    sys.exit(status)
