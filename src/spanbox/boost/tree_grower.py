"""Grow one tree of pixel comparisons. The classifier and the cascade both boost these."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from spanbox.boost.forest import route
from spanbox.boost.simd import SQUARE, transpose
from spanbox.core.arrays import Array, Floats, Ints, Pixels, grouped
from spanbox.core.jit import inlined, kernel

_TARGET_ONE = 15  # targets are small integers, so that 16-bit lanes can add up 2,048 of them
_RUN = 2048
_FINALISTS = 8
_TILE = 64  # columns that fill a cache line


@dataclass(frozen=True)
class Views:
    """Training images as places in one buffer, so that a shifted copy costs an origin and no pixels."""

    pixels: Pixels  # flat
    origins: Ints
    offsets: Ints  # of each of an image's pixels from its origin
    shape: tuple[int, int, int]  # height, width and channels

    @classmethod
    def of(cls, images: Pixels, shift: int = 0) -> Views:
        """Each image at every shift of up to `shift` pixels, with its edge repeated. Copies are neighbours."""
        images = images.reshape(*images.shape[:3], -1)
        padded = np.pad(images, ((0, 0), (shift, shift), (shift, shift), (0, 0)), "edge") if shift else images
        grid = np.arange(padded[0].size).reshape(padded.shape[1:])
        origins = np.arange(len(images))[:, None] * grid.size + grid[: 2 * shift + 1, : 2 * shift + 1, 0].ravel()
        offsets = grid[: images.shape[1], : images.shape[2]].ravel()
        return cls(np.ascontiguousarray(padded).ravel(), origins.ravel(), offsets, images.shape[1:])

    def leaves(self, nodes: Array) -> Ints:
        placed = nodes.copy()
        placed[:, :2] = self.offsets[nodes[:, :2]]
        return route(self.pixels, self.origins, placed[None], len(nodes).bit_length())


def grow(
    views: Views,
    gradient: Array,
    weight: Array,
    depth: int,
    random: np.random.Generator,
    samples: int = 2000,
    candidates: int = 1000,
) -> Array:
    """The nodes of a tree that separates the directions of `gradient`, shaped `(views, outputs)`.

    It looks at `samples` views drawn by `weight`, and at each node tries `candidates` random comparisons.
    """
    ladder = np.cumsum(weight, dtype=np.float64)
    samples = min(samples, 2 * len(weight))
    rungs = (np.arange(samples) + random.random()) * (ladder[-1] / samples)
    drawn = np.searchsorted(ladder, rungs).clip(max=len(weight) - 1)
    direction = gradient[drawn] / np.maximum(np.abs(gradient[drawn]).max(1, keepdims=True), 1e-30)
    nodes = np.zeros((2**depth - 1, 3), np.int32)
    node = np.zeros(samples, np.int64)
    by_pixel = np.empty((views.offsets[-1] + 1, samples), np.uint8)  # once: fresh pages cost more than filling them
    for level in range(depth):
        order, bounds = grouped(node, 2**level)
        drawn, direction, node = drawn[order], direction[order], node[order]
        _gather(views.pixels, views.origins[drawn], by_pixel)
        targets = np.rint(_targets(direction, bounds, random) * _TARGET_ONE).astype(np.int16)
        a, b = (views.offsets[pixel] for pixel in _pairs(views.shape, candidates, random))
        chosen = nodes[2**level - 1 : 2 ** (level + 1) - 1]
        _best_splits(by_pixel, targets, bounds, a, b, random.random(candidates), chosen)
        column = np.arange(samples)
        difference = by_pixel[chosen[node, 0], column].astype(np.int16) - by_pixel[chosen[node, 1], column]
        node = 2 * node + (difference > chosen[node, 2])
    nodes[:, :2] = np.searchsorted(views.offsets, nodes[:, :2])
    return nodes


def _targets(direction: Array, bounds: Ints, random: np.random.Generator) -> Floats:
    """One number in -1 to 1 for each sample. With many classes, each node takes the axis along which it varies most."""
    if direction.shape[1] == 1:
        return np.asarray(direction[:, 0], np.float64)
    targets = np.zeros(len(direction))
    for start, end in pairwise(bounds.tolist()):
        if end - start > 1:
            centred = direction[start:end] - direction[start:end].mean(0)
            along = centred @ random.standard_normal(direction.shape[1], np.float32)
            for _ in range(3):
                along = centred @ (along @ centred)
                along /= max(np.abs(along).max(), 1e-30)
            targets[start:end] = along
    return targets


def _pairs(shape: tuple[int, int, int], count: int, random: np.random.Generator) -> tuple[Ints, Ints]:
    """Half of the pairs lie close together, as edges do, and half anywhere."""
    first, anywhere = random.integers(0, shape, (2, count, 3))
    reach = [max(shape[0] / 8, 1), max(shape[1] / 8, 1), 0.6]
    near = first + np.rint(random.normal(0, 1, (count, 3)) * reach).astype(int)
    second = np.where(np.arange(count)[:, None] % 2, near, anywhere)
    return np.ravel_multi_index(tuple(first.T), shape), np.ravel_multi_index(tuple(second.T), shape, "clip")


@kernel
def _gather(pixels: Pixels, origins: Ints, by_pixel: Pixels) -> None:
    """Fill each column with the bytes from its origin on."""
    span, count = by_pixel.shape
    if min(span, count) < SQUARE:
        for offset in range(span):
            for column in range(count):
                by_pixel[offset, column] = pixels[origins[column] + offset]
        return
    for tile in range(0, count, _TILE):
        for offset in range(0, span, SQUARE):
            for first in range(tile, min(tile + _TILE, count), SQUARE):
                # The last square on each axis overlaps the one before it.
                transpose(pixels, origins, min(first, count - SQUARE), min(offset, span - SQUARE), by_pixel, count)


@inlined
def _gain(above: float, count: float, total: float, size: int) -> float:
    """How much of the targets' variance a split explains, up to a constant."""
    return above * above / (count + 2) + (total - above) ** 2 / (size - count + 2)


