"""VOC results: a folder with a file for each class, of lines `image score x1 y1 x2 y2`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from spanbox.core.arrays import Floats, Ints
from spanbox.core.dataset import Dataset, Unaligned
from spanbox.core.regions import CORNER_NAMES, Regions
from spanbox.formats.class_files import class_of, read_class_files
from spanbox.formats.records import ReadJob
from spanbox.formats.voc.reader import FROM_ONE


def count_detection_files(files: Sequence[str], truth: Dataset) -> int:
    return sum(class_of(file, truth.classes) is not None for file in files[:2000])


def read_detections(path: Path, job: ReadJob) -> Dataset:
    def regions_of(item: Ints, label: Ints, corners: Floats, score: Floats) -> Regions:
        return Regions.unchecked(item, label, corners - FROM_ONE, score=score)

    detections = read_class_files(path, CORNER_NAMES[2], regions_of, job)
    return replace(detections, unaligned=Unaligned("score-xyxy", tuple(-FROM_ONE)))
