"""ActivityNet JSON: `{"database": {video: {"annotations": [...]}}}` for truth, `{"results": {video: [...]}}` else."""

from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from spanbox.core.arrays import objects, offsets, owners, pieces
from spanbox.core.dataset import Dataset, Items
from spanbox.core.errors import Note, SpanboxError, StrPath
from spanbox.core.regions import Regions, checked
from spanbox.formats.records import ReadJob, first_json_key, flags
from spanbox.io.class_list import numbered_classes
from spanbox.io.files import parse_json, read_utf8
from spanbox.io.numbers import gather, tidy
from spanbox.media.durations import LENGTH_LIMIT, completed
from spanbox.media.locate import locate

LABELS = "annotations.json"
_Length = Annotated[float, msgspec.Meta(le=LENGTH_LIMIT)]


class _Span(msgspec.Struct, gc=False):
    segment: tuple[float, float]
    label: str | int | None = None
    score: float = float("nan")
    difficult: bool = False


class _Video(msgspec.Struct):
    annotations: list[_Span] = []
    subset: str = ""
    duration: _Length | None = None
    fps: _Length | None = None
    frames: _Length | None = None


class _File(msgspec.Struct):
    database: dict[str, msgspec.Raw] | None = None
    results: dict[str, msgspec.Raw] | None = None


def recognise(start: bytes, path: Path) -> bool:
    return first_json_key(start, path) in (b"database", b"results")


def read(path: Path, job: ReadJob) -> Dataset:
    file = parse_json(read_utf8(path), _File, path)
    # A converted proposal list has both.
    is_truth = file.database is not None and (not job.detections or file.results is None)
    entries = file.database if is_truth else file.results
    if entries is None:
        raise SpanboxError("has neither `database` nor `results`", path)
    ids = list(entries)
    videos = [
        parse_json(bytes(raw), _Video, path, f"video {id_}")
        if is_truth
        else _Video(parse_json(bytes(raw), list[_Span], path, f"video {id_}"))
        for id_, raw in entries.items()
    ]
    counts = [len(video.annotations) for video in videos]
    spans = list(chain.from_iterable(video.annotations for video in videos))
    item = owners(counts)
    score = gather(spans, "score")
    scored = (job.detections and not job.unnamed) or (len(score) and not np.isnan(score).any())
    label, classes = numbered_classes(["proposal" if span.label is None else str(span.label) for span in spans])
    regions = Regions.unchecked(
        item,
        label,
        gather(spans, "segment", 2),
        score=score if scored else None,
        difficult=flags(gather(spans, "difficult", dtype=np.bool_)),
    )
    checked(regions, lambda row: (path, f"video {ids[item[row]]}, span {row - offsets(counts)[item[row]] + 1}"))
    lengths = np.array([(video.frames, video.fps, video.duration) for video in videos], np.float64).reshape(-1, 3)
    frames, fps, duration = np.where(lengths > 0, lengths, 0).T
    frames, duration = completed(frames, fps, duration)
    known: dict[str, Any] = {"path": locate(ids, path, job.media, videos=True)} if job.details else {}
    items = Items.of(ids, 1, size=duration, frames=frames, fps=fps, split=objects(v.subset for v in videos), **known)
    return Dataset(items, classes, regions, numbering="activitynet", sources=(str(path),), is_results=not is_truth)


def _spans_by_video(dataset: Dataset) -> list[list[dict[str, Any]]]:
    regions, starts = dataset.regions.by_item(len(dataset.items))
    rows = zip(objects(dataset.classes)[regions.label], tidy(regions.corners), strict=True)
    spans = [{"label": label, "segment": segment} for label, segment in rows]
    if regions.score is not None:
        for span, score in zip(spans, regions.score.tolist(), strict=True):
            span["score"] = score
    for row in np.flatnonzero(regions.ignored):
        spans[row]["difficult"] = True
    return pieces(spans, starts)


def _results(detections: Dataset) -> dict[str, Any]:
    return {
        "results": dict(zip(map(str, detections.items.id), _spans_by_video(detections), strict=True)),
        "external_data": {},
    }


def detections_text(detections: Dataset, path: StrPath) -> bytes:
    return msgspec.json.encode({"version": "VERSION 1.3"} | _results(detections))


def truth_text(dataset: Dataset, detections: Dataset | None = None) -> bytes:
    items = dataset.items
    columns = {"duration": items.size[:, 0].tolist(), "frames": items.frames.tolist(), "fps": items.fps.tolist()}
    database = {
        str(id_): {"subset": items.split[row]}
        | {name: values[row] for name, values in columns.items() if values[row]}
        | {"annotations": spans}
        for row, (id_, spans) in enumerate(zip(items.id, _spans_by_video(dataset), strict=True))
    }
    return msgspec.json.encode(
        {"version": "VERSION 1.3", "taxonomy": [], "database": database} | (_results(detections) if detections else {})
    )


def write(dataset: Dataset, folder: Path) -> tuple[Note, ...]:
    (folder / LABELS).write_bytes(truth_text(dataset))
    return ()
