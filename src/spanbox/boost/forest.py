"""Full binary trees of tests `a - b > threshold` as flat arrays, and the kernels that run them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spanbox.boost.bin_file import NEARNESS
from spanbox.core.arrays import Array, Floats, Ints, Pixels
from spanbox.core.jit import inlined, kernel
from spanbox.io.model_file import ModelFile
from spanbox.runtime.workers import in_shares

DEPTH_LIMIT = 8
GAIN_ONE = 1 << 24  # normalisation is in fixed point, so that C and ONNX give the very same pixels
_TILE = 64  # images that go down one tree together
_FEW = 48  # with fewer images, testing every node on all of them does not pay
_LANES = 384  # images whose pixels stay in the cache together


@dataclass(frozen=True, eq=False)
class Forest:
    """Node `n` has the children `2n + 1` (test false) and `2n + 2` (test true). A score is the sum of its leaves."""

    nodes: Array  # int32 (trees, nodes, 3): pixel a, pixel b, threshold; pixels count row by row
    leaves: Floats  # (trees, nodes + 1, outputs); two classes share one output

    def __len__(self) -> int:
        return len(self.nodes)

    @property
    def depth(self) -> int:
        return int(self.nodes.shape[1]).bit_length()

    @classmethod
    def of_trees(cls, trees: Sequence[tuple[Array, Floats]]) -> Forest:
        return cls(np.array([nodes for nodes, _ in trees], np.int32), np.array([leaves for _, leaves in trees]))

    @classmethod
    def of_rounds(cls, rounds: Array, width: int) -> Forest:
        """Stumps as trees of depth 2: each asks whether `a - b` lies in a range, and votes plus or minus alpha."""
        nearness = np.array([0, *NEARNESS])[rounds["type"]]
        above, up_to = np.where(rounds["type"] > 0, (-nearness - 1, nearness), [[0], [255]])
        nodes = np.empty((len(rounds), 3, 3), np.int32)
        nodes[..., 0], nodes[..., 1] = (rounds[pixel] @ [[width], [1]] for pixel in "ab")
        nodes[..., 2] = np.column_stack([above, up_to, up_to])
        votes = rounds["alpha"] * (1 - 2 * rounds["parity"])
        return cls(nodes, (votes[:, None] * [-1.0, -1, 1, -1])[..., None])

    @classmethod
    def from_file(cls, file: ModelFile, pixels: int, outputs: int, prefix: str = "") -> Forest:
        """Kernels trust these arrays, so every index is checked here."""
        nodes = file.array(f"{prefix}nodes", np.int32, 3)
        leaves = file.array(f"{prefix}leaves", np.float64, 3)
        trees, size, _ = nodes.shape
        full = trees > 0 and size + 1 in (2**depth for depth in range(1, DEPTH_LIMIT + 1))
        file.require(full and nodes.shape[2] == 3 and leaves.shape == (trees, size + 1, outputs), "the trees' shape")
        file.require(0 <= nodes[..., :2].min() <= nodes[..., :2].max() < pixels, "a test lies outside the image")
        file.require((np.abs(leaves) < 1e200).all(), "a leaf is not a usable number")
        return cls(nodes, leaves)

    def arrays(self, prefix: str = "") -> dict[str, Array]:
        """For the file, in the narrowest types that lose nothing."""
        fits = np.abs(self.leaves).max() < 1e30 and (self.leaves.astype(np.float32) == self.leaves).all()
        nodes = self.nodes.astype(np.int16) if np.abs(self.nodes).max() < 2**15 else self.nodes
        return {f"{prefix}nodes": nodes, f"{prefix}leaves": self.leaves.astype(np.float32) if fits else self.leaves}

    def pixel_weights(self, pixels: int) -> Floats:
        """How much each pixel matters: each test counts by how far apart the leaves below it lie on its two sides."""
        weights, values = np.zeros(pixels), self.leaves
        for level in reversed(range(self.depth)):
            gap = np.abs(values[:, ::2] - values[:, 1::2]).sum(2) / 2**level
            tests = self.nodes[:, 2**level - 1 : 2 ** (level + 1) - 1]
            gap *= tests[..., 0] != tests[..., 1]  # a node that too few samples reached tests nothing
            weights += sum(np.bincount(tests[..., side].ravel(), gap.ravel(), pixels) for side in range(2))
            values = (values[:, ::2] + values[:, 1::2]) / 2
        return weights

    def scores(self, images: Pixels, std: int = 0) -> Floats:
        """`(n, outputs)`, for images that are first normalised to `std` unless that is 0."""
        flat = _rows(images)
        scores = np.zeros((len(images), self.leaves.shape[2]))
        if len(flat) < _FEW:
            _walk_down(flat, std, self.nodes, self.leaves, self.depth, scores)
        else:
            trees = std, self.nodes, self.leaves, self.depth
            in_shares(lambda a, b: _side_by_side(flat[a:b], *trees, scores[a:b]), len(flat), _FEW)
        return scores


def _rows(images: Pixels) -> Pixels:
    return np.ascontiguousarray(images).reshape(len(images), math.prod(images.shape[1:]))


def normalised(images: Pixels, std: int) -> Pixels:
    """Each image with mean 128 and the standard deviation `std`, or as it is for 0."""
    flat = _rows(images)
    result = np.empty_like(flat)
    _normalise(flat, std, result)
    return result.reshape(images.shape)


@kernel
def _normalise(flat: Pixels, std: int, result: Pixels) -> None:
    count = flat.shape[1]
    for row in range(len(flat)):
        image = flat[row]
        out = result[row]
        total = np.int64(0)
        squares = np.int64(0)
        for at in range(count):
            total += np.int64(image[at])
            squares += np.int64(image[at]) * np.int64(image[at])
        gain = std * GAIN_ONE // max(int(np.sqrt(count * squares - total * total)), 1)
        # These are whole numbers below 2^53 over a power of two, so float64 is exact here.
        slope = count * gain / GAIN_ONE
        start = 128.5 - total * gain / GAIN_ONE
        if std == 0:
            slope, start = np.float64(1), np.float64(0)
        for at in range(count):
            out[at] = np.uint8(np.int32(min(max(image[at] * slope + start, 0.0), 255.0)))


@inlined
def step(pixels: Pixels, origin: int, nodes: Array, tree: int, node: int) -> int:
    """The child that the image at `origin` goes to. Unsigned indices spare Numba its check for negative ones."""
    t, n = np.uint64(tree), np.uint64(node)
    a = pixels[np.uint64(origin + nodes[t, n, 0])]
    b = pixels[np.uint64(origin + nodes[t, n, 1])]
    return int(2 * node + 1 + (np.int64(a) - np.int64(b) > nodes[t, n, 2]))


@kernel
def _walk_down(flat: Pixels, std: int, nodes: Array, leaves: Floats, depth: int, scores: Floats) -> None:
    """For a few images: all trees go down a level at a time, so that no test waits for the one before it."""
    image = np.empty((1, flat.shape[1]), np.uint8)
    node = np.empty(len(nodes), np.int64)
    pixels = image[0]
    for row in range(len(flat)):
        _normalise(flat[row : row + 1], std, image)
        node[:] = 0
        for _ in range(depth):
            for tree in range(len(nodes)):
                node[tree] = step(pixels, 0, nodes, tree, node[tree])
        for output in range(scores.shape[1]):
            total = 0.0
            for tree in range(len(nodes)):
                total += leaves[tree, np.uint64(node[tree] - nodes.shape[1]), output]
            scores[row, output] = total


@kernel
def _side_by_side(flat: Pixels, std: int, nodes: Array, leaves: Floats, depth: int, scores: Floats) -> None:
    """For many images: every node is tested on all of them, since a vector of bytes costs what one byte does."""
    size = min(-(-len(flat) // 128) * 128, _LANES)
    images = np.zeros((size, flat.shape[1]), np.uint8)
    by_pixel = np.empty((flat.shape[1], size), np.uint8)
    place, passed = np.empty((2, size), np.uint8)  # each image's node within its level, and its answer: 0 or -1
    for start in range(0, len(flat), size):
        out = scores[start : start + size]
        single = out.ravel()
        _normalise(flat[start : start + size], std, images)
        for pixel in range(len(by_pixel)):
            for lane in range(size):
                by_pixel[pixel, lane] = images[lane, pixel]
        for tree in range(len(nodes)):
            for lane in range(size):
                place[lane] = passed[lane] = 0
            for level in range(depth):
                for node in range(1 << level):
                    _test_lanes(by_pixel, nodes, tree, (1 << level) - 1 + node, np.uint8(node), place, passed)
                for lane in range(size):
                    place[lane], passed[lane] = place[lane] + place[lane] - passed[lane], 0
            if out.shape[1] == 1:
                values = leaves[tree].ravel()
                for row in range(len(out)):
                    single[row] += values[place[row]]
            else:
                for row in range(len(out)):
                    for output in range(out.shape[1]):
                        out[row, output] += leaves[tree, place[row], output]


@inlined
def _test_lanes(
    by_pixel: Pixels, nodes: Array, tree: int, node: int, own: np.uint8, place: Pixels, passed: Pixels
) -> None:
    a = np.uint64(nodes[tree, node, 0])
    b = np.uint64(nodes[tree, node, 1])
    threshold = nodes[tree, node, 2]
    # Bytes have no negative values, but a - b > -3 is the opposite of b - a > 2.
    opposite = threshold < 0
    if opposite:
        a, b, threshold = b, a, -threshold - 1
    limit = np.uint8(min(threshold, 255))
    flip = np.uint8(255 * (not opposite))
    for lane in range(len(place)):
        excess = np.uint8(max(by_pixel[a, lane], by_pixel[b, lane]) - by_pixel[b, lane])
        answer = np.uint8(np.uint8(255 if excess <= limit else 0) ^ flip)
        passed[lane] |= answer & np.uint8(255 if place[lane] == own else 0)


@kernel
def route(pixels: Pixels, origins: Ints, nodes: Array, depth: int) -> Ints:
    """The leaf of one tree, shaped `(1, nodes, 3)`, that the image at each origin reaches."""
    reached = np.zeros(len(origins), np.int64)
    for start in range(0, len(origins), _TILE):
        for _ in range(depth):
            for row in range(start, min(start + _TILE, len(origins))):
                reached[row] = step(pixels, origins[row], nodes, 0, reached[row])
    reached -= nodes.shape[1]
    return reached
