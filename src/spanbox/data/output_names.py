"""Names and ids for the images that a build writes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spanbox.core.arrays import Objects, objects
from spanbox.core.dataset import Dataset, Id
from spanbox.core.errors import tally
from spanbox.data.plan import Plan
from spanbox.io.names import IMAGE_SUFFIXES, encoded_suffix, stem, suffix, unique_stems

_RESERVED_SPLITS = ("annotations", "spanbox", "data", "unsplit", "names", "nc", "path")  # they name files and keys


def named(made: Dataset, plan: Plan) -> Dataset:
    """Give every output an id, a file name and a split name that are safe and its own."""
    items, copies = made.items, plan.copy.tolist()
    wanted = [f"{stem(name)}-aug{copy}" if copy else stem(name) for name, copy in zip(items.name, copies, strict=True)]
    stems = unique_stems(wanted)
    suffixes = [name[name.rfind(".") :] if suffix(name) in IMAGE_SUFFIXES else "" for name in items.name]
    if items.header is not None and any(items.path):
        for row, (header, changes) in enumerate(zip(items.header, plan.changes, strict=True)):
            if changes or header.orientation != 1:
                kind = encoded_suffix(header.suffix)
                suffixes[row] = suffixes[row] if suffixes[row].lower() in (kind, kind.replace("jpg", "jpeg")) else kind
            suffixes[row] = suffixes[row] or header.suffix
    splits = list(filter(None, made.splits))
    safe = dict(zip(splits, unique_stems([*_RESERVED_SPLITS, *splits])[len(_RESERVED_SPLITS) :], strict=True))
    items = replace(
        items,
        id=_ids(items.id.tolist(), copies),
        name=objects(map(str.__add__, stems, suffixes)),
        split=objects(safe.get(split, "") for split in items.split),
    )
    renamed = [f"{old} -> {new}" for old, new in zip(wanted, stems, strict=True) if old != new]
    return replace(made, items=items).noting(tally("images renamed, since their names clash or are unsafe", renamed))


def _ids(sources: list[Id], copies: Sequence[int]) -> Objects:
    """Originals keep their ids. Copies count on from the highest number, or add a suffix to text."""
    ids, taken = list(sources), set(sources)
    highest = max((id_ for id_ in sources if isinstance(id_, int)), default=0)
    for row in np.flatnonzero(copies).tolist():
        if isinstance(ids[row], int):
            ids[row] = highest = highest + 1
        while ids[row] in taken:
            ids[row] = f"{ids[row]}-aug{copies[row]}"
        taken.add(ids[row])
    return objects(ids)
