"""The options of tracking. `--help` imports this, so no NumPy."""

import math
from dataclasses import dataclass

from spanbox.core.errors import require
from spanbox.core.options import Options, option


@dataclass(frozen=True, kw_only=True)
class TrackOptions(Options):
    max_gap: float = option(2.0, "The most seconds for which an object may go unseen and keep its track.")
    min_length: float = option(0.3, "Drop tracks seen for fewer seconds. Boxes with low scores count for less.")
    min_score: float | None = option(None, "The score that a track must reach. By default as the scores suggest.")
    every_frame: bool = option(False, "Also fill the frames that the detector skipped, as .txt files always do.")

    def __post_init__(self) -> None:
        require(0 <= self.max_gap <= 60, "--max-gap must be from 0 to 60 seconds")
        require(0 <= self.min_length < math.inf, "--min-length must be 0 seconds or more")
        require(self.min_score is None or math.isfinite(self.min_score), "--min-score must be a number")
