"""Which image or video of the truth each detection is on: by the truth's ids, or by its file names."""

from functools import partial

import numpy as np

from spanbox.core.arrays import Ints
from spanbox.core.dataset import Dataset
from spanbox.core.errors import SpanboxError
from spanbox.io.name_matcher import NameTie, match_names
from spanbox.io.names import stem

ID_SHIFTS = {"ids": 0, "ids-1": -1, "ids+1": 1}


class ItemMatcher:
    """Each way gives the truth's row for every item of the detections, or -1."""

    def __init__(self, detections: Dataset, truth: Dataset, subset: str | None = None) -> None:
        self._detections, self._truth = detections, truth
        self._preferred = None if subset is None else truth.in_split(subset)
        self._known: dict[str, Ints] = {}

    def rows(self, way: str) -> Ints:
        if way not in self._known:
            self._known[way] = self._rows(way)
        return self._known[way]

    def _rows(self, way: str) -> Ints:
        asked, items = self._detections.items, self._truth.items
        match = partial(match_names, source=self._detections.source, preferred=self._preferred)
        if way in ID_SHIFTS:
            offered = [str(id_ + ID_SHIFTS[way] if isinstance(id_, int) else id_) for id_ in items.id]
            if len(set(offered)) < len(offered):
                offered = [f"{split}/{id_}" for split, id_ in zip(items.split, offered, strict=True)]
            return match(list(map(str, asked.id)), offered)
        names, offered = asked.name.tolist(), items.name.tolist()
        if len(set(offered)) < len(offered):
            offered = [f"{split}/{name}" for split, name in zip(items.split, offered, strict=True)]
        if not all(map(str.isdecimal, names)):
            return match(names, offered)
        stems = list(map(stem, offered))
        if set(names) <= set(stems):
            return match(names, stems)
        return match(*([name.lstrip("0") or "0" for name in side] for side in (names, stems)))  # as numbers

    def rows_if_clear(self, way: str) -> Ints:
        try:
            return self.rows(way)
        except NameTie:
            return np.full(len(self._detections.items), -1)

    def way(self) -> str:
        """The likelier way if it finds every item, and else the one that finds more."""
        detections, truth = self._detections, self._truth
        by_id = bool(detections.unaligned and detections.unaligned.ids_are_numbers and truth.numbering == "coco")
        first, second = ("ids", "names") if by_id or not detections.unaligned else ("names", "ids")
        rows = self.rows_if_clear(first)
        # The key of a table's row may as well be either, which only matters where they disagree.
        may_be_either = detections.format in ("tsv", "csv") and truth.numbering == "coco"
        if ((rows >= 0).all() and not may_be_either) or (first == "names" and self._is_tied(first)):
            return first
        others = self.rows_if_clear(second)
        if (rows >= 0).all() and (others >= 0).all() and (differ := rows != others).any():
            row = differ.argmax()
            both = f"the name of {truth.items.name[rows[row]]} and the id of {truth.items.name[others[row]]}"
            cause = f"{detections.items.id[row]!r} is both {both}; say which with --pred-ids names or --pred-ids ids"
            raise SpanboxError(cause, detections.source)
        if by_id:  # a few ids are numbers of other images' files by chance, so names must explain them all
            return second if (others >= 0).all() and not self._is_tied(first) else first
        return second if np.count_nonzero(others >= 0) > np.count_nonzero(rows >= 0) else first

    def _is_tied(self, way: str) -> bool:
        try:
            self.rows(way)
        except NameTie:
            return True
        return False


def match_items(detections: Dataset, truth: Dataset) -> Ints:
    matcher = ItemMatcher(detections, truth)
    return matcher.rows(matcher.way())
