"""Between proposal lists and data sets of spans in seconds, and from either to a file."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from spanbox.core.arrays import by_falling_score, ranks_in_groups
from spanbox.core.dataset import Dataset
from spanbox.core.errors import SpanboxError, StrPath, choose, some
from spanbox.core.regions import Regions
from spanbox.core.results import Written
from spanbox.formats import activitynet, csv
from spanbox.formats.ssn import DECIMALS, ProposalList, list_text, names_path
from spanbox.io.class_list import class_list_text, read_class_list
from spanbox.io.files import kind_of, packed, write_file
from spanbox.media.durations import own_timelines
from spanbox.media.timeline import Timeline
from spanbox.proposals.labels import labelled
from spanbox.proposals.units import FLOAT_SLACK, duration_holding, lengths_for_list, restamped, scaled, unit_named
from spanbox.runtime.outputs import claimed, write_together


def numbered_truths(truth: Dataset, classes: StrPath | None) -> tuple[Regions, tuple[str, ...]]:
    """The truths that count, with classes from 1 by the file `classes`, or else by sorted name."""
    ignored = truth.regions.ignored
    only_ignored = {truth.classes[label] for label in np.setdiff1d(truth.regions.label, truth.regions.label[~ignored])}
    names = sorted(set(truth.classes) - only_ignored) if classes is None else list(read_class_list(classes).values())
    if classes is None and truth.numbering == "ssn":
        names = list(truth.classes)
    elif classes is None and all(re.fullmatch(r"[1-9]\d{0,3}", name) for name in names):  # a list's own numbers
        names = [str(number + 1) for number in range(max(map(int, names), default=0))]
    regions = truth.keep_regions(~ignored).with_classes(names).regions
    return Regions(regions.item, regions.label + 1, regions.low, regions.high), tuple(names)


def as_list(
    truth: Dataset,
    proposals: Regions,
    unit: str | None = None,
    fps: float | None = None,
    classes: StrPath | None = None,
) -> ProposalList:
    """Label proposals in seconds, then give them in `unit`: frames if every video's count is known, else normalised."""
    items, duration = truth.items, truth.items.size[:, 0]
    if not duration.all():
        unknown = some(items.id[duration == 0].tolist())
        raise SpanboxError(f"the duration of {unknown} is unknown; give --videos or --frames", truth.source)
    count, rate, _ = lengths_for_list(items.frames.astype(np.float64), items.fps, duration, fps)
    unit = unit_named(unit or ("frames" if count.all() else "normalized"))
    if unit != "normalized" and not count.all():
        unknown = some(items.id[count == 0].tolist())
        raise SpanboxError(f"the frame count of {unknown} is unknown; give --videos, --frames or --fps", truth.source)
    truths, names = numbered_truths(truth, classes)
    if proposals.score is not None:  # a list has no scores: its order is the rank
        proposals, _ = proposals[by_falling_score(proposals.score)].by_item(len(items))
    ids, ones = tuple(map(str, items.id)), np.ones(len(items))
    listed = ProposalList(ids, ones, ones, truths, labelled(proposals, truths), names, notes=truth.notes)
    if unit == "normalized":
        return scaled(listed, 1 / duration)
    if unit == "seconds":
        rate = rate.round(DECIMALS).clip(10.0**-DECIMALS)
        return replace(listed, units=duration_holding(duration, count, rate), fps=rate)
    scale = np.where(np.abs(duration * rate - count) < 0.02, rate, count / duration)
    by_rate = replace(scaled(listed, scale, FLOAT_SLACK * ones), units=count)
    return restamped(listed, own_timelines(items.path, count, rate), Timeline.numbers, by_rate)


def output_format(output: StrPath, to: str | None) -> str:
    by_extension = {".json": "activitynet", ".csv": "csv"}.get(kind_of(output), "ssn")
    return choose(to or by_extension, ("ssn", "activitynet", "csv"), "format")


@contextmanager
def claimed_list(output: StrPath, to: str | None, force: bool, *inputs: StrPath | None) -> Iterator[None]:
    """Claim the output and, if it is a list, the file of its class names."""
    names = names_path(output) if output_format(output, to) == "ssn" else None
    with claimed(output, force=force, inputs=inputs), claimed(names, force=force, inputs=inputs):
        yield


def write(listed: ProposalList, output: StrPath, to: str | None = None) -> Written:
    """Write a list, with its class names beside it where they are known. Other formats need it in seconds."""
    format = output_format(output, to)
    if format == "ssn":
        _write_with_names(listed, Path(output))
        return Written(str(output), listed.summary, listed.notes)

    both = Regions.join([listed.truths, listed.proposals])
    whole = listed.as_dataset(both)
    is_proposal = np.arange(len(both)) >= len(listed.truths)
    owner, videos = listed.proposals.item, len(listed.ids)
    score = np.ones(len(both))
    score[is_proposal] -= ranks_in_groups(owner, videos) / np.bincount(owner, minlength=videos)[owner]
    scored = replace(whole, regions=replace(whole.regions, score=score.round(9)))
    if format == "csv":
        stored = {"iou": whole.regions.iou, "overlap": whole.regions.overlap}
        write_file(output, csv.table_text(scored, None, is_proposal=is_proposal, **stored))
    else:
        write_file(output, activitynet.truth_text(whole.keep_regions(~is_proposal), scored.keep_regions(is_proposal)))
    return Written(str(output), listed.summary, listed.notes)


def _write_with_names(listed: ProposalList, output: Path) -> None:
    """The names come first, so that a list never stands without its own, or beside those of an earlier one."""
    names = class_list_text(listed.names) if listed.names else None
    write_together({names_path(output): names, output: packed(output, list_text(listed))})
