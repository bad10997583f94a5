"""The `spanbox` command: parse options, call the library, print."""

import gc
import importlib
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from types import ModuleType

from spanbox.cli.parser import Command, CommandParser, Parser, suggestion
from spanbox.cli.terminal import BAR
from spanbox.core.errors import SpanboxError

_ABOUT = "Audit labels, train and score detectors, pick thresholds that hold, ship, and measure in video."
_GROUPS = {
    "data": "Build, convert, split, merge, check and look at data sets.",
    "proposals": "Convert, label, generate and check temporal proposal lists.",
    "boost": "Train and use classifiers of boosted pixel comparisons.",
}
_MODULE_OF = {
    "audit": "audit",
    **dict.fromkeys(["eval", "compare"], "evaluation"),
    **dict.fromkeys(["train", "detect", "export", "features", "study", "demo"], "detectors"),
    **dict.fromkeys(["track", "exposure"], "tracking"),
    "bsip": "boost",
}  # of the commands outside those groups; only the one that runs is imported


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"spanbox.cli.{name}")


def commands_of(group: str | None) -> dict[str, Command]:
    if group:
        return {command.__name__.rstrip("_"): command for command in _module(group).COMMANDS}
    return {name: _command(name) for name in _MODULE_OF}


def _command(name: str) -> Command:
    command: Command = getattr(_module(_MODULE_OF[name]), "eval_" if name == "eval" else name)
    return command


def _dispatch(arguments: Sequence[str]) -> int:
    group = arguments[0] if arguments and arguments[0] in _GROUPS else None
    path, words = arguments[: 1 + bool(group)], arguments[1 + bool(group) :]
    name = "".join(path[bool(group) :])
    if not name or name in ("-h", "--help"):
        _overview(group).print_help()
        return 0
    if name == "--version":
        from importlib.metadata import version

        print(version("spanbox"))
        return 0
    if name not in (commands_of(group) if group else _MODULE_OF):
        raise SpanboxError(f"there is no command {' '.join(path)!r}{_meant(name, group)}")
    command = commands_of(group)[name] if group else _command(name)
    try:
        positional, keywords = CommandParser(path, command).parse(words)
    except SystemExit:  # it has printed the help
        return 0
    with BAR:
        return command(*positional, **keywords)


def _overview(group: str | None) -> Parser:
    """Only for its help."""
    about, example = (_GROUPS[group], _module(group).EXAMPLE) if group else (_ABOUT, "spanbox demo")
    parser = Parser([group] if group else [], f"{about}\n\nExample: {example}", "Commands")
    summaries = {name: str(command.__doc__).partition("\n")[0] for name, command in commands_of(group).items()}
    for name, summary in (summaries if group else _GROUPS | summaries).items():
        parser.arguments.add_argument(name, help=summary)
    if not group:
        parser.options.add_argument("--version", action="store_true", help="Show the version.")
    parser.usage = "%(prog)s COMMAND ..."
    return parser


def _meant(name: str, group: str | None) -> str:
    if in_groups := [f"`spanbox {own} {name}`" for own in _GROUPS if name in commands_of(own)]:
        return f"; use {' or '.join(in_groups)}"
    return suggestion(name, list(commands_of(group) if group else _GROUPS | _MODULE_OF)) or "; --help lists them"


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
    if "triton" not in sys.modules:  # which comes with PyTorch, and lists all that is not collected as leaks
        gc.freeze()  # no collection on the way out
    sys.exit(status)
