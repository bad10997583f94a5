"""Inputs that benchmarks and tests build from the real data."""

import numpy as np

import spanbox


def thumos_validation(shared):
    """The truths in seconds behind the real sliding-window list, in that list's order, with its frame counts."""
    raw, listed = shared / "thumos14/raw", spanbox.read_list(shared / "thumos14/windows_val_frames.txt.gz")
    truth = spanbox.load(raw / "temporal_annotations_validation", durations=raw / "validation_durations.txt")
    names = [id_.rpartition("/")[2] for id_ in listed.ids]
    truth = truth.take_items(np.array([truth.items.id.tolist().index(name) for name in names]))
    truth = truth.keep_regions(~truth.regions.ignored).with_classes([c for c in truth.classes if c != "Ambiguous"])
    regions, rate = truth.regions, listed.units / truth.items.size[:, 0]
    rows = []
    for item, label, span in zip(listed.truths.item, listed.truths.label, listed.truths.corners, strict=True):
        same = np.flatnonzero((regions.item == item) & (regions.label == label - 1))
        rows.append(same[np.abs(regions.corners[same] * rate[item] - span).sum(1).argmin()])
    items = spanbox.Items.of(names, 1, size=truth.items.size, frames=listed.units)
    return spanbox.Dataset(items, truth.classes, regions[np.array(rows)])
