"""Put a tool's shapes together into regions."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from spanbox.core.arrays import objects
from spanbox.core.dataset import UNNAMED_CLASS, Dataset, Items
from spanbox.core.errors import Note, SpanboxError, StrPath, tally
from spanbox.core.keypoints import Keypoints
from spanbox.core.masks import Masks
from spanbox.core.oriented_boxes import OrientedBoxes
from spanbox.core.polygons import Polygons
from spanbox.core.regions import Regions
from spanbox.formats.drawings.losses import Loss, SetAside, Verbatim
from spanbox.formats.drawings.shape import (
    CROWD,
    DIFFICULT,
    GROUP,
    HIDDEN,
    KEYPOINT_NAMES,
    OCCLUDED,
    ORIENTED,
    SCORE,
    VISIBLE,
    Shape,
    areas_of_shapes,
    bounds_of_shapes,
    numbered_keypoints,
)
from spanbox.formats.records import ReadJob, flags, optional
from spanbox.formats.registry import FORMATS
from spanbox.io.class_list import class_name, numbered_classes
from spanbox.io.files import file_start
from spanbox.io.names import files_below

ELLIPSES = "circles and ellipses, read as polygons"
NO_REGION = "shapes of the kind `{}`, which is no region, left out"
_YES = (True, "1", "true", "True", "yes")


@dataclass(slots=True)
class _Object:
    item: int
    parts: list[Shape]
    fields: dict[str, Any]
    keypoints: dict[str, Sequence[float]] = field(default_factory=dict)

    @classmethod
    def of(cls, item: int, parts: list[Shape]) -> _Object:
        fields = {name: value for part in reversed(parts) for name, value in part.fields.items() if name != ORIENTED}
        return cls(item, parts, fields, {name: point for part in parts for name, point in part.keypoints.items()})

    def with_group(self) -> _Object:
        """A numbered group that joins no shapes is the user's own field."""
        if isinstance(group := self.parts[0].group, int):
            self.fields[GROUP] = group
        return self

    def part(self, column: str) -> Shape | None:
        return next((part for part in self.parts if _column(part) == column), None)

    def add(self, point: Shape) -> None:
        self.keypoints[point.label] = (*point.numbers, HIDDEN if point.fields.get(OCCLUDED) else VISIBLE)


