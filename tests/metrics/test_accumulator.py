import numpy as np
import pytest

import spanbox
from spanbox import evaluate


def test_the_accumulator_gives_the_result_of_evaluate(shared):
    truth = spanbox.load(shared / "coco100/gt.json")
    found = spanbox.load_detections(shared / "coco100/simulated.dt.json", truth)
    accumulator = spanbox.Accumulator(truth.classes, protocol="coco", confidence=0.9)
    for batch in np.array_split(np.arange(len(truth.items)), 7):
        t, d = ([data.regions[data.regions.item == item] for item in batch] for data in (truth, found))
        ids = truth.items.id[batch]
        accumulator.update(
            [
                {"boxes": r.corners, "labels": r.label, "iscrowd": r.crowd, "area": r.area, "image_id": i}
                for r, i in zip(t, ids, strict=True)
            ],
            [{"boxes": r.corners.tolist(), "labels": r.label.tolist(), "scores": r.score} for r in d],
        )
    expected = evaluate(truth, found, protocol="coco", confidence=0.9)
    assert accumulator.result().coco == pytest.approx(expected.coco, abs=1e-9)
    assert accumulator.result().rows[0].points == expected.rows[0].points
