"""`spanbox track`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import spanbox
from spanbox.cli.options import Force, Json, keywords, option_group
from spanbox.cli.terminal import BAR, show
from spanbox.core.results import Written
from spanbox.tracking.options import TrackOptions

Tracking: Any = option_group(TrackOptions, "Tracking")


def track(
    detections: Path,
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    fps: float | None = None,
    videos: Path | None = None,
    format: str | None = None,
    columns: str | None = None,
    skip_bad: bool = False,
    tracking: Tracking = None,
    force: Force = False,
    json: Json = False,
) -> int:
    """Link the boxes in a video's frames into tracks.

    Example: spanbox track detections.csv -o tracks.csv --videos clips

    Args:
        detections: A table with a column `frame`, or MOTChallenge's det.txt, sequence or folder of sequences.
        output: A .csv file; or, in MOTChallenge's format, a .txt file or a folder with one for each video.
        fps: Frames a second, where the detections do not say.
        videos: The video, or the folder of the videos. No track then crosses a cut.
        format: mot or csv. By default as the content suggests.
        columns: The columns of a table without a header, between commas.
        skip_bad: Go on without bad records, and list them.
    """
    options: dict[str, Any] = keywords(locals()) | {"columns": columns.split(",") if columns else None}
    tracks = spanbox.track(**options, progress=BAR)
    return show(Written(str(output), tracks.summary, tracks.notes), json)


COMMANDS = (track,)
