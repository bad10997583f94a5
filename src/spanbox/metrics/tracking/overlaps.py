"""Which true and tracked boxes overlap in each frame, and the best matching among them."""

from dataclasses import dataclass, replace

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask, distinct, grouped
from spanbox.core.assignment import full_assignment
from spanbox.core.frames import FRAME_LIMIT
from spanbox.core.iou import overlapping_pairs
from spanbox.core.jit import kernel
from spanbox.core.regions import Regions

EPSILON = float(np.finfo(float).eps)  # by which the reference lets an IoU fall short
MATCH_IOU = 0.5


@dataclass(frozen=True)
class Side:
    """The boxes of the truth or of the tracker, by frame and then as in their file."""

    rows: Ints  # in the given regions
    frame: Ints
    starts: Ints  # of each frame
    identity: Ints  # each box's track, numbered from 0
    lengths: Ints  # each identity's boxes


@dataclass(frozen=True)
class Overlaps:
    """The pairs of a true and a tracked box of one video, by frame. Each class has frames of its own."""

    truths: Side
    tracks: Side
    truth: Ints
    track: Ints
    iou: Floats
    starts: Ints  # of each frame's pairs
    link: Ints  # each pair's two identities, numbered from 0
    link_truth: Ints  # each link's identities
    link_track: Ints

    @classmethod
    def of(cls, truths: Regions, tracks: Regions, *, by_class: bool = True) -> Overlaps:
        keys = [side.label * by_class * FRAME_LIMIT + np.asarray(side.frame) for side in (truths, tracks)]
        frames = distinct(np.concatenate(keys))
        sides, boxes = [], []
        for regions, key in zip((truths, tracks), keys, strict=True):
            frame = np.searchsorted(frames, key)
            rows, starts = grouped(frame, len(frames))
            track = np.unique(np.asarray(regions.track), return_inverse=True)[1]
            _, identity, lengths = np.unique(
                (regions.label * len(regions) + track)[rows], return_inverse=True, return_counts=True
            )
            sides.append(Side(rows, np.asarray(regions.frame)[rows], starts, identity, lengths))
            boxes.append(Regions(frame[rows], regions.label[rows], regions.low[rows], regions.high[rows]))
        pairs = overlapping_pairs(*boxes)
        width = max(len(sides[1].lengths), 1)
        both = sides[0].identity[pairs.query] * width + sides[1].identity[pairs.target]
        links, link = np.unique(both, return_inverse=True)
        starts = np.searchsorted(pairs.query, sides[0].starts)
        return cls(sides[0], sides[1], pairs.query, pairs.target, pairs.iou, starts, link, *np.divmod(links, width))

    @property
    def iou_if_enough(self) -> Floats:
        return np.where(self.iou >= MATCH_IOU - EPSILON, self.iou, 0)

    def matched(self, gain: Floats, *, loyalty: float = 0) -> tuple[Mask, Mask]:
        """The pairs of each frame's best matching, and which of them had their truth matched in the frame before.

        A pair whose link was matched in that frame gains `loyalty` more. Frames that lack either side are passed over.
        """
        frames = self.starts, self.truths.starts, self.tracks.starts
        return _match_frames(*frames, self.truth, self.track, gain, self.link, self.link_truth, float(loyalty))


def without_excused(truths: Regions, tracks: Regions, excuses: Mask) -> Regions:
    """The tracked boxes, less those whose best match among all the truth is one of the `excuses`."""
    if not excuses.any():
        return tracks
    overlaps = Overlaps.of(replace(truths, track=truths.item), tracks, by_class=False)
    matched, _ = overlaps.matched(overlaps.iou_if_enough)
    excused = matched & excuses[overlaps.truths.rows[overlaps.truth]]
    return tracks[np.delete(np.arange(len(tracks)), overlaps.tracks.rows[overlaps.track[excused]])]


@kernel
def _match_frames(
    starts: Ints,
    truth_starts: Ints,
    track_starts: Ints,
    truth: Ints,
    track: Ints,
    gain: Floats,
    link: Ints,
    link_truth: Ints,
    loyalty: float,
) -> tuple[Mask, Mask]:
    matched, goes_on = np.zeros(len(gain), np.bool_), np.zeros(len(gain), np.bool_)
    link_matched_at, truth_matched_at = np.full(len(link_truth), -1), np.full(truth_starts[-1], -1)
    step = 0
    for frame in range(len(starts) - 1):
        truths, tracks = truth_starts[frame + 1] - truth_starts[frame], track_starts[frame + 1] - track_starts[frame]
        if not (truths and tracks):
            continue
        step += 1
        table = np.zeros((min(truths, tracks), max(truths, tracks)))
        pair_at = np.full(table.shape, -1)
        for pair in range(starts[frame], starts[frame + 1]):
            if gain[pair] > 0:
                row, column = truth[pair] - truth_starts[frame], track[pair] - track_starts[frame]
                cell = (row, column) if truths <= tracks else (column, row)
                table[cell] = loyalty * (link_matched_at[link[pair]] == step - 1) + gain[pair]
                pair_at[cell] = pair
        partner = full_assignment(table)
        for row in range(len(partner)):
            best = pair_at[row, partner[row]]
            if best >= 0:
                identity = link_truth[link[best]]
                matched[best], goes_on[best] = True, truth_matched_at[identity] == step - 1
                link_matched_at[link[best]] = truth_matched_at[identity] = step
    return matched, goes_on
