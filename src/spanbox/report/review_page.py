"""The page on which a reviewer accepts or rejects each fix. Its script draws one suspect at a time from plain data."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from spanbox.core.arrays import Floats, Ints, Pixels, grouped, pieces
from spanbox.core.dataset import Dataset
from spanbox.core.error_kinds import KINDS
from spanbox.core.errors import Note, SpanboxError, tally
from spanbox.core.notebook import embedded
from spanbox.data.decisions import FORMAT, VERSION, labels_digest
from spanbox.label_errors.results import Audit
from spanbox.label_errors.suspects import Suspects
from spanbox.media.headers import image_files
from spanbox.media.pixels import encode, load_pixels, resized
from spanbox.runtime.digests import digest
from spanbox.runtime.progress import Progress
from spanbox.runtime.workers import in_threads

MOST_SUSPECTS = 10_000
_NEIGHBOURS = 25
_CONTEXT = 2.4  # a view's side, in sides of the suspect
_LEAST_VIEW = 0.12  # of the picture's longer side
_PIXELS = 250e6  # in all views together, which is some 40 MB
_LONGEST_SIDE = 560
_QUALITY = 75

Picture = tuple[str, list[int]]  # a JPEG file as an address, and the corners of the part that it shows


def review_page(audit: Audit, progress: Progress) -> tuple[bytes, tuple[Note, ...]]:
    truth, suspects = audit.truth, audit.suspects[:MOST_SUSPECTS]
    views = _views(truth, suspects)
    pictures, picture_of, notes = _pictures(truth, suspects.item, views, progress)
    if left := len(audit.suspects) - len(suspects):
        notes += (Note(f"suspects after the first {MOST_SUSPECTS:,}, which are not on the page", left),)
    labels = labels_digest(truth)
    data = {
        "file": {"format": FORMAT, "version": VERSION, "labels": labels},
        "key": digest(labels, suspects.item, suspects.row, suspects.kind, suspects.label, suspects.corners),
        "kinds": KINDS,
        "classes": truth.classes,
        "spans": truth.axes == 1,
        "pictures": pictures,
        "suspects": list(_records(truth, suspects, views, picture_of)),
    }
    here = Path(__file__).parent
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(here), autoescape=True, trim_blocks=True)
    page = templates.get_template("review_page.html.jinja").render(
        title=f"Review of {Path(truth.source).name}" if truth.source else "Review",
        lead=" ".join([audit.summary, *(f"Note: {note}." for note in notes)]),
        data=data,
        script=(here / "review_page.js").read_text(encoding="utf-8"),
    )
    return page.encode(), notes


def _views(truth: Dataset, suspects: Suspects) -> Floats:
    """The corners of what is shown of each: the label and its suggestion, with their surroundings."""
    own = np.where(suspects.row[:, None] >= 0, truth.regions.corners[suspects.row], suspects.corners)
    low, high = np.hsplit(own, 2)
    low, high = np.minimum(low, suspects.corners[:, : truth.axes]), np.maximum(high, suspects.corners[:, truth.axes :])
    size = truth.items.size[suspects.item]
    least = _LEAST_VIEW * size.max(1, keepdims=True) if truth.axes == 2 else 0
    limit = np.where(size > 0, np.maximum(size, high), np.inf)
    side = np.minimum(np.maximum(_CONTEXT * (high - low).max(1, keepdims=True), least + 1e-6), limit)
    start = ((low + high - side) / 2).clip(0, limit - side)
    return np.hstack([start, start + side])


def _records(truth: Dataset, suspects: Suspects, views: Floats, picture_of: Ints) -> Iterator[dict[str, Any]]:
    regions = truth.regions
    corners, centres, ignored = regions.corners.round(6), (regions.low + regions.high) / 2, regions.ignored
    order, starts = grouped(regions.item, len(truth.items))

    def shown(row: int) -> dict[str, Any]:
        return {"class": int(regions.label[row]), "corners": corners[row].tolist(), "ignored": bool(ignored[row])}

    for position, (item, row) in enumerate(zip(suspects.item.tolist(), suspects.row.tolist(), strict=True)):
        low, high = np.split(views[position], 2)
        others = order[starts[item] : starts[item + 1]]
        others = others[(others != row) & ((regions.low[others] < high) & (regions.high[others] > low)).all(1)]
        suggestion = suspects.corners[position]
        distance = np.abs(centres[others] - suggestion.reshape(2, -1).mean(0)).sum(1)
        yield {
            "name": truth.items.name[item],
            "item": item + 1,
            "label": row + 1 or None,
            "kind": KINDS[suspects.kind[position]],
            "chance": round(float(suspects.chance[position]), 3),
            "now": shown(row) if row >= 0 else None,
            "suggested": {"class": int(suspects.label[position]), "corners": suggestion.round(6).tolist()},
            "others": list(map(shown, others[distance.argsort()[:_NEIGHBOURS]])),
            "view": views[position].round(6).tolist(),
            "picture": int(picture_of[position]),
        }


def _pictures(
    truth: Dataset, item: Ints, views: Floats, progress: Progress
) -> tuple[list[Picture], Ints, tuple[Note, ...]]:
    """The pictures to embed, and each suspect's among them, or -1. Each photo is decoded once."""
    picture_of = np.full(len(item), -1)
    if truth.items.are_videos or not len(item):
        return [], picture_of, ()
    if not any(truth.items.path):
        return [], picture_of, (Note("no image was found, so the page shows only boxes; --images names their folder"),)
    side = min(np.sqrt(_PIXELS / len(item)), _LONGEST_SIDE)
    used, position = np.unique(item, return_inverse=True)
    members = pieces(*grouped(position, len(used)))
    files, sizes = image_files(truth.items[used]), truth.items.size[used]

    def of_photo(photo: int) -> list[Picture]:
        try:
            pixels = load_pixels(files[photo])
        except SpanboxError:
            return []
        is_as_labelled = not sizes[photo].all() or sizes[photo].tolist() == [pixels.shape[1], pixels.shape[0]]
        return _parts(pixels, views[members[photo]], side) if is_as_labelled else []

    pictures: list[Picture] = []
    for rows, parts in zip(members, in_threads(of_photo, range(len(used)), "Cutting pictures", progress), strict=True):
        if parts:
            picture_of[rows] = len(pictures) + np.arange(len(rows)) % len(parts)
            pictures += parts
    lacking = truth.items.name[np.unique(item[picture_of < 0])]
    return pictures, picture_of, tally("images that are missing, damaged or not of their stated size", lacking)


def _parts(pixels: Pixels, views: Floats, side: float) -> list[Picture]:
    """A picture for each view, or one for all where that takes fewer pixels."""
    size = np.array(pixels.shape[1::-1])
    low = np.floor(views[:, :2]).clip(0, size - 1).astype(np.int64)
    high = np.ceil(views[:, 2:]).clip(low + 1, size).astype(np.int64)
    zoom = np.minimum(side / (high - low).max(1), 1)
    if (high.max(0) - low.min(0)).prod() * zoom.max() ** 2 <= (high - low).prod(1) @ zoom**2:
        low, high, zoom = low.min(0, keepdims=True), high.max(0, keepdims=True), zoom.max(keepdims=True)
    parts = []
    for (left, top), (right, bottom), own in zip(low.tolist(), high.tolist(), zoom.tolist(), strict=True):
        width, height = max(round((right - left) * own), 1), max(round((bottom - top) * own), 1)
        part = encode(resized(pixels[top:bottom, left:right], width, height), ".jpg", _QUALITY)
        parts.append((embedded(part, "jpeg"), [left, top, right, bottom]))
    return parts
