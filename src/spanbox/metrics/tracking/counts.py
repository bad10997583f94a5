"""The sums from which all tracking scores follow. They add up over videos."""

from dataclasses import astuple, dataclass

import numpy as np

from spanbox.core.arrays import Array, Floats, grouped
from spanbox.core.assignment import best_pairs
from spanbox.metrics.tracking.overlaps import EPSILON, MATCH_IOU, Overlaps

ALPHAS = np.arange(0.05, 0.99, 0.05)  # HOTA's IoUs, with the reference's rounding
_LOYALTY = 1000  # keeping a match comes before any IoU


@dataclass(frozen=True)
class Counts:
    """Each field has a first axis of videos or stretches."""

    boxes: Floats  # true, tracked
    hota: Floats  # (5, alphas): matches, and their sums of AssA, AssRe, AssPr and IoU
    clear: Floats  # matches, switches, sum of IoU, fragmentations, and objects mostly tracked, partly, mostly lost
    identity: Floats  # matches

    @classmethod
    def of(cls, videos: list[Overlaps], borders: list[Floats] | None = None) -> Counts:
        """A row for each video, or for each of its stretches between the frames at its `borders`."""
        stretches = list(map(_Stretches, videos, borders or [np.empty(0)] * len(videos), strict=False))
        sums = (list(map(count, videos, stretches, strict=False)) for count in (_boxes, _hota, _clear, _identity))
        return cls(*(np.concatenate(values, dtype=np.float64) for values in sums))

    def summed(self, weights: Array) -> Counts:
        """A row for each row of `weights`, which has a number for each of its own rows."""
        return Counts(*(np.tensordot(weights, values, 1) for values in astuple(self)))

    def scores(self) -> dict[str, Floats]:
        truths, tracks = self.boxes.T
        matches, switches, iou, fragmentations, mostly_tracked, partly_tracked, mostly_lost = self.clear.T
        by_alpha = self._by_alpha()
        return {name: values.mean(1) for name, values in by_alpha.items()} | {
            "hota_by_alpha": by_alpha["hota"],
            "mota": _share(2 * matches - tracks - switches, truths),
            "motp": _share(iou, matches),
            "idf1": _share(self.identity, (truths + tracks) / 2),
            "idr": _share(self.identity, truths),
            "idp": _share(self.identity, tracks),
            "id_switches": switches,
            "true_positives": matches,
            "false_positives": tracks - matches,
            "false_negatives": truths - matches,
            "fragmentations": fragmentations,
            "mostly_tracked": mostly_tracked,
            "partly_tracked": partly_tracked,
            "mostly_lost": mostly_lost,
        }

    def _by_alpha(self) -> dict[str, Floats]:
        truths, tracks = self.boxes.T[..., None]
        matches, association, recall, precision, iou = self.hota.swapaxes(0, 1)
        deta, assa = _share(matches, truths + tracks - matches), _share(association, matches)
        return {
            "hota": np.sqrt(deta * assa),
            "deta": deta,
            "assa": assa,
            "detre": _share(matches, truths),
            "detpr": _share(matches, tracks),
            "assre": _share(recall, matches),
            "asspr": _share(precision, matches),
            "loca": np.where(matches > 0, _share(iou, matches), 1),
        }


def _share(part: Floats, whole: Floats) -> Floats:
    return part / np.maximum(whole, 1)


class _Stretches:
    """Sums over the stretches of one video."""

    def __init__(self, overlaps: Overlaps, borders: Floats) -> None:
        self.count = len(borders) + 1
        self.of_truths = np.searchsorted(borders, overlaps.truths.frame, "right")
        self.of_tracks = np.searchsorted(borders, overlaps.tracks.frame, "right")
        self.of_pairs = self.of_truths[overlaps.truth]

    def sums(self, pairs: Array, *values: Array) -> list[Array]:
        """How many of the `pairs` lie in each, and the sum of each of their `values`."""
        stretch = self.of_pairs[pairs]
        return [np.bincount(stretch, own, self.count) for own in (None, *values)]


def _boxes(overlaps: Overlaps, stretches: _Stretches) -> Floats:
    return np.transpose([np.bincount(own, None, stretches.count) for own in (stretches.of_truths, stretches.of_tracks)])


def _hota(overlaps: Overlaps, stretches: _Stretches) -> Floats:
    """Boxes are matched once, by their IoU times how well their whole tracks agree."""
    truth, track, iou, link = overlaps.truth, overlaps.track, overlaps.iou, overlaps.link
    true_length = overlaps.truths.lengths[overlaps.link_truth]
    tracked_length = overlaps.tracks.lengths[overlaps.link_track]
    rivalry = np.bincount(track, iou)[track] + np.bincount(truth, iou)[truth] - iou
    shared = np.bincount(link, iou / rivalry)
    agreement = shared / (true_length + tracked_length - shared)
    pairs = np.flatnonzero(overlaps.matched(agreement[link] * iou)[0])

    sums = []
    for alpha in ALPHAS:
        pairs = pairs[iou[pairs] >= alpha - EPSILON]
        links = link[pairs]
        matches = np.bincount(links, minlength=len(shared))
        wholes = true_length + tracked_length - matches, true_length, tracked_length
        sums.append(stretches.sums(pairs, *((matches / whole)[links] for whole in wholes), iou[pairs]))
    return np.transpose(sums)


def _clear(overlaps: Overlaps, stretches: _Stretches) -> Floats:
    matched, goes_on = overlaps.matched(overlaps.iou_if_enough, loyalty=_LOYALTY)
    lengths = overlaps.truths.lengths
    order, starts = grouped(overlaps.link_truth[overlaps.link[matched]], len(lengths))
    pairs = np.flatnonzero(matched)[order]
    link = overlaps.link[pairs]
    found_before = np.diff(overlaps.link_truth[link], prepend=-1) == 0
    switches, fragments = found_before & (np.diff(link, prepend=-1) != 0), found_before & ~goes_on[pairs]
    share = np.diff(starts) / lengths
    objects = np.zeros((3, stretches.count))
    objects[:, 0] = np.sum([share > 0.8, (share >= 0.2) & (share <= 0.8), share < 0.2], 1)
    return np.transpose([*stretches.sums(pairs, switches, overlaps.iou[pairs], fragments), *objects])


def _identity(overlaps: Overlaps, stretches: _Stretches) -> Floats:
    """The most boxes that match when each object is given one track for good."""
    enough = overlaps.iou >= MATCH_IOU
    links, shared = np.unique(overlaps.link[enough], return_counts=True)
    chosen = links[best_pairs(overlaps.link_truth[links], overlaps.link_track[links], shared.astype(np.float64))]
    return stretches.sums(enough & np.isin(overlaps.link, chosen))[0]
