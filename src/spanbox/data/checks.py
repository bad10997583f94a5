"""Audit a data set."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from spanbox.core.arrays import Ints
from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, SpanboxError, StrPath, tally
from spanbox.core.frames import frames_as_images, repeated_in_frame
from spanbox.core.options import with_help_of
from spanbox.core.results import Checkup
from spanbox.data.doubtful_regions import doubles, repeats, specks, touching
from spanbox.data.doubtful_shapes import misplaced_shapes, shape_findings
from spanbox.data.duplicates import find_duplicates
from spanbox.data.validation import backgrounds, case_twins, clipped, inspected
from spanbox.formats.loader import Data, read_dataset
from spanbox.formats.options import ReadOptions
from spanbox.io.names import IMAGE_SUFFIXES, base_name, folded, stem, suffix
from spanbox.media.durations import probed, with_measurements
from spanbox.runtime.progress import Progress, silent, tracked

_SAME_KIND = {".jpeg": ".jpg", ".jfif": ".jpg", ".tiff": ".tif"}


@with_help_of(ReadOptions)
def check(
    data: Data,
    *,
    labels_only: bool = False,
    format: str | None = None,
    images: StrPath | None = None,
    videos: StrPath | None = None,
    durations: StrPath | None = None,
    columns: Sequence[str] | None = None,
    classes: StrPath | None = None,
    time_unit: str | None = None,
    skip_bad: bool = False,
    progress: Progress = silent,
) -> Checkup:
    """Find what would harm training or scoring (faults), and what is merely worth knowing (notes)."""
    reading = ReadOptions.among(locals())
    dataset = read_dataset(data, replace(reading, skip_bad=True), in_frames=True)
    if dataset.in_frames:
        return _check_frames(dataset if labels_only else _with_videos(dataset, videos is not None, progress))
    summary, findings = dataset.summary, list(_label_findings(dataset))
    if labels_only:
        dataset = dataset.forgetting("path")
    elif dataset.items.are_videos:
        dataset = _with_videos(dataset, videos is not None, progress)
    elif not any(dataset.items.path):
        hint = "no image was found; --images names their folder, and --labels-only checks without them"
        findings.append(Note(hint, fault=True))
    else:
        if dataset.format in ("coco", "voc"):
            findings += tally("images declared as 0 x 0", dataset.items.name[~dataset.items.size.all(1)])
        dataset = inspected(dataset, skip_bad=True, progress=progress)
        findings += _image_findings(dataset)
    findings += misplaced_shapes(dataset)
    findings += _copy_findings(dataset, progress)
    try:
        dataset = clipped(dataset)
    except SpanboxError as error:
        findings.append(Note(str(error), fault=True))
    # `check` changes nothing, so it does not say what other commands would do.
    seen = [replace(n, text=n.text.removesuffix(", clipped").removesuffix(", dropped")) for n in dataset.notes]
    return Checkup(summary, (*seen, *findings))


def _check_frames(dataset: Dataset) -> Checkup:
    """Boxes in videos may pass the picture's edge, and objects may hide each other."""
    (frames,) = frames_as_images([dataset])
    names = frames.items.name[frames.regions.item]
    findings = tally("boxes whose track has another in their frame", names[repeated_in_frame(dataset)], fault=True)
    findings += tally("boxes of no size", names[(frames.regions.size <= 0).any(1)], fault=True)
    return Checkup(dataset.summary, (*dataset.notes, *findings, *backgrounds(dataset), *case_twins(dataset.classes)))


