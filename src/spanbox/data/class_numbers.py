"""What the class numbers of detections may stand for."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, StrPath
from spanbox.formats.coco.writer import category_ids
from spanbox.formats.yolo.layout import class_numbers
from spanbox.io.class_list import read_class_list
from spanbox.io.names import folded

# COCO's 80 classes have these of its 91 ids.
_COCO_IDS = [id_ for id_ in range(1, 91) if id_ not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]
Numbering = dict[str, str]  # class names by their number, as text


def numbers_of(detections: Dataset) -> list[str] | None:
    """The number or id of each class, if that is all that the detections say of it."""
    if detections.is_results and detections.class_ids:
        return list(map(str, detections.class_ids))
    return list(detections.classes) if detections.classes and all(map(str.isdecimal, detections.classes)) else None


def numbering(
    truth: Dataset, listed: StrPath | None, first_class: int | None = None, scheme: str | None = None
) -> Numbering:
    """By `--first-class` or `--pred-classes`, for the classes in the file `listed` or else the truth's."""
    if listed is not None:
        own: dict[Any, str] = read_class_list(listed)
    else:
        own = dict(zip(truth.class_ids or range(1, len(truth.classes) + 1), truth.classes, strict=True))
    if first_class is not None:
        named: Iterable[tuple[Any, str]] = enumerate(own.values(), first_class)
    elif scheme == "coco80":
        named = ((position, own[id_]) for position, id_ in enumerate(_COCO_IDS) if id_ in own)
    elif scheme == "coco91":
        named = zip(_COCO_IDS, own.values(), strict=True) if len(own) == len(_COCO_IDS) else ()
    else:
        shift = {"ids-1": -1, "ids+1": 1}.get(scheme or "", 0)
        named = ((id_ + shift if isinstance(id_, int) else id_, name) for id_, name in own.items())
    return {str(number): name for number, name in named}


def usual_numbering(
    detections: Dataset, truth: Dataset, listed: StrPath | None
) -> tuple[Numbering | None, tuple[Note, ...]]:
    """What the numbers mean when no option says, or `None` if nothing tells; and a note on any guess."""
    numbers = set(numbers_of(detections) or ())
    is_yolo = detections.numbering == "yolo"
    if not detections.is_results and numbers & set(truth.classes):  # they are names
        return {}, ()
    if listed is not None:
        from_0, from_1 = ({str(n): name for n, name in read_class_list(listed, first).items()} for first in (0, 1))
        named = from_0 if is_yolo or "0" in numbers else from_1
        is_guess = not is_yolo and from_0 != from_1 and numbers <= from_0.keys() & from_1.keys()
        return named, _guess(named) * is_guess
    if is_yolo:
        named = dict(zip(map(str, class_numbers(truth)), truth.classes, strict=True))
        return named, () if truth.class_ids or len(named) < 2 else _guess(named)
    if truth.numbering == "coco" and truth.class_ids:
        return numbering(truth, None), ()
    if numbers & set(truth.classes) or not all(map(str.isdecimal, numbers)):
        return {}, ()
    as_written = dict(zip(map(str, category_ids(truth)), truth.classes, strict=True))
    if truth.axes == 2 and numbers <= as_written.keys():
        return as_written, _guess(as_written)
    own = numbering(truth, None)
    return own if truth.class_ids and numbers <= own.keys() else None, ()


def _guess(named: Numbering) -> tuple[Note, ...]:
    number, name = next(iter(named.items()))
    return (Note(f"class {number} is taken to be {name!r}, and so on; --first-class or --classes says otherwise"),)


def class_names(detections: Dataset, truth: Dataset, named: Numbering | None = None) -> list[str]:
    """The name of each class of `detections`, spelt as the truth spells it."""
    names = list(detections.classes)
    if named and (numbers := numbers_of(detections)):
        unknown = {number: f"number {number}" for number in numbers if number in truth.classes and number.isdecimal()}
        names = [named.get(number) or unknown.get(number, number) for number in numbers]
    uses = Counter(map(folded, truth.classes))
    spelling = {folded(name): name for name in truth.classes if uses[folded(name)] == 1}
    return [spelling.get(folded(name), name) for name in names]
