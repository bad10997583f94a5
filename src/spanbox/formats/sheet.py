"""CSV files and spreadsheets of boxes or spans, one a row. From 0: `xmax - xmin` is the width."""

from collections import Counter
from collections.abc import Set
from pathlib import Path
from typing import Any

import numpy as np

from spanbox.core.arrays import Array, Floats, Ints, factorize, objects
from spanbox.core.dataset import Dataset, Items
from spanbox.core.errors import Note, SpanboxError, tally
from spanbox.core.regions import Regions
from spanbox.formats.locate import locate
from spanbox.formats.numbers import tidy
from spanbox.formats.reading import Reading, checked, flags, lost, numbered_classes, one_split_each, refuse
from spanbox.formats.tables import Sheet, csv_text
from spanbox.media.names import folded
from spanbox.runtime.outputs import MANIFEST

LABELS, IMAGES = "annotations.csv", "images"
_CORNERS, _TIMES, _FRAMES = ("xmin", "ymin", "xmax", "ymax"), ("start", "end"), ("start frame", "end frame")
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


def read(path: Path, reading: Reading) -> Dataset:
    """A row with only a file name is an item without regions."""
    if path.is_dir():
        path /= LABELS
    whole = Sheet.read(
        path, _SPELLINGS, lambda has: "file" in has and bool(_region_columns(has)), _WANTED, reading.columns
    )
    columns = _region_columns(whole.cells.keys())
    assert columns is not None
    axes = len(columns) // 2
    if "class" not in whole and (axes == 2 or reading.truth is None) and not reading.unnamed:
        raise SpanboxError("has no column of classes; name it `class` or `label`", path)
    row_item, names = factorize(whole.text("file"))
    filled = [row for row, cells in enumerate(zip(*(whole.cells[name] for name in columns), strict=True)) if any(cells)]
    if axes == 1 and "class" in whole:  # a named action without times is a slip, not a background
        timeless = np.array(list(map(bool, whole.cells["class"])), bool)
        timeless[filled] = False
        refuse(timeless, "the start and the end are empty", whole.place)
    if "proposal" in whole:
        wanted = whole.numbers("proposal", 0) == (reading.truth is not None)
        filled = [row for row in filled if wanted[row]]
    sheet = whole if len(filled) == len(row_item) else whole.rows(filled)

    corners = sheet.times(*columns) if axes == 1 else np.column_stack([sheet.numbers(name) for name in columns])
    if axes == 2 and columns != _CORNERS:
        corners[:, 2:] += corners[:, :2]
    if axes == 2 and len(corners) and corners.max() <= 1.001 and (corners % 1).any():
        raise SpanboxError("every coordinate is at most 1, but a table of boxes holds pixels, not shares", path)
    typed = sheet.text("class") if "class" in sheet else ["proposal"] * len(filled)
    spelling = {} if (path.parent / MANIFEST).is_file() else _usual_spellings(typed)
    label, classes = numbered_classes([spelling.get(name, name) for name in typed] if spelling else typed)
    if reading.truth is not None and "score" not in sheet and not reading.unnamed:
        raise SpanboxError("detections need a `score` column", path)
    regions = Regions.from_corners(
        row_item[filled],
        label,
        corners,
        score=sheet.numbers("score") if "score" in sheet and (reading.truth or all(sheet.cells["score"])) else None,
        difficult=flags(sheet.numbers("difficult", 0)),
        crowd=flags(sheet.numbers("crowd", 0)),
    )

    def per_item(name: str) -> Floats:
        return _per_item(whole, name, row_item, len(names))

    known: dict[str, Any] = {}
    if axes == 2 and "width" not in columns:
        known["size"] = np.column_stack([per_item("width"), per_item("height")])
    if axes == 1:
        # A `duration` column may as well hold each span's own length.
        own_length = np.allclose(sheet.numbers("duration", 0), corners[:, 1] - corners[:, 0], atol=0.11)
        duration = np.zeros(len(names)) if own_length and corners[:, 0].any() else per_item("duration")
        fps = per_item("fps")
        frames = (
            per_item("frames") if not np.allclose(sheet.numbers("frames", 0), np.diff(corners).T, atol=1) else 0 * fps
        )
        frames = np.where(frames > 0, frames, np.rint(duration * fps))
        known |= {"size": np.divide(frames, fps, out=duration, where=(duration == 0) & (fps > 0)), "frames": frames}
        known["fps"] = fps
    splits = whole.text("split", required=False)
    # A column of numbers, such as the six subsets of Flickr Logos, is no split into training and test.
    listings = [] if all(s.isdecimal() for s in splits if s) else list(zip(row_item.tolist(), splits, strict=True))
    known["split"], notes = one_split_each(names, listings)
    notes += tally("class names read as their commoner spelling", (f"{a} as {b}" for a, b in spelling.items()))
    if reading.details:
        known["path"] = locate(names, path, reading.media, videos=axes == 1)
    numbering = "frames" if columns == _FRAMES else "csv"
    return Dataset(Items.of(names, axes, **known), classes, checked(regions, sheet.place), None, numbering, notes=notes)


def _usual_spellings(names: list[str]) -> dict[str, str]:
    """People type `Run` and `run` for one class. Single letters stay apart, since reading text needs `a` and `A`."""
    usual: dict[str, str] = {}
    spellings = {
        name: usual.setdefault(folded(name), name) for name, _ in Counter(names).most_common() if len(name) > 1
    }
    return {name: common for name, common in spellings.items() if name != common}


def _per_item(sheet: Sheet, name: str, item: Ints, items: int) -> Floats:
    """A column that describes the image or video, and so must agree on all its rows."""
    values, result = sheet.numbers(name, 0), np.zeros(items)
    np.maximum.at(result, item, values)
    refuse((values != 0) & (values != result[item]), f"the {name} differs between the rows of one file", sheet.place)
    return result


def table_text(dataset: Dataset, names: list[str] | None = None, **more: Array) -> bytes:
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
    corners, sizes = map(of_regions, tidy(regions.corners.T)), map(of_items, tidy(items.size.T))
    if dataset.axes == 2:
        columns = {"filename": files, "class": classes, **dict(zip(_CORNERS, corners, strict=True))}
        columns |= dict(zip(("width", "height"), sizes, strict=True))
    else:
        columns = {"video": files, **dict(zip(_TIMES, corners, strict=True)), "label": classes}
        columns |= {"video_duration": next(sizes)} if items.size.any() else {}
        columns |= {"fps": of_items(items.fps.tolist())} if items.fps.any() else {}
        columns |= {"frame_count": of_items(items.frames.tolist())} if items.frames.any() else {}
    for name, values in (
        {"score": regions.score, "difficult": regions.difficult, "iscrowd": regions.crowd} | more
    ).items():
        if values is not None:
            columns[name] = of_regions((values * 1).tolist())
    if any(items.split):
        columns["split"] = of_items(items.split)
    return csv_text(columns)


def write(dataset: Dataset, folder: Path) -> tuple[Note, ...]:
    names = [f"{IMAGES}/{name}" for name in dataset.items.name] if dataset.axes == 2 else None
    (folder / LABELS).write_bytes(table_text(dataset, names))
    return lost(dataset.regions, "CSV", "outline", "extra")
