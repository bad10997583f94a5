"""Pascal VOC: an XML file for each image, and a results file for each class. From 1, with both ends included."""

import os
import re
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from spanbox.core.arrays import factorize, objects
from spanbox.core.dataset import Dataset, Items, split_role
from spanbox.core.errors import Note, SpanboxError, tally
from spanbox.core.regions import CORNER_NAMES, Regions, checked
from spanbox.formats.records import ReadJob, flags, one_split_each
from spanbox.io.class_list import numbered_classes
from spanbox.io.files import bare_name, read_binary, read_lines
from spanbox.io.names import IMAGE_SUFFIXES, base_name, child, files_below, folded, stem, without_suffix
from spanbox.io.numbers import tidy, to_float
from spanbox.io.sheet import Sheet
from spanbox.runtime.progress import tracked

IMAGES = "JPEGImages"
_FROM_ONE = np.array([1, 1, 0, 0])
_CORNERS = CORNER_NAMES[2]


def read(path: Path, job: ReadJob) -> Dataset:
    """A VOC folder, any folder of XML files, or one such file."""
    path = path.absolute()
    folder = (child(path, "Annotations") or path) if path.is_dir() else path.parent
    root = folder.parent if folder.name.lower() == "annotations" else folder
    xml_files = files_below(folder, [".xml"]) if path.is_dir() else [str(path)]
    if not xml_files:
        raise SpanboxError("holds no .xml file", path)
    image_folder = Path(job.media or child(root, IMAGES, "images") or folder).absolute()
    images = {
        without_suffix(file[len(str(image_folder)) + 1 :]): file for file in files_below(image_folder, IMAGE_SUFFIXES)
    }
    by_key = {folded(key): key for key in images}
    ids = [file[len(str(folder)) + 1 : -4] for file in xml_files]
    matched = [id_ if id_ in images else by_key.get(folded(id_)) for id_ in ids]
    unlabelled = dict.fromkeys(sorted(images.keys() - set(matched)))

    names, sizes, paths, item, labels, numbers = [], [], [], [], [], []
    for row, file in enumerate(tracked(xml_files, len(xml_files), "Reading labels", job.progress)):
        key = matched[row]
        tree = _parse(file)
        declared = (tree.findtext("filename") or "").strip()
        # Renamed files keep their old `filename`, so the XML file's own name comes first.
        if key is None and (key := by_key.get(folded(stem(declared)))) is not None:
            unlabelled.pop(key, None)
        paths.append("" if key is None else images[key])
        names.append(base_name(paths[-1]) or (declared if stem(declared) == ids[row] else ids[row]))
        size = tree.find("size")
        sizes.append([0 if size is None else to_float(size.findtext(tag) or "0") for tag in ("width", "height")])
        for name, values in _objects(tree, file):
            item.append(row)
            labels.append(name)
            numbers += values
    for key in unlabelled if path.is_dir() else ():
        ids.append(key)
        names.append(base_name(images[key]))
        sizes.append([0, 0])
        paths.append(images[key])

    table = np.reshape(numbers, (-1, 6))
    label, classes = numbered_classes(labels)
    difficult = flags(table[:, 4] * (1 - table[:, 5]))
    crowd = flags(table[:, 5])
    regions = Regions.unchecked(np.array(item), label, table[:, :4] - _FROM_ONE, difficult=difficult, crowd=crowd)
    checked(regions, lambda row: (xml_files[item[row]], f"object {row - item.index(item[row]) + 1}"))
    listings, notes = _listings(root, ids, job) if path.is_dir() else ([], ())
    splits, leaks = one_split_each(ids, listings or _folder_splits(ids))
    items = Items.of(ids, 2, name=objects(names), size=np.nan_to_num(sizes), path=objects(paths), split=splits)
    return Dataset(items, classes, regions, numbering="voc", sources=tuple(xml_files), notes=notes + leaks)


def _objects(tree: ElementTree.Element, file: str) -> Iterator[tuple[str, list[float]]]:
    """Each object's class, and its four corners followed by the flags `difficult` and `iscrowd`."""
    for number, found in enumerate(tree.findall("object"), 1):
        box, name = found.find("bndbox"), found.findtext("name")
        if box is None or not name or name.isspace():
            raise SpanboxError("needs a <name> and a <bndbox>", file, f"object {number}")
        marks = [(found.findtext(tag) or "").strip().lower() in ("1", "true") for tag in ("difficult", "iscrowd")]
        yield name, [*(to_float(box.findtext(tag) or "") for tag in _CORNERS), *marks]


def _parse(path: str) -> ElementTree.Element:
    data = read_binary(path)
    if b"<!ENTITY" in data.replace(b"\0", b""):
        raise SpanboxError("declares XML entities, which spanbox does not expand", path)
    try:
        return ElementTree.fromstring(data.lstrip() or b"<annotation/>")
    except ElementTree.ParseError as error:
        raise SpanboxError(f"the XML is cut off or malformed ({error})", path, error.position[0]) from error
    except (LookupError, ValueError) as error:
        raise SpanboxError(f"{error}; save it as UTF-8", path, 1) from error


