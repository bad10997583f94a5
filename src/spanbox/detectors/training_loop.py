"""The training loop and the weight files that the PyTorch detectors share."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from spanbox.core.arrays import Array
from spanbox.core.errors import SpanboxError, require
from spanbox.detectors.base import Detector
from spanbox.detectors.checkpoints import Checkpoint, Work
from spanbox.detectors.monitor import Monitor
from spanbox.features.backbones import exact_convolutions
from spanbox.io.model_file import ModelFile
from spanbox.runtime.workers import cores, pool

Batch = dict[str, torch.Tensor]
Step = Callable[[Batch], torch.Tensor]
_LOADERS = 4
_WARM_UP, _LAST_RATE = 0.04, 0.03
_WEIGHT_DECAY = 0.03
_AVERAGING = 8  # the average reaches back over about this part of the steps so far


def weights_of(network: nn.Module) -> dict[str, Array]:
    return {name: values.detach().cpu().numpy() for name, values in network.state_dict().items()}


def loaded_network[Module: nn.Module](make: Callable[[], Module], file: ModelFile) -> Module:
    """The network is first made without memory, so that damaged settings cannot ask for more than the file holds."""
    with torch.device("meta"):
        shapes = {name: tuple(values.shape) for name, values in make().state_dict().items()}
    file.require(shapes == {name: a.shape for name, a in file.arrays.items()}, "its weights do not fit its settings")
    file.require_finite()
    load_weights(network := make(), file)
    return network.eval()


def load_weights(network: nn.Module, file: ModelFile, prefix: str = "") -> None:
    weights = {name.removeprefix(prefix): torch.tensor(a) for name, a in file.arrays.items() if name.startswith(prefix)}
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise SpanboxError("the model is damaged: its weights do not fit its settings", file.path) from error


@torch.no_grad()
def with_outputs(layer: Any, rows: list[int]) -> nn.Linear:
    """A linear layer whose outputs are those `rows` of `layer`'s. Where a row is -1, the output is a new one."""
    changed, taken = nn.Linear(layer.in_features, len(rows)), torch.tensor(rows)
    known = taken >= 0
    changed.weight[known], changed.bias[known] = layer.weight[taken[known]], layer.bias[taken[known]]
    return changed


@dataclass(frozen=True)
class Batches:
    """A step's batch depends only on the seed and the step, so neither threads nor resuming change it."""

    make: Callable[[np.random.Generator], dict[str, Array]]
    seed: int

    def at(self, step: int) -> dict[str, Array]:
        return self.make(np.random.default_rng([self.seed, step]))

    @contextmanager
    def starting(self, step: int, device: torch.device) -> Iterator[Iterator[Batch]]:
        """Threads work ahead of a GPU. Processes would each copy the pictures, and run the user's script again."""
        with pool(min(cores(), _LOADERS)) as threads:
            made = (map if device.type == "cpu" else threads.map)(self.at, count(step))
            yield ({name: torch.from_numpy(values).to(device) for name, values in batch.items()} for batch in made)


def train_network[Module: nn.Module](
    network: Module,
    loss_of: Step,
    batches: Batches,
    groups: list[dict[str, Any]],
    detector_with: Callable[[Module], Detector],
    monitor: Monitor,
    *,
    steps: int,
    job: str,
    device: torch.device,
    check_first: bool = False,
) -> Module:
    """AdamW with a warm-up and a cosine, stretched over `steps` or the time allowed, whichever ends first.

    The result has the running average of the weights, as it was at the best check. `check_first` lets the weights
    that it starts with compete. A checkpoint is kept now and then and on Ctrl-C, and the same `job` goes on from it.
    """
    options = monitor.options
    run = _Run(network, groups, monitor)
    checkpoint = Checkpoint(options, monitor.job(job), run.work)
    if resumed := checkpoint.resumed():
        run.resume(*resumed)
    backward: Step = partial(_backward, network, loss_of)
    started = time.monotonic()
    with checkpoint.saved_on_interrupt(), exact_convolutions(device), batches.starting(run.step, device) as stream:
        if check_first and monitor.validation is not None and not monitor.checks:
            run.check(0, detector_with)
        for batch in stream:
            allowed = max(options.deadline - started - monitor.last_duration, 1e-3)  # less the last check's time
            done = max(run.step / steps, run.seconds / allowed)
            if done >= 1 and run.step:
                break
            if run.step and monitor.is_due(done):
                run.check(done, detector_with if monitor.can_afford_score() else None)
            monitor.report(done)
            run.learn(partial(backward, batch), done)
            checkpoint.save_if_due()
        run.check(1, detector_with)
    monitor.report(1)
    return run.best


