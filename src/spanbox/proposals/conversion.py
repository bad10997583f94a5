"""Convert and label proposal lists, and other tools' proposals."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from spanbox.core.dataset import Dataset
from spanbox.core.errors import SpanboxError, StrPath, require
from spanbox.core.options import with_help_of
from spanbox.core.regions import Regions
from spanbox.core.results import Written
from spanbox.data.alignment import durations_needed, load_detections
from spanbox.data.item_matching import match_items
from spanbox.data.output_checks import refuse_read_back
from spanbox.formats.loader import Data, read_dataset
from spanbox.formats.options import ReadOptions
from spanbox.formats.recognition import format_of_file
from spanbox.formats.ssn import ProposalList, read_list
from spanbox.io.files import kind_of
from spanbox.media.durations import frame_rates, measured, own_timelines
from spanbox.media.timeline import Timeline, by_stamps
from spanbox.proposals.checks import unit_fault
from spanbox.proposals.labels import labelled
from spanbox.proposals.lists import as_list, claimed_list, numbered_truths, output_format, write
from spanbox.proposals.units import FLOAT_SLACK, in_unit, unit_named, whole_frames, without_missing
from spanbox.runtime.progress import Progress, silent


def convert(
    source: ProposalList | StrPath,
    output: StrPath,
    *,
    unit: str | None = None,
    frames: StrPath | None = None,
    fps: float | None = None,
    to: str | None = None,
    classes: StrPath | None = None,
    skip_missing: bool = False,
    force: bool = False,
    progress: Progress = silent,
) -> Written:
    """Write a list in another unit, or as ActivityNet JSON or CSV; or make a list from those.

    Without `unit`, a list goes to frames when `frames` is given, and else keeps its own.
    """
    with claimed_list(output, to, force, None if isinstance(source, ProposalList) else source, frames, classes):
        if output_format(output, to) != "ssn":
            require(unit is None or unit_named(unit) == "seconds", "ActivityNet JSON and CSV are always in seconds")
            unit = "seconds"
        if not isinstance(source, ProposalList) and not is_list(source):
            truth, proposals = spans_alone(source, ReadOptions(durations=frames, progress=progress))
            return write(as_list(truth, proposals.regions, unit, fps, classes), output, to)
        listed = trusted_list(source, classes)
        if unit or frames:
            listed = in_unit(
                listed, unit or "frames", frames=frames, fps=fps, skip_missing=skip_missing, progress=progress
            )
        return write(listed, output, to)


@with_help_of(ReadOptions)
def label(
    source: ProposalList | StrPath,
    output: StrPath,
    *,
    truth: Data | None = None,
    subset: str | None = None,
    unit: str | None = None,
    fps: float | None = None,
    skip_missing: bool = False,
    force: bool = False,
    format: str | None = None,
    images: StrPath | None = None,
    videos: StrPath | None = None,
    durations: StrPath | None = None,
    columns: Sequence[str] | None = None,
    classes: StrPath | None = None,
    time_unit: str | None = None,
    skip_bad: bool = False,
    progress: Progress = silent,
) -> Written:
    """Recompute each proposal's class, IoU and overlap, against the list's own truths or against `truth`."""
    reading = ReadOptions.among(locals())
    unit = unit if output_format(output, None) == "ssn" else "seconds"
    given = None if truth is None else measured(read_dataset(truth, reading), progress).subset(subset)
    inputs = None if isinstance(source, ProposalList) else source, *(given.files if given else ())
    if given is not None:
        refuse_read_back(output, given)
    with claimed_list(output, None, force, *inputs, durations, classes):
        if not isinstance(source, ProposalList) and not is_list(source):
            if given is None:
                given, proposals = spans_alone(source, reading)
            else:
                proposals = load_detections(source, given, skip_unknown=skip_missing, unnamed=True)
            return write(as_list(given.noting(proposals.notes), proposals.regions, unit, fps, classes), output)
        listed = trusted_list(source, classes)
        if given is not None:
            listed = _with_truths(listed, given, classes, skip_missing)
        listed = replace(listed, proposals=labelled(listed.proposals, listed.truths))
        return write(in_unit(listed, unit, frames=durations, fps=fps) if unit else listed, output)


def is_list(path: StrPath) -> bool:
    """A damaged list is still a list, so that its reader can say what is wrong."""
    return kind_of(path) not in (".json", ".csv", ".xlsx") and (
        not Path(path).is_file() or format_of_file(Path(path)).name in ("ssn", "tsv", "csv")
    )


def trusted_list(source: ProposalList | StrPath, classes: StrPath | None = None) -> ProposalList:
    """A list, unless it would be misread."""
    listed = source if isinstance(source, ProposalList) else read_list(source, classes)
    if fault := unit_fault(listed):
        raise SpanboxError(fault, listed.source)
    return listed


def spans_alone(source: StrPath, reading: ReadOptions) -> tuple[Dataset, Dataset]:
    """The truth and the proposals of a JSON or CSV file, either of which may be empty. Scores mark proposals."""
    spans = measured(read_dataset(source, reading, unnamed=True), reading.progress)
    if spans.axes != 1:
        raise SpanboxError("holds boxes, and proposals are spans", source)
    only_proposals = spans.is_results or spans.classes == ("proposal",)
    if only_proposals or (spans.regions.score is not None and (spans.regions.score != 1).any()):
        return replace(spans, classes=(), class_ids=None, regions=Regions.empty(1)), spans
    detections = load_detections(source, spans, unnamed=True)
    return spans, detections.keep_regions(np.full(len(detections.regions), detections.regions.score is not None))


def _with_truths(listed: ProposalList, truth: Dataset, classes: StrPath | None, skip_missing: bool) -> ProposalList:
    rows = match_items(listed.as_dataset(listed.truths), truth)
    listed = without_missing(listed, rows >= 0, truth.source, skip_missing)
    truth = truth.take_items(rows[rows >= 0])
    length = truth.items.size[:, 0]
    scale = np.divide(listed.units, length, out=frame_rates(truth) * listed.in_frames, where=length > 0)
    if truth.unit != "listed":
        scale[listed.in_seconds] = 1
    if unknown := truth.items.id[(scale == 0) & (truth.regions_per_item() > 0)].tolist():
        raise durations_needed(unknown, truth)
    truths, names = numbered_truths(truth, classes)
    timelines = own_timelines(np.where(listed.in_frames, truth.items.path, ""), listed.units, 0 * scale)
    truths = by_stamps(truths, timelines, Timeline.numbers, truths.scaled(scale))
    whole = whole_frames(truths, np.full(len(scale), FLOAT_SLACK))
    corners = np.where(listed.in_frames[truths.item, None], whole.corners, truths.corners)
    return replace(listed, truths=Regions.from_corners(truths.item, truths.label, corners), names=names)
