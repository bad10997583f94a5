"""The links that pixels show: near-identical pictures, crops, lighter copies, and frames of one video."""

from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from spanbox.core.arrays import Ints, Mask, Pixels, ranks_in_groups
from spanbox.data.links import connected_groups, group_sizes
from spanbox.data.sequences import EXPORTED_COPY, SHORTEST_SEQUENCE, numbered_pairs
from spanbox.io.names import base_name, unique_stems, without_suffix
from spanbox.media.perceptual_hash import near_copies, shrunk
from spanbox.media.registration import Fits
from spanbox.media.similarity_search import detail_index, expected_fits, moved_matches, still_matches
from spanbox.runtime.progress import Progress
from spanbox.runtime.workers import together

_NEXT_FRAME = 0.26  # the agreement that suffices for two pictures whose names follow each other
_SHORTEST_PAN = 4  # fewer pictures from a camera that moved are photos of one thing
_ROUNDS = 4  # in each, the groups of a fixed camera's frames join their nearest


class Pictures(NamedTuple):
    names: list[str]
    digests: list[str]
    thumbnails: Pixels
    size: Ints  # a number for each width and height, which all frames of a video share


class Lookalikes(NamedTuple):
    """As in `Duplicates`, with links that may repeat."""

    similar: Ints
    alike: Ints
    close: Ints
    video: Ints


def lookalikes(pictures: Pictures, progress: Progress) -> Lookalikes:
    count = len(pictures.names)
    # The searches are approximate. In the order of the digests, they find the same however the files are listed.
    rows = np.unique(pictures.digests, return_index=True)[1]
    thumbnails, size = pictures.thumbnails[rows], pictures.size[rows]
    # The searches share out their own work. BLAS's threads would only wait for each other, at length on a busy machine.
    with threadpool_limits(1, "blas"):
        (matches, is_best), similar = together(
            lambda: _matches(thumbnails, size, progress),
            lambda: rows[near_copies(np.array(list(map(shrunk, thumbnails))))],
        )
        successive, no_gap, video = _successive(pictures, progress)
    matches = rows[matches]

    # In a long sequence, far frames look alike too. Its names tell which are neighbours, or else the best matches do.
    is_short = group_sizes(connected_groups(count, similar, matches, successive)) < SHORTEST_SEQUENCE
    first, second = video[similar.T]
    close = (
        successive[no_gap | is_short[successive[:, 0]]],
        similar[(first < 0) | (first != second)],
        matches[is_short[matches[:, 0]] | (is_best & (video[matches] < 0).any(1))],
    )
    return Lookalikes(similar, np.concatenate([matches, successive]), np.concatenate(close), video)


def _matches(thumbnails: Pixels, size: Ints, progress: Progress) -> tuple[Ints, Mask]:
    """Links by content alone, and which of them is a picture's best match or a copy."""
    index, group, rows = detail_index(thumbnails), np.arange(len(size)), np.arange(len(size))
    rounds: list[Ints] = []
    while len(rows) and len(rounds) < _ROUNDS:
        pairs, fits = still_matches(thumbnails, index, rows, group, progress)
        rounds.append(pairs[_are_frames(pairs, fits.same_scene, fits, size)])
        group = connected_groups(len(size), *rounds)
        rows = np.flatnonzero(np.isin(group, group[rounds[-1]]))

    pairs, fits = moved_matches(thumbnails, group, progress)
    order = np.argsort(-fits.agreement, kind="stable")
    pairs, fits = pairs[order], fits[order]
    linked = fits.same_photo | _are_frames(pairs, fits.same_scene, fits, size, *rounds)
    links = np.concatenate([*rounds, pairs[linked]])
    is_copy = np.concatenate([np.zeros(len(links) - linked.sum(), bool), fits.same_photo[linked]])
    return links, is_copy | (ranks_in_groups(links[:, 0], len(size)) == 0)


def _are_frames(pairs: Ints, agree: Mask, fits: Fits, size: Ints, *known: Ints) -> Mask:
    """Of the pairs that `agree`, those of one size whose camera stood still, or that belong to a longer chain."""
    agree = agree & (size[pairs[:, 0]] == size[pairs[:, 1]])
    if not (agree & ~fits.still).any():
        return np.asarray(agree)
    chain = group_sizes(connected_groups(len(size), pairs[agree], *known))
    return np.asarray(agree & (fits.still | (chain[pairs[:, 0]] >= _SHORTEST_PAN)))


def _successive(pictures: Pictures, progress: Progress) -> tuple[Ints, Mask, Ints]:
    """Pictures that follow each other in name and in content, whether without a gap, and each picture's video."""
    names, _, thumbnails, size = pictures
    # Videos go by the names that a written data set has, so that `check` finds those that `split` found.
    in_series, no_gap = numbered_pairs([EXPORTED_COPY.sub(r"\1", name) for name in unique_stems(names)], thumbnails)
    pairs, paths = in_series, [EXPORTED_COPY.sub(r"\1", without_suffix(name)) for name in names]
    if len({path.removesuffix(base_name(path)) for path in paths}) > 1:  # each folder may hold a video
        in_folders, no_gap_in_folders = numbered_pairs(paths, thumbnails)
        pairs, no_gap = np.concatenate([pairs, in_folders]), np.concatenate([no_gap, no_gap_in_folders])
    once, position = np.unique(pairs, axis=0, return_inverse=True)
    fits = expected_fits(thumbnails, once, progress)
    agree = _are_frames(once, fits.agreement >= _NEXT_FRAME, fits, size)[position.ravel()]

    video = np.full(len(names), -1)
    in_long_run = group_sizes(connected_groups(len(names), in_series[agree[: len(in_series)]])) >= SHORTEST_SEQUENCE
    if in_long_run.any():
        video[in_long_run] = connected_groups(len(names), in_series)[in_long_run]
    return pairs[agree], no_gap[agree], video
