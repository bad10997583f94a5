"""Join what several data sets say of themselves: their licences, their classes' fields and all else in `extra`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from spanbox.core.arrays import objects
from spanbox.core.dataset import Dataset, Items
from spanbox.core.errors import Note, tally

_BLANK: tuple[Any, ...] = (None, "", [], {})
_UNKNOWN = {"id": None}  # the terms of a number that no list explains; no real terms have an id


def renumbered_licences(parts: Sequence[Dataset]) -> tuple[list[Any], list[Items], tuple[Note, ...]]:
    """One list of licences, and each part's items with their numbers in it. A number changes only if it is taken."""
    licences: list[Any] = []
    owner: dict[str, dict[str, Any]] = {}  # the terms that each number stands for
    tables, changed = [], []
    for number, part in enumerate(parts, 1):
        fields = [] if part.items.extra is None else part.items.extra.tolist()
        declared = (part.extra or {}).get("licenses") or []
        new_ids: dict[str, Any] = {}
        for entry in declared if isinstance(declared, list) else [declared]:
            if isinstance(entry, dict) and "id" in entry:
                terms = {key: value for key, value in entry.items() if key != "id"}
                known = [
                    own["id"] for own in licences if isinstance(own, dict) and owner.get(str(own.get("id"))) == terms
                ]
                new_ids[str(entry["id"])] = id_ = known[0] if known else _claimed(entry["id"], terms, owner)
                entry = entry | {"id": id_}
            if entry not in licences:
                licences.append(entry)
        # A number that its own file does not explain must not come to mean another file's licence.
        for own in fields:
            if own and isinstance(id_ := own.get("license"), int) and str(id_) not in new_ids:
                new_ids[str(id_)] = id_ if owner.get(str(id_)) == _UNKNOWN else _claimed(id_, _UNKNOWN, owner)
        moved = {old: new for old, new in new_ids.items() if old != str(new)}
        changed += [f"{old} -> {new} in data set {number}" for old, new in moved.items()]
        renumbered = (
            own | {"license": moved[str(own["license"])]} if own and str(own.get("license")) in moved else own
            for own in fields
        )
        tables.append(replace(part.items, extra=objects(renumbered)) if fields else part.items)
    return licences, tables, tally("licences renumbered, with their images", changed)


def _claimed(wanted: Any, terms: dict[str, Any], owner: dict[str, dict[str, Any]]) -> Any:
    """The wanted number, or else the lowest free one, which from now on stands for `terms`."""
    id_ = next(free for free in count(1) if str(free) not in owner) if str(wanted) in owner else wanted
    owner[str(id_)] = terms
    return id_


def joined_fields(parts: Sequence[Dataset]) -> tuple[dict[str, Any], tuple[Note, ...]]:
    """All fields but the licences. Tables join key by key, and of two values that differ the first stays."""
    conflicts: list[str] = []

    def joined(first: Any, second: Any, place: tuple[str, ...]) -> Any:
        if isinstance(first, dict) and isinstance(second, dict):
            return first | {key: joined(first.get(key), value, (*place, key)) for key, value in second.items()}
        if first in _BLANK:
            return second
        if second not in _BLANK and second != first:
            conflicts.append(".".join(place))
        return first

    about: dict[str, Any] = {}
    for part in parts:
        about = joined(about, {key: value for key, value in (part.extra or {}).items() if key != "licenses"}, ())
    return about, tally("fields that differ between the data sets, of which the first is kept", conflicts, shown=None)
