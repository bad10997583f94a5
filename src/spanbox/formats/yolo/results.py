"""A folder of detections with a file for each image, of lines `class cx cy w h score`, in shares of the image."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask
from spanbox.core.dataset import Dataset, Items, Unaligned
from spanbox.core.errors import SpanboxError, refuse
from spanbox.core.layouts import to_corners
from spanbox.core.regions import Regions
from spanbox.formats.records import CLASS_LIMIT, ReadJob
from spanbox.formats.yolo.keypoints import keypoint_names
from spanbox.formats.yolo.lines import LabelLines, as_oriented, in_pixels
from spanbox.io.class_list import numbered_classes, read_class_list
from spanbox.io.files import as_text
from spanbox.io.names import base_name, files_by_name, loose_stem


def count_detection_files(files: Sequence[str], truth: Dataset) -> int:
    images = set(map(loose_stem, truth.items.name))
    return sum(loose_stem(file[:-4]) in images for file in files)


def read_detections(path: Path, job: ReadJob) -> Dataset:
    texts = files_by_name(path, [".txt"])
    class_lists = [texts.pop(name) for name in list(texts) if base_name(name) == "classes.txt"]
    lines = LabelLines.read(list(texts.values()), job)
    items = Items.of((name[:-4] for name in texts), 2)
    is_named = bool(len(lines.rows)) and np.isnan(lines.column(0)).all()
    dataset = _named(lines, items, job) if is_named else _numbered(lines, items, job)
    if class_lists and dataset.class_ids and job.classes is None:
        names = read_class_list(class_lists[0], 0, set(cast(Any, dataset.class_ids)))
        dataset = replace(
            dataset, classes=tuple(names.get(int(id_), str(id_)) for id_ in dataset.class_ids), class_ids=None
        )
    return replace(dataset, sources=(*texts.values(), *class_lists))


def _numbered(lines: LabelLines, items: Items, job: ReadJob) -> Dataset:
    """Ultralytics also writes a polygon in place of the box, keypoints after it, and a track's id at the end."""
    counts = lines.counts
    if len(counts) and (counts == 6).all() and _whole(lines.column(6)).all() and (lines.column(6) >= 1).all():
        counts = counts - 1
    assert job.truth is not None
    only_corners = (job.format or "").lower() == "yolo-obb"
    kpt_shape = None if only_corners else _keypoint_shape(counts, job.truth)
    box_first = job.box_first or bool(kpt_shape)
    if not box_first and len(counts) >= 3 and counts.min() == counts.max() > 9 and (counts[0] - 5) % 3 == 0:
        cause = "all lines are equally long, as with keypoints. If a box comes first, give --pred-boxes cxcywh-shares"
        raise SpanboxError(cause, *lines.place(0))
    is_polygon = (counts >= 7) & (counts % 2 == 1) & (not box_first)
    # A mask with next to no pixel has an outline of no point, or of one.
    is_empty = np.isin(counts, (1, 3)) & is_polygon.any() & (not only_corners)
    fits = (counts == 5) | is_polygon | is_empty | ((counts > 5) & box_first)
    expected = "`class cx cy w h score` or a polygon"
    if kpt_shape:
        fits, expected = counts == 5 + math.prod(kpt_shape), f"a class, a box, {kpt_shape[0]} keypoints and a score"
    elif only_corners:
        fits, expected = is_polygon & (counts == 9), "a class, four corners and a score"
    last = lines.column(counts)
    are_tracks = not box_first and _whole(last).all() and last.max(initial=0) > 1
    only_keypoints = not box_first and _keypoint_shape(counts + 1, job.truth)
    if are_tracks or only_keypoints or (len(counts) and not fits.any() and (counts % 2 == 0).all()):
        cause = "has no scores: is it a folder of labels or tracks? Ultralytics writes them with save_conf=True"
        raise SpanboxError(cause, *lines.place(0))
    bad = job.bad.among(~fits, lines.quoting(f"expected {expected}, found"), lines.place)
    bad |= job.bad.among(lines.not_numbers() & ~bad, lines.quoting("a value is not a finite number:"), lines.place)
    number = np.where(bad, 0, lines.column(0))
    odd = ~_whole(number) | (number < 0) | (number > CLASS_LIMIT)
    bad |= job.bad.among(odd, lines.quoting("the line must start with a class number:"), lines.place)
    numbers, label = np.unique(np.where(bad, 0, number).astype(np.int64), return_inverse=True)
    keypoints = lines.keypoints(~bad, *kpt_shape) if kpt_shape else None
    regions = lines.regions(label, (counts - 1) * (is_polygon & ~bad), score=last, keypoints=keypoints)
    if is_empty.any():
        job.count(
            "detections with an empty outline, which match nothing",
            (lines.place(row)[0] for row in np.flatnonzero(is_empty).tolist()),
        )
        low, high = np.where(is_empty[:, None], 0, [regions.low, regions.high])
        regions = replace(regions, low=low, high=high)
    with job.doubting():
        refuse(in_pixels(regions) & ~bad, lines.quoting("values must be shares of the image, not pixels:"), lines.place)
    regions = job.usable(regions, lines.place, bad)
    ids = tuple(numbers.tolist())
    unaligned = Unaligned("cxcywh-shares-score")
    detections = Dataset(items, tuple(map(str, ids)), regions, ids, "yolo", is_results=True, unaligned=unaligned)
    truth_has_corners = bool(job.truth.regions.oriented) or _are_quadrilaterals(job.truth.regions)
    if only_corners or (truth_has_corners and _are_quadrilaterals(regions)):
        return replace(detections, regions=as_oriented(regions, stated=only_corners), boxes_from="obb")
    return detections


