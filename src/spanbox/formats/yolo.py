"""YOLO: a YAML file of class names and splits, and a text file for each image of normalised boxes or polygons."""

import os
import re
from collections.abc import Container, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from spanbox.core.arrays import Floats, Ints, grouped, objects, offsets, owners, ranges
from spanbox.core.dataset import Dataset, Items, split_role
from spanbox.core.errors import Note, SpanboxError, some, tally
from spanbox.core.outlines import Outlines
from spanbox.core.regions import Regions
from spanbox.formats.class_list import read_class_list, require_distinct
from spanbox.formats.files import read_binary, read_lines, read_text, read_utf8
from spanbox.formats.manifest import read_manifest
from spanbox.formats.numbers import Printed, format_rows, parse_numbers
from spanbox.formats.reading import Place, Reading, checked, class_name, lost, one_split_each, refuse
from spanbox.media.headers import ImageFile
from spanbox.media.names import IMAGE_SUFFIXES, base_name, files_below, stem, without_suffix

_SPLIT_KEYS = ("train", "val", "valid", "test")
_NAME_FILES = ("classes.txt", "obj.names", "labels/classes.txt")
_PLACEHOLDER = re.compile(r"unused-\d+")  # fills a gap, so that the classes after it keep their numbers
_DECIMALS = 6


def description_in(folder: Path) -> Path | None:
    """The YAML file of a YOLO folder, or its list of names."""
    found = [file for file in sorted(folder.glob("*.y*ml")) if re.search(r"(?m)^\W*names\b", read_text(file))]
    if len(found) > 1:
        raise SpanboxError(f"holds several YOLO files ({some([file.name for file in found])}); name one", folder)
    return next((file for file in (*found, *(folder / name for name in _NAME_FILES)) if file.is_file()), None)


def read(path: Path, reading: Reading) -> Dataset:
    path = path.absolute()
    description = (
        path if path.is_file() else description_in(path) or (Path(reading.classes) if reading.classes else None)
    )
    if not description:
        raise SpanboxError("has no YAML file with `names` and no classes.txt; give the names with --classes", path)
    if description.suffix.lower() in (".yaml", ".yml"):
        names, places, notes = _read_yaml(description)
    else:
        names, places, notes = read_class_list(description, first_id=0), [("", path)], ()
    root = path if path.is_dir() else path.parent
    manifest = read_manifest(root)
    sizes = {image.file: (image.width, image.height) for image in manifest.images} if manifest else {}

    listings: list[tuple[int, str]] = []
    row_of: dict[str, int] = {}
    label_files: dict[str, None] = {}
    for split, place in places:
        if place.is_file():
            images = [os.path.normpath(place.parent / text.replace("\\", "/")) for _, text in read_lines(place)]
        else:
            images = files_below(Path(reading.media or place).absolute(), IMAGE_SUFFIXES)
            label_files |= dict.fromkeys(files_below(_label_place(f"{place}{os.sep}"), [".txt"]))
            if manifest and not manifest.pixels:
                folders = split_folders(list({image.split for image in manifest.images}))
                images = [f"{place}{os.sep}{i.file}" for i in manifest.images if folders[i.split] == place.name]
        listings += [(row_of.setdefault(image, len(row_of)), split) for image in images]
    label_files = {os.path.normpath(file): None for file in label_files if base_name(file) != "classes.txt"}
    paths = list(row_of)
    if reading.media is None:
        wanted = [_label_file(image, label_files) for image in paths]
    else:
        by_stem = {base_name(file)[:-4]: file for file in label_files}
        wanted, listings = [by_stem.get(stem(image), "") for image in paths], []
    orphans = label_files.keys() - set(wanted)
    orphans = {file for file in orphans if re.match(rb"\s*[\d.]+[ \t]+[-\d.]", read_binary(file))}  # not a README
    notes += reading.skipped("label files without an image", sorted(orphans), path)

    size, unreadable = np.zeros((len(paths), 2)), {}
    for row, image in enumerate(paths):
        try:
            size[row] = ImageFile(image).header()[:2] if not manifest or manifest.pixels else sizes[base_name(image)]
        except SpanboxError as error:
            unreadable[row] = f"{image}: {error}"
    notes += reading.skipped("unusable images", list(unreadable.values()), path)

    labelled = np.array([row for row, file in enumerate(wanted) if file], int)
    regions = _read_labels([wanted[row] for row in labelled], list(names), scored=False)
    file_names = objects(map(base_name, paths))
    splits, leaks = one_split_each(file_names.tolist(), listings)
    items = Items.of(map(stem, paths), 2, name=file_names, size=size, path=objects(paths), split=splits)
    regions = _in_pixels(replace(regions, item=labelled[regions.item]), size)
    dataset = Dataset(items, tuple(names.values()), regions, tuple(names), "yolo", notes=notes + leaks)
    real = np.array([not _PLACEHOLDER.fullmatch(name) for name in dataset.classes], bool)
    return dataset.keep_classes(real | (dataset.regions_per_class() > 0)).keep_items(size[:, 0] > 0)