class Drawings:
    """Collects the shapes of all items, and counts what is left out."""

    def __init__(self, job: ReadJob) -> None:
        self.job = job
        self.categories: dict[str, dict[str, Any]] = {}  # the classes that the file declares, with COCO's fields
        self._objects: list[_Object] = []
        self._lone_points: list[tuple[int, Shape]] = []
        self._cases: dict[tuple[str, type[Note]], list[object]] = defaultdict(list)
        self._verbatim: dict[int, Verbatim] = defaultdict(Verbatim)

    def count(self, text: str, *cases: object) -> None:
        self._cases[text, Note] += cases

    def lose(self, text: str, *cases: object) -> None:
        """Count what people have labelled, and the data set will lack."""
        self._cases[text, Loss] += cases

    def set_aside(self, text: str, case: str, item: int, record: object, group: object) -> None:
        """Count a picture's shape, and keep its `record`. One in a group is lost, since groups are numbered anew."""
        if record is None or group is not None:
            self.lose(text, case)
        else:
            self._cases[text, SetAside].append(case)
            self._verbatim[item].append(record)

    @contextmanager
    def record(self, path: StrPath, where: int | str | None = None) -> Iterator[None]:
        """The block reads one record. Its error, which gives only the cause, is that record's fault."""
        try:
            yield
        except (SpanboxError, msgspec.ValidationError) as error:
            self.job.bad.add(str(error), path, where)

    def add_each(self, item: int, shapes: Iterable[Shape]) -> None:
        """A video's spans, or its shapes in any frames. Each is a region of its own."""
        for shape in shapes:
            if len(shape.numbers) == 2 and shape.numbers[0] == shape.numbers[1]:
                self.lose("point events, which have no length, left out", shape.label)
            else:
                self._objects.append(_Object.of(item, [shape]).with_group())

    def add(self, item: int, shapes: Sequence[Shape]) -> None:
        """All shapes of one picture. Those of one class and group are one object, unless it has two boxes or masks."""
        groups: dict[object, list[Shape]] = defaultdict(list)
        for number, shape in enumerate(shapes):
            if shape.kind != "point":
                groups[number if shape.group is None else (shape.group, shape.label)].append(shape)
        own = []
        for parts in groups.values():
            uses = Counter(column for column in map(_column, parts) if column != "polygon")
            is_one = max(uses.values(), default=1) == 1
            own += [_Object.of(item, parts)] if is_one else [_Object.of(item, [part]) for part in parts]
        if points := [shape for shape in shapes if shape.kind == "point"]:
            self._add_points(item, points, own)
        self._objects += [each if each.parts[1:] or each.keypoints else each.with_group() for each in own]

    def _add_points(self, item: int, points: list[Shape], own: list[_Object]) -> None:
        """A point is a keypoint of its group's object, or else of the only object around it."""
        members: dict[object, list[int]] = defaultdict(list)
        for row, each in enumerate(own):
            members[each.parts[0].group].append(row)
        boxes = np.reshape([each.parts[0].bounds for each in own], (-1, 4))
        for point in points:
            rows = [] if point.group is None else members[point.group]
            if len(rows) != 1:
                around = ((boxes[:, :2] <= point.numbers) & (point.numbers <= boxes[:, 2:])).all(1)
                rows = [row for row in np.flatnonzero(around).tolist() if point.group is None or row in rows]
            if len(rows) != 1 or point.label in own[rows[0]].keypoints:
                self._lone_points.append((item, point))
                continue
            own[rows[0]].add(point)
            if point.group != own[rows[0]].parts[0].group or point.group is None:
                self.count("points in no group, read as keypoints of the only object around them", point.label)
            self.lose("fields of points, left out", *(name for name in point.fields if name != OCCLUDED))

    def dataset(self, items: Items, sources: Sequence[StrPath], *, is_results: bool = False) -> Dataset:
        if self._objects:
            text = "shapes of the kind `point` that belong to no one object, left out"
            for item, point in self._lone_points:
                self.set_aside(text, point.label, item, point.record, point.group)
        else:  # a set of nothing but points
            for item, point in self._lone_points:
                self._objects.append(_Object.of(item, [point]))
                self._objects[-1].add(point)
        firsts, axes = [each.parts[0] for each in self._objects], items.size.shape[1]
        names = [class_name(first.label) or UNNAMED_CLASS for first in firsts]
        label, classes = numbered_classes(names, list(dict.fromkeys([*self.categories, *sorted(set(names))])))
        boxes = [box.numbers if (box := each.part("box")) else [np.nan] * 2 * axes for each in self._objects]
        regions = Regions.unchecked([each.item for each in self._objects], label, np.reshape(boxes, (-1, 2 * axes)))
        if axes == 2:
            regions = self._with_shapes(regions, names)
        in_frames = axes == 2 and items.are_videos
        if in_frames:
            frame, track = np.array([(first.frame, first.track) for first in firsts], np.int64).reshape(-1, 2).T
            regions = replace(regions, frame=frame, track=track)
        regions = self._with_fields(regions, sources[0], in_frames)
        for (text, kind), cases in self._cases.items():
            self.job.notes.extend(kind(**vars(note)) for note in tally(text, cases))
        if self._verbatim:
            items = replace(items, verbatim=objects(map(self._verbatim.get, range(len(items)))))
        categories = {name: fields for name, fields in self.categories.items() if fields}
        return Dataset(
            items,
            classes,
            self.job.usable(regions, lambda row: firsts[row].place),
            sources=tuple(map(str, sources)),
            extra={"categories": categories} if categories else None,
            is_results=is_results,
        )

    def _with_shapes(self, regions: Regions, names: list[str]) -> Regions:
        own = self._objects
        rings = [[part.numbers for part in each.parts if _column(part) == "polygon"] for each in own]
        if any(rings):
            regions = replace(regions, polygons=Polygons.from_lists(rings))
        if any(turned := [each.part(ORIENTED) for each in own]):
            corners = [part.corners if part else [np.nan] * 8 for part in turned]
            regions = replace(regions, oriented=OrientedBoxes(np.reshape(corners, (-1, 4, 2))))
        if any(painted := [each.part("mask") for each in own]):
            masks = Masks.join([part.mask for part in painted if part and part.mask])
            regions = replace(regions, masks=Masks.blank(len(own)).replaced(np.array(list(map(bool, painted))), masks))
        regions = replace(regions, keypoints=self._keypoints(names))
        boxes = np.where(np.isnan(regions.corners), bounds_of_shapes(regions), regions.corners)
        regions = replace(regions, low=boxes[:, :2], high=boxes[:, 2:])
        return replace(regions, area=areas_of_shapes(regions)) if regions.masks or regions.polygons else regions

    def _keypoints(self, names: list[str]) -> Keypoints | None:
        """Each class has its keypoints in the order in which they are declared, or else first used."""
        orders = {name: dict.fromkeys(fields.get("keypoints", ())) for name, fields in self.categories.items()}
        posed = []
        for name, each in zip(names, self._objects, strict=True):
            stated = each.fields.pop(KEYPOINT_NAMES, None)
            used = [*map(str, stated if isinstance(stated, list) else ()), *each.keypoints]
            orders.setdefault(name, {}).update(dict.fromkeys(used))
            posed.append(bool(used))
        for name, order in orders.items():
            if list(order) != numbered_keypoints(len(order)):
                self.categories.setdefault(name, {})["keypoints"] = list(order)
        if not any(posed):
            return None
        return Keypoints.from_lists(
            [
                [value for point in orders[name] for value in each.keypoints.get(point, (0, 0, 0))] if has else []
                for name, each, has in zip(names, self._objects, posed, strict=True)
            ]
        )

    def _with_fields(self, regions: Regions, path: StrPath, in_frames: bool) -> Regions:
        """Scores are a column only if all have one. Beside shapes that people added, they are a field."""
        job, fields = self.job, [each.fields for each in self._objects]
        scores = [each.parts[0].score for each in self._objects]
        if job.detections and None in scores and not (job.unnamed or in_frames):
            raise SpanboxError(f"detections need scores, and {scores.count(None):,} of its shapes have none", path)
        if job.detections or (scores and None not in scores):
            regions = replace(regions, score=np.array([1.0 if score is None else score for score in scores]))
        else:
            for own, score in zip(fields, scores, strict=True):
                own.update({} if score is None else {SCORE: score})
        difficult, crowd = (np.array([own.pop(name, 0) in _YES for own in fields], bool) for name in (DIFFICULT, CROWD))
        extra = optional([own or None for own in fields]) if job.details else None
        return replace(regions, difficult=flags(difficult), crowd=flags(crowd), extra=extra)


