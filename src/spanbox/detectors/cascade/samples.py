"""What a cascade learns from: its objects, cut out with jitter, and scenes in which to look for hard negatives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from spanbox.boost.samples import USUAL_SIDE, array_column, image_arrays, usual_shape
from spanbox.core.arrays import Floats, Pixels
from spanbox.core.dataset import Dataset
from spanbox.core.errors import SpanboxError, StrPath
from spanbox.core.regions import Regions
from spanbox.detectors.cascade.model import SMALLEST_ZOOM, Pyramid
from spanbox.detectors.cascade.sliding_window import Window
from spanbox.io.names import IMAGE_SUFFIXES, files_below, files_by_name
from spanbox.io.npz import ArrayStore
from spanbox.media.headers import ImageFile, image_files
from spanbox.media.pixels import greyed, load_pixels, resized
from spanbox.runtime.progress import Progress
from spanbox.runtime.workers import in_threads

_MARGIN = 0.1
_SCENE_BYTES = 1.5e9


@dataclass(frozen=True)
class Example:
    """An object with some of its surroundings, at no more than twice the size that a window needs."""

    pixels: Pixels
    box: Floats
    group: object  # examples from one photo are held out together


@dataclass(frozen=True)
class Scene:
    pyramid: Pyramid
    truth: Regions | None = None  # `None` for a background, which holds no object however it is turned


@dataclass
class TrainingSamples:
    classes: tuple[str, ...]
    windows: list[Window]
    examples: list[list[Example]]
    colour: bool
    scenes: list[Scene] = field(default_factory=list)


def _window(sizes: Floats, margin: float, *, seen_in_scenes: bool) -> Window:
    """The objects' usual shape, and the zooms at which they occur."""
    width, height = usual_shape(sizes)
    if not seen_in_scenes:
        return Window(width, height, margin, 1.0, 1e6)
    zooms = np.sqrt(sizes.prod(1) / (width * height)) / (1 - 2 * margin)
    smallest = max(float(np.quantile(zooms, 0.02)) / 1.2, 2 * SMALLEST_ZOOM)
    return Window(width, height, margin, smallest, max(float(zooms.max()) * 1.5, smallest))


def _example(pixels: Pixels, box: Floats, group: object) -> Example:
    reach = np.sqrt((box[2:] - box[:2]).prod()) * 0.5 + (box[2:] - box[:2]).max() * 0.1
    x1, y1, x2, y2 = np.rint([*np.maximum(box[:2] - reach, 0), *(box[2:] + reach + 1)]).astype(int)
    cut, box = pixels[y1:y2, x1:x2], box - [x1, y1, x1, y1]
    shrink = max(np.sqrt((box[2:] - box[:2]).prod()) / (1.5 * USUAL_SIDE), 1)
    size = np.maximum(np.rint(np.array(cut.shape[1::-1]) / shrink), 1).astype(int)
    return Example(resized(cut, *size.tolist()), box * np.tile(size / cut.shape[1::-1], 2), group)


def _is_colourful(pictures: Sequence[Pixels]) -> bool:
    tints = [np.ptp(picture, axis=2).mean() if picture.ndim == 3 else 0 for picture in pictures]
    return bool(np.median(tints) > 3)


def _loaded(files: Sequence[ImageFile], colour: bool, stage: str, progress: Progress) -> list[Pixels]:
    return list(in_threads(partial(load_pixels, grey=not colour), files, stage, progress))


