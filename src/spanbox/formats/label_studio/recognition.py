"""Tell Label Studio's JSON from any other, by its first keys."""

import re

from spanbox.io.files import file_start, kind_of


def is_label_file(path: str) -> bool:
    start = file_start(path) if kind_of(path) == ".json" else b""
    keys = set(re.findall(rb'"(\w+)"\s*:', start[:20_000]))
    if keys & {b"category_id", b"categories", b"database"} and b"from_name" not in keys:
        return False
    is_task = b"data" in keys and bool(keys & {b"annotations", b"predictions"}) and start.startswith(b"[")
    return is_task or {b"from_name", b"to_name"} <= keys or {b"annotator", b"annotation_id"} <= keys
