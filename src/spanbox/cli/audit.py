"""`spanbox audit`."""

from pathlib import Path
from typing import Annotated

import spanbox
from spanbox.cli.detectors import Training
from spanbox.cli.evaluation import Detections, Truth
from spanbox.cli.options import Force, Groups, Json, MaybeOutput, Reading, call
from spanbox.cli.parser import Parameter


def audit(
    truth: Truth,
    found: Annotated[Path | None, Parameter(name="PRED")] = None,
    /,
    *,
    output: MaybeOutput = None,
    html: Path | None = None,
    min_chance: float = 0.02,
    detector: str | None = None,
    folds: int | None = None,
    groups: Groups = None,
    save_detections: Path | None = None,
    force: Force = False,
    json: Json = False,
    training: Training = None,
    detections: Detections = None,
    reading: Reading = None,
) -> int:
    """Find the labels that are likely wrong or missing, and suggest a fix for each.

    Example: spanbox audit val.json results.json -o issues.csv --html review.html

    Args:
        found: Detections of a model that has not seen the labels. Without them, some are trained within --minutes (10).
        html: Write a page on which to accept or reject each fix; `spanbox data fix` applies what it saves.
        min_chance: List the suspects with at least this chance of being errors.
        detector: The one to train: dense, or cascade without the torch extra, and ssn for spans.
        folds: How many to train in. By default 3.
        save_detections: A .csv file for the folds' detections, to use as PRED later.
    """
    return call(spanbox.audit, locals())
