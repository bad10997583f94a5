"""Read truth or detections in any format of the registry."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from spanbox.core.bad_records import BadRecords
from spanbox.core.dataset import Dataset, Unaligned
from spanbox.core.errors import Note, SpanboxError, StrPath, choose, skip_or_refuse, some, tally
from spanbox.core.options import with_help_of
from spanbox.formats.dataset_manifest import is_unreviewed, restored
from spanbox.formats.keypoint_fields import keypoints_from_fields
from spanbox.formats.options import TIME_UNITS, PredOptions, ReadOptions
from spanbox.formats.recognition import format_of_file, format_of_folder, label_file_in, parts_by_split
from spanbox.formats.records import ReadJob
from spanbox.formats.registry import READABLE, WRITABLE, Format
from spanbox.formats.splits import joined_splits, splits_by_folder, with_listed_splits
from spanbox.io.class_list import read_class_list
from spanbox.io.files import existing, kind_of
from spanbox.io.manifest import Manifest, read_manifest
from spanbox.io.names import IMAGE_SUFFIXES, VIDEO_SUFFIXES, files_below, skipped_files, suffix, unread_files
from spanbox.media.durations import in_seconds, with_durations
from spanbox.media.locate import locate
from spanbox.runtime.inventory import MANIFEST
from spanbox.runtime.progress import Progress, silent

Data = Dataset | StrPath
_FOR_ITEMS = {"image": ("images",), "video": ("videos", "durations")}


@with_help_of(ReadOptions)
def load(
    data: Data,
    *,
    details: bool = True,
    format: str | None = None,
    images: StrPath | None = None,
    videos: StrPath | None = None,
    durations: StrPath | None = None,
    columns: Sequence[str] | None = None,
    classes: StrPath | None = None,
    time_unit: str | None = None,
    skip_bad: bool = False,
    progress: Progress = silent,
) -> Dataset:
    """Read a data set of boxes or spans, with its regions as given.

    `details=False` leaves out what scoring does not need, and is quicker.
    """
    return read_dataset(data, ReadOptions.among(locals()), details=details, in_frames=True)


def read_dataset(
    data: Data,
    options: ReadOptions,
    *,
    details: bool = True,
    shapes: bool = False,
    items_only: bool = False,
    unnamed: bool = False,
    for_scoring: bool = False,
    in_frames: bool = False,
) -> Dataset:
    """With `unnamed`, the file may hold proposals in place of truth. `for_scoring`, options may be for detections.

    Boxes in videos are refused unless the caller says, by `in_frames`, that it keeps their frames apart.
    """
    if isinstance(data, Dataset):
        dataset, of_file = data, []
    else:
        dataset = _read_labels(
            existing(data),
            ReadJob(**vars(options), details=details, shapes=shapes, items_only=items_only, unnamed=unnamed),
        )
        of_file = ["format", *["columns"] * (dataset.format == "csv")]
    if dataset.in_frames and not in_frames:
        cause = "holds boxes in the frames of videos, and this command takes only boxes in images, or spans"
        raise SpanboxError(cause, dataset.source)
    if of_file and not (items_only or unnamed) and is_unreviewed(dataset):
        cause = "holds a model's pre-labels that nobody has corrected"
        if for_scoring:
            raise SpanboxError(
                f"{cause}, and no truth; if they are right, `data convert` them once more", dataset.source
            )
        dataset = dataset.noting([Note(f"{dataset.source} {cause}")])
    items = dataset.items
    applicable = ["skip_bad", *_FOR_ITEMS[items.kind], *of_file]
    if (
        options.classes is not None
        and dataset.format not in ("yolo", "ssn")
        and all(map(str.isdecimal, dataset.classes))
    ):
        dataset = _with_class_names(dataset, options.classes)
        applicable.append("classes")
    elif for_scoring or items.are_videos or dataset.format == "yolo":
        applicable.append("classes")
    if dataset.axes == 1 and (for_scoring or "columns" in of_file):
        applicable.append("time_unit")
    options.require_only(applicable, f"a {dataset.format if of_file else 'loaded'} data set of {items.kind}s")
    if options.media and not of_file and not all(items.path):
        paths = locate(items.name.tolist(), Path(dataset.source or ""), options.media, videos=items.are_videos)
        dataset = replace(dataset, items=replace(items, path=np.where(items.path == "", paths, items.path)))
    if options.durations is not None:
        dataset = with_durations(dataset, options.durations, options.progress)
    return in_seconds(dataset, options.progress) if dataset.unit == "frames" else dataset


def _with_class_names(dataset: Dataset, file: StrPath) -> Dataset:
    """Name classes that are only numbers. A list without numbers counts from whichever of 0 and 1 covers them."""
    numbers = list(map(int, dataset.classes))
    readings = (read_class_list(file, first) for first in (0, 1))
    fitting = {tuple(names[number] for number in numbers) for names in readings if set(numbers) <= names.keys()}
    if len(fitting) != 1:
        cause = f"does not tell which names the class numbers {some(sorted(numbers))} have; put its number before each"
        raise SpanboxError(cause, file)
    return replace(dataset, classes=fitting.pop())


def read_detections(
    source: StrPath,
    options: ReadOptions,
    pred: PredOptions,
    truth: Dataset | None = None,
    *,
    details: bool = False,
    shapes: bool = True,
    unnamed: bool = False,
) -> Dataset:
    """Detections as their file names them. Only a folder of them needs the `truth`."""
    job = ReadJob(
        **vars(options),
        details=details,
        shapes=shapes,
        detections=True,
        truth=truth,
        unnamed=unnamed,
        box_first=bool(pred.pred_boxes),
    )
    dataset = _read(existing(source), replace(job, format=pred.pred_format, time_unit=pred.pred_time_unit))
    if Path(source).is_dir():  # Ultralytics puts the pictures that it drew beside the labels
        dataset = dataset.noting(skipped_files(source, [*dataset.sources, *files_below(source, IMAGE_SUFFIXES)]))
    unaligned = dataset.unaligned or Unaligned("xyxy" if dataset.axes == 2 else "start-end")
    return replace(dataset, unaligned=replace(unaligned, doubt=next(iter(job.doubts), "")))


def _read_labels(path: Path, job: ReadJob) -> Dataset:
    """One data set, or one for each split; and an account of every file in a folder."""
    if path.is_dir() and (parts := parts_by_split(path, job.format)):
        dataset = joined_splits({split: _read(part, job) for split, part in parts.items()})
        dataset = replace(dataset, sources=(str(path), *dataset.sources))
    else:
        dataset = _read(path, job)
    if not any(dataset.splits) and not any(file.endswith(MANIFEST) for file in dataset.sources[-1:]):
        names = dataset.items.path if all(dataset.items.path) else dataset.items.name
        dataset = dataset.with_splits(splits_by_folder(names.tolist()))
    if not path.is_dir():
        return dataset
    unread, job = unread_files(path, dataset.files), replace(job, notes=[])
    listed = with_listed_splits(dataset, unread, job)
    used = listed.sources[len(dataset.sources) :]
    return listed.noting((*job.notes, *_unread(path, [file for file in unread if file not in used], dataset, job)))


def _unread(folder: Path, unread: list[str], dataset: Dataset, job: ReadJob) -> tuple[Note, ...]:
    """Labels that were not read are an error, and all other files are counted."""
    labels = [
        file
        for file in unread
        if not job.items_only and not file.endswith(os.sep) and READABLE[dataset.format].is_label_file(file)
    ]
    others = set(unread).difference(labels)
    if not job.details or dataset.items.are_videos:  # pictures were not looked for, and other videos are unlabelled
        others = {file for file in others if suffix(file) not in IMAGE_SUFFIXES | VIDEO_SUFFIXES}
    shown = partial(os.path.relpath, start=folder)
    what = "label files or lists that are no part of the data set; name its own file to read only that, or move them"
    notes = skip_or_refuse(what, list(map(shown, labels)), folder, job.skip_bad)
    return notes + tally("files in the folder that were not read", map(shown, sorted(others)))


def _read(source: Path, job: ReadJob) -> Dataset:
    folder = source if source.is_dir() else source.parent
    manifest = None if job.detections else read_manifest(folder)
    format, path = _format_and_labels(source, manifest, job)
    time_unit = job.time_unit and choose(job.time_unit, TIME_UNITS, "time unit")
    job = replace(job, time_unit=time_unit, bad=BadRecords(job.skip_bad), notes=[])
    read = (job.detections and format.part("read_detections")) or format.part("read")
    if job.shapes and not job.detections and not format.keeps("keypoints"):  # they may be among its other fields
        job = replace(job, details=True)
    dataset: Dataset = read(path, job)
    dataset = replace(dataset, regions=keypoints_from_fields(dataset.regions))
    if dataset.is_results and not (job.detections or job.unnamed):
        cause = "holds detections, not a data set; the truth comes first"
        raise SpanboxError(f"{cause}. `data convert --threshold` makes pre-labels of them", source)
    family = format.module or format.name
    if manifest and manifest.format.startswith(family) and not dataset.items.are_videos:
        dataset = restored(dataset, manifest)
    beside = map(str, filter(None, [job.classes, manifest and folder / MANIFEST]))
    sources = str(source), *(dataset.sources or [str(path)]), *beside
    return replace(dataset, format=family, sources=sources, notes=(*dataset.notes, *job.bad.notes, *job.notes))


def _format_and_labels(path: Path, manifest: Manifest | None, job: ReadJob) -> tuple[Format, Path]:
    """The format, and the file or folder that its reader takes."""
    if job.format or (job.columns and kind_of(path) not in (".json", ".xml", ".yaml", ".yml")):
        format = READABLE[choose(job.format or "csv", READABLE, "format")]
    elif not path.is_dir():
        format = format_of_file(path)
    elif manifest and manifest.format in WRITABLE:
        format = READABLE[WRITABLE[manifest.format].module or manifest.format]
    else:
        format, path = format_of_folder(path, job.truth)
    if path.is_dir() and (labels := format.part("LABELS")):
        path = path / labels if (path / labels).exists() else label_file_in(path) or path / labels
    return format, path