def _folder_splits(ids: list[str]) -> list[tuple[int, str]]:
    """Exports that have no ImageSets keep each split in a folder of its name."""
    tops = [id_.partition(os.sep)[0] if os.sep in id_ else "" for id_ in ids]
    return [(row, top) for row, top in enumerate(tops) if split_role(top) in ("train", "val", "test")]


def _listings(root: Path, ids: list[str], job: ReadJob) -> tuple[list[tuple[int, str]], tuple[Note, ...]]:
    sets = child(root, "ImageSets")
    main = sets and (child(sets, "Main") or sets)
    # The lists for single classes, such as `cat_train.txt`, are no splits.
    lists = {
        file.stem: file
        for file in (sorted(main.glob("*.txt")) if main else ())
        if not re.search(r"._(train|val|trainval|test)$", file.stem)
    }
    if (union := lists.pop("trainval", None)) and not {"train", "val"} & set(map(split_role, lists)):
        lists["train"] = union
    row_of = {id_: row for row, id_ in enumerate(ids)}
    listings, unknown = [], []
    for split, file in lists.items():
        for line, text in read_lines(file):
            if (row := row_of.get(text, row_of.get(stem(text)))) is None:
                unknown.append(f"{file.name}, line {line}: {text}")
            else:
                listings.append((row, split))
    return listings, job.skipped("split entries with neither an image nor labels", unknown, main)


def class_of_results(path: Path, classes: tuple[str, ...]) -> str | None:
    """The class that a file such as `comp4_det_test_cat.txt` is named after."""
    name = folded(bare_name(path))
    return max((c for c in classes if name == folded(c) or name.endswith(f"_{folded(c)}")), key=len, default=None)


def recognise_folder(folder: Path) -> bool:
    return bool(files_below(child(folder, "Annotations") or folder, [".xml"]))


def count_detection_files(files: Sequence[str], truth: Dataset) -> int:
    return sum(class_of_results(Path(file), truth.classes) is not None for file in files[:2000])


def read_detections(path: Path, job: ReadJob) -> Dataset:
    """A folder with a file for each class, of lines `image score x1 y1 x2 y2`."""
    assert job.truth is not None
    keys, names, parts = [], [], [Regions.empty(2, score=np.empty(0))]
    for label, file in enumerate(map(Path, files_below(path, [".txt", ".gz"]))):
        sheet = Sheet.of_words(file, ("image", "score", *_CORNERS))
        names.append(class_of_results(file, job.truth.classes) or bare_name(file).rpartition("_")[2])
        keys += sheet.text("image")
        corners = np.column_stack([sheet.numbers(name) for name in _CORNERS]) - _FROM_ONE
        same = np.full(len(corners), label)
        parts.append(checked(Regions.unchecked(same, same, corners, score=sheet.numbers("score")), sheet.place))
    (item, ids), found = factorize(keys), Regions.join(parts)
    return Dataset(Items.of(ids, 2), tuple(names), Regions(item, found.label, found.low, found.high, found.score))


def write(dataset: Dataset, folder: Path) -> tuple[Note, ...]:
    items = dataset.items
    regions, starts = dataset.regions.by_item(len(items))
    names = objects(map(escape, dataset.classes))[regions.label]
    rows = zip(
        names, regions.ignored.tolist(), regions.is_crowd.tolist(), tidy(regions.corners + _FROM_ONE), strict=True
    )
    entries = [
        f"  <object>\n    <name>{name}</name>\n    <pose>Unspecified</pose>\n    <truncated>0</truncated>\n"
        f"    <difficult>{ignored:d}</difficult>{'<iscrowd>1</iscrowd>' * crowd}\n"
        f"    <bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox>\n  </object>\n"
        for name, ignored, crowd, (x1, y1, x2, y2) in rows
    ]
    (annotations := folder / "Annotations").mkdir(exist_ok=True)
    stems = objects(map(stem, items.name))
    for item, (name, (width, height)) in enumerate(zip(items.name, tidy(items.size), strict=True)):
        text = (
            f"<annotation>\n  <folder>{IMAGES}</folder>\n  <filename>{escape(name)}</filename>\n"
            f"  <size><width>{width}</width><height>{height}</height><depth>3</depth></size>\n"
            f"{''.join(entries[starts[item] : starts[item + 1]])}</annotation>\n"
        )
        (annotations / f"{stems[item]}.xml").write_bytes(text.encode())
    for split in filter(None, dataset.splits):
        (main := folder / "ImageSets" / "Main").mkdir(parents=True, exist_ok=True)
        (main / f"{split}.txt").write_bytes("".join(f"{name}\n" for name in stems[items.split == split]).encode())
    crowds = items.name[regions.item[regions.is_crowd]]
    return tally("crowds written as difficult", crowds)