def _read_yaml(path: Path) -> tuple[dict[int, str], list[tuple[str, Path]], tuple[Note, ...]]:
    """The class names by number, and the folder or list of images for each split."""
    import yaml

    try:
        # This loader leaves every value text, so a class called `no` or `007` keeps its name.
        config: Any = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise SpanboxError(
            f"malformed YAML: {getattr(error, 'problem', error)}", path, mark and mark.line + 1
        ) from error
    config = {key.lower(): value for key, value in config.items()} if isinstance(config, dict) else {}
    listed = config.get("names")
    entries = list(
        enumerate(listed) if isinstance(listed, list) else listed.items() if isinstance(listed, dict) else ()
    )
    if not isinstance(listed, list | dict) or not all(str(k).isdecimal() and isinstance(v, str) for k, v in entries):
        raise SpanboxError("`names` must be a list of class names, or a map from numbers to names", path)
    names = {int(number): class_name(name) for number, name in sorted(entries, key=lambda entry: int(entry[0]))}
    require_distinct(list(names.values()), path)

    base = str(config.get("path") or ".").replace("\\", "/")
    places, absent = [], []
    for split in [key for key in config if key in _SPLIT_KEYS or str(config[key]).lower() == f"images/{key}"]:
        value = config.get(split) or []
        for entry in (str(entry).replace("\\", "/") for entry in (value if isinstance(value, list) else [value])):
            # Exports point above their own folder, or at the machine that they were made on.
            tries = path.parent / base / entry, path.parent / entry.removeprefix("../"), path.parent / entry
            if found := next((place for place in tries if place.exists()), None):
                places.append((split, Path(os.path.normpath(found))))
            elif entry not in ("null", "~"):
                absent.append(f"{split}: {entry}")
    if not places:
        raise SpanboxError(f"none of its splits can be found: {some(absent)}", path)
    if len({place for _, place in places}) == 1 < len(places):  # one folder under every key, which trainers ask for
        places = [("", places[0][1])]
    return names, places, tally("splits that the YAML file names but that are absent", absent)


def _label_place(image_place: str) -> str:
    """The last `images` folder in a path becomes `labels`."""
    before, found, after = image_place.rpartition(f"{os.sep}images{os.sep}")
    return f"{before}{os.sep}labels{os.sep}{after}" if found else image_place


def _label_file(image: str, listed: Container[str]) -> str:
    """The labels under `labels`, or else beside the image, or else none: the image is a background."""
    tries = [without_suffix(place) + ".txt" for place in (_label_place(image), image)]
    return next((file for file in tries if file in listed or Path(file).is_file()), "")