def samples_of_dataset(dataset: Dataset, progress: Progress) -> TrainingSamples:
    """Every box is an example, and the pictures are the scenes."""
    usable = dataset.regions[~dataset.regions.ignored]
    dataset = dataset.keep_classes(np.bincount(usable.label, minlength=len(dataset.classes)) > 0)
    regions = dataset.regions
    items = dataset.items
    files = image_files(dataset.items)
    sizes, ignored = regions.size, regions.ignored
    windows = [
        _window(sizes[(regions.label == c) & ~ignored], _MARGIN, seen_in_scenes=True)
        for c in range(len(dataset.classes))
    ]
    colour = _is_colourful([load_pixels(file) for file in files[:: len(files) // 15 + 1]])
    samples = TrainingSamples(dataset.classes, windows, [[] for _ in windows], colour)
    every = int(items.size.prod(1).sum() * (4 if colour else 1.33) / _SCENE_BYTES) + 1
    regions, starts = regions.by_item(len(items))

    def read(item: int) -> tuple[Scene | None, list[tuple[int, Example]]]:
        pixels = load_pixels(files[item], items.name[item], grey=not colour)
        own = regions[starts[item] : starts[item + 1]]
        wanted = own[~own.ignored]
        examples = [
            (c, _example(pixels, box, items.group[item] or item))
            for c, box in zip(wanted.label, wanted.corners, strict=True)
        ]
        truth = Regions(0 * own.item, own.label, own.low, own.high, crowd=own.crowd)
        return None if item % every else Scene(Pyramid(pixels), truth), examples

    for scene, examples in in_threads(read, range(len(items)), "Reading images", progress):
        if scene:
            samples.scenes.append(scene)
        for label, example in examples:
            samples.examples[label].append(example)
    return samples


def samples_of_crops(source: Path, progress: Progress) -> TrainingSamples:
    """Pictures that each show one object: an `.npz` file, or a folder with perhaps a subfolder for each class."""
    if source.is_dir():
        if not (files := files_by_name(source, IMAGE_SUFFIXES)):
            raise SpanboxError("holds neither labels nor pictures", source)
        crops = _loaded(list(map(ImageFile, files.values())), True, "Reading crops", progress)
        names = [name.partition("/")[0] if "/" in name else "object" for name in files]
    else:
        images = image_arrays(store := ArrayStore(source))
        crops = list(images if images.ndim == 3 else images[..., 2::-1])
        labels = array_column(store, ("y", "labels"), len(crops))
        names = ["object"] * len(crops) if labels is None else list(map(str, labels))
    colour = _is_colourful(crops[:: len(crops) // 100 + 1])
    classes = tuple(sorted(set(names)))
    samples = TrainingSamples(classes, [], [[] for _ in classes], colour)
    sizes = np.array([crop.shape[1::-1] for crop in crops], np.float64)
    for row, (name, crop) in enumerate(zip(names, crops, strict=True)):
        example = _example(crop if colour else greyed(crop), np.array([0, 0, *sizes[row]]), row)
        samples.examples[classes.index(name)].append(example)
    samples.windows = [_window(sizes[np.array(names) == name], 0.0, seen_in_scenes=False) for name in classes]
    return samples


def backgrounds(folder: StrPath, colour: bool, progress: Progress) -> list[Scene]:
    if not (files := list(map(ImageFile, files_below(folder, IMAGE_SUFFIXES)))):
        raise SpanboxError("is not a folder of background pictures", folder)
    sample = np.mean([load_pixels(file, grey=not colour).size for file in files[:: len(files) // 8 + 1]])
    kept = files[:: int(sample * len(files) * 1.33 / _SCENE_BYTES) + 1]
    return [Scene(Pyramid(pixels)) for pixels in _loaded(kept, colour, "Reading backgrounds", progress)]


def jittered(
    examples: Sequence[Example], window: Window, count: int, mirror: bool, tilt: bool, random: np.random.Generator
) -> Pixels:
    """Windows on the examples, as far off as the scan's steps may leave them, in varied light and sharpness."""
    size = np.array([window.width, window.height], np.float64)
    chosen = [examples[row % len(examples)] for row in range(count)]
    boxes = np.array([example.box for example in chosen])
    zoom = np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(1) / size.prod()) / (1 - 2 * window.margin)
    # Crops have no surroundings, so their windows lean inwards.
    zoom *= np.exp(random.uniform(-0.06, 0.06, count) - 0.06 * (window.margin == 0))
    angle = random.normal(0, np.radians(5) * tilt, count)
    side = np.where(random.random(count) < 0.5 * mirror, -1, 1)
    stretch = np.exp(random.normal(0, 0.03, count))
    linear = np.stack(
        [np.cos(angle) * side * stretch, -np.sin(angle), np.sin(angle) * side, np.cos(angle) / stretch], 1
    )
    linear = linear.reshape(-1, 2, 2) * zoom[:, None, None]
    centre = (size - 1) / 2 + random.uniform(-1, 1, (count, 2))
    shift = (boxes[:, :2] + boxes[:, 2:] - 1) / 2 - (linear @ centre[..., None])[..., 0]
    matrices = np.dstack([linear, shift])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    cuts: np.ndarray = np.array(
        [
            cv2.warpAffine(
                example.pixels, matrix, (window.width, window.height), flags=flags, borderMode=cv2.BORDER_REPLICATE
            )
            for example, matrix in zip(chosen, matrices, strict=True)
        ]
    ).reshape(count, window.height, window.width, -1)
    for rows in np.array_split(np.arange(count), count // 500 + 1):
        cuts[rows] = _degraded(cuts[rows], random)
    return cuts


def _degraded(cuts: Pixels, random: np.random.Generator) -> Pixels:
    def each(values: Floats) -> np.ndarray:
        return values.astype(np.float32)[:, None, None, None]

    count, values = len(cuts), cuts.astype(np.float32) / 255
    padded = np.pad(values, ((0, 0), (1, 1), (1, 1), (0, 0)), "edge")
    around = (padded[:, :-2, 1:-1] + padded[:, 2:, 1:-1] + padded[:, 1:-1, :-2] + padded[:, 1:-1, 2:]) / 4
    values += (around - values) * each(random.uniform(-0.7, 0.7, count))  # sharper or softer
    values = values.clip(0, 1) ** each(np.exp(random.normal(0, 0.3, count)))
    ramp = np.linspace(-1, 1, cuts.shape[2], dtype=np.float32)[:, None]
    values *= 1 + ramp * each(random.normal(0, 0.15, count))
    noise = values.std((1, 2, 3), keepdims=True) * each(np.abs(random.normal(0, 0.1, count)))
    values += random.standard_normal(values.shape, np.float32) * noise
    return np.asarray(np.rint(values * 255).clip(0, 255), np.uint8)
