"""Frames of one video: which follow each other, and how to cut a long run of them into stretches."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from spanbox.core.arrays import Ints, Mask, Pixels, batches

SHORTEST_SEQUENCE = 8  # fewer pictures of one scene are taken for copies of one photo
EXPORTED_COPY = re.compile(r"(.+)\.rf\.\w+")  # how Roboflow names each augmented copy
_NUMBER = re.compile(r"(\d{1,18})")
_COUNTERS = 3  # how many of a name's last numbers may count its frames
_GAP_SHARE, _LONGEST_GAP = 0.04, 50  # of a sequence, and in frames


def numbered_pairs(names: Sequence[str], thumbnails: Pixels) -> tuple[Ints, Mask]:
    """Rows of two pictures whose names follow each other in one number, and whether no more than a few lie between.

    Of several numbers, as in `cam2_0017_640`, the one along which the pictures change least counts the frames.
    """
    series: dict[tuple[tuple[str, ...], int], dict[tuple[str, ...], list[tuple[int, int]]]] = defaultdict(dict)
    for row, name in enumerate(names):
        parts = _NUMBER.split(name)
        for at in range(1, len(parts), 2)[-_COUNTERS:]:
            others = (*parts[1:at:2], *parts[at + 2 :: 2])
            series[tuple(parts[::2]), at].setdefault(others, []).append((int(parts[at]), row))

    rivals = defaultdict(list)
    for (text, _), runs in series.items():
        if steps := [_steps(run) for run in runs.values() if len(run) > 1]:
            rivals[text].append(np.concatenate(steps))
    chosen = [min(reversed(steps), key=lambda own: _change(thumbnails, own)) for steps in rivals.values()]
    table = np.concatenate([np.empty((0, 3), np.int64), *chosen])
    return table[:, :2], table[:, 2] > 0


def _steps(run: list[tuple[int, int]]) -> Ints:
    """For each frame but the last: its row, the next one's, and whether the step between them is a usual one."""
    numbers, rows = np.array(sorted(run)).T
    steps = np.diff(numbers)
    return np.column_stack([rows[:-1], rows[1:], steps <= 3 * max(np.sort(steps)[len(steps) // 2], 1)])


def _change(thumbnails: Pixels, pairs: Ints) -> float:
    total = sum(
        np.abs(thumbnails[some[:, 0]].astype(np.int16) - thumbnails[some[:, 1]]).sum() for some in batches(pairs, 1024)
    )
    return float(total / len(pairs))


def by_number(names: Sequence[str]) -> Ints:
    """The order in which `frame9` comes before `frame10`."""
    keys = [_NUMBER.sub(lambda number: number[0].zfill(18), name) for name in names]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), np.int64)


def by_links(count: int, links: Ints) -> Ints:
    """An order in which linked pictures are near each other, for frames whose names tell nothing."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    graph = coo_array((np.ones(len(links)), tuple(links.T)), (count, count))
    return np.asarray(reverse_cuthill_mckee(graph.tocsr()), np.int64)


def stretches(count: int, shares: Sequence[float]) -> Ints:
    """The side of each of `count` frames in a row: a stretch for each share, with -1 for the gaps between them."""
    gap = min(int(np.ceil(_GAP_SHARE * count)), _LONGEST_GAP)
    kept = count - gap * (len(shares) - 1)
    lengths = np.maximum(np.rint(np.multiply(shares, kept)), 1).astype(np.int64)
    lengths[lengths.argmax()] += kept - lengths.sum()
    return np.concatenate([[side] * length + [-1] * gap for side, length in enumerate(lengths)])[:count]
