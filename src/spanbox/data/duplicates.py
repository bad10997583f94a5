"""Which images belong together: copies of one photo, augmented siblings, and groups that the user names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spanbox.core.arrays import Ints, Pixels, factorize
from spanbox.core.dataset import Items
from spanbox.core.errors import SpanboxError, StrPath, some
from spanbox.io.names import stem
from spanbox.io.sheet import Sheet
from spanbox.media.headers import ImageFile, image_files, whole_header
from spanbox.runtime.digests import content_digest
from spanbox.runtime.progress import Progress, silent
from spanbox.runtime.workers import in_threads

_EXPORTED_COPY = re.compile(r"(.+)\.rf\.\w+")  # how Roboflow names each augmented copy
_GROUP_COLUMNS = {"name": ("name", "filename", "file", "image", "video", "id"), "group": ("group", "person", "subject")}


@dataclass(frozen=True)
class Duplicates:
    """Links are rows of two items."""

    identical: Ints
    similar: Ints  # and neither identical nor siblings
    siblings: Ints
    count: int
    digests: Sequence[str] = ()  # of each image file, where there are pixels

    def groups(self, *more: Ints) -> Ints:
        return connected_groups(self.count, self.identical, self.similar, self.siblings, *more)


def connected_groups(count: int, *links: Ints) -> Ints:
    """A number for each item, shared by all that a chain of links joins."""
    first, second = np.concatenate(links).T
    if not len(first):  # as is usual, and SciPy is slow to import
        return np.arange(count)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(first)), (first, second)), (count, count))
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)


def links_by_key(keys: Sequence[object]) -> Ints:
    """Link each item to the first with its key. An empty key links nothing."""
    codes, _ = factorize([(row,) if key == "" else key for row, key in enumerate(keys)])
    first = np.unique(codes, return_index=True)[1][codes]
    later = np.flatnonzero(first != np.arange(len(keys)))
    return np.column_stack([first[later], later])


def find_duplicates(items: Items, *, similar: bool = True, progress: Progress = silent) -> Duplicates:
    """Without pixels, only recorded groups and names tell."""
    nothing = np.empty((0, 2), np.int64)
    exported = [match[1] if (match := _EXPORTED_COPY.fullmatch(stem(name))) else "" for name in items.name]
    if items.are_videos or not any(items.path):
        siblings = np.concatenate([links_by_key(items.group.tolist()), links_by_key(exported)])
        return Duplicates(nothing, nothing, siblings, len(items))

    from spanbox.media.perceptual_hash import near_copies

    files = list(zip(items.name, image_files(items), strict=True))
    prints = list(in_threads(_fingerprint, files, "Comparing images", progress, batch=16))
    digests = [digest for digest, _ in prints]
    # A group is the digest of the first source, so a copy finds that source even in another data set.
    groups = [group or digest for group, digest in zip(items.group, digests, strict=True)]
    identical = links_by_key(digests)
    siblings = np.concatenate([links_by_key(groups), links_by_key(exported)])
    known = connected_groups(len(items), identical, siblings)
    alike = near_copies(np.array([small for _, small in prints])) if similar else nothing
    return Duplicates(identical, alike[known[alike[:, 0]] != known[alike[:, 1]]], siblings, len(items), digests)


def _fingerprint(image: tuple[str, ImageFile]) -> tuple[str, Pixels]:
    from spanbox.media.perceptual_hash import thumbnail

    name, file = image
    try:
        data = file.read()
        return content_digest(data), thumbnail(data, whole_header(data))
    except SpanboxError as error:
        raise SpanboxError(str(error), name) from error


def named_groups(names: Sequence[str], groups: StrPath) -> list[str]:
    """Each name's group, from a table of `name, group`, or as the first match of a regular expression."""
    if Path(groups).is_file():
        sheet = Sheet.read(Path(groups), _GROUP_COLUMNS, lambda has: len(has) == 2, "name and group")
        exact = dict(zip(sheet.text("name"), sheet.text("group"), strict=True))
        by_stem = {stem(name): group for name, group in exact.items()}
        found = [exact.get(name, by_stem.get(stem(name), "")) for name in names]
    else:
        try:
            pattern = re.compile(str(groups))
        except re.error as error:
            raise SpanboxError(f"--groups is neither a file nor a regular expression ({error})") from error
        found = [match[bool(pattern.groups)] or "" if (match := pattern.search(name)) else "" for name in names]
    if missing := [name for name, group in zip(names, found, strict=True) if not group]:
        raise SpanboxError(f"--groups {groups} gives no group for {some(missing)}")
    return found
