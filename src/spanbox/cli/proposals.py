"""`spanbox proposals`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import spanbox
from spanbox.cli.options import Classes, Force, Json, MaybeOutput, Output, Reading, Seed, Subset, call
from spanbox.cli.parser import Parameter

EXAMPLE = "spanbox proposals generate actions.csv --videos clips -o list.txt"
List = Annotated[Path, Parameter(name="LIST", help="A proposal list.")]
Unit = Annotated[str | None, Parameter(help="frames, seconds or normalized.")]
Fps = Annotated[float | None, Parameter(help="The frame rate, where nothing else gives one.")]
Truth = Annotated[Path | None, Parameter(help="Annotations to use in place of the list's own truths.")]
SkipMissing = Annotated[bool, Parameter(help="Go on without the videos that cannot be found, and list them.")]


def convert(
    source: List,
    /,
    *,
    output: Output,
    unit: Unit = None,
    frames: Annotated[Path | None, Parameter(name=["--frames", "--videos", "--durations"])] = None,
    fps: Fps = None,
    to: str | None = None,
    classes: Classes = None,
    skip_missing: SkipMissing = False,
    force: Force = False,
    json: Json = False,
) -> int:
    """Change a list's unit, or convert it to or from ActivityNet JSON and CSV.

    Example: spanbox proposals convert normalized.txt -o frames.txt --frames rgb

    Args:
        frames: A folder of frame folders, a folder of videos, or a table of id and frames.
        to: ssn, activitynet or csv. By default as the extension says.
    """
    return call(spanbox.proposals.convert, locals())


def generate(
    truth: Path,
    /,
    *,
    output: Output,
    scores: Path | None = None,
    overlap: float = 0.7,
    lengths: Sequence[float] = (1, 2, 4, 8, 16, 32, 64, 128),
    unit: Unit = None,
    fps: Fps = None,
    subset: Subset = None,
    skip_missing: SkipMissing = False,
    force: Force = False,
    json: Json = False,
    reading: Reading = None,
) -> int:
    """Make a labelled list from annotations, by sliding windows or by grouping actionness scores.

    Example: spanbox proposals generate actions.csv --videos clips -o list.txt

    Args:
        truth: Annotations of spans, or a folder of videos.
        scores: Per-snippet scores to group: an .npz file or a folder of .npy files.
        overlap: Of neighbouring windows.
        lengths: Of the windows, in seconds.
    """
    return call(spanbox.proposals.generate, locals())


def label(
    source: List,
    /,
    *,
    output: Output,
    truth: Truth = None,
    subset: Subset = None,
    unit: Unit = None,
    fps: Fps = None,
    skip_missing: SkipMissing = False,
    force: Force = False,
    json: Json = False,
    reading: Reading = None,
) -> int:
    """Recompute each proposal's class, IoU and overlap.

    Example: spanbox proposals label their-proposals.json --truth actions.json -o list.txt
    """
    return call(spanbox.proposals.label, locals())


def check(source: List, /, *, classes: Classes = None, json: Json = False) -> int:
    """Find what a trainer would misread. The exit status is 1 if there are faults.

    Example: spanbox proposals check list.txt
    """
    return call(spanbox.proposals.check, locals())


def recall(
    source: List,
    /,
    *,
    truth: Truth = None,
    subset: Subset = None,
    skip_unknown: bool = False,
    json: Json = False,
    reading: Reading = None,
) -> int:
    """Average recall against the number of proposals, and its AUC.

    Example: spanbox proposals recall list.txt

    Args:
        skip_unknown: Leave out proposals for videos that the truth does not list.
    """
    return call(spanbox.proposals.recall, locals())


def sample(
    source: List,
    /,
    *,
    output: MaybeOutput = None,
    epochs: int = 1,
    incomplete_overlap: float = 0.7,
    seed: Seed = 0,
    force: Force = False,
    json: Json = False,
) -> int:
    """Count the foreground, incomplete and background pools, and draw training samples as CSV.

    Example: spanbox proposals sample list.txt -o samples.csv --epochs 10

    Args:
        epochs: How many samples to draw of each video.
        incomplete_overlap: The least overlap of an incomplete proposal; SSN uses 0.01 for THUMOS.
    """
    return call(spanbox.proposals.sample, locals())


COMMANDS = convert, generate, label, check, recall, sample
