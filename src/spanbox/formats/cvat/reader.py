"""Read the export of a job, a task or a project, or a folder of such files."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from html import unescape
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, tostring

from spanbox.core.dataset import Dataset
from spanbox.core.errors import SpanboxError
from spanbox.formats.cvat.shapes import attributes, group_of, numbers, read_shape
from spanbox.formats.drawings.key_frames import interpolated
from spanbox.formats.drawings.reading import NO_REGION, Drawings, items_of, label_files
from spanbox.formats.drawings.shape import Shape
from spanbox.formats.drawings.videos import recording_id, with_videos
from spanbox.formats.records import ReadJob
from spanbox.formats.splits import split_of_path
from spanbox.formats.xml import parse_xml
from spanbox.io.class_list import class_name
from spanbox.io.files import bare_name, file_start, kind_of
from spanbox.io.names import child, files_below
from spanbox.media.locate import locate

NO_SUBSET, USUAL_NAME, TAGS = "default", "annotations", "tags"
FIRST_FRAME, FRAME_STEP = "start_frame", "frame_step"  # fields of a video of which the task has only some frames
_RECORDS = ("owner", "assignee", "created", "updated", "segments", "bugtracker", "color")
_Row = dict[str, Any]


@dataclass(frozen=True)
class _Task:
    """The frames of its video that a task or a job has."""

    first: int
    last: int
    step: int
    size: list[int]

    @classmethod
    def of(cls, task: Element, meta: Element) -> _Task:
        def whole(text: str | None) -> int:
            return int(found[0]) if (found := re.search(r"\d{1,9}", text or "")) else 0

        sides = (f"original_size/{side}" for side in ("width", "height"))
        first, last, step = (whole(task.findtext(tag)) for tag in (FIRST_FRAME, "stop_frame", "frame_filter"))
        size = [whole(task.findtext(side) or meta.findtext(side)) for side in sides]
        return cls(first, last or first + (whole(task.findtext("size")) - 1) * (step or 1), step or 1, size)


def is_label_file(path: str) -> bool:
    start = file_start(path) if kind_of(path) == ".xml" else b""
    return bool(re.search(rb"<annotations>\s*<(version|meta|image |track )", start)) and b"<bndbox" not in start


def recognise_folder(folder: Path) -> bool:
    return any(map(is_label_file, files_below(child(folder, "annotations") or folder, [".xml"])[:1]))


def read(path: Path, job: ReadJob) -> Dataset:
    files, drawings = label_files(path, "cvat"), Drawings(job)
    rows: list[_Row] = []
    origins, kinds = [], set()
    for file in files:
        root = parse_xml(file)
        if root.tag != "annotations":
            raise SpanboxError("is not CVAT's XML: it has no <annotations>", file)
        meta = next(root.iterfind("meta"), Element("meta"))
        _declare_classes(meta, drawings)
        drawings.count("CVAT's records of the work, not carried", *(t for t in _RECORDS if meta.findall(f".//{t}")))
        is_video = root.find("image") is None and (bool(root.findall("track")) or "interpolation" in _modes(meta))
        kinds.add(is_video)
        if len(kinds) > 1 or (not is_video and root.findall("track")):
            raise SpanboxError("holds both pictures and tracks; name one file, or export each task by itself", path)
        own = list((_videos if is_video else _pictures)(root, meta, file, len(rows), drawings))
        for row in own:
            row["split"] = row["split"] if row["split"] != NO_SUBSET else split_of_path(file) * (len(files) > 1)
        rows += own
        origins += [file] * len(own)
    if True in kinds:
        return with_videos(drawings.dataset(items_of(rows, 2, kind="video"), files), origins, path, job)
    return drawings.dataset(items_of(rows, 2), files)


def _modes(meta: Element) -> list[str | None]:
    return [mode.text for mode in meta.iter("mode")]


def _declare_classes(meta: Element, drawings: Drawings) -> None:
    """A skeleton's points are labels too, with a parent. Its edges are in a drawing."""
    labels = meta.findall(".//labels/label")
    children = defaultdict(list)
    for label in labels:
        children[label.findtext("parent")].append(label.findtext("name") or "")
    for label in labels:
        name, parent = (class_name(label.findtext(tag) or "") for tag in ("name", "parent"))
        if not name or parent or label.findtext("type") == "tag":
            continue
        points = children[label.findtext("name")]
        svg = label.findtext("svg") or ""
        nodes = {_in_svg(node, "node-id"): _in_svg(node, "label-name") for node in re.findall("<circle[^>]*", svg)}
        number = {node: points.index(own) + 1 for node, own in nodes.items() if own in points}
        edges = [[_in_svg(line, end) for end in ("node-from", "node-to")] for line in re.findall("<line[^>]*", svg)]
        skeleton = [[number[end] for end in edge] for edge in edges if set(edge) <= number.keys()]
        stated = {"keypoints": list(dict.fromkeys(points)), "skeleton": skeleton}
        drawings.categories.setdefault(name, {key: own for key, own in stated.items() if own})


def _in_svg(tag: str, name: str) -> str:
    return unescape(found[1]) if (found := re.search(f'data-{name}="([^"]*)"', tag)) else ""


