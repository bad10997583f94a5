"""Save pictures with their detections drawn on."""

from collections.abc import Sequence

from spanbox.core.dataset import Dataset
from spanbox.core.errors import StrPath
from spanbox.io.manifest import VERSION, Manifest, write_manifest
from spanbox.io.names import unique_stems
from spanbox.media.headers import image_files
from spanbox.media.pixels import Picture, pixels_of
from spanbox.report.drawing import marked
from spanbox.report.marks import marks_of
from spanbox.report.pictures import encoded
from spanbox.runtime.outputs import output_folder
from spanbox.runtime.progress import Progress, tracked
from spanbox.runtime.unfinished import only_writing


def save_drawn(detections: Dataset, pictures: Sequence[Picture], output: StrPath, progress: Progress) -> None:
    items = detections.items
    sources = pictures or image_files(items)
    names = [f"{stem}.jpg" for stem in unique_stems(items.name)]
    regions, starts = detections.regions.by_item(len(items))

    with output_folder(output) as folder:
        with only_writing(folder, names):
            for item, name in enumerate(tracked(names, len(items), "Drawing", progress)):
                marks = marks_of(regions[starts[item] : starts[item + 1]], detections)
                picture = marked(pixels_of(sources[item], items.name[item]), marks)
                (folder / name).write_bytes(encoded(picture))
        write_manifest(folder, Manifest(VERSION, "pictures"))
