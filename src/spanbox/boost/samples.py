"""Small labelled pictures, from a `.vec` file, an `.npz` file, a folder for each class or a single image."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spanbox.boost.vec_file import read_vec
from spanbox.core.arrays import Array, Ints, Pixels
from spanbox.core.errors import Note, SpanboxError, StrPath, require, skip_or_refuse, some
from spanbox.io.class_list import numbered_classes
from spanbox.io.files import existing, kind_of
from spanbox.io.names import IMAGE_SUFFIXES, files_by_name, skipped_files
from spanbox.io.npz import ArrayStore
from spanbox.media.headers import ImageFile
from spanbox.runtime.progress import Progress, silent
from spanbox.runtime.workers import in_threads

Label = int | str
Size = tuple[int, int]  # width and height
SIDE_LIMIT = 255
USUAL_SIDE = 24
_OWN_SIZE_UP_TO = 32 * 32


@dataclass(frozen=True)
class Samples:
    kind: str  # `vec`, `npz` or `pictures`
    images: Pixels  # (n, height, width)
    labels: Ints | None
    classes: tuple[Label, ...]
    names: Sequence[str] = ()
    groups: Array | None = None
    notes: tuple[Note, ...] = ()

    @property
    def size(self) -> Size:
        return self.images.shape[2], self.images.shape[1]


def parse_size(size: str | int | Size | None) -> Size | None:
    """From `WIDTHxHEIGHT`, or from one side."""
    if size is None:
        return None
    parts = list(map(str, size)) if isinstance(size, tuple) else str(size).lower().split("x")
    valid = len(parts) <= 2 and all(part.strip().isdecimal() and 2 <= int(part) <= SIDE_LIMIT for part in parts)
    require(valid, f"the size must be WIDTHxHEIGHT, each from 2 to {SIDE_LIMIT}, not {size!r}")
    return int(parts[0]), int(parts[-1])


def load_samples(
    source: StrPath, size: Size | None = None, *, skip_bad: bool = False, progress: Progress = silent
) -> Samples:
    """Pictures and arrays are made grey and brought to `size`. A `.vec` file is taken as it is."""
    path = existing(source)
    if path.is_dir() or kind_of(path) in IMAGE_SUFFIXES:
        return _read_pictures(path, size, skip_bad, progress)
    if kind_of(path) in (".npz", ".npy"):
        return _read_arrays(path, size)
    images, labels = read_vec(path)
    if size not in (None, images.shape[:0:-1]):
        raise SpanboxError(f"holds images of {images.shape[2]} x {images.shape[1]}, not {size[0]} x {size[1]}", path)
    return Samples("vec", images, labels, (0, 1))


def as_images(values: Array, source: StrPath | None = None) -> Pixels:
    """8-bit images from any numbers that are such. Other ranges are refused, since no guess at them is safe."""
    if values.dtype != np.uint8:
        if values.dtype.kind not in "iuf" or not ((values >= 0) & (values <= 255)).all():
            raise SpanboxError("pixels must be numbers from 0 to 255", source)
        if values.dtype.kind == "f" and values.max(initial=0) <= 1 and (values % 1).any():
            raise SpanboxError("pixels must be from 0 to 255, but these are from 0 to 1; multiply by 255", source)
        values = np.rint(values).astype(np.uint8)
    return values


def fitted(images: Sequence[Array] | Array, size: Size, *, rgb: bool = True) -> Pixels:
    """Grey and of one size. Training, packing and prediction all prepare pictures here."""
    if isinstance(images, np.ndarray) and images.shape[1:] == size[::-1]:
        return images
    from spanbox.media.pixels import greyed, resized

    return np.array([resized(greyed(image, rgb=rgb), *size) for image in images], np.uint8).reshape(-1, *size[::-1])


def default_size(sizes: Array) -> Size:
    """Small pictures of one size keep it. Others get about 24 x 24 pixels, in their usual shape."""
    if (sizes == sizes[0]).all() and sizes[0].prod() <= _OWN_SIZE_UP_TO:
        return int(sizes[0, 0]), int(sizes[0, 1])
    return usual_shape(sizes)


def usual_shape(sizes: Array) -> Size:
    """About as many pixels as 24 x 24, in the median shape of `sizes`."""
    stretch = np.sqrt(np.clip(np.median(sizes[:, 0] / sizes[:, 1]), 1 / 9, 9))
    return round(USUAL_SIDE * stretch), round(USUAL_SIDE / stretch)


def image_arrays(store: ArrayStore) -> Pixels:
    """The images in an `.npz` file, grey or RGB."""
    key = _key(store, ("x", "images", "data", "arr_0")) or (next(iter(store)) if len(store) == 1 else None)
    if key is None:
        raise SpanboxError(f"needs its images as `X` and their labels as `y`, but has {some(list(store))}", store.path)
    images = as_images(store[key], store.path)
    if images.ndim not in (3, 4) or images.shape[3:] not in ((), (1,), (3,), (4,)) or not images.size:
        raise SpanboxError(f"`{key}` must have the shape (n, height, width), not {images.shape}", store.path)
    return images[..., 0] if images.shape[3:] == (1,) else images


def array_column(store: ArrayStore, keys: Sequence[str], count: int) -> Array | None:
    if (key := _key(store, keys)) is None:
        return None
    values = store[key]
    if values.size != count:
        raise SpanboxError(f"`{key}` has {values.size:,} values for {count:,} images", store.path)
    if values.dtype.kind == "f" and not (values % 1 == 0).all():
        raise SpanboxError(f"`{key}` must hold whole numbers or text", store.path)
    return values.ravel().astype(np.int64 if values.dtype.kind in "biuf" else str)


def _key(store: ArrayStore, usual: Sequence[str]) -> str | None:
    return next((key for wanted in usual for key in store if key.lower() == wanted), None)


def _read_arrays(path: Path, size: Size | None) -> Samples:
    store = ArrayStore(path)
    images = image_arrays(store)
    images = fitted(images, size or default_size(np.array([images.shape[2:0:-1]])))
    groups = array_column(store, ("groups", "group"), len(images))
    if (values := array_column(store, ("y", "labels", "target", "arr_1"), len(images))) is None:
        return Samples("npz", images, None, (), groups=groups)
    classes, labels = np.unique(values, return_inverse=True)
    return Samples("npz", images, labels, tuple(classes.tolist()), groups=groups)


def _read_pictures(path: Path, size: Size | None, skip_bad: bool, progress: Progress) -> Samples:
    from spanbox.media.pixels import load_pixels

    named = files_by_name(path, IMAGE_SUFFIXES)
    files = list(named.values())
    if size is None:
        sizes = [header[:2] for file in files[:: len(files) // 200 + 1] if (header := _header(file))]
        size = default_size(np.array(sizes or [(USUAL_SIDE, USUAL_SIDE)]))

    def prepare(file: str) -> Pixels | SpanboxError:
        try:
            return fitted([load_pixels(ImageFile(file), grey=True)], size)[0]  # type: ignore[no-any-return]
        except SpanboxError as error:
            return error

    prepared = dict(zip(named, in_threads(prepare, files, "Reading pictures", progress, batch=32), strict=True))
    problems = [result for result in prepared.values() if isinstance(result, SpanboxError)]
    notes = skip_or_refuse("unusable images", problems, path, skip_bad) + skipped_files(path, files)
    if not (names := [name for name, result in prepared.items() if not isinstance(result, SpanboxError)]):
        raise SpanboxError("holds no images", path)
    images = np.array([prepared[name] for name in names])
    if not all("/" in name for name in names):
        return Samples("pictures", images, None, (), names, notes=notes)
    labels, classes = numbered_classes([name.partition("/")[0] for name in names])
    return Samples("pictures", images, labels, classes, names, notes=notes)


def _header(file: str) -> tuple[int, int] | None:
    try:
        return ImageFile(file).header()[:2]
    except SpanboxError:  # reported when the picture is read
        return None


def require_labels(samples: Samples, source: StrPath) -> Ints:
    if samples.labels is None:
        hint = "put every picture in a folder named after its class" if samples.kind == "pictures" else "add `y`"
        raise SpanboxError(f"has no labels; {hint}", source)
    return samples.labels
