"""The options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from spanbox.cli.terminal import BAR
from spanbox.core.errors import SpanboxError

Data = Annotated[Path, Parameter(help="A data set: its label file or its folder, in any format.")]
Output = Annotated[Path, Parameter(name=["--output", "-o"], help="The file to write.")]
OutputFolder = Annotated[Path, Parameter(name=["--output", "-o"], help="The folder to write.")]
MaybeOutput = Annotated[Path | None, Parameter(name=["--output", "-o"], help="The file to write.")]
Force = Annotated[bool, Parameter(help="Replace an existing output; a folder goes with all that is in it.")]
Json = Annotated[bool, Parameter(help="Print one JSON object.")]
Seed = Annotated[int, Parameter(help="The same seed gives the same result.")]
Subset = Annotated[str | None, Parameter(help="The split to use, or `all`.")]
Groups = Annotated[
    str | None, Parameter(help="What must stay together: a table of name and group, or a regular expression for names.")
]
Device = Annotated[str | None, Parameter(help="cpu, cuda, cuda:1 or mps. By default a GPU if there is one.")]


Classes = Annotated[Path | None, Parameter(help="A file of class names, one a line, with or without numbers.")]
Cluster = Annotated[str | None, Parameter(help="A Dask scheduler whose workers share this folder.")]


def numbers(text: str, option: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise SpanboxError(f"{option} takes numbers between commas, not {text!r}") from None


@Parameter(name="*", group="Reading")
@dataclass(frozen=True, kw_only=True)
class Source:
    format: Annotated[str | None, Parameter(help="coco, tsv, voc, yolo, csv, activitynet, thumos or ssn.")] = None
    images: Annotated[Path | None, Parameter(help="The folder of the images, if the labels do not say.")] = None
    videos: Annotated[Path | None, Parameter(help="The folder of the videos.")] = None
    durations: Annotated[
        Path | None,
        Parameter(name=["--durations", "--frames"], help="A table of videos' lengths, or their frame folders."),
    ] = None
    columns: Annotated[str | None, Parameter(help="The columns of a table without a header, between commas.")] = None
    classes: Classes = None
    time_unit: Annotated[str, Parameter(help="What a table's times count: seconds or frames.")] = "seconds"
    skip_bad: Annotated[bool, Parameter(help="Go on without missing or damaged images, and list them.")] = False

    @property
    def options(self) -> Any:
        return vars(self) | {"columns": self.columns and self.columns.split(","), "progress": BAR}


@Parameter(name="*", group="Writing")
@dataclass(frozen=True, kw_only=True)
class Target:
    to: Annotated[
        str | None,
        Parameter(help="coco, tsv, voc, yolo, yolo-boxes, csv or activitynet. By default the input's format."),
    ] = None
    labels_only: Annotated[bool, Parameter(help="Write no images.")] = False
    workers: Annotated[int | None, Parameter(help="Threads to use. By default all cores.")] = None
    cluster: Cluster = None
    force: Force = False

    @property
    def options(self) -> Any:
        return vars(self)


SOURCE, TARGET = Source(), Target()
