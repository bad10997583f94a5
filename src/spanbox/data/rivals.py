"""The readings that a file of detections may need: the one in force first, and then its rivals."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

import numpy as np

from spanbox.core.arrays import Array, Floats, Ints
from spanbox.core.dataset import Dataset
from spanbox.core.errors import StrPath
from spanbox.core.layouts import Layout, layouts_for
from spanbox.data.class_numbers import class_names, numbering, numbers_of
from spanbox.data.interpretation import Interpretation
from spanbox.data.item_matching import ItemMatcher
from spanbox.formats.options import PredOptions
from spanbox.io.sheet import SECONDS_IN
from spanbox.media.durations import frame_rates

_SCHEME_WORDS = {
    "ids": "class numbers that are the truth's own ids",
    "ids-1": "class ids shifted down by one",
    "ids+1": "class ids shifted up by one",
    "coco80": "class numbers that count COCO's 80 classes from 0, not its 91 ids",
    "coco91": "COCO's 91 class ids, for the truth's 80 classes",
}
_WAY_WORDS = {
    "ids": "images named by the truth's ids",
    "ids-1": "image ids shifted down by one",
    "ids+1": "image ids shifted up by one",
    "names": "image ids that are the stems of the file names",
}
_USUAL_RATES = (25, 30)


@dataclass(frozen=True)
class Rival:
    """One answer to one question about the detections."""

    option: str
    words: str
    values: Array  # the truth's row for each item, its label for each class, or each item's factor to its unit
    layout: Layout = Layout("")  # of a rival for the coordinates


@dataclass(frozen=True)
class Rivals:
    items: list[Rival]
    classes: list[Rival]
    coordinates: list[Rival]
    doubted: bool  # something is already known to be amiss, so less evidence will do
    # Whether class numbers that no option explains follow an order that the truth states, or one that was guessed.
    class_order: Literal["settled", "stated", "guessed"]


def rival_readings(
    detections: Dataset, truth: Dataset, taken: Interpretation, pred: PredOptions, listed: StrPath | None
) -> Rivals:
    """A question that an option answers has no rivals. `listed` is the file of `--classes`."""
    stated = pred.first_class is not None or bool(pred.pred_classes)
    classes = _class_rivals(detections, truth, taken.class_names, listed, stated=stated)
    order: Any = "stated" if truth.class_ids or set(detections.classes) <= set(truth.classes) else "guessed"
    if stated or listed is not None or numbers_of(detections) is None:
        order = "settled"
    has_unknown_numbers = len(classes) > 1 and bool((classes[0].values < 0).any())
    items = _item_rivals(taken.matcher, taken.way, truth, stated=bool(pred.pred_ids))
    doubted = bool(taken.doubt) or has_unknown_numbers
    coordinates = _coordinate_rivals(truth, taken, pred)[: 1 if detections.boxes_from else None]
    return Rivals(items, classes, coordinates, doubted, order)


def _item_rivals(matcher: ItemMatcher, way: str, truth: Dataset, *, stated: bool) -> list[Rival]:
    rivals = [Rival(f"--pred-ids {way}", _WAY_WORDS[way], matcher.rows(way))]
    if not stated and truth.numbering == "coco":
        for other in ("names", "ids-1", "ids+1") if way == "ids" else ("ids",):
            rows = matcher.rows_if_clear(other)
            if ((rows >= 0) & (rows != rivals[0].values)).any():
                rivals.append(Rival(f"--pred-ids {other}", _WAY_WORDS[other], rows))
    return rivals


def _class_rivals(
    detections: Dataset, truth: Dataset, names: Sequence[str], listed: StrPath | None, *, stated: bool
) -> list[Rival]:
    position = {name: label for label, name in enumerate(truth.classes)}

    def labels(names: Sequence[str]) -> Ints:
        return np.array([position.get(name, -1) for name in names], np.int64)

    rivals = [Rival("--pred-classes ids", "", labels(names))]
    if stated or numbers_of(detections) is None:
        return rivals
    offers = [
        (f"--first-class {first}", f"class numbers shifted, so that the first class is number {first}", first, None)
        for first in (0, 1, -1)
    ]
    schemes = [(f"--pred-classes {scheme}", words, None, scheme) for scheme, words in _SCHEME_WORDS.items()]
    for option, words, first, scheme in (*offers, *schemes):
        if named := numbering(truth, listed, first, scheme):
            values = labels(class_names(detections, truth, named))
            if np.array_equal(values, rivals[0].values):
                rivals[0] = Rival(option, words, values) if not rivals[0].words else rivals[0]
            elif not any(np.array_equal(values, rival.values) for rival in rivals):
                is_coco = first == 0 and named == numbering(truth, listed, None, "coco80") != numbering(
                    truth, listed, None, "ids-1"
                )
                rivals.append(Rival(option, _SCHEME_WORDS["coco80"] if is_coco else words, values))
    return rivals


def _coordinate_rivals(truth: Dataset, taken: Interpretation, pred: PredOptions) -> list[Rival]:
    layout, usual, unit, sizes = taken.layout, taken.usual_layout, taken.time_unit, taken.sizes

    def factors(layout: Layout, unit: str, rate: float = 0) -> Floats:
        if layout.shares:
            return sizes
        if unit == "frames":
            rates = frame_rates(truth)
            return 1 / np.where(rates > 0, rates, rate or np.inf)[:, None]
        return np.full(sizes.shape, SECONDS_IN[unit])

    statement = layout.option(usual) if truth.axes == 2 else f"{layout.option(usual)} --pred-time-unit {unit}"
    rivals = [Rival(statement, "", factors(layout, unit), layout)]
    if not pred.pred_boxes:
        places: Any = ("first", "last") if usual.score else ("",)
        layouts = (Layout(*choice) for choice in product(layouts_for(truth.axes), (False, True), places))
        rivals += [
            Rival(own.option(usual), own.words(usual), factors(own, unit), own) for own in layouts if own != layout
        ]
    if truth.axes == 1 and not (pred.pred_time_unit or taken.unaligned.states_time_unit or layout.shares):
        units = [*((other, 0) for other in SECONDS_IN), *(("frames", rate) for rate in _USUAL_RATES)]
        rivals += [
            Rival(f"--pred-time-unit {other}", f"times in {other}", factors(layout, other, rate), layout)
            for other, rate in units
            if other != unit
        ]
    return rivals
