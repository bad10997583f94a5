"""Images or videos, their classes and their regions. Detections are a `Dataset` whose regions have scores."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from spanbox.core.arrays import Array, Floats, Ints, Mask, Objects, distinct, grouped, objects, offsets, ranges
from spanbox.core.errors import Note, SpanboxError, require, some
from spanbox.core.notebook import Tabular
from spanbox.core.regions import Regions
from spanbox.core.results import counted
from spanbox.core.table import Table, column

Id = int | str
# `natural` is pixels or seconds. Readers may give `frames`, and loading converts those.
# In a `listed` data set each video has the unit of its proposal list, which is that of its size.
Unit = Literal["natural", "frames", "listed"]

_SPLIT_SPELLINGS = {
    "training": "train",
    "validation": "val",
    "valid": "val",
    "dev": "val",
    "minival": "val",
    "testing": "test",
}
UNNAMED_CLASS = "object"  # of boxes whose file gives them none
SPLIT_ROLES = ("train", "val", "test")


def split_role(name: str) -> str:
    """`train`, `val` or `test` for their usual spellings, such as `Training` and `val2017`; else the name."""
    bare = name.strip().lower().rstrip("0123456789_-")
    role = _SPLIT_SPELLINGS.get(bare, bare)
    return role if role in SPLIT_ROLES else name


@dataclass(frozen=True, eq=False, repr=False)
class Items(Table):
    """One row for each image or video. Text that is unknown is empty, and a number that is unknown is 0."""

    id: Objects = column(object, required=True)  # the user's own
    name: Objects = column(object, required=True)  # the file name as the labels give it
    size: Floats = column(np.float64, required=True)  # (rows, axes): width and height for boxes, or duration for spans
    path: Objects = column(object, required=True)  # the file that holds the pixels
    extent: Ints = column(np.int64, required=True)  # (rows, 2): offset and length of base64 text in that file
    split: Objects = column(object, required=True)
    group: Objects = column(object, required=True)  # shared by all that were made from one source
    frames: Ints = column(np.int64, required=True)
    fps: Floats = column(np.float64, required=True)
    sample_rate: Floats | None = column(np.float64)  # frames a second that were searched for boxes, if not all
    extra: Objects | None = column(object, blank=None)  # a dict of the fields that spanbox only passes on
    verbatim: Objects | None = column(object, blank=None)  # an annotation tool's shapes that are no regions
    header: Objects | None = column(object, blank=None)  # what the image file says, once it has been inspected
    kind: Literal["image", "video", "frame"] = "image"  # of all rows; frames of videos are scored as images

    @classmethod
    def of(cls, ids: Iterable[Id], axes: int, **known: Any) -> Items:
        """Items of which only the ids and the given columns are known. They are videos if their one axis is time."""
        column = objects(ids)
        count = len(column)
        blank = np.full(count, "", object)
        unknown: dict[str, Any] = {
            "name": known["name"] if "name" in known else objects(map(str, column)),
            "size": np.zeros((count, axes)),
            "extent": np.zeros((count, 2)),
            "frames": np.zeros(count),
            "fps": np.zeros(count),
            "kind": "video" if axes == 1 else "image",
        } | dict.fromkeys(("path", "split", "group"), blank)
        if "size" in known:
            known["size"] = np.reshape(known["size"], (count, axes))
        return cls(column, **(unknown | known))

    @property
    def are_videos(self) -> bool:
        return self.kind == "video"

    @property
    def duration(self) -> Floats:
        """Each video's seconds, whether it holds boxes or spans."""
        if self.size.shape[1] == 1:
            return self.size[:, 0]
        return np.divide(self.frames, self.fps, out=np.zeros(len(self)), where=self.fps > 0)

    def flat_columns(self) -> dict[str, Any]:
        sizes = dict(zip(("width", "height") if self.size.shape[1] == 2 else ("duration",), self.size.T, strict=True))
        others = ("split", "group", "path", *(("frames", "fps") if self.are_videos else ()))
        return {"id": self.id, "name": self.name} | sizes | {name: getattr(self, name) for name in others}


