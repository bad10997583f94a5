"""Lay one thumbnail over another, and measure how much of their detail agrees.

A crop of a photo, a lighter copy and the next frame of a video all keep the detail of most of the picture, once it
is shifted and stretched a little. Pictures that only have a like layout or a plain background do not.
"""

from dataclasses import dataclass

import numpy as np

from spanbox.core.arrays import Array, Floats, Mask, Pixels
from spanbox.core.table import Table, column

SIDE = 32
_SAME_SCENE = 0.42  # an agreement that unrelated pictures do not reach, even among many thousands
_CLIPPED = 0.33  # one that a copy keeps when much of it has turned white or black
_BLOCK = 7  # agreement is measured block by block, so that a moving object spoils only its own
_MARGIN = 2  # of the fixed thumbnail, which the other may not reach
_INNER = slice(_MARGIN, SIDE - _MARGIN)
INNER_AREA = (SIDE - 2 * _MARGIN) ** 2
_NOISE = 0.7  # in grey levels: what rounding and JPEG leave in a thumbnail
_STEPS = 4
_LARGEST_CUT = 0.16

_PIXELS = np.arange(SIDE, dtype=np.float32)
SHARES = (_PIXELS + 0.5) / SIDE


def resampler(cuts: Array) -> Array:
    """Matrices that stretch what is left of an axis to its whole length. `cuts` are shares of its start and end."""
    start, end = cuts[..., :1].astype(np.float32), cuts[..., 1:].astype(np.float32)
    positions = ((start + SHARES * (1 - start - end)) * SIDE - 0.5).clip(0, SIDE - 1)
    return np.asarray(np.maximum(1 - np.abs(positions[..., None] - _PIXELS), 0))


@dataclass(frozen=True, eq=False, repr=False)
class Fits(Table):
    """One row for each pair of pictures."""

    agreement: Floats = column(np.float64, required=True)  # near 0 for unrelated photos, and about 1 for a crop
    residual: Floats = column(np.float64, required=True)  # the share of their contrast that no tone curve explains
    motion: Floats = column(np.float64, required=True)  # the furthest that an edge moved, as a share of a side

    @property
    def still(self) -> Mask:
        return self.motion <= 0.02

    @property
    def same_scene(self) -> Mask:
        return self.agreement >= _SAME_SCENE

    @property
    def same_photo(self) -> Mask:
        """A lighter copy may fit less well, since each of its colours clips apart. So may a crop of fine lines."""
        lighter = self.still & (self.agreement >= _CLIPPED) & (self.residual <= 0.3)
        return lighter | (self.same_scene & (self.residual <= np.where(self.agreement >= 0.8, 0.21, 0.14)))


def register(moving: Pixels, fixed: Pixels, cuts: Floats) -> Fits:
    """Fit each of `moving` to its row of `fixed`.

    `cuts` guess, for each pair, the shares of its top and bottom and of its left and right that `fixed` lacks.
    """
    first, second = moving.astype(np.float32), fixed.astype(np.float32)
    target = _detail(second, 1.0, 3.0)
    cuts = _aligned(_detail(first, 1.0, 3.0), target, cuts)
    agreement, residual = _agreement(_cropped(first, cuts), second), np.ones(len(cuts))
    if (near := agreement >= _CLIPPED).any():
        # Detail near an edge depends on what was cut off, so the last steps take it from the crop itself.
        rest = _aligned(_detail(_cropped(first[near], cuts[near]), 1.0, 3.0), target[near], cuts[near] * 0)
        cuts[near] += rest * (1 - cuts[near].sum(2, keepdims=True))
        residual[near] = _residual(_cropped(first[near], cuts[near]), second[near], cuts[near])
    return Fits(agreement, residual, np.abs(cuts).max((1, 2)))


def still_fits(first: Pixels, second: Pixels) -> Fits:
    """How pairs fit as they lie, as two frames of a fixed camera do. Registration would follow what moves in them."""
    agreement = _agreement(first.astype(np.float32), second.astype(np.float32))
    return Fits(agreement, np.ones(len(first)), np.zeros(len(first)))


def fine_detail(pictures: Array) -> Array:
    """What agreement is measured on."""
    return _detail(pictures, 0.6, 1.2)[:, _INNER, _INNER]


