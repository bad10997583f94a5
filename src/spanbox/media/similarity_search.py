"""Find pictures that may show the same thing, and measure how they fit.

A short descriptor proposes a few partners for each picture, so that only those need registering.
"""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np

from spanbox.core.arrays import Array, Ints, Pixels, batches, ranks_in_groups
from spanbox.media.nearest import Index, normalised
from spanbox.media.registration import INNER_AREA, SHARES, SIDE, Fits, fine_detail, register, resampler, still_fits
from spanbox.runtime.progress import Progress
from spanbox.runtime.workers import in_threads, together

# The shares that a view cuts from the start and the end of an axis. The first view is the whole picture.
_CROPS = ((0, 0), (0.08, 0), (0, 0.08), (0.08, 0.08))
_CROPS_AND_PANS = (*_CROPS, (0.1, -0.1), (-0.1, 0.1))
_FREQUENCIES = 7  # of the descriptor of a view, on each axis
_DETAILS = 128  # the length of the descriptor of a picture's detail
_PARTNERS = 3
_LIKELY, _POSSIBLE = 0.76, 0.45  # the cosines of views that are worth registering: of any pair, and of an expected one
_LIKELY_STILL = 0.42  # the same for detail
_BATCH = 128  # thumbnails, so that their floats stay in the cache


def detail_index(thumbnails: Pixels) -> Index:
    """Of a random projection of each picture's detail, in which a background counts for more than what is before it."""
    projection = np.random.default_rng(0).standard_normal((INNER_AREA, _DETAILS), np.float32)

    def projected(some: Pixels) -> Array:
        return normalised(fine_detail(some.astype(np.float32)).reshape(-1, INNER_AREA) @ projection)

    return Index(np.concatenate(together(*(partial(projected, some) for some in batches(thumbnails, _BATCH)))))


def still_matches(thumbnails: Pixels, index: Index, rows: Ints, group: Ints, progress: Progress) -> tuple[Ints, Fits]:
    """Rows of a picture and the one from another group that may be of the same fixed camera, and how they fit."""
    partner, cosine = index.nearest(index.vectors[rows], group[rows], group)
    pairs = np.column_stack([rows, partner])[cosine >= _LIKELY_STILL]
    return pairs, _fits(lambda some: still_fits(*thumbnails[some.T]), pairs, progress)


def moved_matches(thumbnails: Pixels, group: Ints, progress: Progress) -> tuple[Ints, Fits]:
    """Rows of a picture and one from another group that may be its crop, mirrored or not, and how they fit."""
    index = Index(np.concatenate([_descriptors(some, _CROPS[:1])[:, 0] for some in batches(thumbnails, _BATCH)]))
    views = np.array(list(product(_CROPS, repeat=2)))

    def candidates(rows: Ints) -> Ints:
        """Rows of a picture, a partner and a view: the best of the nearest neighbours of each picture's views."""
        both_ways = (np.stack([some, some[..., ::-1]], 1) for some in batches(thumbnails[rows], _BATCH))
        queries = np.concatenate([_descriptors(some.reshape(-1, SIDE, SIDE), _CROPS) for some in both_ways])
        picture, view = np.divmod(np.arange(len(rows) * 2 * len(views)), 2 * len(views))
        partner, cosine = index.nearest(queries.reshape(len(view), -1), group[rows[picture]], group)
        order = np.argsort(-cosine, kind="stable")[: np.count_nonzero(cosine >= _LIKELY)]
        order = order[np.sort(np.unique(picture[order] * len(group) + partner[order], return_index=True)[1])]
        order = order[ranks_in_groups(picture[order], len(rows)) < _PARTNERS]
        return np.column_stack([rows[picture[order]], partner[order], view[order]])

    def fitted(some: Ints) -> Fits:
        moving, fixed = thumbnails[some[:, :2].T]
        mirrored, view = np.divmod(some[:, 2], len(views))
        return register(np.where(mirrored[:, None, None], moving[..., ::-1], moving), fixed, views[view])

    rows = batches(np.arange(len(thumbnails)), 2048)
    table = np.concatenate(list(in_threads(candidates, rows, "Looking for crops", progress)))
    return table[:, :2], _fits(fitted, table, progress)


def expected_fits(thumbnails: Pixels, pairs: Ints, progress: Progress) -> Fits:
    """How pairs fit that may well match, as two frames in a row do. The camera may have stood still or panned."""
    views = np.array(list(product(_CROPS_AND_PANS, repeat=2)))

    def fitted(some: Ints) -> Fits:
        moving, fixed = thumbnails[some.T]
        still = still_fits(moving, fixed)
        cosine = np.einsum("pvi,pi->pv", _descriptors(moving, _CROPS_AND_PANS), _descriptors(fixed, _CROPS[:1])[:, 0])
        tried = np.flatnonzero((cosine.max(1) >= _POSSIBLE) & ~still.same_scene)
        moved = register(moving[tried], fixed[tried], views[cosine.argmax(1)[tried]])
        better = np.flatnonzero(moved.agreement > still.agreement[tried])
        best = np.arange(len(some))
        best[tried[better]] = len(some) + better
        return Fits.join([still, moved])[best]

    return _fits(fitted, pairs, progress)


def _fits(fitted: Callable[[Ints], Fits], pairs: Ints, progress: Progress) -> Fits:
    none = Fits(np.empty(0), np.empty(0), np.empty(0))
    return Fits.join([none, *in_threads(fitted, batches(pairs, _BATCH), "Comparing details", progress)])


def _descriptors(thumbnails: Pixels, cuts: tuple[tuple[float, float], ...]) -> Array:
    """Unit vectors of shape (pictures, views, values): the low frequencies of each view, faded towards its edges."""
    inside = ((SHARES - 0.06) / 0.88).clip(0, 1)
    fade = np.sqrt(np.abs(np.sin(np.pi * inside)))
    waves = np.linalg.qr((np.cos(np.pi * np.arange(_FREQUENCIES)[:, None] * inside) * fade).T)[0].T * fade
    transform = (waves @ resampler(np.array(cuts))).reshape(-1, SIDE).astype(np.float32)
    spectra = transform @ _equalised(thumbnails) @ transform.T
    spectra = spectra.reshape(-1, len(cuts), _FREQUENCIES, len(cuts), _FREQUENCIES).swapaxes(2, 3)
    # All photos are strongest in the lowest frequencies, which therefore tell the least.
    weights = np.sqrt(np.hypot(*np.indices((_FREQUENCIES, _FREQUENCIES), np.float32)))
    return normalised((spectra * weights).reshape(len(thumbnails), len(cuts) ** 2, -1))


def _equalised(thumbnails: Pixels) -> Array:
    """Each pixel's rank in its picture, which gain, offset and gamma leave as it is."""
    bins = thumbnails + 256 * np.arange(len(thumbnails))[:, None, None]
    counts = np.bincount(bins.ravel(), minlength=256 * len(thumbnails)).reshape(-1, 256)
    return np.asarray((counts.cumsum(1) - counts / 2).astype(np.float32).ravel()[bins])
