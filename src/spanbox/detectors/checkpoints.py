"""Unfinished training, kept so that the same command goes on from it. It needs no PyTorch."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from spanbox.core.arrays import Array
from spanbox.core.errors import SpanboxError
from spanbox.detectors.options import TrainOptions
from spanbox.io.model_file import ModelFile, is_model_file, read_model_file, write_model_file
from spanbox.runtime.digests import digest

_KIND = "checkpoint"
_SECONDS_APART = 60


class Work(NamedTuple):
    """What a run has done so far."""

    steps: int
    seconds: float
    arrays: Mapping[str, Array]


@dataclass
class Checkpoint:
    """The file `options.checkpoint`, for one `job`. Without that option nothing is kept."""

    options: TrainOptions
    job: str
    work: Callable[[], Work]  # called whenever there is something to save
    _saved: float = field(default_factory=time.monotonic, init=False)

    def resumed(self) -> tuple[ModelFile, int, float] | None:
        """The file of an interrupted run of this job, and the steps and seconds that it had spent."""
        path = self.options.checkpoint
        if path is None or not Path(path).exists():
            return None
        if not is_model_file(path) or (file := read_model_file(path)).kind != _KIND:
            raise SpanboxError("is in the way, and is no checkpoint", path)
        job, steps, seconds = file.settings(tuple[str, int, float])
        if job == self.job:
            return file, steps, seconds
        if self.options.force:
            return None
        cause = f"holds {steps:,} steps of training with other settings or data. The command that began it resumes it"
        raise SpanboxError(f"{cause}; --force throws it away", path)

    def save_if_due(self) -> None:
        if time.monotonic() - self._saved > _SECONDS_APART:
            self._save(self.work())

    @contextmanager
    def saved_on_interrupt(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            self._save(work := self.work())
            raise KeyboardInterrupt(f"stopped after {work.steps:,} steps; the same command resumes") from None

    def _save(self, work: Work) -> None:
        if self.options.checkpoint is not None and work.steps:
            write_model_file(self.options.checkpoint, _KIND, (self.job, work.steps, work.seconds), work.arrays)
        self._saved = time.monotonic()


def job_digest(options: TrainOptions, settings: object, *arrays: Array) -> str:
    return digest(options.minutes, options.steps, options.seed, options.mirror, settings, *arrays)
