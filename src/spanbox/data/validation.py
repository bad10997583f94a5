"""Hold labels against their images and videos, and mend what has one right answer."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask, objects
from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, SpanboxError, require, skip_or_refuse, some, tally
from spanbox.io.names import folded
from spanbox.media.durations import frame_rates
from spanbox.media.headers import Header, image_files
from spanbox.runtime.progress import Progress, silent, tracked


def inspected(dataset: Dataset, *, skip_bad: bool = False, progress: Progress = silent) -> Dataset:
    """The data set with its images' headers and true sizes. Missing, cut-off and mis-sized images are refused."""
    items, headers, bad = dataset.items, [], []
    rows = zip(items.name, image_files(items), items.size.tolist(), strict=True)
    for name, file, declared in tracked(rows, len(items), "Reading headers", progress):
        header: Header | None
        try:
            header = file.whole_header()
            if all(declared) and declared != [header.width, header.height]:
                turned = " once its EXIF orientation is applied" if header.orientation > 4 else ""
                raise SpanboxError(
                    f"the labels say {declared[0]:g} x {declared[1]:g}, "
                    f"but the image is {header.width} x {header.height}{turned}"
                )
        except SpanboxError as error:
            header = None
            bad.append(f"{name}: {error}")
        headers.append(header)
    notes = skip_or_refuse("unusable images", bad, dataset.source, skip_bad)
    usable = objects(header for header in headers if header)
    dataset = dataset.keep_items(np.array([header is not None for header in headers], bool)).noting(notes)
    sizes = np.reshape([header[:2] for header in usable], (-1, 2))
    return replace(dataset, items=replace(dataset.items, size=sizes, header=usable))


def clipped(dataset: Dataset, within: Mask | None = None) -> Dataset:
    """Regions cut to their item, less those with nothing left. Only the items in `within` are touched."""
    regions, names, (_, noun) = dataset.regions, dataset.items.name, dataset.nouns
    if dataset.axes == 1:
        refuse_frames_as_seconds(dataset)
    touched = np.ones(len(regions), bool) if within is None else within[regions.item]
    limit = np.where(dataset.items.size > 0, dataset.items.size, np.inf)[regions.item]
    low, high = (np.where(touched[:, None], corner.clip(0, limit), corner) for corner in (regions.low, regions.high))
    cut = np.maximum(low - regions.low, regions.high - high).max(1)
    flat = touched & (regions.high <= regions.low).any(1)
    if cut.any():
        regions = regions.clipped(limit, cut > 0)
    empty = touched & (regions.high <= regions.low).any(1)  # also where nothing is left of a shape
    if regions.keypoints:  # the box around keypoints may be a point or a line
        has_points = regions.keypoints.labelled.any(1) & (dataset.regions.size >= 0).all(1)
        flat, empty = flat & ~has_points, empty & ~has_points
    sticks_out = (cut > 1.001) & dataset.regions.has("oriented")  # as one around an object at the edge must
    outside, slack = ("outside their image", 1.001) if dataset.axes == 2 else ("past their video's end", 0.5)
    notes = (
        *tally(f"{noun} of no size, dropped", names[regions.item[flat]], fault=True),
        *tally(f"{noun} wholly {outside}, dropped", names[regions.item[empty & ~flat]], fault=True),
        *tally(
            f"{noun} partly {outside}, clipped", names[regions.item[~empty & (cut > slack) & ~sticks_out]], fault=True
        ),
        *tally("oriented boxes with a corner outside their image, clipped", names[regions.item[~empty & sticks_out]]),
        *tally(f"{noun} just over the edge, clipped", names[regions.item[~empty & (cut > 0.01) & (cut <= slack)]]),
    )
    return replace(dataset, regions=regions[~empty] if empty.any() else regions).noting(notes)


