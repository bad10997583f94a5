"""Names and ids for the images that a build writes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spanbox.core.arrays import Objects, factorize, objects
from spanbox.core.dataset import Dataset, Id
from spanbox.core.errors import Note, SpanboxError, some, tally
from spanbox.data.plan import Plan
from spanbox.formats.registry import Format
from spanbox.formats.writer import image_folders
from spanbox.io.names import (
    IMAGE_SUFFIXES,
    distinct_names,
    encoded_suffix,
    folded,
    safe_name,
    stem,
    suffix,
    unique_stems,
    without_suffix,
)
from spanbox.media.headers import Header

_RESERVED_SPLITS = ("annotations", "spanbox", "data", "unsplit", "names", "nc", "path")  # they name files and keys
_SPELLINGS = {".jpg": (".jpg", ".jpeg"), ".tif": (".tif", ".tiff")}


def named(made: Dataset, plan: Plan, format: Format) -> Dataset:
    """Give every output an id, a file name and a split name that are safe and its own."""
    splits = list(filter(None, made.splits))
    safe = dict(zip(splits, unique_stems([*_RESERVED_SPLITS, *splits])[len(_RESERVED_SPLITS) :], strict=True))
    made = made.with_splits([safe.get(split, "") for split in made.items.split])
    names, notes = _picture_names(made, plan, format) if any(made.items.path) else _label_names(made, format)
    ids = _ids(made.items.id.tolist(), _endings(plan))
    changed = (
        f"{old} -> {new}"
        for old, new, is_original in zip(made.items.id, ids, plan.is_original, strict=True)
        if old != new and is_original
    )
    if made.numbering == "coco":  # other formats' ids are only names
        notes += tally("ids changed, since they clash", changed)
    return replace(made, items=replace(made.items, id=ids, name=objects(names))).noting(notes)


def _endings(plan: Plan) -> list[str]:
    """What each output adds to its source's name."""
    rows = zip(plan.copy.tolist(), plan.tiles.tolist(), strict=True)
    return [(f"-aug{copy}" if copy else "") + (f"-tile{tile}" if tile else "") for copy, tile in rows]


def _picture_names(made: Dataset, plan: Plan, format: Format) -> tuple[list[str], tuple[Note, ...]]:
    """The pictures go into one flat folder, with extensions that the format's tools look for."""
    items, sought = made.items, format.pictures.split()
    assert items.header is not None
    wanted = [stem(name) + ending for name, ending in zip(items.name, _endings(plan), strict=True)]
    names, suited = unique_stems(wanted), []
    renamed = [f"{old} -> {new}" for old, new in zip(wanted, names, strict=True) if old != new]
    for row, (name, header, changes) in enumerate(zip(items.name, items.header, plan.changes, strict=True)):
        own = name[name.rfind(".") :] if suffix(name) in IMAGE_SUFFIXES else header.suffix
        content = header.suffix if is_copied(header, format) and not changes else encoded_suffix(header.suffix)
        if content != header.suffix or changes or header.orientation != 1 or made.format == "voc":
            own = own if own.lower() in _SPELLINGS.get(content, [content]) else content
        if sought and (own if len(sought) == 1 else own.lower()) not in sought:
            own = content if content in sought else sought[0]
        if sought and own.lower() != suffix(name) and not changes:
            suited.append(f"{name} -> {names[row]}{own}")
        names[row] += own
    return names, (
        *tally("images renamed, since their names clash or are unsafe", renamed),
        *tally(f"images given an extension that the tools for {format.name} look for", suited),
    )


def is_copied(header: Header, format: Format) -> bool:
    """Whether a picture is written byte for byte, unless it is edited. Ultralytics checks the content too."""
    sought = format.pictures.split()
    return header.orientation == 1 and (header.suffix in sought or encoded_suffix(header.suffix) not in sought)


def _label_names(made: Dataset, format: Format) -> tuple[list[str], tuple[Note, ...]]:
    """Labels must go on fitting the user's pictures. So names that clash keep their folders, and get no number."""
    items = made.items
    folder_of = image_folders(format, made.splits)
    folder, _ = factorize([folder_of[split] for split in items.split])
    names = items.name.copy()
    key = folded if format.images and not format.pictures else lambda name: folded(without_suffix(name))
    for rows in (np.flatnonzero(folder == number) for number in range(folder.max(initial=-1) + 1)):
        own = distinct_names(items.name[rows].tolist())
        if len(set(map(key, own))) < len(own):
            own = distinct_names([f"{split}/{name}" for split, name in zip(items.split[rows], own, strict=True)])
        if repeated := [name for name, count in Counter(map(key, own)).items() if count > 1]:
            cause = f"several images are called {some(repeated)}, and labels under new names would fit no picture"
            raise SpanboxError(f"{cause}; write the pictures too (--images names their folder)", made.source)
        names[rows] = own
    safe = ["/".join(map(_safe_part, filter(None, name.split("/")))) or "_" for name in names]
    if safe != names.tolist() and len(set(zip(folder, map(key, safe), strict=True))) < len(safe):
        safe = [new + name[len(without_suffix(name)) :] for new, name in zip(unique_stems(names), names, strict=True)]
    renamed = [f"{old} -> {new}" for old, new in zip(names, safe, strict=True) if old != new]
    return safe, tally("images renamed, since their names are unsafe", renamed)


def _safe_part(name: str) -> str:
    bare = without_suffix(name)
    return safe_name(bare) + name[len(bare) :]


def _ids(sources: list[Id], endings: Sequence[str]) -> Objects:
    """Originals keep their ids. Others and repeats count on from the highest number, or add an ending to text."""
    ids, taken = list(sources), set(sources)
    highest = max((id_ for id_ in sources if isinstance(id_, int)), default=0)
    seen = set()
    for row, (id_, ending) in enumerate(zip(sources, endings, strict=True)):
        if ending or id_ in seen:
            if isinstance(id_, int):
                ids[row] = highest = highest + 1
            while ids[row] in taken:
                ids[row] = f"{ids[row]}{ending or '-2'}"
            taken.add(ids[row])
        else:
            seen.add(id_)
    return objects(ids)
