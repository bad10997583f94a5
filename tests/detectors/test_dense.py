import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inputs import needs, notes_of, pets, photo, tiny_backbone, write
from parsers import STORED

import spanbox
from spanbox import Dataset, Items, SpanboxError
from spanbox.core.nms import nms
from spanbox.media.pixels import resized
from spanbox.study.demo_data import draw_signs

pytestmark = needs("timm")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A model of drawn signs, its test pictures, the result of its training, and the stages that it reported."""
    folder, stages = tmp_path_factory.mktemp("signs"), []
    signs, test = draw_signs(folder / "drawn", 150), np.arange(150) < 36
    options = {"backbone": tiny_backbone(folder / "b"), "image_size": 128, "steps": 500}
    model = folder / "m"
    result = spanbox.train(
        signs.keep_items(~test), model, detector="dense", progress=lambda stage, *_: stages.append(stage), **options
    )
    return SimpleNamespace(model=model, test=signs.keep_items(test), signs=signs, result=result, stages=stages)


def map_of(truth, detections):
    return spanbox.evaluate(truth, detections, iou=0.5).map


def located(truth, detections):
    """The AP of one class for all, since the tests' tiny backbone often mistakes one sign for another."""
    objects, found = (replace(side.regions, label=0 * side.regions.label) for side in (truth, detections))
    return map_of(Dataset(truth.items, ("sign",), objects), Dataset(truth.items, ("sign",), found[nms(found, 0.5)]))


def test_a_training_learns_and_can_be_watched(trained):
    result = trained.result
    assert map_of(trained.test, spanbox.detect(trained.model, trained.test)) > 0.5
    assert [check.step for check in result.checks] == [63, 125, 188, 250, 313, 375, 438, 500]
    assert result.checks[-1].loss < result.checks[0].loss and result.kept.map > result.checks[0].map + 0.1
    last = [stage for stage in trained.stages if stage == "Training"][-1]
    assert last.checks == result.checks and "held out of training" in notes_of(result)
    log = Path(result.log).read_text()
    assert "<img" in log and str(round(result.kept.map, 4)) in log and "held out of training" in log
    assert spanbox.load_detector(trained.model).thresholds.by_class == result.thresholds


def test_a_model_goes_on_with_the_same_or_other_classes(trained):
    data = trained.signs.keep_items(np.arange(150) >= 36)
    same = spanbox.train(data, "same", from_model=trained.model, steps=2)
    assert same.checks[0].step == 0 and same.checks[0].map == pytest.approx(trained.result.kept.map, abs=1e-4)

    first, second, *_ = data.classes
    changed = replace(data, classes=("new", *data.classes[1:])).with_classes([*data.classes[:0:-1], "new"])
    result = spanbox.train(changed, "changed", from_model=trained.model, steps=1)
    assert "new to the model" in notes_of(result) and f"loses: 1 ({first})" in notes_of(result)
    before, after = (spanbox.detect(model, trained.test) for model in (trained.model, "changed"))
    after = replace(after, classes=tuple(first if name == "new" else name for name in after.classes), class_ids=None)
    ap = [spanbox.evaluate(trained.test, found, iou=0.5).rows[0].ap[second] for found in (before, after)]
    assert ap[1] > ap[0] - 0.15 > 0.3


def test_a_model_that_may_know_the_held_out_pictures_does_not_win_by_them(trained, monkeypatch):
    monkeypatch.setattr("spanbox.detectors.dense.trainer._CONTINUED_PACE", 500)  # so that training does harm
    data = trained.signs.keep_items(np.arange(150) >= 36)
    fair = spanbox.train(data, "fair", from_model=trained.model, steps=2)
    assert fair.kept.step == 0 and "Saved the weights of --from" in str(fair) and "flatter" not in notes_of(fair)
    replace(spanbox.load_detector(trained.model), thresholds=None).save("unvalidated")
    result = spanbox.train(data, "more", from_model="unvalidated", steps=2)
    assert result.kept.step == 2 and "may have learnt the held-out pictures" in notes_of(result)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        pytest.param("dense.onnx", "is an exported file", marks=needs("onnxruntime")),
        ("cascade.partial", "is a checkpoint"),
        ("classifier.safetensors", "is a classifier"),
    ],
)
def test_training_says_why_it_cannot_go_on_from_a_file(name, message):
    with pytest.raises(SpanboxError, match=message):
        spanbox.train(pets(), "m", from_model=STORED / name)


