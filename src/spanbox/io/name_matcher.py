"""The one way in which names find each other: labels their pictures, detections their truth, lengths their videos.

The most specific thing that both sides have decides: shared folders first, then the file name as it is spelt, and
last its stem in any letter case. A tie is an error, and so nothing is ever picked at random.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import product

import numpy as np

from spanbox.core.arrays import Ints, Mask, factorize
from spanbox.core.errors import SpanboxError, StrPath, some
from spanbox.io.names import folded, loose_stem, without_suffix

_SPELLINGS: tuple[Callable[[str], str], ...] = (str, folded, without_suffix, lambda name: folded(without_suffix(name)))


def match_names(
    asked: Sequence[str], offered: Sequence[str], source: StrPath | None, preferred: Mask | None = None
) -> Ints:
    """The position of each name among those `offered`, or -1. Two different names never get the same one.

    Of equally good ones, the `preferred` wins: those of the chosen split. `source` is the file to blame.
    """
    codes, names = factorize(list(asked))
    row_of = {name: row for row, name in enumerate(offered)}
    are_numbers = "".join([*names, *offered]).replace("-", "").isdecimal()  # which have only one spelling
    if len(row_of) == len(offered) and (are_numbers or all(name in row_of for name in names)):
        return np.array([row_of.get(name, -1) for name in names], np.int64)[codes]

    asked_paths, offered_paths = list(map(_parts, names)), list(map(_parts, offered))
    askers, offers = _by_stem(asked_paths), _by_stem(offered_paths)
    folders = {path[-2] for path in offered_paths if len(path) > 1}
    rows = np.full(len(names), -1)
    for key, own in askers.items():
        theirs = offers.get(key, [])
        if len(own) == len(theirs) == 1:
            rows[own[0]] = theirs[0]
        elif theirs:
            rivals = {at: asked_paths[at] for at in own}, {row: offered_paths[row] for row in theirs}
            for at, row in _closest(*rivals, source, preferred):
                rows[at] = row
    for at, row in enumerate(rows.tolist()):
        # `day/1` is not `night/1.png` where there is a folder `day` too.
        mine, other = asked_paths[at], offered_paths[row] if row >= 0 else []
        if len(mine) > 1 and len(other) > 1 and mine[-2] != other[-2] and mine[-2] in folders:
            rows[at] = -1
    return rows[codes]


def _parts(name: str) -> list[str]:
    """The folders, in one letter case, and the file name."""
    folder, _, file = name.replace("\\", "/").rstrip("/").rpartition("/")
    return [*_folders(folder), file]


@lru_cache(4096)
def _folders(path: str) -> list[str]:
    return [part for part in folded(path).split("/") if part not in ("", ".")]


def _by_stem(paths: list[list[str]]) -> dict[str, list[int]]:
    rows = defaultdict(list)
    for row, path in enumerate(paths):
        rows[loose_stem(path[-1])].append(row)
    return rows


def _closest(
    asked: dict[int, list[str]], offered: dict[int, list[str]], source: StrPath | None, preferred: Mask | None
) -> Iterator[tuple[int, int]]:
    """Pair paths of one stem, from the most shared folders to none."""
    deepest = min(max(map(len, asked.values())), max(map(len, offered.values())))
    for depth, only_preferred, spelling in product(range(deepest, 0, -1), (True, False), (*_SPELLINGS, loose_stem)):
        if only_preferred and preferred is None:
            continue
        sides: dict[tuple[str, ...], tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for side, paths in enumerate((asked, offered)):
            for row, path in paths.items():
                if len(path) >= depth and not (
                    side and only_preferred and preferred is not None and not preferred[row]
                ):
                    sides[*path[-depth:-1], spelling(path[-1])][side].append(row)
        for own, theirs in sides.values():
            if not (own and theirs):
                continue
            # `a.jpg` is the whole of one name, and only the end of `old/a.jpg`.
            own = [at for at in own if len(asked[at]) == depth] or own
            whole = [row for row in theirs if len(offered[row]) == depth == len(asked[own[0]])]
            theirs = whole or theirs
            if len(own) > 1 or len(theirs) > 1:
                names = ["/".join(asked[at]) for at in own], ["/".join(offered[row]) for row in theirs]
                cause = f"{some(names[0])} could be {some(names[1])}; only their folders can tell which"
                raise NameTie(cause, source)
            del asked[own[0]], offered[theirs[0]]
            yield own[0], theirs[0]
        if not (asked and offered):
            return


class NameTie(SpanboxError):
    """Several names fit equally well."""
