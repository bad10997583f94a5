"""Links are rows of two items, and a group is all that a chain of links joins."""

import numpy as np

from spanbox.core.arrays import Ints


def connected_groups(count: int, *links: Ints) -> Ints:
    """A number for each item, shared by all that a chain of links joins."""
    first, second = np.concatenate(links).T
    if not len(first):  # as is usual, and SciPy is slow to import
        return np.arange(count)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(first)), (first, second)), (count, count))
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)


def group_sizes(group: Ints) -> Ints:
    """The size of each item's group."""
    return np.bincount(group)[group]


def between_groups(links: Ints, group: Ints) -> Ints:
    """The links that join two groups, each once."""
    return np.unique(np.sort(links[group[links[:, 0]] != group[links[:, 1]]], 1), axis=0)
