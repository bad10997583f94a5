"""Write a YOLO set's labels and its YAML file."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask, Objects
from spanbox.core.dataset import SPLIT_ROLES, Dataset, split_role
from spanbox.core.errors import Note, tally
from spanbox.core.keypoints import Keypoints
from spanbox.core.masks import Masks
from spanbox.core.polygons import Polygons
from spanbox.core.regions import Regions
from spanbox.formats.approximation import loss
from spanbox.formats.records import require_sizes, write_label_files
from spanbox.formats.splits import usual_split_names
from spanbox.formats.yolo.description import OWN_KEYS, is_flat_text
from spanbox.formats.yolo.keypoints import KEYPOINT_KEYS, written_keys
from spanbox.formats.yolo.layout import PLACEHOLDER, class_numbers, split_folders
from spanbox.io.names import without_suffix
from spanbox.io.numbers import Printed, format_rows

_DECIMALS = 6
_SMALLEST_SIDE = 10  # of a picture that Ultralytics loads


def holds_field(level: str, name: str, value: object) -> bool:
    return level == "file" and name not in OWN_KEYS and split_role(name) not in SPLIT_ROLES and is_flat_text(value)


def _write_polygons(dataset: Dataset, folder: Path) -> tuple[Note, ...]:
    """Or plain boxes, in the files that have no polygon."""
    rows, cut_notes = _rows(dataset, _boxes_outside(dataset))
    texts = rows.texts(rows.boxes)
    notes = () if rows.regions.polygons is None else _use_polygons(texts, rows, dataset.items.name)
    return *notes, *cut_notes, *_write_files(dataset, folder, texts, dataset.extra)


def _write_oriented(dataset: Dataset, folder: Path) -> tuple[Note, ...]:
    """Ultralytics checks the centre and size of the upright box, so a corner may stick out of the picture."""
    regions, limits = dataset.regions, dataset.items.size[dataset.regions.item]
    centre = regions.low + regions.size / 2
    refused = (centre < 0) | (centre > limits) | (regions.size > limits + 0.01)
    rows, notes = _rows(dataset, np.asarray(refused.any(1)))
    shares = rows.regions.oriented_or_upright.corners / rows.scale[:, None]
    return *notes, *_write_files(dataset, folder, rows.texts(shares.reshape(-1, 8)), dataset.extra)


def _write_keypoints(dataset: Dataset, folder: Path) -> tuple[Note, ...]:
    """Every line has all the keypoints, so a region with fewer ends in unlabelled ones."""
    whole = dataset.regions.keypoints or Keypoints.blank(len(dataset.regions))
    keypoints = whole.clipped(dataset.items.size[dataset.regions.item], whole.present)
    outside = dataset.items.name[dataset.regions.item].repeat((whole.labelled & ~keypoints.labelled).sum(1))
    keys, key_notes = written_keys(dataset, keypoints, class_numbers(dataset))
    dataset = replace(dataset, regions=replace(dataset.regions, keypoints=keypoints))
    rows, cut_notes = _rows(dataset, _boxes_outside(dataset))
    assert rows.regions.keypoints
    points, width = keys["kpt_shape"]
    values, own = np.zeros((len(rows.regions), points, 3)), rows.regions.keypoints.points[:, :points]
    values[:, : own.shape[1]] = own
    values[..., :2] /= rows.scale[:, None]
    texts = rows.texts(np.hstack([rows.boxes, values[..., :width].reshape(-1, points * width)]))
    about = {key: value for key, value in (dataset.extra or {}).items() if key not in (*KEYPOINT_KEYS, "categories")}
    notes = tally("keypoints outside their image, written as unlabelled", outside)
    return *notes, *key_notes, *cut_notes, *_write_files(dataset, folder, texts, keys | about)


WRITERS = {
    "yolo": _write_polygons,
    "yolo-boxes": _write_polygons,
    "yolo-obb": _write_oriented,
    "yolo-pose": _write_keypoints,
}


@dataclass(frozen=True)
class _Rows:
    """The regions in the order of their files."""

    regions: Regions
    starts: Ints
    number: Ints  # of each one's class
    scale: Floats  # the size of each one's image

    @property
    def boxes(self) -> Floats:
        regions = self.regions
        return np.hstack([(regions.low + regions.high) / 2 / self.scale, regions.size / self.scale])

    def texts(self, values: Floats) -> list[bytes]:
        """Each file's lines, of the class and a row of `values`."""
        return format_rows([Printed(self.number), *(Printed(column, _DECIMALS) for column in values.T)], self.starts)


def _boxes_outside(dataset: Dataset) -> Mask:
    regions, limits = dataset.regions, dataset.items.size[dataset.regions.item]
    return np.asarray(np.any((regions.low < -0.01) | (regions.high > limits + 0.01), axis=1))


def _rows(dataset: Dataset, outside: Mask) -> tuple[_Rows, tuple[Note, ...]]:
    """Ultralytics skips a picture with a value outside 0 to 1, so the rows `outside` are cut in every split."""
    items, regions = dataset.items, dataset.regions
    require_sizes(items, "YOLO")
    notes = tally("boxes outside their image, clipped", items.name[regions.item[outside]])
    if outside.any():
        regions = regions.clipped(items.size[regions.item], outside)
    regions, starts = regions.by_item(len(items))
    number = np.array(class_numbers(dataset), np.int64)[regions.label]
    return _Rows(regions, starts, number, items.size[regions.item]), notes


