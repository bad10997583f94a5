"""Where one shot of a video ends and the next begins."""

import numpy as np

from spanbox.core.arrays import Array, Floats, Mask, Pixels
from spanbox.media.video import frames_at

SIDE = 32  # frames are compared at this size
_REACH = SIDE * 3 // 8  # how far the picture may shift from one frame to the next
_SHIFTS = np.ix_(*[np.arange(-_REACH, _REACH + 1)] * 2)
_NOISE = 3 * 16.0**2  # so that two flat pictures of nearly one colour are alike
_UNLIKE = 0.3
_NEIGHBOURS = 3  # frames on each side
_STANDS_OUT = 2


class CutFinder:
    """Takes a video's frames one at a time, at any rate, and keeps two numbers for each."""

    def __init__(self) -> None:
        self._times: list[float] = []
        self._changes: list[float] = []
        self._previous: Floats | None = None

    def add(self, time: float, pixels: Pixels) -> float:
        """The next frame, of any size, with three colours. Gives how unlike the one before it is."""
        import cv2

        step = max(min(pixels.shape[:2]) // (4 * SIDE), 1)
        small = cv2.resize(pixels[::step, ::step], (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        picture = small.transpose(2, 0, 1).astype(np.float64)
        self._times.append(time)
        self._changes.append(0 if self._previous is None else _change(self._previous, picture))
        self._previous = picture
        return self._changes[-1]

    def cuts(self) -> Floats:
        return cuts_among(np.array(self._times), np.array(self._changes))


def cuts_among(times: Floats, changes: Floats) -> Floats:
    """The time of each frame that starts a shot. In a whirl, where every frame is unlike the last, none does."""
    if not len(changes):
        return times
    around = np.lib.stride_tricks.sliding_window_view(np.pad(changes, _NEIGHBOURS), 2 * _NEIGHBOURS + 1)
    is_cut: Mask = (changes > _UNLIKE) & (changes > _STANDS_OUT * np.median(around, 1))
    return times[is_cut]


def find_cuts(path: str, times: Floats) -> Floats:
    """Those among a video's frames at the rising `times`."""
    finder = CutFinder()
    for time, pixels in zip(times.tolist(), frames_at(path, times, SIDE), strict=True):
        finder.add(time, pixels)
    return finder.cuts()


def _change(before: Floats, after: Floats) -> float:
    """The squared difference at the best shift, as a share of the pictures' variance. Unrelated ones have about 1."""
    variance = before.var((1, 2)).sum() + after.var((1, 2)).sum() + _NOISE
    if (unshifted := 3 * ((before - after) ** 2).mean() / variance) < _UNLIKE / _STANDS_OUT / 2:
        return float(unshifted)

    def spectrum(planes: Floats) -> Array:
        return np.fft.rfft2(planes, (2 * SIDE, 2 * SIDE))

    def at_each_shift(product: Array) -> Floats:
        return np.asarray(np.fft.irfft2(product)[_SHIFTS])

    inside = spectrum(np.ones((SIDE, SIDE)))
    squares = spectrum((before**2).sum(0)) * inside.conj() + inside * spectrum((after**2).sum(0)).conj()
    products = (spectrum(before) * spectrum(after).conj()).sum(0)
    return float((at_each_shift(squares - 2 * products) / at_each_shift(inside * inside.conj())).min() / variance)
