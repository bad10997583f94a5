"""Save pictures with their detections drawn on."""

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
    items = found.items
    files = image_files(found.items)
    names = unique_stems(found.items.name)
    regions, starts = found.regions[found.regions.score >= threshold].by_item(len(items))

    with output_folder(output) as folder:
        for item, name in enumerate(tracked(names, len(items), "Drawing", progress)):
            marks = marks_of(regions[starts[item] : starts[item + 1]], found.classes)
            picture = marked(load_pixels(files[item], items.name[item]), marks)
            (folder / f"{name}.jpg").write_bytes(encoded(picture))
        write_manifest(folder, Manifest(VERSION, "pictures"))
