"""PyTorch devices and timm backbones."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import constants as hub
from llvmlite.binding import get_host_cpu_features

from spanbox.core.errors import Setback, SpanboxError

DEFAULT_BACKBONE = "mobilenetv4_conv_small"
_LONGEST_WAIT = 1_000_000  # seconds; a timeout that is set to mean "for ever" overflows in the hub's client


def device_named(name: str | None) -> torch.device:
    """The named device, or a GPU if there is one."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise SpanboxError(f"the device {name!r} cannot be used: {str(error).splitlines()[0]}") from error
    return device


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 has float32's range, so the loss needs no scaling. A device that only emulates it stays with float32."""
    native = device.type == "cpu" and _cpu_has_bfloat16()
    if device.type == "cuda":
        with torch.cuda.device(-1 if device.index is None else device.index):  # -1 keeps the current card
            native = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast("cuda" if native and device.type == "cuda" else "cpu", torch.bfloat16, enabled=native)


@contextmanager
def exact_convolutions(device: torch.device) -> Iterator[None]:
    """Left to itself, cuDNN keeps ten bits of a float32, and adds in an order that differs from run to run."""
    if device.type != "cuda":
        yield
        return
    cudnn: Any = torch.backends.cudnn
    before = cudnn.conv.fp32_precision, cudnn.deterministic
    cudnn.conv.fp32_precision, cudnn.deterministic = "ieee", True
    try:
        yield
    finally:
        cudnn.conv.fp32_precision, cudnn.deterministic = before


def _cpu_has_bfloat16() -> bool:
    return bool(get_host_cpu_features().get("avx512bf16"))


@contextmanager
def blaming_backbone(name: str, failure: str, advice: str = "") -> Iterator[None]:
    """Turn whatever goes wrong inside into a message on the backbone."""
    try:
        yield
    except Setback:
        raise
    except Exception as error:  # timm, PyTorch, the hub's client and the network each have their own
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise SpanboxError(f"the backbone {name!r} {failure}: {cause}" + (advice and f"; {advice}")) from error


def pretrained(name: str, **options: Any) -> Any:
    """A timm model with its weights, from the model hub by name or from a folder."""
    logging.getLogger("timm.models._builder").addFilter(_is_news)
    hub.HF_HUB_ETAG_TIMEOUT = min(hub.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
    with blaming_backbone(name, "cannot be loaded"):
        return timm.create_model(f"local-dir:{name}" if Path(name).is_dir() else name, pretrained=True, **options)


def _is_news(record: logging.LogRecord) -> bool:
    """timm warns of the classifier's weights, which a backbone leaves out on purpose."""
    return not record.getMessage().startswith("Unexpected keys")


def standardised(pictures: torch.Tensor, mean: tuple[float, ...], std: tuple[float, ...]) -> torch.Tensor:
    """From uint8 RGB of shape `(n, height, width, 3)` to what a backbone takes, still with channels last in memory."""
    # Filled on the device, since a copy to a GPU would wait for all that it has yet to do.
    numbers = torch.stack([torch.full((), float(value), device=pictures.device) for value in (*mean, *std)]) * 255
    shift, scale = numbers[:3], numbers[3:]
    return ((pictures - shift) / scale).permute(0, 3, 1, 2)
