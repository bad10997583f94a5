"""Where a YOLO set keeps its images and labels, and how it numbers its classes."""

import re
from collections.abc import Sequence
from pathlib import Path

from spanbox.core.dataset import SPLIT_ROLES, Dataset, split_role
from spanbox.core.errors import SpanboxError
from spanbox.formats.records import CLASS_LIMIT
from spanbox.io.files import bare_name, file_start, kind_of
from spanbox.io.names import IMAGE_SUFFIXES, child, suffix

PLACEHOLDER = "unused-"  # and a number: fills a gap, so that the classes after it keep theirs
_IMAGE_FOLDERS = ("images", "jpegimages")
_NUMBERS = re.compile(rb"[\d.]+(?:[ \t]+[-+\d.e]+){4,}[ \t]*(?=[\r\n]|$)")


def label_folder(image_folder: str) -> str:
    """The last `images` folder in a path becomes `labels`, in any letter case. Without one, labels lie beside."""
    folder = Path(image_folder)
    for above in (folder, *folder.parents):
        if above.name.lower() in _IMAGE_FOLDERS and (labels := child(above.parent, "labels")):
            return str(labels / folder.relative_to(above))
    return image_folder


def less_kind_folders(path: str) -> str:
    """What the paths of a picture and of its labels share."""
    return re.sub(r"(?i)[/\\](images|jpegimages|labels)(?=[/\\])", "", path)


def values_on_first_line(path: str) -> int:
    """0 unless the file starts as one of labels or detections does, and not as a README."""
    line = _NUMBERS.match(file_start(path))
    return len(line[0].split()) if line else 0


def is_label_file(path: str) -> bool:
    """Labels have an odd number of values, and detections add a score. A split's list counts too."""
    if kind_of(path) != ".txt":
        return False
    first_line = file_start(path).partition(b"\n")[0].decode(errors="replace").strip()
    is_list = suffix(first_line) in IMAGE_SUFFIXES and split_role(bare_name(path)) in SPLIT_ROLES
    return is_list or values_on_first_line(path) % 2 == 1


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