def _write_files(dataset: Dataset, folder: Path, texts: list[bytes], about: dict[str, Any] | None) -> tuple[Note, ...]:
    items, numbers = dataset.items, class_numbers(dataset)
    folders = split_folders(dataset.splits)
    keys, split_notes = _split_keys(list(folders.values()), dataset.split_aliases)
    for name in keys.values():
        for kind in ("images", "labels"):
            (folder / kind / name).mkdir(parents=True, exist_ok=True)
    files = (
        f"labels/{folders[split]}/{without_suffix(name)}.txt"
        for name, split in zip(items.name, items.split, strict=True)
    )
    write_label_files(folder, files, texts)
    (folder / "data.yaml").write_bytes(_yaml_text(dict(zip(numbers, dataset.classes, strict=True)), keys, about))
    tiny = tally(
        f"pictures under {_SMALLEST_SIDE} pixels, which Ultralytics skips",
        items.name[items.size.min(1) < _SMALLEST_SIDE],
    )
    return *split_notes, *tiny


def _split_keys(folders: list[str], aliases: Mapping[str, str]) -> tuple[dict[str, str], tuple[Note, ...]]:
    """Each key's folder. Ultralytics insists on `train` and `val`; only the user makes one name the test pictures."""
    keys = {key: name for name, key in usual_split_names(folders).items()}
    keys = {key: name for key, name in aliases.items() if name in folders} | keys
    notes = []
    if "train" not in keys:
        keys["train"] = next((name for name in folders if split_role(name) == "train"), "train")
        notes += [Note("there is no training split, so `train` names an empty folder")] * (keys["train"] not in folders)
    if "val" not in keys:
        keys["val"] = next((name for name in folders if split_role(name) == "val"), keys["train"])
        text = "there is no validation split, so `val` names the training pictures; `spanbox data split` makes one"
        notes += [Note(text)] * (keys["val"] == keys["train"])
    return keys, tuple(notes)


def _yaml_text(classes: dict[int, str], keys: dict[str, str], about: dict[str, Any] | None) -> bytes:
    import yaml

    names = {number: classes.get(number, f"{PLACEHOLDER}{number}") for number in range(max(classes, default=-1) + 1)}
    content = {key: f"images/{name}" for key, name in keys.items()} | {"nc": len(names), "names": names}
    others = {key: value for key, value in (about or {}).items() if key not in content}
    return yaml.safe_dump(content | others, sort_keys=False, allow_unicode=True).encode()


def _use_polygons(texts: list[bytes], rows: _Rows, names: Objects) -> tuple[Note, ...]:
    """Rewrite the files that have a polygon. Trainers take no mixed file, so its plain boxes become rectangles."""
    regions, starts, number, scale = rows.regions, rows.starts, rows.number, rows.scale
    assert regions.polygons is not None
    outlined, corners = regions.polygons.ring_counts > 0, regions.corners
    # A polygon's own tight box is all that YOLO knows of the box, so one that would move the box is not written.
    fits = outlined & (np.abs(np.hstack(regions.polygons.bounds(regions.low, regions.high)) - corners) <= 0.5).all(1)
    rings = regions.polygons.to_lists()
    for item in np.unique(regions.item[fits]):
        lines = []
        for row in range(starts[item], starts[item + 1]):
            flat = _one_ring(rings[row]) if fits[row] else corners[row, [0, 1, 2, 1, 2, 3, 0, 3]]
            shares = (np.reshape(flat, (-1, 2)) / scale[row]).clip(0, 1).ravel().tolist()
            lines.append(f"{number[row]}{f' %.{_DECIMALS}f' * len(shares) % tuple(shares)}\n")
        texts[item] = "".join(lines).encode()
    parted = fits & (regions.polygons.ring_counts > 1)
    return (
        *tally("outlines left out, since YOLO's boxes would follow them", names[regions.item[outlined & ~fits]]),
        *_joined(regions.polygons[parted], scale[parted], names[regions.item[parted]]),
    )


def _joined(polygons: Polygons, sizes: Floats, names: Objects) -> tuple[Note, ...]:
    """Notes on the polygons of several rings. As one ring, they leave out what two of their parts share."""
    if not len(polygons):
        return ()
    as_one = Polygons.from_lists([[_one_ring(rings)] for rings in polygons.to_lists()])
    before, after = (Masks.from_polygons(own, sizes).area for own in (polygons, as_one))
    iou = np.divide(after, before, out=np.ones(len(before)), where=before > 0)
    joined = tally("outlines of several parts, joined by bridges of no width", names)
    return *joined, *loss("joined outlines whose parts overlap", iou, names)


def _one_ring(rings: list[list[float]]) -> list[float]:
    """Several rings as one, joined by bridges that have no area."""
    if len(rings) == 1:
        return rings[0]
    return [value for ring in rings for value in (*ring, *ring[:2], *rings[0][:2])]