def test_the_models_threshold_serves_detect_and_its_drawings(trained, command):
    thresholds, folder = trained.result.thresholds, Path(trained.test.items.path[0]).parent
    every = spanbox.detect(trained.model, trained.test)
    good = every.regions.score >= np.array([thresholds[name] for name in every.classes])[every.regions.label]
    assert f"{np.count_nonzero(~good):,} of {len(good):,} boxes score below the model's own" in notes_of(every)
    assert len(spanbox.detect(trained.model, trained.test, threshold="model")) == good.sum() > 0
    command("detect", trained.model, folder / "sign000.jpg", "-o", "a.csv", "--draw", "a")
    write("t.json", json.dumps(thresholds))
    command("detect", trained.model, folder / "sign000.jpg", "-o", "b.csv", "--draw", "b", "--threshold", "t.json")
    assert Path("a/sign000.jpg").read_bytes() == Path("b/sign000.jpg").read_bytes()
    assert len(Path("b.csv").read_text().splitlines()) == 1 + np.count_nonzero(good & (every.regions.item == 0))


def montage(data, side):
    """`side` x `side` pictures as one, with their boxes."""
    pictures = [cv2.imread(path) for path in data.items.path]
    picture = np.vstack([np.hstack(pictures[row * side : (row + 1) * side]) for row in range(side)])
    shift = np.column_stack(np.divmod(data.regions.item, side)[::-1]) * data.items.size[0]
    regions = data.regions.moved(data.regions.low + shift, data.regions.high + shift, item=0 * data.regions.item)
    return picture, Dataset(Items.of(["0"], 2), data.classes, regions)


def test_a_montage_is_tiled_and_scores_as_its_pictures_do(trained, monkeypatch):
    monkeypatch.setattr("spanbox.detectors.dense.tiles._WINDOW", 400)  # many seams
    picture, truth = montage(trained.test, 6)
    alone = located(trained.test, spanbox.detect(trained.model, trained.test))
    assert located(truth, spanbox.detect(trained.model, picture)) > alone - 0.03
    assert located(truth, spanbox.detect(trained.model, picture, tile="off")) < alone - 0.3


@pytest.mark.parametrize("tile", ["off", "auto"])
def test_finer_pictures_of_the_same_scenes_score_as_the_coarse_do(trained, tile):
    test = trained.test.keep_items(np.arange(36) < 16)
    large = [cv2.resize(cv2.imread(path), None, fx=3, fy=3) for path in test.items.path]
    truth = Dataset(Items.of(map(str, range(16)), 2), test.classes, test.regions.scaled(np.full((16, 2), 3.0)))
    alone = located(test, spanbox.detect(trained.model, test))
    assert located(truth, spanbox.detect(trained.model, large, tile=tile)) > alone - 0.03


@needs("onnxruntime")
def test_the_onnx_file_finds_what_its_model_does(trained, command):
    import onnx
    import onnxruntime

    command("export", trained.model, "-o", "m.onnx", "--threshold", "0.25")
    session, detector = onnxruntime.InferenceSession("m.onnx"), spanbox.load_detector(trained.model)
    stated = session.get_modelmeta().custom_metadata_map
    assert json.loads(stated["thresholds"]) == dict.fromkeys(json.loads(stated["classes"]), 0.25)
    assert [value.name for value in session.get_inputs()] == ["picture"]
    sign = cv2.imread(trained.test.items.path[0])
    for picture in (sign, sign[:, :77], cv2.resize(sign, (51, 230)), sign[:1, :1], np.zeros((40, 200, 3), np.uint8)):
        boxes, classes, scores = session.run(None, {"picture": picture[..., ::-1].copy()})
        expected = detector.find(picture, "off")
        sure = expected[expected.score > 0.05]
        assert abs(len(boxes) - len(expected)) <= 2 and classes[: len(sure)].tolist() == sure.label.tolist()
        assert np.allclose(boxes[: len(sure)], sure.corners, atol=0.1)
        assert np.allclose(scores[: len(sure)], sure.score, atol=2e-3)
    picture, truth = montage(trained.test, 6)
    by_onnx, by_torch = (located(truth, spanbox.detect(model, picture)) for model in ("m.onnx", detector))
    assert by_onnx == pytest.approx(by_torch, abs=0.002)
    program = "import sys, spanbox; print(len(spanbox.detect('m.onnx', sys.argv[1])) > 0, *sys.modules)"
    ran = subprocess.run([sys.executable, "-c", program, trained.test.items.path[0]], capture_output=True, text=True)
    found, *modules = ran.stdout.split()
    assert found == "True" and {"torch", "onnx", "numba"}.isdisjoint(modules), ran.stderr
    model = onnx.load("m.onnx")
    onnx.checker.check_model(model)
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 17)]


