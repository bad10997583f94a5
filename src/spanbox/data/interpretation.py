"""How a file of detections is taken: as the options say, or else as its format has it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spanbox.core.arrays import Floats, Ints
from spanbox.core.dataset import Dataset, Unaligned
from spanbox.core.errors import Note, SpanboxError, choose, require, some, tally
from spanbox.core.layouts import Layout
from spanbox.core.options import refuse_options
from spanbox.core.regions import Regions
from spanbox.data.class_numbers import class_names, numbering, numbers_of, usual_numbering
from spanbox.data.item_matching import ID_SHIFTS, ItemMatcher
from spanbox.data.validation import picture_sizes
from spanbox.formats.options import CLASS_NUMBERINGS, TIME_UNITS, PredOptions, ReadOptions
from spanbox.io.name_matcher import NameTie


@dataclass(frozen=True)
class Interpretation:
    matcher: ItemMatcher
    way: str  # in which it names its items
    item_of: Ints  # the truth's row for each of its items, or -1
    class_names: Sequence[str]
    unaligned: Unaligned
    usual_layout: Layout
    layout: Layout
    time_unit: str
    sizes: Floats  # of the truth's items, for shares
    doubt: str  # why this cannot be right
    notes: tuple[Note, ...]


def interpret(
    detections: Dataset, truth: Dataset, pred: PredOptions, reading: ReadOptions, *, unnamed: bool
) -> Interpretation:
    _refuse_misplaced(pred, detections)
    unaligned = detections.unaligned or Unaligned("xyxy" if truth.axes == 2 else "start-end")
    matcher = ItemMatcher(detections, truth, pred.subset)
    way = choose(pred.pred_ids, (*ID_SHIFTS, "names"), "--pred-ids") if pred.pred_ids else matcher.way()
    try:
        item_of = np.arange(len(truth.items)) if detections.items is truth.items else matcher.rows(way)
    except NameTie as tie:
        hints = ", or --subset" * (len(truth.splits) > 1 and not pred.subset)
        hints += ". If they are the truth's ids, give --pred-ids ids" * (way == "names" and truth.numbering == "coco")
        raise SpanboxError(f"{tie}{hints}") from tie
    notes = _unknown_items(detections, truth, item_of, pred.skip_unknown)
    if unaligned.ids_are_numbers and truth.numbering == "coco" and way == "names" and not pred.pred_ids:
        notes += (Note("the image ids are not the truth's but the numbers in its file names, and are read so"),)
    names, doubt, class_notes = (detections.classes, "", ()) if unnamed else _classes(detections, truth, pred, reading)

    layout = usual = Layout.parse(unaligned.layout, truth.axes)
    unit, unit_notes = _time_unit(detections, truth, pred, reading)
    if pred.pred_boxes:
        layout = Layout.parse(pred.pred_boxes, truth.axes)
        require(usual.score or not layout.score, "the detections name their scores, so --pred-boxes cannot move them")
        layout = replace(layout, score=layout.score or usual.score)
    elif detections.unaligned:
        doubt = doubt or unaligned.doubt or _scale_doubt(detections, truth, layout, unit, item_of, pred)
    sizes, size_notes = (
        picture_sizes(truth, np.unique(item_of[item_of >= 0])) if layout.shares else (truth.items.size, ())
    )
    notes += class_notes + unit_notes + size_notes
    return Interpretation(matcher, way, item_of, names, unaligned, usual, layout, unit, sizes, doubt, notes)


def _refuse_misplaced(pred: PredOptions, detections: Dataset) -> None:
    require(pred.first_class is None or not pred.pred_classes, "give either --first-class or --pred-classes")
    if detections.classes and numbers_of(detections) is None:
        refuse_options(
            "detections whose classes have names",
            first_class=pred.first_class is not None,
            pred_classes=pred.pred_classes,
        )
    if detections.axes == 2:
        refuse_options("boxes", pred_time_unit=pred.pred_time_unit)


def _unknown_items(detections: Dataset, truth: Dataset, item_of: Ints, skip_unknown: bool) -> tuple[Note, ...]:
    if (item_of >= 0).all():
        return ()
    unknown = detections.items.id[(item_of < 0) & (detections.regions_per_item() > 0)].tolist()
    if unknown and (not skip_unknown or (item_of < 0).all()):
        raise SpanboxError(
            f"{len(unknown):,} {truth.nouns[0]} with detections are not in the truth: {some(unknown)}. "
            f"The truth has {some(truth.items.id.tolist())}. --skip-unknown leaves such detections out",
            detections.source,
        )
    return tally(f"{truth.nouns[0]} left out because the truth does not list them", unknown)


def _classes(
    detections: Dataset, truth: Dataset, pred: PredOptions, reading: ReadOptions
) -> tuple[list[str], str, tuple[Note, ...]]:
    """The name of each class, why that cannot be right if it cannot, and notes."""
    if (numbers := numbers_of(detections)) is None:
        return class_names(detections, truth), "", ()
    if pred.first_class is not None or pred.pred_classes:
        scheme = pred.pred_classes and choose(pred.pred_classes, CLASS_NUMBERINGS, "--pred-classes")
        stated = numbering(truth, reading.classes, pred.first_class, scheme)
        require(stated, f"--pred-classes {scheme} does not fit the truth's {len(truth.classes)} classes")
        return class_names(detections, truth, stated), "", ()
    named, notes = usual_numbering(detections, truth, reading.classes)
    cause = ""
    if named is None:
        cause = f"has class numbers ({some(numbers)}); name them with --classes FILE, or give --first-class"
    elif detections.numbering == "yolo" and (undeclared := [number for number in numbers if number not in named]):
        cause = f"class {undeclared[0]} is not declared; name the classes with --classes FILE, or give --first-class"
    return class_names(detections, truth, named), cause and str(SpanboxError(cause, detections.source)), notes


def _time_unit(
    detections: Dataset, truth: Dataset, pred: PredOptions, reading: ReadOptions
) -> tuple[str, tuple[Note, ...]]:
    """The unit that the detections are in by now. A table that states none has the truth's, unless it cannot."""
    if detections.unit == "frames":
        return "frames", ()
    if truth.axes == 2 or (detections.unaligned and detections.unaligned.states_time_unit):
        return "seconds", ()
    if pred.pred_time_unit or not (reading.time_unit and detections.unaligned and detections.format == "csv"):
        return choose(pred.pred_time_unit or "seconds", TIME_UNITS, "time unit"), ()
    unit = reading.time_unit.lower()
    longest = max(truth.items.size.max(initial=0), truth.regions.high.max(initial=0))
    if unit in ("frames", "milliseconds") and detections.regions.high.max() <= 1.5 * longest:
        text = f"the detections are read as seconds: as {unit} all would lie at the videos' very start"
        return "seconds", (Note(f"{text}. --pred-time-unit {unit} says otherwise"),)
    return unit, ()


