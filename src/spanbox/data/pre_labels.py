"""Detections above a threshold, as labels for people to correct."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from spanbox.core.arrays import objects
from spanbox.core.dataset import Dataset, Items
from spanbox.core.errors import Note, SpanboxError, StrPath
from spanbox.core.regions import Regions
from spanbox.data.alignment import aligned, in_one_split
from spanbox.formats.loader import Data, read_dataset, read_detections
from spanbox.formats.options import PredOptions, ReadOptions, for_detections
from spanbox.formats.recognition import is_bare
from spanbox.io.files import existing
from spanbox.io.names import IMAGE_SUFFIXES, files_by_name
from spanbox.io.threshold_file import Threshold, read_thresholds
from spanbox.media.locate import locate


def pre_labels(
    data: Data, threshold: Threshold, detected_on: Data | None, pred: PredOptions, reading: ReadOptions
) -> Dataset:
    """`detected_on` gives the items and the classes, and none of its own regions."""
    thresholds = read_thresholds(threshold)
    pred = replace(pred, pred_format=pred.pred_format or reading.format)
    own = replace(for_detections(reading), columns=reading.columns)
    if detected_on is None or _is_unlabelled(detected_on):
        folder = detected_on if isinstance(detected_on, str | PathLike) else reading.media
        data, subject = _with_own_items(data, folder, pred, own, reading)
    else:
        of_items = replace(reading, format=None, columns=None)
        subject = read_dataset(detected_on, of_items, items_only=True, for_scoring=True, in_frames=True)
        data = _with_all_fields(data, own, pred, subject)
    subject, detections = in_one_split(subject, aligned(data, subject, pred, own), pred.subset)
    kept = detections.keep_regions(thresholds.keeps(detections.classes, detections.regions))
    dropped = Note(f"detections below the threshold ({thresholds}), left out", len(detections) - len(kept))
    return replace(
        kept,
        class_ids=subject.class_ids if kept.classes == subject.classes else None,
        format=subject.format,
        sources=(*kept.sources, *subject.sources, *filter(None, [thresholds.source])),
        notes=(*kept.notes, *thresholds.notes(kept.classes), *[dropped] * bool(dropped.count)),
        extra=subject.extra,
        is_results=True,
    )


def _with_all_fields(data: Data, own: ReadOptions, pred: PredOptions, subject: Dataset | None) -> Dataset:
    return data if isinstance(data, Dataset) else read_detections(data, own, pred, subject, details=True)


def _is_unlabelled(data: Data) -> bool:
    return not isinstance(data, Dataset) and is_bare(existing(data), (), None)


def _with_own_items(
    data: Data, folder: StrPath | None, pred: PredOptions, own: ReadOptions, reading: ReadOptions
) -> tuple[Dataset, Dataset]:
    """The detections, and a data set without regions of what they were detected on."""
    files = files_by_name(existing(folder), IMAGE_SUFFIXES) if folder else {}
    pictures = Dataset(Items.of(files, 2, path=objects(files.values())), (), Regions.empty(2), sources=(str(folder),))
    detections = _with_all_fields(data, own, pred, pictures if files else None)
    items = detections.items
    if detections.unaligned and detections.unaligned.ids_are_numbers and len(items) and not (files and pred.pred_ids):
        cause = "names its pictures by ids; give the data set that has those ids as --detected-on"
        raise SpanboxError(f"{cause}, or their folder and --pred-ids names if they are file names", detections.source)
    if files and not items.are_videos and (detections.is_results or folder != reading.media):
        return detections, pictures  # results do not list the pictures in which nothing was found
    if folder or (detections.source and not any(items.path)):
        paths = locate(items.name.tolist(), Path(detections.source or ""), folder, videos=items.are_videos)
        items = replace(items, path=np.where(paths != "", paths, items.path))
    subject = Dataset(replace(items), (), Regions.empty(detections.axes))
    return detections, read_dataset(subject, ReadOptions(durations=reading.durations), in_frames=True)