def _residual(first: Array, second: Array, cuts: Floats) -> Array:
    """What a cubic tone curve leaves unexplained, where both have pixels."""
    rows, columns = (np.minimum(SHARES + cuts[..., :1], 1 - SHARES + cuts[..., 1:]) > 0.05).swapaxes(0, 1)
    shared = (rows[:, :, None] & columns[:, None]).reshape(len(cuts), -1, 1)

    def standardised(pictures: Array) -> Array:
        values = _blurred(pictures, 1.2).reshape(shared.shape)
        values = (values - values.mean(1, keepdims=True, where=shared)) * shared
        return np.asarray(values / (np.linalg.norm(values, axis=1, keepdims=True) + 1e-3), np.float64)

    def unexplained(x: Array, y: Array) -> Array:
        cubic = np.concatenate([shared, x, x * x, x * x * x], 2)
        fit = np.linalg.solve(cubic.swapaxes(1, 2) @ cubic + 1e-12 * np.eye(4), cubic.swapaxes(1, 2) @ y)
        return np.asarray(np.linalg.norm(y - cubic @ fit, axis=(1, 2)))

    a, b = standardised(first), standardised(second)
    return np.asarray(np.minimum(unexplained(a, b), unexplained(b, a)))  # clipping can be undone in one direction only


def _agreement(first: Array, second: Array) -> Floats:
    """The mean Fisher z of the blocks' correlations, less for pictures that could reach it by chance."""
    a, b = fine_detail(first), fine_detail(second)
    energy = a * a + b * b
    correlation = 2 * _block_means(a * b) / (_block_means(energy) + 0.004)
    fisher_z = np.arctanh(correlation.clip(-0.99, 0.99)).mean((1, 2))
    # Smooth pictures have few independent values, and so correlate by chance.
    neighbours = sum((x[:, 1:] * x[:, :-1]).sum((1, 2)) for x in (a, b, a.swapaxes(1, 2), b.swapaxes(1, 2)))
    smoothness = (neighbours / (2 * energy.sum((1, 2)) + 1e-6)) ** 2
    independent = (1 - smoothness) / (1 + smoothness)
    # The edge of a letterbox or a mask agrees in all pictures of a set, so what lies inside it must agree as well.
    inside = ~(_near_padding(first) & _near_padding(second))[:, _INNER, _INNER]
    within, overall = (((2 * a * b * w).sum((1, 2)) + 2) / ((energy * w).sum((1, 2)) + 2) for w in (inside, 1))
    return np.asarray(fisher_z * independent**0.75 * (within / overall.clip(0.01)).clip(0, 1) ** 3, np.float64)


def _near_padding(pictures: Array) -> Mask:
    """In or within four pixels of an area that has exactly the level of the last corner."""
    level = (np.abs(pictures - pictures[:, -1:, -1:]) < 0.5).astype(np.float32)
    area = (_blurred(level, 0.7) > 0.97).astype(np.float32)
    return np.asarray(_blurred(area, 1.5) > 0.005)


def _block_means(values: Array) -> Array:
    blocks = np.eye(values.shape[1] // _BLOCK, dtype=np.float32).repeat(_BLOCK, 1) / _BLOCK
    return np.asarray(blocks @ values @ blocks.T)


def _cropped(pictures: Array, cuts: Array) -> Array:
    rows, columns = resampler(cuts).swapaxes(0, 1)
    return np.asarray(rows @ pictures @ columns.swapaxes(1, 2))


def _blurred(pictures: Array, sigma: float) -> Array:
    weights = np.exp(-0.5 * ((_PIXELS[:, None] - _PIXELS) / sigma) ** 2)
    weights[weights < 1e-4] = 0  # subnormal numbers would slow the products down
    weights /= weights.sum(0)
    return np.asarray(weights.T @ pictures @ weights)


def _detail(pictures: Array, fine: float, coarse: float) -> Array:
    """What lies between two blurs, at one contrast everywhere, so that lightness does not count. Plain areas are 0."""
    band = _blurred(pictures, fine) - _blurred(pictures, coarse)
    return np.asarray(band / np.sqrt(_blurred(band * band, 1.5) + _NOISE**2))


def _aligned(moving: Array, fixed: Array, cuts: Floats) -> Floats:
    """The cuts that fit best, by Gauss-Newton steps from the given ones."""
    down, across = np.gradient(fixed, 1 / SIDE, axis=(1, 2))
    slopes = [down * (1 - SHARES[:, None]), -down * SHARES[:, None], across * (1 - SHARES), -across * SHARES]
    jacobian = np.stack(slopes, 1)[..., _INNER, _INNER].reshape(-1, 4, INNER_AREA)
    inverse = np.linalg.inv(jacobian @ jacobian.swapaxes(1, 2) + 100 * np.eye(4))
    for _ in range(_STEPS):
        error = (fixed - _cropped(moving, cuts))[:, _INNER, _INNER].reshape(-1, INNER_AREA, 1)
        cuts = (cuts + (inverse @ (jacobian @ error)).reshape(-1, 2, 2)).clip(-_LARGEST_CUT, _LARGEST_CUT)
    return cuts