def _mostly_outside(regions: Regions, sizes: Floats) -> bool:
    outside = (regions.low + regions.size / 2 > sizes).any(1) & sizes.all(1)
    return bool(np.count_nonzero(outside) >= max(0.4 * len(regions), 3))


def _scale_doubt(
    detections: Dataset, truth: Dataset, layout: Layout, unit: str, item_of: Ints, pred: PredOptions
) -> str:
    """No detector, however weak, puts all its regions into the first pixel, or many past the end of their item."""
    regions, cause = detections.regions, ""
    if layout.shares or unit != "seconds" or pred.pred_time_unit:
        return ""
    if truth.axes == 2 and regions.high.max() <= 2 and regions.high.any() and truth.regions.high.max(initial=0) > 8:
        cause = f"no coordinate is above 2. If they are shares of the image, give --pred-boxes {layout.numbers}-shares"
    elif truth.axes == 2:
        sample = slice(None, None, len(regions) // 2000 + 1)
        sizes = np.vstack([truth.items.size, [0, 0]])[item_of[regions.item[sample]]]
        if _mostly_outside(regions[sample], sizes) and not _mostly_outside(
            truth.regions, truth.items.size[truth.regions.item]
        ):
            cause = "many boxes lie outside their image. Are they in the pixels of a resized picture? Scale them back"
            cause += f"; or, if they are right, give --pred-boxes {layout.numbers}"
    else:
        durations = np.append(truth.items.size[:, 0], 0)[item_of[regions.item]]
        if np.count_nonzero((regions.low[:, 0] > 1.5 * durations) & (durations > 0)) > len(regions) / 2:
            cause = "most detections start past their video's end. If they are not in seconds, give --pred-time-unit"
    return cause and str(SpanboxError(cause, detections.source))
