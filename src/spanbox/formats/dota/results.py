"""DOTA's results: `Task1_CLASS.txt` of `image score` and four corners, or `Task2_CLASS.txt` with an upright box."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from spanbox.core.arrays import Floats, Ints
from spanbox.core.dataset import Dataset, Unaligned
from spanbox.core.errors import SpanboxError
from spanbox.core.regions import CORNER_NAMES, Regions
from spanbox.formats.class_files import class_files, class_of, read_class_files
from spanbox.formats.records import ReadJob, oriented_regions
from spanbox.io.files import file_start
from spanbox.io.names import base_name

_CORNERS = ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4")


def task_of(file: str) -> int:
    """1 or 2 by the file's name, or else 0."""
    named = re.match(r"(?i)task([12])_.+\.txt(\.gz)?$", base_name(file))
    return int(named[1]) if named else 0


def _has_corners(file: str) -> bool:
    return bool(re.match(rb"[^\n]+?([ \t]+[-+\d.e]+){9}[ \t\r]*(\n|$)", file_start(file)[:1000]))


def count_detection_files(files: Sequence[str], truth: Dataset) -> int:
    """Files that are only named after a class are VOC's, unless their lines or their truth are DOTA's."""
    of_classes = [file for file in files[:2000] if class_of(file, truth.classes) is not None]
    are_own = truth.format == "dota" or any(map(_has_corners, of_classes))
    return max(sum(task_of(file) > 0 for file in files), len(of_classes) * are_own)


def read_detections(path: Path, job: ReadJob) -> Dataset:
    files = class_files(path)
    tasks = set(map(task_of, files)) - {0}
    if len(tasks) > 1:
        raise SpanboxError("holds results of both Task1 and Task2; name a folder with those of one", path)
    if 1 in tasks or any(map(_has_corners, files)):
        detections = read_class_files(path, _CORNERS, _oriented, job)
        return replace(detections, is_results=True, boxes_from="obb")
    detections = read_class_files(path, CORNER_NAMES[2], _upright, job)
    return replace(detections, is_results=True, unaligned=Unaligned("score-xyxy"))


def _oriented(item: Ints, label: Ints, corners: Floats, score: Floats) -> Regions:
    return oriented_regions(item, label, corners, score=score)


def _upright(item: Ints, label: Ints, corners: Floats, score: Floats) -> Regions:
    return Regions.unchecked(item, label, corners, score=score)
