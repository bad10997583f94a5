"""What a recipe will make, before any pixel is touched: a row for each output, with all its changes in one matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask, Objects, grouped, objects, offsets, owners, pieces, ranges
from spanbox.core.dataset import Dataset
from spanbox.core.errors import tally
from spanbox.core.geometry import UNIT_SQUARE, project
from spanbox.core.oriented_boxes import OrientedBoxes
from spanbox.core.polygons import Polygons
from spanbox.core.regions import Regions
from spanbox.core.table import Table, column
from spanbox.data.keypoint_layouts import reordered
from spanbox.data.windows import BoxRule, cut_polygons, interleaved, moved, onto_square
from spanbox.runtime.workers import in_shares

# Fields that are passed on as they are, and so would be wrong once the pixels move.
_PIXEL_FIELDS = ("segmentation", "keypoints", "num_keypoints", "part", "polygon", "point")


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Table):
    source: Ints = column(np.int64, required=True)  # the item that it is made from
    copy: Ints = column(np.int64, required=True)  # 0 for the original
    matrix: Floats = column(np.float64, required=True)  # (rows, 3, 3), in continuous coordinates
    canvas: Floats = column(np.float64, required=True)  # (rows, 2)
    angle: Floats = column(np.float64, required=True)  # degrees anticlockwise, for the manifest
    light: Floats = column(np.float64, required=True)  # (rows, 3): gain, bias and the blur's sigma
    colour: Floats | None = column(np.float64)  # (rows, 2): degrees of hue, and the share that saturation gains
    tile: Ints | None = column(np.int64)  # from 1, among those of one source and copy
    cuts: Floats | None = column(np.float64)  # (rows, cuts, 3, 3): see `windows`
    part: Ints | None = column(np.int64)  # (rows, 4): the source's pixels around what the cuts keep, or 0 if uncut
    held: Objects | None = column(object, blank=None)  # the rows of the regions that the cuts keep
    mirror_orders: Mapping[int, Sequence[int]] = field(default_factory=dict)  # of each class's keypoints

    @classmethod
    def unchanged(cls, dataset: Dataset, rows: Ints) -> Plan:
        zeros = np.zeros(len(rows))
        identity = np.tile(np.eye(3), (len(rows), 1, 1))
        light = np.tile([1.0, 0, 0], (len(rows), 1))
        return cls(rows, np.zeros_like(rows), identity, dataset.items.size[rows], zeros, light)

    @classmethod
    def join(cls, tables: Sequence[Self]) -> Self:
        if most := max(0 if table.cuts is None else table.cuts.shape[1] for table in tables):
            # A cut that is made twice changes nothing.
            repeated = (table._filled("cuts").take(range(most), 1, mode="clip") for table in tables)
            tables = [replace(table, cuts=cuts) for table, cuts in zip(tables, repeated, strict=True)]
        return super().join(tables)

    def _filled(self, name: str) -> Any:
        if getattr(self, name) is not None:
            return getattr(self, name)
        if name == "cuts":
            return self._whole_canvas
        widths = {"colour": 2, "part": 4}
        return np.zeros((len(self), widths[name])) if name in widths else super()._filled(name)

    @property
    def _whole_canvas(self) -> Floats:
        return np.asarray(onto_square(np.maximum(self.canvas, 1)) @ self.matrix)[:, None]

    @property
    def colours(self) -> Floats:
        return np.asarray(self._filled("colour"))

    @property
    def tiles(self) -> Ints:
        return np.asarray(self._filled("tile"))

    @property
    def is_cut(self) -> Mask:
        return np.asarray(self._filled("part").any(1))

    @property
    def is_original(self) -> Mask:
        """The one output, if any, that goes on under its source's name and ids."""
        return np.asarray((self.copy == 0) & (self.tiles == 0))

    @property
    def moves(self) -> Mask:
        return np.array((np.abs(self.matrix - np.eye(3)) > 1e-12).any((1, 2)) | self.is_cut)

    @property
    def changes(self) -> Mask:
        return np.array(self.moves | (self.light != (1, 0, 0)).any(1) | self.colours.any(1))

    def then(self, matrix: Floats, canvas: Floats | None = None) -> Plan:
        """Follow with another transform. Without a `canvas`, one is fitted so that nothing is cut off."""
        if canvas is None:
            corners = project(matrix, UNIT_SQUARE * self.canvas[:, None])
            low, high = corners.min(1), corners.max(1)
            canvas = np.maximum(np.ceil(high - low - 1e-6), 1)
            matrix = _shift((canvas - low - high) / 2) @ matrix
        return replace(self, matrix=matrix @ self.matrix, canvas=canvas)

    def cut(self, origin: Floats, canvas: Floats, dataset: Dataset) -> tuple[Plan, Mask]:
        """Keep a rectangle of each canvas. Also gives the rows that show anything but fill."""
        plan, size = self.then(_shift(-origin), canvas), dataset.items.size[self.source]
        cuts = plan._whole_canvas if self.cuts is None else np.concatenate([self.cuts, plan._whole_canvas], 1)
        shown = cut_polygons(Polygons.from_corners(UNIT_SQUARE * size[:, None]), cuts)
        low, high = shown.bounds(np.zeros_like(size), np.ones_like(size))
        low = np.floor(low + 1e-5).clip(0, size - 1)
        part = np.hstack([low, np.ceil(high - 1e-5).clip(low + 1, size)])
        is_cut = self.is_cut | (canvas < self.canvas).any(1)
        return replace(plan, cuts=cuts, part=part * is_cut[:, None]), shown.areas() > 1e-3

    def windows(self, dataset: Dataset) -> Floats:
        """Each row's cuts, of which the first is its source's own edge."""
        edge = onto_square(np.maximum(dataset.items.size[self.source], 1))[:, None]
        return edge if self.cuts is None else np.concatenate([edge, self.cuts], 1)

    def contents(self, dataset: Dataset) -> tuple[Ints, Ints]:
        """The row, and the data set's region, for each region in each output."""
        order, starts = grouped(dataset.regions.item, len(dataset.items))
        if self.held is None:
            counts = np.diff(starts)[self.source]
            return owners(counts), order[ranges(starts[self.source], counts)]
        of_source = pieces(order, starts)
        held = [of_source[source] if own is None else own for source, own in zip(self.source, self.held, strict=True)]
        return owners(list(map(len, held))), np.concatenate([order[:0], *held])

    def holding(self, row: Ints, region: Ints) -> Plan:
        """With other `contents`."""
        return replace(self, held=objects(pieces(region, offsets(np.bincount(row, minlength=len(self))))))

    def labels(self, dataset: Dataset, rule: BoxRule = "corners") -> Dataset:
        """The data set that the plan makes. Items still have their sources' ids, names and paths."""
        row, region = self.contents(dataset)
        items = replace(dataset.items[self.source], size=self.canvas)
        regions = _with_rule(replace(dataset.regions[region], item=row), rule)
        if regions.id is not None:
            regions = replace(regions, id=np.where(self.is_original[row], regions.id, None))  # type: ignore[call-overload]
        if not (moves := self.moves[row]).any():
            return replace(dataset, items=items, regions=regions)
        fields = () if regions.extra is None else filter(None, regions.extra[moves])
        dropped = (name for own in fields for name in own if name in _PIXEL_FIELDS and own[name])
        notes = tally("parts and other fields with coordinates, dropped from pictures that move", dropped)
        kept = np.ones(len(regions), bool)
        made, kept[moves] = self._moved(regions[moves], self.windows(dataset), rule)
        notes += tally("boxes dropped, since nothing is left of their shape", items.name[row[~kept]])
        regions = interleaved(regions[~moves], made, moves)
        return replace(dataset, items=items, regions=regions if kept.all() else regions[kept]).noting(notes)

    def _moved(self, regions: Regions, cuts: Floats, rule: BoxRule) -> tuple[Regions, Mask]:
        def share(start: int, end: int) -> tuple[Regions, Mask]:
            return moved(regions[start:end], cuts, self.matrix, self.canvas, rule)

        parts, kept = zip(*in_shares(share, len(regions), 64 if regions.masks else len(regions)), strict=True)
        made = reordered(Regions.join(parts), self.mirror_orders, np.linalg.det(self.matrix)[regions.item] < 0)
        if made.extra is not None:
            fields = ({k: v for k, v in (own or {}).items() if k not in _PIXEL_FIELDS} or None for own in made.extra)
            made = replace(made, extra=objects(fields))
        return made, np.concatenate(kept)


def _with_rule(regions: Regions, rule: BoxRule) -> Regions:
    """By the rule `oriented`, every box is an oriented one before it moves."""
    if rule != "oriented":
        return regions
    oriented = regions.oriented or OrientedBoxes.blank(len(regions))
    return replace(regions, oriented=oriented.filled(regions.low, regions.high))


def _shift(offset: Floats) -> Floats:
    shift = np.tile(np.eye(3), (len(offset), 1, 1))
    shift[:, :2, 2] = offset
    return shift
