from dataclasses import replace

import naive
import numpy as np
import pytest
from inputs import FAR, A, dataset

from spanbox import Regions, evaluate
from spanbox.metrics.average_precision import average_precision
from spanbox.metrics.curve import pooled_curves
from spanbox.metrics.matcher import match
from spanbox.metrics.matches import at_ious
from spanbox.metrics.mistakes import BACKGROUND, DUPLICATE, LOOSE, WRONG_CLASS, break_down
from spanbox.metrics.protocols import PROTOCOLS


def test_mistakes_are_told_apart_and_priced():
    truth = dataset([(0, "a", *A), (1, "a", *A), (2, "a", *A), (3, "a", *A), (4, "b", *A)])
    found = dataset(
        [
            (0, "a", *A, 0.9),
            (0, "a", *A, 0.8),
            (1, "b", *A, 0.7),
            (2, "a", 0, 0, 10, 3, 0.6),
            (3, "b", *FAR, 0.5),
            (4, "b", *A, 0.4),
        ]
    )
    mistakes = evaluate(truth, found, mistakes=True, iou=0.5).mistakes
    assert [(m.false_alarms, m.misses) for m in mistakes.kinds] == [(1, 1), (1, 1), (1, 0), (1, 0), (0, 1)]
    # Before: AP(a) = 1/4 and AP(b) = 1/3. A mended wrong class is a's third detection, and frees b of one.
    assert [m.map_cost for m in mistakes.kinds] == pytest.approx([(1 / 6 + 1 / 6) / 2, 1 / 12, 0, 1 / 12, 1 / 24])
    assert mistakes.confusions == (("a", "b", 1),)


def throng(seed, name):
    """With ties, twins, truths that do not count, and caps that bite."""
    random = np.random.default_rng(seed)

    def rows(count):
        low = random.integers(0, 6, (count, 2)) * 4
        corners = np.hstack([low, low + random.choice([6, 8, 12], (count, 2))]).tolist()
        return [(random.integers(12), random.choice([*"abc"]), *box) for box in corners]

    truth = dataset(rows(60), items=12, crowd=random.random(60) < 0.1)
    found = dataset([(*row, round(random.random(), 1)) for row in rows(300)], items=12)
    protocol = PROTOCOLS[name]
    protocol = replace(protocol, cap=protocol.cap and 10, item_cap=protocol.item_cap and 26)
    return match(truth, found, protocol, [0.3, 0.5, 0.7], sizes=True)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["deteval", "voc07", "coco", "lvis", "activitynet", "thumos"])
def test_each_cost_is_that_of_mending_the_detections_and_scoring_them_afresh(seed, name):
    matching = throng(seed, name)
    truth, found, protocol = matching.truth, matching.detections, matching.protocol
    truths, regions, wanted = truth.regions, found.regions, matching.truth_counts[0]
    unfound, curve = wanted & (matching.taken[0] & 2 == 0), pooled_curves(matching)[1]

    def best(row, of_any_class):
        rivals = wanted & (truths.item == regions.item[row]) & (of_any_class | (truths.label == regions.label[row]))
        ious = np.zeros(len(truths))
        ious[rivals] = [naive.iou(regions.corners[row], box) for box in truths.corners[rivals]]
        return ious.argmax(), ious.max() > 0.5 if protocol.strict else ious.max() >= 0.5, ious.max() >= 0.1

    alarms = []
    for row in curve.row[~curve.true_positive]:
        (own, own_reaches, near), (other, other_reaches, _) = best(row, False), best(row, True)
        kind = DUPLICATE if own_reaches else WRONG_CLASS if other_reaches else LOOSE if near else BACKGROUND
        alarms.append((row, kind, {WRONG_CLASS: other, LOOSE: own}.get(kind)))

    def map_of(truth, found):
        ap = average_precision(match(truth, found, protocol, [0.5]))[0][0]
        return np.nan_to_num(ap[matching.objects_per_class() > 0], nan=1).mean()

    after = []
    for kind in (WRONG_CLASS, LOOSE, DUPLICATE, BACKGROUND):
        source, free = dict(enumerate(range(len(regions)))), unfound.copy()
        for row, _, aim in (alarm for alarm in alarms if alarm[1] == kind):
            if aim is not None and free[aim]:
                source[row], free[aim] = len(regions) + aim, False
            else:
                del source[row]
        mended = replace(Regions.join([regions, truths])[list(source.values())], score=regions.score[list(source)])
        after.append(map_of(truth, replace(found, regions=mended)))
    aimed_at = np.isin(np.arange(len(truths)), [aim for _, _, aim in alarms if aim is not None])
    after.append(map_of(truth.keep_regions(~unfound | aimed_at), found))

    mistakes = break_down(matching)
    assert mistakes.false_positive_kinds.tolist() == [kind for _, kind, _ in alarms]
    assert [kind.map_cost for kind in mistakes.summary.kinds] == (np.array(after) - map_of(truth, found)).clip(
        0
    ).tolist()


def test_a_matching_cut_down_to_some_ious_is_the_matching_at_those():
    matching = throng(0, "coco")
    picked = at_ious(matching, [0, 2])
    fresh = match(matching.truth, matching.detections, matching.protocol, [0.3, 0.7], sizes=True)
    assert picked.ious == fresh.ious
    for name in ("taken", "true_positive", "matched", "granted"):
        assert np.array_equal(getattr(picked, name), getattr(fresh, name))
