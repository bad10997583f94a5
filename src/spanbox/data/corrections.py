"""Apply the fixes that a reviewer accepted. A label that is renamed or moved keeps its id, its flags and its fields."""

from dataclasses import replace
from typing import Any

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask, distinct, objects
from spanbox.core.dataset import Dataset
from spanbox.core.error_kinds import BADLY_PLACED, KINDS, MISSING, ON_NOTHING, REPEATED, WRONG_CLASS
from spanbox.core.errors import tally
from spanbox.core.federation import ABSENT, PARTLY_LABELLED, is_federated
from spanbox.core.geometry import linear
from spanbox.core.regions import SHAPES, Regions
from spanbox.data.changes import Change, region_changes
from spanbox.data.decisions import Fixes
from spanbox.formats.drawings.shape import SCORE, bounds_of_shapes
from spanbox.formats.registry import FORMATS

_OUTLINES = ("polygons", "masks", "oriented")


def corrected(dataset: Dataset, fixes: Fixes) -> tuple[Dataset, list[Change]]:
    before, new = dataset.regions, fixes[fixes.kind == MISSING]
    added = Regions.from_corners(new.item, new.label, new.corners)
    changes = list(region_changes(dataset, "added", KINDS[MISSING], after=added))

    edits = fixes[np.isin(fixes.kind, (WRONG_CLASS, BADLY_PLACED))]
    label = before.label.copy()
    label[edits.row] = edits.label
    shift = np.abs(edits.corners - before.corners[edits.row]).max(1)
    moves = edits[shift > 1e-4 * before.size[edits.row].max(1)]  # less is a spreadsheet's rounding
    after = _moved(replace(before, label=label), moves.row, moves.corners, dataset.items.size)

    # A reviewer may have edited the suggestion, so the verb goes by what has changed and not by the kind.
    is_moved, is_renamed = np.isin(fixes.row, moves.row), np.isin(fixes.row, np.flatnonzero(label != before.label))
    goes = np.isin(fixes.kind, (ON_NOTHING, REPEATED))
    verbs = {
        "renamed": is_renamed & ~is_moved,
        "moved": is_moved & ~is_renamed,
        "renamed and moved": is_renamed & is_moved,
    }
    for verb, chosen in (verbs | {"removed": goes}).items():
        for kind in distinct(fixes.kind[chosen]):
            rows = fixes.row[chosen & (fixes.kind == kind)]
            changes += region_changes(
                dataset, verb, KINDS[kind], before[rows], None if verb == "removed" else after[rows]
            )
    idle = (fixes.kind != MISSING) & ~(is_moved | is_renamed | goes)
    dataset = dataset.noting(tally("accepted fixes that change nothing", dataset.items.name[fixes.item[idle]]))
    keep = ~np.isin(np.arange(len(before)), fixes.row[goes])
    if len(added) and dataset.format in FORMATS and FORMATS[dataset.format].for_tool:
        after = _with_scores_as_fields(after)
    result = replace(dataset, regions=Regions.join([after[keep], added]))
    if any(before.has(shape).any() for shape in SHAPES):
        result = result.noting(
            tally("added labels, which are boxes without a finer shape", dataset.items.name[new.item])
        )
    return _with_true_lists(result, dataset, Fixes.join([new, edits])), changes


def _with_scores_as_fields(regions: Regions) -> Regions:
    """As they are read beside labels that people added, which must not pass for a model's."""
    if regions.score is None:
        return regions
    fields = [None] * len(regions) if regions.extra is None else regions.extra
    scored = ((own or {}) | {SCORE: score} for own, score in zip(fields, regions.score.tolist(), strict=True))
    return replace(regions, score=None, extra=objects(scored))


def _moved(regions: Regions, rows: Ints, corners: Floats, sizes: Floats) -> Regions:
    """An outline is stretched with its box, unless it fits the new one better as it is. Keypoints stay."""
    if not len(rows):
        return regions
    old = regions[rows]
    low, high = np.hsplit(corners, 2)
    stretch = (high - low) / np.where(old.size > 0, old.size, high - low + 1e-12)
    shapes: dict[str, Any] = {name: getattr(old, name) for name in SHAPES}
    area = None if old.area is None else (old.area * stretch.prod(1)).round(3)
    for name in _OUTLINES:
        if (shape := shapes[name]) is None:
            continue
        bounds = np.hstack(shape.bounds(old.low, old.high))
        stays = shape.present & (np.abs(bounds - corners).sum(1) < np.abs(bounds - old.corners).sum(1))
        matrices = linear(stretch[:, 0], 0, 0, stretch[:, 1])
        matrices[:, :2, 2] = low - old.low * stretch
        canvases = shape.size.astype(np.float64) if name == "masks" else sizes[old.item]
        alone = Regions(np.arange(len(old)), old.label, old.low, old.high, **{name: shape})
        shapes[name] = getattr(alone.transformed(matrices, canvases), name).replaced(stays, shape[stays])
        if area is not None and old.area is not None:
            area = np.where(stays, old.area, area)
    moved = old.moved(low, high, area=area, **shapes)
    # A turned box or a mask seldom fills the new box exactly. A label that was only its outline gets no second shape.
    follows = _fits_its_outline(old) & ~_fits_its_outline(moved)
    bounds = _outline_bounds(moved)
    low, high = np.hsplit(np.where(follows[:, None] & ~np.isnan(bounds), bounds, corners), 2)
    order = np.arange(len(regions))
    order[rows] = len(regions) + np.arange(len(rows))
    return Regions.join([regions, moved.moved(low, high, area=area, **shapes)])[order]


def _outline_bounds(regions: Regions) -> Floats:
    """NaN without an outline."""
    return regions.corners * np.nan if regions.axes == 1 else bounds_of_shapes(replace(regions, keypoints=None))


def _fits_its_outline(regions: Regions) -> Mask:
    return np.asarray(np.isclose(_outline_bounds(regions), regions.corners, rtol=0, atol=0.01).all(1))


def _with_true_lists(result: Dataset, before: Dataset, gained: Fixes) -> Dataset:
    """In LVIS, a class that an image gains is no longer absent, and is not fully labelled unless it was checked."""
    if result.items.extra is None or not is_federated(result):
        return result
    extra, classes = result.items.extra.copy(), len(result.classes)
    cell = gained.item * classes + gained.label
    new_cells = np.setdiff1d(cell, before.regions.item * classes + before.regions.label)
    for item, label in zip(*np.divmod(new_cells, classes), strict=True):
        fields, name = extra[item] or {}, result.classes[label]
        if name in fields.get(ABSENT, ()):
            extra[item] = fields | {ABSENT: [other for other in fields[ABSENT] if other != name]}
        elif ABSENT in fields:
            extra[item] = fields | {PARTLY_LABELLED: list(dict.fromkeys([*fields.get(PARTLY_LABELLED, ()), name]))}
    return replace(result, items=replace(result.items, extra=extra))
