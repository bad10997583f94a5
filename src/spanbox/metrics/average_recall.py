"""Average recall of proposals against their average number, as ActivityNet defines it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from spanbox.core.arrays import by_falling_score, ranks_in_groups
from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, SpanboxError
from spanbox.core.iou import overlapping_pairs
from spanbox.core.results import Result, markdown_table, rounded
from spanbox.metrics.protocols import PROTOCOLS

_MOST = 100


@dataclass(frozen=True)
class Recall(Result):
    """`ar[n - 1]` is the average recall with n proposals a video on average. `auc` is in percent."""

    auc: float
    ar: tuple[float, ...]
    ar_of_all: float  # with every proposal kept
    notes: tuple[Note, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return {"auc": self.auc, "an": list(range(1, _MOST + 1)), "ar": list(self.ar), "ar_of_all": self.ar_of_all}

    def records(self) -> list[dict[str, Any]]:
        return [{"an": number, "ar": recall} for number, recall in enumerate(self.ar, 1)]

    def __str__(self) -> str:
        shown = (1, 5, 10, 50, 100)
        row = [f"{self.auc:.3f}", *(rounded(self.ar[number - 1]) for number in shown), rounded(self.ar_of_all)]
        table = markdown_table(["AUC", *(f"AR@{number}" for number in shown), "AR of all"], [row])
        return f"Average recall at IoU 0.5 to 0.95\n{table}"


def average_recall(truth: Dataset, proposals: Dataset) -> Recall:
    """Classes are ignored. Proposals rank by score, or by row where they have none."""
    truths = truth.regions[~truth.regions.ignored]
    regions = proposals.regions
    if not len(truths):
        raise SpanboxError("has no truth to find", truth.source)
    ranked = np.arange(len(regions)) if regions.score is None else by_falling_score(regions.score)
    rank = np.empty(len(regions), np.int64)
    rank[ranked] = ranks_in_groups(regions.item[ranked], len(truth.items))
    ious = PROTOCOLS["activitynet"].ious
    pairs = overlapping_pairs(regions, truths, floor=ious[0])
    first = np.full((len(ious), len(truths)), len(regions))  # the best rank that finds each truth
    for row, iou in zip(first, ious, strict=True):
        np.minimum.at(row, pairs.target[pairs.iou >= iou], rank[pairs.query[pairs.iou >= iou]])
    offered = proposals.regions_per_item()[truths.item]
    videos = len(np.unique(truths.item))
    shares = np.arange(1, _MOST + 1) * videos / max(len(regions), 1)
    ar = [float((first < np.minimum(offered, np.floor(offered * share))).mean()) for share in shares]
    return Recall(float(np.trapezoid(ar)), tuple(ar), float((first < offered).mean()), truth.notes + proposals.notes)
