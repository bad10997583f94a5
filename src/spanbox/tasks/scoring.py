"""Score one detector, or compare several."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np

from spanbox.core.dataset import Dataset, Items
from spanbox.core.errors import StrPath
from spanbox.core.options import split_options
from spanbox.core.regions import Regions
from spanbox.formats.durations import measured
from spanbox.formats.loading import Data, LoadOptions, load, load_detections
from spanbox.metrics.comparison import Comparison, compare_matchings
from spanbox.metrics.evaluation import Numbers, Scoring, summarise
from spanbox.metrics.scores import Scores
from spanbox.runtime.outputs import check_output, write_whole
from spanbox.runtime.progress import silent


class _FileOptions(TypedDict, total=False):
    pred_format: str | None
    skip_unknown: bool
    html: StrPath | None
    force: bool


class ScoreOptions(LoadOptions, _FileOptions, total=False):
    protocol: str | None
    iou: Numbers | None
    precision: Numbers
    confidence: float | None
    sizes: bool
    per_class: bool
    mistakes: bool
    subset: str | None


def evaluate(truth: Data, found: Data, **options: Unpack[ScoreOptions]) -> Scores:
    """Score detections, as data sets or as paths in any formats.

    Options: `protocol` (`deteval` for boxes, `activitynet` for spans), `iou`, the wanted `precision` (0.8, 0.9, 0.95),
    a `confidence` for safe thresholds, `sizes`, `per_class`, `mistakes`, `subset`, `pred_format`, `skip_unknown`,
    `html` for a page (with `force`), and those of `load`.
    """
    scoring, known, (detections,) = _loaded(truth, [found], options)
    matching = scoring.match(known, detections)
    scores = summarise(matching, scoring)
    if (html := options.get("html")) is not None:
        from spanbox.report.scoring import scores_page

        detailed = (
            scores if scoring.per_class else summarise(matching, replace(scoring, per_class=True, mistakes=False))
        )
        write_whole(html, scores_page(matching, detailed).html())
    return scores


def compare(
    truth: Data,
    found: Sequence[Data] | Mapping[str, Data],
    *,
    resamples: int = 1000,
    seed: int = 0,
    **options: Unpack[ScoreOptions],
) -> Comparison:
    """Score several detectors as `evaluate` does, and test each against the first with a paired bootstrap."""
    named = found if isinstance(found, Mapping) else dict(zip(_names(found), found, strict=True))
    scoring, known, detections = _loaded(truth, list(named.values()), options)
    matchings = {name: scoring.match(known, each) for name, each in zip(named, detections, strict=True)}
    comparison = compare_matchings(matchings, scoring, resamples, seed, options.get("progress", silent))
    if (html := options.get("html")) is not None:
        from spanbox.report.scoring import comparison_page

        write_whole(html, comparison_page(matchings, comparison).html())
    return comparison


def _loaded(truth: Data, found: Sequence[Data], options: ScoreOptions) -> tuple[Scoring, Dataset, list[Dataset]]:
    own, _, loading = split_options(options, Scoring, _FileOptions, LoadOptions)
    scoring = Scoring(**own)
    html = options.get("html")
    videos = options.get("videos")
    in_folders = any(not isinstance(each, Dataset) and Path(each).is_dir() for each in found)
    loading.setdefault("details", html is not None or videos is not None or in_folders)  # these need the pixels' places
    known = load(truth, **loading)
    if known.axes == 1 and videos:
        known = measured(known, options.get("progress", silent))
    shared = {key: loading[key] for key in ("classes", "time_unit", "progress") if key in loading}
    shared |= {"format": options.get("pred_format"), "skip_unknown": options.get("skip_unknown", False)}
    detections = [load_detections(each, known, **shared) for each in found]
    if html is not None:
        inputs = [*known.files, *(source for each in detections for source in each.sources)]
        check_output(html, force=options.get("force", False), inputs=inputs)
    return scoring, known, detections


def _names(found: Sequence[Data]) -> list[str]:
    """File names where those tell the detectors apart, else paths, else numbered."""
    paths = [(each.source or "detector") if isinstance(each, Dataset) else str(each) for each in found]
    numbered = [f"{path} ({number})" for number, path in enumerate(paths, 1)]
    return next(
        names for names in ([Path(path).name for path in paths], paths, numbered) if len(set(names)) == len(names)
    )


def load_kernels() -> None:
    """Score one box, so that the kernels are in memory before the real detections are."""
    box = Regions.from_corners(np.zeros(1), np.zeros(1), np.array([[0, 0, 1, 1]]), score=np.ones(1))
    one = Dataset(Items.of([1], 2), ("box",), box)
    evaluate(one, one, confidence=0.95)
