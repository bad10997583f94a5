"""What the values in a set's masks stand for: by its table, by the files beside them, or by the values themselves."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask, Objects
from spanbox.core.errors import Note, Place, SpanboxError
from spanbox.core.masks import Masks
from spanbox.formats.masks.png import VOID, box_of, values_of
from spanbox.formats.records import ReadJob
from spanbox.formats.xml import parse_xml
from spanbox.io.class_list import read_class_list
from spanbox.io.name_matcher import match_names
from spanbox.io.names import child
from spanbox.io.sheet import Sheet

TABLE = "instances.csv"
_COLUMNS = {
    "file": ("mask", "filename", "file", "image"),
    "value": ("value", "instance", "instanceid", "id"),
    "class": ("class", "label", "category", "name"),
    "difficult": ("difficult",),
    "crowd": ("iscrowd", "crowd"),
    "score": ("score", "confidence"),
}
_PER_CLASS = 1000  # Cityscapes' values are `class * 1000 + instance`
_CITYSCAPES = dict(
    enumerate(("person", "rider", "car", "truck", "bus", "caravan", "trailer", "train", "motorcycle", "bicycle"), 24)
)


@dataclass(frozen=True)
class Instances:
    files: list[str]
    folders: list[Path]  # of each file: its split's folder of masks
    usable: Mask  # the files that could be read
    item: Ints  # from here on, a row for each value in each file
    value: Ints
    masks: Masks

    def place(self, row: int) -> Place:
        return self.files[self.item[row]], f"value {self.value[row]}"

    def name(self, item: int) -> str:
        return os.path.relpath(self.files[item], self.folders[item])

    def rows_of(self, item: int) -> range:
        return range(*np.searchsorted(self.item, [item, item + 1]))


@dataclass
class Classified:
    """A row for each of `Instances`. One without a name is no instance."""

    names: Objects
    difficult: Mask
    crowd: Mask
    score: Floats | None = None
    sources: list[str] = field(default_factory=list)


def classified(found: Instances, job: ReadJob) -> Classified:
    rows = len(found.value)
    told = Classified(np.full(rows, "", object), np.zeros(rows, bool), np.zeros(rows, bool))
    folders = list(dict.fromkeys(found.folders))
    # 255 is an instance in a set of black and white masks, and in a file that counts up to it.
    void = (found.value == VOID) & ~np.isin(found.item, found.item[np.isin(found.value, (VOID - 1, VOID + 1))])
    void &= (found.value != VOID).any() or folders[0].name.lower() == "segmentationobject"
    if tables := [folder / TABLE for folder in folders if (folder / TABLE).is_file()]:
        for table in tables:
            _by_table(found, table, told, job)
        job.bad.among((told.names == "") & ~void, f"{TABLE} does not give its class", found.place)
    elif folders[0].name.lower() == "segmentationobject" and child(
        folders[0].parent, "Annotations", "SegmentationClass"
    ):
        _by_voc_files(found, void, told, job)
    elif _are_classes_and_instances(found):
        _by_thousands(found, told, job)
        void[:] = False
    else:
        listed = job.classes or _class_list(found)
        if listed and len(_listed_names(Path(listed)).keys() - {0}) > 1:
            raise SpanboxError(f"lists several classes, but no {TABLE} says which one each instance has", listed)
        told.names[~void] = "1" if listed else "object"
        job.notes.append(Note(f"no {TABLE} gives the instances' classes, so they are all of one"))
    if not tables and not job.classes and (file := _class_list(found)):
        _name_numbers(told, file)
    undecided = found.item[void & (told.names == "")].tolist()
    job.count(f"masks with void pixels ({VOID}), which belong to no instance", map(found.name, undecided))
    return told


def _by_table(found: Instances, path: Path, told: Classified, job: ReadJob) -> None:
    needed = {"file", "value", "class"}
    sheet = Sheet.read(path, _COLUMNS, needed.issubset, "mask, value and class", bad_records=job.bad)
    job.count(f"columns of {TABLE} that are not used", sheet.others)
    items = [item for item, folder in enumerate(found.folders) if folder == path.parent]
    names, values, classes = sheet.text("file"), sheet.numbers("value"), sheet.text("class")
    item = np.array([*items, -1])[match_names(names, list(map(found.name, items)), path)]
    row_of = {key: row for row, key in enumerate(zip(found.item.tolist(), found.value.tolist(), strict=True))}
    rows = np.array([row_of.pop(key, -1) for key in zip(item.tolist(), values.tolist(), strict=True)], np.int64)
    is_reported = sheet.bad | ~np.append(found.usable, True)[item]
    cause = "there is no mask {!r} with the value {:g}, or an earlier row has it too"
    sheet.refuse((rows < 0) & ~is_reported, lambda line: cause.format(names[line], values[line]))
    difficult, crowd, score = (sheet.numbers(name, 0) for name in ("difficult", "crowd", "score"))
    good = (rows >= 0) & ~sheet.bad
    told.names[rows[good]] = np.array(classes, object)[good]
    told.difficult[rows[good]], told.crowd[rows[good]] = difficult[good], crowd[good]
    if "score" in sheet:
        told.score = np.ones(len(told.names)) if told.score is None else told.score
        told.score[rows[good]] = score[good]
    told.sources.append(str(path))


def _by_voc_files(found: Instances, void: Mask, told: Classified, job: ReadJob) -> None:
    """The value n is the nth object of the picture's XML file. Without such files, `SegmentationClass` has a number."""
    root = found.folders[0].parent
    annotations, class_masks = child(root, "Annotations"), child(root, "SegmentationClass")
    for item in np.flatnonzero(found.usable).tolist():
        rows = [row for row in found.rows_of(item) if not void[row]]
        told.sources.append(
            file := f"{annotations}/{found.name(item)[:-4]}.xml" if annotations else f"{class_masks}/{found.name(item)}"
        )
        with job.bad.one():
            if annotations:
                _by_xml(found, rows, file, told, job)
            else:
                _by_class_mask(found, rows, file, told)


