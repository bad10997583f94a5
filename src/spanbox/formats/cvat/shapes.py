"""CVAT's elements for single shapes, both ways."""

import re
from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from spanbox.core.errors import require
from spanbox.formats.drawings.reading import ELLIPSES, Drawings, popped_score, telling
from spanbox.formats.drawings.shape import (
    HIDDEN,
    OCCLUDED,
    SCORE,
    VISIBLE,
    Shape,
    ellipse,
    finite,
    mask,
    numbered_keypoints,
    polygon,
    require_mask_size,
)
from spanbox.io.numbers import text_of, to_float, typed_value

SOURCE, BY_A_MODEL = "source", "auto"
_CORNERS = ("xtl", "ytl", "xbr", "ybr")
# What CVAT itself says of every shape, with the values that say nothing and those that it accepts.
_BUILT_IN = {OCCLUDED: "0", "z_order": "0", SOURCE: "manual"}
_ACCEPTED = {OCCLUDED: "1|true", "z_order": r"-?\d{1,9}", SOURCE: "auto|semi-auto|file|consensus"}
_NAMESAKE = "_attribute"  # ends the field of a user's attribute that is called like one of those


def numbers(element: Element, *names: str, default: str = "") -> list[float]:
    return finite(to_float(element.get(name, default)) for name in names)


def _points(element: Element) -> list[float]:
    listed = finite(map(to_float, re.split("[,;]", element.get("points", "").strip("; "))))
    require(len(listed) % 2 == 0, "each point needs an x and a y")
    return listed


def group_of(element: Element) -> int | None:
    return int(numbers(element, "group_id", default="0")[0]) or None


def attributes(element: Element) -> dict[str, Any]:
    listed = ((each.get("name", ""), each.text or "") for each in element.iterfind("attribute"))
    return telling({name + _NAMESAKE * (name in _BUILT_IN): typed_value(text) for name, text in listed})


def read_shape(element: Element, owner: Element, size: Sequence[float], name: str, drawings: Drawings) -> Shape | None:
    """`None` for a kind that is no region. `owner` is the track, or else the element itself."""
    label, (degrees,) = owner.get("label", ""), numbers(element, "rotation", default="0")
    if element.tag == "box":
        shape = Shape("box", label, numbers(element, *_CORNERS), degrees=degrees)
    elif element.tag == "polygon":
        shape = polygon(label, _points(element))
    elif element.tag == "ellipse":
        drawings.lose(ELLIPSES, name)
        x, y, radius_x, radius_y = numbers(element, "cx", "cy", "rx", "ry")
        shape = ellipse(label, x, y, radius_x, radius_y, degrees)
    elif element.tag == "mask":
        shape = _mask(element, label, size)
    elif element.tag == "points":
        listed = _points(element)
        points = zip(numbered_keypoints(len(listed) // 2), listed[::2], listed[1::2], strict=True)
        shape = Shape("keypoints", label, keypoints={key: (x, y, VISIBLE) for key, x, y in points})
    elif element.tag == "skeleton":
        parts = element.findall("points")
        shape = Shape("keypoints", label, keypoints={part.get("label", ""): _keypoint(part) for part in parts})
        drawings.lose("fields of points, left out", *(key for part in parts for key in attributes(part)))
    else:
        return None
    stated = {key: element.get(key, owner.get(key, usual)) for key, usual in _BUILT_IN.items()}
    shape.fields = {key: typed_value(text) for key, text in stated.items() if text != _BUILT_IN[key]}
    shape.fields |= attributes(owner) | attributes(element)
    shape.group = group_of(owner)
    # CVAT changes the source of what it imports, so the score of a reviewed shape stays a mere field.
    if stated[SOURCE] == BY_A_MODEL or drawings.job.detections:
        shape.fields = ({SCORE: typed_value(own)} if (own := element.get(SCORE)) else {}) | shape.fields
        shape.score = popped_score(shape.fields)
    return shape


def _keypoint(element: Element) -> Sequence[float]:
    if element.get("outside") == "1":
        return 0, 0, 0
    return *_points(element)[:2], HIDDEN if element.get(OCCLUDED) == "1" else VISIBLE


def _mask(element: Element, label: str, size: Sequence[float]) -> Shape:
    """Its runs go along the rows of its own box, and start with the background."""
    left, top, width, height = map(int, numbers(element, "left", "top", "width", "height"))
    require_mask_size(width, height)
    runs = np.array(finite(map(to_float, element.get("rle", "").split(","))), np.int64)
    require(runs.min() >= 0 and runs.sum() == width * height, f"the mask's runs do not fill its {width} x {height} box")
    return mask(label, (np.arange(len(runs)) % 2 == 1).repeat(runs).reshape(height, width), left, top, size)


def built_in(shape: Shape) -> dict[str, str]:
    texts = {name: text_of(shape.fields[name]) for name in _BUILT_IN if name in shape.fields}
    own = {name: text.replace("true", "1") for name, text in texts.items() if re.fullmatch(_ACCEPTED[name], text)}
    return _BUILT_IN | own | ({} if shape.score is None else {SOURCE: BY_A_MODEL})


def user_attributes(shape: Shape) -> dict[str, Any]:
    """The fields that `built_in` does not give."""
    said = built_in(shape)
    fields = shape.fields | ({} if shape.score is None else {SCORE: shape.score})
    return {
        name.removesuffix(_NAMESAKE) if name.removesuffix(_NAMESAKE) in _BUILT_IN else name: value
        for name, value in fields.items()
        if said.get(name) != text_of(int(value) if isinstance(value, bool) else value)
    }


def write_shape(parent: Element, shape: Shape, about: dict[str, str]) -> Element:
    element = SubElement(parent, "skeleton" if shape.kind == "keypoints" else shape.kind, about)
    if shape.mask:
        left, top, right, bottom = shape.mask.box[0].tolist()
        pixels = shape.mask.pixels(0).ravel()
        runs = np.diff(np.flatnonzero(np.diff(pixels, prepend=False)), prepend=0, append=len(pixels))
        box = {"left": left, "top": top, "width": right - left, "height": bottom - top}
        element.attrib |= {"rle": ", ".join(map(str, runs.tolist()))} | {key: str(own) for key, own in box.items()}
    elif shape.kind == "box":
        element.attrib |= zip(_CORNERS, map(str, shape.numbers), strict=True)
        element.attrib |= {"rotation": str(shape.degrees)} if shape.degrees else {}
    elif shape.kind == "polygon":
        element.set("points", ";".join(map("{},{}".format, shape.numbers[::2], shape.numbers[1::2], strict=False)))
    for name, (x, y, visibility) in shape.keypoints.items():
        marks = {"outside": f"{visibility <= 0:d}", OCCLUDED: f"{visibility == HIDDEN:d}", SOURCE: about[SOURCE]}
        SubElement(element, "points", {"label": name} | marks, points=f"{x},{y}")
    for name, value in user_attributes(shape).items():
        SubElement(element, "attribute", name=name).text = text_of(value)
    return element
