"""Between proposal lists and data sets of spans in seconds, and from either to a file."""

import re
from dataclasses import replace

import numpy as np

from spanbox.core.arrays import by_falling_score, grouped
from spanbox.core.dataset import Dataset
from spanbox.core.errors import SpanboxError, StrPath, choose, some
from spanbox.core.regions import Regions
from spanbox.core.results import Written
from spanbox.formats import activitynet, sheet
from spanbox.formats.class_list import class_list_text, read_class_list
from spanbox.formats.durations import frame_rates
from spanbox.formats.files import kind_of
from spanbox.formats.ssn import DECIMALS, ProposalList, list_text, names_path
from spanbox.formats.writing import write_file
from spanbox.proposals.labelling import labelled
from spanbox.proposals.units import duration_holding, unit_named
from spanbox.runtime.outputs import check_output, write_whole


def numbered_truths(truth: Dataset, classes: StrPath | None) -> tuple[Regions, tuple[str, ...]]:
    """The truths that count, with classes from 1 by the file `classes`, or else by sorted name."""
    ignored = truth.regions.ignored
    only_ignored = {truth.classes[label] for label in np.setdiff1d(truth.regions.label, truth.regions.label[~ignored])}
    names = sorted(set(truth.classes) - only_ignored) if classes is None else list(read_class_list(classes).values())
    if classes is None and truth.numbering.startswith("ssn"):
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
        raise SpanboxError(
            f"the duration of {unknown} is unknown; give --videos, or --frames with a table", truth.source
        )
    rate = np.where(frame_rates(truth) > 0, frame_rates(truth), fps or 0)
    count = np.where(items.frames > 0, items.frames, np.trunc(duration * rate))
    unit = unit_named(unit or ("frames" if count.all() else "normalized"))
    if unit != "normalized" and not count.all():
        unknown = some(items.id[count == 0].tolist())
        raise SpanboxError(f"the frame count of {unknown} is unknown; give --videos, --frames or --fps", truth.source)
    truths, names = numbered_truths(truth, classes)
    if proposals.score is not None:  # a list has no scores: its order is the rank
        proposals = proposals[by_falling_score(proposals.score)]
        proposals = proposals[grouped(proposals.item, len(items))[0]]
    proposals, ones = labelled(proposals, truths), np.ones(len(items))
    units, scale, fps_line = {
        "frames": (count, np.where(np.abs(duration * rate - count) < 0.02, rate, count / duration), ones),
        "normalized": (ones, 1 / duration, ones),
        "seconds": (duration_holding(duration, count, rate.round(DECIMALS).clip(1e-4)), ones, rate.round(DECIMALS)),
    }[unit]

    def moved(regions: Regions) -> Regions:
        factor = scale[regions.item, None]
        low, high = regions.low * factor, regions.high * factor
        if unit == "frames":  # a time that came from a frame number must give that number back
            low, high = np.trunc(low + 1e-6), np.trunc(high + 1e-6)
        return regions.moved(low, high)

    ids = tuple(map(str, items.id))
    return ProposalList(
        ids, units.astype(np.float64), fps_line, moved(truths), moved(proposals), names, notes=truth.notes
    )


def output_format(output: StrPath, to: str | None) -> str:
    by_extension = {".json": "activitynet", ".csv": "csv"}.get(kind_of(output), "ssn")
    return choose(to or by_extension, ("ssn", "activitynet", "csv"), "format")


def check_list_output(output: StrPath, force: bool, *inputs: StrPath | None) -> None:
    check_output(output, force=force, inputs=inputs)
    check_output(names_path(output), force=force)


def write(listed: ProposalList, output: StrPath, to: str | None = None) -> Written:
    """Write a list, with its class names beside it where they are known. Other formats need it in seconds."""
    format = output_format(output, to)
    if format == "ssn":
        write_file(output, list_text(listed))
        if listed.names:
            write_whole(names_path(output), class_list_text(listed.names))
        else:  # names left from an earlier list would now be wrong
            names_path(output).unlink(missing_ok=True)
        return Written(str(output), listed.summary, listed.notes)

    both = Regions.join([listed.truths, listed.proposals])
    whole, is_proposal = listed.as_dataset(both), np.arange(len(both)) >= len(listed.truths)
    order, starts = grouped(listed.proposals.item, len(listed.ids))
    score, owner = np.ones(len(both)), listed.proposals.item[order]
    score[len(listed.truths) + order] -= (np.arange(len(order)) - starts[owner]) / np.diff(starts)[owner]
    scored = replace(whole, regions=replace(whole.regions, score=score.round(9)))
    if format == "csv":
        stored = {"iou": whole.regions.iou, "overlap": whole.regions.overlap}
        write_file(output, sheet.table_text(scored, is_proposal=is_proposal, **stored))  # type: ignore[arg-type]
    else:
        write_file(output, activitynet.truth_text(whole.keep_regions(~is_proposal), scored.keep_regions(is_proposal)))
    return Written(str(output), listed.summary, listed.notes)
