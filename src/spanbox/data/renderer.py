"""Make a plan's pictures: one read and at most one decode for each source, and one warp for each output."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from spanbox.core.arrays import pieces
from spanbox.core.dataset import Dataset
from spanbox.core.errors import SpanboxError
from spanbox.data.output_names import is_copied
from spanbox.data.plan import Plan
from spanbox.data.windows import sides_of
from spanbox.formats.registry import Format
from spanbox.io.names import encoded_suffix
from spanbox.media.headers import PIXEL_LIMIT, Header, ImageFile, image_files
from spanbox.media.pixels import decode, encode
from spanbox.media.warp import SIDE_LIMIT, Edit, Window, edited
from spanbox.runtime.digests import content_digest
from spanbox.runtime.outputs import write_whole

# glibc keeps twice as much free memory as the largest block that it has freed. With less, the pages of every picture
# would go back to the system and fault in again.
np.empty(16 << 20, np.uint8)


class Job(NamedTuple):
    """All that a worker, here or on another machine, needs for one source."""

    file: ImageFile
    header: Header
    quality: int
    is_copied: bool  # where there is no edit
    outputs: list[tuple[str, Edit | None]]  # without an edit, the upright source


class Done(NamedTuple):
    digest: str = ""
    problem: str = ""  # why the source cannot be used


def edits(plan: Plan) -> list[Edit | None]:
    windows: list[Window | None] = [None] * len(plan)
    if plan.cuts is not None and plan.part is not None:
        parts = zip(plan.part.tolist(), sides_of(plan.cuts), strict=True)
        windows = [Window(part, sides) if any(part) else None for part, sides in parts]
    looks = np.hstack([plan.light, plan.colours]).tolist()
    rows = zip(plan.changes, plan.matrix, plan.canvas.astype(int).tolist(), windows, looks, strict=True)
    return [
        Edit(matrix, width, height, window, *look) if changes else None
        for changes, matrix, (width, height), window, look in rows
    ]


def jobs(sources: Dataset, plan: Plan, paths: Sequence[str], format: Format, quality: int) -> Iterator[Job]:
    """A job for each source. Outputs without a path are not written."""
    sides = np.maximum(plan.canvas, sources.items.size[plan.source]).max(1)
    if (large := plan.changes & ((plan.canvas.prod(1) > PIXEL_LIMIT) | (sides > SIDE_LIMIT))).any():
        limits = f"the limit of {PIXEL_LIMIT:,} pixels or {SIDE_LIMIT:,} a side"
        raise SpanboxError(f"the recipe would take it past {limits}", sources.items.name[plan.source[large.argmax()]])
    headers = sources.items.header
    assert headers is not None
    starts = np.searchsorted(plan.source, np.arange(len(headers) + 1))
    outputs = pieces(list(zip(paths, edits(plan), strict=True)), starts)
    for file, header, own in zip(image_files(sources.items), headers, outputs, strict=True):
        yield Job(file, header, quality, is_copied(header, format), [(path, edit) for path, edit in own if path])


def render(batch: Sequence[Job]) -> list[Done]:
    return list(map(_render, batch))


def _render(job: Job) -> Done:
    missing = [(path, edit) for path, edit in job.outputs if not _is_written(path)]
    try:
        data = job.file.read()
        pixels = decode(data, job.header) if any(edit or not job.is_copied for _, edit in missing) else None
    except SpanboxError as error:
        return Done(problem=str(error))
    for path, edit in missing:
        if pixels is None or (job.is_copied and edit is None):
            made = data
        else:
            made = encode(edited(pixels, edit) if edit else pixels, encoded_suffix(job.header.suffix), job.quality)
        write_whole(path, made, durable=False)
        _start_flush(path)
    return Done(content_digest(data))


def _start_flush(path: str) -> None:
    """Let the disk work meanwhile, so that the flush of the whole folder has little left to wait for."""
    if sys.platform == "linux":
        with suppress(OSError), open(path, "rb", 0) as file:  # noqa: PTH123
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _is_written(path: str) -> bool:
    """By an earlier run of the same job. A power cut can leave an empty file."""
    with suppress(OSError):
        return os.stat(path).st_size > 0  # noqa: PTH116
    return False
