"""Find the pictures that show the same thing as another: crops, lighter or darker copies, and frames of one video.

A coarse descriptor proposes a few partners for each picture, and registration decides.
"""

from functools import partial
from itertools import product

import numpy as np

from spanbox.core.arrays import Array, Floats, Ints, Pixels, batches, grouped, pieces, ranks_in_groups
from spanbox.media.registration import SHARES, SIDE, agreement, resampler
from spanbox.runtime.progress import Progress, silent
from spanbox.runtime.workers import in_threads

# The shares that a view cuts from the start and the end of an axis. The first view is the whole picture.
_CROPS = ((0, 0), (0.08, 0), (0, 0.08), (0.08, 0.08))
_CROPS_AND_PANS = (*_CROPS, (0.1, -0.1), (-0.1, 0.1))
_FREQUENCIES = 7  # of the descriptor, on each axis
_PARTNERS = 4
_CELL, _PROBES = 200, 5  # pictures for each cell of the index, and cells that list each picture
_LIKELY, _POSSIBLE = 0.76, 0.45  # the cosines that are worth registering: of any pair, and of an expected one
_BATCH = 128  # thumbnails, so that their floats stay in the cache


def best_matches(thumbnails: Pixels, progress: Progress = silent) -> tuple[Ints, Floats]:
    """Rows of a picture and a likely partner, which may be mirrored, and their `agreement`."""
    pairs, mirrored, cuts = _candidates(thumbnails, progress)

    def register(rows: Ints) -> Floats:
        moving, fixed = thumbnails[pairs[rows].T]
        return agreement(np.where(mirrored[rows, None, None], moving[..., ::-1], moving), fixed, cuts[rows])

    scores = in_threads(register, batches(np.arange(len(pairs)), _BATCH), "Comparing details", progress)
    return pairs, np.concatenate([np.empty(0), *scores])


def pair_agreement(thumbnails: Pixels, pairs: Ints, progress: Progress = silent) -> Floats:
    """The `agreement` of pairs that are expected to match, as two frames in a row are. The camera may have panned."""
    views = np.array(list(product(_CROPS_AND_PANS, repeat=2)))

    def register(some: Ints) -> Floats:
        moving, fixed = thumbnails[some.T]
        cosine = (_descriptors(moving, _CROPS_AND_PANS) * _descriptors(fixed, _CROPS[:1])).sum(2)
        scores, near = np.zeros(len(some)), cosine.max(1) >= _POSSIBLE
        scores[near] = agreement(moving[near], fixed[near], views[cosine.argmax(1)[near]])
        return scores

    return np.concatenate([np.empty(0), *in_threads(register, batches(pairs, _BATCH), "Comparing frames", progress)])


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
    values = (spectra * weights).reshape(len(thumbnails), len(cuts) ** 2, -1)
    return np.asarray(values / np.maximum(np.sqrt(np.einsum("pvi,pvi->pv", values, values)), 1)[..., None])


def _equalised(thumbnails: Pixels) -> Array:
    """Each pixel's rank in its picture, which gain, offset and gamma leave as it is."""
    bins = thumbnails + 256 * np.arange(len(thumbnails))[:, None, None]
    counts = np.bincount(bins.ravel(), minlength=256 * len(thumbnails)).reshape(-1, 256)
    return np.asarray((counts.cumsum(1) - counts / 2).astype(np.float32).ravel()[bins])


def _candidates(thumbnails: Pixels, progress: Progress) -> tuple[Ints, Array, Floats]:
    """Each picture's likeliest partners, with whether to mirror it and how to crop it for each."""
    whole = np.concatenate([_descriptors(some, _CROPS[:1])[:, 0] for some in batches(thumbnails, _BATCH)])
    search = partial(_search, thumbnails, whole, *_index(whole))
    found = in_threads(search, batches(np.arange(len(whole)), 2048), "Looking for copies", progress)
    picture, partner, view = np.concatenate(list(found)).T
    mirrored, crop = np.divmod(view, len(_CROPS) ** 2)
    return np.column_stack([picture, partner]), mirrored > 0, np.array(list(product(_CROPS, repeat=2)))[crop]


def _index(whole: Array) -> tuple[Array, list[Ints]]:
    """An inverted file: the centres of cells, and the pictures near each. A search looks into one cell of one size."""
    if len(whole) <= 2 * _CELL * _PROBES:
        return whole[:1], [np.arange(len(whole))]
    centres, sample = whole[::_CELL].copy(), whole[::5]
    for _ in range(3):  # k-means
        np.add.at(centres, (sample @ centres.T).argmax(1), sample)
        centres /= np.maximum(np.linalg.norm(centres, axis=1, keepdims=True), 1e-6)
    nearest = [np.argpartition(-some @ centres.T, _PROBES)[:, :_PROBES].copy() for some in batches(whole, 2048)]
    order, starts = grouped(np.concatenate(nearest).ravel(), len(centres))
    # Only a crowd of all but equal pictures overfills a cell, and a part of it stands for the rest.
    return centres, [cell[:: len(cell) // (8 * _CELL * _PROBES) + 1] for cell in pieces(order // _PROBES, starts)]


def _search(thumbnails: Pixels, whole: Array, centres: Array, cells: list[Ints], rows: Ints) -> Ints:
    """Rows of a picture, a partner and a view, from the nearest neighbour of each view of the pictures in `rows`."""
    parts = [_descriptors(some, _CROPS) for some in batches(thumbnails[rows], _BATCH)]
    mirror = np.concatenate([_descriptors(some[..., ::-1], _CROPS) for some in batches(thumbnails[rows], _BATCH)])
    queries = np.hstack([np.concatenate(parts), mirror]).reshape(-1, whole.shape[1])
    picture, view = np.divmod(np.arange(len(queries)), len(queries) // len(rows))
    partner, cosine = np.zeros(len(queries), np.int64), np.zeros(len(queries))
    cell_of = np.concatenate([(some @ centres.T).argmax(1) for some in batches(queries, 2048)])
    for cell, asking in zip(cells, pieces(*grouped(cell_of, len(cells))), strict=True):
        members = whole[cell].T
        for some in batches(asking, 256) if len(cell) else ():
            cosines, each = queries[some] @ members, np.arange(len(some))
            itself = np.searchsorted(cell, rows[picture[some]]).clip(max=len(cell) - 1)
            cosines[each, itself] *= cell[itself] != rows[picture[some]]
            best = cosines.argmax(1)
            partner[some], cosine[some] = cell[best], cosines[each, best]
    order = np.argsort(-cosine, kind="stable")[: np.count_nonzero(cosine >= _LIKELY)]
    order = order[np.sort(np.unique(picture[order] * len(whole) + partner[order], return_index=True)[1])]
    order = order[ranks_in_groups(picture[order], len(rows)) < _PARTNERS]
    return np.column_stack([rows[picture[order]], partner[order], view[order]])