def _by_xml(found: Instances, rows: list[int], file: str, told: Classified, job: ReadJob) -> None:
    elements = dict(enumerate(parse_xml(file).findall("object"), 1))
    for row in rows:
        element = elements.pop(found.value[row], None)
        if element is None or not (name := (element.findtext("name") or "").strip()):
            job.bad.add(f"{Path(file).name} has no object of that number", *found.place(row))
        else:
            told.names[row], told.difficult[row] = name, (element.findtext("difficult") or "").strip() == "1"
    for number in elements:
        job.bad.add("has no pixel in its mask", file, f"object {number}")


def _by_class_mask(found: Instances, rows: list[int], file: str, told: Classified) -> None:
    classes = values_of(file)
    for row in rows:
        if classes.shape != tuple(found.masks.size[row, ::-1]):
            raise SpanboxError("has another size than the mask of its instances", file)
        told.names[row] = str(np.bincount(classes[box_of(found.masks, row)][found.masks.pixels(row)]).argmax())


def _are_classes_and_instances(found: Instances) -> bool:
    """Instances that are merely counted do not reach 1000 without passing the hundreds."""
    is_named_so = found.files[0].lower().endswith("_instanceids.png")
    in_hundreds = (found.value > VOID) & (found.value < _PER_CLASS)
    return is_named_so or bool((found.value >= _PER_CLASS).any() and not in_hundreds.any())


def _by_thousands(found: Instances, told: Classified, job: ReadJob) -> None:
    """A value below 1000 is a class alone: a crowd if that class has instances, and else the likes of road and sky."""
    is_single = found.value >= _PER_CLASS
    number = np.where(is_single, found.value // _PER_CLASS, found.value)
    is_cityscapes = re.search("_gt(Fine|Coarse)_", found.files[0]) and not (job.classes or _class_list(found))
    names = _CITYSCAPES if is_cityscapes else {}
    kept = np.isin(number, [*np.unique(number[is_single]), *names])
    told.names[kept] = [names.get(own, str(own)) for own in number[kept].tolist()]
    told.crowd = ~is_single
    job.notes.append(Note(f"the values are read as class * {_PER_CLASS} + instance; an {TABLE} can say otherwise"))
    job.count("areas of classes that have no instances, left out", map("class {}".format, number[~kept]))


def _class_list(found: Instances) -> Path | None:
    folder = found.folders[0]
    return child(folder, "classes.txt") or child(folder.parent, "classes.txt")


def _listed_names(file: Path) -> dict[int, str]:
    """A list without numbers starts at 1, or with the background."""
    names = read_class_list(file, 0)
    return names if re.fullmatch(r"(?i)_*(background|unlabell?ed)_*", names.get(0, "")) else read_class_list(file, 1)


def _name_numbers(told: Classified, file: Path) -> None:
    numbered = [row for row, name in enumerate(told.names) if name.isdecimal()]
    if not numbered:
        return
    names = _listed_names(file)
    if missing := sorted({int(told.names[row]) for row in numbered} - names.keys()):
        raise SpanboxError(f"has no name for class {missing[0]}; put its number before each name", file)
    told.names[numbered] = [names[int(told.names[row])] for row in numbered]
    told.sources.append(str(file))
