"""What only a real GPU can show. These tests skip without one, in CI too."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from inputs import needs, pets, tiny_backbone, video, write

import spanbox
from spanbox import SpanboxError
from spanbox.core.iou import best_iou
from spanbox.study.demo_data import draw_signs


@pytest.fixture(scope="module", autouse=True)
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    return torch


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("signs")
    signs, test = draw_signs(folder / "drawn", 150), np.arange(150) < 36
    options = {"backbone": tiny_backbone(folder / "b"), "image_size": 128, "steps": 500}
    spanbox.train(signs.keep_items(~test), folder / "m", detector="dense", **options)
    return SimpleNamespace(model=folder / "m", test=signs.keep_items(test))


def assert_alike(expected, found, least):
    """Each detection that scores over `least` has a twin."""
    sure = expected[expected.score > least]
    assert len(sure)
    for label in np.unique(sure.label):
        own, others = sure[sure.label == label], found[found.label == label]
        twin, iou = best_iou(own, others)
        assert iou.min() > 0.99 and np.abs(own.score - others.score[twin]).max() < 1e-3


def train_briefly(output, **more):
    data = "pets" if Path("pets").exists() else pets()
    spanbox.train(data, output, detector="dense", backbone=tiny_backbone("b"), image_size=64, steps=12, **more)
    return Path(output).read_bytes()


def test_the_dense_detector_learns(trained):
    assert spanbox.evaluate(trained.test, spanbox.detect(trained.model, trained.test), iou=0.5).map > 0.5


def test_pictures_and_tiles_show_what_they_do_on_the_cpu(trained):
    import cv2

    pictures = [cv2.imread(path) for path in trained.test.items.path]
    data = [*pictures, pictures[0][:, :150], np.hstack(pictures[:5])]
    detector = spanbox.load_detector(trained.model)
    on_gpu = spanbox.detect(detector, data).regions
    assert detector.network.head.weight.is_cuda
    assert_alike(spanbox.detect(detector, data, device="cpu").regions, on_gpu, 0.2)


@needs("onnxruntime")
def test_a_model_is_exported_from_the_gpu(trained):
    detector = spanbox.load_detector(trained.model)
    on_gpu = spanbox.detect(detector, trained.test).regions
    spanbox.export(detector, "m.onnx")
    assert_alike(on_gpu, spanbox.detect("m.onnx", trained.test).regions, 0.2)


def test_interrupted_training_resumes_to_the_same_weights():
    def press(stage, done, total):
        if stage == "Training" and done > 0.4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt, match="after 5 steps"):
        train_briefly("m", progress=press)
    assert train_briefly("m") == train_briefly("whole")


def test_a_script_needs_no_main_guard():
    options = f"detector='dense', backbone={tiny_backbone('b')!r}, image_size=64, steps=3"
    script = write("script.py", f"import spanbox\nprint('ran')\nspanbox.train({str(pets())!r}, 'm', {options})\n")
    ran = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert (ran.returncode, ran.stdout) == (0, "ran\n"), ran.stderr


def test_actions_are_learnt_and_found_as_on_the_cpu():
    features = np.random.default_rng(0).normal(0, 0.3, (5000, 8))  # long enough for sums in float64
    starts = np.arange(20, 4900, 100)
    for start in starts:
        features[start : start + 30, 0] += 1
    np.savez("features.npz", v=features)
    rows = [f"v,{start / 5},{start / 5 + 6},jump,1000" for start in starts]
    truth = write("truth.csv", "\n".join(["video,start,end,label,video_duration", *rows]))
    spanbox.train(truth, "m", detector="ssn", features="features.npz", steps=100)
    on_gpu, on_cpu = (spanbox.detect("m", "features.npz", device=device) for device in (None, "cpu"))
    assert spanbox.evaluate(truth, on_gpu, iou=0.5).map > 0.9
    assert_alike(on_cpu.regions, on_gpu.regions, 0.3)


def test_features_are_those_of_the_cpu():
    pytest.importorskip("av")
    clip, backbone = video("a.mp4", np.arange(25) / 25), tiny_backbone("b")
    for device in ("cuda", "cpu"):
        spanbox.extract_features(clip, device, backbone=backbone, image_size=64, device=device)
    assert np.allclose(np.load("cuda/a.npy"), np.load("cpu/a.npy"), rtol=2e-3, atol=1e-5)


def test_a_card_that_is_not_there_is_explained(torch):
    absent = f"cuda:{torch.cuda.device_count()}"
    with pytest.raises(SpanboxError, match=f"device '{absent}' cannot be used"):
        train_briefly("m", device=absent)
    train_briefly("m", device="cuda:0")
