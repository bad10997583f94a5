"""`spanbox train`, `detect`, `features`, `study` and `demo`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import spanbox
from spanbox.cli.options import SOURCE, Cluster, Data, Device, Force, Json, Output, OutputFolder, Seed, Source, Subset
from spanbox.cli.terminal import BAR, show

Features = Annotated[Path | None, Parameter(help="Snippet features: an .npz file or a folder of .npy files.")]


def train(
    data: Data,
    /,
    *,
    output: Output,
    detector: str,
    subset: Subset = None,
    minutes: float | None = None,
    steps: int | None = None,
    backgrounds: Path | None = None,
    features: Features = None,
    backbone: str | None = None,
    image_size: int | None = None,
    mirror: Annotated[bool | None, Parameter(negative="--no-mirror")] = None,
    device: Device = None,
    seed: Seed = 0,
    force: Force = False,
    json: Json = False,
    source: Source = SOURCE,
) -> int:
    """Train a detector.

    Example: spanbox train train.json -o model.safetensors --detector cascade --minutes 5

    Args:
        detector: cascade or dense for boxes, ssn for spans.
        minutes: Stop within this time.
        steps: Trees for each class of a cascade (1000), or updates of a network (3000 for dense; ssn goes by the data).
        backgrounds: Pictures without the object. With these, a cascade's DATA may be a folder or .npz of crops.
        backbone: A timm model's name or folder, for dense. By default mobilenetv4_conv_small.
        image_size: The longer side that dense brings pictures to. By default 320, or more for small objects.
        mirror: Also train on mirror images. By default only when there is one class.
    """
    result = spanbox.train(
        data,
        output,
        detector=detector,
        subset=subset,
        minutes=minutes,
        steps=steps,
        backgrounds=backgrounds,
        features=features,
        backbone=backbone,
        image_size=image_size,
        mirror=mirror,
        device=device,
        seed=seed,
        force=force,
        **source.options,
    )
    return show(result, json)


def detect(
    model: Path,
    input: Path,
    /,
    *,
    output: Output,
    threshold: float | None = None,
    subset: Subset = None,
    features: Features = None,
    draw: Path | None = None,
    min_size: float | None = None,
    scale_step: float = 1.1,
    completeness: Annotated[bool, Parameter(negative="--no-completeness")] = True,
    regression: Annotated[bool, Parameter(negative="--no-regression")] = True,
    device: Device = None,
    force: Force = False,
    json: Json = False,
    source: Source = SOURCE,
) -> int:
    """Run a detector on a data set, a folder or one file. Writes .json, .csv, .tsv, or .srt and .vtt subtitles.

    Example: spanbox detect model.safetensors photos -o found.csv --threshold 0.6 --draw drawn

    Args:
        model: A detector that `spanbox train` wrote.
        input: A data set, a folder, or one picture or video.
        threshold: Keep detections with at least this score; `eval` tells which to use.
        draw: A folder for pictures with the boxes (from a score of 0.5, without --threshold).
        min_size: A cascade's smallest window, in pixels.
        scale_step: Between a cascade's window sizes.
        completeness: Let ssn judge whether a span is whole.
        regression: Let ssn move a span's ends.
    """
    from spanbox.core.results import Written

    found = spanbox.detect(
        model,
        input,
        output,
        threshold=threshold,
        subset=subset,
        features=features,
        draw=draw,
        min_size=min_size,
        scale_step=scale_step,
        completeness=completeness,
        regression=regression,
        device=device,
        force=force,
        **source.options,
    )
    return show(Written(str(output), found.summary, found.notes), json)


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
    result = spanbox.extract_features(
        videos,
        output,
        backbone=backbone,
        rate=rate,
        image_size=image_size,
        device=device,
        skip_bad=skip_bad,
        force=force,
        progress=BAR,
    )
    return show(result, json)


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
    return show(spanbox.demo(folder, force=force, progress=BAR), json)


COMMANDS = train, detect, features, study, demo
