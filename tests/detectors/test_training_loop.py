from pathlib import Path

import numpy as np
import pytest
from inputs import dataset, needs, write

import spanbox
from spanbox import SpanboxError
from spanbox.detectors.monitor import Monitor
from spanbox.detectors.options import TrainOptions

pytestmark = needs("timm")


def draws_of(seed):
    """What PyTorch's generator gives first in each of three steps."""
    import torch

    from spanbox.detectors.training_loop import Batches, train_network

    network, draws = torch.nn.Linear(1, 1), []

    def loss_of(batch):
        draws.append(torch.rand(1).item())
        return network(batch["x"]).sum()

    batches = Batches(lambda random: {"x": np.ones(1, np.float32)}, seed)
    groups = [{"params": list(network.parameters()), "lr": 0.1}]
    monitor = Monitor(TrainOptions(seed=seed))
    train_network(
        network, loss_of, batches, groups, lambda _: None, monitor, steps=3, job="", device=torch.device("cpu")
    )
    return draws


def test_every_seed_and_step_has_draws_of_its_own():
    draws = [draws_of(seed) for seed in (0, 1, 2, 2**32)]
    assert len(np.unique(draws)) == 12 and draws[1] == draws_of(1)


def test_a_gpu_gets_the_batches_that_a_cpu_does():
    import torch

    from spanbox.detectors.training_loop import Batches

    batches, sizes = Batches(lambda random: {"x": np.ones(random.integers(1000))}, 0), []
    for device in ("cpu", "meta"):  # which has shapes alone
        with batches.starting(5, torch.device(device)) as stream:
            sizes.append([len(next(stream)["x"]) for _ in range(30)])
    assert sizes[0] == sizes[1] == [len(batches.at(step)["x"]) for step in range(5, 35)]


def test_gradients_are_clipped_in_a_way_that_a_mac_has(monkeypatch):
    import torch
    from torch._subclasses.fake_tensor import FakeTensorMode

    asked = []
    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", lambda parameters, limit, **more: asked.append(more))
    draws_of(0)
    with FakeTensorMode():
        assert torch.nn.utils.get_total_norm([torch.zeros(3, device="mps")], **asked[0]).device.type == "mps"


def train(steps, **more):
    write("actions.csv", "video,start,end,label,video_duration\nv,2,5,jump,20\n")
    np.savez("features.npz", v=np.random.default_rng(0).random((100, 3)))
    return spanbox.train("actions.csv", "m", detector="ssn", features="features.npz", steps=steps, **more)


def test_a_checkpoint_for_other_settings_goes_only_with_force():
    def press(stage, done, total):
        if stage == "Training" and done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(400, progress=press)
    checkpoint = Path("m.partial").read_bytes()
    with pytest.raises(SpanboxError, match=r"other settings.*--force throws it away"):
        train(2)
    assert Path("m.partial").read_bytes() == checkpoint and not Path("m").exists()
    train(2, force=True)
    assert Path("m").exists() and not Path("m.partial").exists()


def test_a_users_file_in_the_checkpoints_place_stays():
    write("m.partial", "mine")
    with pytest.raises(SpanboxError, match="in the way"):
        train(1, force=True)
    assert Path("m.partial").read_text() == "mine"


def test_a_users_file_in_the_logs_place_stays_and_an_old_log_does_not():
    train(1), Path("m").unlink(), train(2)
    write("m.log.html", "mine")
    with pytest.raises(SpanboxError, match="in the way"):
        train(1, force=True)
    assert Path("m.log.html").read_text() == "mine"


def test_an_action_detector_goes_on_with_a_further_class():
    train(60)
    before = spanbox.detect("m", "features.npz").regions[:1]
    write("more.csv", "video,start,end,label,video_duration\nv,2,5,jump,20\nv,9,12,crawl,20\n")
    spanbox.train("more.csv", "n", from_model="m", features="features.npz", steps=1)
    after = spanbox.detect("n", "features.npz")
    jumps = after.regions[after.regions.label == after.classes.index("jump")]
    assert set(after.classes) == {"crawl", "jump"} and np.allclose(jumps[:1].corners, before.corners, atol=0.4)
    with pytest.raises(SpanboxError, match="is a ssn model, from which the dense detector cannot go on"):
        spanbox.train("more.csv", "o", detector="dense", from_model="m")


def test_the_best_check_is_saved_and_not_the_last(monkeypatch):
    """The weight grows with each step, and the stand-in finds the object only while it is small."""
    import torch

    from spanbox.detectors.training_loop import Batches, train_network

    network = torch.nn.Linear(1, 1, bias=False)
    network.weight.data.zero_()
    truth, seen = dataset([(0, "a", 0, 0, 9, 9)], "a"), []

    def detector_with(average):
        seen.append(average.weight.item())
        return truth  # it has the classes

    def run_detector(*_):
        left = 0 if len(seen) == 3 else 50
        return dataset([(0, "a", left, 0, left + 9, 9, 0.7)], "a").regions

    monkeypatch.setattr("spanbox.detectors.monitor.run_detector", run_detector)
    monitor, groups = Monitor(TrainOptions(), truth), [{"params": [network.weight], "lr": 0.1}]
    batches = Batches(lambda random: {"x": np.ones(1, np.float32)}, 0)
    arguments = network, lambda batch: -network(batch["x"]).sum(), batches, groups, detector_with, monitor
    best = train_network(*arguments, steps=40, job="", device=torch.device("cpu"))
    assert best.weight.item() == seen[2] < seen[-1] < network.weight.item()
    assert [check.best for check in monitor.checks] == [True] * 3 + [False] * 5
    assert monitor.thresholds.by_class == {"a": 0.7}
