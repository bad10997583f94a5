"""Save videos with their boxes drawn on."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from spanbox.core.arrays import Ints, Pixels, pieces
from spanbox.core.dataset import Dataset
from spanbox.core.errors import StrPath
from spanbox.core.frames import stated_steps
from spanbox.core.regions import Regions
from spanbox.io.manifest import VERSION, Manifest, write_manifest
from spanbox.io.names import unique_stems
from spanbox.media.footage import Footage
from spanbox.media.video_writer import write_video
from spanbox.report.drawing import marked
from spanbox.report.marks import Mark, marks_of
from spanbox.runtime.outputs import output_file, output_folder
from spanbox.runtime.progress import Progress, part_of, tracked
from spanbox.runtime.unfinished import only_writing


def save_drawn_videos(
    detections: Dataset, footage: Mapping[int, Footage], output: StrPath, to_file: bool, progress: Progress
) -> None:
    """Every frame at its own time, without sound. `output` is a folder or, for one video, perhaps a file."""
    items = detections.items
    boxes = pieces(*detections.regions.by_item(len(items)))
    periods = stated_steps(items) / items.fps

    def save(item: int, path: Path) -> None:
        video, timeline = footage[item], footage[item].timeline
        frames = timeline.sampled(math.inf)
        marks = _marks_in(frames, video, boxes[item], detections, periods[item])
        pictures = map(_drawn, video.pictures(frames), marks, strict=False)
        counted = tracked(pictures, len(frames), "Drawing", part_of(progress, "Drawing", item, 1, len(items)))
        write_video(path, counted, video.size, np.append(timeline.starts[frames], timeline.end))

    if to_file:
        with output_file(output) as file:
            save(0, file)
        return
    names = [f"{stem}.mp4" for stem in unique_stems(items.name)]
    with output_folder(output) as folder:
        with only_writing(folder, names):
            for item, name in enumerate(names):
                save(item, folder / name)
        write_manifest(folder, Manifest(VERSION, "pictures"))


def _drawn(pixels: Pixels, marks: list[Mark]) -> Pixels:
    return np.ascontiguousarray(np.asarray(marked(pixels, marks))[..., ::-1]) if marks else pixels


def _marks_in(frames: Ints, video: Footage, boxes: Regions, dataset: Dataset, period: float) -> Iterator[list[Mark]]:
    """A box stays for the `period` until the next searched frame, or glides to the next box of its track."""
    if not len(boxes):
        yield from ([] for _ in frames)
        return
    numbers, times, corners = np.asarray(boxes.frame), np.asarray(boxes.time), boxes.corners
    following = np.arange(len(boxes))
    if boxes.track is not None:
        order = np.argsort(boxes.track, kind="stable")
        goes_on = np.diff(boxes.track[order]) == 0
        following[order[:-1][goes_on]] = order[1:][goes_on]
    for frame in frames:
        now, end = video.timeline.starts[frame], np.searchsorted(numbers, frame, "right")
        rows = np.arange(np.searchsorted(numbers, numbers[end - 1]), end)
        rows = rows[(following[rows] != rows) | (now - times[rows] < period - 1e-3) | (numbers[rows] == frame)]
        share = (now - times[rows]) / np.maximum(times[following[rows]] - times[rows], 1e-6)
        moved = corners[rows] + share[:, None] * (corners[following[rows]] - corners[rows])
        ids = [""] * len(rows) if boxes.track is None else [f"#{track} " for track in boxes.track[rows]]
        marks = zip(marks_of(boxes[rows], dataset), moved, ids, strict=True)
        yield [mark._replace(box=box, text=id_ + mark.text) for mark, box, id_ in marks]
