"""Training batches: mosaics of views around objects, and what each cell should say.

Views are scaled, moved and lit, but never turned, so that a study of rotation recipes measures the recipes alone.
"""

import cv2
import numpy as np

from spanbox.core.arrays import Array, Floats, Pixels
from spanbox.core.dataset import Dataset
from spanbox.detectors.dense.network import cells
from spanbox.media.headers import image_files
from spanbox.media.pixels import load_pixels, resized
from spanbox.runtime.progress import Progress
from spanbox.runtime.workers import in_threads

IGNORED, BACKGROUND = -2, -1
OBJECTS = 12  # in a picture, that the classifier learns from
_CACHE_BYTES = 4e9
_MOSAIC_SHARE = 0.7
_ZOOM = (0.45, 1.4)


class Mosaics:
    def __init__(
        self, dataset: Dataset, image_size: int, side: int, batch: int, mirror: bool, progress: Progress
    ) -> None:
        self.side, self.batch, self.mirror = side, batch, mirror
        self.items = dataset.items
        self.files = image_files(dataset.items)
        self.grid = cells(side, side)
        regions, self.starts = dataset.regions.by_item(len(dataset.items))
        self.zoom = image_size / dataset.items.size.max(1)
        self.boxes = regions.corners * self.zoom[regions.item, None]
        self.owner = regions.item
        self.labels = np.where(regions.ignored, IGNORED, regions.label)
        # Rare classes are shown more often, but not so often that they are learnt by heart.
        self.ladder = np.cumsum(~regions.ignored / np.sqrt(np.bincount(regions.label)[regions.label]))
        cached_bytes = self.items.size.prod(1) * np.minimum(self.zoom * _ZOOM[1], 1) ** 2 * 3
        fits = np.cumsum(cached_bytes) < _CACHE_BYTES
        self.cache = list(in_threads(self._read, range(fits.sum()), "Reading images", progress))

    def _read(self, item: int) -> Pixels:
        size = np.maximum(self.items.size[item] * min(self.zoom[item] * _ZOOM[1], 1), 1).astype(int)
        pixels = resized(load_pixels(self.files[item], self.items.name[item]), *size.tolist())
        return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB), np.uint8)

    def __call__(self, random: np.random.Generator) -> dict[str, Array]:
        samples = [self._sample(random) for _ in range(self.batch)]
        return {name: np.stack([sample[name] for sample in samples]) for name in samples[0]}

    def _sample(self, random: np.random.Generator) -> dict[str, Array]:
        side = self.side
        picture = np.empty((self.side, self.side, 3), np.uint8)
        tiles = [(0, 0, side, side)]
        if random.random() < _MOSAIC_SHARE:
            x, y = random.integers(int(side * 0.3), int(side * 0.7), 2).tolist()
            tiles = [(0, 0, x, y), (x, 0, side, y), (0, y, x, side), (x, y, side, side)]
        boxes, labels = [], []
        for x1, y1, x2, y2 in tiles:
            picture[y1:y2, x1:x2], seen, kinds = self._view(np.array([x2 - x1, y2 - y1]), random)
            boxes.append(seen + np.array([x1, y1, x1, y1]))
            labels.append(kinds)
        return {"pictures": picture} | _targets(self.grid, np.concatenate(boxes), np.concatenate(labels), random)

    def _view(self, tile: Array, random: np.random.Generator) -> tuple[Array, Floats, Array]:
        """A tile around a random object, or now and then anywhere; and the boxes and labels in it."""
        item, zoom, shift = self._placement(tile, random)
        source = self.cache[item] if item < len(self.cache) else self._read(item)
        scale = zoom * self.items.size[item] * self.zoom[item] / source.shape[1::-1]
        while abs(scale[1]) < 0.45 and min(source.shape[:2]) > 8:  # interpolation would skip pixels
            smaller = resized(source, source.shape[1] // 2, source.shape[0] // 2)
            source, scale = smaller, scale * source.shape[1::-1] / smaller.shape[1::-1]
        matrix = np.column_stack([np.diag(scale), shift + (scale - 1) / 2])
        view = _colour_jitter(cv2.warpAffine(source, matrix, tile.tolist()), random)

        rows = slice(self.starts[item], self.starts[item + 1])
        whole = np.sort(self.boxes[rows].reshape(-1, 2, 2) * zoom + shift, 1)
        seen = whole.clip(0, tile)
        seen_size, whole_size = seen[:, 1] - seen[:, 0], whole[:, 1] - whole[:, 0]
        visible = seen_size.prod(1) / whole_size.prod(1)
        labels = np.where((visible > 0.6) & (seen_size.min(1) > 3), self.labels[rows], IGNORED)
        return view, seen.reshape(-1, 4)[visible > 0.15], labels[visible > 0.15]

    def _placement(self, tile: Array, random: np.random.Generator) -> tuple[int, Floats, Floats]:
        """An image, and the zoom and shift on each axis that bring a part of it into the tile."""
        zoom = np.exp(random.uniform(*np.log(_ZOOM)) + random.normal(0, 0.08) * np.array([1, -1]))
        if random.random() < 0.85:
            row = np.searchsorted(self.ladder, random.random() * self.ladder[-1], "right")
            item, low, high = self.owner[row], self.boxes[row, :2], self.boxes[row, 2:]
            room = (tile / ((high - low) * zoom)).min()
            zoom *= min(room * random.uniform(0.7, 1.05), 1)
        else:
            item = random.integers(len(self.files))
            low = high = random.random(2) * self.items.size[item] * self.zoom[item]
        shift = random.random(2) * (tile - (high - low) * zoom) - low * zoom
        if self.mirror and random.random() < 0.5:
            zoom[0], shift[0] = -zoom[0], tile[0] - shift[0]
        return int(item), zoom, shift


def _colour_jitter(view: Array, random: np.random.Generator) -> Array:
    saturation = random.uniform(0.5, 1.3)
    gain = np.exp(random.normal(0, 0.2) + random.normal(0, 0.06, (3, 1)))
    colours = gain * (saturation * np.eye(3) + (1 - saturation) / 3)
    return cv2.transform(view, np.column_stack([colours, np.full(3, random.normal(0, 15))]))


def _targets(grid: Array, boxes: Floats, labels: Array, random: np.random.Generator) -> dict[str, Array]:
    """A cell answers for the nearest object of its level's size whose middle it is in."""
    cell_labels = np.full(len(grid), BACKGROUND)
    cell_boxes = np.tile(np.array([0, 0, 1, 1], np.float32), (len(grid), 1))
    if len(boxes):
        x, y, stride = grid.T[:, :, None]
        cx, cy = ((boxes[:, :2] + boxes[:, 2:]) / 2).T
        width, height = (boxes[:, 2:] - boxes[:, :2]).T
        extent = np.sqrt(width * height)
        in_cells = np.sqrt(extent * np.maximum(width, height)) / stride  # a long object counts as larger
        large_enough = (in_cells > 2.5) | (stride == stride[0])
        small_enough = (in_cells <= 7) | (stride == stride[-1])
        across, down = np.abs(x - cx), np.abs(y - cy)
        middle_width, middle_height = np.maximum(width * 0.3, stride / 2), np.maximum(height * 0.3, stride / 2)
        off_centre = np.maximum(across / middle_width, down / middle_height)
        cost = np.where(large_enough & small_enough & (labels >= 0), off_centre, np.inf)
        best, taken = cost.argmin(1), cost.min(1) <= 1
        inside = (across < width / 2) & (down < height / 2)
        cell_labels[(inside & (labels == IGNORED)).any(1)] = IGNORED
        cell_labels[taken], cell_boxes[taken] = labels[best[taken]], boxes[best[taken]]
    # Fixed shapes keep a GPU from waiting: some of the answering cells, and all boxes, padded.
    answering = random.permutation(np.flatnonzero(cell_labels >= 0))
    padded = np.zeros((64, 4), np.float32)
    padded[: len(boxes)] = boxes[:64]
    chosen = np.resize(answering, OBJECTS) if len(answering) else np.zeros(OBJECTS, np.int64)
    return {"cell_labels": cell_labels, "cell_boxes": cell_boxes, "chosen": chosen, "boxes": padded}
