"""Read a YOLO set."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from spanbox.core.arrays import Floats, factorize, objects
from spanbox.core.dataset import Dataset, Items
from spanbox.core.errors import Note, SpanboxError
from spanbox.core.regions import Regions
from spanbox.formats.records import ReadJob, one_split_each, rectangles
from spanbox.formats.yolo.description import Description, describe_set
from spanbox.formats.yolo.keypoints import keypoint_names
from spanbox.formats.yolo.layout import (
    PLACEHOLDER,
    label_folder,
    less_kind_folders,
    split_folders,
    values_on_first_line,
)
from spanbox.formats.yolo.lines import LabelLines, as_oriented, in_pixels
from spanbox.io.class_list import read_class_list
from spanbox.io.files import read_lines
from spanbox.io.manifest import Manifest, read_manifest
from spanbox.io.name_matcher import match_names
from spanbox.io.names import IMAGE_SUFFIXES, distinct_names, files_below, stem, without_suffix
from spanbox.media.headers import ImageFile
from spanbox.runtime.progress import tracked

_BySplit = list[tuple[str, list[str]]]  # files, by their split


def read(path: Path, job: ReadJob) -> Dataset:
    path = path.absolute()
    root = path if path.is_dir() else path.parent
    manifest = read_manifest(root)
    description = describe_set(path, job, manifest is not None)
    recorded = _recorded_sizes(description, manifest) if manifest and not manifest.pixels else {}
    split_lists = _images_by_place(description, root, recorded)
    paths = list(dict.fromkeys(image for _, images in split_lists for image in images))
    label_of = _label_files(paths)
    orphans = _orphans(description, set(label_of.values()))
    if job.media is not None:
        split_lists, label_of = _in_image_folder(split_lists, label_of, orphans, Path(job.media).absolute(), path)
        paths = list(dict.fromkeys(image for _, images in split_lists for image in images))
    used = set(label_of.values())
    lost = [file for _, files in orphans for file in files if file not in used]
    job.skip("label files without an image", lost, path)
    size = _sizes(paths, recorded, path, job)
    if not job.items_only:
        _require_labels(split_lists, label_of, path, job)
    if path.is_file():
        _count_unnamed_splits(root, used, job)

    labelled = np.array([row for row, image in enumerate(paths) if image in label_of], np.int64)
    lines = LabelLines.read(label_files := [label_of[paths[row]] for row in labelled], job)
    names, number, class_lists = _classes(description.names, label_files, lines, job)
    written_as = manifest.format if manifest else ""
    only_corners = "yolo-obb" in (written_as, (job.format or "").lower())
    kpt_shape = description.about.get("kpt_shape")
    regions = _regions(lines, number, list(names), kpt_shape, job, only_corners=only_corners)
    regions = replace(regions, item=labelled[regions.item]).scaled(size)
    regions = _less_padding(regions, keypoint_names(description.about, tuple(names.values())))
    if only_corners or (written_as != "yolo" and _are_rectangles(regions)):
        regions = as_oriented(regions, stated=only_corners)
    row_of = {image: row for row, image in enumerate(paths)}
    file_names = distinct_names(paths)
    splits = one_split_each(
        file_names, ((row_of[image], split) for split, images in split_lists for image in images), job
    )
    read_files = description.file, *class_lists, *(place for _, place in description.places if place.is_file())
    unusable_images = (image for image, sides in zip(paths, size, strict=True) if not sides[0])
    dataset = Dataset(
        Items.of(map(stem, paths), 2, name=objects(file_names), size=size, path=objects(paths), split=splits),
        tuple(names.values()),
        regions,
        tuple(names),
        "yolo",
        sources=(*(str(file) for file in read_files), *used, *lost, *unusable_images),
        extra=description.about or None,
        split_aliases=description.aliases,
    )
    real = np.array([not re.fullmatch(rf"{PLACEHOLDER}\d+", name) for name in dataset.classes], bool)
    return dataset.keep_classes(real | (dataset.regions_per_class() > 0)).keep_items(size[:, 0] > 0)


def _recorded_sizes(description: Description, manifest: Manifest) -> dict[str, tuple[int, int]]:
    """Labels that were written without their images record each one's size, by where it would be."""
    folders = split_folders(list({image.split for image in manifest.images}))
    return {
        os.path.normpath(f"{place}/{image.file}"): (image.width, image.height)
        for _, place in description.places
        for image in manifest.images
        if folders[image.split] == place.name
    }


def _images_by_place(description: Description, root: Path, recorded: Mapping[str, object]) -> _BySplit:
    by_place, at_hand = [], cache(lambda: files_below(root, IMAGE_SUFFIXES))
    for split, place in description.places:
        if recorded:
            images = [image for image in recorded if image.startswith(f"{place}{os.sep}")]
        elif place.is_file():
            images = [os.path.normpath(place.parent / text.replace("\\", "/")) for _, text in read_lines(place)]
            # Lists keep the paths of the machine that they were made on, or a `data/` in front.
            if missing := [row for row, image in enumerate(images) if not os.path.isfile(image)]:  # noqa: PTH113
                for row, found in zip(
                    missing, match_names([images[row] for row in missing], at_hand(), place), strict=True
                ):
                    images[row] = at_hand()[found] if found >= 0 else images[row]
        else:
            images = files_below(place, IMAGE_SUFFIXES)
        by_place.append((split, images))
    return by_place


