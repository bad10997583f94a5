"""The formats that spanbox writes, and where each keeps its images."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, StrPath, choose, require
from spanbox.formats import activitynet, coco, sheet, tsv, voc
from spanbox.formats.files import kind_of
from spanbox.formats.subtitles import subtitle_text
from spanbox.formats.yolo import writing as yolo
from spanbox.formats.yolo.layout import split_folders


@dataclass(frozen=True)
class Layout:
    name: str
    write: Callable[[Dataset, Path], tuple[Note, ...]]  # the labels, once the images are in place
    images: str | None  # their folder; `None` if the labels embed them

    def image_folders(self, splits: list[str]) -> dict[str, str]:
        if self.name.startswith("yolo"):
            return {split: f"{self.images}/{name}" for split, name in split_folders(splits).items()}
        return dict.fromkeys(splits, self.images or STAGING)


STAGING = "pixels"  # holds new images until a format embeds them
_LAYOUTS = {
    2: (
        Layout("coco", coco.write, coco.IMAGES),
        Layout("tsv", tsv.write, None),
        Layout("voc", voc.write, voc.IMAGES),
        Layout("yolo", yolo.write, "images"),
        Layout("yolo-boxes", partial(yolo.write, polygons=False), "images"),
        Layout("csv", sheet.write, sheet.IMAGES),
    ),
    1: (Layout("activitynet", activitynet.write, None), Layout("csv", sheet.write, None)),
}


def layout_for(dataset: Dataset, to: str | None) -> Layout:
    """The named format, or else the one that the data came in."""
    layouts = {layout.name: layout for layout in _LAYOUTS[dataset.axes]}
    default = dataset.format if dataset.format in layouts else next(iter(layouts))
    return layouts[choose(to or default, layouts, f"format for {dataset.nouns[1]}")]


def detection_writer(path: StrPath, dataset: Dataset) -> Callable[[Dataset], bytes]:
    """By extension: COCO results, TSV or CSV for boxes; ActivityNet JSON, CSV or subtitles for spans."""
    writers: dict[str, Callable[[Dataset], bytes]] = {".csv": sheet.results_text}
    if dataset.axes == 2:
        writers |= {".json": coco.results_text, ".tsv": tsv.results_text}
    else:
        subtitles = {".srt": partial(subtitle_text, web=False), ".vtt": partial(subtitle_text, web=True)}
        require(kind_of(path) not in subtitles or len(dataset.items) == 1, "subtitles are for one video at a time")
        writers |= {".json": activitynet.results_text} | subtitles
    return writers[choose(kind_of(path), writers, "extension for detections")]
