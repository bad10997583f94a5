from pathlib import Path

import numpy as np
import pytest
from inputs import needs, write

import spanbox
from spanbox import SpanboxError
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
    train_network(
        network, loss_of, batches, groups, TrainOptions(seed=seed), steps=3, job="", device=torch.device("cpu")
    )
    return draws


def test_every_seed_and_step_has_draws_of_its_own():
    draws = [draws_of(seed) for seed in (0, 1, 2, 2**32)]
    assert len(np.unique(draws)) == 12 and draws[1] == draws_of(1)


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
