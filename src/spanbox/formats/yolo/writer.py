"""Write a YOLO set's labels and its YAML file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from spanbox.core.arrays import Floats, Ints, Objects
from spanbox.core.dataset import SPLIT_ROLES, Dataset, split_role
from spanbox.core.errors import Note, SpanboxError, some, tally
from spanbox.core.regions import Regions
from spanbox.formats.records import write_label_files
from spanbox.formats.splits import usual_split_names
from spanbox.formats.yolo.description import OWN_KEYS, is_flat_text
from spanbox.formats.yolo.layout import PLACEHOLDER, class_numbers, split_folders
from spanbox.io.names import without_suffix
from spanbox.io.numbers import Printed, format_rows

_DECIMALS = 6
_SMALLEST_SIDE = 10  # of a picture that Ultralytics loads


def holds_field(level: str, name: str, value: object) -> bool:
    return level == "file" and name not in OWN_KEYS and split_role(name) not in SPLIT_ROLES and is_flat_text(value)


def write(dataset: Dataset, folder: Path) -> tuple[Note, ...]:
    items, numbers = dataset.items, class_numbers(dataset)
    if not items.size.all():
        unknown = items.name[~items.size.all(1)].tolist()
        raise SpanboxError(f"YOLO needs image sizes, and those of {some(unknown)} are unknown; give --images")
    regions, cut_notes = _inside_their_images(dataset)
    regions, starts = regions.by_item(len(items))
    number = np.array(numbers, np.int64)[regions.label]
    scale = items.size[regions.item]
    boxes = np.hstack([(regions.low + regions.high) / 2 / scale, regions.size / scale])
    texts = format_rows([Printed(number), *(Printed(column, _DECIMALS) for column in boxes.T)], starts)
    notes = () if regions.polygons is None else _use_polygons(texts, regions, number, scale, starts, items.name)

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
    (folder / "data.yaml").write_bytes(
        _yaml_text(dict(zip(numbers, dataset.classes, strict=True)), keys, dataset.extra)
    )
    tiny = tally(
        f"pictures under {_SMALLEST_SIDE} pixels, which Ultralytics skips",
        items.name[items.size.min(1) < _SMALLEST_SIDE],
    )
    return *notes, *cut_notes, *split_notes, *tiny


def _inside_their_images(dataset: Dataset) -> tuple[Regions, tuple[Note, ...]]:
    """Ultralytics skips a picture with a value outside 0 to 1, so every split's boxes are cut."""
    regions, limits = dataset.regions, dataset.items.size[dataset.regions.item]
    outside = np.any((regions.low < -0.01) | (regions.high > limits + 0.01), axis=1)
    notes = tally("boxes outside their image, clipped", dataset.items.name[regions.item[outside]])
    return regions.clipped(limits, outside) if outside.any() else regions, notes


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


def _use_polygons(
    texts: list[bytes], regions: Regions, number: Ints, scale: Floats, starts: Ints, names: Objects
) -> tuple[Note, ...]:
    """Rewrite the files that have an polygon. Trainers take no mixed file, so its plain boxes become rectangles."""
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
    return tally("outlines left out, since YOLO's boxes would follow them", names[regions.item[outlined & ~fits]])


def _one_ring(rings: list[list[float]]) -> list[float]:
    """Several rings as one, joined by bridges that have no area."""
    if len(rings) == 1:
        return rings[0]
    return [value for ring in rings for value in (*ring, *ring[:2], *rings[0][:2])]
