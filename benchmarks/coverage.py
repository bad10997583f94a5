"""How often the safe thresholds hold on data that they have not seen."""

from typing import NamedTuple

import numpy as np

import spanbox
from benchmarks.timing import SHARED
from spanbox.metrics.curve import Curve, pooled_curves
from spanbox.metrics.evaluation import match_by_options
from spanbox.metrics.operating_points import Cutter
from spanbox.metrics.options import ScoreOptions


class Coverage(NamedTuple):
    given: float  # the share of trials that gave a threshold
    held: float  # of those, the share that met the target on the rest
    tuned_held: float  # the same for the table's own threshold
    recall_cost: float  # on the sample, against the table's threshold
    recall: float  # on the sample, with 0 for a trial that gave no threshold


def simulate(curve, objects, images, target, trials, measure="precision"):
    """`objects` counts each item's truths."""
    random, cutter, outcomes = np.random.default_rng(1), Cutter(len(objects), 0.95), []
    hits = np.cumsum(curve.true_positive)
    for _ in range(trials):
        sampled = random.permutation(len(objects)) < images
        own, count = curve[np.flatnonzero(sampled[curve.item])], objects[sampled].sum()
        if measure == "precision":
            (point,) = cutter.for_precision(own.until_last_true_positive(), count, [target])
        else:
            (point,) = cutter.for_recall(own, np.repeat(np.arange(len(objects)), objects * sampled), [target])
        if point.safe_threshold is None:
            continue
        held = []
        for threshold in (point.safe_threshold, point.threshold):
            last, own_last = curve.last_kept(threshold), own.last_kept(threshold)
            rest = last - own_last if measure == "precision" else objects.sum() - count
            held.append(hits[last] - own.true_positive[: own_last + 1].sum() >= target * rest)
        outcomes.append((*held, point.recall - point.safe_recall, point.safe_recall))
    *means, recall = np.mean(outcomes or [[np.nan] * 3 + [0]], 0).tolist()
    return Coverage(len(outcomes) / trials, *means, recall * len(outcomes) / trials)


def voc_coverage(shared, detector, images, target, trials, measure="precision"):
    truth = spanbox.load(shared / "voc2007/truth.tsv.gz")
    found = spanbox.load_detections(shared / f"voc2007/{detector}.pred.tsv.gz", truth)
    (curve,) = pooled_curves(match_by_options(truth, found, ScoreOptions(iou=0.5)))
    objects = truth.regions_per_item(~truth.regions.ignored)
    return simulate(curve.until_last_true_positive(), objects, images, target, trials, measure)


def curve_of(objects, false_positives, hit_scores, false_scores):
    """Every object is found. The counts are for each image, and the scores in the images' order."""
    item = np.concatenate([np.arange(len(objects)).repeat(counts) for counts in (objects, false_positives)])
    score = np.concatenate([hit_scores, false_scores])
    order = np.argsort(-score)
    return Curve(order, item[order], score[order], order < objects.sum())


def bursty_coverage(burst, images, target, trials, population=10_000):
    """A few images hold all false alarms, about `burst` each and of much the same score."""
    random = np.random.default_rng(0)
    objects = random.poisson(2.5, population)
    false_positives = random.poisson(burst, population) * (random.random(population) < 1.5 / burst)
    hits, total = objects.sum(), objects.sum() + false_positives.sum()
    hit_scores = random.normal(2, 1.2, total)[:hits]
    false_scores = random.normal(0, 1, population).repeat(false_positives) + random.normal(0, 0.2, total)[hits:]
    return simulate(curve_of(objects, false_positives, hit_scores, false_scores), objects, images, target, trials)


def tens_coverage(lead, alike, target, trials, population=20_000):
    """1,000 images of two objects, and ten false alarms in one of twenty, with scores that are `alike` or not.

    Hits score `lead` standard deviations higher.
    """
    random = np.random.default_rng(0)
    objects, false_positives = np.full(population, 2), 10 * (random.random(population) < 0.05)
    hit_scores, false_scores = random.normal(lead, 1, objects.sum()), random.normal(0, 1, false_positives.sum())
    if alike:
        false_scores = false_scores[::10].repeat(10) + 0.1 * random.normal(0, 1, len(false_scores))
    return simulate(curve_of(objects, false_positives, hit_scores, false_scores), objects, 1000, target, trials)


def missed_together_coverage(per_image, images, target, trials, population=10_000):
    """The objects of an image have much the same score, so a threshold misses them together."""
    random = np.random.default_rng(0)
    objects = random.poisson(per_image, population)
    scores = random.normal(0, 1, population).repeat(objects) + random.normal(0, 0.2, objects.sum())
    return simulate(curve_of(objects, 0 * objects, scores, []), objects, images, target, trials, "recall")


def main():
    def report(case, result):
        print(case, *(f"{name} {value:.3f}" for name, value in result._asdict().items()), sep="; ", flush=True)

    for target in (0.8, 0.9, 0.95):
        for detector in ("yolov2", "yolov3"):
            report(f"{detector}, precision {target}", voc_coverage(SHARED, detector, 1000, target, 1000))
        for burst in (5, 20):
            report(f"bursts of {burst}, precision {target}", bursty_coverage(burst, 1000, target, 1000))
    for lead, alike in ((1.05, False), (1.4, True), (0, True)):
        report(f"bursts of 10, lead {lead}, alike {alike}, precision 0.9", tens_coverage(lead, alike, 0.9, 1000))
    report("bursts of 10, lead 0, alike True, precision 0.83", tens_coverage(0, True, 0.83, 1000))
    for target in (0.5, 0.7):
        report(f"yolov2, recall {target}", voc_coverage(SHARED, "yolov2", 1000, target, 1000, "recall"))
    for per_image, images in ((2, 1000), (10, 100), (10, 1000)):
        report(f"{images} images of {per_image}, recall 0.9", missed_together_coverage(per_image, images, 0.9, 1000))