def _label_files(images: Sequence[str]) -> dict[str, str]:
    """The labels under `labels`, or else beside the image. An image without any is a background."""
    by_folder, label_of = defaultdict(list), {}
    for image in images:
        folder, _, name = image.rpartition(os.sep)
        by_folder[folder].append(name)
    for folder, names in by_folder.items():
        stems = list(map(without_suffix, names))
        for labels in dict.fromkeys([folder, label_folder(folder)]):
            listed = os.listdir(labels) if os.path.isdir(labels) else []  # noqa: PTH112, PTH208
            texts = [
                name for name in listed if name.lower().endswith(".txt") and name[0] != "." and name != "classes.txt"
            ]
            rows = match_names(stems if len(set(stems)) == len(stems) else names, [text[:-4] for text in texts], labels)
            for name, row in zip(names, rows.tolist(), strict=True):
                if row >= 0:
                    label_of[f"{folder}{os.sep}{name}"] = f"{labels}{os.sep}{texts[row]}"
    return label_of


def _orphans(description: Description, used: Set[str]) -> _BySplit:
    """The label files that lie where a split's would, and belong to none of its images."""
    orphans = []
    for split, place in description.places:
        texts = [] if place.is_file() else files_below(label_folder(str(place)), [".txt"])
        orphans.append((split, [file for file in texts if file not in used and values_on_first_line(file) % 2]))
    return orphans


def _in_image_folder(
    split_lists: _BySplit, label_of: dict[str, str], orphans: _BySplit, folder: Path, source: Path
) -> tuple[_BySplit, dict[str, str]]:
    """The same splits and labels, on the pictures below `--images`. Any other picture joins those beside it."""
    pictures = files_below(folder, IMAGE_SUFFIXES)
    entries = [(split, image, label_of.get(image, "")) for split, images in split_lists for image in images]
    entries += [(split, file[:-4], file) for split, files in orphans for file in files]
    rows = match_names(
        [less_kind_folders(name) for _, name, _ in entries], list(map(less_kind_folders, pictures)), source
    )
    moved = defaultdict(list)
    labels: dict[str, str] = {}
    splits_in: dict[str, set[str]] = defaultdict(set)
    for (split, name, label), row in zip(entries, rows.tolist(), strict=True):
        if row >= 0 or name != label[:-4]:  # a listed picture that is missing is reported with the others
            moved[split].append(picture := pictures[row] if row >= 0 else name)
            splits_in[picture.rpartition(os.sep)[0]].add(split)
            labels |= {picture: label} if label else {}
    for row in np.setdiff1d(np.arange(len(pictures)), rows):
        beside = splits_in[pictures[row].rpartition(os.sep)[0]]
        moved[next(iter(beside)) if len(beside) == 1 else ""].append(pictures[row])
    return list(moved.items()), labels


def _require_labels(split_lists: _BySplit, label_of: Mapping[str, str], path: Path, job: ReadJob) -> None:
    bare = [
        (split, images) for split, images in split_lists if images and not any(image in label_of for image in images)
    ]
    wanted = [f"{label_folder(images[0].rpartition(os.sep)[0])}{os.sep}{stem(images[0])}.txt" for _, images in bare]
    if label_of:
        job.count("splits in which no picture has a label file", wanted, fault=True)
    else:
        job.skip("no picture has a label file; the first that was looked for in each split", wanted, path)


def _count_unnamed_splits(root: Path, used: Set[str], job: ReadJob) -> None:
    """A YAML file that is named may choose among its folder's labels."""
    read_folders = {file.rpartition(os.sep)[0] for file in used}
    folders = [folder for pattern in ("labels/*/", "*/labels/") for folder in sorted(root.glob(pattern))]
    unread = [folder for folder in folders if str(folder) not in read_folders and any(folder.glob("*.txt"))]
    job.count("folders of labels that it does not name", (folder.relative_to(root) for folder in unread))


def _sizes(paths: list[str], recorded: Mapping[str, tuple[int, int]], source: Path, job: ReadJob) -> Floats:
    """Each image's size, or 0 for one that is unusable."""
    sizes, problems = np.zeros((len(paths), 2)), []
    for row, image in enumerate(tracked(paths, len(paths), "Reading headers", job.progress)):
        try:
            sizes[row] = recorded.get(image) or ImageFile(image).header()[:2]
        except SpanboxError as error:
            problems.append(f"{image}: {error}")
    job.skip("unusable images", problems, source)
    return sizes


