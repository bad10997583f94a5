"""Read Label Studio's results: shapes in pictures, boxes in videos, or spans."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from spanbox.core.dataset import Dataset, Items
from spanbox.core.errors import SpanboxError, require
from spanbox.formats.dataset_manifest import is_of_detections
from spanbox.formats.drawings.key_frames import interpolated
from spanbox.formats.drawings.reading import ELLIPSES, NO_REGION, Drawings, items_of, telling
from spanbox.formats.drawings.shape import SCORE, Shape, ellipse, finite, mask, polygon, turned_about
from spanbox.formats.drawings.videos import recording_id, with_pictures_measured
from spanbox.formats.label_studio import brush
from spanbox.formats.label_studio.recognition import is_label_file
from spanbox.formats.label_studio.tasks import (
    CONFIG,
    LABELS,
    Chosen,
    before_upload,
    chosen,
    file_name,
    has_only_predictions,
    read_tasks,
)
from spanbox.formats.records import ReadJob
from spanbox.io.manifest import read_manifest
from spanbox.io.names import VIDEO_SUFFIXES, suffix
from spanbox.media.durations import LENGTH_LIMIT
from spanbox.media.locate import locate

TRACK = "track"  # in a result's `meta`
OF_VIDEOS = ("video_id", "duration", "fps", "frame_count", "width", "height")  # in a task's `data`
# JSON-MIN names no types, so a result is known by a key of its value. The first that it has decides.
_IN_PICTURES = ("rle", "points", "radiusX", "height", "x")
_KINDS = ("sequence", "ranges", *_IN_PICTURES, "start")
_ANSWERS = ("choices", "text", "number", "rating", "taxonomy", "datetime")


class _Box(msgspec.Struct, kw_only=True):
    x: float
    y: float
    width: float
    height: float
    rotation: float | None = 0

    @property
    def numbers(self) -> list[float]:
        return finite([self.x, self.y, self.width, self.height, self.rotation or 0])


class _KeyFrame(_Box, kw_only=True):
    frame: int
    enabled: bool = True
    score: float | None = None


class _Track(msgspec.Struct, rename="camel"):
    sequence: list[_KeyFrame]
    frames_count: float = 0


class _Result(msgspec.Struct):
    id: int | str | None = None
    type: str = ""
    from_name: str = ""
    parent: int | str | None = msgspec.field(default=None, name="parentID")
    original_width: float | None = None
    original_height: float | None = None
    score: float | None = None
    meta: dict[str, Any] | None = None
    value: dict[str, Any] = {}


@dataclass
class _Region:
    """The results with one id: a shape, its labels, and the answers to questions about it."""

    first: _Result
    value: dict[str, Any] = field(default_factory=dict)
    labels: list[str] = field(default_factory=list)
    fields: dict[str, Any] = field(default_factory=dict)

    @property
    def kind(self) -> str:
        return next((key for key in _KINDS if key in self.value), "")

    def numbers(self, *keys: str) -> list[float]:
        return _numbers(self.value, *keys)


def _numbers(record: Any, *keys: str) -> list[float]:
    values = msgspec.convert(record, dict[str, Any])
    return finite(msgspec.convert([values.get(key) for key in keys], list[float], strict=False))


def recognise_folder(folder: Path) -> bool:
    """Its config would be taken for a VOC file."""
    return (folder / CONFIG).is_file() and any(is_label_file(str(file)) for file in folder.glob("*.json"))


def read(path: Path, job: ReadJob) -> Dataset:
    drawings = Drawings(job)
    listed = read_tasks(path, drawings)
    predictions = any(task.predictions for task in listed) if job.detections else has_only_predictions(listed)
    tasks = chosen(listed, path, drawings, predictions=predictions)
    regions = [_regions(task, path, drawings) for task in tasks]
    kinds = {region.kind for own in regions for region in own}
    in_frames, of_spans = _contents(kinds, tasks)
    if of_spans and {"ranges", "start"} <= kinds:
        raise SpanboxError("has spans both in frames and in seconds; export one kind", path)
    items = _items(tasks, path, job, in_frames, of_spans)
    items = with_pictures_measured(items) if in_frames else items
    sizes = items.size.copy()
    for item, (task, own) in enumerate(zip(tasks, regions, strict=True)):
        shapes, groups = [], _groups(own)
        for number, region in enumerate(own):
            with drawings.record(*(place := (path, f"{task.where}, result {region.first.id or number + 1}"))):
                if of_spans:
                    made = _spans(region)
                elif in_frames:
                    made = list(_boxes_in_video(region, number, items[item], drawings))
                else:
                    made = _in_picture(region, sizes[item], items.name[item], drawings)
                if not made:
                    drawings.lose(NO_REGION.format(region.first.type or region.first.from_name), items.name[item])
                score = next((s for s in (region.first.score, task.annotation.score) if s is not None), None)
                for shape in made:
                    shape.fields, shape.place, shape.group = dict(region.fields), place, groups[number]
                    shape.score = (score if shape.score is None else shape.score) if predictions else None
                    if not predictions and region.first.score is not None:  # of the prediction that it was made from
                        shape.fields[SCORE] = region.first.score
                shapes += made
        if items.are_videos:
            drawings.add_each(item, shapes)
        else:
            drawings.add(item, shapes)
    # A data set with scores is written as predictions, and stays a data set.
    manifest = read_manifest(path.parent) if path.name == LABELS else None
    is_results = predictions and (manifest is None or is_of_detections(manifest))
    sources = [path, *filter(Path.is_file, [path.with_name(CONFIG)])]
    dataset = drawings.dataset(replace(items, size=sizes), sources, is_results=is_results)
    return replace(dataset, unit="frames") if of_spans and "ranges" in kinds else dataset


def _contents(kinds: set[str], tasks: list[Chosen]) -> tuple[bool, bool]:
    """Whether the file holds boxes in videos, and whether spans. Without any region, its tasks must tell."""
    if kinds & set(_KINDS):
        return "sequence" in kinds, kinds.isdisjoint(("sequence", *_IN_PICTURES))
    videos = [task for task in tasks if suffix(task.address) in VIDEO_SUFFIXES or "=videos/" in task.address]
    in_frames = any("width" in task.fields for task in videos)
    return in_frames, bool(videos) and not in_frames


def _regions(task: Chosen, path: Path, drawings: Drawings) -> list[_Region]:
    """Answers that belong to no region become fields of the task."""
    regions: dict[object, _Region] = {}
    for number, record in enumerate(task.annotation.result or ()):
        with drawings.record(path, f"{task.where}, result {number + 1}"):
            result = msgspec.convert(record, _Result, strict=False)
            region = regions.setdefault(result.id or number, _Region(result))
            region.fields |= telling(result.meta or {})
            for key, value in result.value.items():
                if key.endswith("labels"):
                    region.labels += msgspec.convert(value, list[str])
                elif key in _ANSWERS:
                    is_single = isinstance(value, list) and len(value) == 1
                    region.fields[result.from_name or key] = value[0] if is_single else value
                else:
                    region.value.setdefault(key, value)
    for id_, region in list(regions.items()):
        if region.labels[1:]:
            region.fields["other_labels"] = region.labels[1:]
        if region.fields and not region.value:
            task.fields.update(regions.pop(id_).fields)
    return list(regions.values())


def _groups(regions: list[_Region]) -> list[str | None]:
    """A region and those below it in the outliner share a group."""
    parents = {region.first.parent for region in regions} - {None}
    keys = (region.first.id if region.first.id in parents else region.first.parent for region in regions)
    return [None if key is None else str(key) for key in keys]


def _items(tasks: list[Chosen], path: Path, job: ReadJob, in_frames: bool, of_spans: bool) -> Items:
    """The user's own file of an upload has no prefix, and Label Studio's copy has."""
    are_videos, stored = in_frames or of_spans, [file_name(task.address) for task in tasks]
    names = [before_upload(task.address) for task in tasks]
    uses = Counter(names)
    names = [name if uses[name] == 1 else whole for name, whole in zip(names, stored, strict=True)]
    paths = np.full(len(names), "", object)
    for wanted in (names, stored) if job.details or are_videos else ():
        if not all(paths) and (wanted is names or stored != names):
            paths = np.where(paths != "", paths, locate(wanted, path, job.media, videos=are_videos))
    rows = []
    for task, name, file in zip(tasks, names, paths, strict=True):
        split = task.fields.pop("split") if isinstance(task.fields.get("split"), str) else ""
        row = {"id": name, "name": name, "path": file, "split": split, "extra": task.fields}
        if are_videos:
            id_, *stated = (task.fields.pop(key, 0) for key in OF_VIDEOS)
            duration, fps, frames, *size = (
                n if type(n) in (int, float) and 0 < n < LENGTH_LIMIT else 0 for n in stated
            )
            row |= {"id": str(id_ or recording_id(name)), "fps": fps, "frames": int(frames)}
            row |= {"size": size if in_frames else [duration]}
        rows.append(row)
    return items_of(rows, 1 if of_spans else 2, kind="video" if are_videos else "image")


def _in_picture(region: _Region, size: Any, name: str, drawings: Drawings) -> list[Shape]:
    """Fills in the picture's `size`, which each result states."""
    label, kind = next(iter(region.labels), ""), region.kind
    if kind not in _IN_PICTURES:
        return []
    width, height = finite([region.first.original_width or 0, region.first.original_height or 0])
    require(min(width, height) >= 1, "needs `original_width` and `original_height`, since it is in percent of those")
    size[:] = width, height

    def in_pixels(numbers: list[float]) -> list[float]:
        return [round(number * (height if at % 2 else width) / 100, 8) for at, number in enumerate(numbers)]

    if kind == "rle":
        pixels = brush.unpacked(msgspec.convert(region.value[kind], list[int]), int(width), int(height))
        return [mask(label, pixels, 0, 0, (width, height))] if pixels.any() else []
    if kind == "points":
        points = msgspec.convert(region.value[kind], list[tuple[float, float]], strict=False)
        return [polygon(label, in_pixels(finite(number for point in points for number in point)))]
    if kind == "radiusX":
        drawings.lose(ELLIPSES, name)
        x, y, radius_x, radius_y = in_pixels(region.numbers("x", "y", "radiusX", "radiusY"))
        return [
            ellipse(label, x, y, radius_x, radius_y, *region.numbers("rotation") if "rotation" in region.value else ())
        ]
    if kind == "x":
        return [Shape("point", label, in_pixels(region.numbers("x", "y")))]
    return [_box(label, msgspec.convert(region.value, _Box, strict=False).numbers, width, height)]


