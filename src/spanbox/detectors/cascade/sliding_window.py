"""Slide one cascade's window over one picture at one scale."""

from dataclasses import dataclass

import msgspec
import numpy as np

from spanbox.boost.forest import Forest
from spanbox.boost.model import USUAL_STD
from spanbox.core.arrays import Array, Floats, Ints, Pixels
from spanbox.core.jit import kernel

FLAT = 4.0  # a window with a lower standard deviation shows nothing
_BATCH = 4096


class Window(msgspec.Struct, frozen=True):
    width: int
    height: int
    margin: float  # the context on each side of the object, as a share of the window
    smallest: float  # the least and greatest zoom from the window to the picture that is worth searching
    largest: float
    typical: float = 1.0  # how far above the last threshold a typical object scores

    def fit(self, width: float, height: float) -> float:
        """The greatest zoom at which the window lies within a picture of this size."""
        return min(width / self.width, height / self.height)

    def boxes(self, corners: Array, zoom: Array) -> Floats:
        """The objects' boxes in the picture, for windows at `corners` of a level that is smaller by `zoom`."""
        size = np.array([self.width, self.height])
        return np.hstack([(corners + size * self.margin) * zoom, (corners + size * (1 - self.margin)) * zoom])


@dataclass(frozen=True, eq=False)
class Cascade:
    """A window is rejected as soon as its running score falls below a tree's threshold."""

    window: Window
    forest: Forest
    thresholds: Floats

    def scan(self, level: Pixels, stride: int = 2) -> tuple[Ints, Floats]:
        """The corners `x, y` and the scores of the windows that pass, in a picture of shape `(h, w, channels)`."""
        height, width, channels = level.shape
        across, down = self.window.width * channels, self.window.height
        if height < down or width * channels < across:
            return np.empty((0, 2), np.int64), np.empty(0)
        nodes = self.forest.nodes.copy()
        nodes[..., :2] = (np.arange(down)[:, None] * width * channels + np.arange(across)).ravel()[nodes[..., :2]]
        rows = np.ascontiguousarray(level).reshape(height, -1)
        origins, gains = _windows(rows, across, down, stride * channels, stride)
        scores = np.zeros(len(origins), np.float32)
        leaves = self.forest.leaves[..., 0].astype(np.float32)
        count = _reject(rows.ravel(), origins, gains, scores, nodes, leaves, self.thresholds, self.forest.depth)
        y, x = np.divmod(origins[:count], width * channels)
        return np.column_stack([x // channels, y]), scores[:count].astype(np.float64)


@kernel
def _windows(rows: Pixels, across: int, down: int, step_x: int, step_y: int) -> tuple[Ints, Array]:
    """The origin of each window that is not flat, and the gain that would normalise it as in training."""
    height, width = rows.shape
    room = ((height - down) // step_y + 1) * ((width - across) // step_x + 1)
    origins = np.empty(room, np.int64)
    gains = np.empty(room, np.float32)
    count = 0
    sums, squares = np.zeros(width, np.int32), np.zeros(width, np.int32)  # of each column of the window's rows
    running = np.zeros((2, width + 1), np.int64)
    area = across * down
    for y in range(height):
        new, old = rows[y], rows[max(y - down, 0)]
        leaving = np.int32(y >= down)
        for x in range(width):
            gone = np.int32(old[x] * leaving)
            sums[x] += np.int32(new[x]) - gone
            squares[x] += np.int32(new[x]) * np.int32(new[x]) - gone * gone
        top = y + 1 - down
        if top < 0 or top % step_y:
            continue
        total = total_squares = 0
        for x in range(width):
            total += sums[x]
            total_squares += squares[x]
            running[0, x + 1], running[1, x + 1] = total, total_squares
        for x in range(0, width - across + 1, step_x):
            left = np.uint64(x)
            right = np.uint64(x + across)
            at = np.uint64(count)
            total = running[0, right] - running[0, left]
            spread = np.sqrt(np.float32(area * (running[1, right] - running[1, left]) - total * total))
            origins[at], gains[at] = top * width + x, np.float32(USUAL_STD * area) / spread
            count += spread >= FLAT * area
    return origins[:count], gains[:count]


@kernel
def _reject(
    pixels: Pixels,
    origins: Ints,
    gains: Array,
    scores: Array,
    nodes: Array,
    leaves: Array,
    thresholds: Floats,
    depth: int,
) -> int:
    """Move the windows that pass to the front, and count them.

    A batch of windows goes through each tree level by level, so that no test waits for another and nothing branches.
    """
    node = np.empty(_BATCH, np.uint64)
    passed = 0
    first_leaf = np.uint64(nodes.shape[1])
    limits = nodes[:, :, 2].astype(np.float32) + np.float32(0.5)
    for start in range(0, len(origins), _BATCH):
        origin = origins[start : start + _BATCH]
        gain = gains[start : start + _BATCH]
        score = scores[start : start + _BATCH]
        alive = len(origin)
        for tree in range(len(nodes)):
            if alive == 0:
                break
            node[:alive] = 0
            for _ in range(depth):
                for row in range(alive):
                    n = node[row]
                    a = pixels[np.uint64(origin[row] + nodes[tree, n, 0])]
                    b = pixels[np.uint64(origin[row] + nodes[tree, n, 1])]
                    passes = np.float32(np.int32(a) - np.int32(b)) * gain[row] > limits[tree, n]
                    node[row] = n + n + np.uint64(1) + np.uint64(passes)
            kept, threshold = np.uint64(0), np.float32(thresholds[tree])
            for row in range(alive):
                total = score[row] + leaves[tree, node[row] - first_leaf]
                origin[kept], gain[kept], score[kept] = origin[row], gain[row], total
                kept += np.uint64(total >= threshold)
            alive = int(np.int64(kept))
        for row in range(alive):
            origins[passed], scores[passed] = origin[row], score[row]
            passed += 1
    return passed
