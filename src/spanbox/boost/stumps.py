"""AdaBoost over pixel comparisons, as Baluja and Rowley describe it and BSIP runs it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from spanbox.boost.bin_file import ROUND
from spanbox.core.arrays import Array, Ints, Mask, Pixels
from spanbox.core.errors import Note, require
from spanbox.runtime.progress import Progress, silent

PIXEL_LIMIT = 64 * 64  # the search grows with the square of this
_PROCESS_BYTES = 450e6  # Python, NumPy and Numba themselves, with the compiler


def leading_split(labels: Ints, share: float, balanced: bool = False) -> Mask:
    """BSIP's split: the first samples train. It never shuffles, since neighbours are often mirror images."""
    if not balanced:
        return np.arange(len(labels)) < math.floor(len(labels) * share)
    each = min(math.floor(share * count) for count in np.bincount(labels, minlength=2))
    return np.array(np.where(labels == 1, np.cumsum(labels == 1), np.cumsum(labels == 0)) <= each)


@dataclass
class StumpTrainer:
    """Holds the rounds so far, so that an interrupted run can still save them."""

    search_share: float = 1.0
    seed: int = 0
    memory: float = 2.0  # GB for the whole process
    notes: tuple[Note, ...] = ()
    _done: list[tuple[object, ...]] = field(default_factory=list)

    @property
    def rounds(self) -> Array:
        return np.array(self._done, ROUND)

    def run(
        self,
        images: Pixels,
        labels: Ints,
        training: Mask,
        rounds: int,
        progress: Progress = silent,
        after_round: Callable[[int], None] = lambda done: None,
    ) -> None:
        """Boost on the `training` images. The others only give each round's test accuracy."""
        from spanbox.boost.stump_search import Search, outputs

        flat = images.reshape(len(images), -1)
        is_one = labels == 1
        width = images.shape[2]
        truth = is_one[training]
        require(2 <= flat.shape[1] <= PIXEL_LIMIT, f"stumps take images of 2 to {PIXEL_LIMIT:,} pixels")
        require(
            truth.any() and not truth.all(), "the training part must hold both classes; is the data sorted by class?"
        )
        require(0 < self.search_share <= 1, "the share of comparisons to search must be above 0 and at most 1")
        progress("Boosting", 0, rounds)
        search = Search(images[training], truth, self.memory * 1e9 - _PROCESS_BYTES - images.nbytes)
        random = np.random.default_rng(self.seed % 2**64)
        weights = np.where(truth, 0.5 / truth.sum(), 0.5 / (~truth).sum())
        votes, all_alpha = np.zeros(len(images)), 0.0
        for done in range(1, rounds + 1):
            weights /= weights.sum()
            if (stump := search.take_best(weights, self.search_share, random)) is None:
                self.notes += (Note(f"stopped after {done - 1} rounds: every comparison has been used"),)
                break
            output = outputs(flat[:, stump.a], flat[:, stump.b], stump.type, stump.parity)
            right = output[training] == truth
            error = min(max(float(weights[~right].sum()), 1e-10), 1 - 1e-10)
            alpha = math.log((1 - error) / error) + right.all() * abs(all_alpha)  # a perfect one outvotes the rest
            weights[right] *= error / (1 - error)
            votes += alpha * output
            all_alpha += alpha
            correct = (votes >= all_alpha / 2) == is_one
            accuracies = (correct[part].mean() if part.any() else math.nan for part in (training, ~training))
            self._done.append((divmod(stump.a, width), divmod(stump.b, width), alpha, *stump[2:], *accuracies))
            progress("Boosting", done, rounds)
            after_round(done)
            if right.all():
                self.notes += (Note(f"stopped after round {done}: one comparison gets every training image right"),)
                break
