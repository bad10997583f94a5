"""The file that says what a YOLO set holds: Ultralytics' YAML, Darknet's `.data`, or just a list of class names."""

import os
import re
from collections.abc import Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from spanbox.core.dataset import SPLIT_ROLES, split_role
from spanbox.core.errors import Note, SpanboxError, some
from spanbox.formats.records import ReadJob
from spanbox.formats.yolo.keypoints import KEYPOINT_KEYS, read_keys
from spanbox.formats.yolo.layout import is_label_file, label_folder, values_on_first_line
from spanbox.io.class_list import class_name, require_distinct
from spanbox.io.files import file_start, kind_of, read_lines, read_text
from spanbox.io.names import files_below

OWN_KEYS = ("names", "nc", "path", "download", "backup", *KEYPOINT_KEYS)
_NAME_FILES = ("classes.txt", "*.names", "_darknet.labels", "labels/classes.txt", "labels/*/classes.txt")


@dataclass(frozen=True)
class Description:
    file: Path
    names: dict[int, str] | Path  # the classes by number, or the file that lists them
    places: list[tuple[str, Path]]  # each split's folder or list of images
    aliases: dict[str, str] = field(default_factory=dict)
    about: dict[str, Any] = field(default_factory=dict)


def description_in(folder: Path) -> Path | None:
    def files(pattern: str) -> list[Path]:
        return [file for file in sorted(folder.glob(pattern)) if file.is_file() and file.name[0] != "."]

    for pattern in ("*.y*ml", "*.data"):
        telling = [file for file in files(pattern) if re.search(rb"(?mi)^\W*names\b", file_start(file))]
        if len(telling) > 1:
            raise SpanboxError(f"holds several YOLO files ({some([file.name for file in telling])}); name one", folder)
        if telling:
            return telling[0]
    return next((file for pattern in _NAME_FILES for file in files(pattern)), None)


def recognise_folder(folder: Path) -> bool:
    """Other formats keep a list of classes too, so that alone needs labels beside it."""
    if (file := description_in(folder)) is None:
        return False
    is_described = kind_of(file) in (".yaml", ".yml", ".data") and not any(folder.glob("*/labelTxt"))  # or it is DOTA's
    return is_described or any(map(values_on_first_line, files_below(folder, [".txt"])))


def describe_set(path: Path, job: ReadJob, is_own: bool) -> Description:
    """`is_own` says that spanbox wrote it."""
    if not (file := path if path.is_file() else description_in(path) or job.classes):
        raise SpanboxError("has no YAML file with `names` and no classes.txt; give the names with --classes", path)
    file = Path(file)
    if kind_of(file) in (".yaml", ".yml"):
        config = _read_yaml(file)
        names: dict[int, str] | Path = _class_names(config.get("names"), file)
    elif kind_of(file) == ".data":
        pairs = (text.partition("=") for _, text in read_lines(file) if text[0] != "#")
        config = {key.strip().lower(): value.strip() for key, _, value in pairs}
        config.pop("classes", None)  # their number
        if not (listed := job.classes or _found(config.get("names", ""), file.parent, "", job)):
            raise SpanboxError("its file of `names` cannot be found; give that with --classes", file)
        names = Path(listed)
    else:
        folder = path if path.is_dir() else path.parent
        lists = [
            own
            for own in sorted(folder.glob("*.txt"))
            if split_role(own.stem) in SPLIT_ROLES and not values_on_first_line(str(own))
        ]
        lists = [own for own in lists if is_label_file(str(own))]
        return Description(file, Path(job.classes or file), [(own.stem, own) for own in lists] or [("", folder)])
    places, aliases = _one_split_a_place(_places(config, file, job), is_own, job)
    about = _about(config, {split for split, _ in places}, file, job)
    if "kpt_shape" in config:
        about |= read_keys(config, names if isinstance(names, dict) else {}, file, job)
    return Description(file, names, places, aliases, about)


def _read_yaml(path: Path) -> dict[str, Any]:
    import yaml

    try:
        # This loader leaves every value text, so a class called `no` or `007` keeps its name.
        config: Any = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = f"malformed YAML: {getattr(error, 'problem', error)}"
        raise SpanboxError(cause, path, mark and mark.line + 1) from error
    return {key.lower(): value for key, value in config.items()} if isinstance(config, dict) else {}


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


def _found(entry: str, folder: Path, base: str, job: ReadJob) -> Path | None:
    """Exports point above their own folder, or at the machine that they were made on; so an ending of the path does."""
    parts = [part for part in entry.replace("\\", "/").split("/") if part not in ("", "..")]
    # An ending keeps the split's name, or an absent `val/images` would become `images`, which holds them all.
    last = max((at for at, part in enumerate(parts) if split_role(part) in SPLIT_ROLES), default=len(parts) - 1)
    tries = [folder / base / entry, folder / entry, *(folder.joinpath(*parts[at:]) for at in range(last + 1))]
    for place in map(os.path.normpath, tries if entry else ()):
        if os.path.exists(place) or (job.media and os.path.isdir(label_folder(place))):  # noqa: PTH110, PTH112
            return Path(place)
    return None


def _places(config: dict[str, Any], file: Path, job: ReadJob) -> list[tuple[str, Path]]:
    """Any key that leads to a folder or a list is a split."""
    base, places, absent = "".join(_paths(config.get("path"))), [], []
    for key, value in config.items():
        is_split = split_role(key) in SPLIT_ROLES
        for entry in _paths(value) if key not in OWN_KEYS else ():
            place = _found(entry, file.parent, base, job)
            if place and (is_split or kind_of(place) == ".txt" or (place.is_dir() and "images" in place.parts[-2:])):
                places.append((key, place))
            elif is_split and entry not in ("null", "~"):
                absent.append(f"{key}: {entry}")
    if not places:
        raise SpanboxError(f"none of its splits can be found: {some(absent)}", file)
    job.count(f"splits that {file.name} names but that are absent", absent)
    return places


def _one_split_a_place(
    places: list[tuple[str, Path]], is_own: bool, job: ReadJob
) -> tuple[list[tuple[str, Path]], dict[str, str]]:
    """Trainers insist on `train` and `val`, so people name one folder under several keys."""
    if len({place for _, place in places}) == 1 < len(places):
        return [("", places[0][1])], {}
    split_at = {(split_role(split), place): split for split, place in places}
    kept, aliases = [], {}
    for split, place in places:
        if split_role(split) != "val":
            kept.append((split, place))
        elif ("train", place) in split_at:
            job.count("training pictures that are named for validation too", [place.name] * (not is_own), fault=True)
        elif ("test", place) in split_at:
            aliases["val"] = split_at["test", place]
            job.notes.append(Note(f"`{split}` and `test` name the same pictures, which are kept as test"))
        else:
            kept.append((split, place))
    return kept, aliases


def is_flat_text(value: object) -> bool:
    return isinstance(value, str) or (isinstance(value, dict) and all(isinstance(part, str) for part in value.values()))


def _about(config: dict[str, Any], splits: Set[str], file: Path, job: ReadJob) -> dict[str, Any]:
    """The other keys, such as Roboflow's with its licence."""
    used = {"names", "nc", "path", *splits, *(key for key in config if split_role(key) in SPLIT_ROLES)}
    used.update(KEYPOINT_KEYS if "kpt_shape" in config else ())
    about: dict[str, Any] = {k: v for k, v in config.items() if k not in (*used, *OWN_KEYS) and is_flat_text(v)}
    job.count(f"keys of {file.name} that are not used", (key for key in config if key not in (*used, *about)))
    return about
