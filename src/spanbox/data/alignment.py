"""Put detections in the terms of their truth: its items, its classes and its unit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spanbox.core.arrays import Ints
from spanbox.core.dataset import Dataset, Id
from spanbox.core.errors import Note, SpanboxError, StrPath, require, some, tally
from spanbox.core.layouts import reread
from spanbox.core.options import with_help_of
from spanbox.core.regions import Regions, checked
from spanbox.data.conventions import check_conventions
from spanbox.data.frame_alignment import refuse_other_videos, sample_as_images, with_implied_names, with_sample_rates
from spanbox.data.interpretation import Interpretation, interpret
from spanbox.data.item_matching import match_items
from spanbox.data.rivals import rival_readings
from spanbox.formats.loader import Data, read_dataset, read_detections
from spanbox.formats.options import PredOptions, ReadOptions
from spanbox.io.sheet import SECONDS_IN
from spanbox.media.durations import in_seconds, own_timelines
from spanbox.media.timeline import Timeline, by_stamps
from spanbox.runtime.progress import Progress, silent


@with_help_of(ReadOptions, PredOptions)
def load_detections(
    data: Data,
    truth: Dataset,
    *,
    subset: str | None = None,
    skip_unknown: bool = False,
    pred_boxes: str | None = None,
    first_class: int | None = None,
    pred_classes: str | None = None,
    pred_ids: str | None = None,
    unnamed: bool = False,
    format: str | None = None,
    images: StrPath | None = None,
    videos: StrPath | None = None,
    durations: StrPath | None = None,
    columns: Sequence[str] | None = None,
    classes: StrPath | None = None,
    time_unit: str | None = None,
    skip_bad: bool = False,
    progress: Progress = silent,
) -> Dataset:
    """Read detections, and name their items and classes as `truth` does. Their convention is checked against it.

    `subset` settles names that several splits have. With `unnamed`, they are proposals, without classes or scores.
    """
    pred = replace(PredOptions.among(locals()), pred_format=format, pred_time_unit=time_unit)
    if images or videos or durations:  # these say more of the truth's items
        more = ReadOptions(images=images, videos=videos, durations=durations, progress=progress)
        truth = read_dataset(truth, more, in_frames=True)
    reading = ReadOptions(columns=columns, classes=classes, skip_bad=skip_bad, progress=progress)
    return aligned(data, truth, pred, reading, unnamed=unnamed)


def aligned(
    data: Data, truth: Dataset, pred: PredOptions, reading: ReadOptions, *, shapes: bool = True, unnamed: bool = False
) -> Dataset:
    """The detections with the truth's items, and its classes followed by any that only the detections have.

    `reading.time_unit` is the truth's.
    """
    detections = (
        data
        if isinstance(data, Dataset)
        else read_detections(data, reading, pred, truth, shapes=shapes, unnamed=unnamed)
    )
    if not detections.sources:  # made in memory, so no reader has seen it
        checked(detections.regions, lambda row: ("the detections", f"row {row}"))
    if detections.numbering == "ssn":
        detections, unnamed = _in_truth_units(detections, truth), True
    elif detections.source and not len(detections):  # an empty file does not say how many axes it has
        detections = replace(
            detections,
            items=replace(truth.items, sample_rate=None) if truth.in_frames else truth.items,
            regions=Regions.empty(truth.axes, score=[]),
            classes=(),
            class_ids=None,
            unaligned=None,
        )
    if detections.holds != truth.holds:
        raise SpanboxError(f"holds {detections.holds}, but the truth holds {truth.holds}", detections.source)
    stated = pred.pred_boxes, pred.first_class, pred.pred_classes, pred.pred_ids, pred.pred_time_unit
    is_aligned = detections.items is truth.items and detections.classes[: len(truth.classes)] == truth.classes
    if is_aligned and all(value is None for value in stated):
        return detections

    if truth.in_frames:
        detections = with_implied_names(detections, truth)
    taken = interpret(detections, truth, pred, reading, unnamed=unnamed)
    items = truth.items
    if truth.in_frames:
        refuse_other_videos(detections, truth, taken.item_of)
        items = with_sample_rates(items, detections, taken.item_of)
    if detections.unaligned and detections.regions.score is not None and not unnamed:
        tried = detections, truth, rival_readings(detections, truth, taken, pred, reading.classes)
        check_conventions(*(sample_as_images(*tried) if truth.in_frames else tried))
    require(not taken.doubt, taken.doubt)
    classes, regions = _in_truth_terms(detections.regions, truth, taken)
    notes = detections.notes + taken.notes
    if truth.in_frames:
        absent = np.delete(items.id, taken.item_of[taken.item_of >= 0])
        notes += tally("videos of the truth that the detections do not name", absent)
    result = Dataset(
        items,
        classes,
        regions,
        None,
        truth.numbering,
        detections.format,
        detections.sources,
        notes,
        unit=truth.unit,
        boxes_from=detections.boxes_from,
        unread_shapes=detections.unread_shapes,
    )
    return in_seconds(result, reading.progress) if taken.time_unit == "frames" else result


def _in_truth_terms(regions: Regions, truth: Dataset, taken: Interpretation) -> tuple[tuple[str, ...], Regions]:
    if taken.layout != taken.usual_layout:
        corners, score = reread(regions, taken.unaligned, taken.layout)
        if (taken.layout.shares, taken.layout.score) != (taken.usual_layout.shares, taken.usual_layout.score):
            regions = regions.without_shapes()  # nothing says what their numbers are
        low, high = np.hsplit(corners, 2)
        regions = replace(regions, low=low, high=high, stated_size=None, score=score, area=None)
    classes = tuple(dict.fromkeys([*truth.classes, *taken.class_names]))
    position = {name: label for label, name in enumerate(classes)}
    label_of = np.array([position[name] for name in taken.class_names], np.int64)
    regions = replace(
        regions, item=_renumbered(regions.item, taken.item_of), label=_renumbered(regions.label, label_of)
    )
    if (taken.item_of < 0).any():
        regions = regions[regions.item >= 0]
    if taken.layout.shares:
        regions = regions.scaled(taken.sizes)
    elif (seconds := SECONDS_IN.get(taken.time_unit, 1)) != 1:
        regions = regions.scaled(np.full(len(truth.items), seconds))
    return classes, regions


def _renumbered(numbers: Ints, new: Ints) -> Ints:
    """Without a copy of millions of rows where nothing changes."""
    return numbers if np.array_equal(new, np.arange(len(new))) else new[numbers]


def _in_truth_units(listed: Dataset, truth: Dataset) -> Dataset:
    """A proposal list's spans, whatever their unit, in that of the truth."""
    regions, rows = listed.regions, match_items(listed, truth)
    if "listed" in (listed.unit, truth.unit):
        lengths = np.append(truth.items.size[:, 0], 1)[rows]
        if not lengths.all():
            raise durations_needed(listed.items.id[lengths == 0].tolist(), truth)
        items = listed.items
        by_rate = regions.scaled(lengths / np.maximum(items.size[:, 0], 1e-9))
        videos = np.where((items.frames > 0) & (items.fps == 0), np.append(truth.items.path, "")[rows], "")
        regions = by_stamps(regions, own_timelines(videos, items.frames, items.fps), Timeline.seconds, by_rate)
    return replace(listed, regions=regions, unaligned=None)


def durations_needed(ids: list[Id], truth: Dataset) -> SpanboxError:
    return SpanboxError(f"the list is not in seconds, so {some(ids)} need durations; give --durations", truth.source)


def in_one_split(truth: Dataset, detections: Dataset, subset: str | None) -> tuple[Dataset, Dataset]:
    """Both in the named split, or in the only one that has detections."""
    if subset is None:
        if len(truth.splits) <= 1:
            return truth, detections
        named = set(truth.items.split[detections.regions_per_item() > 0])
        if len(named) != 1:
            raise truth.choose_a_split()
        keep = truth.items.split == (subset := named.pop())
        truth = truth.noting([Note(f"scoring the split {subset!r}, the only one with detections")])
    else:
        keep = truth.in_split(subset)
    if outside := int(detections.regions_per_item()[~keep].sum()):
        detections = detections.noting([Note(f"detections outside the split {subset!r}, left out", outside)])
    truth, detections = truth.keep_items(keep), detections.keep_items(keep)
    return truth, detections if truth.in_frames else replace(detections, items=truth.items)
