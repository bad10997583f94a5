import numpy as np
from inputs import needs, write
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
