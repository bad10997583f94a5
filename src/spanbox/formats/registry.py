"""Every label format, in one list. Help texts, recognition and "what a format cannot hold" all come from it.

A format's module, which is imported on first use, has some of the following:

    read(path, job) -> Dataset                  labels, and detections too unless there is `read_detections`
    read_detections(path, job) -> Dataset
    recognise(start, path) -> bool              by a file's first bytes; needless with an extension of its own
    recognise_folder(folder) -> bool            the same for a folder; none is needed for one file in a folder
    may_hold_labels(folder) -> bool             asked once no format has recognised the folder or a file in it
    is_label_file(path) -> bool                 whether a file in a folder holds labels, if its extension cannot tell
    count_detection_files(files, truth) -> int  how many of a folder's text files are its detections
    write(dataset, folder) -> notes             the labels, once the images are in place
    WRITERS                                     a `write` for each name, where several formats share the module
    holds_field(level, name, value) -> bool     whether it keeps a user's field of a `region`, an `item` or the `file`
    LABELS                                      the file that `write` makes, if it is just one
    image_folders(splits) -> dict               each split's folder, if `images` is not the same for all
    detections_text(dataset, path) -> bytes     one file of detections

`--help` imports this module, so it must not import NumPy.
"""

import importlib
from dataclasses import dataclass
from typing import Any

BOXES, SPANS = (2,), (1,)  # the regions' number of axes
_USUAL_PICTURES = ".png .jpg .jpeg .bmp .tif .tiff .webp"  # those that Ultralytics loads
_DRAWN = "polygons masks keypoints oriented difficult crowd score"


@dataclass(frozen=True)
class Format:
    name: str
    axes: tuple[int, ...]
    suffixes: str = ""  # the extensions of its label files, between spaces
    holds: str | None = None  # which of `split` and the optional columns of `Regions` it keeps; `None` if never written
    images: str = ""  # their folder in a written set, unless the labels embed them
    detections: str = ""  # the extension for which `detect` writes it
    pictures: str = ""  # the extensions that its tools look for, if not all
    module: str = ""  # in this package, if not `name`
    readable: bool = True
    borrowed: str = ""  # other formats' extensions that its files have; `is_label_file` tells them apart
    for_tool: bool = False  # an annotation tool's own, which is written only when asked for
    in_images: bool = True  # false if its boxes are always in videos; those that keep `frame` can hold such

    def part(self, name: str, default: Any = None) -> Any:
        """One of the functions or names that the top of this file lists."""
        module = self.module or self.name.replace("-", "_")
        return getattr(importlib.import_module(f"spanbox.formats.{module}"), name, default)

    def is_label_file(self, path: str) -> bool:
        test = self.part("is_label_file")
        return bool(test(path)) if test else path.lower().endswith(tuple(self.suffixes.split()))

    def claims(self, path: str) -> bool:
        """Whether a file with a borrowed extension is its own."""
        return path.lower().removesuffix(".gz").endswith(tuple(self.borrowed.split())) and self.is_label_file(path)

    def suits(self, axes: int, in_frames: bool) -> bool:
        return axes in self.axes and (self.keeps("frame") if in_frames else self.in_images)

    def keeps(self, column: str) -> bool:
        return column in (self.holds or "").split()


# Recognition asks them in this order, so CSV, which takes any text, comes last.
_ALL = (
    Format("mot", BOXES, holds="frame track difficult score", detections=".txt", in_images=False),
    Format("yolo", BOXES, ".yaml .yml .data", "polygons", "images", pictures=_USUAL_PICTURES),
    Format("yolo-obb", BOXES, holds="oriented", images="images", pictures=_USUAL_PICTURES, module="yolo"),
    Format("yolo-pose", BOXES, "", "keypoints", "images", pictures=_USUAL_PICTURES, module="yolo", readable=False),
    Format("yolo-boxes", BOXES, holds="", images="images", pictures=_USUAL_PICTURES, module="yolo", readable=False),
    Format("dota", BOXES, holds="oriented difficult crowd", images="images", pictures=_USUAL_PICTURES),
    Format(
        "coco",
        BOXES,
        ".json",
        "split polygons masks keypoints oriented difficult crowd score id area",
        "images",
        ".json",
    ),
    Format("activitynet", SPANS, ".json", "split difficult crowd score", detections=".json"),
    Format("ssn", SPANS),
    Format("boris", SPANS, borrowed=".csv .tsv .xlsx .xls .ods", for_tool=True),
    Format("labelme", BOXES, holds=_DRAWN, images="images", pictures=_USUAL_PICTURES, borrowed=".json", for_tool=True),
    Format("label-studio", BOXES + SPANS, "", f"split {_DRAWN} frame track", "images", borrowed=".json", for_tool=True),
    Format("cvat", BOXES, "", f"split {_DRAWN} skeleton frame track", "images", borrowed=".xml", for_tool=True),
    Format("tsv", BOXES, holds="difficult crowd score", detections=".tsv"),
    Format("voc", BOXES, ".xml", "difficult crowd", "JPEGImages", pictures=".jpg"),
    Format("masks", BOXES, holds="masks difficult crowd score", images="images", pictures=_USUAL_PICTURES),
    Format("thumos", SPANS),
    Format("elan", SPANS, ".eaf", holds="", for_tool=True),
    Format("audacity", SPANS, holds="", borrowed=".txt", for_tool=True),
    Format("srt", SPANS, detections=".srt", module="subtitles", readable=False),
    Format("vtt", SPANS, detections=".vtt", module="subtitles", readable=False),
    Format(
        "csv",
        BOXES + SPANS,
        ".csv .xlsx .xlsm .xls .ods",
        "split difficult crowd score frame time track",
        "images",
        ".csv",
    ),
)
FORMATS = {format.name: format for format in _ALL}
READABLE = {name: format for name, format in FORMATS.items() if format.readable}
WRITABLE = {name: format for name, format in FORMATS.items() if format.holds is not None}