def _column(shape: Shape) -> str:
    """Which part of a region a shape gives."""
    is_marked = shape.fields.get(ORIENTED) is True and (shape.kind, len(shape.numbers)) in (("polygon", 8), ("box", 4))
    is_turned = shape.degrees % 360 and shape.numbers[0] <= shape.numbers[2] and shape.numbers[1] <= shape.numbers[3]
    return ORIENTED if is_marked or is_turned else shape.kind


def popped_score(fields: dict[str, Any]) -> float | None:
    return float(fields.pop(SCORE)) if type(fields.get(SCORE)) in (int, float) and abs(fields[SCORE]) < 1e300 else None


def telling(fields: dict[str, Any]) -> dict[str, Any]:
    """Less those that a tool writes with nothing in them."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


def label_files(path: Path, format: str, test: Callable[[str], bool] | None = None) -> list[str]:
    """The one file, or those of the format below a folder. `test` tells them in place of the format's usual one."""
    if not path.is_dir():
        return [str(path.absolute())]
    own = FORMATS[format]
    files = files_below(path.absolute(), f"{own.suffixes} {own.borrowed}".split())
    is_own = test or own.is_label_file
    # An empty file of Audacity's is a recording without labels.
    if not (files := [file for file in files if is_own(file) or not file_start(file)]):
        raise SpanboxError(f"holds no file in the format {format}", path)
    return files


def items_of(rows: Iterable[dict[str, Any]], axes: int, **known: Any) -> Items:
    """From each item's `id` and other columns."""
    rows = list(rows)
    columns = {name: objects(row[name] for row in rows) for name in (rows[0] if rows else ["id"])}
    if "size" in columns:
        known["size"] = np.array(columns.pop("size").tolist(), np.float64)
    if "extra" in columns:
        known["extra"] = optional([fields or None for fields in columns.pop("extra")])
    return Items.of(columns.pop("id"), axes, **columns, **known)
