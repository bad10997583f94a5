"""Write MOTChallenge's files: a folder for each sequence, or one file of detections or tracks."""

from pathlib import Path

import numpy as np

from spanbox.core.arrays import Ints, grouped, offsets, pieces
from spanbox.core.dataset import SPLIT_ROLES, UNNAMED_CLASS, Dataset, split_role
from spanbox.core.errors import Note, SpanboxError, StrPath, tally
from spanbox.core.regions import NO_TRACK
from spanbox.formats.mot.layout import CLASS_LIST, INFO, INFO_KEYS
from spanbox.formats.mot.reader import CLASSES
from spanbox.formats.records import write_label_files
from spanbox.io.class_list import class_list_text
from spanbox.io.names import safe_name, unique_stems

_LINES_AT_ONCE = 1 << 14


def holds_field(level: str, name: str, value: object) -> bool:
    return level == "region" and name == "visibility" and isinstance(value, int | float)


def write(dataset: Dataset, folder: Path) -> tuple[Note, ...]:
    """Boxes with scores go to `det/det.txt`, and others to `gt/gt.txt`."""
    items, regions = dataset.items, dataset.regions
    is_truth = regions.score is None
    kind, names = "gt" if is_truth else "det", unique_stems(map(str, items.id))
    has_own_classes = dataset.classes != (UNNAMED_CLASS,) and not (is_truth and _are_challenge_classes(dataset))
    numbers = np.arange(len(dataset.classes)) + 1 if has_own_classes else _class_numbers(dataset)
    rate = np.zeros(len(items)) if items.sample_rate is None else items.sample_rate
    infos = np.column_stack([items.size, items.frames, items.fps, rate]).tolist()
    in_splits = all(split_role(split) in SPLIT_ROLES for split in dataset.splits)
    for name, split, info, text in zip(names, items.split, infos, _texts(dataset, numbers), strict=True):
        stated = "".join(f"{key}={value:.12g}\n" for key, value in zip(INFO_KEYS, info, strict=True) if value)
        files = {INFO: f"[Sequence]\nname={name}\n{stated}".encode(), f"{kind}/{kind}.txt": text}
        if has_own_classes:
            files[f"{kind}/{CLASS_LIST}"] = class_list_text(dataset.classes)
        write_label_files(folder / (safe_name(split) if in_splits else "") / name, files, files.values())
    notes = (
        ()
        if in_splits
        else tally("mot holds splits only if each video is in train, val or test", filter(None, items.split))
    )
    if not is_truth and regions.is_difficult.any():
        notes += (Note("mot cannot hold difficult flags beside scores", int(regions.is_difficult.sum())),)
    return notes


def detections_text(detections: Dataset, path: StrPath) -> bytes:
    if len(detections.items) > 1:
        cause = f"a MOTChallenge file holds one video, not {len(detections.items)}; write a .csv file or a folder"
        raise SpanboxError(cause, path)
    return b"".join(_result_texts(detections))


def write_results(tracks: Dataset, folder: Path) -> None:
    names = [f"{name}.txt" for name in unique_stems(map(str, tracks.items.id))]
    write_label_files(folder, names, _result_texts(tracks))


def _result_texts(detections: Dataset) -> list[bytes]:
    """Each video's file as a tracker hands it in. TrackEval takes no class there, so only several are numbered."""
    numbers = _class_numbers(detections)
    return _texts(detections, numbers if len(numbers) > 1 else np.full(len(numbers), -1))


def _are_challenge_classes(dataset: Dataset) -> bool:
    """Whether reading the file without a list of names gives the same back: only pedestrians count."""
    counted = {dataset.classes[label] for label in np.unique(dataset.regions.label[~dataset.regions.ignored])}
    return counted == {CLASSES[1]} and set(dataset.classes) <= set(CLASSES.values())


def _class_numbers(dataset: Dataset) -> Ints:
    if dataset.classes == (UNNAMED_CLASS,):
        return np.array([-1])
    if all(map(str.isdecimal, dataset.classes)):
        return np.array(list(map(int, dataset.classes)), np.int64)
    if _are_challenge_classes(dataset):
        return np.array([list(CLASSES.values()).index(name) + 1 for name in dataset.classes])
    return np.arange(len(dataset.classes)) + 1


def _texts(dataset: Dataset, class_numbers: Ints) -> list[bytes]:
    """Each video's lines, by frame."""
    regions = dataset.regions[np.argsort(dataset.frame, kind="stable")]
    regions = regions[grouped(regions.item, len(dataset.items))[0]]
    assert regions.frame is not None
    absent = np.full(len(regions), -1)
    track = np.full(len(regions), NO_TRACK) if regions.track is None else regions.track
    confidence = ~regions.is_difficult if regions.score is None else regions.score
    visibility = absent if regions.extra is None else [(own or {}).get("visibility", -1) for own in regions.extra]
    box = (regions.low + 1).round(10), regions.size.round(10)
    columns = [regions.frame + 1, track, *box, confidence, class_numbers[regions.label], visibility]
    is_mot16_truth = regions.score is None and (class_numbers >= 0).all()
    table = np.column_stack(columns if is_mot16_truth else [*columns, absent])
    in_full = "%d" if regions.score is None else "%r"  # thresholds are compared with every digit of a score
    line = ",".join(["%d", "%d", *["%.15g"] * 4, in_full, *["%.15g"] * (table.shape[1] - 7)]) + "\n"

    def text(rows: np.ndarray) -> bytes:
        blocks = (rows[start : start + _LINES_AT_ONCE] for start in range(0, len(rows), _LINES_AT_ONCE))
        return "".join(line * len(block) % tuple(block.ravel().tolist()) for block in blocks).encode()

    return [text(rows) for rows in pieces(table, offsets(dataset.regions_per_item()))]