def _label_findings(dataset: Dataset) -> Iterator[Note]:
    items, regions, (nouns, noun) = dataset.items, dataset.regions, dataset.nouns
    repeated = repeats(regions)
    yield from tally(f"repeated {noun}", items.name[regions.item[repeated]], fault=True)
    yield from _doubtful_regions(dataset.keep_regions(~repeated & ~regions.is_crowd))
    yield from shape_findings(dataset)
    yield from backgrounds(dataset)
    yield from tally(f"classes without {noun}", np.array(dataset.classes, object)[dataset.regions_per_class() == 0])
    yield from case_twins(dataset.classes)
    yield from tally("crowds", items.name[regions.item[regions.is_crowd]])
    uses = Counter(stems := [folded(stem(name)) for name in items.name])
    yield from tally(f"{nouns} that share a name", (n for n, s in zip(items.name, stems, strict=True) if uses[s] > 1))
    odd = [
        n
        for n in (*items.name, *dataset.classes)
        if base_name(n).startswith(("=", "+", "@")) or "../" in n.replace("\\", "/")
    ]
    yield from tally("names that look like a formula or leave their folder", odd)
    if regions.id is not None:
        given = Counter(id_ for id_ in regions.id.tolist() if id_ is not None)
        yield from tally("annotation ids used twice", (id_ for id_, count in given.items() if count > 1))
        yield from tally("annotations with id 0, which pycocotools scores wrongly", [0] * given[0])


def _doubtful_regions(dataset: Dataset) -> Iterator[Note]:
    regions, names = dataset.regions, dataset.items.name[dataset.regions.item]
    if dataset.axes == 1:
        yield from tally("spans that touch or overlap another of their class", names[touching(regions)])
        return
    if dataset.unit == "natural":
        yield from tally("boxes only a pixel or two wide or high", names[specks(regions)])
    yield from tally("boxes with an IoU above 0.9 with another of their class", names[doubles(regions, 0.9)])


def _image_findings(dataset: Dataset) -> Iterator[Note]:
    assert dataset.items.header is not None
    named = list(zip(dataset.items.name, dataset.items.header, strict=True))
    yield from tally("images with an EXIF orientation", (name for name, header in named if header.orientation != 1))
    yield from tally("images that are not plain RGB", (f"{name} is {h.mode}" for name, h in named if h.mode != "RGB"))
    misnamed = (
        f"{name} is {header.suffix}"
        for name, header in named
        if suffix(name) in IMAGE_SUFFIXES and _SAME_KIND.get(suffix(name), suffix(name)) != header.suffix
    )
    yield from tally("images with another format's extension", misnamed)


def _with_videos(dataset: Dataset, expected: bool, progress: Progress) -> Dataset:
    items = dataset.items
    paths = items.path.copy()
    actual = np.zeros((len(items), 3))
    unreadable, wrong = [], []
    rows = np.flatnonzero(paths != "")
    for row in tracked(rows, len(rows), "Measuring videos", progress):
        try:
            (actual[row],) = probed([paths[row]])
        except SpanboxError as error:
            paths[row] = ""
            unreadable.append(error)
            continue
        duration, declared = actual[row, 2], items.duration[row]
        if declared and abs(duration - declared) > max(1, 0.02 * duration):
            wrong.append(f"{items.name[row]}: the labels say {declared:g} s, but the video lasts {duration:g} s")
    dataset = with_measurements(replace(dataset, items=replace(items, path=paths)), rows, actual[rows])
    return dataset.noting(
        (
            *tally("unreadable videos", unreadable, fault=True),
            *tally("videos of another length", wrong, fault=True),
            *tally("missing videos", items.name[items.path == ""] if expected or any(items.path) else (), fault=True),
            *tally("videos of unknown duration", items.name[dataset.items.duration == 0]),
        )
    )


def _copy_findings(dataset: Dataset, progress: Progress) -> Iterator[Note]:
    items = dataset.items
    duplicates = find_duplicates(items, progress=progress)

    def pairs(links: Ints, sign: str) -> list[str]:
        return [f"{items.name[second]} {sign} {items.name[first]}" for first, second in links]

    yield from tally("identical images", pairs(duplicates.identical, "="), fault=True)
    yield from tally("near-identical images", pairs(duplicates.similar, "~"))
    yield from tally("crops, lighter copies and frames of one video", pairs(duplicates.alike, "~"))
    yield from duplicates.leaks(items)
