"""The columns that put a table's boxes into the frames of videos. Frames count from 0."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from spanbox.core.arrays import Floats, Ints
from spanbox.core.dataset import UNNAMED_CLASS
from spanbox.core.errors import SpanboxError
from spanbox.core.frames import FRAME_LIMIT
from spanbox.core.regions import NO_TRACK
from spanbox.io.files import bare_name
from spanbox.io.names import IMAGE_SUFFIXES, VIDEO_SUFFIXES, suffix
from spanbox.io.sheet import SECONDS_IN, Sheet

SPELLINGS = {
    "frame": ("frame", "framenumber", "frameindex", "frameidx", "frameid", "frameno", "framenum"),
    "time": ("time", "timestamp", "seconds"),
    "track": ("track", "trackid", "trackerid", "trackingid", "objectid", "id"),
    "sample rate": ("samplerate",),
}


def is_in_frames(sheet: Sheet) -> bool:
    """Of a table of boxes. One of images may pass on a `frame` or a `time` as any other field."""
    if "file" not in sheet or not ("frame" in sheet or "time" in sheet):
        return "file" not in sheet
    suffixes = set(map(suffix, set(sheet.cells["file"])))
    if suffixes & IMAGE_SUFFIXES:
        return False
    if suffixes & VIDEO_SUFFIXES or re.search("(?i)video|clip|recording|seq", sheet.headings["file"]):
        return True
    frames = set(zip(sheet.cells["file"], sheet.cells.get("frame", ()), strict=False))
    return len(frames) > len(dict(frames))


def with_defaults(sheet: Sheet) -> Sheet:
    """A tracker's table may leave out the video, which is then named as the file is, and the class."""
    defaults = {"file": bare_name(sheet.path), "class": UNNAMED_CLASS}
    lacking = {name: [value] * len(sheet.lines) for name, value in defaults.items() if name not in sheet}
    return replace(sheet, cells=sheet.cells | lacking)


def as_other_fields(sheet: Sheet) -> Sheet:
    """Where there are no boxes in frames, these columns mean nothing to spanbox."""
    own = {sheet.headings[name]: sheet.cells[name] for name in SPELLINGS if name in sheet}
    cells = {name: column for name, column in sheet.cells.items() if name not in SPELLINGS}
    return replace(sheet, cells=cells, others=own | sheet.others)


def video_columns(per_item: Callable[[str], Floats]) -> dict[str, Any]:
    fps, frames, rate = per_item("fps"), np.rint(per_item("frames")), per_item("sample rate")
    return {"kind": "video", "fps": fps, "frames": frames, "sample_rate": rate if rate.any() else None}


def frame_columns(sheet: Sheet, item: Ints, videos: dict[str, Any]) -> dict[str, Any]:
    """Each box's frame, time and track. `videos` are the `video_columns`."""
    time = None
    if any(sheet.cells.get("time", ())):
        if (unit := sheet.units.get("time", "seconds")) not in SECONDS_IN:
            raise SpanboxError(f"the times must be in one of {', '.join(SECONDS_IN)}", sheet.path)
        time = np.where(sheet.filled("time"), sheet.numbers("time", 0) * SECONDS_IN[unit], np.nan)
    if "frame" in sheet or not len(item):
        frame = sheet.numbers("frame")
    elif time is not None and videos["fps"][item].all():
        frame = np.rint(time * videos["fps"][item])
    else:
        raise SpanboxError("boxes in videos need a column `frame`, or `time` with `fps`", sheet.path)
    sheet.refuse((frame != np.rint(frame)) | (frame < 0), "the frame must be a whole number from 0")
    length = np.where(videos["frames"] > 0, videos["frames"], FRAME_LIMIT)[item]
    sheet.refuse(frame >= length, "the frame is past the video's end; frames count from 0")
    return {"frame": np.where(sheet.bad, 0, frame), "time": time, "track": _tracks(sheet)}


def _tracks(sheet: Sheet) -> Floats | None:
    track = sheet.numbers("track", NO_TRACK).clip(NO_TRACK)
    sheet.refuse((track != np.rint(track)) | (track > 2**53), "the track must be a whole number")
    return np.where(sheet.bad, NO_TRACK, track) if (track != NO_TRACK).any() else None
