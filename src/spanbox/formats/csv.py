"""CSV files and spreadsheets of boxes or spans, one a row. From 0: `xmax - xmin` is the width."""

from collections import Counter
from collections.abc import Callable, Sequence, Set
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from spanbox.core.arrays import Array, Floats, Ints, factorize, objects
from spanbox.core.dataset import Dataset, Items, Unit
from spanbox.core.errors import Note, SpanboxError, StrPath, refuse, tally
from spanbox.core.regions import CORNER_NAMES, Regions, checked
from spanbox.formats.records import ReadJob, flags, one_split_each
from spanbox.io.class_list import numbered_classes
from spanbox.io.names import folded
from spanbox.io.numbers import tidy
from spanbox.io.sheet import Sheet, csv_text
from spanbox.media.durations import LENGTH_LIMIT, completed
from spanbox.media.locate import locate
from spanbox.runtime.outputs import MANIFEST

LABELS, IMAGES = "annotations.csv", "images"
_CORNERS, _TIMES = CORNER_NAMES[2], CORNER_NAMES[1]
_FRAMES = ("start frame", "end frame")
_SPELLINGS = {
    name: tuple(usual.split())
    for name, usual in {
        "file": "filename imagename imagepath filepath image file path img imageid video videoname videoid videofile "
        "videopath clip recording",
        "class": "class classname label labelname category categoryname action activity behavior behaviour event "
        "classid categoryid labelid name",
        "xmin": "xmin x1 left minx bboxx bboxleft xtl x",
        "ymin": "ymin y1 top miny bboxy bboxtop ytl y",
        "xmax": "xmax x2 right maxx xbr",
        "ymax": "ymax y2 bottom maxy ybr",
        "box width": "bboxwidth boxwidth bboxw w",
        "box height": "bboxheight boxheight bboxh h",
        "width": "imagewidth imgwidth width",
        "height": "imageheight imgheight height",
        "start": "start starttime tstart starts startsec startseconds starttimestamp begin begintime onset from",
        "end": "end endtime tend ends endsec endseconds endtimestamp stop stoptime stoptimestamp finish offset to",
        "start frame": "startframe framestart firstframe fstart",
        "end frame": "endframe frameend lastframe stopframe fend",
        "duration": "videoduration videolength totalduration duration",
        "fps": "fps framerate",
        "frames": "framecount numframes totalframes frames",
        "score": "score conf confidence probability prob",
        "split": "split subset set",
        "difficult": "difficult diff",
        "crowd": "iscrowd crowd isgroupof",
        "proposal": "isproposal",  # a converted proposal list has truths and proposals
    }.items()
}
_WANTED = "filename, class, xmin, ymin, xmax, ymax (boxes) or video, start, end, label (spans)"


def _region_columns(columns: Set[str]) -> tuple[str, ...] | None:
    sized = [("xmin", "ymin", "box width", "box height"), ("xmin", "ymin", "width", "height")]
    return next((names for names in (_CORNERS, *sized, _TIMES, _FRAMES) if columns >= set(names)), None)


def recognise(start: bytes, path: Path) -> bool:
    """Any text may be a table, and the reader says what it lacks."""
    return not start.startswith(b"{")


def read(path: Path, job: ReadJob) -> Dataset:
    """A row with only a file name is an item without regions."""
    whole = Sheet.read(path, _SPELLINGS, lambda has: "file" in has and bool(_region_columns(has)), _WANTED, job.columns)
    columns = _region_columns(whole.cells.keys())
    assert columns is not None
    axes = len(columns) // 2
    if "class" not in whole and (axes == 2 or not job.detections) and not job.unnamed:
        raise SpanboxError("has no column of classes; name it `class` or `label`", path)
    by_hand = not (path.parent / MANIFEST).is_file() and "proposal" not in whole
    files, notes = _as_usually_spelt(whole.text("file"), "video", by_hand and axes == 1 and not job.detections)
    row_item, names = factorize(files)
    filled = _region_rows(whole, columns, proposals=job.detections)
    sheet = whole if len(filled) == len(row_item) else whole.rows(filled)
    corners = sheet.times(*columns) if axes == 1 else _box_corners(sheet, columns)
    typed = sheet.text("class") if "class" in sheet else ["proposal"] * len(filled)
    typed, respelt = _as_usually_spelt(typed, "class", by_hand)
    label, classes = numbered_classes(typed)
    if job.detections and "score" not in sheet and not job.unnamed:
        raise SpanboxError("detections need a `score` column", path)
    scored = "score" in sheet and (job.detections or all(sheet.cells["score"]))
    regions = Regions.unchecked(
        row_item[filled],
        label,
        corners,
        score=sheet.numbers("score") if scored else None,
        difficult=flags(sheet.numbers("difficult", 0)),
        crowd=flags(sheet.numbers("crowd", 0)),
    )

    per_item = partial(_per_item, whole, row_item, len(names))
    known: dict[str, Any] = {}
    if axes == 1:
        known = _video_lengths(sheet, corners, per_item, len(names))
    elif "width" not in columns:
        known["size"] = np.column_stack([per_item("width"), per_item("height")])
    splits, _ = _as_usually_spelt(whole.text("split", required=False), "split", by_hand)
    # A column of numbers, such as the six subsets of Flickr Logos, is no split into training and test.
    listings = [] if all(s.isdecimal() for s in splits if s) else list(zip(row_item.tolist(), splits, strict=True))
    known["split"], leaks = one_split_each(names, listings)
    notes += respelt + leaks
    if job.details:
        known["path"] = locate(names, path, job.media, videos=axes == 1)
    unit: Unit = "frames" if columns == _FRAMES or (axes == 1 and job.time_unit == "frames") else "natural"
    items = Items.of(names, axes, **known)
    return Dataset(
        items, classes, checked(regions, sheet.place), numbering="csv", sources=(str(path),), notes=notes, unit=unit
    )


