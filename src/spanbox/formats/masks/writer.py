"""Write a PNG file for each picture, and beside them a table that gives each value's class."""

from pathlib import Path

import numpy as np

from spanbox.core.arrays import objects
from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, require, some, tally
from spanbox.core.masks import Masks
from spanbox.formats.approximation import loss
from spanbox.formats.masks.classes import TABLE
from spanbox.formats.masks.png import MOST_INSTANCES, png_of
from spanbox.formats.records import write_label_files
from spanbox.formats.twin_folders import split_prefixes
from spanbox.io.names import without_suffix
from spanbox.io.rows import csv_text


def write(dataset: Dataset, folder: Path) -> tuple[Note, ...]:
    items, prefixes = dataset.items, split_prefixes(dataset.splits)
    regions, starts = dataset.regions.by_item(len(items))
    crowded = items.name[np.diff(starts) > MOST_INSTANCES].tolist()
    require(not crowded, f"a PNG file holds {MOST_INSTANCES:,} instances, and {some(crowded)} have more")
    plain, sizes = ~regions.has("masks"), items.size.astype(np.int64)
    boxes = Masks.from_polygons(regions.oriented_or_upright[plain].as_polygons(), sizes[regions.item[plain]])
    masks = (regions.masks or Masks.blank(len(regions))).replaced(plain, boxes)

    names, shown = objects(f"{without_suffix(name)}.png" for name in items.name), np.zeros(len(regions), np.int64)
    for item, (split, name) in enumerate(zip(items.split, names, strict=True)):
        rows = slice(starts[item], starts[item + 1])
        png, shown[rows] = png_of(masks[rows], *sizes[item])
        write_label_files(folder, [f"{prefixes[split]}masks/{name}"], [png])

    value = np.arange(len(regions)) - starts[regions.item] + 1
    columns = {"mask": names[regions.item], "value": value, "class": objects(dataset.classes)[regions.label]}
    optional = {"difficult": regions.difficult, "iscrowd": regions.crowd, "score": regions.score}
    columns |= {name: values * 1 for name, values in optional.items() if values is not None}
    for split, prefix in prefixes.items():
        listed = (items.split[regions.item] == split) & (shown > 0)
        table = csv_text({name: values[listed].tolist() for name, values in columns.items()})
        write_label_files(folder, [f"{prefix}masks/{TABLE}"], [table])
    pictures, visible = items.name[regions.item], shown > 0
    text = "masks that lose pixels to an overlap, since a pixel has one value"
    return (
        *tally("boxes without a shape, written as filled rectangles", pictures[plain]),
        *loss(text, shown[visible] / masks.area[visible], pictures[visible]),
        *tally("masks that are empty or wholly covered by others, left out", pictures[~visible]),
    )
