"""Hold out a part of the samples that has every class, and no copy of a training sample."""

import numpy as np

from spanbox.boost.samples import Samples
from spanbox.core.arrays import Array, Ints, Mask, Pixels
from spanbox.core.errors import SpanboxError, StrPath
from spanbox.data.duplicates import links_by_key, named_groups
from spanbox.data.links import connected_groups
from spanbox.data.splits import stratify

_COPY_CORRELATION = 0.995  # above that for whole photos, since aligned crops of different things look alike


def groups_of(samples: Samples, groups: StrPath | None) -> Array | None:
    """The groups that `--groups` names, or that the file holds."""
    if groups is None:
        return samples.groups
    if not samples.names:
        raise SpanboxError("--groups goes by file names; an .npz file holds its groups as an array called `groups`")
    return np.array(named_groups(samples.names, groups))


def sample_groups(images: Pixels, groups: Array | None = None) -> Ints:
    """Copies, mirror images, near copies and members of one group share a number."""
    from spanbox.media.perceptual_hash import near_copies, shrunk

    either_way = [min(image.tobytes(), image[:, ::-1].tobytes()) for image in images]
    links = [links_by_key(either_way), *([] if groups is None else [links_by_key(groups.tolist())])]
    if min(images.shape[1:]) < 8:
        return connected_groups(len(images), *links)
    exact = connected_groups(len(images), *links)
    near = connected_groups(
        len(images), *links, near_copies(np.array(list(map(shrunk, images))), _COPY_CORRELATION, turns=False)
    )
    # Drawn or very plain pictures can chain into one group that holds a whole class; such similarity is no copying.
    chained = (np.bincount(near) > max(50, len(images) // 10))[near]
    return np.unique(np.where(chained, -1 - exact, near), return_inverse=True)[1]


def training_part(labels: Ints, group: Ints, share: float, seed: int) -> Mask:
    """About `share` of each class. A class that has two groups is on both sides."""
    if share >= 1:
        return np.ones(len(labels), bool)
    training = stratify(group, np.arange(len(labels)), labels, [share, 1 - share], seed) == 0
    sizes = np.bincount(group)
    for side in (False, True):
        for label in np.setdiff1d(labels, labels[training == side]):
            members = np.unique(group[labels == label])
            if side or len(members) > 1:
                training[group == members[sizes[members].argmin()]] = side
    return np.asarray(training)
