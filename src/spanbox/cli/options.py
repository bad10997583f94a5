"""The options that several commands share."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import Field, field, fields, is_dataclass, make_dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

from cyclopts import Parameter

from spanbox.cli.terminal import BAR, show
from spanbox.core.errors import SpanboxError
from spanbox.core.options import Options
from spanbox.formats.options import FORCE_HELP, ReadOptions, WriteOptions

if TYPE_CHECKING:
    from spanbox.core.results import Result

Data = Annotated[Path, Parameter(help="A data set: its label file or its folder, in any format.")]
Output = Annotated[Path, Parameter(name=["--output", "-o"], help="The file to write.")]
OutputFolder = Annotated[Path, Parameter(name=["--output", "-o"], help="The folder to write.")]
MaybeOutput = Annotated[Path | None, Parameter(name=["--output", "-o"], help="The file to write.")]
Force = Annotated[bool, Parameter(help=FORCE_HELP)]
Json = Annotated[bool, Parameter(help="Print one JSON object.")]
Seed = Annotated[int, Parameter(help="The same seed gives the same result.")]
Subset = Annotated[str | None, Parameter(help="The split to use, or `all`.")]
Groups = Annotated[
    str | None, Parameter(help="What must stay together: a table of name and group, or a regular expression for names.")
]
Device = Annotated[str | None, Parameter(help="cpu, cuda, cuda:1 or mps. By default a GPU if there is one.")]


Classes = Annotated[Path | None, Parameter(help="A file of class names, one a line, with or without numbers.")]
Cluster = Annotated[str | None, Parameter(help="A Dask scheduler whose workers share this folder.")]


def option_group(options: type[Options], title: str) -> Any:
    """The flags for one of the library's groups of options. A flag that is not given leaves the library's default."""
    flags = [_flag(spec) for spec in fields(options) if spec.metadata]
    group = make_dataclass(title, flags, frozen=True, kw_only=True)
    group.__module__ = __name__  # cyclopts takes a class from `types` for one of Python's own
    return Annotated[group, Parameter(name="*", group=title)]


def _flag(spec: Field[Any]) -> tuple[str, Any, Any]:
    kinds = get_args(spec.type) or (spec.type,)
    flag, help = f"--{spec.name.replace('_', '-')}", spec.metadata["help"]
    item = next((kind for kind in (float, str) if Sequence[kind] in kinds), None)  # type: ignore[valid-type]
    kind = str if item else Path if PathLike[str] in kinds else kinds[0]
    if item:
        help += " A list between commas."
    if kind is not bool and spec.default is not None:
        help += f" [default: {','.join(map(str, spec.default)) if item else spec.default}]"  # type: ignore[arg-type]
    negative = f"--no-{flag[2:]}" if kind is bool and spec.default is not False else ()
    parameter = Parameter(name=[flag, *spec.metadata["aliases"]], help=help, negative=negative)
    return spec.name, Annotated[kind | None, parameter], field(default=None, metadata={"item": item})


def listed(text: str, name: str, item: type = float) -> list[Any]:
    try:
        return list(map(item, text.split(",")))
    except ValueError:
        raise SpanboxError(f"--{name} takes numbers between commas, not {text!r}") from None


def keywords(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A command's arguments as the library's keywords, with each group spread out."""
    spread = {name: value for name, value in arguments.items() if not is_dataclass(value)}
    for group in filter(is_dataclass, arguments.values()):
        for spec in fields(group):
            if (value := getattr(group, spec.name)) is not None:
                spread[spec.name] = listed(value, spec.name, item) if (item := spec.metadata["item"]) else value
    return {name: value for name, value in spread.items() if value is not None and name != "json"}


def call(function: Callable[..., Result], arguments: Mapping[str, Any]) -> int:
    """Call the library with a command's `locals()`, whose names are the function's, and print the result."""
    reports = {"progress": BAR} if "progress" in inspect.signature(function).parameters else {}
    return show(function(**keywords(arguments), **reports), arguments["json"])


Reading: Any = option_group(ReadOptions, "Reading")
Writing: Any = option_group(WriteOptions, "Writing")
