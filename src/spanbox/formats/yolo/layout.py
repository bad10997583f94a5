"""Where a YOLO set keeps its class names, images and labels."""

import os
import re
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any

from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, SpanboxError, some, tally
from spanbox.formats.records import CLASS_LIMIT
from spanbox.io.class_list import class_name, require_distinct
from spanbox.io.files import read_text
from spanbox.io.names import without_suffix

_SPLIT_KEYS = ("train", "val", "valid", "test")
_NAME_FILES = ("classes.txt", "obj.names", "labels/classes.txt")
PLACEHOLDER = "unused-"  # and a number: fills a gap, so that the classes after it keep theirs


def description_in(folder: Path) -> Path | None:
    """The YAML file of a YOLO folder, or its list of names."""
    found = [file for file in sorted(folder.glob("*.y*ml")) if re.search(r"(?m)^\W*names\b", read_text(file))]
    if len(found) > 1:
        raise SpanboxError(f"holds several YOLO files ({some([file.name for file in found])}); name one", folder)
    return next((file for file in (*found, *(folder / name for name in _NAME_FILES)) if file.is_file()), None)


def read_yaml(path: Path) -> tuple[dict[int, str], list[tuple[str, Path]], tuple[Note, ...]]:
    """The class names by number, and the folder or list of images for each split."""
    import yaml

    try:
        # This loader leaves every value text, so a class called `no` or `007` keeps its name.
        config: Any = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = f"malformed YAML: {getattr(error, 'problem', error)}"
        raise SpanboxError(cause, path, mark and mark.line + 1) from error
    config = {key.lower(): value for key, value in config.items()} if isinstance(config, dict) else {}
    names = _class_names(config.get("names"), path)
    base = "".join(_paths(config.get("path")))
    places, absent = [], []
    for split in [key for key in config if key in _SPLIT_KEYS or _names_own_folder(key, config[key])]:
        for entry in _paths(config[split]):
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


def _class_names(listed: object, path: Path) -> dict[int, str]:
    entries = dict(enumerate(listed)) if isinstance(listed, list) else listed
    if not isinstance(entries, dict) or not all(
        re.fullmatch(r"\d{1,9}", str(number)) and isinstance(name, str) and name.strip()
        for number, name in entries.items()
    ):
        raise SpanboxError("`names` must be a list of class names, or a map from numbers to names", path)
    names = dict(sorted((int(number), class_name(name)) for number, name in entries.items()))
    require_distinct(list(names.values()), path)
    return names


def _paths(value: object) -> list[str]:
    """One path or a list of them. Nothing nested is looked into, since YAML's aliases can make that endless."""
    entries = value if isinstance(value, list) else [value]
    return [entry.replace("\\", "/") for entry in entries if isinstance(entry, str) and entry]


def _names_own_folder(key: str, value: object) -> bool:
    """How spanbox writes a split with an unusual name."""
    return isinstance(value, str) and value.lower() == f"images/{key}"


def label_place(image_place: str) -> str:
    """The last `images` folder in a path becomes `labels`."""
    before, found, after = image_place.rpartition(f"{os.sep}images{os.sep}")
    return f"{before}{os.sep}labels{os.sep}{after}" if found else image_place


def label_file(image: str, listed: Container[str]) -> str:
    """The labels under `labels`, or else beside the image, or else none: the image is a background."""
    tries = [without_suffix(place) + ".txt" for place in (label_place(image), image)]
    return next((file for file in tries if file in listed or Path(file).is_file()), "")


def class_numbers(dataset: Dataset) -> list[int]:
    """A YOLO set's own class numbers, or else the positions."""
    own = dataset.class_ids if dataset.numbering == "yolo" else None
    numbers = list(map(int, own or range(len(dataset.classes))))
    if max(numbers, default=0) > CLASS_LIMIT:
        raise SpanboxError(f"a class number is past the limit of {CLASS_LIMIT:,}", dataset.source)
    return numbers


def split_folders(splits: Sequence[str]) -> dict[str, str]:
    """Images in no split are the training data only if there is no split at all."""
    return {split: split or ("unsplit" if any(splits) else "train") for split in splits or [""]}


def image_folders(splits: Sequence[str]) -> dict[str, str]:
    return {split: f"images/{name}" for split, name in split_folders(splits).items()}


def recognise_folder(folder: Path) -> bool:
    return description_in(folder) is not None