def _box(label: str, numbers: list[float], width: float, height: float) -> Shape:
    """Label Studio turns a box about its top left corner."""
    x, y, box_width, box_height = (n * side / 100 for n, side in zip(numbers, (width, height) * 2, strict=False))
    x, y = turned_about([x + box_width / 2, y + box_height / 2], x, y, numbers[4])
    corners = [x - box_width / 2, y - box_height / 2, x + box_width / 2, y + box_height / 2]
    return Shape("box", label, [round(corner, 6) + 0.0 for corner in corners], degrees=numbers[4])


def _spans(region: _Region) -> list[Shape]:
    """A timeline counts frames from 1, with both ends included. Spans of text have offsets, and no time."""
    label = next(iter(region.labels), "")
    if region.kind == "ranges":
        ranges = (_numbers(own, "start", "end") for own in msgspec.convert(region.value["ranges"], list[Any]))
        return [Shape("box", label, [start - 1, end]) for start, end in ranges]
    is_time = region.kind == "start" and "startOffset" not in region.value
    return [Shape("box", label, region.numbers("start", "end"))] if is_time else []


def _boxes_in_video(region: _Region, number: int, video: Items, drawings: Drawings) -> Iterator[Shape]:
    """Frames count from 1, at the rate of the labelling config, which need not be the video's."""
    if region.kind != "sequence":
        return
    track, frames = msgspec.convert(region.value, _Track, strict=False), int(video.frames[0])
    (counted,) = finite([track.frames_count])
    require(video.size.all(), "is in percent of the video's picture, whose size the file lacks; give --videos")
    scale = frames / counted if frames and counted >= 1 and abs(frames - counted) > 1 else 1
    if scale != 1:
        drawings.count("tracks whose frames were counted at another rate than the video's, renumbered", video.name[0])
    by_frame = {round((finite([key.frame])[0] - 1) * scale): key for key in track.sequence}
    starts = sorted(by_frame)
    keys = [by_frame[frame] for frame in starts]
    id_ = region.fields.pop(TRACK, None)
    id_ = id_ if type(id_) is int and abs(id_) < 1e15 else number
    boxes, goes_on = [key.numbers for key in keys], [key.enabled for key in keys]
    for at, frame, numbers in interpolated(starts, boxes, goes_on, (frames or int(counted)) - 1):
        box = _box(next(iter(region.labels), ""), numbers, *video.size[0])
        yield replace(box, frame=frame, track=id_, score=keys[at].score)
