"""How often the safe threshold holds on data that it has not seen."""

from typing import NamedTuple

import numpy as np

import spanbox
from benchmarks.timing import SHARED
from spanbox.metrics.curve import Curve, pooled_curves
from spanbox.metrics.evaluation import match_by_options
from spanbox.metrics.options import ScoreOptions
from spanbox.metrics.safe_threshold import safe_points


class Coverage(NamedTuple):
    given: float  # the share of trials that gave a threshold
    held: float  # of those, the share that met the target on the rest
    tuned_held: float  # the same for the table's own threshold
    recall_cost: float  # on the sample, against the table's threshold


def simulate(curve, objects, images, target, trials):
    """`objects` counts each item's truths."""
    random, outcomes = np.random.default_rng(1), []
    for _ in range(trials):
        sampled = random.permutation(len(objects)) < images
        own, rest = curve[sampled[curve.item]].until_last_true_positive(), curve[~sampled[curve.item]]
        tuned = own.best_points(np.array([target]), np.ones(len(objects), int))[0][0]
        (safe,) = safe_points(own[: tuned + 1], len(objects), [target], 0.95) if tuned >= 0 else [-1]
        if safe >= 0:
            held = [rest.true_positive[rest.score >= own.score[last]].mean() >= target for last in (safe, tuned)]
            outcomes.append((*held, own.true_positive[safe + 1 : tuned + 1].sum() / objects[sampled].sum()))
    return Coverage(len(outcomes) / trials, *np.mean(outcomes or [[np.nan] * 3], 0).tolist())


def voc_coverage(shared, detector, images, target, trials):
    truth = spanbox.load(shared / "voc2007/truth.tsv.gz")
    found = spanbox.load_detections(shared / f"voc2007/{detector}.pred.tsv.gz", truth)
    (curve,) = pooled_curves(match_by_options(truth, found, ScoreOptions(iou=0.5)), down_to=0.5)
    return simulate(curve, truth.regions_per_item(~truth.regions.ignored), images, target, trials)


def bursty_coverage(burst, images, target, trials, population=10_000):
    """A few images hold all false alarms, about `burst` each and of much the same score."""
    random = np.random.default_rng(0)
    objects = random.poisson(2.5, population)
    false_positives = random.poisson(burst, population) * (random.random(population) < 1.5 / burst)
    item = np.concatenate([np.arange(population).repeat(counts) for counts in (objects, false_positives)])
    true_positive = np.arange(len(item)) < objects.sum()
    score = np.where(
        true_positive,
        random.normal(2, 1.2, len(item)),
        random.normal(0, 1, population)[item] + random.normal(0, 0.2, len(item)),
    )
    order = np.argsort(-score)
    return simulate(Curve(order, item[order], score[order], true_positive[order]), objects, images, target, trials)


def main():
    def report(case, result):
        print(case, *(f"{name} {value:.3f}" for name, value in result._asdict().items()), sep="; ", flush=True)

    for images in (500, 1000):
        for target in (0.8, 0.9, 0.95):
            for detector in ("yolov2", "yolov3"):
                report(f"{detector}, {images} images, {target}", voc_coverage(SHARED, detector, images, target, 1000))
            for burst in (5, 20):
                report(f"bursts of {burst}, {images} images, {target}", bursty_coverage(burst, images, target, 1000))
