"""`spanbox eval` and `spanbox compare`."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import spanbox
from spanbox.cli.options import Force, Json, Reading, Seed, keywords, option_group
from spanbox.cli.parser import Parameter
from spanbox.cli.terminal import BAR, show
from spanbox.formats.options import PredOptions, ReadOptions, for_detections
from spanbox.metrics.options import ScoreOptions
from spanbox.metrics.protocols import protocol_named

Truth = Annotated[Path, Parameter(help="The labelled data set: its file or folder.")]
Pred = Annotated[
    Path, Parameter(name="PRED", help="The detections: a file, or a folder of YOLO, VOC or MOTChallenge files.")
]
Html = Annotated[Path | None, Parameter(help="Also write a self-contained page.")]
Scoring: Any = option_group(ScoreOptions, "Scoring")
Detections: Any = option_group(PredOptions, "Detections")
_LARGE_BYTES = 2 << 20


def eval_(
    truth: Truth,
    found: Pred,
    /,
    *,
    matches: Annotated[Path | None, Parameter(help="A CSV file for the outcome of each detection and miss.")] = None,
    threshold: Annotated[
        str | None, Parameter(help="Add precision, recall and counts at this number, or at a file of thresholds.")
    ] = None,
    save_thresholds: Annotated[
        Path | None,
        Parameter(help="A JSON file for each class's threshold: for --recall, or else for the middle --precision."),
    ] = None,
    html: Html = None,
    force: Force = False,
    json: Json = False,
    scoring: Scoring = None,
    detections: Detections = None,
    reading: Reading = None,
) -> int:
    """Score a detector, and find the threshold for each wanted precision or recall.

    Example: spanbox eval test.json results.json --per-class --html scores.html
    """
    options = _keywords(locals())
    if not html and _has_many_shapes(options):
        options = _with_both_read(options)
    return show(spanbox.evaluate(**options), json)


def _keywords(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The command gives safe thresholds unasked, except beside the summary of COCO or LVIS."""
    options: dict[str, Any] = keywords(arguments) | {"progress": BAR}
    if ScoreOptions.among(options).is_for_tracks:
        return options
    protocol = protocol_named(options.get("protocol"), 2, options.get("iou_type"))
    return options if protocol.summary else {"confidence": 0.95} | options


def _has_many_shapes(options: dict[str, Any]) -> bool:
    """Whether the detections are a large file whose masks, keypoints or oriented boxes are scored."""
    found, scoring = options["found"], ScoreOptions.among(options)
    if options.get("pred_boxes") or scoring.is_for_tracks or not found.is_file() or found.stat().st_size < _LARGE_BYTES:
        return False
    from spanbox.formats.coco.results import result_fields

    fields = result_fields(found)
    return scoring.needs_shapes or bool(fields.iou_types and not (scoring.iou_type or fields.has_boxes))


def _with_both_read(options: dict[str, Any]) -> dict[str, Any]:
    """The same options with the truth and the detections loaded, side by side."""
    from spanbox.cli.forking import side_by_side
    from spanbox.formats.loader import read_detections
    from spanbox.metrics.comparable import rasterised
    from spanbox.tasks.evaluation import read_truth

    reading = ReadOptions.among(options)

    def truth_with_shapes() -> object:
        truth = read_truth(options["truth"], reading, shapes=True)
        return rasterised(truth) if options.get("iou_type") == "segm" else truth

    read = partial(read_detections, options["found"], for_detections(reading), PredOptions.among(options))
    truth, detections = side_by_side(truth_with_shapes, read)  # the child hands back the smaller of the two
    spent = ("format", "pred_format", "columns", "images", "videos", "durations")
    return {name: value for name, value in options.items() if name not in spent} | {"truth": truth, "found": detections}


def compare(
    truth: Truth,
    /,
    *found: Annotated[
        Path, Parameter(name="PRED", help="Two or more detectors' detections; the first is the baseline.")
    ],
    resamples: Annotated[int, Parameter(help="How many bootstrap samples to draw.")] = 1000,
    seed: Seed = 0,
    html: Html = None,
    force: Force = False,
    json: Json = False,
    scoring: Scoring = None,
    detections: Detections = None,
    reading: Reading = None,
) -> int:
    """Say whether other detectors are really better or worse than the first.

    Example: spanbox compare test.json old.json new.json
    """
    return show(spanbox.compare(**_keywords(locals())), json)
