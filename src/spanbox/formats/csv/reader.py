"""Read a table of boxes or spans."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence, Set
from dataclasses import replace
from functools import partial
from itertools import compress, product
from pathlib import Path
from typing import Any

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask, factorize, objects
from spanbox.core.dataset import Dataset, Items, Unaligned, Unit
from spanbox.core.errors import SpanboxError, some
from spanbox.core.layouts import to_corners
from spanbox.core.regions import CORNER_NAMES, Regions
from spanbox.formats.csv import in_videos
from spanbox.formats.options import TIME_UNITS
from spanbox.formats.records import ReadJob, flags, one_split_each, optional
from spanbox.formats.splits import stated_splits
from spanbox.io.class_list import class_name, numbered_classes
from spanbox.io.files import file_start, kind_of
from spanbox.io.names import folded, without_suffix
from spanbox.io.numbers import typed_value
from spanbox.io.rows import CLOCK_CELL, unescaped
from spanbox.io.sheet import SECONDS_IN, Sheet, known_columns, unit_named
from spanbox.media.durations import LENGTH_LIMIT, completed
from spanbox.media.headers import ImageFile
from spanbox.media.locate import locate
from spanbox.runtime.inventory import MANIFEST

_CORNERS, _TIMES = CORNER_NAMES[2], CORNER_NAMES[1]
_IMAGE_SIZE = ("image width", "image height")
_FRAMES = ("start frame", "end frame")
SPELLINGS = {
    name: tuple(usual.split())
    for name, usual in {
        "file": "filename imagename imagepath filepath image file path img imageid video videoname videoid videofile "
        "videopath mediafilename mediafile clip recording sequence seq",
        "class": "class classname label labelname category categoryname action activity behavior behaviour event "
        "classid categoryid labelid name",
        "xmin": "xmin x1 left minx bboxx bboxleft bbleft xtl x",
        "ymin": "ymin y1 top miny bboxy bboxtop bbtop ytl y",
        "xmax": "xmax x2 right maxx xbr",
        "ymax": "ymax y2 bottom maxy ybr",
        "x centre": "xcenter xcentre centerx centrex cx xc",
        "y centre": "ycenter ycentre centery centrey cy yc",
        "box width": "bboxwidth bbwidth boxwidth bboxw w",
        "box height": "bboxheight bbheight boxheight bboxh h",
        "image width": "imagewidth imgwidth framewidth videowidth imagew imgw",
        "image height": "imageheight imgheight frameheight videoheight imageh imgh",
        "width": "width",  # the box's, unless other columns give that
        "height": "height",
        "start": "start starttime tstart starts startsec startseconds starttimestamp begin begintime onset from",
        "end": "end endtime tend ends endsec endseconds endtimestamp stop stoptime stoptimestamp finish offset to",
        "start frame": "startframe framestart firstframe fstart",
        "end frame": "endframe frameend lastframe stopframe fend",
        "duration": "videoduration videolength totalduration totallength duration",
        "fps": "fps framerate",
        "frames": "framecount numframes totalframes frames",
        "unit": "timeunit timeunits unit units",
        "score": "score conf confidence probability prob",
        "split": "split subset set",
        "difficult": "difficult diff",
        "crowd": "iscrowd crowd isgroupof",
        "proposal": "isproposal",  # a converted proposal list has truths and proposals
    }.items()
}
_ALL_SPELLINGS = SPELLINGS | in_videos.SPELLINGS
_WANTED = "filename, class, xmin, ymin, xmax, ymax (boxes) or video, start, end, label (spans)"


def _region_columns(columns: Set[str]) -> tuple[str, ...] | None:
    places, sizes = (("xmin", "ymin"), ("x centre", "y centre")), (("box width", "box height"), ("width", "height"))
    sized = [place + size for place, size in product(places, sizes)]
    return next((names for names in (_CORNERS, *sized, _TIMES, _FRAMES) if columns >= set(names)), None)


def _header_is_enough(columns: Set[str]) -> bool:
    regions = _region_columns(columns)
    return regions is not None and ("file" in columns or ("frame" in columns and len(regions) == 4))


def is_label_file(path: str) -> bool:
    if kind_of(path) != ".csv":
        return False
    if _known_layout(Path(path)):
        return True
    for line in file_start(path).decode(errors="replace").splitlines()[:10]:
        if _header_is_enough(known := known_columns(re.split(r"[,;\t|]", line)[:100], _ALL_SPELLINGS)):
            return "score" not in known
    return False


def recognise(start: bytes, path: Path) -> bool:
    """Any text may be a table, and the reader says what it lacks."""
    return not start.startswith(b"{")


def read(path: Path, job: ReadJob) -> Dataset:
    """A row with only a file name is an item without regions."""
    whole = Sheet.read(path, _ALL_SPELLINGS, _header_is_enough, _WANTED, job.columns or _known_layout(path), job.bad)
    columns = _region_columns(whole.cells.keys())
    assert columns is not None
    axes = len(columns) // 2
    in_frames = axes == 2 and in_videos.is_in_frames(whole)
    is_unnamed = "file" not in whole
    whole = _with_splits_and_units(in_videos.with_defaults(whole) if in_frames else in_videos.as_other_fields(whole))
    whole, class_numbers = _with_class_names(whole)
    if "class" not in whole and (axes == 2 or not job.detections) and not job.unnamed:
        raise SpanboxError("has no column of classes; name it `class` or `label`", path)
    if job.detections and "score" not in whole and not (job.unnamed or in_frames):
        raise SpanboxError("detections need a `score` column", path)
    whole.text("file")
    whole = whole.rows(~whole.bad)
    whole = whole.rows(~_footers(whole, job))
    by_hand = not (path.parent / MANIFEST).is_file() and "proposal" not in whole
    files = _as_usually_spelt(whole.text("file"), "video", by_hand and axes == 1 and not job.detections, job)
    row_item, names = factorize(files)
    filled = _region_rows(whole, columns, proposals=job.detections)
    sheet, item = whole.rows(filled), row_item[filled]
    per_item = partial(_per_item, whole, row_item, len(names))

    unit: Unit = "natural"
    known: dict[str, Any] = {}
    if axes == 1:
        corners, unit, unaligned = _spans(sheet, columns, job)
        known |= _video_lengths(sheet, corners, per_item, len(names))
    else:
        size_columns = ("width", "height") if "image width" not in whole and "width" not in columns else _IMAGE_SIZE
        measured = _IMAGE_SIZE if columns == _CORNERS and _has_box_sizes(sheet) else size_columns
        known["size"] = np.column_stack([per_item(name) for name in measured])
        corners, unaligned = _boxes(sheet, columns)
        if unaligned.layout.endswith("shares") and not job.detections:
            known["size"] = _sizes_for_shares(known["size"], np.unique(item), names, path, job)
            corners *= np.tile(known["size"][item], 2)
    in_time: dict[str, Any] = {}
    if in_frames:
        known |= in_videos.video_columns(per_item)
        in_time = in_videos.frame_columns(sheet, item, known, job.notes)
    typed = sheet.text("class") if "class" in sheet else ["proposal"] * len(item)
    label, classes = numbered_classes(_as_usually_spelt(typed, "class", by_hand, job))
    scored = "score" in sheet and (job.detections or all(sheet.cells["score"]))
    splits = _as_usually_spelt(whole.text("split", required=False), "split", by_hand, job)
    # A column of numbers, such as the six subsets of Flickr Logos, is no split into training and test.
    is_split = not all(split.isdecimal() for split in splits if split)
    known["split"] = one_split_each(names, zip(row_item.tolist(), splits, strict=True) if is_split else (), job)

    extra = None
    if job.details:
        used = {"file", "class", "difficult", "crowd", "proposal", *columns, *["score"] * scored, *["split"] * is_split}
        used |= set(size_columns) if axes == 2 else {"duration", "fps", "frames"}
        used |= {"fps", "frames", *in_videos.SPELLINGS} if in_frames else set()
        fields = _other_fields(whole, used)
        extra = optional(list(compress(fields, filled)))
        of_items = dict(zip(row_item[~filled].tolist(), compress(fields, ~filled), strict=True))
        known["extra"] = None if "proposal" in whole else optional([of_items.get(row) for row in range(len(names))])
    if job.details or unit == "frames":  # frames go by the videos' own stamps
        known["path"] = locate(names, path, job.media, videos=axes == 1 or in_frames)
    regions = Regions.unchecked(
        item,
        label,
        corners,
        score=sheet.numbers("score") if scored else np.ones(len(item)) if in_frames and job.detections else None,
        difficult=flags(sheet.numbers("difficult", 0)),
        crowd=flags(sheet.numbers("crowd", 0)),
        extra=extra,
        **in_time,
    )
    regions = job.usable(regions, sheet.place, sheet.bad | whole.bad[filled])
    items, sources = Items.of(names, axes, **known), (str(path),)
    class_ids = tuple(class_numbers[name] for name in classes) if set(classes) <= class_numbers.keys() else None
    dataset = Dataset(
        items, classes, regions, class_ids or None, "csv", sources=sources, unit=unit, is_unnamed=is_unnamed
    )
    dataset = dataset.keep_classes(objects(classes) != "")  # of bad rows
    return replace(dataset, unaligned=unaligned) if job.detections else dataset


def _known_layout(path: Path) -> Sequence[str] | None:
    """The columns of Roboflow's export for RetinaNet, which has no header."""
    is_retinanet = path.name == "_annotations.csv" and re.match(
        rb"[^,\n]+(,[\d.]*){4},[^,\n]*\r?(\n|$)", file_start(path)
    )
    return ("filename", *_CORNERS, "class") if is_retinanet else None


