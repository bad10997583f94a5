"""Save pictures with their detections drawn on."""

from spanbox.core.arrays import grouped
from spanbox.core.dataset import Dataset
from spanbox.core.errors import StrPath
from spanbox.formats.manifest import VERSION, Manifest, write_manifest
from spanbox.media.headers import image_files
from spanbox.media.names import unique_stems
from spanbox.media.pixels import load_pixels
from spanbox.report.pictures import encoded, marked, marks_of
from spanbox.runtime.outputs import output_folder
from spanbox.runtime.progress import Progress, tracked


def save_drawn(found: Dataset, output: StrPath, threshold: float, progress: Progress) -> None:
    assert found.regions.score is not None
    regions, items = found.regions[found.regions.score >= threshold], found.items
    order, starts = grouped(regions.item, len(items))
    with output_folder(output) as folder:
        rows = enumerate(zip(image_files(items), unique_stems(items.name), strict=True))
        for item, (file, name) in tracked(rows, len(items), "Drawing", progress):
            marks = marks_of(regions[order[starts[item] : starts[item + 1]]], found.classes)
            (folder / f"{name}.jpg").write_bytes(encoded(marked(load_pixels(file, items.name[item]), marks)))
        write_manifest(folder, Manifest(VERSION, "pictures"))
