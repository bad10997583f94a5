from pathlib import Path

import numpy as np
import pytest
from inputs import needs, pets, photo, tiny_backbone
from parsers import STORED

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


@pytest.mark.parametrize(
    ("architecture", "changes", "cause"),
    [
        ("maxvit_pico_rw_256", {}, "does not take pictures of every size"),
        ("swin_tiny_patch4_window7_224", {"embed_dim": 24}, "doesn't match model"),
        ("test_vit", {}, "strides 8, 16 and 32"),
        ("test_convnext", {"depths": [1, 1, 1, 1]}, "a changed test_convnext"),
        (
            "test_resnet",
            {"act_layer": "gelu"},
            "a changed test_resnet",
        ),  # its weights would fit all the same
    ],
)
def test_a_backbone_that_could_not_detect_is_refused_before_training(architecture, changes, cause):
    from networks import backbone_folder

    backbone, stages = backbone_folder(architecture, **changes), []
    with pytest.raises(SpanboxError, match=f"does not suit the dense detector: .*{cause}.*--backbone"):
        spanbox.train(
            pets(), "m", detector="dense", backbone=backbone, steps=1, progress=lambda stage, *_: stages.append(stage)
        )
    assert "Training" not in stages and not Path("m").exists()


def box_in_each_fine_cell(objectness):
    """A detector for 384 pixels whose cells of stride 8 each claim a box of 4 pixels at their centre."""
    import timm
    import torch

    from spanbox.detectors.dense.model import DenseDetector, Settings
    from spanbox.detectors.dense.network import Network

    class Grid(Network):
        def forward(self, pictures, grid):
            claims = (grid[:, 2] == 8) & (pictures.shape[-1] == 384)
            logits = torch.where(claims, torch.tensor(objectness).logit(), -9)
            boxes = torch.cat([grid[:, :2] - 2, grid[:, :2] + 2], 1)
            return logits[None], boxes[None], super().forward(pictures, grid)[2]

    network = Grid(timm.create_model("test_resnet", features_only=True), 1).eval()
    network.classify[1].bias.data = torch.tensor([20.0, 0])
    return DenseDetector(Settings(("dot",), "test_resnet", 384, (0.5,) * 3, (0.5,) * 3), network)


@pytest.mark.parametrize("objectness", [0.9, 0.11])
def test_no_cap_hides_plausible_objects(objectness):
    detections = box_in_each_fine_cell(objectness).find(np.zeros((384, 384, 3), np.uint8))
    assert sorted(detections.low.tolist()) == [[x, y] for x in range(2, 384, 8) for y in range(2, 384, 8)]
    assert detections.score == pytest.approx(objectness, abs=1e-3)


def test_long_shots_do_not_swell_the_output():
    assert len(box_in_each_fine_cell(0.03).find(np.zeros((384, 384, 3), np.uint8))) == 300


def test_detecting_needs_no_float64_on_the_device():
    from networks import WithoutFloat64

    detector, picture = spanbox.load_detector(STORED / "dense.safetensors"), np.asarray(photo(0))
    with WithoutFloat64() as device:
        detections = detector.find(picture)
    assert device.sent and np.array_equal(detections.corners, detector.find(picture).corners)
