"""`spanbox train`, `detect`, `export`, `features`, `study` and `demo`."""

from pathlib import Path
from typing import Annotated, Any

import spanbox
from spanbox.cli.options import (
    Cluster,
    Data,
    Device,
    Force,
    Json,
    Output,
    OutputFolder,
    Reading,
    Subset,
    call,
    keywords,
    option_group,
)
from spanbox.cli.parser import Parameter
from spanbox.cli.terminal import BAR, show
from spanbox.cli.tracking import Tracking
from spanbox.detectors.options import DetectOptions, TrainOptions

Training: Any = option_group(TrainOptions, "Training")
Detecting: Any = option_group(DetectOptions, "Detecting")


def train(
    data: Data,
    /,
    *,
    output: Output,
    detector: str | None = None,
    subset: Subset = None,
    training: Training = None,
    force: Force = False,
    json: Json = False,
    reading: Reading = None,
) -> int:
    """Train a detector.

    Example: spanbox train train.json -o model.safetensors --detector cascade --minutes 5

    Args:
        detector: cascade or dense for boxes, ssn for spans. With --from, that model's kind.
    """
    return call(spanbox.train, locals())


def detect(
    model: Path,
    data: Annotated[Path, Parameter(name="INPUT")],
    /,
    *,
    output: Output,
    threshold: str | None = None,
    subset: Subset = None,
    draw: Path | None = None,
    track: bool = False,
    detecting: Detecting = None,
    tracking: Tracking = None,
    force: Force = False,
    json: Json = False,
    reading: Reading = None,
) -> int:
    """Run a detector on a data set, a folder or one file. Writes .json, .csv, .tsv, or .srt and .vtt subtitles.

    Boxes in videos go into a .csv file, or MOTChallenge's .txt file or folder. An interrupted run on videos resumes.

    Example: spanbox detect model.safetensors photos -o found.csv --threshold 0.6 --draw drawn

    Args:
        model: A detector that `spanbox train` wrote, or its ONNX file.
        data: A data set, a folder, or one picture or video.
        threshold: Keep detections from this score, from those in a file of `eval --save-thresholds`, or with
            `model` from those that the model validated.
        draw: A folder for pictures or videos with the boxes that reach --threshold, or else the model's own.
            For one video, also an .mp4 file.
        track: Link the boxes in videos into tracks. --threshold, or else the model's own, then judges whole tracks.
    """
    detections = spanbox.detect(**keywords(locals()), progress=BAR)
    from spanbox.core.results import Written

    return show(Written(str(output), detections.summary, detections.notes), json)


def export(
    model: Path,
    /,
    *,
    output: Output,
    to: str | None = None,
    threshold: str | None = None,
    name: str = "spanbox",
    size: str | None = None,
    force: Force = False,
    json: Json = False,
) -> int:
    """Write a dense detector as ONNX, a cascade as one C file, or a classifier as either.

    Example: spanbox export model.safetensors -o model.onnx --threshold thresholds.json

    Args:
        model: A box detector or a classifier.
        to: c or onnx. By default as the extension says.
        threshold: A number or a file of `eval --save-thresholds`, to carry in place of the model's own.
        name: The prefix of the C functions.
        size: WIDTHxHEIGHT, for a BSIP model whose name does not tell it.
    """
    return call(spanbox.export, locals())


def features(
    videos: Annotated[Path, Parameter(help="A video, or a folder of them.")],
    /,
    *,
    output: OutputFolder,
    backbone: str | None = None,
    rate: float = 5,
    image_size: int = 160,
    device: Device = None,
    skip_bad: bool = False,
    force: Force = False,
    json: Json = False,
) -> int:
    """Describe each snippet of each video, for the ssn detector. An interrupted run resumes.

    Example: spanbox features clips -o features

    Args:
        backbone: A timm model's name or folder.
        rate: Snippets a second.
        image_size: The side that frames are brought to.
        skip_bad: Go on without unreadable videos, and list them.
    """
    return call(spanbox.extract_features, locals())


def study(
    file: Annotated[Path, Parameter(help="The study's TOML file.")],
    /,
    *,
    output: OutputFolder,
    cluster: Cluster = None,
    json: Json = False,
) -> int:
    """Build, train, detect and score for each recipe and seed, and say which differences are real.

    Example: spanbox study study.toml -o study
    """
    result = spanbox.run_study(file, output, cluster=cluster, progress=BAR)
    show(result, json)
    return 2 if result.failures else 0


def demo(
    folder: Annotated[Path, Parameter(help="Where to write.")] = Path("demo"),
    /,
    *,
    force: Force = False,
    json: Json = False,
) -> int:
    """Draw sample data and run spanbox's jobs on it. Nothing is downloaded.

    Example: spanbox demo
    """
    return call(spanbox.demo, locals())
