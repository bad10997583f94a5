"""The two PyTorch detectors."""

from pathlib import Path

import numpy as np
import pytest
from making import needs, pets, tiny_backbone

import spanbox
from spanbox import SpanboxError
from spanbox.study.drawing import draw_signs

pytestmark = needs("timm")


def test_pooling_equals_plain_means_and_scales_a_cut_stage():
    import torch

    from spanbox.detectors.ssn.network import pooled, running_sums

    features = torch.rand(1, 20, 3, generator=torch.Generator().manual_seed(0))
    (stages,) = pooled(running_sums(features), torch.tensor([20]), torch.tensor([0]), torch.tensor([[2.0, 10]]))
    plain = [
        features[0, a:b].mean(0) * share
        for a, b, share in ((0, 2, 0.5), (2, 10, 1), (2, 6, 1), (6, 10, 1), (10, 14, 1))
    ]
    assert torch.allclose(stages, torch.stack(plain), atol=1e-5)


def test_activities_are_learnt_from_real_sensor_features(shared, command):
    truth, features = shared / "sequences/hapt_truth.json", ("--features", shared / "sequences/hapt_features.npz")
    command("train", truth, "-o", "m", "--detector", "ssn", "--steps", 150, *features)
    maps = []
    for more in ((), ("--no-completeness",)):
        command("detect", "m", truth, "-o", "p.json", "--subset", "test", "--force", *features, *more)
        maps.append(command("eval", truth, "p.json", "--iou", "0.3,0.5,0.7", "--json").json["map"])
    assert maps[0] > 0.75 > maps[1]
    np.savez("few.npz", exp01_user01=np.zeros((2059, 5)))
    assert (
        "features are missing for 42 videos: exp02"
        in command("train", truth, "-o", "n", "--detector", "ssn", "--features", "few.npz", status=2).err
    )
    assert (
        "video exp01_user01: its features have 5 channels"
        in command("detect", "m", "few.npz", "-o", "q.csv", status=2).err
    )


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
