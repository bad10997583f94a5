"""The options that several commands share."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from spanbox.cli.parser import OptionGroup, Parameter
from spanbox.cli.terminal import BAR, show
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
    """The flags for one of the library's groups of options."""
    return Annotated[dict[str, Any], OptionGroup(options, title)]


def keywords(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A command's arguments as the library's keywords, with each group spread out."""
    spread = {name: value for name, value in arguments.items() if not isinstance(value, dict)}
    for group in arguments.values():
        spread |= group if isinstance(group, dict) else {}
    return {name: value for name, value in spread.items() if value is not None and name != "json"}


def call(function: Callable[..., Result], arguments: Mapping[str, Any]) -> int:
    """Call the library with a command's `locals()`, whose names are the function's, and print the result."""
    reports = {"progress": BAR} if "progress" in inspect.signature(function).parameters else {}
    return show(function(**keywords(arguments), **reports), arguments["json"])


Reading: Any = option_group(ReadOptions, "Reading")
Writing: Any = option_group(WriteOptions, "Writing")