def _read_labels(files: Sequence[str], class_ids: Sequence[int], *, scored: bool) -> Regions:
    """Normalised regions whose item is the file's position."""
    texts = [read_utf8(file).replace(b"\r\n", b"\n").replace(b"\r", b"\n") + b"\n" for file in files]
    line_counts = [text.count(b"\n") for text in texts]
    lines = parse_numbers(b"".join(texts))
    rows = np.flatnonzero(lines.counts)
    item, first, count = owners(line_counts)[rows], lines.first[rows], lines.counts[rows] - 1 - scored

    def place(row: int) -> Place:
        return files[item[row]], int(rows[row] - offsets(line_counts)[item[row]] + 1)

    def shown(row: int) -> str:
        return repr(lines.line(rows[row])[:60].decode(errors="replace"))

    is_polygon = (count >= 6) & (count % 2 == 0)
    expected = f"expected `class cx cy w h{' score' * scored}` or a polygon, found"
    refuse((count != 4) & ~is_polygon, lambda row: f"{expected} {shown(row)}", place)
    words_bad = np.bincount(owners(lines.counts[rows])[~np.isfinite(lines.values)], minlength=len(rows))
    refuse(words_bad > 0, lambda row: f"a value is not a finite number: {shown(row)}", place)
    table = lines.table(rows, 5)
    declared = np.array([*class_ids, np.inf])
    label = np.searchsorted(declared, table[:, 0])
    refuse(declared[label] != table[:, 0], lambda row: f"class {table[row, 0]:g} is not declared", place)

    low, high, outline = table[:, 1:3] - table[:, 3:] / 2, table[:, 1:3] + table[:, 3:] / 2, None
    if is_polygon.any():
        points = lines.values[ranges(first[is_polygon] + 1, count[is_polygon])].reshape(-1, 2)
        outline = Outlines(points, count[is_polygon] // 2, is_polygon.astype(np.int64))
        low, high = outline.bounds(low, high)
    size = high - low
    in_pixels = (size > 2).any(1) | ((size >= 1).all(1) & (high > 3).any(1))
    refuse(in_pixels, lambda row: f"values must be shares of the image, not pixels: {shown(row)}", place)
    score = lines.values[first + count + 1] if scored else None
    return checked(Regions(item, label, low, high, score, outline=outline), place)


def _in_pixels(regions: Regions, sizes: Floats) -> Regions:
    scale, outline = sizes[regions.item], regions.outline
    if outline is not None:
        outline = replace(outline, points=(outline.points * scale[outline.region_of_point]).round(10))
    return regions.moved(regions.low * scale, regions.high * scale, outline=outline)


def class_numbers(dataset: Dataset) -> list[int]:
    """A YOLO set's own class numbers, or else the positions."""
    own = dataset.class_ids if dataset.numbering == "yolo" else None
    return list(map(int, own or range(len(dataset.classes))))


def read_results(path: Path, reading: Reading) -> Dataset:
    """A folder with a file for each image, of lines `class cx cy w h score`. The regions stay normalised."""
    assert reading.truth is not None
    names = dict(zip(class_numbers(reading.truth), reading.truth.classes, strict=True))
    if reading.classes is not None:
        names = dict(sorted(read_class_list(reading.classes, first_id=0).items()))
    files = [file for file in files_below(path, [".txt"]) if base_name(file) != "classes.txt"]
    items = Items.of((base_name(file)[:-4] for file in files), 2)
    regions = replace(_read_labels(files, list(names), scored=True), outline=None)
    return Dataset(items, tuple(names.values()), regions, numbering="normalised")


def split_folders(splits: Sequence[str]) -> dict[str, str]:
    """Images in no split are the training data only if there is no split at all."""
    return {split: split or ("unsplit" if any(splits) else "train") for split in splits or [""]}


def write(dataset: Dataset, folder: Path, *, polygons: bool = True) -> tuple[Note, ...]:
    import yaml

    notes = lost(dataset.regions, "YOLO", "crowd", "difficult", "score", *(() if polygons else ("outline",)))
    dataset = dataset.keep_regions(~dataset.regions.is_crowd)
    items, numbers = dataset.items, class_numbers(dataset)
    if not items.size.all():
        unknown = items.name[~items.size.all(1)].tolist()
        raise SpanboxError(f"YOLO needs image sizes, and those of {some(unknown)} are unknown; give --images")
    order, starts = grouped(dataset.regions.item, len(items))
    regions = dataset.regions[order]
    number, scale = np.array(numbers, np.int64)[regions.label], items.size[regions.item]
    boxes = np.hstack([(regions.low + regions.high) / 2 / scale, regions.size / scale])
    texts = format_rows([Printed(number), *(Printed(column, _DECIMALS) for column in boxes.T)], starts)
    if polygons and regions.outline is not None:
        notes += _use_polygons(texts, regions, number, scale, starts)

    folders = split_folders(dataset.splits)
    for name in folders.values():
        for kind in ("images", "labels"):
            (folder / kind / name).mkdir(parents=True, exist_ok=True)
    for name, split, text in zip(items.name, items.split, texts, strict=True):
        with open(f"{folder}/labels/{folders[split]}/{stem(name)}.txt", "wb", 0) as file:  # noqa: PTH123
            file.write(text)
    names = {gap: f"unused-{gap}" for gap in range(max(numbers, default=0))} | dict(
        zip(numbers, dataset.classes, strict=True)
    )
    roles = [split_role(name) for name in folders.values()]
    keys = roles if len(set(roles)) == len(roles) else list(folders.values())
    config = {key: f"images/{name}" for key, name in zip(keys, folders.values(), strict=True)} | {
        "nc": len(names),
        "names": dict(sorted(names.items())),
    }
    (folder / "data.yaml").write_bytes(yaml.safe_dump(config, sort_keys=False, allow_unicode=True).encode())
    return notes + lost(regions, "YOLO", "extra")


def _use_polygons(texts: list[bytes], regions: Regions, number: Ints, scale: Floats, starts: Ints) -> tuple[Note, ...]:
    """Rewrite the files that have an outline. Trainers take no mixed file, so its plain boxes become rectangles."""
    assert regions.outline is not None
    outlined, corners = regions.outline.ring_counts > 0, regions.corners
    # A polygon's own tight box is all that YOLO knows of the box, so one that would move the box is not written.
    fits = outlined & (np.abs(np.hstack(regions.outline.bounds(regions.low, regions.high)) - corners) <= 0.5).all(1)
    rings = regions.outline.to_lists()
    for item in np.unique(regions.item[fits]):
        lines = []
        for row in range(starts[item], starts[item + 1]):
            flat = _one_ring(rings[row]) if fits[row] else corners[row, [0, 1, 2, 1, 2, 3, 0, 3]]
            shares = (np.reshape(flat, (-1, 2)) / scale[row]).ravel().tolist()
            lines.append(f"{number[row]}{f' %.{_DECIMALS}f' * len(shares) % tuple(shares)}\n")
        texts[item] = "".join(lines).encode()
    return lost(regions[outlined & ~fits], "YOLO, whose boxes follow their polygons,", "outline")


def _one_ring(rings: list[list[float]]) -> list[float]:
    """Several rings as one, joined by bridges that have no area."""
    if len(rings) == 1:
        return rings[0]
    return [value for ring in rings for value in (*ring, *ring[:2], *rings[0][:2])]
