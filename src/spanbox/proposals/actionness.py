"""Temporal actionness grouping (TAG): runs of likely snippets, joined across short gaps."""

import numpy as np

from spanbox.core.arrays import Array, Floats, Ints, distinct
from spanbox.core.errors import require
from spanbox.core.jit import inlined, kernel
from spanbox.core.nms import nms
from spanbox.core.regions import Regions

THRESHOLDS = (0.01, 0.05, 0.1, 0.15, 0.25, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
TOLERANCES = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1.0)
_SURE = 1e-6


def actionness(scores: Array) -> Floats:
    """Each snippet's probability of an action, from probabilities or logits: one column, or background first."""
    values = np.asarray(scores, np.float64)
    require(
        values.ndim in (1, 2) and values.size and np.isfinite(values).all(),
        "scores must be finite, a row for each snippet",
    )
    values = values.reshape(len(values), -1)
    shares = values.min() >= 0 and values.max() <= 1
    if values.shape[1] == 1:
        return values[:, 0] if shares else (1 + np.tanh(values[:, 0] / 2)) / 2
    if not shares:
        values = np.exp(values - values.max(1, keepdims=True))
        values /= values.sum(1, keepdims=True)
    return 1 - values[:, 0]


def grouped_spans(probability: Floats, sigma: float = 3.0, iou: float = 0.9) -> Regions:
    """One video's proposals in snippets, best first. The time taken grows with the runs, not with their square."""
    reach = int(4 * sigma + 0.5)
    bell = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    smooth = np.convolve(np.pad(probability, reach, "symmetric"), bell / bell.sum(), "valid")
    spans = _candidates(smooth, np.array(THRESHOLDS), np.array(TOLERANCES))
    starts, ends = np.divmod(distinct(spans[:, 0] * (len(smooth) + 1) + spans[:, 1]), len(smooth) + 1)
    sure = probability.clip(_SURE, 1 - _SURE)
    summed = np.concatenate([[0], np.cumsum(np.log(sure / (1 - sure)) / 2)])
    zeros = np.zeros_like(starts)
    proposals = Regions.from_corners(zeros, zeros, np.column_stack([starts, ends]), score=summed[ends] - summed[starts])
    return proposals[nms(proposals, iou)]


@kernel
def _candidates(smooth: Floats, thresholds: Floats, tolerances: Floats) -> Ints:
    """Two spans for each run above each threshold, at each tolerance."""
    edges = np.empty(len(smooth) + 2, np.int64)
    each, room = len(tolerances), 0
    for threshold in thresholds:
        room += _run_edges(smooth, threshold, edges) * each
    spans, filled = np.empty((room, 2), np.int64), 0
    for threshold in thresholds:
        count = _run_edges(smooth, threshold, edges)
        _absorb(edges[:count:2], edges[1:count:2], len(smooth), tolerances, spans[filled:])
        filled += count * each
    return spans


@inlined
def _run_edges(smooth: Floats, threshold: float, edges: Ints) -> int:
    """Fill in each run's start and end, and count them."""
    count, inside = 0, False
    for at in range(len(smooth)):
        if (smooth[at] > threshold) != inside:
            edges[count], inside = at, not inside
            count += 1
    edges[count] = len(smooth)
    return count + inside


@kernel
def _absorb(starts: Ints, ends: Ints, length: int, tolerances: Floats, spans: Ints) -> None:
    """From each run, forwards and backwards, as far as the gaps stay within each tolerance.

    That is the next run with a higher signal, or the previous with a lower one, which a stack finds for all at once.
    """
    runs = len(starts)
    gaps = np.empty(runs)
    stack = np.empty(runs, np.int64)
    signal, count = np.empty(runs), 0
    for run in range(runs):
        gaps[run] = starts[run] + (gaps[run - 1] - ends[run - 1] if run else 0)
    for tolerance in tolerances:
        top = 0
        for run in range(runs - 1, -1, -1):
            signal[run] = gaps[run] - tolerance * starts[run]
            while top and signal[stack[top - 1]] <= signal[run]:
                top -= 1
            spans[count, 0], spans[count, 1] = starts[run], ends[(stack[top - 1] if top else runs) - 1]
            stack[top], top, count = run, top + 1, count + 1
        top = 0
        for run in range(runs):
            signal[run] = gaps[run] + (ends[run] < length) - tolerance * ends[run]
            while top and signal[stack[top - 1]] >= signal[run]:
                top -= 1
            spans[count, 0], spans[count, 1] = starts[stack[top - 1] + 1 if top else 0], ends[run]
            stack[top], top, count = run, top + 1, count + 1
