"""Make a command's argument parser from its signature and its docstring.

It is argparse, and only for the command that runs: importing a larger library takes longer than most commands' work.
"""

import argparse
import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, NamedTuple, NoReturn, Union, get_args, get_origin

from spanbox.core.errors import SpanboxError
from spanbox.core.options import Options

Command = Callable[..., int]
_VALUE_NAMES = {str: "TEXT", Path: "PATH", int: "N", float: "X"}


class Parameter(NamedTuple):
    """Annotates a command's parameter. `name` is its flags, or what the help calls a positional one."""

    name: str | Sequence[str] = ()
    help: str = ""


class OptionGroup(NamedTuple):
    """Annotates a parameter that stands for one of the library's groups of options. It gets a dict of those given."""

    options: type[Options]
    title: str


class Parser(argparse.ArgumentParser):
    def __init__(self, path: Sequence[str], description: str, title: str = "Arguments") -> None:
        super().__init__(
            " ".join(["spanbox", *path]),
            description=description,
            formatter_class=_Formatter,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
            add_help=False,
        )
        self.arguments, self.options = self.add_argument_group(title), self.add_argument_group("Options")
        self.options.add_argument("--help", "-h", action="help", help="Show this help.")

    def error(self, message: str) -> NoReturn:
        raise SpanboxError(message)


class _Formatter(argparse.HelpFormatter):
    def _fill_text(self, text: str, width: int, indent: str) -> str:
        """Keep paragraphs apart, and an example on one line."""
        fill = super()._fill_text
        return "\n\n".join(own if own.startswith("Example") else fill(own, width, indent) for own in text.split("\n\n"))


class _Once(argparse.Action):
    """argparse itself would silently take the last of two values."""

    def __call__(self, parser: Any, given: argparse.Namespace, value: Any, flag: str | None = None) -> None:
        if self.dest in given:
            parser.error(f"{flag} is given twice; a list takes commas")
        setattr(given, self.dest, value)


class _OnOrOff(argparse.BooleanOptionalAction):
    def __call__(self, parser: Any, given: argparse.Namespace, value: Any, flag: str | None = None) -> None:
        if self.dest in given:
            parser.error(f"give only one of {' and '.join(self.option_strings)}")
        super().__call__(parser, given, value, flag)


class CommandParser(Parser):
    def __init__(self, path: Sequence[str], command: Command) -> None:
        description, _, documented = inspect.cleandoc(command.__doc__ or "").partition("\n\nArgs:")
        super().__init__(path, description)
        helps = dict(re.findall(r"\n {4}(\w+): (.*(?:\n {8}.*)*)", documented))
        self._signature = inspect.signature(command)
        self._groups: dict[str, list[str]] = {}
        self._flags: list[str] = []
        self._usage: list[str] = []
        for name, parameter in self._signature.parameters.items():
            kind, about = parameter.annotation, Parameter()
            if get_origin(kind) is Annotated:
                kind, about = get_args(kind)
            if isinstance(about, OptionGroup):
                self._add_group(name, about)
                continue
            kind, help = _converter(kind), helps.get(name, about.help)
            if parameter.kind is parameter.KEYWORD_ONLY:
                flags = [about.name] if isinstance(about.name, str) else about.name or [_flag(name)]
                self._add_option(self.options, name, flags, kind, parameter.default, help)
            else:
                self._add_positional(parameter, str(about.name or name.upper()), kind, help)
        self.usage = " ".join(["%(prog)s", *self._usage, "[options]"])

    def parse(self, words: Sequence[str]) -> tuple[list[Any], dict[str, Any]]:
        """The command's arguments and keywords."""
        namespace, left_over = self.parse_known_intermixed_args(list(map(self._respelt, words)))
        if left_over:
            self.error(self._explained(left_over))
        given, positional = vars(namespace), []
        for name, parameter in self._signature.parameters.items():
            if parameter.kind is parameter.VAR_POSITIONAL:
                positional += given.pop(name)
            elif parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(given.pop(name))
        for group, names in self._groups.items():
            given[group] = {name: given.pop(name) for name in names if name in given}
        return positional, given

    def _add_positional(self, parameter: inspect.Parameter, shown: str, kind: type, help: str) -> None:
        count, usage = None, shown
        if parameter.kind is parameter.VAR_POSITIONAL:
            count, usage = "+", f"{shown}..."
        elif parameter.default is not parameter.empty:
            count, usage = "?", f"[{shown}]"
        help = _with_default(help, parameter.default)
        self.arguments.add_argument(
            parameter.name, metavar=shown, type=kind, nargs=count, default=parameter.default, help=help
        )
        self._usage.append(usage)

    def _add_group(self, name: str, group: OptionGroup) -> None:
        section = self.add_argument_group(group.title)
        specs = [spec for spec in fields(group.options) if spec.metadata]
        self._groups[name] = [spec.name for spec in specs]
        for spec in specs:
            flags, kind = [_flag(spec.name), *spec.metadata["aliases"]], _converter(spec.type)
            self._add_option(section, spec.name, flags, kind, spec.default, spec.metadata["help"])

    def _add_option(self, section: Any, name: str, flags: Sequence[str], kind: Any, default: Any, help: str) -> None:
        """One that is not given leaves the default of the function."""
        if kind is bool:
            action = "store_true" if default is False else _OnOrOff
            switch = section.add_argument(*flags, dest=name, action=action, help=_with_default(help, default or None))
            self._flags += switch.option_strings  # with its `--no-` twin
            return
        self._flags += flags
        value, is_required = _VALUE_NAMES.get(kind, "A,B"), default is inspect.Parameter.empty
        help = _with_default(help, default)
        section.add_argument(*flags, dest=name, action=_Once, type=kind, metavar=value, required=is_required, help=help)
        self._usage += [f"{min(flags, key=len)} {value}"] * is_required

    def _respelt(self, word: str) -> str:
        """Between the words of a flag, `_` and `-` are the same: `--per_class` is `--per-class`."""
        flag, equals, value = word.partition("=")
        known = (own for own in self._flags if own.replace("_", "-") == flag.replace("_", "-"))
        return next(known, flag) + equals + value

    def _explained(self, left_over: list[str]) -> str:
        if unknown := next((word.partition("=")[0] for word in left_over if re.match(r"--?[a-zA-Z]", word)), None):
            return f"there is no option {unknown}{suggestion(unknown, self._flags)}"
        return f"{' '.join(left_over)!r} is left over; lists take commas, and paths with spaces need quotes"


def suggestion(word: str, known: Sequence[str]) -> str:
    from difflib import get_close_matches

    return "".join(f"; did you mean {near}?" for near in get_close_matches(word, known, 1))


def _numbers(text: str) -> list[float]:
    try:
        return list(map(float, text.split(",")))
    except ValueError:
        raise argparse.ArgumentTypeError(f"takes numbers between commas, not {text!r}") from None


def _words(text: str) -> list[str]:
    return text.split(",")


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _converter(annotation: Any) -> Any:
    """What turns a word into such a value."""
    kinds = get_args(annotation) if get_origin(annotation) is Union else (annotation,)
    converters = {Sequence[float]: _numbers, Sequence[str]: _words, PathLike[str]: Path}
    return next((converter for kind, converter in converters.items() if kind in kinds), kinds[0])


def _with_default(help: str, default: Any) -> str:
    if default is not None and default is not inspect.Parameter.empty:
        help += f" [default: {','.join(map(str, default)) if isinstance(default, tuple) else default}]"
    return help.replace("%", "%%")
