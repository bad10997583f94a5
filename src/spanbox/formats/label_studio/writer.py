"""Write tasks, and the labelling config that fits them. Regions with scores are predictions."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement

import msgspec

from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, SpanboxError, some
from spanbox.formats.drawings.shape import GROUP, OWN_FIELDS, Shape
from spanbox.formats.drawings.videos import with_pictures_measured
from spanbox.formats.drawings.writing import losses, runs_of, shapes_by_item, tracks_of
from spanbox.formats.label_studio import brush
from spanbox.formats.label_studio.reader import OF_VIDEOS, TRACK
from spanbox.formats.label_studio.tasks import CONFIG, LABELS, LOCAL_FILES
from spanbox.formats.records import require_sizes
from spanbox.formats.xml import xml_text
from spanbox.io.names import base_name

_CONTROLS = {"box": "RectangleLabels", "polygon": "PolygonLabels", "mask": "BrushLabels", "point": "KeyPointLabels"}
_Record = dict[str, Any]


def holds_field(level: str, name: str, value: object) -> bool:
    if level == "region":  # Label Studio shows `text` as a list of lines
        return name not in (*OWN_FIELDS, TRACK) and (name != "text" or isinstance(value, list))
    return level == "item" and name not in ("image", "img", "video", "split", *OF_VIDEOS)


def write(dataset: Dataset, folder: Path) -> tuple[Note, ...]:
    items = with_pictures_measured(dataset.items) if dataset.in_frames else dataset.items
    dataset = replace(dataset, items=items)
    if dataset.in_frames and (unknown := items.name[~items.size.all(1) | (items.fps == 0)].tolist()):
        raise SpanboxError(f"label-studio needs the picture size and frame rate of {some(unknown)}; give --videos")
    if not items.are_videos:
        require_sizes(items[dataset.regions_per_item() > 0], "label-studio")
    tasks = []
    used: dict[str, dict[str, None]] = defaultdict(dict)  # the labels of each kind of shape
    for item, shapes in enumerate(shapes_by_item(dataset)):
        data = _data(dataset, item)
        if dataset.in_frames:
            results = [_track(track, data) for track in tracks_of(shapes)]
        else:
            results = list(_spans(shapes) if items.are_videos else _in_picture(shapes, *items.size[item].tolist()))
        for shape in shapes:
            used[shape.kind][shape.label] = None
        results = [{"id": f"r{number}"} | result for number, result in enumerate(results)]
        if dataset.regions.score is None:
            tasks.append({"data": data, "annotations": [{"result": results}]})
        else:
            scores = [result["score"] for result in results]
            mean = {"score": sum(scores) / len(scores)} if scores else {}
            tasks.append({"data": data, "predictions": [{"model_version": "spanbox", **mean, "result": results}]})
    (folder / LABELS).write_bytes(msgspec.json.encode(tasks))
    (folder / CONFIG).write_bytes(xml_text(_config(dataset, used), declaration=False).encode())
    return losses(dataset)


def _data(dataset: Dataset, item: int) -> _Record:
    items = dataset.items
    fields = dict((items.extra is not None and items.extra[item]) or {})
    fields |= {"split": items.split[item]} if items.split[item] else {}
    if not items.are_videos:
        return {"image": LOCAL_FILES + quote(f"images/{items.name[item]}")} | fields
    size = items.size[item].tolist() if dataset.in_frames else (0, 0)
    known = str(items.id[item]), float(items.duration[item]), float(items.fps[item]), int(items.frames[item]), *size
    address = LOCAL_FILES + quote(f"videos/{base_name(items.path[item] or items.name[item])}")
    return {"video": address} | {key: value for key, value in zip(OF_VIDEOS, known, strict=True) if value} | fields


def _result(shape: Shape, control: str, target: str, type: str, value: _Record) -> _Record:
    result: _Record = {"from_name": control, "to_name": target, "type": type, "value": value}
    result |= {} if shape.score is None else {"score": shape.score}
    return result | ({"meta": shape.fields} if shape.fields else {})


def _spans(spans: list[Shape]) -> Iterator[_Record]:
    for span in spans:
        _keep_group(span)
        start, end = span.numbers
        yield _result(span, "labels", "audio", "labels", {"start": start, "end": end, "labels": [span.label]})


def _keep_group(shape: Shape) -> None:
    """Label Studio has no numbered groups, so the user's own is a field again."""
    shape.fields |= {} if shape.group is None else {GROUP: shape.group}


