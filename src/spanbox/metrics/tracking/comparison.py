"""Is one tracker really better than another? A paired bootstrap over videos, or over stretches of a few."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, require
from spanbox.metrics.comparison import FEWEST_ITEMS, Challenger, Comparison, Difference
from spanbox.metrics.tracking.counts import Counts
from spanbox.metrics.tracking.scores import overlaps_by_video, track_scores

_MEASURES = {"hota": "HOTA", "deta": "DetA", "assa": "AssA", "mota": "MOTA", "idf1": "IDF1"}
_STRETCH = 10  # seconds; longer than most objects stay, so that stretches depend little on each other
_USUAL_FPS = 30
_AT_ONCE = 200  # resamples


@dataclass(frozen=True)
class TrackDifference(Difference):
    @property
    def name(self) -> str:
        return _MEASURES[self.measure]


def compare_trackers(
    truth: Dataset, trackers: dict[str, Dataset], confidence: float, resamples: int, seed: int
) -> Comparison:
    require(100 <= resamples <= 1_000_000 and seed >= 0, "give from 100 to 1,000,000 resamples, and a seed from 0")
    items, notes = truth.items, list[Note]()
    frames = np.ones(len(items), np.int64)
    np.maximum.at(frames, truth.regions.item, truth.frame + 1)
    stretches, noun = np.ones(len(items), np.int64), "videos"
    if len(items) < FEWEST_ITEMS:
        seconds = frames / np.where(items.fps > 0, items.fps, _USUAL_FPS)
        stretches, noun = np.rint(seconds / _STRETCH).clip(1).astype(np.int64), f"stretches of about {_STRETCH} s"
        notes.append(Note(f"the videos are few, so {noun} are resampled; the verdict is only about these scenes"))
    borders = [np.linspace(0, length, count + 1)[1:-1] for length, count in zip(frames, stretches, strict=True)]
    units = int(stretches.sum())

    scores: dict[str, Any] = {}
    samples = []
    for name, tracks in trackers.items():
        videos = overlaps_by_video(truth, tracks)
        scores[name] = track_scores(videos, truth, (*truth.notes, *tracks.notes))
        counts, random = Counts.of(videos, borders), np.random.default_rng(seed)  # the same draws, which pairs them
        sizes = np.diff([*range(0, resamples, _AT_ONCE), resamples])
        parts = (counts.summed(random.multinomial(units, np.full(units, 1 / units), size)).scores() for size in sizes)
        samples.append(np.hstack([[part[measure] for measure in _MEASURES] for part in parts]))

    baseline, *others = trackers
    tail = (1 - confidence) / 2 / len(others)  # the risk is shared among the challengers
    challengers = []
    for name, own in zip(others, samples[1:], strict=True):
        differences = []
        for measure, gaps in zip(_MEASURES, own - samples[0], strict=True):
            before, after = getattr(scores[baseline], measure), getattr(scores[name], measure)
            low, high = np.quantile(gaps, [tail, 1 - tail]).tolist()
            differences.append(TrackDifference(measure, None, None, before, after, after - before, low, high))
        hota = differences[0]
        figures = f"HOTA {hota.difference:+.4f} ({hota.low:+.4f} to {hota.high:+.4f})"
        challengers.append(Challenger.judged(name, baseline, tuple(differences), figures, units, noun))
    notes += [note for result in scores.values() for note in result.notes]
    return Comparison("mot", confidence, resamples, scores, tuple(challengers), tuple(dict.fromkeys(notes)))