def _whole(values: Floats) -> Mask:
    return np.asarray(np.floor(values) == values)


def _keypoint_shape(counts: Ints, truth: Dataset) -> tuple[int, int] | None:
    """The number of keypoints and of values for each, if most lines have room for just those of the truth."""
    about = truth.extra or {}
    known = [len(names) for names in keypoint_names(about, truth.classes)]
    known.append(truth.regions.keypoints.points.shape[1] if truth.regions.keypoints else 0)
    if isinstance(stated := about.get("kpt_shape"), list):
        known += [points for points in stated[:1] if isinstance(points, int)]
    shapes = ((points, width) for points in sorted(known, reverse=True) for width in (3, 2) if points > 0)
    return next((own for own in shapes if 2 * np.count_nonzero(counts == 5 + math.prod(own)) > len(counts)), None)


def _are_quadrilaterals(regions: Regions) -> bool:
    polygons = regions.polygons
    return polygons is not None and len(polygons) > 0 and not np.isnan(polygons.quadrilaterals()).any()


def _named(lines: LabelLines, items: Items, job: ReadJob) -> Dataset:
    """The lines of the usual mAP scripts, `name score left top right bottom`; or YOLO's own, with a name."""
    values = np.column_stack([lines.column(lines.counts - back) for back in range(4, -1, -1)])
    bad = (lines.counts < 5) | ~np.isfinite(values).all(1)
    job.bad.among(bad, lines.quoting("expected `name score left top right bottom`, found"), lines.place)
    values[bad] = 0
    words = (as_text(lines.text.line(row), *lines.place(at)).split()[:-5] for at, row in enumerate(lines.rows))  # type: ignore[arg-type]
    label, classes = numbered_classes(list(map(" ".join, words)))
    assert job.truth is not None
    if values.max() <= 1.5:
        unaligned, corners, score = Unaligned("cxcywh-shares-score"), to_corners(values[:, :4], "cxcywh"), values[:, 4]
    else:  # such lines go with VOC's files, and count pixels as those do
        offset = (-1, -1, 0, 0) if job.truth.format == "voc" else 0
        score_first = values[:, 0].max() <= 1 or values[:, 4].max() > 1
        unaligned = Unaligned("score-xyxy" if score_first else "xyxy-score", offset)
        corners, score = (values[:, 1:], values[:, 0]) if score_first else (values[:, :4], values[:, 4])
        corners = corners + offset
    regions = job.usable(Regions.unchecked(lines.item, label, corners, score=score), lines.place, bad)
    return Dataset(items, classes, regions, unaligned=unaligned)
