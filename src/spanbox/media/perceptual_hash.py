"""Find copies of a picture: resized, saved again, a little lighter or darker, mirrored or turned by quarters."""

import cv2
import numpy as np

from spanbox.core.arrays import Array, Ints, Pixels, batches, distinct
from spanbox.media.headers import Header
from spanbox.media.pixels import decode

SIDE = 16
_TABLES, _NEIGHBOURS, _BITS_APART = 12, 4, 12
_CHUNK = 1 << 14
_REDUCTIONS = {8: cv2.IMREAD_REDUCED_GRAYSCALE_8, 4: cv2.IMREAD_REDUCED_GRAYSCALE_4}


def thumbnail(data: bytes, header: Header, side: int) -> Pixels:
    return shrunk(decode(data, header, _quickest_flags(header, side)), side)


def _quickest_flags(header: Header, side: int) -> int:
    """A JPEG decodes faster at a fraction of its size."""
    if header.suffix != ".jpg":
        return cv2.IMREAD_GRAYSCALE
    pixels_each = min(header.width, header.height) / side
    for factor, flags in _REDUCTIONS.items():
        if header.width % factor == header.height % factor == 0 and pixels_each >= 3.5 * factor:
            return flags
    # A factor that does not divide the sides moves the edge by up to three pixels, which only large pictures bear.
    return _REDUCTIONS[4] if pixels_each >= 32 else cv2.IMREAD_GRAYSCALE


def shrunk(grey: Pixels, side: int = SIDE) -> Pixels:
    return np.asarray(cv2.resize(grey, (side, side), interpolation=cv2.INTER_AREA), np.uint8)


def near_copies(thumbnails: Pixels, correlation: float = 0.99, *, turns: bool = True) -> Ints:
    """Rows of two pictures that look the same. Every picture is linked to its copies, not always directly.

    Random hyperplanes hash each view of each picture, and only neighbours in the order of a hash are compared, so
    the time grows as n log n however many pictures are alike.
    """
    flat = thumbnails.reshape(len(thumbnails), SIDE * SIDE)
    grid = np.arange(SIDE * SIDE).reshape(SIDE, SIDE)
    views = np.array([np.rot90(side, k).ravel() for k in range(4 if turns else 1) for side in (grid, grid[:, ::-1])])
    if len(flat) < 2:
        return np.empty((0, 2), np.int64)
    random = np.random.default_rng(0)
    planes = random.standard_normal((SIDE * SIDE, 64), np.float32)
    # Aligned pictures, such as faces, share most of their content; centring spreads them over the hashes.
    centre = _standardised(flat[:: len(flat) // 2000 + 1])[0].mean(0)[views].mean(0)
    bits = np.concatenate(
        [(_standardised(chunk[:, view])[0] - centre) @ planes > 0 for view in views for chunk in batches(flat, _CHUNK)]
    )
    hashes = np.packbits(bits, axis=1).view(">u8").ravel().astype(np.uint64)
    found = []
    for table in range(_TABLES):
        turn = np.uint64(1 + table * 63 // _TABLES)
        order = np.argsort(hashes << turn | hashes >> (np.uint64(64) - turn), kind="stable")
        for step in range(1, _NEIGHBOURS + 1):
            a, b = order[:-step], order[step:]
            close = (np.bitwise_count(hashes[a] ^ hashes[b]) <= _BITS_APART) & (a % len(flat) != b % len(flat))
            found.append(np.minimum(a, b)[close] * len(hashes) + np.maximum(a, b)[close])
    pairs = np.column_stack(np.divmod(distinct(np.concatenate(found)), len(hashes)))
    view, picture = np.divmod(pairs, len(flat))
    same = [
        _alike(np.take_along_axis(flat[p], views[v], 2), correlation)
        for v, p in zip(batches(view, _CHUNK), batches(picture, _CHUNK), strict=True)
    ]
    return np.unique(np.sort(picture[np.concatenate([np.empty(0, bool), *same])], 1), axis=0)


def _standardised(flat: Array) -> tuple[Array, Array]:
    values = flat.astype(np.float32)
    values -= values.mean(1, keepdims=True)
    spread = np.sqrt((values * values).mean(1, keepdims=True))
    return values / np.maximum(spread, 1e-3), spread[:, 0]


def _alike(pairs: Array, correlation: float) -> Array:
    """They correlate, have a similar contrast, and no single spot differs much, as a small object would."""
    a, spread_a = _standardised(pairs[:, 0])
    b, spread_b = _standardised(pairs[:, 1])
    least = np.minimum(spread_a, spread_b)
    most = np.maximum(spread_a, spread_b)
    return np.array(((a * b).mean(1) >= correlation) & (most <= 1.5 * least) & (np.abs(a - b).max(1) * most <= 24))
