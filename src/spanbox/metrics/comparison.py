"""Is one detector really better than another? A paired bootstrap over images or videos."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from spanbox.core.arrays import Floats, Ints, factorize
from spanbox.core.dataset import Items
from spanbox.core.errors import Note, require
from spanbox.core.results import Result, markdown_table, rounded
from spanbox.metrics.average_precision import average_precision
from spanbox.metrics.curve import pooled_curves
from spanbox.metrics.evaluation import summarise
from spanbox.metrics.matcher import Matching
from spanbox.metrics.options import ScoreOptions
from spanbox.metrics.scores import Scores
from spanbox.runtime.progress import Progress, silent
from spanbox.runtime.workers import in_threads

_RECALL_IOUS = 5  # with more IoUs than this, recall is compared at the first only
FEWEST_ITEMS = 10  # with fewer, a bootstrap's intervals are far too narrow


@dataclass(frozen=True)
class Difference:
    """One detector's value less the first detector's, with its interval."""

    measure: str  # `map` or `recall`
    iou: float | None  # `None` for the mean over IoUs
    target: float | None  # the precision at which the recall is taken
    baseline: float
    value: float
    difference: float
    low: float
    high: float

    @property
    def name(self) -> str:
        name = "MAP" if self.target is None else f"Rec@{self.target:g}"
        return f"{name}, mean" if self.iou is None else f"{name}, IoU {self.iou:g}"

    def cells(self) -> list[str]:
        interval = f"{self.low:+.4f} to {self.high:+.4f}"
        return [self.name, rounded(self.baseline), rounded(self.value), f"{self.difference:+.4f}", interval]


@dataclass(frozen=True)
class Challenger:
    name: str
    outcome: str  # `better`, `worse` or `unclear`, by the first of the differences
    verdict: str
    differences: tuple[Difference, ...]

    @classmethod
    def judged(
        cls, name: str, baseline: str, differences: tuple[Difference, ...], figures: str, units: int, noun: str
    ) -> Challenger:
        """`units` is how many independent things were resampled, and `noun` what they are."""
        main = differences[0]
        if units < FEWEST_ITEMS:
            return cls(name, "unclear", f"{units} {noun} are too few to tell {name} from {baseline}.", differences)
        if main.low > 0 or main.high < 0:
            outcome = "better" if main.low > 0 else "worse"
            return cls(name, outcome, f"{name} is {outcome} than {baseline}: {figures}.", differences)
        return cls(name, "unclear", f"No clear difference between {name} and {baseline}: {figures}.", differences)


@dataclass(frozen=True)
class Comparison(Result):
    """Each detector's scores, and how the others differ from the first."""

    protocol: str
    confidence: float
    resamples: int
    detectors: dict[str, Scores]
    challengers: tuple[Challenger, ...]
    notes: tuple[Note, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return {
            "protocol": self.protocol,
            "confidence": self.confidence,
            "resamples": self.resamples,
            "detectors": [{"name": name} | scores.to_json() for name, scores in self.detectors.items()],
            "comparisons": [asdict(challenger) for challenger in self.challengers],
        }

    def records(self) -> list[dict[str, Any]]:
        return [{"detector": c.name} | asdict(difference) for c in self.challengers for difference in c.differences]

    def table(self, challenger: Challenger) -> tuple[list[str], list[list[str]]]:
        shown = [difference.cells() for difference in challenger.differences]
        return ["Measure", next(iter(self.detectors)), challenger.name, "Difference", "Interval"], shown

    def __str__(self) -> str:
        parts = [f"{name}\n{scores}" for name, scores in self.detectors.items()]
        heading = f"Paired bootstrap, {self.resamples:,} resamples, confidence {self.confidence:g}, {self.protocol}"
        parts += [f"{heading}\n{markdown_table(*self.table(c))}" for c in self.challengers]
        return "\n\n".join([*parts, "\n".join(challenger.verdict for challenger in self.challengers)])


def resampled(
    matchings: Sequence[Matching], targets: Sequence[float], resamples: int, seed: int, progress: Progress = silent
) -> Floats:
    """MAP and the recall at each target, shaped `(1 + resamples, detectors, ious, 1 + targets)`.

    The first sample is the data itself. Every detector sees the same samples, which is what pairs them.
    """
    unit, units = sampling_units(matchings[0].truth.items)
    wanted = np.array(targets, np.float64)
    # A resample may hold more true positives than the data, so its curve must go on for longer.
    curves = [pooled_curves(m, down_to=min(targets) / (1.2 + 8 / units**0.5)) if targets else [] for m in matchings]
    curves = [own if len(own) <= _RECALL_IOUS else own[:1] for own in curves]
    values = np.full((1 + resamples, len(matchings), len(matchings[0].ious), 1 + len(targets)), np.nan)

    def score(sample: int) -> None:
        drawn = np.random.default_rng([seed, sample]).integers(units, size=units) if sample else np.arange(units)
        weights = np.bincount(drawn, minlength=units)[unit]
        objects = matchings[0].objects_per_class(weights=weights)
        present = np.flatnonzero(objects)
        for detector, matching in enumerate(matchings if len(present) else ()):
            values[sample, detector, :, 0] = average_precision(matching, 0, weights)[0][:, present].mean(1)
            for row, curve in enumerate(curves[detector]):
                values[sample, detector, row, 1:] = curve.best_points(wanted, weights)[1] / objects.sum()

    for _ in in_threads(score, range(1 + resamples), "Resampling", progress, batch=20):
        pass
    return values.compress(~np.isnan(values[:, 0, 0, 0]), 0)


def sampling_units(items: Items) -> tuple[Ints, int]:
    """Copies of one photo are not independent, so they are drawn together."""
    unit, distinct = factorize([group or row for row, group in enumerate(items.group.tolist())])
    return unit, len(distinct)


def compare_matchings(
    matchings: dict[str, Matching], scoring: ScoreOptions, resamples: int, seed: int, progress: Progress
) -> Comparison:
    require(len(matchings) >= 2, "a comparison needs at least two detectors")
    require(100 <= resamples <= 1_000_000 and seed >= 0, "give from 100 to 1,000,000 resamples, and a seed from 0")
    baseline, first = next(iter(matchings.items()))
    confidence = scoring.confidence or 0.95
    require(
        all(np.array_equal(m.truth.items.id, first.truth.items.id) for m in matchings.values()),
        "the detectors ran on different splits; choose one with --subset",
    )
    values = resampled(list(matchings.values()), scoring.targets, resamples, seed, progress)
    tail = (1 - confidence) / 2 / (len(matchings) - 1)  # the risk is shared among the challengers
    units = sampling_units(first.truth.items)[1]
    noun = first.truth.nouns[0] if units == len(first.truth.items) else f"groups of {first.truth.nouns[0]}"

    def difference(samples: Floats, detector: int, iou: float | None, target: float | None) -> Difference:
        gaps = samples[:, detector] - samples[:, 0]
        numbers = samples[0, 0], samples[0, detector], gaps[0], *np.quantile(gaps[1:], [tail, 1 - tail])
        return Difference("recall" if target else "map", iou and round(iou, 12), target, *map(float, numbers))

    scores = {name: summarise(matching, scoring) for name, matching in matchings.items()}
    challengers = []
    for detector, name in list(enumerate(matchings))[1:]:
        mean = difference(values[..., 0].mean(2), detector, None, None)
        details = [
            difference(values[:, :, row, column], detector, iou, target)
            for row, iou in enumerate(first.ious)
            for column, target in enumerate((None, *scoring.targets))
            if not np.isnan(values[0, 0, row, column])
        ]
        figures = f"mean MAP {mean.difference:+.4f} ({mean.low:+.4f} to {mean.high:+.4f}) {scores[name].over_ious}"
        challengers.append(Challenger.judged(name, baseline, (mean, *details), figures, units, noun))
    notes = tuple(dict.fromkeys(note for result in scores.values() for note in result.notes))
    return Comparison(first.protocol.name, confidence, resamples, scores, tuple(challengers), notes)
