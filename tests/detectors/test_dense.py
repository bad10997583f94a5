from pathlib import Path

import numpy as np
import pytest
from inputs import needs, pets, tiny_backbone

import spanbox
from spanbox import SpanboxError
from spanbox.study.demo_data import draw_signs

pytestmark = needs("timm")


def test_the_dense_detector_learns():
    signs = draw_signs(Path("drawn"), 120)
    test = np.arange(120) < 30
    spanbox.train(
        signs.keep_items(~test), "m", detector="dense", backbone=tiny_backbone("b"), image_size=128, steps=500
    )
    assert spanbox.evaluate(signs.keep_items(test), spanbox.detect("m", signs.keep_items(test)), iou=0.5).map > 0.5


def test_interrupted_training_resumes_to_the_same_weights():
    source, options = (
        pets(),
        {"detector": "dense", "backbone": tiny_backbone("b"), "image_size": 64, "steps": 8, "device": "cpu"},
    )
    seen = []

    def press(stage, done, total):
        if stage == "Training":
            seen.append(done)
            if len(seen) == 4:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt, match="after 3 steps"):
        spanbox.train(source, "m", progress=press, **options)
    assert not Path("m").exists()
    spanbox.train(source, "m", progress=press, **options), spanbox.train(source, "whole", **options)
    assert seen[4] == 3 / 8 and not Path("m.partial").exists()
    assert Path("m").read_bytes() == Path("whole").read_bytes()


def test_unknown_backbones_and_devices_are_explained():
    with pytest.raises(SpanboxError, match="backbone 'nonesuch' cannot be loaded"):
        spanbox.train(pets(), "m", detector="dense", backbone="nonesuch")
    with pytest.raises(SpanboxError, match="device 'abacus' cannot be used"):
        spanbox.train("pets", "m", detector="dense", device="abacus")