@dataclass(frozen=True)
class Unaligned:
    """What a reader assumed of a file of detections. Alignment checks that against the truth."""

    layout: str  # how it took each row's numbers, in the words of `--pred-boxes`
    offset: tuple[float, ...] | float = 0  # the format's "+1", which it added to the corners
    ids_are_numbers: bool = False  # the items go by COCO's image ids, and not by names
    states_time_unit: bool = False
    doubt: str = ""  # why that reading cannot be right, with the file and line


@dataclass(frozen=True, eq=False)
class Dataset(Tabular):
    """Items, class names and regions. As a table it has a row for each region, which is what `len` counts."""

    items: Items
    classes: tuple[str, ...]
    regions: Regions
    class_ids: tuple[Id, ...] | None = None  # the user's own numbers for the classes
    numbering: str = ""  # the format whose ids and class numbers these are
    format: str = ""  # the one that it was read from
    sources: tuple[str, ...] = ()  # the path that the user gave, then the label files found there
    notes: tuple[Note, ...] = ()
    extra: dict[str, Any] | None = None  # what its file says of itself, such as licences, and of its `categories`
    unit: Unit = "natural"
    is_results: bool = False  # its file has a shape that only detections have
    is_unnamed: bool = False  # its file names no video, so its only one is called as the file is
    boxes_from: str = (
        ""  # the kind of IoU for the shapes that gave these detections their boxes, if their file has none
    )
    unread_shapes: tuple[str, ...] = ()  # the kinds of IoU for the shapes that their file has beside its boxes
    split_aliases: Mapping[str, str] = field(default_factory=dict)  # another name for a split, as when val is test
    unaligned: Unaligned | None = None  # of detections that are still in their file's terms

    def __post_init__(self) -> None:
        for what, index, count in (
            ("item", self.regions.item, len(self.items)),
            ("class", self.regions.label, len(self.classes)),
        ):
            # Kernels index by these columns without checks.
            require(not len(index) or 0 <= index.min() <= index.max() < count, f"a region's {what} is out of range")
        if self.in_frames and self.regions.frame is None:
            require(not len(self.regions), "boxes in a video need the column `frame`")
            object.__setattr__(self, "regions", replace(self.regions, frame=np.empty(0, np.int64)))
        require(self.in_frames or self.regions.frame is None, 'only boxes in items of the kind "video" have a `frame`')

    def __repr__(self) -> str:
        return f"Dataset({self.summary})"

    def __len__(self) -> int:
        return len(self.regions)

    def __bool__(self) -> bool:
        return True  # also without regions

    def flat_columns(self) -> dict[str, Any]:
        columns = self.regions.flat_columns()
        item, label = columns.pop("item"), columns.pop("label")
        named = {self.items.kind: self.items.name[item], "class": objects(self.classes)[label]}
        return named | columns | ({"split": self.items.split[item]} if any(self.splits) else {})

    @property
    def axes(self) -> int:
        return self.regions.axes

    @property
    def in_frames(self) -> bool:
        """Whether these are boxes in the frames of videos."""
        return self.items.are_videos and self.axes == 2

    @property
    def frame(self) -> Ints:
        """Each box's frame in its video."""
        assert self.regions.frame is not None
        return self.regions.frame

    @property
    def holds(self) -> str:
        return "boxes in videos" if self.in_frames else self.nouns[1]

    @property
    def nouns(self) -> tuple[str, str]:
        """What to call the items and the regions."""
        return f"{self.items.kind}s", "boxes" if self.axes == 2 else "spans"

    @property
    def summary(self) -> str:
        items, regions = self.nouns
        counts = {items: len(self.items), regions: len(self.regions), "classes": len(self.classes)}
        if (track := self.regions.track) is not None:
            number = np.unique(track, return_inverse=True)[1]
            counts["tracks"] = len(distinct((self.regions.item * len(track) + number)[self.regions.is_tracked]))
        return counted(counts)

    @property
    def source(self) -> str | None:
        """The path to name in a message."""
        return self.sources[0] if self.sources else None

    @property
    def files(self) -> list[str]:
        """All that no output may replace."""
        return [*self.sources, *self.items.path]

    @property
    def splits(self) -> list[str]:
        return list(dict.fromkeys(self.items.split.tolist()))

    def regions_per_item(self, rows: Mask | None = None) -> Ints:
        """How many regions, or how many of those in `rows`, each item has."""
        return np.bincount(self.regions.item if rows is None else self.regions.item[rows], minlength=len(self.items))

    def regions_per_class(self) -> Ints:
        return np.bincount(self.regions.label, minlength=len(self.classes))

    def noting(self, notes: Iterable[Note]) -> Dataset:
        return replace(self, notes=(*self.notes, *notes))

    def forgetting(self, column: Literal["path", "split"]) -> Dataset:
        """The same data, without where the pixels are or without its splits."""
        blank: dict[str, Any] = {column: np.full(len(self.items), "", object)}
        return replace(self, items=replace(self.items, **blank))

    def keep_regions(self, rows: Array) -> Dataset:
        return replace(self, regions=self.regions[rows])

    def keep_items(self, keep: Mask) -> Dataset:
        """The items in the mask, with their regions in the order that they had."""
        if keep.all():
            return self
        regions = self.regions[keep[self.regions.item]]
        return replace(self, items=self.items[keep], regions=replace(regions, item=offsets(keep)[regions.item]))

    def take_items(self, rows: Ints) -> Dataset:
        """The given items in that order, repeats too, with their regions grouped by item."""
        order, starts = grouped(self.regions.item, len(self.items))
        counts = np.diff(starts)[rows]
        regions = replace(self.regions[order[ranges(starts[rows], counts)]], item=np.arange(len(rows)).repeat(counts))
        return replace(self, items=self.items[rows], regions=regions)

    def keep_classes(self, keep: Mask) -> Dataset:
        """The classes in the mask and their regions. The user's class numbers stay."""
        regions = self.regions[keep[self.regions.label]]
        kept = np.flatnonzero(keep).tolist()
        return replace(
            self,
            classes=tuple(self.classes[label] for label in kept),
            class_ids=self.class_ids and tuple(self.class_ids[label] for label in kept),
            regions=replace(regions, label=offsets(keep)[regions.label]),
        )

    def with_classes(self, classes: Sequence[str]) -> Dataset:
        """The same regions, numbered by another list of class names."""
        position = {name: label for label, name in enumerate(classes)}
        label = np.array([position.get(name, -1) for name in self.classes], np.int64)[self.regions.label]
        if (label < 0).any():
            unknown = [self.classes[old] for old in np.unique(self.regions.label[label < 0])]
            raise SpanboxError(f"classes {some(unknown)} are not among {some(classes)}", self.source)
        return replace(self, classes=tuple(classes), class_ids=None, regions=replace(self.regions, label=label))

    def in_split(self, name: str) -> Mask:
        """Which items are in a split, by its name or a usual spelling of it."""
        name = self.split_aliases.get(split_role(name), name) if name not in self.splits else name
        if name == "all" and name not in self.splits:
            return np.ones(len(self.items), bool)
        roles = ("train", "val") if name.lower() == "trainval" else (split_role(name).lower(),)
        found = [name] if name in self.splits else [s for s in self.splits if split_role(s).lower() in roles]
        if not found:
            listed = [split for split in self.splits if split]
            raise SpanboxError(f"there is no split {name!r}; the splits are: {some(listed)}", self.source)
        return np.isin(self.items.split, found)

    def subset(self, name: str | None) -> Dataset:
        """One split, or everything for `None`."""
        return self if name is None else self.keep_items(self.in_split(name))

    def with_splits(self, names: Sequence[str] | Objects) -> Dataset:
        return replace(self, items=replace(self.items, split=objects(names)))

    def choose_a_split(self) -> SpanboxError:
        return SpanboxError(f"has the splits {some(self.splits)}; choose with --subset (or `all`)", self.source)

    def in_training_split(self, subset: str | None = None) -> Mask:
        """What recipes change and detectors learn from: `subset`, or the training split, or the only one."""
        if subset is None and len(self.splits) <= 1:
            return np.ones(len(self.items), bool)
        return self.in_split(subset or "train")
