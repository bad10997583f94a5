"""Write a YOLO set's labels and its YAML file."""

from pathlib import Path

import numpy as np

from spanbox.core.arrays import Floats, Ints, Objects
from spanbox.core.dataset import Dataset, split_role
from spanbox.core.errors import Note, SpanboxError, some, tally
from spanbox.core.regions import Regions
from spanbox.formats.yolo.layout import PLACEHOLDER, class_numbers, split_folders
from spanbox.io.names import stem
from spanbox.io.numbers import Printed, format_rows

_DECIMALS = 6


def write(dataset: Dataset, folder: Path) -> tuple[Note, ...]:
    items, numbers = dataset.items, class_numbers(dataset)
    if not items.size.all():
        unknown = items.name[~items.size.all(1)].tolist()
        raise SpanboxError(f"YOLO needs image sizes, and those of {some(unknown)} are unknown; give --images")
    regions, starts = dataset.regions.by_item(len(items))
    number = np.array(numbers, np.int64)[regions.label]
    scale = items.size[regions.item]
    boxes = np.hstack([(regions.low + regions.high) / 2 / scale, regions.size / scale])
    texts = format_rows([Printed(number), *(Printed(column, _DECIMALS) for column in boxes.T)], starts)
    notes = () if regions.polygons is None else _use_polygons(texts, regions, number, scale, starts, items.name)

    folders = split_folders(dataset.splits)
    for name in folders.values():
        for kind in ("images", "labels"):
            (folder / kind / name).mkdir(parents=True, exist_ok=True)
    for name, split, text in zip(items.name, items.split, texts, strict=True):
        with open(f"{folder}/labels/{folders[split]}/{stem(name)}.txt", "wb", 0) as file:  # noqa: PTH123
            file.write(text)
    (folder / "data.yaml").write_bytes(
        _yaml_text(dict(zip(numbers, dataset.classes, strict=True)), [*folders.values()])
    )
    return notes


def _yaml_text(classes: dict[int, str], folders: list[str]) -> bytes:
    import yaml

    names = {number: classes.get(number, f"{PLACEHOLDER}{number}") for number in range(max(classes, default=-1) + 1)}
    roles = list(map(split_role, folders))
    keys = roles if len(set(roles)) == len(roles) else folders
    splits = {key: f"images/{name}" for key, name in zip(keys, folders, strict=True)}
    return yaml.safe_dump(splits | {"nc": len(names), "names": names}, sort_keys=False, allow_unicode=True).encode()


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
            shares = (np.reshape(flat, (-1, 2)) / scale[row]).ravel().tolist()
            lines.append(f"{number[row]}{f' %.{_DECIMALS}f' * len(shares) % tuple(shares)}\n")
        texts[item] = "".join(lines).encode()
    return tally("outlines left out, since YOLO's boxes would follow them", names[regions.item[outlined & ~fits]])


def _one_ring(rings: list[list[float]]) -> list[float]:
    """Several rings as one, joined by bridges that have no area."""
    if len(rings) == 1:
        return rings[0]
    return [value for ring in rings for value in (*ring, *ring[:2], *rings[0][:2])]
