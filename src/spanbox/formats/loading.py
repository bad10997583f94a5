"""Read truth or detections in any format."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np

from spanbox.core.dataset import Dataset
from spanbox.core.errors import SpanboxError, StrPath, choose
from spanbox.core.options import split_options
from spanbox.core.regions import Regions
from spanbox.formats import activitynet, coco, recognise, sheet, ssn, thumos, tsv, voc
from spanbox.formats.align import align, in_truth_units
from spanbox.formats.durations import in_seconds, with_durations
from spanbox.formats.files import existing
from spanbox.formats.manifest import Manifest, read_manifest, restored
from spanbox.formats.reading import Reading
from spanbox.formats.yolo import reading as yolo
from spanbox.runtime.outputs import MANIFEST
from spanbox.runtime.progress import Progress, silent

_Reader = Callable[[Path, Reading], Dataset]
READERS: dict[str, _Reader] = {
    "coco": coco.read,
    "tsv": tsv.read,
    "voc": voc.read,
    "yolo": yolo.read,
    "csv": sheet.read,
    "activitynet": activitynet.read,
    "thumos": thumos.read,
    "ssn": ssn.read,
}
_RESULT_READERS = READERS | {"voc": voc.read_results, "yolo": yolo.read_results}
Data = Dataset | StrPath


class LoadOptions(TypedDict, total=False):
    """The options of `load`, which every function that takes a path passes on."""

    format: str | None
    images: StrPath | None
    videos: StrPath | None
    durations: StrPath | None
    columns: Sequence[str] | None
    classes: StrPath | None
    time_unit: str
    skip_bad: bool
    details: bool
    progress: Progress


def load(data: Data, **options: Unpack[LoadOptions]) -> Dataset:
    """Read a data set of boxes or spans, with its regions as given.

    Options: `format` overrides what the path and content suggest. `images` or `videos` is the folder of the pixels.
    `durations` is a table of videos' lengths, or a folder of frame folders. `columns` names those of a table without
    a header, and `classes` is a file of class names. `time_unit` is `seconds` or `frames`. `skip_bad` goes on past
    labels of unknown images. `details=False` leaves out what scoring does not need, and is quicker.
    """
    split_options(options, LoadOptions)
    if isinstance(data, Dataset):
        return data
    dataset = _read(data, options)
    return _in_seconds(dataset, options) if dataset.axes == 1 else dataset


def load_detections(
    data: Data, truth: Dataset, *, skip_unknown: bool = False, unnamed: bool = False, **options: Unpack[LoadOptions]
) -> Dataset:
    """Read detections, and name their items and classes as `truth` does.

    Detections on items that the truth does not list are an error, unless `skip_unknown` leaves them out.
    With `unnamed`, they are proposals, which need neither classes nor scores.
    """
    split_options(options, LoadOptions)
    found = data if isinstance(data, Dataset) else read_detections(data, truth, unnamed=unnamed, **options)
    if found.numbering == "ssn":
        return in_truth_units(found, truth, skip_unknown=skip_unknown)
    if found.source and not len(found.regions):  # an empty file does not say how many axes it has
        found = replace(found, items=truth.items, regions=Regions.empty(truth.axes, score=np.empty(0)))
    aligned = align(found, truth, classes=options.get("classes"), skip_unknown=skip_unknown, named=not unnamed)
    return in_seconds(aligned, options.get("progress", silent)) if found.unit == "frames" else aligned


def read_detections(
    source: StrPath, truth: Dataset | None = None, *, unnamed: bool = False, **options: Unpack[LoadOptions]
) -> Dataset:
    """Detections as their file names them. Only a folder of them needs the `truth`."""
    return _read(source, options | {"details": False}, detections=True, truth=truth, unnamed=unnamed)


def load_spans(source: StrPath, **options: Unpack[LoadOptions]) -> Dataset:
    """Truth or proposals, whichever the file holds, for a file that stands alone."""
    return _in_seconds(_read(source, options, unnamed=True), options)


def _in_seconds(dataset: Dataset, options: LoadOptions) -> Dataset:
    progress = options.get("progress", silent)
    if (durations := options.get("durations")) is not None:
        dataset = with_durations(dataset, durations, progress)
    return in_seconds(dataset, progress) if dataset.unit == "frames" else dataset


def _read(
    source: StrPath,
    options: LoadOptions,
    *,
    detections: bool = False,
    truth: Dataset | None = None,
    unnamed: bool = False,
) -> Dataset:
    path = existing(source)
    folder = path if path.is_dir() else path.parent
    manifest = None if detections else read_manifest(folder)
    format, path = _format_and_labels(path, manifest, truth, options)
    reading = Reading(
        media=options.get("images") or options.get("videos"),
        columns=options.get("columns"),
        classes=options.get("classes"),
        time_unit=choose(options.get("time_unit", "seconds"), ("seconds", "frames"), "time unit"),
        skip_bad=options.get("skip_bad", False),
        details=options.get("details", True),
        detections=detections,
        truth=truth,
        unnamed=unnamed,
        progress=options.get("progress", silent),
    )
    dataset = (_RESULT_READERS if detections else READERS)[format](path, reading)
    if dataset.is_results and not (detections or unnamed):
        raise SpanboxError("holds detections, not a data set; the truth comes first", source)
    if manifest and manifest.format.startswith(format) and dataset.axes == 2:
        dataset = restored(dataset, manifest)
    beside = options.get("classes"), manifest and folder / MANIFEST
    return replace(dataset, format=format, sources=(str(source), *dataset.sources, *map(str, filter(None, beside))))


def _format_and_labels(
    path: Path, manifest: Manifest | None, truth: Dataset | None, options: LoadOptions
) -> tuple[str, Path]:
    """The format, and the file or folder that its reader takes."""
    if named := options.get("format"):
        format = choose(named, READERS, "format")
    elif options.get("columns"):
        format = "csv"
    elif not path.is_dir():
        format = recognise.of_file(path)
    elif manifest and manifest.format.partition("-")[0] in READERS:
        format = manifest.format.partition("-")[0]
    else:
        format, path = recognise.of_folder(path, truth)
    if format == "coco" and path.is_dir():
        path = path / coco.LABELS if (path / coco.LABELS).exists() else recognise.of_folder(path, truth)[1]
    return format, path
