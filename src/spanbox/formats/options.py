"""The options of every function that reads or writes a data set."""

from collections.abc import Sequence
from dataclasses import dataclass

from spanbox.core.errors import StrPath
from spanbox.core.options import Options, option
from spanbox.formats.registry import READABLE, WRITABLE
from spanbox.runtime.progress import Progress, silent

FORCE_HELP = "Replace an existing output or other unfinished work, unless a folder holds files of your own."
TIME_UNITS = ("seconds", "frames", "milliseconds", "minutes")
BOX_LAYOUTS = ("xywh", "xyxy", "cxcywh", "yxyx")
CLASS_NUMBERINGS = ("ids", "ids-1", "ids+1", "coco80", "coco91")


@dataclass(frozen=True, kw_only=True)
class ReadOptions(Options):
    format: str | None = option(None, f"One of {', '.join(READABLE)}. By default as the path and content suggest.")
    images: StrPath | None = option(None, "The folder of the images, if the labels do not say.")
    videos: StrPath | None = option(None, "The folder of the videos.")
    durations: StrPath | None = option(None, "A table of videos' lengths, or their frame folders.", "--frames")
    columns: Sequence[str] | None = option(None, "The columns of a table without a header.")
    classes: StrPath | None = option(None, "A file of class names, one a line, with or without numbers.")
    time_unit: str | None = option(None, f"What a table's times count: {', '.join(TIME_UNITS)}.")
    skip_bad: bool = option(False, "Go on without bad records and missing or damaged images, and list them.")
    progress: Progress = silent

    @property
    def media(self) -> StrPath | None:
        return self.images or self.videos


@dataclass(frozen=True, kw_only=True)
class PredOptions(Options):
    """How to read detections, and which of them to score."""

    subset: str | None = option(None, "The split to use, or `all`.")
    pred_format: str | None = option(None, "The detections' format.")
    skip_unknown: bool = option(False, "Leave out detections on items that the truth does not list.")
    pred_boxes: str | None = option(
        None,
        f"What the detections' numbers are: {', '.join(BOX_LAYOUTS)}, or start-end or start-length for spans. "
        "Add -shares for shares of the size, and score- in front where the score comes first.",
    )
    first_class: int | None = option(None, "The number that the detections give the first class; the others follow it.")
    pred_classes: str | None = option(
        None,
        "The detections' class numbers are the truth's own (ids), one less or more (ids-1, ids+1), "
        "positions among COCO's 80 classes (coco80) or COCO's ids for those 80 (coco91).",
    )
    pred_ids: str | None = option(
        None, "The detections name images by the truth's `ids` (or ids-1, ids+1), or by their file `names`."
    )
    pred_time_unit: str | None = option(None, f"What the detections' times count: {', '.join(TIME_UNITS)}.")


@dataclass(frozen=True, kw_only=True)
class WriteOptions(Options):
    to: str | None = option(None, f"One of {', '.join(WRITABLE)}. By default the input's format.")
    labels_only: bool = option(False, "Write no images.")
    workers: int | None = option(None, "Threads to use. By default all cores.")
    cluster: str | None = option(None, "A Dask scheduler whose workers share this folder.")
    force: bool = option(False, FORCE_HELP)


def for_detections(reading: ReadOptions) -> ReadOptions:
    """Those of the truth's options that bear on its detections too."""
    return ReadOptions(
        classes=reading.classes, time_unit=reading.time_unit, skip_bad=reading.skip_bad, progress=reading.progress
    )
