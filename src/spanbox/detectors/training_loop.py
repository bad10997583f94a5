"""The training loop and the weight files that the PyTorch detectors share."""

import math
import multiprocessing
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn

from spanbox.core.arrays import Array
from spanbox.core.errors import SpanboxError, require
from spanbox.detectors.options import TrainOptions
from spanbox.features.backbones import mixed_precision
from spanbox.io.model_file import ModelFile, is_model_file, read_model_file, write_model_file
from spanbox.runtime.digests import digest
from spanbox.runtime.workers import cores

Module = TypeVar("Module", bound=nn.Module)
Batch = dict[str, torch.Tensor]
_CHECKPOINT_SECONDS = 60
_WARM_UP = 0.04


def weights_of(network: nn.Module) -> dict[str, Array]:
    return {name: values.detach().cpu().numpy() for name, values in network.state_dict().items()}


def loaded_network(make: Callable[[], Module], file: ModelFile) -> Module:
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


@dataclass(frozen=True)
class Batches(torch.utils.data.Dataset[dict[str, Array]]):
    """A step's batch depends only on the seed and the step, so neither workers nor resuming change it."""

    make: Callable[[np.random.Generator], dict[str, Array]]
    seed: int

    def __getitem__(self, step: int) -> dict[str, Array]:
        return self.make(np.random.default_rng([self.seed, step]))

    def starting(self, step: int, device: torch.device) -> Iterator[Batch]:
        # A GPU needs other processes to keep it busy. On a CPU they would only take its cores.
        workers = 0 if device.type == "cpu" or multiprocessing.current_process().daemon else min(cores() - 1, 8)
        loader = torch.utils.data.DataLoader(
            self, None, sampler=count(step), num_workers=workers, pin_memory=device.type == "cuda"
        )
        for batch in loader:
            yield {name: values.to(device, non_blocking=True) for name, values in batch.items()}


def train_network(
    network: nn.Module,
    loss_of: Callable[[Batch], torch.Tensor],
    batches: Batches,
    groups: list[dict[str, Any]],
    options: TrainOptions,
    *,
    steps: int,
    job: str,
    device: torch.device,
) -> None:
    """AdamW with a warm-up and a cosine, stretched over `steps` or the time allowed, whichever ends first.

    A checkpoint is kept now and then and on Ctrl-C, and a run of the same `job` goes on from it.
    """
    optimiser = torch.optim.AdamW(groups, weight_decay=0.03, fused=True)
    rates = [group["lr"] for group in groups]
    checkpoint = Path(options.checkpoint) if options.checkpoint else None
    step, spent = _resumed(network, optimiser, checkpoint, job, options.force) if checkpoint else (0, 0.0)
    started = saved = time.monotonic()
    allowed, first = max(options.deadline - started, 1e-3), step

    def save() -> None:
        if checkpoint:
            arrays = {f"network.{name}": values for name, values in weights_of(network).items()}
            for at, state in optimiser.state_dict()["state"].items():
                arrays |= {f"adam.{at}.{key}": values.cpu().numpy() for key, values in state.items()}
            write_model_file(checkpoint, "checkpoint", (job, step, spent + time.monotonic() - started), arrays)

    try:
        for batch in batches.starting(step, device):
            done = max(step / steps, (spent + time.monotonic() - started) / allowed)
            options.progress("Training", min(done, 1), 1)
            if done >= 1 and step:
                break
            warm_up, cosine = done / _WARM_UP + 0.02, (1 + math.cos(math.pi * min(done, 1))) / 2
            for group, rate in zip(optimiser.param_groups, rates, strict=True):
                group["lr"] = rate * min(warm_up, cosine)
            torch.manual_seed(step_seed(options.seed, step))
            with mixed_precision(device):
                loss = loss_of(batch)
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(
                network.parameters(), 10.0
            )  # by itself it takes the fast way where the device has one
            optimiser.step()
            step += 1
            if time.monotonic() - saved > _CHECKPOINT_SECONDS:
                save()
                saved = time.monotonic()
    except KeyboardInterrupt:
        save()
        raise KeyboardInterrupt(f"stopped after {step:,} steps; the same command resumes") from None
    require(step == first or loss.isfinite(), "training diverged; try another --backbone")
    network.eval()


def step_seed(seed: int, step: int) -> int:
    """Both are mixed into 32 bits, since PyTorch's CPU generator drops the others."""
    return int(np.random.SeedSequence(seed, spawn_key=[step]).generate_state(1)[0])


def _resumed(
    network: nn.Module, optimiser: torch.optim.Optimizer, checkpoint: Path, job: str, force: bool
) -> tuple[int, float]:
    """The steps and seconds that an interrupted run of this job had spent."""
    if not checkpoint.exists():
        return 0, 0.0
    if not is_model_file(checkpoint) or (file := read_model_file(checkpoint)).kind != "checkpoint":
        raise SpanboxError("is in the way, and is no checkpoint", checkpoint)
    old_job, step, spent = file.settings(tuple[str, int, float])
    if old_job != job:
        if not force:
            cause = (
                f"holds {step:,} steps of training with other settings or data. The command that began it resumes it"
            )
            raise SpanboxError(f"{cause}; --force throws it away", checkpoint)
        return 0, 0.0
    load_weights(network, file, "network.")
    state: dict[int, dict[str, torch.Tensor]] = {}
    for name, values in file.arrays.items():
        if name.startswith("adam."):
            _, at, key = name.split(".")
            state.setdefault(int(at), {})[key] = torch.tensor(values)
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    for parameter, moments in optimiser.state.items():  # the fused step needs them laid out as their parameter is
        moments |= {k: torch.empty_like(parameter).copy_(v) for k, v in moments.items() if k != "step"}
    return step, spent


def job_digest(options: TrainOptions, settings: object, *arrays: Array) -> str:
    return digest(options.minutes, options.steps, options.seed, options.mirror, settings, *arrays)
