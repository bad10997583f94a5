"""Read truth or detections in any format of the registry."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from spanbox.core.dataset import Dataset
from spanbox.core.errors import SpanboxError, StrPath, choose
from spanbox.core.options import with_help_of
from spanbox.formats.dataset_manifest import restored
from spanbox.formats.options import ReadOptions
from spanbox.formats.recognition import format_of_file, format_of_folder, label_file_in
from spanbox.formats.records import ReadJob
from spanbox.formats.registry import READABLE, WRITABLE, Format
from spanbox.io.files import existing
from spanbox.io.manifest import Manifest, read_manifest
from spanbox.media.durations import in_seconds, with_durations
from spanbox.media.locate import locate
from spanbox.runtime.outputs import MANIFEST
from spanbox.runtime.progress import Progress, silent

Data = Dataset | StrPath
_FOR_ANY_DATA = ("classes", "skip_bad")
_FOR_ITEMS = {"image": ("images",), "video": ("videos", "durations", "time_unit")}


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
    return read_dataset(data, ReadOptions.among(locals()), details=details)


def read_dataset(data: Data, options: ReadOptions, *, details: bool = True, unnamed: bool = False) -> Dataset:
    """With `unnamed`, the file may hold proposals in place of truth."""
    if isinstance(data, Dataset):
        dataset, of_file = data, []
    else:
        dataset = _read(data, ReadJob(**vars(options), details=details, unnamed=unnamed))
        of_file = ["format", *["columns"] * (dataset.format == "csv")]
    items = dataset.items
    target = f"a {dataset.format if of_file else 'loaded'} data set of {items.kind}s"
    options.require_only([*_FOR_ANY_DATA, *_FOR_ITEMS[items.kind], *of_file], target)
    if options.media and not of_file and not all(items.path):
        paths = locate(items.name.tolist(), Path(dataset.source or ""), options.media, videos=items.are_videos)
        dataset = replace(dataset, items=replace(items, path=np.where(items.path == "", paths, items.path)))
    if options.durations is not None:
        dataset = with_durations(dataset, options.durations, options.progress)
    return in_seconds(dataset, options.progress) if dataset.unit == "frames" else dataset


def read_detections(
    source: StrPath, options: ReadOptions, truth: Dataset | None = None, *, unnamed: bool = False
) -> Dataset:
    """Detections as their file names them. Only a folder of them needs the `truth`."""
    return _read(source, ReadJob(**vars(options), details=False, detections=True, truth=truth, unnamed=unnamed))


def _read(source: StrPath, job: ReadJob) -> Dataset:
    path = existing(source)
    folder = path if path.is_dir() else path.parent
    manifest = None if job.detections else read_manifest(folder)
    format, path = _format_and_labels(path, manifest, job)
    job = replace(job, time_unit=choose(job.time_unit or "seconds", ("seconds", "frames"), "time unit"))
    read = (job.detections and format.part("read_detections")) or format.part("read")
    dataset: Dataset = read(path, job)
    if dataset.is_results and not (job.detections or job.unnamed):
        raise SpanboxError("holds detections, not a data set; the truth comes first", source)
    if manifest and manifest.format.startswith(format.name) and dataset.axes == 2:
        dataset = restored(dataset, manifest)
    beside = map(str, filter(None, [job.classes, manifest and folder / MANIFEST]))
    return replace(dataset, format=format.name, sources=(str(source), *dataset.sources, *beside))


def _format_and_labels(path: Path, manifest: Manifest | None, job: ReadJob) -> tuple[Format, Path]:
    """The format, and the file or folder that its reader takes."""
    if job.format or job.columns:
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
