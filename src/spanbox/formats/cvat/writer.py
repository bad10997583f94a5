"""Write one file for all pictures, or one for each video, as CVAT imports them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from html import escape
from itertools import chain, count, pairwise
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, fromstring

import numpy as np

from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, tally
from spanbox.core.regions import NO_TRACK
from spanbox.formats.cvat.reader import FIRST_FRAME, FRAME_STEP, NO_SUBSET, TAGS, USUAL_NAME
from spanbox.formats.cvat.shapes import SOURCE, built_in, user_attributes, write_shape
from spanbox.formats.cvat.shapes import attributes as read_attributes
from spanbox.formats.drawings.key_frames import key_frames
from spanbox.formats.drawings.losses import OTHER_SHAPES, Verbatim
from spanbox.formats.drawings.shape import OWN_FIELDS, SCORE, Shape
from spanbox.formats.drawings.videos import file_names, write_videos
from spanbox.formats.drawings.writing import losses, point_names, runs_of, shapes_by_item, tracks_of
from spanbox.formats.xml import ILLEGAL, xml_text
from spanbox.io.numbers import text_of

_Attributes = dict[str, dict[str, bool]]  # for each class, whether each of its attributes is a check box


def holds_field(level: str, name: str, value: object) -> bool:
    if level == "item" and name == TAGS:
        return isinstance(value, list) and all(isinstance(tag, str) and tag.strip() for tag in value)
    if level == "item":
        return isinstance(value, Verbatim) or (
            name in (FIRST_FRAME, FRAME_STEP) and type(value) is int and value >= (name == FRAME_STEP)
        )
    is_free = name == SCORE or name not in OWN_FIELDS  # the source, not the attribute, marks a model's shape
    return level == "region" and bool(name) and is_free and not ILLEGAL.search(name + text_of(value))


def image_folders(splits: list[str]) -> dict[str, str]:
    return {split: f"images/{split or NO_SUBSET}" if any(splits) else "images" for split in splits}


def write(dataset: Dataset, folder: Path) -> tuple[Note, ...]:
    items, shapes = dataset.items, shapes_by_item(dataset, skeletons=True)
    if not dataset.in_frames:
        (folder / f"{USUAL_NAME}.xml").write_bytes(xml_text(_pictures(dataset, shapes)).encode())
        return losses(dataset)
    renumbered: list[str] = []
    texts = [xml_text(_video(dataset, item, own, renumbered)) for item, own in enumerate(shapes)]
    write_videos(items, folder, file_names(items, ".xml") if len(items) > 1 else [f"{USUAL_NAME}.xml"], texts)
    return losses(dataset) + tally("boxes in no track, or in one of several classes, given a new track", renumbered)


def _add(parent: Element, /, **children: object) -> Element:
    for tag, text in children.items():
        SubElement(parent, tag).text = str(text)
    return parent


def _fields(dataset: Dataset, item: int) -> dict[str, Any]:
    return (dataset.items.extra is not None and dataset.items.extra[item]) or {}


def _note_attributes(shapes: Iterable[Shape], attributes: _Attributes) -> None:
    for shape in shapes:
        own = attributes[shape.label]
        for name, value in user_attributes(shape).items():
            own[name] = own.get(name, True) and isinstance(value, bool)


def _pictures(dataset: Dataset, shapes: Iterator[list[Shape]]) -> Element:
    items, root = dataset.items, _add(Element("annotations"), version="1.1")
    project = _add(SubElement(SubElement(root, "meta"), "project"), name="spanbox")
    _add(project, subsets="\n".join(split or NO_SUBSET for split in dataset.splits))
    attributes: _Attributes = defaultdict(dict)
    tags: dict[str, None] = {}
    frames: dict[str, Iterator[int]] = defaultdict(count)  # each subset becomes a task
    for item, own in enumerate(shapes):
        width, height, split = *map("{:.0f}".format, items.size[item]), items.split[item] or NO_SUBSET
        about = {"id": str(next(frames[split])), "name": items.name[item], "subset": split}
        image = SubElement(root, "image", about, width=width, height=height)
        for shape in own:
            write_shape(image, shape, _identity(shape) | built_in(shape))
        for other in map(fromstring, _fields(dataset, item).get(OTHER_SHAPES, ())):
            image.append(other)
            _note_attributes([Shape("box", other.get("label", ""), fields=read_attributes(other))], attributes)
        for tag in _fields(dataset, item).get(TAGS, ()):
            SubElement(image, "tag", label=tag, source="manual", subset=split)
            tags[tag] = None
        _note_attributes(own, attributes)
    labels = _labels(project, dataset, attributes)
    for tag in [tag for tag in tags if tag not in dataset.classes and tag not in attributes]:
        _add(SubElement(labels, "label"), name=tag, type="tag", attributes="")
    return root


def _identity(shape: Shape) -> dict[str, str]:
    return {"label": shape.label} | ({"group_id": str(shape.group)} if shape.group else {})


def _labels(parent: Element, dataset: Dataset, attributes: _Attributes) -> Element:
    """CVAT drops the attributes that are not declared."""
    labels, categories = SubElement(parent, "labels"), (dataset.extra or {}).get("categories", {})
    named = {} if dataset.in_frames else dict(zip(dataset.classes, point_names(dataset), strict=True))
    # The shapes that are no regions may have labels of their own.
    for name in dict.fromkeys([*dataset.classes, *attributes]):
        points = named.get(name, [])
        label = _add(SubElement(labels, "label"), name=name, type="skeleton" if points else "any")
        listed = SubElement(label, "attributes")
        for key, is_check_box in attributes[name].items():
            kind, default = ("checkbox", "false") if is_check_box else ("text", "")
            about = {"mutable": dataset.in_frames, "input_type": kind, "default_value": default, "values": default}
            _add(SubElement(listed, "attribute"), name=key, **about)
        if points:
            _add(label, svg=_svg(points, (categories.get(name) or {}).get("skeleton")))
        for point in points:
            _add(SubElement(labels, "label"), name=point, type="points", attributes="", parent=name)
    return labels


def _svg(points: list[str], skeleton: object) -> str:
    """The template from which a new skeleton is drawn: its points on a circle, and its edges."""
    angles = {number: 2 * math.pi * number / len(points) for number in range(1, len(points) + 1)}
    at = {number: (f"{50 + 40 * math.sin(a):.1f}", f"{50 - 40 * math.cos(a):.1f}") for number, a in angles.items()}
    edges = [edge for edge in skeleton if isinstance(edge, list)] if isinstance(skeleton, list) else []
    lines = [
        f'<line x1="{at[a][0]}" y1="{at[a][1]}" x2="{at[b][0]}" y2="{at[b][1]}" data-type="edge" '
        f'data-node-from="{a}" data-node-to="{b}"></line>'
        for a, b in (edge for edge in edges if len(edge) == 2 and all(type(end) is int and end in at for end in edge))
    ]
    circles = [
        f'<circle r="0.75" cx="{x}" cy="{y}" data-type="element node" data-element-id="{number}" '
        f'data-node-id="{number}" data-label-name="{escape(name)}"></circle>'
        for name, (number, (x, y)) in zip(points, at.items(), strict=True)
    ]
    return "\n".join(lines + circles)


def _video(dataset: Dataset, item: int, shapes: list[Shape], renumbered: list[str]) -> Element:
    items, fields = dataset.items, _fields(dataset, item)
    first, step = fields.get(FIRST_FRAME, 0), fields.get(FRAME_STEP, 1)
    last = max([int(items.frames[item]) - 1, first, *(shape.frame for shape in shapes)])
    root = _add(Element("annotations"), version="1.1")
    task = _add(SubElement(SubElement(root, "meta"), "task"), name=items.id[item], size=(last - first) // step + 1)
    _add(task, mode="interpolation", subset=items.split[item] or NO_SUBSET, start_frame=first, stop_frame=last)
    _add(task, frame_filter=f"step={step}" * (step > 1), source=items.name[item])
    _add(SubElement(task, "original_size"), width=int(items.size[item, 0]), height=int(items.size[item, 1]))
    attributes: _Attributes = defaultdict(dict)
    _note_attributes(shapes, attributes)
    _labels(task, dataset, attributes)
    taken, free = {NO_TRACK}, count(max((shape.track for shape in shapes), default=0) + 1)
    for track in tracks_of(shapes):
        if (id_ := track[0].track) in taken:
            id_ = next(free)
            renumbered += [items.name[item]] * len(track)
        taken.add(id_)
        about = {"id": str(id_), SOURCE: built_in(track[0])[SOURCE]} | _identity(track[0])
        _write_track(SubElement(root, "track", about), track, step, last)
    return root


def _write_track(parent: Element, track: list[Shape], step: int, last: int) -> None:
    """Without a box that is `outside` after each stretch, CVAT would fill the gap."""
    for run in runs_of(track, step):
        changes = chain([True], ((a.fields, a.score) != (b.fields, b.score) for a, b in pairwise(run)))
        keys = key_frames(np.array([[*shape.numbers, shape.degrees] for shape in run]), np.fromiter(changes, bool))
        boxes = [(shape, shape.frame, is_key, False) for shape, is_key in zip(run, keys.tolist(), strict=True)]
        if run[-1].frame + step <= last:
            boxes.append((run[-1], run[-1].frame + step, True, True))
        for shape, frame, is_key, is_outside in boxes:
            about = {"frame": str(frame), "keyframe": f"{is_key:d}", "outside": f"{is_outside:d}"}
            write_shape(parent, shape, about | {key: own for key, own in built_in(shape).items() if key != SOURCE})
