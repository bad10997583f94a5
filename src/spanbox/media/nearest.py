"""Approximate nearest neighbours by cosine, in a time for each query that hardly grows with the vectors."""

import numpy as np

from spanbox.core.arrays import Array, Ints, batches, grouped, pieces

_CELL, _PROBES = 120, 5  # vectors for each cell, and cells that list each vector
_BATCH = 2048


class Index:
    """An inverted file of unit vectors: each is listed in the few nearest cells, and a query looks into one."""

    def __init__(self, vectors: Array) -> None:
        self.vectors = vectors
        self.centres, self.cells = _cells(vectors)

    def nearest(self, queries: Array, own: Ints, group: Ints) -> tuple[Ints, Array]:
        """Each query's nearest vector whose `group` is not the query's `own`, and their cosine."""
        partner, cosine = np.zeros(len(queries), np.int64), np.zeros(len(queries))
        cell_of = np.concatenate([(some @ self.centres.T).argmax(1) for some in batches(queries, _BATCH)])
        for cell, asking in zip(self.cells, pieces(*grouped(cell_of, len(self.cells))), strict=True):
            members, theirs = self.vectors[cell].T, group[cell].astype(np.int32)
            for some in batches(asking, 256) if len(cell) else ():
                cosines = queries[some] @ members
                cosines[own[some, None].astype(np.int32) == theirs] = 0
                best = cosines.argmax(1)
                partner[some], cosine[some] = cell[best], cosines[np.arange(len(some)), best]
        return partner, cosine


def normalised(vectors: Array) -> Array:
    """Of length 1, or 0."""
    return np.asarray(vectors / np.sqrt(np.einsum("...i,...i", vectors, vectors) + 1e-6)[..., None])


def _cells(vectors: Array) -> tuple[Array, list[Ints]]:
    """The centres of the cells, and the vectors near each."""
    if len(vectors) <= 2 * _CELL * _PROBES:
        return vectors[:1], [np.arange(len(vectors))]
    centres, sample = vectors[::_CELL].copy(), vectors[::5]
    for _ in range(3):  # k-means
        np.add.at(centres, (sample @ centres.T).argmax(1), sample)
        centres = normalised(centres)
    nearest = [np.argpartition(-some @ centres.T, _PROBES)[:, :_PROBES].copy() for some in batches(vectors, _BATCH)]
    order, starts = grouped(np.concatenate(nearest).ravel(), len(centres))
    # Only a crowd of all but equal vectors overfills a cell, and a part of it stands for the rest.
    return centres, [cell[:: len(cell) // (8 * _CELL * _PROBES) + 1] for cell in pieces(order // _PROBES, starts)]
