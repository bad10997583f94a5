"""SSN's three pools of training proposals, with regression targets."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask, grouped, objects, owners
from spanbox.core.errors import Note, SpanboxError, StrPath, require, tally
from spanbox.core.iou import best_iou
from spanbox.core.regions import Regions
from spanbox.core.results import Result
from spanbox.formats.ssn import ProposalList
from spanbox.io.files import write_file
from spanbox.io.rows import csv_text
from spanbox.proposals.conversion import trusted_list
from spanbox.runtime.outputs import claimed
from spanbox.runtime.progress import Progress, silent, tracked

POOLS = ("foreground", "incomplete", "background")
PER_VIDEO = (1, 6, 1)


def pool_masks(proposals: Regions, lengths: Floats, incomplete_overlap: float = 0.7) -> tuple[Mask, Mask, Mask]:
    """Which labelled proposals are foreground, incomplete and background. `lengths` are the videos'."""
    assert proposals.iou is not None and proposals.overlap is not None
    incomplete = (proposals.iou < 0.3) & (proposals.overlap > incomplete_overlap)
    long_enough = proposals.volume / np.maximum(lengths, 1e-9)[proposals.item] > 0.02
    return proposals.iou > 0.7, incomplete, ~incomplete & (proposals.iou < 0.01) & long_enough


def regression_targets(proposals: Floats, truths: Floats) -> Floats:
    """From rows of `start, end` to the centre's shift in proposal lengths, and the log of the length ratio."""
    length = np.diff(proposals)[:, 0]
    return np.column_stack([(truths.mean(1) - proposals.mean(1)) / length, np.log(np.diff(truths)[:, 0] / length)])


@dataclass(frozen=True)
class Sample:
    """One training video's draw: 1 foreground, 6 incomplete and 1 background proposal, in that order."""

    videos: list[str]  # of each row: an empty pool borrows from other videos
    pool: list[str]
    spans: Floats  # (rows, 2) in the list's unit, clipped to the video
    labels: Ints  # 0 for background
    targets: Floats  # (rows, 2), standardised; 0 outside the foreground


class Pools:
    """The pools of a list. Iterating gives one epoch of samples."""

    def __init__(self, source: ProposalList | StrPath, *, incomplete_overlap: float = 0.7, seed: int = 0) -> None:
        require(0 <= incomplete_overlap <= 1 and seed >= 0, "the overlap is from 0 to 1, and the seed from 0")
        listed = self.listed = trusted_list(source)
        truths, proposals = (
            r[(r.volume > 1e-9) & (r.low[:, 0] < listed.units[r.item])] for r in (listed.truths, listed.proposals)
        )
        self.videos, self.seed = np.unique(truths.item), seed
        if not len(self.videos):
            raise SpanboxError("has no truth to train on", listed.source)
        proposals = proposals[np.isin(proposals.item, self.videos)]
        foreground, incomplete, background = (
            proposals[rows] for rows in pool_masks(proposals, listed.units, incomplete_overlap)
        )
        pools = Regions.join([foreground, truths]), incomplete, replace(background, label=0 * background.label)
        self.regions = {
            name: pool.moved(pool.low, np.minimum(pool.high, listed.units[pool.item, None]))
            for name, pool in zip(POOLS, pools, strict=True)
        }
        foreground = self.regions["foreground"]
        best, _ = best_iou(foreground, truths)
        self.targets = regression_targets(foreground.corners, truths.corners[best]) * (best >= 0)[:, None]
        self.mean = self.targets.mean(0)
        self.std = np.maximum(self.targets.std(0), 1e-6)
        self._by_video = {name: grouped(pool.item, len(listed.ids)) for name, pool in self.regions.items()}

    @property
    def sizes(self) -> dict[str, int]:
        return {name: len(pool) for name, pool in self.regions.items()}

    def __iter__(self) -> Iterator[Sample]:
        return self.samples(1)

    def samples(self, epochs: int | None = None) -> Iterator[Sample]:
        """A sample of each training video in each epoch, in a seeded order. Without `epochs` it never ends."""
        for epoch in count() if epochs is None else range(epochs):
            random = np.random.default_rng([self.seed, epoch])
            for video in random.permutation(self.videos):
                yield self._draw(video, random)

    def _draw(self, video: int, random: np.random.Generator) -> Sample:
        items, names, spans, labels, targets = [], [], [], [], []
        for name, wanted in zip(POOLS, PER_VIDEO, strict=True):
            pool, (order, starts) = self.regions[name], self._by_video[name]
            offered = order[starts[video] : starts[video + 1]] if starts[video] < starts[video + 1] else order
            rows = random.choice(offered, wanted, replace=len(offered) < wanted) if len(offered) else offered
            items += pool.item[rows].tolist()
            names += [name] * len(rows)
            spans.append(np.hstack([pool.low[rows], pool.high[rows]]))
            labels.append(pool.label[rows])
            targets.append(
                (self.targets[rows] - self.mean) / self.std if name == POOLS[0] else np.zeros((len(rows), 2))
            )
        return Sample(
            [self.listed.ids[item] for item in items], names, np.vstack(spans), np.hstack(labels), np.vstack(targets)
        )


