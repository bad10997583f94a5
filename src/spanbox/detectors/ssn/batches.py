"""Training batches: stretches of video, and proposals in them from SSN's three pools."""

from dataclasses import dataclass

import numpy as np

from spanbox.core.arrays import Array, Floats, Ints
from spanbox.core.iou import best_iou
from spanbox.core.regions import Regions
from spanbox.detectors.ssn.channels import Layout
from spanbox.detectors.ssn.snippets import resampled
from spanbox.proposals.labels import labelled
from spanbox.proposals.pools import PER_VIDEO, pool_masks, regression_targets

STRETCHES = 8  # in a batch
_DRAWS = 48  # of one foreground, six incomplete and one background proposal
TARGET_STD = (0.07, 0.14)  # of the foreground's shift and log length ratio; much the same on any data
_NOISE = 0.15


@dataclass(frozen=True)
class Stretches:
    """Random stretches of video, a little faster or slower, with proposals drawn from the three pools."""

    features: list[Array]
    lengths: Ints
    truths: Regions
    windows: Floats
    size: int
    layout: Layout
    mirrored: float  # the share of mirror images, if the layout has the actor's channels

    def __call__(self, random: np.random.Generator) -> dict[str, Array]:
        channels = self.features[0].shape[1]
        features = np.zeros((STRETCHES, self.size, channels), np.float32)
        labels = np.full((STRETCHES, self.size), -1)
        lengths, parts = np.empty(STRETCHES, np.int64), []
        for row, video in enumerate(random.choice(len(self.lengths), STRETCHES, p=self.lengths / self.lengths.sum())):
            speed = np.exp(random.uniform(-0.2, 0.2))
            taken = int(np.clip(self.size * speed, 1, self.lengths[video]))
            # Starts beyond the ends are pulled in, so that the ends are seen as often as the middle.
            start = int(
                np.clip(random.integers(-taken // 2, self.lengths[video] - taken // 2), 0, self.lengths[video] - taken)
            )
            count = lengths[row] = np.clip(round(taken / speed), 1, self.size)
            gain, offset = random.normal(0, _NOISE, (2, channels)).astype(np.float32)
            features[row, :count] = resampled(self.features[video][start : start + taken], count) * (1 + gain) + offset
            if random.random() < 0.5:  # a few videos are told apart by their looks, so motion must also do alone
                features[row, :, : self.layout.appearance] = 0
            if self.layout.actor and random.random() < self.mirrored:
                features[row] = features[row][:, self.layout.mirror_order]
            own = self.truths[self.truths.item == video]
            corners = (own.corners - start) * count / taken
            shown = (corners[:, 1] > 0) & (corners[:, 0] < count)
            parts.append(Regions.from_corners(np.full(shown.sum(), row), own.label[shown], corners[shown]))
            labels[row, :count] = 0
            for label, (first, last) in zip(
                own.label[shown], np.rint(corners[shown]).clip(0, count).astype(int), strict=True
            ):
                labels[row, first:last] = label
        snippets: dict[str, Array] = {"features": features, "lengths": lengths, "labels": labels}
        return snippets | self._proposals(Regions.join(parts), lengths, random)

    def _proposals(self, truths: Regions, lengths: Ints, random: np.random.Generator) -> dict[str, Array]:
        near = truths[np.arange(len(truths)).repeat(max(1500 // max(len(truths), 1), 2))]
        jitter = random.normal(0, 1, (len(near), 2)) * random.choice([0.05, 0.15, 0.5], (len(near), 1)) * near.size
        anywhere = random.integers(len(lengths), size=600)
        size = random.choice(self.windows, (600, 1)) * random.uniform(0.5, 1.2, (600, 1))
        windows = random.random((600, 1)) * lengths[anywhere, None] + size * [-0.5, 0.5]
        video = np.concatenate([near.item, anywhere])
        spans = np.sort(np.concatenate([near.corners + jitter, windows]), 1).clip(0, lengths[video, None])
        proposals = Regions.from_corners(video, 0 * video, spans)
        proposals = labelled(proposals[proposals.volume >= 0.25], truths)
        assert proposals.iou is not None
        foreground, incomplete, background = pool_masks(proposals, lengths.astype(np.float64), 0.01)
        incomplete |= (proposals.iou >= 0.3) & (proposals.iou < 0.55)  # near misses teach the most about the ends
        pools = [np.flatnonzero(rows) for rows in (foreground, incomplete, background)]
        drawn = [
            random.choice(rows, _DRAWS * share) if len(rows) else rows
            for rows, share in zip(pools, PER_VIDEO, strict=True)
        ]
        chosen = proposals[np.concatenate(drawn)]
        targets = regression_targets(
            proposals.corners[drawn[0]], truths.corners[best_iou(proposals[drawn[0]], truths)[0]]
        )
        return {
            "video": chosen.item.copy(),
            "spans": chosen.corners.astype(np.float32),
            "classes": chosen.label.copy(),
            "pool": np.repeat(np.arange(3), list(map(len, drawn))),
            "targets": (targets / TARGET_STD).astype(np.float32),
        }
