"""The exact stump search beside a plain parallel Numba loop."""

from functools import partial

import numba
import numpy as np

from benchmarks.timing import SHARED, SPANBOX, WORK, peer, process, race

FACES = SHARED / "patches/20samples00.vec"


@numba.njit(parallel=True, fastmath=True, cache=True)
def _plain_round(rows, signed, sums):
    pixels, zero = len(rows), np.float32(0)
    for turn in numba.prange(pixels):
        a = turn // 2 if turn % 2 else pixels - 1 - turn // 2  # long and short rows alternate, to balance the threads
        for b in range(a):
            first, second = rows[a], rows[b]
            s0 = s1 = s2 = s3 = s4 = s5 = zero
            for at in range(len(signed)):
                difference, weight = np.int32(np.int32(first[at]) - np.int32(second[at])), signed[at]
                distance = np.int32(abs(difference))
                s0 += weight if difference > 0 else zero
                s1 += weight if difference < 0 else zero
                s2 += weight if distance <= 5 else zero
                s3 += weight if distance <= 10 else zero
                s4 += weight if distance <= 25 else zero
                s5 += weight if distance <= 50 else zero
            sums[a, b] = s0, s1, s2, s3, s4, s5


def plain(rounds, data=FACES):
    import spanbox

    images, labels = (part[: len(part) * 4 // 5] for part in spanbox.read_vec(data))
    rows, weights = np.ascontiguousarray(images.reshape(len(labels), -1).T), 0.5 / np.bincount(labels)[labels]
    sums, pairs = np.zeros((400, 400, 6), np.float32), np.tril_indices(400, -1)
    for _ in range(int(rounds)):
        weights /= weights.sum()
        _plain_round(rows, np.where(labels, weights, -weights).astype(np.float32), sums)
        pair, kind = divmod(np.abs(sums[pairs] - np.float32(weights[labels == 1].sum() - 0.5)).argmax(), 6)
        difference = rows[pairs[0][pair]].astype(int) - rows[pairs[1][pair]]
        right = [difference > 0, difference < 0, *(abs(difference) <= n for n in (5, 10, 25, 50))][kind] == labels
        weights[right] *= weights[~right].sum() / weights[right].sum()


def main():
    import spanbox

    def bsip(data, rounds, share=1):
        flags = "--percent_trainset", 0.8, "--percent_classifiers", share, "--num_classifiers", rounds
        return process(*SPANBOX, "bsip", "--train", 1, "--data_filename", data, *flags)

    bsip(FACES, 2, 0.5), peer("stumps", "plain", 1)  # compile both
    rivals = {
        "spanbox": partial(bsip, FACES, 1000),
        "a share of 0.8": partial(bsip, FACES, 1000, 0.8),
        "plain": partial(peer, "stumps", "plain", 1000),
    }
    race("1,000 rounds on 20samples00.vec, whole process", rivals, 1)
    train = *SPANBOX, "boost", "train", FACES, "-o", "faces.bin", "--rounds", 200, "--force", "--memory"
    rivals = {"all bits kept": partial(process, *train, 2), "none kept": partial(process, *train, 0.1)}
    race("200 rounds within and past --memory", rivals, 1)
    random = np.random.default_rng(0)
    spanbox.write_vec(
        WORK / "large.vec", random.integers(0, 256, (62_500, 24, 24), np.uint8), random.integers(0, 2, 62_500)
    )
    race("10 rounds on 50,000 samples of 24 x 24", {"spanbox": partial(bsip, "large.vec", 10)}, 1)
