"""Score one tracker, or compare several: what `evaluate` and `compare` do with the protocol `mot`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from spanbox.core.arrays import Mask, distinct
from spanbox.core.dataset import Dataset
from spanbox.core.errors import SpanboxError, require, skip_or_refuse, some, tally
from spanbox.data.alignment import aligned, in_one_split
from spanbox.data.frame_alignment import in_searched_frames
from spanbox.data.item_matching import match_items
from spanbox.formats.loader import Data, read_dataset, read_detections
from spanbox.formats.options import PredOptions, ReadOptions, for_detections
from spanbox.metrics.comparison import Comparison
from spanbox.metrics.options import ScoreOptions
from spanbox.metrics.tracking.comparison import compare_trackers
from spanbox.metrics.tracking.scores import TrackScores, overlaps_by_video, track_scores

TARGET = "the protocol mot"


def evaluate_tracks(
    truth: Data, found: Data, scoring: ScoreOptions, pred: PredOptions, reading: ReadOptions
) -> TrackScores:
    scoring.require_only(["protocol"], TARGET)
    labels, (tracks,) = _aligned(truth, [found], pred, reading)
    return track_scores(overlaps_by_video(labels, tracks), labels, (*labels.notes, *tracks.notes))


def compare_tracks(
    truth: Data,
    found: Mapping[str, Data],
    scoring: ScoreOptions,
    pred: PredOptions,
    reading: ReadOptions,
    resamples: int,
    seed: int,
) -> Comparison:
    scoring.require_only(["protocol", "confidence"], TARGET)
    require(len(found) >= 2, "a comparison needs at least two trackers")
    labels, trackers = _aligned(truth, list(found.values()), pred, reading)
    named = dict(zip(found, trackers, strict=True))
    return compare_trackers(labels, named, scoring.confidence or 0.95, resamples, seed)


def _aligned(
    truth: Data, sources: Sequence[Data], pred: PredOptions, reading: ReadOptions
) -> tuple[Dataset, list[Dataset]]:
    """The truth and each tracker's boxes, in the wanted split and the frames that were searched."""
    labels = read_dataset(truth, reading, details=False, for_scoring=True, in_frames=True)
    if not labels.in_frames:
        raise SpanboxError(f"holds no tracks in videos, which {TARGET} scores", labels.source)
    options = for_detections(reading)
    given = [own if isinstance(own, Dataset) else read_detections(own, options, pred, labels) for own in sources]
    trackers = [aligned(own, labels, pred, options) for own in given]
    keep = np.ones(len(labels.items), bool)
    for own in given:
        lacking = _without_file(labels, own, pred.subset)
        what = "videos of the truth that have no file of tracks, not even an empty one"
        labels = labels.noting(skip_or_refuse(what, labels.items.id[lacking].tolist(), own.source, reading.skip_bad))
        keep &= ~lacking
    labels, trackers = labels.keep_items(keep), [tracks.keep_items(keep) for tracks in trackers]
    truths = [in_one_split(labels, tracks, pred.subset)[0] for tracks in trackers]
    same_split = all(own.splits == truths[0].splits for own in truths)
    require(same_split, "the trackers ran on different splits; choose one with --subset")
    trackers = [_with_known_classes(in_one_split(labels, tracks, pred.subset)[1], labels) for tracks in trackers]
    return in_searched_frames(truths[0], trackers), trackers


def _without_file(truth: Dataset, tracks: Dataset, subset: str | None) -> Mask:
    """The videos of the scored splits that MOTChallenge's files leave out. A tracker that stopped leaves such."""
    if tracks.format != "mot" or len(truth.items) == 1:
        return np.zeros(len(truth.items), bool)
    named = np.isin(np.arange(len(truth.items)), match_items(tracks, truth))
    scored = truth.in_split(subset) if subset else np.isin(truth.items.split, truth.items.split[named])
    return scored & ~named


def _with_known_classes(tracks: Dataset, truth: Dataset) -> Dataset:
    """Like detections, tracks of a class that the truth does not list are neither true nor false."""
    known = tracks.regions.label < len(truth.classes)
    others = [tracks.classes[label] for label in distinct(tracks.regions.label[~known])]
    if others and not known.any():
        cause = f"no class name is in common: the tracks have {some(others)}, and the truth has {some(truth.classes)}"
        raise SpanboxError(cause, tracks.source)
    return replace(tracks, regions=tracks.regions[known]).noting(tally("classes not in the truth, left out", others))