def _with_splits_and_units(sheet: Sheet) -> Sheet:
    """Columns of any name that hold only splits, or only a unit of time, are statements too."""
    cells, others, units = dict(sheet.cells), dict(sheet.others), dict(sheet.units)
    if "split" not in sheet and (stated := stated_splits(others)):
        cells["split"] = stated[1]
        del others[stated[0]]
    if "start" in sheet and "unit" in sheet and not units.keys() & _TIMES:
        named = {unit_named(cell) for cell in cells["unit"] if cell}
        if len(named) > 1 and not named.isdisjoint(TIME_UNITS):
            raise SpanboxError(f"its rows are in different units ({some(sorted(named))}); use one", sheet.path)
        if named and named <= set(TIME_UNITS):
            units |= dict.fromkeys(_TIMES, named.pop())
            del cells["unit"]
    return replace(sheet, cells=cells, others=others, units=units)


def _with_class_names(sheet: Sheet) -> tuple[Sheet, dict[str, int]]:
    """Where the classes are numbers and another column names them, as in YOLOv5's tables, the names count."""
    numbers = sheet.cells.get("class", [])
    if any(numbers) and all(map(str.isdecimal, filter(None, numbers))):
        for heading, names in sheet.others.items():
            pairs = set(zip(map(class_name, names), numbers, strict=True)) - {("", "")}
            one_to_one = len(pairs) == len(dict(pairs)) == len({number for _, number in pairs})
            are_names = all(name and number and not name.isdecimal() for name, number in pairs)
            if one_to_one and are_names and "class" in known_columns([heading], SPELLINGS):
                others = {key: cells for key, cells in sheet.others.items() if key != heading}
                named = replace(sheet, cells=sheet.cells | {"class": names}, others=others)
                return named, {name: int(number) for name, number in pairs}
    return sheet, {}


