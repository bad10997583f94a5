"""The tasks of a file in any of Label Studio's layouts, and the one annotation or prediction of each that counts."""

import re
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec

from spanbox.core.errors import SpanboxError
from spanbox.formats.drawings.reading import Drawings, telling
from spanbox.io.files import parse_json, read_utf8
from spanbox.io.names import IMAGE_SUFFIXES, VIDEO_SUFFIXES, base_name, suffix

LABELS, CONFIG = "tasks.json", "label_config.xml"
LOCAL_FILES = "/data/local-files/?d="
_USUAL_KEYS = ("image", "img", "video", "video_url", "audio", "ocr")
_MIN_RECORDS = ("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement")
_Record = dict[str, Any]


class Annotation(msgspec.Struct):
    result: list[_Record] | None = None
    was_cancelled: bool | None = False
    ground_truth: bool | None = False
    created_at: str | None = None
    updated_at: str | None = None
    score: float | None = None


class Task(msgspec.Struct):
    data: _Record
    id: int | str | None = None
    annotations: list[Annotation] = []
    completions: list[Annotation] = []  # the word before version 1
    predictions: list[Annotation | int] = []  # an export may list only their ids
    drafts: list[Any] = []
    meta: _Record | None = None


class Chosen(NamedTuple):
    where: str
    address: str
    fields: _Record
    annotation: Annotation


def read_tasks(path: Path, drawings: Drawings) -> list[Task]:
    content = parse_json(read_utf8(path), list[_Record] | _Record, path)  # type: ignore[arg-type]
    tasks: list[Task] = []
    by_id: dict[object, Task] = {}
    unread: _Record = {}
    for number, record in enumerate(content if isinstance(content, list) else [content]):
        with drawings.record(path, f"task [{number}]"):
            is_min = not (isinstance(record.get("data"), dict) or isinstance(record.get("task"), dict))
            if is_min and "result" in record:
                raise SpanboxError("is a bare prediction or annotation, without the task that names its file")
            record = _from_min(record) if is_min else _from_annotation(record) if "data" not in record else record
            task = msgspec.convert(record, Task, strict=False)
            unread |= telling({key: own for key, own in record.items() if key not in Task.__struct_fields__})
            if is_min and task.id is not None and by_id.setdefault(task.id, task) is not task:
                by_id[task.id].annotations += task.annotations  # JSON-MIN has a row for each
            else:
                tasks.append(task)
    drawings.count("Label Studio's records of the work, not carried", *unread)
    return tasks


def _from_annotation(record: _Record) -> _Record:
    """A storage's file or a webhook's message: an annotation with its task inside, or beside it."""
    return dict(record["task"]) | {"annotations": [record.get("annotation", record)]}


def _from_min(record: _Record) -> _Record:
    """JSON-MIN has the task's data and each control's values side by side."""
    data, results = {}, []
    for key, values in record.items():
        if isinstance(values, list) and values and all(isinstance(value, dict) for value in values):
            results += [value | {"from_name": key, "value": value} for value in values]
        elif key not in _MIN_RECORDS:
            data[key] = values
    annotation = {"result": results, "updated_at": record.get("updated_at")}
    is_labelled = bool(results) or record.get("annotation_id") not in (None, "")
    return {"id": record.get("id"), "data": data, "annotations": [annotation] * is_labelled}


def has_only_predictions(tasks: list[Task]) -> bool:
    return any(task.predictions for task in tasks) and not any(task.annotations or task.completions for task in tasks)


def chosen(tasks: list[Task], path: Path, drawings: Drawings, *, predictions: bool) -> list[Chosen]:
    """The one marked as ground truth counts, or else the latest. A task without any is no background."""
    result = []
    for number, task in enumerate(tasks):
        where = f"task [{number}]" if task.id is None else f"task {task.id}"
        if not (key := _file_key(task.data)):
            drawings.job.bad.add("its `data` must name one picture, video or sound", path, where)
            continue
        name, made = base_name(file_name(task.data[key])), [*task.annotations, *task.completions]
        listed = [own for own in task.predictions if isinstance(own, Annotation)]
        if predictions:
            drawings.count("annotations beside the predictions, left out", *[name] * len(made))
        else:
            drawings.count("predictions, which are no truth, left out", *[name] * len(task.predictions))
            drawings.count("cancelled annotations, left out", *(name for own in made if own.was_cancelled))
            listed = [own for own in made if not own.was_cancelled]
        drawings.lose("drafts, left out", *[name] * len(task.drafts))
        if not listed:
            drawings.lose(f"tasks without {'a prediction' if predictions else 'an annotation'}, left out", name)
            continue
        *others, best = sorted(listed, key=lambda own: (bool(own.ground_truth), own.updated_at or own.created_at or ""))
        if others:
            what = "predictions" if predictions else "annotations"
            drawings.lose(
                f"other {what} of a task than its ground truth or else its latest, left out", *[name] * len(others)
            )
            kinds = (own.get("type", "result") for other in others for own in other.result or ())
            drawings.count(f"results in those {what}", *kinds)
        fields = telling((task.meta or {}) | {other: value for other, value in task.data.items() if other != key})
        result.append(Chosen(where, task.data[key], fields, best))
    return result


def _file_key(data: _Record) -> str | None:
    """The labelling config may call it anything."""
    texts = [key for key, value in data.items() if isinstance(value, str) and value]
    files = [key for key in texts if suffix(file_name(data[key])) in {*IMAGE_SUFFIXES, *VIDEO_SUFFIXES, ".wav", ".mp3"}]
    usual = [key for key in _USUAL_KEYS if key in texts]
    return next(iter(usual), None) or next((keys[0] for keys in (files, texts) if len(keys) == 1), None)


def file_name(address: str) -> str:
    """The path in an address of local files, of an upload, of a bucket or of the web."""
    if "?d=" in address:
        return unquote(address.partition("?d=")[2])
    if upload := re.search(r"(?:^|/)upload/(?:\d+/)?([^/?]+)$", address):
        return unquote(upload[1])
    return unquote(re.sub(r"^\w+://[^/]*/|\?.*", "", address)) if "://" in address else address


def before_upload(address: str) -> str:
    """An upload gets eight random digits in front of its name."""
    name = file_name(address)
    return re.sub(r"^[0-9a-f]{8}-(?=.)", "", name) if "upload/" in address and "?d=" not in address else name
