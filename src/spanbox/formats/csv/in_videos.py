"""The columns that put a table's boxes into the frames of videos."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from spanbox.core.arrays import Floats, Ints
from spanbox.core.dataset import UNNAMED_CLASS
from spanbox.core.errors import Note, SpanboxError, tally
from spanbox.core.frames import FRAME_LIMIT, FROM_0_ASSUMED, rates_by_times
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
_STATED_FIRST = re.compile(r"(?i)from\W*([01])|([01])\W*(?:based|indexed)")
# A column with gaps comes out of pandas as decimals. But `1,000` may be a thousand.
_WHOLE = re.compile(r"(\d{1,15})(?:\.0*|,0{0,2})?")
_NO_TRACK = re.compile(r"(?i)-[\d.,e+]*|nan|n/?a|none|null|")
_SLOWEST = 4  # seconds a frame. In milliseconds, that is 250 frames a second.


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


def frame_columns(sheet: Sheet, item: Ints, videos: dict[str, Any], notes: list[Note]) -> dict[str, Any]:
    """Each box's frame from 0, time and track. `videos` are the `video_columns`."""
    time = None
    if any(sheet.cells.get("time", ())):
        if (unit := sheet.units.get("time", "seconds")) not in SECONDS_IN:
            raise SpanboxError(f"the times must be in one of {', '.join(SECONDS_IN)}", sheet.path)
        time = np.where(sheet.filled("time"), sheet.numbers("time", 0) * SECONDS_IN[unit], np.nan)
    first = 0
    if "frame" in sheet or not len(item):
        frame = sheet.numbers("frame")
        first = _first_frame(sheet, frame, time, videos["fps"][item], videos["frames"][item], notes)
    elif time is not None and videos["fps"][item].all():
        frame = np.rint(time * videos["fps"][item])
    else:
        raise SpanboxError("boxes in videos need a column `frame`, or `time` with `fps`", sheet.path)
    sheet.refuse((frame != np.rint(frame)) | (frame < first), f"the frame must be a whole number from {first}")
    frame = frame - first
    length = np.where(videos["frames"] > 0, videos["frames"], FRAME_LIMIT)[item]
    sheet.refuse(frame >= length, f"the frame is past the video's end; frames count from {first}")
    if time is not None and "time" not in sheet.units:
        _refuse_other_unit(sheet, item, frame, time, videos["fps"])
    return {"frame": np.where(sheet.bad, 0, frame), "time": time, "track": _tracks(sheet, notes)}


def _first_frame(
    sheet: Sheet, frame: Floats, time: Floats | None, fps: Floats, length: Floats, notes: list[Note]
) -> int:
    """The number of a video's first frame, as far as the table shows it."""
    if stated := _STATED_FIRST.search(sheet.headings.get("frame", "")):
        return int(stated[1] or stated[2])
    if sheet.bad.all() or not frame[~sheet.bad].all():
        return 0
    if time is not None and fps.all():
        ahead = frame - time * fps
        if (np.abs(ahead - 1) < 0.3).all():
            return 1
    ends_at_length = (frame == length).any() and not (frame > length)[length > 0].any()
    if ends_at_length:
        return 1
    if time is None or not fps.all():  # else the times bear it out
        notes.append(FROM_0_ASSUMED)
    return 0


def _refuse_other_unit(sheet: Sheet, item: Ints, frame: Floats, time: Floats, fps: Floats) -> None:
    """Times without a unit are seconds, unless those would make a slide show that no frame rate bears out."""
    good = ~sheet.bad
    rates = rates_by_times(item[good], frame[good], time[good], len(fps))
    if len(slow := rates[(rates > 0) & (rates <= 1 / _SLOWEST) & ((fps == 0) | (fps > 100 * rates))]):
        heading = sheet.headings["time"]
        cause = f"if its times are seconds, a frame lasts {1 / slow[0]:.4g} s"
        raise SpanboxError(f"{cause}; name the column `{heading} (ms)` or `{heading} (s)`", sheet.path)


def _tracks(sheet: Sheet, notes: list[Note]) -> Floats | None:
    """Ids that are not all whole numbers are names, and are numbered in the order of their first rows."""
    cells = sheet.text("track", required=False)
    ids = [cell for cell in dict.fromkeys(cells) if not _NO_TRACK.fullmatch(cell)]
    wholes = {cell: int(whole[1]) for cell in ids if (whole := _WHOLE.fullmatch(cell))}
    if len(wholes) < len(ids):
        wholes = {name: number for number, name in enumerate(ids, 1)}
        notes += tally("tracks with names, numbered from 1 in this order", ids)
    track = np.array([wholes.get(cell, NO_TRACK) for cell in cells], np.float64)
    return np.where(sheet.bad, NO_TRACK, track) if (track != NO_TRACK).any() else None
