"""Which images belong together: copies of one photo, frames of one video, augmented siblings, and named groups."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from spanbox.core.arrays import Ints, Mask, Pixels, factorize
from spanbox.core.dataset import Items, split_role
from spanbox.core.errors import Note, SpanboxError, StrPath, some, tally
from spanbox.data.links import between_groups, connected_groups, group_sizes
from spanbox.data.sequences import EXPORTED_COPY, SHORTEST_SEQUENCE
from spanbox.io.name_matcher import match_names
from spanbox.io.names import stem
from spanbox.io.sheet import Sheet
from spanbox.media.headers import Header, ImageFile, image_files, whole_header
from spanbox.runtime.digests import content_digest
from spanbox.runtime.progress import Progress, silent
from spanbox.runtime.workers import in_threads

_GROUP_COLUMNS = {"name": ("name", "filename", "file", "image", "video", "id"), "group": ("group", "person", "subject")}


@dataclass(frozen=True)
class Duplicates:
    """Links are rows of two items."""

    count: int
    siblings: Ints
    identical: Ints
    similar: Ints  # near-identical, and neither identical nor siblings
    alike: Ints  # crops, lighter copies and frames of one scene, and none of the above
    close: Ints  # the links of looks that no split may cut: all but those of frames that are far apart
    video: Ints  # a number for the frames that are named in one series, and -1 for all others
    digests: Sequence[str] = ()  # of each image file, where there are pixels

    @property
    def looks(self) -> Ints:
        """All links that only the pixels show."""
        return np.concatenate([self.similar, self.alike])

    def groups(self, *more: Ints) -> Ints:
        """A number for each photo with its copies, and for each video or fixed scene."""
        return self.sources(self.looks, *more)

    def sources(self, *more: Ints) -> Ints:
        """A number for all that are known to be made from one file, whatever they look like."""
        return connected_groups(self.count, self.identical, self.siblings, *more)

    def beside(self, chosen: Mask) -> Mask:
        """The chosen items, their copies and their neighbouring frames."""
        source, group = self.sources(), self.groups()
        first, second = source[self.close.T]
        own = source[chosen]
        near = np.isin(source, np.concatenate([own, first[np.isin(second, own)], second[np.isin(first, own)]]))
        return near | (np.isin(group, group[chosen]) & (group_sizes(group) < SHORTEST_SEQUENCE))

    def leaks(self, items: Items) -> tuple[Note, ...]:
        """A fault for copies and neighbouring frames in two splits, and a note for frames that are further apart."""
        source = self.sources()
        in_a_split = np.isin(source, source[items.split != ""])  # a frame in no split is a gap, and links nothing
        leaks = _parted(items, self.sources(self.close[in_a_split[self.close].all(1)]))
        distant = [text for row, text in _parted(items, self.groups()).items() if row not in leaks]
        return (
            *tally(f"leaks: {items.kind}s with a copy or sibling in another split", leaks.values(), fault=True),
            *tally("frames of a video or fixed scene that is in another split too, with a gap between", distant),
        )


def _parted(items: Items, group: Ints) -> dict[int, str]:
    """The items that are in another split than the first of their group, each named beside that one."""
    splits = items.split
    # Blame the side that is scored: each group's first member is one that trains, if any does.
    order = sorted(np.flatnonzero(splits != "").tolist(), key=lambda row: split_role(str(splits[row])) != "train")
    first = {group[row]: row for row in reversed(order)}
    return {
        row: f"{items.name[row]} ({splits[row]}) ~ {items.name[other]} ({splits[other]})"
        for row in order
        if splits[other := first[group[row]]] != splits[row]
    }


def links_by_key(keys: Sequence[object]) -> Ints:
    """Link each item to the first with its key. An empty key links nothing."""
    codes, _ = factorize([(row,) if key == "" else key for row, key in enumerate(keys)])
    first = np.unique(codes, return_index=True)[1][codes]
    later = np.flatnonzero(first != np.arange(len(keys)))
    return np.column_stack([first[later], later])


def find_duplicates(items: Items, *, similar: bool = True, progress: Progress = silent) -> Duplicates:
    """Without pixels, only recorded groups and names tell."""
    exported = [match[1] if (match := EXPORTED_COPY.fullmatch(stem(name))) else "" for name in items.name]
    nothing = np.empty((0, 2), np.int64)
    # Two videos of one name and one length are one video.
    videos = list(zip(items.name, items.size[:, 0].round(), strict=True)) if items.are_videos else []
    siblings = np.concatenate([links_by_key(keys) for keys in (items.group.tolist(), exported, videos)])
    known = Duplicates(len(items), siblings, nothing, nothing, nothing, nothing, np.full(len(items), -1))
    if items.are_videos or not any(items.path):
        return known

    headers = [None] * len(items) if items.header is None else items.header
    files = list(zip(items.name, image_files(items), headers, strict=True))
    prints = list(in_threads(_fingerprint, files, "Comparing images", progress, batch=16))
    digests = [digest for digest, _, _ in prints]
    # A group is the digest of the first source, so a copy finds that source even in another data set.
    groups = [group or digest for group, digest in zip(items.group, digests, strict=True)]
    siblings = np.concatenate([links_by_key(groups), links_by_key(exported)])
    known = replace(known, siblings=siblings, identical=links_by_key(digests), digests=digests)
    if not similar:
        return known

    from spanbox.data.lookalikes import Pictures, lookalikes

    thumbnails, sizes = np.array([small for _, small, _ in prints]), factorize([size for _, _, size in prints])[0]
    looks = lookalikes(Pictures(items.name.tolist(), digests, thumbnails, sizes), progress)
    alike = between_groups(looks.alike, known.sources(looks.similar))
    known = replace(known, alike=alike, close=looks.close, video=looks.video)
    return replace(known, similar=between_groups(looks.similar, known.sources()))


def _fingerprint(image: tuple[str, ImageFile, Header | None]) -> tuple[str, Pixels, tuple[int, int]]:
    from spanbox.media.perceptual_hash import thumbnail
    from spanbox.media.registration import SIDE

    name, file, header = image
    try:
        data = file.read()
        header = header or whole_header(data)
        return content_digest(data), thumbnail(data, header, SIDE), (header.width, header.height)
    except SpanboxError as error:
        raise SpanboxError(str(error), name) from error


def named_groups(names: Sequence[str], groups: StrPath) -> list[str]:
    """Each name's group, from a table of `name, group`, or as the first match of a regular expression."""
    if Path(groups).is_file():
        sheet = Sheet.read(Path(groups), _GROUP_COLUMNS, lambda has: len(has) == 2, "name and group")
        listed: dict[str, str] = {}
        for name, group in zip(sheet.text("name"), sheet.text("group"), strict=True):
            if listed.setdefault(name, group) != group:
                raise SpanboxError(f"{name!r} is in the groups {listed[name]!r} and {group!r}", groups)
        choices = [*listed.values(), ""]
        found = [choices[row] for row in match_names(names, list(listed), groups)]
    else:
        try:
            pattern = re.compile(str(groups))
        except re.error as error:
            raise SpanboxError(f"--groups is neither a file nor a regular expression ({error})") from error
        found = [match[bool(pattern.groups)] or "" if (match := pattern.search(name)) else "" for name in names]
    if missing := [name for name, group in zip(names, found, strict=True) if not group]:
        raise SpanboxError(f"--groups {groups} gives no group for {some(missing)}")
    return found
