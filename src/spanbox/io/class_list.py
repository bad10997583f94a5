"""A text file of class names, one a line, each with or without a number in front."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from spanbox.core.arrays import Ints, factorize
from spanbox.core.errors import SpanboxError, StrPath, some
from spanbox.io.files import read_lines

_CONTROL = re.compile(r"[\x00-\x1f\x7f\ufffe\uffff]")


def read_class_list(path: StrPath, first_id: int = 1, used: Collection[int] = ()) -> dict[int, str]:
    """Names by number. Lines without numbers count from `first_id`.

    `50 cent` is a name, and not class 50, where only that reading has all the numbers that the labels have `used`.
    """
    lines = [class_name(text) for _, text in read_lines(path)]
    numbered = [match for line in lines if (match := re.fullmatch(r"(\d{1,9})[\s,;:]+(\S.*)", line))]
    classes, plain = {int(match[1]): match[2] for match in numbered}, dict(enumerate(lines, first_id))
    if len(set(classes.values())) < len(lines) or (not set(used) <= classes.keys() and set(used) <= plain.keys()):
        classes = plain
    require_distinct(list(classes.values()), path)
    return classes


def require_distinct(names: Sequence[str], path: StrPath) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise SpanboxError(f"classes are listed twice: {some(repeated)}", path)


def class_list_text(names: Sequence[str]) -> bytes:
    return "".join(f"{name}\n" for name in names).encode()


def class_name(text: str) -> str:
    """On one line, as files of class names need it, and with accents in one form."""
    return unicodedata.normalize("NFC", " ".join(_CONTROL.sub(" ", text).split()))


def numbered_classes(names: list[str], declared: Sequence[str] | None = None) -> tuple[Ints, tuple[str, ...]]:
    """Each name's index among the declared classes (-1 if it is not), or else among the sorted names."""
    codes, distinct = factorize(names)
    distinct = list(map(class_name, distinct))
    classes = tuple(sorted(set(distinct)) if declared is None else declared)
    position = {name: label for label, name in enumerate(classes)}
    return np.array([position.get(name, -1) for name in distinct], np.int64)[codes], classes