def refuse_frames_as_seconds(dataset: Dataset) -> None:
    """A few spans past a video's end are slips. When most are, the unit or the durations are wrong."""
    regions = dataset.regions
    duration = dataset.items.size[dataset.regions.item, 0]
    past = (duration > 0) & (regions.high[:, 0] > 1.5 * duration)
    if past.sum() > np.count_nonzero(duration) / 2:
        row = int(past.argmax())
        rate = frame_rates(dataset)[regions.item[row]] or 120
        like_frames = not (regions.corners % 1).any() and regions.high[row, 0] <= 1.05 * rate * duration[row]
        raise SpanboxError(
            f"a span ends at {regions.high[row, 0]:g}, past the video's end at {duration[row]:g} s, as most do; "
            + ("they look like frames, not seconds: use --time-unit frames" if like_frames else "are they seconds?"),
            dataset.source,
            f"video {dataset.items.id[regions.item[row]]}",
        )


def backgrounds(dataset: Dataset) -> tuple[Note, ...]:
    items, regions = dataset.nouns
    return tally(f"{items} without {regions}, kept as background", dataset.items.name[dataset.regions_per_item() == 0])


def case_twins(classes: Sequence[str]) -> tuple[Note, ...]:
    uses = Counter(map(folded, classes))
    return tally("classes that differ only in letter case, kept apart", (c for c in classes if uses[folded(c)] > 1))


def ready(dataset: Dataset, *, skip_bad: bool = False, progress: Progress = silent, points: bool = False) -> Dataset:
    """Boxes that a trainer or a viewer can rely on. All have a size, unless `points` keeps those of keypoints."""
    dataset = clipped(inspected(dataset, skip_bad=skip_bad, progress=progress))
    flat = np.asarray((dataset.regions.size <= 0).any(1))
    if points or not flat.any():
        return dataset
    names = dataset.items.name[dataset.regions.item[flat]]
    return dataset.keep_regions(~flat).noting(tally("keypoints whose box has no size, left out", names))


def picture_sizes(truth: Dataset, needed: Ints) -> tuple[Floats, tuple[Note, ...]]:
    """What shares of an image or video are shares of. A picture's own header decides over the size in its labels."""
    items, sizes = truth.items, truth.items.size.copy()
    reach = np.zeros_like(sizes)
    np.maximum.at(reach, truth.regions.item, truth.regions.high)
    if not items.are_videos and truth.format != "yolo":  # whose sizes are those of the headers
        for row, file in zip(needed.tolist(), image_files(items[needed]), strict=True):
            header = None
            with suppress(SpanboxError):
                header = file.header() if file.path else None
            try:
                sizes[row] = _true_size(sizes[row, 0], sizes[row, 1], header, reach[row])
            except SpanboxError as error:
                cause = (
                    f"{items.name[row]}: {error}. Detections in shares need the right size; see `spanbox data check`"
                )
                raise SpanboxError(cause, truth.source) from error
    if unknown := items.name[needed[~sizes[needed].all(1)]].tolist():
        option = "a width and a height" if truth.in_frames else "--durations" if items.are_videos else "--images"
        raise SpanboxError(f"detections in shares need the size of {some(unknown)}; give {option}", truth.source)
    swapped = items.name[(sizes != items.size).any(1) & items.size.all(1)]
    return sizes, tally("images whose labels swap width and height; the picture's own size is used", swapped)


def _true_size(width: float, height: float, header: Header | None, reach: Floats) -> tuple[float, float]:
    """`reach` is how far the image's boxes go."""
    declared = f"the labels say {width:g} x {height:g}"
    overflows = reach[0] > 1.1 * width or reach[1] > 1.1 * height
    if header is None:
        swapped = width and height and overflows and reach[0] <= height + 1 and reach[1] <= width + 1
        require(not swapped, f"{declared}, but its boxes only fit {height:g} x {width:g}")
        return width, height
    if (
        not (width and height)
        or header[:2] == (width, height)
        or (header[:2] == (height, width) and header.orientation <= 4)
    ):
        return header.width, header.height
    # A picture that was resized later has the same shares.
    resized_later = abs(header.width / header.height * height / width - 1) < 0.02 and not overflows
    require(resized_later, f"{declared}, but the image is {header.width} x {header.height}")
    return width, height
