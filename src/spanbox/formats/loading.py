"""Read truth or detections in any format."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypedDict, Unpack

from spanbox.core.dataset import Dataset
from spanbox.core.errors import SpanboxError, StrPath, choose
from spanbox.formats import activitynet, coco, recognise, sheet, ssn, thumos, tsv, voc, yolo
from spanbox.formats.align import align, in_truth_units
from spanbox.formats.durations import in_seconds, with_durations
from spanbox.formats.manifest import read_manifest, restored
from spanbox.formats.reading import Reading
from spanbox.runtime.outputs import is_unfinished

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


def load(data: Data, **options: Unpack[LoadOptions]) -> Dataset:
    """Read a data set of boxes or spans, with its regions as given.

    Options: `format` overrides what the path and content suggest. `images` or `videos` is the folder of the pixels.
    `durations` is a table of videos' lengths, or a folder of frame folders. `columns` names those of a table without
    a header, and `classes` is a file of class names. `time_unit` is `seconds` or `frames`. `skip_bad` goes on past
    labels of unknown images. `details=False` leaves out what scoring does not need, and is quicker.
    """
    if isinstance(data, Dataset):
        return data
    dataset = _read(data, None, options)
    return _in_seconds(dataset, options) if dataset.axes == 1 else dataset


def load_detections(
    data: Data, truth: Dataset, *, skip_unknown: bool = False, unnamed: bool = False, **options: Unpack[LoadOptions]
) -> Dataset:
    """Read detections, and name their items and classes as `truth` does.

    Detections on items that the truth does not list are an error, unless `skip_unknown` leaves them out.
    With `unnamed`, they are proposals, which need neither classes nor scores.
    """
    found = data if isinstance(data, Dataset) else _read(data, truth, options | {"details": False}, unnamed)
    if found.numbering.startswith("ssn"):
        return in_truth_units(found, truth, skip_unknown=skip_unknown)
    if not isinstance(data, Dataset) and not len(found.regions):  # an empty file does not say how many axes it has
        found = replace(found, items=truth.items, regions=replace(truth.regions[:0], score=found.regions.low[:, 0]))
    in_frames = found.axes == 1 and _counts_frames(found, options)
    found = align(found, truth, classes=options.get("classes"), skip_unknown=skip_unknown, named=not unnamed)
    return in_seconds(found) if in_frames else found


def load_spans(source: StrPath, **options: Unpack[LoadOptions]) -> Dataset:
    """Truth or proposals, whichever the file holds, for a file that stands alone."""
    return _in_seconds(_read(source, None, options, unnamed=True), options)


def _in_seconds(dataset: Dataset, options: LoadOptions) -> Dataset:
    if (durations := options.get("durations")) is not None:
        dataset = with_durations(dataset, durations)
    return in_seconds(dataset) if _counts_frames(dataset, options) else dataset


def _counts_frames(dataset: Dataset, options: LoadOptions) -> bool:
    unit = choose(options.get("time_unit", "seconds"), ("seconds", "frames"), "time unit")
    return dataset.numbering == "frames" or (unit == "frames" and dataset.numbering == "csv")


def _read(source: StrPath, truth: Dataset | None, options: LoadOptions, unnamed: bool = False) -> Dataset:
    if unknown := options.keys() - LoadOptions.__annotations__.keys():
        raise TypeError(f"unknown options: {', '.join(sorted(unknown))}")
    path, format = Path(source), options.get("format")
    if not path.exists():
        raise SpanboxError("no such file or folder", source)
    if is_unfinished(path):
        raise SpanboxError("is the work of a run that has not ended; run that command again to finish it", source)
    manifest = read_manifest(path if path.is_dir() else path.parent) if truth is None else None
    if format is not None:
        format = choose(format, READERS, "format")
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
    reading = Reading(
        options.get("images") or options.get("videos"),
        options.get("columns"),
        options.get("classes"),
        options.get("skip_bad", False),
        options.get("details", True),
        truth,
        unnamed,
    )
    dataset = (READERS if truth is None else _RESULT_READERS)[format](path, reading)
    if truth is None and not unnamed and dataset.numbering.endswith("results"):
        raise SpanboxError("holds detections, not a data set; the truth comes first", source)
    if manifest and manifest.format.startswith(format) and dataset.axes == 2:
        dataset = restored(dataset, manifest)
    return replace(dataset, format=format, sources=(str(source),))
