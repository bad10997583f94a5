"""What has been found in videos so far. It is saved now and then, so that the same command goes on from it."""

import time
from array import array
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import numpy as np

from spanbox.core.arrays import Floats, Ints, grouped, pieces
from spanbox.core.errors import Setback, SpanboxError
from spanbox.core.regions import Regions
from spanbox.io.manifest import require_version
from spanbox.io.model_file import is_model_file, read_model_file, write_model_file

VERSION = 1
_KIND = "unfinished detections"
_BOX_COLUMNS, _FRAME_COLUMNS = 8, 2
_SECONDS_APART, _SHARE_OF_TIME = 2, 0.02  # the least between two saves, and the most that saving may take


class _Settings(msgspec.Struct):
    version: int
    job: str = ""


class SearchLog:
    """The file `path` for one `job`, a digest of the model, the options and the videos. Without it nothing is kept."""

    def __init__(self, path: Path | None = None, job: str = "", *, force: bool = False) -> None:
        self._path, self._job = path, job
        self._boxes = array("d")  # rows of video, frame, label, corners and score
        self._frames = array("d")  # rows of video, and how unlike the frame before it a searched frame is
        self._whole = 0, 0  # the lengths of both after the last whole frame, since Ctrl-C may come between them
        self._due = time.monotonic() + _SECONDS_APART
        if path is not None and path.exists():
            self._resume(path, force)

    def _resume(self, path: Path, force: bool) -> None:
        if not is_model_file(path) or (file := read_model_file(path)).kind != _KIND:
            raise SpanboxError("is in the way, and is not the unfinished work of `spanbox detect`", path)
        settings = file.settings(_Settings)
        require_version(settings.version, VERSION, path)
        if settings.job == self._job:
            boxes, frames = file.array("boxes", np.float64, 2), file.array("frames", np.float64, 2)
            file.require((boxes.shape[1], frames.shape[1]) == (_BOX_COLUMNS, _FRAME_COLUMNS), "its tables")
            file.require_finite()
            self._extend(boxes, frames)
        elif not force:
            cause = "is unfinished work for another model, options or videos. The command that began it resumes it"
            raise SpanboxError(f"{cause}; --force throws it away", path)

    def add(self, video: int, frame: int, change: float, found: Regions) -> None:
        place = np.tile([video, frame], (len(found), 1))
        boxes = np.column_stack([place, found.label, found.corners, np.asarray(found.score)])
        self._extend(boxes, np.array([video, change], np.float64))
        if time.monotonic() > self._due:
            self._save()

    def _extend(self, boxes: Floats, frames: Floats) -> None:
        self._boxes.frombytes(boxes.tobytes())
        self._frames.frombytes(frames.tobytes())
        self._whole = len(self._boxes), len(self._frames)

    def _tables(self) -> tuple[Floats, Floats]:
        boxes, frames = np.frombuffer(self._boxes)[: self._whole[0]], np.frombuffer(self._frames)[: self._whole[1]]
        return boxes.reshape(-1, _BOX_COLUMNS), frames.reshape(-1, _FRAME_COLUMNS)

    def regions(self) -> Regions:
        """Video by video, and frame by frame."""
        boxes = self._tables()[0]
        boxes = boxes[np.argsort(boxes[:, 0], kind="stable")]
        return Regions.unchecked(boxes[:, 0], boxes[:, 2], boxes[:, 3:7], score=boxes[:, 7], frame=boxes[:, 1])

    def changes(self, videos: int) -> list[Floats]:
        """For each video, those of the frames that have been searched."""
        frames = self._tables()[1]
        video: Ints = frames[:, 0].astype(np.int64)
        order, starts = grouped(video, videos)
        return pieces(frames[order, 1], starts)

    @contextmanager
    def kept_until_done(self) -> Iterator[None]:
        """The file goes when the block has put the results in their place, and stays if anything stops it."""
        try:
            yield
        except BaseException as error:
            with suppress(Setback):
                self._save()
            if isinstance(error, KeyboardInterrupt) and self._path is not None:
                error.args = ("interrupted; the same command resumes",)
            raise
        if self._path is not None:
            self._path.unlink(missing_ok=True)

    def _save(self) -> None:
        started = time.monotonic()
        if self._path is not None and self._whole[1]:
            boxes, frames = self._tables()
            write_model_file(self._path, _KIND, _Settings(VERSION, self._job), {"boxes": boxes, "frames": frames})
        self._due = started + max(_SECONDS_APART, (time.monotonic() - started) / _SHARE_OF_TIME)