def _region_rows(sheet: Sheet, columns: Sequence[str], *, proposals: bool) -> list[int]:
    """The rows that hold a region. A converted list has both truths and `proposals`, and only one kind is wanted."""
    filled = np.array(list(map(any, zip(*(sheet.cells[name] for name in columns), strict=True))), bool)
    if len(columns) == 2 and "class" in sheet:  # a named action without times is a slip, not a background
        named = np.array(list(map(bool, sheet.cells["class"])), bool)
        refuse(named & ~filled, "the start and the end are empty", sheet.place)
    if "proposal" in sheet:
        filled &= sheet.numbers("proposal", 0) == proposals
    return list(np.flatnonzero(filled).tolist())


def _box_corners(sheet: Sheet, columns: tuple[str, ...]) -> Floats:
    corners = np.column_stack([sheet.numbers(name) for name in columns])
    if columns != _CORNERS:
        corners[:, 2:] += corners[:, :2]
    if len(corners) and corners.max() <= 1.001 and (corners % 1).any():
        raise SpanboxError("every coordinate is at most 1, but a table of boxes holds pixels, not shares", sheet.path)
    return corners


def _video_lengths(sheet: Sheet, spans: Floats, per_item: Callable[[str], Floats], videos: int) -> dict[str, Floats]:
    """A column called `duration` or `frames` may as well hold each span's own length, and then says nothing."""
    length, unknown = spans[:, 1] - spans[:, 0], np.zeros(videos)
    own_duration = np.allclose(sheet.numbers("duration", 0), length, atol=0.11) and spans[:, 0].any()
    own_frames = np.allclose(sheet.numbers("frames", 0), length, atol=1)
    fps = per_item("fps")
    frames, duration = completed(
        unknown if own_frames else per_item("frames"), fps, unknown if own_duration else per_item("duration")
    )
    return {"size": duration, "frames": frames, "fps": fps}


def _as_usually_spelt(names: list[str], kind: str, wanted: bool) -> tuple[list[str], tuple[Note, ...]]:
    """People type `Run` and `run` for one thing. Single letters stay apart, since reading text needs `a` and `A`."""
    usual: dict[str, str] = {}
    changes = {
        name: common
        for name, _ in Counter(names if wanted else ()).most_common()
        if len(name) > 1 and (common := usual.setdefault(folded(name), name)) != name
    }
    notes = tally(f"{kind} names read as their commoner spelling", (f"{a} as {b}" for a, b in changes.items()))
    return [changes.get(name, name) for name in names] if changes else names, notes


def _per_item(sheet: Sheet, item: Ints, items: int, name: str) -> Floats:
    """A column that describes the image or video, and so must agree on all its rows."""
    values, result = sheet.numbers(name, 0), np.zeros(items)
    refuse((values < 0) | (values > LENGTH_LIMIT), f"the {name} is negative or far too large", sheet.place)
    np.maximum.at(result, item, values)
    refuse((values != 0) & (values != result[item]), f"the {name} differs between the rows of one file", sheet.place)
    return result


def table_text(dataset: Dataset, names: list[str] | None = None, **more: Array | None) -> bytes:
    """A row for each region, and one with no region for each item that has none."""
    items, regions = dataset.items, dataset.regions
    empty = np.flatnonzero(dataset.regions_per_item() == 0)
    item = np.concatenate([regions.item, empty])
    order = np.argsort(item, kind="stable")

    def of_regions(values: Any) -> Any:
        return objects([*values, *[""] * len(empty)])[order].tolist()

    def of_items(values: Any) -> Any:
        return objects(values)[item[order]].tolist()

    files = of_items(names or map(str, items.id))
    classes = of_regions(objects(dataset.classes)[regions.label])
    corners = map(of_regions, tidy(regions.corners.T))
    sizes = (of_items(side or "" for side in sides) for sides in tidy(items.size.T))
    if dataset.axes == 2:
        columns = {"filename": files, "class": classes, **dict(zip(_CORNERS, corners, strict=True))}
        columns |= dict(zip(("width", "height"), sizes, strict=True))
    else:
        columns = {"video": files, **dict(zip(_TIMES, corners, strict=True)), "label": classes}
        columns |= {"video_duration": next(sizes)} if items.size.any() else {}
        columns |= {"fps": of_items(items.fps.tolist())} if items.fps.any() else {}
        columns |= {"frame_count": of_items(items.frames.tolist())} if items.frames.any() else {}
    optional = {"score": regions.score, "difficult": regions.difficult, "iscrowd": regions.crowd} | more
    for name, values in optional.items():
        if values is not None:
            columns[name] = of_regions((values * 1).tolist())
    if any(items.split):
        columns["split"] = of_items(items.split)
    return csv_text(columns)


def detections_text(detections: Dataset, path: StrPath) -> bytes:
    """Images go by their file names, unless only their ids tell them apart."""
    names = detections.items.name.tolist()
    return table_text(detections, names if detections.axes == 2 and len(set(names)) == len(names) else None)


def write(dataset: Dataset, folder: Path) -> tuple[Note, ...]:
    names = [f"{IMAGES}/{name}" for name in dataset.items.name] if dataset.axes == 2 else None
    (folder / LABELS).write_bytes(table_text(dataset, names))
    return ()
