"""Version 1 of a study's folder named its stages after some of the data's columns. They get today's names."""

from dataclasses import replace

from spanbox.core.dataset import Dataset
from spanbox.study.arms import Arm, stage_key


def version_1_key(dataset: Dataset, contents: list[str]) -> str:
    items, regions, shapes = dataset.items, dataset.regions, dataset.regions.polygons
    polygons = stage_key(shapes.points, shapes.ring_sizes, shapes.ring_counts) if shapes else None
    about = items.id, items.name, items.group, dataset.classes, dataset.class_ids, dataset.numbering
    flags = regions.is_crowd, regions.is_difficult
    return stage_key(contents, *about, regions.item, regions.label, regions.corners, *flags, regions.area, polygons)


def rename_stages(arm: Arm, old_data_key: str) -> None:
    old = replace(arm, keys=(old_data_key, *arm.keys[1:]))
    for before, after in zip(old.stage_folders, arm.stage_folders, strict=True):
        if before.is_dir() and not after.exists():
            before.rename(after)
