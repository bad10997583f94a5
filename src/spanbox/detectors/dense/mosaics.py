"""Training batches: mosaics of views around objects.

Views are scaled, moved and lit, but never turned, so that a study of rotation recipes measures the recipes alone.
"""

import cv2
import numpy as np

from spanbox.core.arrays import Array, Floats, Pixels
from spanbox.core.dataset import Dataset
from spanbox.detectors.dense.network import cells
from spanbox.detectors.dense.targets import IGNORED, Objects, targets
from spanbox.media.headers import image_files
from spanbox.media.pixels import load_pixels, resized
from spanbox.runtime.progress import Progress
from spanbox.runtime.workers import in_threads

_CACHE_BYTES = 4e9
_MOSAIC_SHARE = 0.7
_MIRROR_SHARE = {True: 0.5, None: 0.25, False: 0.0}
_ZOOM = (0.35, 1.7)
_LEAST_SIDE, _ZOOM_OF_SMALL = 24, 0.8  # an object is not shrunk to fewer pixels, or else by just a little
_STRETCH = 0.13
_BORDER = 16


class Mosaics:
    def __init__(
        self, dataset: Dataset, image_size: int, side: int, batch: int, mirror: bool | None, progress: Progress
    ) -> None:
        """With `mirror` left open, mirror images teach where objects are, but not their classes."""
        self.side, self.batch, self.mirror = side, batch, mirror
        self.items = dataset.items
        self.files = image_files(dataset.items)
        self.grid = cells(side, side).numpy()
        regions, self.starts = dataset.regions.by_item(len(dataset.items))
        self.zoom = image_size / dataset.items.size.max(1)
        self.boxes = regions.corners * self.zoom[regions.item, None]
        self.owner = regions.item
        self.labels = np.where(regions.ignored, IGNORED, regions.label)
        # Rare classes are shown more often, but not so often that they are learnt by heart.
        self.ladder = np.cumsum(~regions.ignored / np.sqrt(np.bincount(regions.label)[regions.label]))
        cached_bytes = self.items.size.prod(1) * np.minimum(self.zoom * _ZOOM[1], 1) ** 2 * 4  # with the smaller copies
        fits = np.cumsum(cached_bytes) < _CACHE_BYTES
        self.cache = list(in_threads(self._read, range(fits.sum()), "Reading images", progress))

    def _read(self, item: int) -> list[Pixels]:
        """The picture at the largest size that a view needs, and at a half, a quarter and so on."""
        size = np.maximum(self.items.size[item] * min(self.zoom[item] * _ZOOM[1], 1), 1).astype(int)
        pixels = resized(load_pixels(self.files[item], self.items.name[item]), *size.tolist())
        octaves = [np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB), np.uint8)]
        while min(size := size // 2) > 8:
            octaves.append(resized(octaves[-1], *size.tolist()))
        return octaves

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
        parts = []
        for x1, y1, x2, y2 in tiles:
            tile = np.array([x2 - x1, y2 - y1])
            picture[y1:y2, x1:x2], seen = self._view(tile, random)
            parts.append(seen.moved(x1, y1))
        return {"pictures": picture} | targets(self.grid, Objects.join(parts), random)

    def _view(self, tile: Array, random: np.random.Generator) -> tuple[Array, Objects]:
        """The pixels of a tile, and the objects in it."""
        item, zoom, shift = self._placement(tile, random)
        if random.random() < _MIRROR_SHARE[self.mirror]:
            zoom, shift = zoom * (-1, 1), np.array([tile[0] - shift[0], shift[1]])
        octaves = self.cache[item] if item < len(self.cache) else self._read(item)
        size = zoom * self.items.size[item] * self.zoom[item]
        # Interpolation would skip pixels of a much larger one.
        source = next((octave for octave in octaves if size[1] >= 0.55 * len(octave)), octaves[-1])
        scale = size / source.shape[1::-1]
        matrix = np.column_stack([np.diag(scale), shift + (scale - 1) / 2])
        view = _colour_jitter(cv2.warpAffine(source, matrix, tile.tolist()), random)

        rows = slice(self.starts[item], self.starts[item + 1])
        whole = np.sort(self.boxes[rows].reshape(-1, 2, 2) * zoom + shift, 1)
        seen = whole.clip(0, tile)
        seen_size, whole_size = seen[:, 1] - seen[:, 0], whole[:, 1] - whole[:, 0]
        visible = seen_size.prod(1) / whole_size.prod(1)
        labels = np.where((visible > 0.6) & (seen_size.min(1) > 3), self.labels[rows], IGNORED)
        shown = visible > 0.15
        keeps_class = np.full(shown.sum(), bool(self.mirror or zoom[0] > 0))
        return view, Objects(seen.reshape(-1, 4)[shown], labels[shown], keeps_class)

    def _placement(self, tile: Array, random: np.random.Generator) -> tuple[int, Floats, Floats]:
        """An image, and the zoom and shift that bring a random object, or now and then any place, into the tile."""
        row = np.searchsorted(self.ladder, random.random() * self.ladder[-1], "right")
        low, high = self.boxes[row, :2], self.boxes[row, 2:]
        least = np.clip(_LEAST_SIDE / np.sqrt((high - low).prod()), _ZOOM[0], _ZOOM_OF_SMALL)
        zoom = np.exp(random.uniform(*np.log([least, _ZOOM[1]])) + random.normal(0, _STRETCH) * np.array([1, -1]))
        if random.random() < 0.85:
            item = self.owner[row]
            room = (tile / ((high - low) * zoom)).min()
            zoom *= min(room * random.uniform(0.7, 1.05), 1)
        else:
            item = random.integers(len(self.files))
            low = high = random.random(2) * self.items.size[item] * self.zoom[item]
        shift = random.random(2) * (tile - (high - low) * zoom) - low * zoom
        # Black teaches nothing, so the image fills the tile but for a border, such as `detect` pads it with.
        spare = tile - self.items.size[item] * self.zoom[item] * zoom
        border = _BORDER * random.random()
        return int(item), zoom, shift.clip(np.minimum(spare, 0) - border, np.maximum(spare, 0) + border)


def _colour_jitter(view: Array, random: np.random.Generator) -> Array:
    saturation = random.uniform(0.3, 1.4)
    gain = np.exp(random.normal(0, 0.3) + random.normal(0, 0.08, (3, 1)))
    colours = gain * (saturation * np.eye(3) + (1 - saturation) / 3)
    brightness = random.normal(0, 15) + 60 * (1 - gain.mean())  # a high gain would wash the picture out
    return cv2.transform(view, np.column_stack([colours, np.full(3, brightness)]))
