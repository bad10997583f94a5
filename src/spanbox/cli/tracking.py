"""`spanbox track` and `exposure`."""

from pathlib import Path
from typing import Annotated, Any

import spanbox
from spanbox.cli.options import Force, Json, call, keywords, option_group
from spanbox.cli.parser import Parameter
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


def exposure(
    tracks: Path,
    /,
    *,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    spans: Path | None = None,
    html: Path | None = None,
    truth: Path | None = None,
    fps: float | None = None,
    videos: Path | None = None,
    format: str | None = None,
    columns: str | None = None,
    skip_bad: bool = False,
    force: Force = False,
    json: Json = False,
) -> int:
    """Say how long, when and how large each class is on screen in each video.

    Example: spanbox exposure tracks.csv -o exposure.csv --html exposure.html --videos clips

    Args:
        tracks: What `detect --track` or `track` wrote, or any tracker's. Plain detections are tracked first.
        output: A .csv file with a row for each class and video.
        spans: A file for the spans on screen, in the format of its extension: .csv, .json, .srt or .vtt.
        html: A page with a timeline, and a picture of each appearance.
        truth: True spans or tracks, to give the error in seconds.
        fps: Frames a second, where the tracks do not say.
        videos: The video, or the folder of the videos, for their pictures, sizes and time stamps.
        format: mot or csv. By default as the content suggests.
        columns: The columns of a table without a header, between commas.
        skip_bad: Go on without bad records, and list them.
    """
    return call(spanbox.exposure, locals() | {"columns": columns.split(",") if columns else None})