def _footers(sheet: Sheet, job: ReadJob) -> Mask:
    """Rows with only a name that is no file's: it has no letter, or lacks the extension that all others have."""
    alone = ~sheet.filled(*(name for name in sheet.cells if name != "file"))
    if alone.any():
        names = sheet.cells["file"]
        have_extensions = all(without_suffix(name) != name for name in compress(names, ~alone)) and not alone.all()
        alone &= [not re.search(r"\w", name) or (have_extensions and "." not in name.rstrip(".")) for name in names]
        job.count(
            "rows that name no image or video, left out", (f"line {line}" for line in compress(sheet.lines, alone))
        )
    return alone


def _region_rows(sheet: Sheet, columns: Sequence[str], *, proposals: bool) -> Mask:
    """The rows that hold a region. A converted list has both truths and `proposals`, and only one kind is wanted."""
    filled = sheet.filled(*columns)
    if len(columns) == 2 and "class" in sheet:  # a named action without times is a slip, not a background
        sheet.refuse(sheet.filled("class") & ~filled, "the start and the end are empty")
    if "proposal" in sheet:
        filled &= sheet.numbers("proposal", 0) == proposals
    return filled


def _other_fields(sheet: Sheet, used: Set[str]) -> list[dict[str, Any] | None]:
    """Each row's filled cells in the columns that are only passed on."""
    columns = {sheet.headings[name]: cells for name, cells in sheet.cells.items() if name not in used} | sheet.others
    fields: list[Any] = [None] * len(sheet.lines)
    for heading, cells in columns.items():
        for row, cell in enumerate(cells):
            if cell:
                fields[row] = fields[row] or {}
                fields[row][heading] = typed_value(unescaped(cell.removesuffix(CLOCK_CELL)))
    return fields