def _in_picture(shapes: list[Shape], width: float, height: float) -> Iterator[_Record]:
    """The later parts of a region have its first as their parent."""
    parent = None
    for number, shape in enumerate(shapes):
        parent = parent if shape.is_part else f"r{number}"
        if not shape.is_part and not any(later.is_part for later in shapes[number + 1 : number + 2]):
            _keep_group(shape)
        xs, ys = [100 * x / width for x in shape.numbers[::2]], [100 * y / height for y in shape.numbers[1::2]]
        value: _Record
        if shape.mask:
            value = {"format": "rle", "rle": brush.packed(shape.mask)}
        elif shape.kind == "polygon":
            value = {"points": list(zip(xs, ys, strict=True)), "closed": True}
        else:
            value = _box(shape, width, height) if shape.kind == "box" else {"x": xs[0], "y": ys[0], "width": 0.5}
        type = _CONTROLS[shape.kind].lower()
        result = _result(shape, shape.kind, "image", type, value | {type: [shape.label]})
        result |= {"original_width": int(width), "original_height": int(height), "image_rotation": 0}
        yield result | ({"parentID": parent} if shape.is_part else {})


def _box(shape: Shape, width: float, height: float) -> _Record:
    (x, y), (x1, y1, x2, y2) = shape.corners[:2], shape.numbers
    shares = {"x": x / width, "y": y / height, "width": (x2 - x1) / width, "height": (y2 - y1) / height}
    return {key: 100 * share for key, share in shares.items()} | {"rotation": shape.degrees}


def _track(track: list[Shape], data: _Record) -> _Record:
    """A key frame that is not `enabled` is the last of its stretch. A track has the fields of its first box."""
    sequence = [
        _box(shape, data["width"], data["height"])
        | {"frame": shape.frame + 1, "time": (shape.frame + 1) / data["fps"], "enabled": shape is not run[-1]}
        | ({} if shape.score is None else {"score": shape.score})
        for run in runs_of(track)
        for shape in run
    ]
    frames = max(data.get("frame_count", 0), track[-1].frame + 1)
    value = {"framesCount": frames, "duration": frames / data["fps"], "sequence": sequence, "labels": [track[0].label]}
    _keep_group(track[0])
    track[0].fields[TRACK] = track[0].track
    return _result(track[0], "box", "video", "videorectangle", value)


def _config(dataset: Dataset, used: dict[str, dict[str, None]]) -> Element:
    view = Element("View")
    if dataset.in_frames:
        SubElement(view, "Video", name="video", value="$video", frameRate="$fps")
        SubElement(view, "VideoRectangle", name="box", toName="video")
        controls = [("Labels", "labels", "video")]
    elif dataset.items.are_videos:  # spans in seconds are drawn on the sound track
        SubElement(view, "Video", name="video", value="$video", sync="audio")
        SubElement(view, "Audio", name="audio", value="$video", sync="video")
        controls = [("Labels", "labels", "audio")]
    else:
        SubElement(view, "Image", name="image", value="$image", zoom="true")
        controls = [(tag, kind, "image") for kind, tag in _CONTROLS.items() if kind in (used or ["box"])]
    for tag, name, target in controls:
        control = SubElement(view, tag, name=name, toName=target)
        for label in used["point"] if name == "point" else dataset.classes:
            SubElement(control, "Label", value=label)
    return view
