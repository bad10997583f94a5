"""Files of every format version keep opening, and mean the same. Never write these again."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from inputs import bars, contents, needs, pets, photo, read_json, write
from parsers import STORED

import spanbox

EXPECTED = read_json(STORED / "expected.json")


def test_a_classifier_predicts_as_it_did():
    model = spanbox.boost.load_model(STORED / "classifier.safetensors")
    assert np.allclose(model.predict_proba(bars(6, 3, seed=1)[0]), EXPECTED["classifier"])


def test_a_cascade_finds_what_it_did():
    found = spanbox.load_detector(STORED / "cascade.safetensors").find(np.asarray(photo(0)))
    assert len(found) and np.allclose(found.corners, EXPECTED["cascade"], atol=0.5)


@needs("timm")
def test_an_action_detector_finds_what_it_did():
    np.savez("features.npz", v=np.random.default_rng(0).random((100, 3)))
    found = spanbox.detect(STORED / "ssn.safetensors", "features.npz").regions[:3]
    assert np.allclose(found.corners, EXPECTED["ssn"], atol=0.01)


@pytest.mark.parametrize("format", ["yolo", "tsv"])
def test_a_manifest_gives_back_ids_sizes_and_splits(format):
    data = spanbox.load(STORED / format)
    data = data.take_items(np.argsort(data.items.id))
    assert data.items.id.tolist() == [7, 9] and data.class_ids == (3, 5) and data.classes == ("cat", "dog")
    assert data.items.split.tolist() == ["train", "test"] and data.items.size.tolist() == [[96, 64]] * 2
    assert np.allclose(data.regions.corners, [[10, 8, 50, 44], [11, 8, 51, 44]], atol=0.001)


@pytest.mark.parametrize(
    ("name", "size", "key"), [("stumps.safetensors", None, "stumps"), ("stumps.bin", (12, 12), "bin")]
)
def test_stumps_predict_as_they_did(name, size, key):
    model = spanbox.boost.load_model(STORED / name, size)
    assert np.allclose(model.predict_proba(bars(6, 2, seed=1)[0]), EXPECTED[key])


@needs("timm")
def test_a_dense_detector_finds_what_it_did():
    detections = spanbox.load_detector(STORED / "dense.safetensors").find(np.asarray(photo(0)))[:3]
    assert np.allclose(np.column_stack([detections.corners, detections.score]), EXPECTED["dense"], atol=0.02)


@pytest.mark.parametrize("name", [pytest.param("dense-2.safetensors", marks=needs("timm")), "dense.onnx"])
def test_a_validated_dense_detector_and_its_onnx_file_find_what_they_did(name):
    expected, detector = read_json(STORED / "dense-2.json"), spanbox.load_detector(STORED / name)
    detections = detector.find(np.asarray(photo(0)))[:3]
    assert np.allclose(np.column_stack([detections.corners, detections.score]), expected["found"], atol=0.05)
    assert detector.thresholds.by_class == expected["thresholds"]


@needs("timm")
def test_a_features_folder_and_the_action_model_made_from_it_still_fit():
    detections = spanbox.detect(STORED / "action.safetensors", STORED / "features")
    assert detections.items.size.tolist() == [[4.84]] * 2
    assert np.allclose(detections.regions[:3].corners, EXPECTED["action"], atol=0.01)
    extraction = spanbox.load_detector(STORED / "action.safetensors").settings.extraction
    assert (extraction.backbone, extraction.rate, extraction.image_size) == ("mobilenetv4_conv_small", 2, 32)


@pytest.mark.parametrize("format", ["coco", "voc", "csv"])
def test_a_built_set_gives_back_its_groups_and_turned_copies(format):
    data = spanbox.load(STORED / format)
    data = data.take_items(np.argsort(data.items.id))
    assert data.items.id.tolist() == [1, 2, 3] and data.class_ids == (3, 5) and all(data.items.path)
    assert data.items.split.tolist() == ["train", "test", "train"]
    assert data.items.group[0] == data.items.group[2] != data.items.group[1] != ""
    assert data.regions.corners.tolist() == [[2, 3, 12, 11], [4, 4, 16, 13], [12, 5, 22, 13]]


@pytest.mark.parametrize("format", ["activitynet", "csv"])
def test_a_set_of_spans_opens(format):
    data = spanbox.load(STORED / f"spans-{format}")
    assert data.regions.corners.tolist() == [[1, 3], [0.5, 2]] and data.classes == ("jump", "run")
    assert data.items.size.tolist() == [[10], [8]] and data.items.split.tolist() == ["train", "test"]


def test_a_version_2_manifest_gives_back_its_set_and_lists_its_files():
    data = spanbox.load(STORED / "coco-2")
    data = data.take_items(np.argsort(data.items.id))
    assert data.regions.corners.tolist() == [[2, 3, 12, 11], [4, 4, 16, 13], [12, 5, 22, 13]]
    assert data.items.split.tolist() == ["train", "test", "train"] and all(data.items.group)
    assert {*read_json(STORED / "coco-2/spanbox.json")["files"], "spanbox.json"} == set(contents(STORED / "coco-2"))


SHAPE_FOLDERS = ["yolo-obb", "yolo-pose", "dota", "masks"]


@pytest.mark.parametrize("format", SHAPE_FOLDERS)
def test_a_set_of_shapes_gives_them_back(format):
    data = spanbox.load(STORED / format)
    data = data.take_items(np.argsort(data.items.id))
    regions = data.regions
    assert data.items.id.tolist() == [1, 2] and data.classes == ("big cat", "dog") and all(data.items.path)
    assert data.items.split.tolist() == ["train", "test"] and regions.label.tolist() == [0, 1]
    if format == "masks":
        assert regions.masks.area.tolist() == [48, 48] and regions.masks.box[0].tolist() == [4, 2, 14, 11]
    elif format == "yolo-pose":
        assert regions.keypoints.points[0].tolist() == [[6, 5, 2], [10, 9, 1]] and data.extra["flip_idx"] == [1, 0]
    else:
        assert regions.oriented.corners[0].tolist() == [[8, 2], [14, 8], [10, 12], [4, 6]]


FOLDERS = ["coco", "coco-2", "csv", "tsv", "voc", "yolo", "spans-activitynet", "spans-csv", "features", "study/out"]


@pytest.mark.parametrize("name", FOLDERS + SHAPE_FOLDERS)
def test_force_replaces_a_stored_folder_unless_it_holds_anything_else(name):
    source = pets(count=2)
    shutil.copytree(STORED / name, "out", copy_function=shutil.copy)
    own = [Path("out", file) for file in contents("out") if Path(file).suffix]
    for mine in {file.with_stem("mine") for file in own}:  # beside each kind of file, one of the same kind
        write(mine, "x")
        before = contents("out")
        with pytest.raises(spanbox.SpanboxError, match=f"did not write.*{mine.relative_to('out')}"):
            spanbox.data.convert(source, "out", force=True)
        assert contents("out") == before
        mine.unlink()
    spanbox.data.convert(source, "out", force=True), spanbox.data.convert(source, "fresh")
    assert contents("out") == contents("fresh")


def test_a_version_1_folder_keeps_later_edits_and_pictures_put_beside_its_labels():
    source = pets(count=2)
    shutil.copytree(STORED / "yolo", "out", copy_function=shutil.copy)
    write("out/images/train/a.jpg", "x")
    tomorrow = Path("out/spanbox.json").stat().st_mtime + 86400
    os.utime(write("out/labels/test/b.txt", ""), (tomorrow, tomorrow))
    with pytest.raises(spanbox.SpanboxError, match=r": 'images/train/a.jpg', 'labels/test/b.txt'\. "):
        spanbox.data.convert(source, "out", force=True)


def test_a_study_reuses_its_finished_stages():
    shutil.copytree(STORED / "study", "study")
    stages = []
    study = spanbox.run_study("study/study.toml", "study/out", progress=lambda stage, *_: stages.append(stage))
    assert study.ranking["flip"].value == pytest.approx(EXPECTED["study"])
    assert not [stage for stage in stages if stage.startswith("flip, seed 0")]
    assert len(list(Path("study/out/stages").iterdir())) == 3