@needs("onnxruntime")
def test_an_onnx_file_that_is_not_a_whole_export_is_refused():
    import onnx

    content = (STORED / "dense.onnx").read_bytes()
    for length in (0, 100, len(content) // 2, len(content) - 1):
        Path("cut.onnx").write_bytes(content[:length])
        with pytest.raises(SpanboxError, match=r"cut\.onnx: is cut off"):
            spanbox.load_detector("cut.onnx")
    other = '<ir_version: 8, opset_import: ["" : 17]> other (float[2] x) => (float[2] y) { y = Relu(x) }'
    onnx.save(onnx.parser.parse_model(other), "other.onnx")
    with pytest.raises(SpanboxError, match="is not a detector that `spanbox export` wrote"):
        spanbox.load_detector("other.onnx")


def test_a_batch_finds_what_single_pictures_do(trained, monkeypatch):
    pictures = [cv2.imread(path)[:, : 192 - 40 * (at % 2)] for at, path in enumerate(trained.test.items.path[:5])]
    single = spanbox.detect(trained.model, pictures, threshold=0.1).regions
    monkeypatch.setattr("spanbox.detectors.dense.model.DenseDetector.batch", 4)
    batched = spanbox.detect(trained.model, pictures, threshold=0.1).regions
    assert len(single) and batched.item.tolist() == single.item.tolist()
    assert np.allclose(batched.corners, single.corners, atol=0.02)


@pytest.mark.parametrize(("stride", "size", "padding"), [(1, 3, 1), (2, 5, 2), (2, 3, 0), ((1, 2), (3, 5), (1, 2))])
def test_the_quick_depthwise_pass_gives_pytorchs_gradients(stride, size, padding):
    import torch

    from spanbox.detectors.dense.depthwise import speed_up_depthwise

    torch.manual_seed(0)
    layer, gradients = torch.nn.Conv2d(19, 19, size, stride, padding, groups=19, bias=False), []
    inputs = torch.randn(2, 19, 9, 12, requires_grad=True)
    for _ in range(2):
        gradients.append(torch.autograd.grad(layer(inputs).square().sum(), [inputs, layer.weight]))
        speed_up_depthwise(layer)
    assert type(layer) is not torch.nn.Conv2d
    assert all(torch.allclose(quick, plain, atol=1e-3) for plain, quick in zip(*gradients, strict=True))


@given(*[st.integers(1, 90)] * 2)
def test_views_are_resampled_as_opencv_does(rows, count):
    import torch

    from spanbox.detectors.dense.pipeline import _resampled

    pixels = np.random.default_rng(rows).integers(0, 256, (rows, 5, 3), np.uint8)
    ours = _resampled(torch.from_numpy(pixels).flatten(1).float(), torch.tensor(count)).numpy()
    assert np.abs(ours.reshape(count, 5, 3) - resized(pixels, 5, count)).max() <= 1


@pytest.mark.parametrize("parts", [1, 2])
def test_features_are_averaged_over_each_part_of_a_box(parts):
    import torch

    from spanbox.detectors.dense.network import _averaging, _means

    features = torch.randn(1, 7, 9, 3, generator=torch.Generator().manual_seed(0))
    boxes = torch.tensor([[[1.0, 2, 7, 6], [0, 0, 2, 2]]])
    down, across = (
        _averaging(boxes[..., 1], boxes[..., 3], 7, parts),
        _averaging(boxes[..., 0], boxes[..., 2], 9, parts),
    )
    for (x1, y1, x2, y2), means in zip(boxes[0].int(), _means(features, down, across, parts)[0], strict=True):
        pieces = [piece for strip in features[0, y1:y2, x1:x2].chunk(parts) for piece in strip.chunk(parts, 1)]
        assert torch.allclose(means, torch.cat([piece.mean((0, 1)) for piece in pieces]), atol=1e-6)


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

    from spanbox.detectors.dense.model import DenseDetector
    from spanbox.detectors.dense.network import Network
    from spanbox.detectors.dense.settings import Settings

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
