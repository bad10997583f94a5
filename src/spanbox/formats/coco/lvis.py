"""LVIS's lists of classes in an image: ids in its files, and names in memory."""

from collections.abc import Mapping
from typing import Any

from spanbox.core.arrays import Objects, objects
from spanbox.core.federation import ABSENT, PARTLY_LABELLED

LVIS_FIELDS = {"neg_category_ids": ABSENT, "not_exhaustive_category_ids": PARTLY_LABELLED}


def with_names(extra: Objects | None, name_of: Mapping[str, str]) -> Objects | None:
    return _translated(extra, LVIS_FIELDS, name_of)


def with_ids(extra: Objects | None, id_of: Mapping[str, Any]) -> Objects | None:
    return _translated(extra, {name: key for key, name in LVIS_FIELDS.items()}, id_of)


def _translated(extra: Objects | None, keys: Mapping[str, str], classes: Mapping[str, Any]) -> Objects | None:
    """A class that is no longer there leaves the lists."""

    def translated(fields: dict[str, Any] | None) -> dict[str, Any] | None:
        if not fields or not (lists := {key: fields[key] for key in keys if isinstance(fields.get(key), list)}):
            return fields
        new = {keys[key]: [classes[each] for each in map(str, own) if each in classes] for key, own in lists.items()}
        return {key: value for key, value in fields.items() if key not in lists} | new

    return None if extra is None else objects(map(translated, extra))
