from dataclasses import replace

import numpy as np
import pytest

import spanbox
from spanbox.metrics.comparison import resampled
from spanbox.metrics.evaluation import match_by_options
from spanbox.metrics.options import ScoreOptions


@pytest.mark.parametrize("protocol", ["deteval", "voc", "coco"])
def test_a_weighted_resample_scores_as_the_repeated_images_do(shared, protocol):
    truth = spanbox.load(shared / "coco100/gt.json")
    found = spanbox.load_detections(shared / "coco100/simulated.dt.json", truth)
    found = replace(found, regions=replace(found.regions, score=np.random.default_rng(0).random(len(found.regions))))
    values = resampled([match_by_options(truth, found, ScoreOptions(protocol=protocol))], [0.8], 1, seed=5)[1, 0]
    drawn = np.random.default_rng([5, 1]).integers(100, size=100)
    items = spanbox.Items.of(range(100), 2)
    rows = spanbox.evaluate(
        *(replace(d.take_items(drawn), items=items) for d in (truth, found)), protocol=protocol, precision=0.8
    ).rows
    assert values[:, 0] == pytest.approx([row.map for row in rows], abs=1e-12)
    assert values[0, 1] == pytest.approx(rows[0].points[0].recall, abs=1e-12)


def test_compare_tells_a_real_difference_from_none(shared, command):
    voc = shared / "voc2007"
    files = voc / "truth.tsv.gz", voc / "yolov2.pred.tsv.gz", voc / "yolov3.pred.tsv.gz", voc / "yolov2.dt.json.gz"
    worse, same = command("compare", *files, "--resamples", 200, "--json").json["comparisons"]
    assert (worse["outcome"], same["outcome"]) == ("worse", "unclear")
    mean = worse["differences"][0]
    assert mean["low"] < mean["difference"] < mean["high"] < 0
    assert mean["difference"] == pytest.approx(0.7273 - 0.7769, abs=2e-4)