@dataclass(frozen=True)
class Sampled(Result):
    pools: dict[str, int]
    videos: int
    mean: list[float]  # of the regression targets, before they are standardised
    std: list[float]
    path: str | None
    notes: tuple[Note, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return self.pools | {"videos": self.videos, "target_mean": self.mean, "target_std": self.std, "path": self.path}

    def records(self) -> list[dict[str, Any]]:
        return [{"pool": name, "proposals": size} for name, size in self.pools.items()]

    def __str__(self) -> str:
        sizes = ", ".join(f"{size:,} {name}" for name, size in self.pools.items())
        targets = f"Regression targets: mean {np.round(self.mean, 4).tolist()}, std {np.round(self.std, 4).tolist()}"
        return f"Pools of {self.videos:,} videos: {sizes}\n{targets}" + (f"\nWrote {self.path}" if self.path else "")


def sample(
    source: ProposalList | StrPath,
    output: StrPath | None = None,
    *,
    epochs: int = 1,
    incomplete_overlap: float = 0.7,
    seed: int = 0,
    force: bool = False,
    progress: Progress = silent,
) -> Sampled:
    """Count a list's pools and, given `output`, write `epochs` of samples as CSV."""
    require(1 <= epochs <= 10_000, "--epochs must be from 1 to 10,000")
    with claimed(output, force=force, inputs=[] if isinstance(source, ProposalList) else [source]):
        pools = Pools(source, incomplete_overlap=incomplete_overlap, seed=seed)
        if output is not None:
            write_file(output, _samples_text(pools, epochs, progress))
    notes = tally("videos without a usable truth, left out", np.delete(objects(pools.listed.ids), pools.videos))
    notes += tally("pools that are empty", (name for name, size in pools.sizes.items() if not size))
    return Sampled(
        pools.sizes,
        len(pools.videos),
        pools.mean.tolist(),
        pools.std.tolist(),
        None if output is None else str(output),
        notes,
    )


def _samples_text(pools: Pools, epochs: int, progress: Progress) -> bytes:
    samples = list(tracked(pools.samples(epochs), epochs * len(pools.videos), "Drawing samples", progress))
    number = owners([len(drawn.videos) for drawn in samples])
    start, end = np.vstack([drawn.spans for drawn in samples]).T.tolist()
    shift, log_ratio = np.vstack([drawn.targets for drawn in samples]).round(6).T.tolist()
    return csv_text(
        {
            "epoch": (number // len(pools.videos)).tolist(),
            "sample": number.tolist(),
            "video": [video for drawn in samples for video in drawn.videos],
            "pool": [pool for drawn in samples for pool in drawn.pool],
            "class": np.hstack([drawn.labels for drawn in samples]).tolist(),
            "start": start,
            "end": end,
            "shift": shift,
            "log_ratio": log_ratio,
        }
    )