def _backward(network: nn.Module, loss_of: Step, batch: Batch) -> torch.Tensor:
    """Give the weights their clipped gradients, and return the loss."""
    network.zero_grad()
    loss = loss_of(batch)
    loss.backward()
    nn.utils.clip_grad_norm_(network.parameters(), 10.0)
    return loss.detach()


class _Run[Module: nn.Module]:
    """All that changes while a network trains."""

    def __init__(self, network: Module, groups: list[dict[str, Any]], monitor: Monitor) -> None:
        self.network, self.monitor = network, monitor
        self.average = deepcopy(network).eval().requires_grad_(False)
        self.best = deepcopy(self.average)
        self.optimiser = torch.optim.AdamW(groups, weight_decay=_WEIGHT_DECAY, fused=True)
        self.rates = [group["lr"] for group in groups]
        self.step = 0
        self._began = time.monotonic()
        self._averaged, self._current = _numbers_of(self.average), _numbers_of(network)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def learn(self, backward: Callable[[], torch.Tensor], done: float) -> None:
        warm_up, cosine = done / _WARM_UP + 0.02, (1 + math.cos(math.pi * min(done, 1))) / 2
        for group, rate in zip(self.optimiser.param_groups, self.rates, strict=True):
            group["lr"] = rate * min(warm_up, _LAST_RATE + (1 - _LAST_RATE) * cosine)
        torch.manual_seed(step_seed(self.monitor.options.seed, self.step))
        loss = backward().item()
        require(math.isfinite(loss), "training diverged; try another --backbone")
        self.monitor.add_loss(loss)
        self.optimiser.step()
        get_ema_multi_avg_fn(self.step / (self.step + _AVERAGING))(self._averaged, self._current, None)
        self.step += 1

    def check(self, done: float, detector_with: Callable[[Module], Detector] | None) -> None:
        if self.monitor.check(self.step, done, detector_with(self.average) if detector_with else None):
            self.best.load_state_dict(self.average.state_dict())

    def _networks(self) -> dict[str, Module]:
        return {"network.": self.network, "average.": self.average, "best.": self.best}

    def work(self) -> Work:
        arrays = {"monitor": np.frombuffer(self.monitor.state(), np.uint8)}
        for prefix, network in self._networks().items():
            arrays |= {prefix + name: values for name, values in weights_of(network).items()}
        for at, state in self.optimiser.state_dict()["state"].items():
            arrays |= {f"adam.{at}.{key}": values.cpu().numpy() for key, values in state.items()}
        return Work(self.step, self.seconds, arrays)

    def resume(self, file: ModelFile, step: int, seconds: float) -> None:
        self.step = step
        self._began -= seconds
        self.monitor.resume(file.arrays["monitor"].tobytes(), seconds)
        for prefix, network in self._networks().items():
            load_weights(network, file, prefix)
        state: dict[int, dict[str, torch.Tensor]] = {}
        for name, values in file.arrays.items():
            if name.startswith("adam."):
                _, at, key = name.split(".")
                state.setdefault(int(at), {})[key] = torch.tensor(values)
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": state})
        for parameter, moments in self.optimiser.state.items():  # the fused step needs them laid out as their parameter
            moments |= {k: torch.empty_like(parameter).copy_(v) for k, v in moments.items() if k != "step"}


def _numbers_of(network: nn.Module) -> list[torch.Tensor]:
    """The weights and the statistics of its normalisation, in place."""
    return [values for values in network.state_dict().values() if values.is_floating_point()]


def step_seed(seed: int, step: int) -> int:
    """Both are mixed into 32 bits, since PyTorch's CPU generator drops the others."""
    return int(np.random.SeedSequence(seed, spawn_key=[step]).generate_state(1)[0])
