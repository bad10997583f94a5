"""A text file of class names, one a line, each with or without a number in front."""

import re
from collections import Counter
from collections.abc import Sequence

from spanbox.core.errors import SpanboxError, StrPath, some
from spanbox.formats.files import read_lines


def read_class_list(path: StrPath, first_id: int = 1) -> dict[int, str]:
    """Names by number. Lines without numbers count from `first_id`."""
    lines = [text for _, text in read_lines(path)]
    numbered = [match for line in lines if (match := re.fullmatch(r"(\d{1,9})[\s,;:]+(\S.*)", line))]
    classes = {int(match[1]): match[2] for match in numbered}
    if len(classes) < len(lines):
        classes = dict(enumerate(lines, first_id))
    require_distinct(list(classes.values()), path)
    return classes


def require_distinct(names: Sequence[str], path: StrPath) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise SpanboxError(f"classes are listed twice: {some(repeated)}", path)


def class_list_text(names: Sequence[str]) -> bytes:
    return "".join(f"{name}\n" for name in names).encode()