def _stated_unit(sheet: Sheet, columns: Sequence[str], units: Collection[str]) -> str | None:
    """The one unit that the headings of `columns` state."""
    stated = {sheet.units[name] for name in columns if name in sheet.units}
    if len(stated) > 1 or not stated <= set(units):
        headings = some([sheet.headings[name] for name in columns])
        raise SpanboxError(f"the headings {headings} must state one unit, out of {', '.join(units)}", sheet.path)
    return next(iter(stated), None)


def _boxes(sheet: Sheet, columns: tuple[str, ...]) -> tuple[Floats, Unaligned]:
    layout = "xyxy" if columns == _CORNERS else "xywh" if columns[0] == "xmin" else "cxcywh"
    corners = to_corners(np.column_stack([sheet.numbers(name) for name in columns]), layout)
    unit = _stated_unit(sheet, columns, ("pixels", "shares", "percent"))
    corners /= 100 if unit == "percent" else 1
    good = corners[~sheet.bad]
    if unit in ("shares", "percent") or (not unit and len(good) and good.max() <= 1.001 and (good % 1).any()):
        layout += "-shares"
    return corners, Unaligned(layout)


def _has_box_sizes(sheet: Sheet) -> bool:
    """Beside four corners, `width` and `height` are the image's, unless they are the box's own in every row."""
    if "width" not in sheet or "height" not in sheet:
        return False
    low, high, size = np.split(np.array([sheet.numbers(name, 0) for name in (*_CORNERS, "width", "height")]), 3)
    return bool(np.allclose(high - low, size, atol=1) and (high > size + 1).any())


def _sizes_for_shares(sizes: Floats, needed: Ints, names: list[str], path: Path, job: ReadJob) -> Floats:
    """Those that the table lacks come from the pictures."""
    if (lacking := needed[~sizes[needed].all(1)]).size:
        files = locate(names, path, job.media)[lacking]
        if not all(files):
            cause = "a table of boxes holds pixels, not shares of the image, unless the images' sizes are known"
            raise SpanboxError(f"{cause}: give --images, or add the columns image_width and image_height", path)
        sizes[lacking] = [ImageFile(file).header()[:2] for file in files]
    return sizes