def _pictures(root: Element, meta: Element, file: str, first_item: int, drawings: Drawings) -> list[_Row]:
    rows: list[_Row] = []
    subset = meta.findtext("task/subset") or meta.findtext("job/subset") or NO_SUBSET
    for image in root.iterfind("image"):
        name, size = image.get("name") or f"frame_{image.get('id', ''):0>6}", None
        with drawings.record(file, f"image {name}"):
            size = numbers(image, "width", "height", default="0")
        if size is None:
            continue
        item, shapes, fields = first_item + len(rows), [], dict[str, Any]()
        for number, element in enumerate(image, 1):
            with drawings.record(*(place := (file, f"image {name}, shape {number}"))):
                if element.tag == "tag":
                    fields.setdefault(TAGS, []).append(label := element.get("label", ""))
                    fields |= {f"{label} {key}": value for key, value in attributes(element).items()}
                    drawings.count("tags, which are no regions, kept as a field of their picture", name)
                elif shape := read_shape(element, element, size, name, drawings):
                    shapes.append(replace(shape, place=place))
                else:
                    drawings.set_aside(NO_REGION.format(element.tag), name, item, tostring(element), group_of(element))
        drawings.add(item, shapes)
        split = image.get("subset") or subset
        rows.append({"id": name, "name": name, "size": size, "split": split, "extra": fields, "path": ""})
    if drawings.job.details:  # a project's export has a folder for each subset
        in_folders = len({row["split"] for row in rows}) > 1
        names = [f"{row['split']}/{row['name']}" if in_folders else row["name"] for row in rows]
        for row, path in zip(rows, locate(names, Path(file), drawings.job.media), strict=True):
            row["path"] = path
    return rows


def _videos(root: Element, meta: Element, file: str, first_item: int, drawings: Drawings) -> Iterator[_Row]:
    """In a project, each task is a video, and frames may count on from one task of a subset to the next."""
    tasks = meta.findall("project/tasks/task") or meta.findall("task") or meta.findall("job") or [meta]
    tracks: dict[str | None, list[Element]] = {task.findtext("id"): [] for task in tasks}
    for track in root.iterfind("track"):
        if (key := track.get("task_id") if len(tasks) > 1 else next(iter(tracks))) in tracks:
            tracks[key].append(track)
        else:
            drawings.job.bad.add("is in no task of the project", file, f"track {track.get('id')}")
    drawings.lose("tags of frames, left out", *(tag.get("label") for tag in root.iterfind("tag")))
    passed: dict[str, int] = {}
    for item, element in enumerate(tasks, first_item):
        task, own = _Task.of(element, meta), tracks[element.findtext("id")]
        subset = element.findtext("subset") or NO_SUBSET
        by_file = bare_name(file) if bare_name(file) != USUAL_NAME else Path(file).parent.name
        name = element.findtext("source") or meta.findtext("source") or element.findtext("name") or by_file
        frames = [int(text) for track in own for shape in track if (text := shape.get("frame", "")).isdecimal()]
        offset = passed.get(subset, 0)
        passed[subset] = offset + task.first + task.step * ((task.last - task.first) // task.step + 1)
        offset *= min(frames, default=0) >= offset
        for track in own:
            with drawings.record(file, f"track {track.get('id')}"):
                drawings.add_each(item, list(_track(track, task, offset, name, file, drawings)))
        is_whole = task.first == 0 and task.step == 1
        part = {} if is_whole else {FIRST_FRAME: task.first, FRAME_STEP: task.step}
        row = {"id": recording_id(name), "name": name, "size": task.size, "split": subset, "extra": part}
        yield row | {"frames": (task.last + 1) * is_whole}


def _track(track: Element, task: _Task, offset: int, name: str, file: str, drawings: Drawings) -> Iterator[Shape]:
    """A shape that is `outside` ends a stretch. CVAT lists the frames between key frames, but other writers do not."""
    (id_,) = numbers(track, "id")
    listed = sorted(
        ((int(numbers(own, "frame")[0]) - offset, own) for own in track if own.tag != "attribute"), key=lambda p: p[0]
    )
    shapes = [read_shape(element, track, task.size, name, drawings) for _, element in listed]
    if not all(shapes):
        for shape, (_, element) in zip(shapes, listed, strict=True):
            drawings.lose(NO_REGION.format(element.tag), *[name] * (shape is None))
        return
    keys = [shape for shape in shapes if shape]
    boxes = [[*(key.numbers if key.kind == "box" else key.bounds), key.degrees] for key in keys]
    inside = [own.get("outside") != "1" and math.inf not in box for (_, own), box in zip(listed, boxes, strict=True)]
    boxes = [box if math.inf not in box else [0] * 5 for box in boxes]  # a skeleton with all its points outside
    frames = [frame for frame, _ in listed]
    # Where a track lists its interpolated frames too, a gap is frames that were deleted.
    is_complete = any(own.get("keyframe") == "0" for _, own in listed)
    goes_on = [is_inside and not is_complete for is_inside in inside]
    for at, frame, (*box, degrees) in interpolated(frames, boxes, goes_on, task.last, task.step):
        shape = replace(keys[at], frame=frame, track=int(id_), place=(file, f"track {id_:g}, frame {frame}"))
        if not inside[at]:
            drawings.count("shapes marked `outside`, which only end their track's stretch, left out", name)
            continue
        if frame != frames[at]:
            what = "boxes" if shape.kind == "box" else "boxes of finer shapes"
            drawings.count(f"{what} interpolated between key frames", name)
            shape = replace(shape, kind="box", numbers=box, degrees=degrees, mask=None, keypoints={})
        yield shape
