"""ActivityNet JSON: `{"database": {video: {"annotations": [...]}}}` for truth, `{"results": {video: [...]}}` else."""

from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from spanbox.core.arrays import objects, offsets, owners, pieces
from spanbox.core.dataset import Dataset, Items
from spanbox.core.errors import Note, Place, SpanboxError, StrPath, tally
from spanbox.core.regions import Regions
from spanbox.formats.records import ReadJob, first_json_key, flags, optional, other_fields, with_other_fields
from spanbox.io.class_list import numbered_classes
from spanbox.io.files import JSON_ERRORS, decoder, file_start, kind_of, parse_json, read_utf8
from spanbox.io.numbers import gather, tidy
from spanbox.media.durations import LENGTH_LIMIT, completed
from spanbox.media.locate import locate

LABELS = "annotations.json"
_USUAL = {"version": "VERSION 1.3", "taxonomy": []}
_Length = Annotated[float, msgspec.Meta(le=LENGTH_LIMIT)]


class _Span(msgspec.Struct, gc=False):
    segment: tuple[float, float]
    label: str | int | None = None
    score: float = float("nan")
    difficult: bool = False
    ambiguous: bool = False


class _Video(msgspec.Struct):
    annotations: list[Any] = []
    ignored: list[Any] = []  # spanbox's own: the official evaluator would count these spans, were they annotations
    subset: str = ""
    duration: _Length | None = None
    fps: _Length | None = None
    frames: _Length | None = None


def recognise(start: bytes, path: Path) -> bool:
    return first_json_key(start, path) in (b"database", b"results")


def is_label_file(path: str) -> bool:
    return kind_of(path) == ".json" and first_json_key(file_start(path), Path(path)) == b"database"


def holds_field(level: str, name: str, value: object) -> bool:
    own = {
        "region": _Span.__struct_fields__,
        "item": _Video.__struct_fields__,
        "file": ("database", "results", "categories"),
    }
    return name not in own[level]


def read(path: Path, job: ReadJob) -> Dataset:
    parts = parse_json(read_utf8(path), dict[str, msgspec.Raw], path)
    # A converted proposal list has both.
    is_truth = "database" in parts and (not job.detections or "results" not in parts)
    if not is_truth and "results" not in parts:
        raise SpanboxError("has neither `database` nor `results`", path)
    entries = parse_json(bytes(parts["database" if is_truth else "results"]), dict[str, msgspec.Raw], path)
    parsed = {}
    for id_, raw in entries.items():
        with job.bad.one():
            parsed[id_] = _video(bytes(raw), is_truth, path, f"video {id_}")
    ids, videos = list(parsed), [video for video, _ in parsed.values()]
    by_video = [_spans(video, job, path, f"video {id_}") for id_, video in zip(ids, videos, strict=True)]
    counts = [len(own) for own, _ in by_video]
    spans = list(chain.from_iterable(own for own, _ in by_video))
    item, score = owners(counts), gather(spans, "score")
    scored = (job.detections and not job.unnamed) or (len(score) and not np.isnan(score).any())
    label, classes = numbered_classes(["proposal" if span.label is None else str(span.label) for span in spans])
    regions = Regions.unchecked(
        item,
        label,
        gather(spans, "segment", 2),
        score=score if scored else None,
        difficult=flags(gather(spans, "difficult", dtype=np.bool_)),
        crowd=flags(gather(spans, "ambiguous", dtype=np.bool_)),
        extra=optional([fields for _, others in by_video for fields in others]),
    )
    starts = offsets(counts)

    def place(row: int) -> Place:
        return path, f"video {ids[item[row]]}, span {row - starts[item[row]] + 1}"

    nameless = np.array([span.label in (None, "") for span in spans], bool)
    dropped = job.bad.among(nameless & ~nameless.all(), "it has no label, though others have", place)
    regions = job.usable(regions, place, dropped)
    lengths = np.array([(video.frames, video.fps, video.duration) for video in videos], np.float64).reshape(-1, 3)
    frames, fps, duration = np.where(lengths > 0, lengths, 0).T
    frames, duration = completed(frames, fps, duration)
    known: dict[str, Any] = {"split": objects(video.subset.strip() for video in videos)}
    about = None
    if job.details:
        known |= {
            "path": locate(ids, path, job.media, videos=True),
            "extra": optional([fields for _, fields in parsed.values()]),
        }
        about = {
            k: parse_json(bytes(raw), object, path) for k, raw in parts.items() if k not in ("database", "results")
        }
        about = {key: value for key, value in about.items() if value != _USUAL.get(key, {})}
    items = Items.of(ids, 1, size=duration, frames=frames, fps=fps, **known)
    return Dataset(
        items, classes, regions, numbering="activitynet", sources=(str(path),), is_results=not is_truth, extra=about
    )


def _video(raw: bytes, is_truth: bool, path: Path, where: str) -> tuple[_Video, Any]:
    """The video, and its other fields."""
    if not is_truth:
        with suppress(*JSON_ERRORS):
            return _Video(decoder(list[_Span]).decode(raw)), None  # there are many, so at once if all are sound
        return _Video(parse_json(raw, list[Any], path, where)), None
    video = parse_json(raw, _Video, path, where)
    return video, other_fields([parse_json(raw, dict[str, Any], path, where)], _Video.__struct_fields__)[0]


def _spans(video: _Video, job: ReadJob, path: Path, where: str) -> tuple[list[_Span], list[Any]]:
    """The sound spans, and the other fields of each."""
    if video.annotations and isinstance(video.annotations[0], _Span):
        return video.annotations, [None] * len(video.annotations)
    spans, records = [], []
    for number, record in enumerate([*video.annotations, *video.ignored], 1):
        try:
            spans.append(msgspec.convert(record, _Span, strict=False))
        except msgspec.ValidationError as error:
            job.bad.add(str(error), path, f"{where}, span {number}")
        else:
            spans[-1].difficult |= number > len(video.annotations) and not spans[-1].ambiguous
            records.append(record)
    return spans, other_fields(records, _Span.__struct_fields__)


def _spans_by_video(dataset: Dataset) -> list[list[dict[str, Any]]]:
    regions, starts = dataset.regions.by_item(len(dataset.items))
    rows = zip(objects(dataset.classes)[regions.label], tidy(regions.corners), strict=True)
    spans = [{"label": label, "segment": segment} for label, segment in rows]
    if regions.score is not None:
        for span, score in zip(spans, regions.score.tolist(), strict=True):
            span["score"] = score
    for row in np.flatnonzero(regions.is_crowd):
        spans[row]["ambiguous"] = True
    return pieces(with_other_fields(spans, regions.extra), starts)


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
    ignored = dataset.regions.ignored
    spans = (_spans_by_video(dataset.keep_regions(rows)) for rows in (~ignored, ignored))
    videos = [
        {"subset": items.split[row]}
        | {name: values[row] for name, values in columns.items() if values[row]}
        | {"annotations": annotations}
        | ({"ignored": others} if others else {})
        for row, (annotations, others) in enumerate(zip(*spans, strict=True))
    ]
    database = dict(zip(map(str, items.id), with_other_fields(videos, items.extra), strict=True))
    results = _results(detections) if detections else {}
    return msgspec.json.encode(_USUAL | (dataset.extra or {}) | {"database": database} | results)


def write(dataset: Dataset, folder: Path) -> tuple[Note, ...]:
    (folder / LABELS).write_bytes(truth_text(dataset))
    ignored = objects(dataset.classes)[dataset.regions.label[dataset.regions.ignored]]
    return tally("ambiguous or difficult spans, kept under `ignored` and out of the annotations", ignored)
