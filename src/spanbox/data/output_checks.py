"""Outputs that would harm the data set that they are made from."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spanbox.core.dataset import Dataset
from spanbox.core.errors import SpanboxError, StrPath, some
from spanbox.io.files import bare_name, kind_of
from spanbox.io.manifest import read_manifest
from spanbox.io.names import IMAGE_SUFFIXES, loose_stem, suffix
from spanbox.runtime.inventory import MANIFEST, entries
from spanbox.runtime.outputs import claimed

_PICTURE_FOLDERS = ("images", "jpegimages")
_SOUGHT_NAMES = ("annotations", "labels", *_PICTURE_FOLDERS)  # readers look for a file or folder of such a name


@contextmanager
def claimed_for(
    dataset: Dataset, output: StrPath | None, *others: StrPath | None, force: bool, folder: bool = False
) -> Iterator[None]:
    """Claim an output that is made from a data set, and from the `others` among its inputs."""
    if output is None:
        yield
        return
    with claimed(output, force=force, inputs=[*dataset.files, *others], folder=folder):
        refuse_read_back(output, dataset)
        yield


def refuse_read_back(output: StrPath, dataset: Dataset) -> None:
    """Refuse an output that the next read of `dataset` would take for a part of it.

    Readers pass over hidden files, and over the folders that spanbox wrote unless they look for them by name.
    """
    path = Path(output).parent.resolve() / Path(output).name
    kind = kind_of(path)
    if path.name.startswith("."):
        return
    if bare_name(path).lower() in _SOUGHT_NAMES and kind in ("", ".json", ".csv"):
        taken = path.parent in _folders(dataset)
    elif kind in IMAGE_SUFFIXES:  # in these formats, a picture without labels is a background
        taken = dataset.format in ("voc", "yolo") and not _picture_folders(dataset).isdisjoint(path.parents)
    elif kind == ".tsv":  # any folder that holds one is a TSV set
        taken = path.parent in _folders(dataset) and (dataset.format == "tsv" or not read_manifest(path.parent))
    elif kind == ".json":  # the first label file makes a folder of pictures a data set
        taken = (
            dataset.format in ("", "features") and path.parent in _folders(dataset) and not read_manifest(path.parent)
        )
    elif kind == ".txt" and dataset.format == "thumos":  # each `CLASS_SPLIT.txt` is a class
        taken = "_" in path.name and not _folders(dataset).isdisjoint(path.parents)
    elif kind == ".txt" and dataset.format == "mot":  # in a tracker's folder, each is a video
        taken = path.parent in _folders(dataset) & {Path(file).resolve().parent for file in dataset.sources[1:2]}
    else:
        taken = False
    if taken:
        cause = f"would be read as a part of the input {dataset.source} from then on; write it outside that folder"
        raise SpanboxError(cause, output)


def refuse_losing_pictures(output: StrPath, dataset: Dataset) -> None:
    """Refuse to replace a folder that holds pictures which the labels name, and which were not found elsewhere."""
    if not (Path(output) / MANIFEST).is_file():
        return
    held = {loose_stem(name) for name in entries(output) if suffix(name) in IMAGE_SUFFIXES}
    if any(Path(output).glob("*.tsv")) and (manifest := read_manifest(Path(output))) and manifest.pixels:
        held.update(loose_stem(str(name)) for image in manifest.images for name in (image.file, image.id))
    items = zip(dataset.items.name, dataset.items.path, strict=True)
    if lost := [name for name, path in items if loose_stem(name) in held and not os.path.isfile(path)]:  # noqa: PTH113
        cause = f"holds pictures that the labels name and that were found nowhere else ({some(lost)})"
        raise SpanboxError(f"{cause}; choose another output, and name their folder with --images", output)


def _folders(dataset: Dataset) -> set[Path]:
    """Those that were read as a whole, or that a manifest or a YAML file describes."""
    sources = [Path(source) for source in dataset.sources if suffix(source) not in (".xml", ".txt")]
    described = [source.parent for source in sources if source.name == MANIFEST or kind_of(source) in (".yaml", ".yml")]
    return {folder.resolve() for folder in (*sources, *described) if folder.is_dir()}


def _picture_folders(dataset: Dataset) -> set[Path]:
    """Those that are searched for pictures: each `images` folder, or else the whole set's."""
    roots, searched = _folders(dataset), set()
    for folder in {Path(os.path.dirname(path)).resolve() for path in dataset.items.path if path}:  # noqa: PTH120
        above = (each for each in (folder, *folder.parents) if each in roots or each.name.lower() in _PICTURE_FOLDERS)
        searched.add(next(above, folder))
    return searched
