"""How many frames a folder of pictures holds."""

import os
import re
from collections import defaultdict

from spanbox.core.errors import SpanboxError, StrPath, some
from spanbox.io.names import IMAGE_SUFFIXES, suffix, without_suffix

_SSN_FRAMES = "img_"
_NUMBER = re.compile(r"\d+")
_FLOW = re.compile(r"(.*[_-])?(flow|[xy])[_-]?#|.*flow.*#.*", re.IGNORECASE)  # flow_x_#, x_#, clip-y-#


def pictures_in(folder: StrPath) -> set[str]:
    """Their names without extensions, so that a frame which was saved in two formats counts once."""
    names = os.listdir(folder)  # noqa: PTH208
    return {without_suffix(name) for name in names if name[0] != "." and suffix(name) in IMAGE_SUFFIXES}


def has_ssn_frames(folder: StrPath) -> bool:
    return any(name.startswith(_SSN_FRAMES) for name in pictures_in(folder))


def count_frames(folder: StrPath) -> int:
    """The length of the folder's series of numbered pictures. Optical flow and a poster beside it are no frames."""
    pictures = pictures_in(folder)
    series = _series({name for name in pictures if name.startswith(_SSN_FRAMES)} or pictures)
    if not series:
        return len(pictures)
    frames = [names for names in series if not _FLOW.fullmatch(_NUMBER.sub("#", names[0]))]
    if len(frames) == 1:
        return len(frames[0])
    if not frames and len(set(map(len, series))) == 1:  # flow alone, with a series for each direction
        return len(series[0])
    listed = some([f"{len(names):,} like {names[0]}" for names in frames or series])
    cause = f"holds several series of pictures ({listed}); keep one in the folder, or give a table of frame counts"
    raise SpanboxError(cause, folder)


def _series(pictures: set[str]) -> list[list[str]]:
    """The numbered names, sorted into those that differ only in their numbers."""
    alike = defaultdict(list)
    for name in sorted(filter(_NUMBER.search, pictures)):
        alike[_NUMBER.sub("#", name)].append(name)
    return [series for names in alike.values() for series in _by_counter(names)]


def _by_counter(names: list[str]) -> list[list[str]]:
    """`cam1_001` and `cam2_001` each start a count of their own, which the minutes of a time of day do not."""
    numbers = [tuple(map(int, _NUMBER.findall(name))) for name in names]
    variety = [len(set(values)) for values in zip(*numbers, strict=True)]
    varying = sorted((place for place, count in enumerate(variety) if count > 1), key=variety.__getitem__)
    if len(varying) != 2:
        return [names]
    source, counter = varying
    parts: dict[int, dict[int, str]] = defaultdict(dict)
    for name, values in zip(names, numbers, strict=True):
        parts[values[source]][values[counter]] = name
    start_alike = len({min(part) for part in parts.values()}) == 1
    return [list(part.values()) for part in parts.values()] if start_alike else [names]