@kernel
def _best_splits(by_pixel: Pixels, targets: Array, bounds: Ints, a: Ints, b: Ints, luck: Floats, chosen: Array) -> None:
    """Try each pair at one threshold, a random sample's own difference. Then find the best pairs' best thresholds."""
    gains, histogram = np.empty(len(a)), np.empty((511, 2), np.int64)
    for node in range(len(bounds) - 1):
        start, size = bounds[node], bounds[node + 1] - bounds[node]
        if size < 2:
            continue
        total = 0
        for row in range(start, start + size):
            total += targets[row]
        for pair in range(len(a)):
            first, second, at = a[pair], b[pair], start + int(luck[pair] * size)
            threshold = np.int16(np.int16(by_pixel[first, at]) - np.int16(by_pixel[second, at]))
            above = count = 0
            for run in range(start, start + size, _RUN):
                run_above = run_count = np.int16(0)
                for row in range(np.uint64(run), np.uint64(min(run + _RUN, start + size))):
                    passes = np.int16(np.int16(by_pixel[first, row]) - np.int16(by_pixel[second, row])) > threshold
                    run_above = np.int16(run_above + targets[row] * passes)
                    run_count = np.int16(run_count + passes)
                above, count = above + int(run_above), count + int(run_count)
            gains[pair] = _gain(above, count, total, size)

        best = -1.0
        for _ in range(min(_FINALISTS, len(a))):
            pair = int(gains.argmax())
            gains[pair] = -1
            histogram[:] = 0
            for row in range(start, start + size):
                at = 255 + np.int64(by_pixel[a[pair], row]) - np.int64(by_pixel[b[pair], row])
                histogram[at, 0] += targets[row]
                histogram[at, 1] += 1
            above = count = previous = 0
            for at in range(510, -1, -1):
                if histogram[at, 1]:
                    gain = _gain(above, count, total, size)
                    if count > 0 and gain > best:
                        best = gain
                        chosen[node, 0], chosen[node, 1] = a[pair], b[pair]
                        chosen[node, 2] = (at + previous - 1) // 2 - 255  # midway in the gap between two samples
                    above = above + histogram[at, 0]
                    count = count + histogram[at, 1]
                    previous = at
