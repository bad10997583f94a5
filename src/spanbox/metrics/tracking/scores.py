"""Score one tracker against its truth."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from spanbox.core.arrays import Mask, pieces
from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, SpanboxError
from spanbox.core.frames import repeated_in_frame
from spanbox.core.regions import Regions
from spanbox.core.results import Result, markdown_table, rounded
from spanbox.metrics.tracking.counts import Counts
from spanbox.metrics.tracking.overlaps import Overlaps, without_excused

_DISTRACTORS = ("person_on_vehicle", "static_person", "distractor", "reflection")
_SHOWN = {"HOTA": "hota", "DetA": "deta", "AssA": "assa", "LocA": "loca", "MOTA": "mota", "IDF1": "idf1"}
_COUNTED = {"Switches": "id_switches", "False": "false_positives", "Missed": "false_negatives"}


@dataclass(frozen=True)
class SequenceScores:
    hota: float
    deta: float
    assa: float
    detre: float
    detpr: float
    assre: float
    asspr: float
    loca: float
    hota_by_alpha: list[float]  # at the IoUs 0.05, 0.1, ... 0.95
    mota: float
    motp: float
    idf1: float
    idr: float
    idp: float
    id_switches: int
    true_positives: int
    false_positives: int
    false_negatives: int
    fragmentations: int
    mostly_tracked: int
    partly_tracked: int
    mostly_lost: int


@dataclass(frozen=True)
class TrackScores(SequenceScores, Result):
    """The scores of all sequences combined, and those of each."""

    sequences: dict[str, SequenceScores]
    notes: tuple[Note, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return {"protocol": "mot"} | super().to_json()

    def records(self) -> list[dict[str, Any]]:
        return [{"sequence": name} | asdict(scores) for name, scores in self.sequences.items()]

    def __str__(self) -> str:
        rows = [
            [name, *(rounded(getattr(scores, key)) for key in _SHOWN.values())]
            + [getattr(scores, key) for key in _COUNTED.values()]
            for name, scores in (*self.sequences.items(), ("combined", self))
        ]
        return markdown_table(["Sequence", *_SHOWN, *_COUNTED], rows)


def overlaps_by_video(truth: Dataset, tracks: Dataset) -> list[Overlaps]:
    """Both are on the same videos, with the same class numbers."""
    if truth.regions.ignored.all():
        raise SpanboxError("has no box that counts", truth.source)
    distracts = np.isin(truth.classes, _DISTRACTORS)[truth.regions.label]
    if "non_mot_vehicle" in truth.classes:  # MOT20 alone excuses these
        in_mot20 = np.array([str(name).startswith("MOT20") for name in truth.items.id])[truth.regions.item]
        distracts |= in_mot20 & (truth.regions.label == truth.classes.index("non_mot_vehicle"))
    excuses = (distracts & truth.regions.ignored) | truth.regions.is_crowd
    truths = replace(_identified(truth, ~truth.regions.ignored), excused=excuses)
    sides = (pieces(*side.by_item(len(truth.items))) for side in (truths, _identified(tracks, None)))
    videos = zip(*sides, strict=True)
    return [
        Overlaps.of(own[~own.ignored], without_excused(own, found, np.asarray(own.excused))) for own, found in videos
    ]


def _identified(dataset: Dataset, counted: Mask | None) -> Regions:
    """The boxes, once it is sure that each that counts has a track, and is its only one in the frame."""
    own = dataset if counted is None else dataset.keep_regions(counted)
    if untracked := np.count_nonzero(~own.regions.is_tracked):
        cause = f"{untracked:,} boxes have no track id; `spanbox track` links detections into tracks"
        raise SpanboxError(cause, dataset.source)
    if not len(dataset):
        return replace(dataset.regions, track=np.empty(0, np.int64))
    if (repeated := repeated_in_frame(own)).any():
        box = own.regions[int(repeated.argmax())]
        place = f"video {own.items.id[box.item[0]]}, frame {own.frame[repeated][0] + (dataset.format == 'mot')}"
        raise SpanboxError(f"track {np.asarray(box.track)[0]} has two boxes", dataset.source, place)
    return dataset.regions


def track_scores(videos: list[Overlaps], truth: Dataset, notes: tuple[Note, ...]) -> TrackScores:
    counts = Counts.of(videos)

    def rows(own: Counts) -> list[dict[str, Any]]:
        kinds = SequenceScores.__annotations__
        columns = {
            key: (values.astype(int) if kinds[key] is int else values).tolist() for key, values in own.scores().items()
        }
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    each = {str(name): SequenceScores(**row) for name, row in zip(truth.items.id, rows(counts), strict=True)}
    for name in (name for name, row in each.items() if not row.true_positives + row.false_negatives):
        each[name] = replace(each[name], mota=0.0)  # as the reference has it where there is nothing to find
    (combined,) = rows(counts.summed(np.ones((1, len(truth.items)))))
    return TrackScores(**combined, sequences=each, notes=notes)
