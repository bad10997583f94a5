"""Find the image or video files that labels name."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from spanbox.core.arrays import Objects, objects
from spanbox.core.errors import SpanboxError, StrPath
from spanbox.io.files import bare_name
from spanbox.io.name_matcher import match_names
from spanbox.io.names import IMAGE_SUFFIXES, VIDEO_SUFFIXES, files_below, loose_stem
from spanbox.runtime.inventory import MANIFEST
from spanbox.runtime.unfinished import is_unfinished

_PROBES = 32
_LABEL_FOLDERS = ("annotations", "annotation", "labels")
_MEDIA_FOLDERS = ("images", "jpegimages", "videos")


def locate(names: Sequence[str], labels: Path, media: StrPath | None, *, videos: bool = False) -> Objects:
    """Each name's file: relative to the labels, in a folder beside them, or below `media`. Empty if there is none."""
    if media is not None and not Path(media).is_dir():
        raise SpanboxError("is not a folder", media)
    names = [name.replace("\\", "/") for name in names]
    roots = [Path(media).absolute()] if media is not None else _likeliest_folders(names, labels.absolute(), videos)
    if not roots:
        return objects("" for _ in names)
    root = roots[0]
    listed = set(os.listdir(root))  # noqa: PTH208
    paths = [
        path if name in listed or os.path.isfile(path) else ""  # noqa: PTH113
        for name in names
        for path in [name if name.startswith("/") else f"{root}{os.sep}{name}"]
    ]
    if not all(paths):
        suffixes = VIDEO_SUFFIXES if videos else IMAGE_SUFFIXES
        # Beside the labels, other folders may hold other pictures of the same name.
        folders = [root] if media is not None else {*roots, *{Path(path).parent for path in paths if path}}
        files = [file for folder in folders for file in _files(folder, suffixes, deep=media is not None)]
        spare = sorted(set(files) - set(paths))
        missing = [row for row, path in enumerate(paths) if not path]
        for row, file in zip(missing, match_names([names[row] for row in missing], spare, labels), strict=True):
            paths[row] = spare[file] if file >= 0 else ""
    return objects(paths)


def _files(folder: Path, suffixes: Iterable[str], *, deep: bool = False) -> list[str]:
    if deep:
        return files_below(folder, suffixes)
    return [str(path) for path in folder.iterdir() if path.suffix.lower() in suffixes]


def _likeliest_folders(names: Sequence[str], labels: Path, videos: bool) -> list[Path]:
    """The best one first, and then those that hold only names which it lacks, as the folders of other splits do."""
    probes = names[:: len(names) // _PROBES + 1]
    bases = [labels.parent] + [labels.parent.parent] * (labels.parent.name.lower() in _LABEL_FOLDERS)
    beside = [folder for base in bases for folder in _subfolders(base)]
    usual = [folder for folder in beside if folder.name.lower() in _MEDIA_FOLDERS]
    inner = [own for folder in usual for own in _subfolders(folder)]
    present = {own: {name for name in probes if os.path.isfile(own / name)} for own in (*bases, *beside, *inner)}  # noqa: PTH113
    if not any(present.values()):
        keys = {loose_stem(name) for name in probes}
        suffixes = VIDEO_SUFFIXES if videos else IMAGE_SUFFIXES
        present = {own: keys.intersection(map(loose_stem, _files(own, suffixes))) for own in present}
    most = max(map(len, present.values()))
    best = [folder for folder, own in present.items() if len(own) == most > 0]
    if not best or best[0] in bases:
        return best[:1]
    holders = [folder for folder, own in present.items() if own]
    if sum(len(present[folder]) for folder in holders) == len(set().union(*present.values())):
        return list(dict.fromkeys([best[0], *holders]))
    # `train/1.jpg` and `val/1.jpg` are different pictures, so the labels' own name must decide, or else the user.
    named = [folder for folder in best if folder.name.lower() in bare_name(labels).lower()]
    for choice in (best, named, [folder for folder in best if folder in usual]):
        if len(choice) == 1:
            return choice
    option = "--videos" if videos else "--images"
    raise SpanboxError(f"{best[0]} and {best[1]} both hold files of these names; choose with {option}", labels)


def _subfolders(folder: Path) -> list[Path]:
    if not os.access(folder, os.R_OK):
        return []
    with os.scandir(folder) as entries:
        readable = [Path(e.path) for e in entries if e.name[0] != "." and e.is_dir() and os.access(e.path, os.R_OK)]
    return sorted(own for own in readable if not os.path.lexists(own / MANIFEST) and not is_unfinished(own))
