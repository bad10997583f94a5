import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from actors import perform
from inputs import needs, read_json, tiny_backbone, write
from parsers import STORED

import spanbox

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


def test_training_and_detecting_need_no_float64_on_the_device():
    from networks import WithoutFloat64

    features = np.random.default_rng(0).random((100, 3))
    np.savez("features.npz", v=features)
    truth = write("truth.csv", "video,start,end,label,video_duration\nv,2,6,jump,20\n")
    with WithoutFloat64() as device:
        spanbox.train(truth, "m", detector="ssn", features="features.npz", steps=2)
    assert device.sent
    detector = spanbox.load_detector(STORED / "ssn.safetensors")
    with WithoutFloat64() as device:
        detections = detector.find(features)
    assert device.sent and np.array_equal(detections.corners, detector.find(features).corners)


@pytest.fixture(scope="module")
def performances(tmp_path_factory):
    """Two videos to train on, and one of another place with a moving camera."""
    folder = tmp_path_factory.mktemp("performances")
    (clips := folder / "clips").mkdir()
    rows = [f"{row},train" for row in perform(clips / "a.mp4", ["left", "wave", "right"])]
    rows += [f"{row},train" for row in perform(clips / "b.mp4", ["right", "left", "wave"], place=1)]
    rows += [f"{row},test" for row in perform(clips / "c.mp4", ["wave", "right", "left"], place=2, drift=8)]
    write(folder / "truth.csv", "\n".join(["video,start,end,label,split", *rows]))
    spanbox.extract_features(clips, folder / "features", backbone=tiny_backbone(folder / "backbone"), image_size=96)
    return folder


def with_version(source, name, version):
    """A copy of a features folder. Version 1 neither says that it is, nor has the actor's channels."""
    shutil.copytree(source, name)
    manifest = read_json(f"{name}/spanbox.json")
    manifest["extraction"]["version"] = version
    if version == 1:
        del manifest["extraction"]["version"]
        for file in Path(name).glob("*.npy"):
            np.save(file, np.load(file)[:, :-121])
    write(f"{name}/spanbox.json", json.dumps(manifest))
    return name


def test_two_videos_teach_actions_and_their_directions_for_another_place_and_camera(performances):
    truth, features = performances / "truth.csv", performances / "features"
    spanbox.train(truth, "m", detector="ssn", features=features, steps=120)
    found = spanbox.detect("m", truth, subset="test", features=features)
    assert spanbox.evaluate(truth, found, iou=[0.5]).map == 1
    with pytest.raises(spanbox.SpanboxError, match=r"version=1.*needs.*version=2.*run `spanbox features` again"):
        spanbox.detect("m", with_version(features, "old", 1))
    with pytest.raises(spanbox.SpanboxError, match=r"version 3.*upgrade spanbox"):
        spanbox.detect("m", with_version(features, "future", 3))
    write("more.csv", "video,start,end,label\na,4,6,wave\na,1,3,stroll\n")
    spanbox.train("more.csv", "n", from_model="m", features=features, steps=1)
    found = spanbox.detect("n", performances / "clips/c.mp4")
    waves = found.regions[found.regions.label == found.classes.index("wave")]
    assert waves.corners[waves.score.argmax()] == pytest.approx([1, 3], abs=0.5)


def test_a_model_of_version_1_finds_the_same_in_old_features_new_features_and_bare_videos(performances):
    truth, new = performances / "truth.csv", performances / "features"
    spanbox.train(truth, "m", detector="ssn", features=with_version(new, "old", 1), steps=5)
    first, *others = (spanbox.detect("m", source).regions for source in ("old", new, performances / "clips"))
    assert len(first)
    for found in others:
        assert np.array_equal(found.corners, first.corners) and np.array_equal(found.score, first.score)
    spanbox.train(truth, "n", from_model="m", features=new, steps=1)
    assert spanbox.load_detector("n").settings.extraction == spanbox.load_detector("m").settings.extraction


def test_votes_need_no_float64_on_the_device():
    from networks import WithoutFloat64

    detector, features = (
        spanbox.load_detector(STORED / "action-2.safetensors"),
        np.load(STORED / "features-2/actor.npy"),
    )
    with WithoutFloat64() as device:
        detections = detector.find(features)
    assert device.sent and np.array_equal(detections.corners, detector.find(features).corners)


def test_a_stored_model_of_version_2_finds_what_it_did():
    found = spanbox.detect(STORED / "action-2.safetensors", STORED / "features-2")
    best = found.regions[found.regions.score > 0.5]
    best = best[np.argsort(best.label)]
    assert [found.classes[label] for label in best.label] == ["right", "wave"]
    assert np.allclose(
        np.column_stack([best.corners, best.score]), [[1.005, 3.019, 0.999], [3.987, 5.963, 1.0]], atol=0.01
    )


@pytest.mark.parametrize(("videos", "looks_tell"), [(1, True), (8, True), (8, False)])
def test_the_scene_counts_only_where_it_tells_the_class_in_other_videos(videos, looks_tell):
    from spanbox.core.regions import Regions
    from spanbox.detectors.ssn.channels import Layout, normalisation

    random, layout = np.random.default_rng(0), Layout(20, 55, 121)
    features = [random.normal(size=(60, 196)) for _ in range(videos)]
    classes = 1 + np.arange(videos) % 4
    for values, label in zip(features, classes, strict=True):
        values[10:50, :20] += 5 * np.random.default_rng(label if looks_tell else random).normal(size=20)
        values[10:50, 80 + 9 * label] += 2
    truths = Regions.from_corners(np.arange(videos), classes, np.tile([10.0, 50], (videos, 1)))
    _, std = normalisation(features, truths, layout)
    weight = 1 / std[20:75].mean()  # these channels have a spread of 1
    assert weight > 0.45 if looks_tell else weight == pytest.approx(0.1, rel=0.1)