def _spans(sheet: Sheet, columns: tuple[str, ...], job: ReadJob) -> tuple[Floats, Unit, Unaligned]:
    """In seconds or in frames, as the header, the cells or else `--time-unit` say."""
    stated = _stated_unit(sheet, columns, (*TIME_UNITS, "hours:minutes:seconds", "minutes:seconds"))
    if stated in ("hours:minutes:seconds", "minutes:seconds"):
        for name in columns:
            plain = np.array([":" not in cell and bool(cell.strip("0")) for cell in sheet.cells[name]], bool)
            sheet.refuse(plain, f"the heading says {stated}, but the {name} has no colon; write it as 1:30")
    are_clocks = any(":" in cell for name in columns for cell in sheet.cells[name])
    if columns == _FRAMES:
        stated = "frames"
    elif stated not in (*TIME_UNITS, None) or (are_clocks and stated != "frames"):
        all_clocks = all(":" in cell for name in columns for cell in sheet.cells[name])
        if stated in SECONDS_IN and stated != "seconds" and not all_clocks:
            raise SpanboxError(f"mixes times such as 1:30 with plain {stated}", sheet.path)
        stated = "seconds"
    if stated and job.time_unit and stated != job.time_unit:
        raise SpanboxError(f"its times are in {stated}, but the option says {job.time_unit}", sheet.path)
    unit = stated or job.time_unit or "seconds"
    corners = sheet.times(*columns, stated=job.time_unit is not None) * SECONDS_IN.get(unit, 1)
    unaligned = Unaligned("start-end", states_time_unit=bool(stated or job.time_unit))
    return (
        corners.round(9) if unit in ("milliseconds", "minutes") else corners,
        "frames" if unit == "frames" else "natural",
        unaligned,
    )


def _video_lengths(sheet: Sheet, spans: Floats, per_item: Callable[[str], Floats], videos: int) -> dict[str, Floats]:
    """A column called `duration` or `frames` may as well hold each span's own length, and then says nothing."""
    length, unknown = spans[:, 1] - spans[:, 0], np.zeros(videos)
    unit = _stated_unit(sheet, ["duration"], (*TIME_UNITS, "hours:minutes:seconds", "minutes:seconds"))
    seconds = SECONDS_IN.get(unit or "seconds", 1)
    own_duration = np.allclose(sheet.numbers("duration", 0) * seconds, length, atol=0.11) and spans[:, 0].any()
    own_frames = np.allclose(sheet.numbers("frames", 0), length, atol=1)
    frames, duration = unknown if own_frames else per_item("frames"), unknown if own_duration else per_item("duration")
    if unit == "frames":
        frames, duration = duration, unknown
    fps = per_item("fps")
    frames, duration = completed(np.rint(frames), fps, duration * seconds)
    return {"size": duration, "frames": frames, "fps": fps}


def _as_usually_spelt(names: list[str], kind: str, wanted: bool, job: ReadJob) -> list[str]:
    """People type `Run` and `run` for one thing. Single letters stay apart, since reading text needs `a` and `A`."""
    usual: dict[str, str] = {}
    changes = {
        name: common
        for name, _ in Counter(names if wanted else ()).most_common()
        if len(name) > 1 and (common := usual.setdefault(folded(name), name)) != name
    }
    job.count(f"{kind} names read as their commoner spelling", (f"{a} as {b}" for a, b in changes.items()))
    return [changes.get(name, name) for name in names] if changes else names


def _per_item(sheet: Sheet, item: Ints, items: int, name: str) -> Floats:
    """A column that describes the image or video, and so must agree on all its rows."""
    values, result = sheet.numbers(name, 0), np.zeros(items)
    sheet.refuse((values < 0) | (values > LENGTH_LIMIT), f"the {name} is negative or far too large")
    values[sheet.bad] = 0
    np.maximum.at(result, item, values)
    sheet.refuse((values != 0) & (values != result[item]), f"the {name} differs between the rows of one file")
    return result
