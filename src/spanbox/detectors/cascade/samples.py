"""What a cascade learns from: its objects, cut out with jitter, and scenes in which to look for hard negatives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from msgspec.structs import replace

from spanbox.boost.samples import USUAL_SIDE, array_column, image_arrays, usual_shape
from spanbox.core.arrays import Floats, Pixels
from spanbox.core.dataset import Dataset
from spanbox.core.errors import SpanboxError, StrPath, require
from spanbox.core.regions import Regions
from spanbox.detectors.cascade.model import SCALE_STEP, SMALLEST_ZOOM, CascadeDetector, Pyramid
from spanbox.detectors.cascade.sliding_window import Cascade, Window
from spanbox.io.names import IMAGE_SUFFIXES, files_below, files_by_name
from spanbox.io.npz import ArrayStore
from spanbox.media.headers import ImageFile, image_files
from spanbox.media.pixels import load_pixels, pixels_of, resized
from spanbox.runtime.digests import digest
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
    inherited: dict[str, Cascade]  # by class, from the model that training goes on from
    scenes: list[Scene] = field(default_factory=list)

    def digest(self) -> str:
        examples = [[digest(one.pixels, one.box, one.group) for one in own] for own in self.examples]
        scenes = [digest(scene.pyramid.pixels, scene.truth) for scene in self.scenes]
        inherited = {name: digest(c.forest.nodes, c.forest.leaves, c.thresholds) for name, c in self.inherited.items()}
        return digest(self.classes, self.windows, examples, scenes, inherited)


def _inherited(start: CascadeDetector | None, classes: Sequence[str]) -> dict[str, Cascade]:
    cascades = zip(start.classes, start.cascades, strict=True) if start else ()
    return {name: cascade for name, cascade in cascades if name in classes}


def _window(name: str, sizes: Floats, pictures: Floats, inherited: Cascade | None, *, any_size: bool) -> Window:
    """The window for objects of `sizes`, which lie in `pictures`. It always fits the usual one of those."""
    margin = float(np.clip(np.quantile((1 - sizes / pictures).min(1) / 2, 0.25), 0, _MARGIN))
    picture = np.median(pictures, 0).tolist()
    if inherited:
        window = inherited.window
        cause = f"the model of --from looks around each {name!r}, but here they fill their pictures"
        require(margin >= window.margin / 2, f"{cause}; give whole scenes, or train without --from")
    else:
        window = Window(*usual_shape(sizes), margin, smallest=np.inf, largest=0)
        if (shrink := 2 * window.fit(*picture)) < 1:  # no picture is enlarged much more than twice
            width, height = (max(round(side * shrink), 2) for side in (window.width, window.height))
            window = replace(window, width=width, height=height)
    smallest, largest = 1.0, 1e6
    if not any_size:
        zooms = np.sqrt(sizes.prod(1) / (window.width * window.height)) / (1 - 2 * window.margin)
        smallest = max(float(np.quantile(zooms, 0.02)) / 1.2, 2 * SMALLEST_ZOOM)
        largest = max(float(zooms.max()) * 1.5, smallest)
    # Where an object fills its picture, the search's third zoom is the one at which the window does too.
    smallest = max(min(smallest, 0.999 * window.fit(*picture) / SCALE_STEP**2), SMALLEST_ZOOM)
    return replace(window, smallest=min(smallest, window.smallest), largest=max(largest, window.largest))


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


def samples_of_dataset(dataset: Dataset, start: CascadeDetector | None, progress: Progress) -> TrainingSamples:
    """Every box is an example, and the pictures are the scenes."""
    usable = dataset.regions[~dataset.regions.ignored]
    dataset = dataset.keep_classes(np.bincount(usable.label, minlength=len(dataset.classes)) > 0)
    regions = dataset.regions
    items = dataset.items
    files = image_files(dataset.items)
    inherited = _inherited(start, dataset.classes)
    windows = []
    for label, name in enumerate(dataset.classes):
        boxes = regions[(regions.label == label) & ~regions.ignored]
        windows.append(_window(name, boxes.size, items.size[boxes.item], inherited.get(name), any_size=False))
    if start and inherited:
        colour = start.colour
    else:
        colour = _is_colourful([load_pixels(file) for file in files[:: len(files) // 15 + 1]])
    samples = TrainingSamples(dataset.classes, windows, [[] for _ in windows], colour, inherited)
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


def samples_of_crops(source: Path, start: CascadeDetector | None, progress: Progress) -> TrainingSamples:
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
    classes = tuple(sorted(set(names)))
    inherited = _inherited(start, classes)
    colour = start.colour if start and inherited else _is_colourful(crops[:: len(crops) // 100 + 1])
    samples = TrainingSamples(classes, [], [[] for _ in classes], colour, inherited)
    sizes = np.array([crop.shape[1::-1] for crop in crops], np.float64)
    for row, (name, crop) in enumerate(zip(names, crops, strict=True)):
        example = _example(pixels_of(crop, grey=not colour), np.array([0, 0, *sizes[row]]), row)
        samples.examples[classes.index(name)].append(example)
    for name in classes:
        own = sizes[np.array(names) == name]
        samples.windows.append(_window(name, own, own, inherited.get(name), any_size=True))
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
    # Where objects lack surroundings, no larger window fits their pictures, so these lean inwards.
    zoom *= np.exp(random.uniform(-0.06, 0.06, count) - 0.06 * (window.margin < _MARGIN))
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
        cuts[rows] = degraded(cuts[rows], random)
    return cuts


def degraded(cuts: Pixels, random: np.random.Generator) -> Pixels:
    """Each picture with its own sharpness, light and noise."""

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
