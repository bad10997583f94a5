"""Boosted trees, with default settings, beside an RBF SVM and LightGBM."""

import time
import warnings
from functools import partial

import lightgbm
import numpy as np
from sklearn.svm import SVC

import spanbox
from benchmarks.timing import SHARED, SPANBOX, WORK, process, race

warnings.filterwarnings("ignore", "X does not have valid feature names")


def flat(images):
    return images.reshape(len(images), -1).astype(np.float32)


def main():
    process(
        *SPANBOX,
        "boost",
        "train",
        SHARED / "patches/16samples00.vec",
        "-o",
        "trees.safetensors",
        "--force",
        "--rounds",
        2,
    )  # compile
    for name in ("20samples00.vec", "16samples00.vec", "cbcl_train_19x19.npz", "mnist5k_28x28.npz"):
        path, faces = SHARED / "patches" / name, name.endswith(".vec")
        samples = spanbox.boost.load_samples(path)
        start = time.perf_counter()
        process(*SPANBOX, "boost", "train", path, "-o", "trees.safetensors", "--force", *["--mirror"] * faces)
        seconds, ours = time.perf_counter() - start, spanbox.boost.load_model(WORK / "trees.safetensors")
        training = np.isin(spanbox.boost.model.image_hashes(samples.images), ours.trained_on)
        if faces:
            training = np.arange(len(training)) < int(0.8 * len(training))
        images, labels, test, answers = (
            samples.images[training],
            samples.labels[training],
            samples.images[~training],
            samples.labels[~training],
        )
        rivals = {
            "LightGBM": lightgbm.LGBMClassifier(n_estimators=500 if faces else 200, verbose=-1).fit(
                flat(images), labels
            )
        }
        if faces:
            rivals["SVM"] = SVC(C=10).fit(flat(images), labels)
        accuracy = {"spanbox": np.mean(ours.predict(test) == answers)} | {
            n: m.score(flat(test), answers) for n, m in rivals.items()
        }
        if faces:
            mirrored = SVC(C=10).fit(flat(np.concatenate([images, images[:, :, ::-1]])), np.tile(labels, 2))
            accuracy["SVM with mirrors"] = mirrored.score(flat(test), answers)
        print(
            f"{name}: trained in {seconds:.1f} s;", *(f"{n} {value:.4f};" for n, value in accuracy.items()), flush=True
        )
        for batch in (samples.images, test[:1]) if name == "20samples00.vec" else ():
            timed = {"spanbox": partial(ours.predict, batch)} | {
                n: partial(m.predict, flat(batch)) for n, m in rivals.items()
            }
            race(f"predict {len(batch):,} images", timed, 3 if len(batch) > 1 else 200)