def _classes(
    names: dict[int, str] | Path, label_files: list[str], lines: LabelLines, job: ReadJob
) -> tuple[dict[int, str], Floats, list[Path]]:
    """The names by number, each line's number, and the lists that were read.

    labelImg writes a `classes.txt` into each folder of labels, in the order in which that folder's classes came up.
    """
    number = np.nan_to_num(lines.column(0))
    if not isinstance(names, Path):
        return names, number, []
    folder_of, folders = factorize([file.rpartition(os.sep)[0] for file in label_files])
    beside = [Path(folder, "classes.txt") for folder in folders]
    files = [own if own.is_file() and not job.classes else names for own in beside]
    lists = {file: read_class_list(file, 0, set(number.tolist())) for file in dict.fromkeys([*files, names])}
    if all(own == lists[names] for own in lists.values()):
        return dict(sorted(lists[names].items())), number, list(lists)
    longest_first = sorted(lists.values(), key=len, reverse=True)
    joined = list(dict.fromkeys(name for own in longest_first for name in own.values()))
    renumbered = np.full(len(number), -1.0)
    for folder, file in enumerate(files):
        rows = np.flatnonzero(folder_of[lines.item] == folder)
        new = {old: joined.index(name) for old, name in lists[file].items()}
        renumbered[rows] = [new.get(old, -1) for old in number[rows].tolist()]
    job.notes.append(Note("the folders have different lists of classes, which are joined by name"))
    return dict(enumerate(joined)), renumbered, list(lists)


def _regions(
    lines: LabelLines,
    number: Floats,
    class_ids: list[int],
    kpt_shape: list[int] | None,
    job: ReadJob,
    *,
    only_corners: bool,
) -> Regions:
    """In shares, with the position of their file as the item."""
    counts, fifth = lines.counts, lines.column(5)
    if kpt_shape is None and not only_corners and lines.could_be_keypoints(counts):
        raise SpanboxError(
            "its lines look like boxes with keypoints; state `kpt_shape` in a YAML file", *lines.place(0)
        )
    has_keypoints = counts == (4 + math.prod(kpt_shape) if kpt_shape else -1)
    has_score = (counts == 5) & (fifth >= 0) & (fifth <= 1)
    is_polygon = (counts >= 6) & (counts % 2 == 0) & (kpt_shape is None)
    fits = (counts == 4) | has_score | has_keypoints | is_polygon
    expected = f"a box and {kpt_shape[0]} keypoints of {kpt_shape[1]} numbers" if kpt_shape else "a polygon"
    cause = f"expected `class cx cy w h`, perhaps with a score from 0 to 1, or {expected}; found"
    if only_corners:
        fits, is_polygon, cause = counts == 8, counts == 8, "expected a class and four corners; found"
    bad = job.bad.among(~fits, lines.quoting(cause), lines.place)
    bad |= job.bad.among(lines.not_numbers() & ~bad, lines.quoting("a value is not a finite number:"), lines.place)
    declared = np.array([*class_ids, np.inf])
    label = np.searchsorted(declared, number)
    bad |= job.bad.among(
        (declared[label] != number) & ~bad, lambda row: f"class {lines.column(0)[row]:g} is not declared", lines.place
    )

    scored = bool(len(counts)) and has_score[~bad].all()
    if not scored:
        job.count(
            "scores left out, since other lines have none",
            (lines.place(row)[0] for row in np.flatnonzero(has_score).tolist()),
        )
    keypoints = lines.keypoints(has_keypoints & ~bad, *kpt_shape) if kpt_shape else None
    if keypoints:
        odd = np.abs(keypoints.points[..., 2] - 1).max(1) > 1
        bad |= job.bad.among(odd, lines.quoting("a keypoint's visibility must be from 0 to 2:"), lines.place)
    regions = lines.regions(label, counts * (is_polygon & ~bad), score=fifth if scored else None, keypoints=keypoints)
    cause = "values must be shares of the image, not pixels:"
    bad |= job.bad.among(in_pixels(regions) & ~bad, lines.quoting(cause), lines.place)
    return job.usable(regions, lines.place, bad)


def _less_padding(regions: Regions, names: list[list[str]]) -> Regions:
    """All lines are equally long, so a class with fewer keypoints, or with none, ends in zeros."""
    if not (keypoints := regions.keypoints) or not any(names):
        return regions
    named = np.array(list(map(len, names)))[regions.label]
    spare = np.arange(keypoints.points.shape[1]) >= named[:, None]
    is_padded = keypoints.present & ~(keypoints.points.any(2) & spare).any(1)
    return replace(regions, keypoints=replace(keypoints, counts=np.where(is_padded, named, keypoints.counts)))


def _are_rectangles(regions: Regions) -> bool:
    """In pixels, to within what rounding leaves: two pixels, and less for a small one."""
    if not regions.polygons or not len(regions):
        return False
    slack = np.minimum(2, 0.05 * np.hypot(*regions.size.T))
    return bool(rectangles(regions.polygons.quadrilaterals(), slack).all())
