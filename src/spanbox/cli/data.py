"""`spanbox data`."""

from pathlib import Path
from typing import Annotated

import spanbox
from spanbox.cli.evaluation import Detections
from spanbox.cli.options import (
    Data,
    Force,
    Groups,
    Json,
    Output,
    OutputFolder,
    Reading,
    Seed,
    Subset,
    Writing,
    call,
)
from spanbox.cli.parser import Parameter

EXAMPLE = "spanbox data check train.json"


def build(
    data: Data,
    /,
    *,
    output: OutputFolder,
    recipe: str,
    seed: Seed = 0,
    subset: Subset = None,
    json: Json = False,
    writing: Writing = None,
    reading: Reading = None,
) -> int:
    """Filter and augment the training split by a recipe.

    Example: spanbox data build train.json -o augmented --recipe rotate10-turns

    Args:
        recipe: filter, rotate10, rotate10-turns, rotate15-turns, or a TOML file.
    """
    return call(spanbox.data.build, locals())


def convert(
    data: Data,
    /,
    *,
    output: OutputFolder,
    threshold: str | None = None,
    detected_on: Path | None = None,
    json: Json = False,
    writing: Writing = None,
    reading: Reading = None,
    detections: Detections = None,
) -> int:
    """Write a data set in another format, or detections as pre-labels.

    Example: spanbox data convert VOC2007 -o voc-as-yolo --to yolo

    Args:
        threshold: The data is detections; keep those with this score or more. A number, or a file of `eval`'s.
        detected_on: The data set or the folder whose pictures and classes the detections name.
    """
    return call(spanbox.data.convert, locals())


def split(
    data: Data,
    /,
    *,
    output: OutputFolder,
    val: float = 0.1,
    test: float = 0.2,
    groups: Groups = None,
    near_copies: bool = True,
    seed: Seed = 0,
    json: Json = False,
    writing: Writing = None,
    reading: Reading = None,
) -> int:
    """Split by class into train, val and test, with no copy of an image on two sides.

    Example: spanbox data split all.json -o split --val 0.1 --test 0.2

    Args:
        val: The share for validation.
        test: The share for testing.
        near_copies: Keep images that look the same together, not only identical ones.
    """
    return call(spanbox.data.split, locals())


def merge(
    *data: Annotated[Path, Parameter(help="Two or more data sets.")],
    output: OutputFolder,
    json: Json = False,
    writing: Writing = None,
    reading: Reading = None,
) -> int:
    """Join data sets by class name.

    Example: spanbox data merge first.json second/data.yaml -o both
    """
    return call(spanbox.data.merge, locals())


def check(data: Data, /, *, labels_only: bool = False, json: Json = False, reading: Reading = None) -> int:
    """Find bad labels, bad images, copies and leaks. The exit status is 1 if there are faults.

    Example: spanbox data check train.json

    Args:
        labels_only: Do not look at the images or videos.
    """
    return call(spanbox.data.check, locals())


def fix(
    data: Data,
    decisions: Path | None = None,
    /,
    *,
    output: OutputFolder,
    changes: Path | None = None,
    allow_loss: bool = False,
    json: Json = False,
    writing: Writing = None,
    reading: Reading = None,
) -> int:
    """Apply an audit's accepted fixes, and mend the faults that have one right answer. Lists every change.

    Example: spanbox data fix train.json decisions.json -o fixed

    Args:
        decisions: The file that the review page saved, or the audit's table with its decision column filled in.
        changes: The .csv file that lists the changes. By default OUTPUT.changes.csv.
        allow_loss: Go on without those of an annotation tool's labels that cannot be written back.
    """
    return call(spanbox.data.fix, locals())


def stats(data: Data, /, *, json: Json = False, reading: Reading = None) -> int:
    """Count by class, size and split.

    Example: spanbox data stats data.yaml
    """
    return call(spanbox.data.stats, locals())


def preview(
    data: Data,
    /,
    *,
    output: Output = Path("preview.png"),
    recipe: str | None = None,
    proposals: Path | None = None,
    count: int | None = None,
    subset: Subset = None,
    seed: Seed = 0,
    force: Force = False,
    json: Json = False,
    reading: Reading = None,
) -> int:
    """Draw a contact sheet with the boxes, or timelines of the spans.

    Example: spanbox data preview train.json -o sheet.png --recipe rotate10

    Args:
        recipe: Show what this recipe would make.
        proposals: Proposals or detections to draw under the spans.
        count: How many to show: 20 images or 8 videos by default.
    """
    return call(spanbox.preview, locals())


COMMANDS = build, convert, split, merge, check, fix, stats, preview
