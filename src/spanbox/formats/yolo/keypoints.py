"""What a pose set's YAML file says of its keypoints: `kpt_shape`, `flip_idx` and `kpt_names`."""

import re
from pathlib import Path
from typing import Any

from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, SpanboxError
from spanbox.core.keypoint_names import mirror_order
from spanbox.core.keypoints import Keypoints
from spanbox.formats.records import ReadJob

KEYPOINT_KEYS = ("kpt_shape", "flip_idx", "kpt_names")


def read_keys(config: dict[str, Any], classes: dict[int, str], file: Path, job: ReadJob) -> dict[str, Any]:
    """For `Dataset.extra`, which has the names as COCO does."""
    shape = _words(config["kpt_shape"])
    if not re.fullmatch(r"[1-9]\d{0,3} [23]", " ".join(shape)):
        raise SpanboxError("`kpt_shape` must be the number of keypoints, and 2 or 3", file)
    points, width = map(int, " ".join(shape).split())
    about: dict[str, Any] = {"kpt_shape": [points, width]}
    if config.get("flip_idx"):
        order = [int(word) if re.fullmatch(r"\d{1,4}", word) else -1 for word in _words(config["flip_idx"])]
        if _is_order(order, points):
            about["flip_idx"] = order
        else:
            job.bad.add(f"`flip_idx` must list each number from 0 to {points - 1} once", file, "flip_idx")
    listed, class_of = config.get("kpt_names") or {}, {str(number): name for number, name in classes.items()}
    for key, names in (listed if isinstance(listed, dict) else dict.fromkeys(class_of, listed)).items():
        if (name := class_of.get(key, key)) in classes.values() and 0 < len(_words(names)) <= points:
            about.setdefault("categories", {})[name] = {"keypoints": names}
        else:
            job.bad.add(f"`kpt_names` must give a class's number and its {points} names", file, f"kpt_names {key}")
    return about


def _words(value: object) -> list[str]:
    return value if isinstance(value, list) and all(isinstance(word, str) for word in value) else []


def _is_order(order: Any, points: int) -> bool:
    return isinstance(order, list) and all(type(at) is int for at in order) and sorted(order) == list(range(points))


def keypoint_names(about: dict[str, Any] | None, classes: tuple[str, ...]) -> list[list[str]]:
    """Of each class; none for one that has none."""
    categories = (about or {}).get("categories", {})
    listed = ((categories.get(name) or {}).get("keypoints") for name in classes)
    return [list(map(str, names)) if isinstance(names, list) else [] for names in listed]


def written_keys(dataset: Dataset, keypoints: Keypoints, numbers: list[int]) -> tuple[dict[str, Any], tuple[Note, ...]]:
    """One shape and one `flip_idx` serve all classes. `numbers` are those of the classes."""
    about, names = dataset.extra or {}, keypoint_names(dataset.extra, dataset.classes)
    points = max(int(keypoints.counts.max(initial=0)), *map(len, names), 0)
    stated = about.get("kpt_shape")
    if not points and isinstance(stated, list) and stated and type(stated[0]) is int:
        points = min(stated[0], 9999)
    if points <= 0:
        raise SpanboxError("has no keypoints to write; --to yolo writes boxes and polygons", dataset.source)
    # Two numbers for a point cannot say that it is hidden or unlabelled.
    all_visible = (keypoints.counts == points).all() and (keypoints.points[..., 2] == 2).all()
    keys: dict[str, Any] = {"kpt_shape": [points, 2 if stated == [points, 2] and all_visible else 3]}

    used = {int(label) for label in set(dataset.regions.label[keypoints.present])}
    listed = [((about.get("categories") or {}).get(name) or {}).get("flip_idx") for name in dataset.classes]
    orders = [
        listed[label] if own and _is_order(listed[label], len(own)) else mirror_order(own)
        for label, own in enumerate(names)
        if own or label in used
    ]
    padded = [order and [*order, *range(len(order), points)] for order in orders]
    if _is_order(about.get("flip_idx"), points):
        keys["flip_idx"] = about["flip_idx"]
    elif padded and padded[0] and padded.count(padded[0]) == len(padded):
        keys["flip_idx"] = padded[0]
    if any(names):
        keys["kpt_names"] = {number: own for number, own in zip(numbers, names, strict=True) if own}
    text = "the keypoints' names do not tell left from right in one way for all classes, so there is no `flip_idx`"
    return keys, (Note(text),) * ("flip_idx" not in keys)
