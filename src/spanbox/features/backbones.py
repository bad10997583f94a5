"""PyTorch devices and timm backbones."""

import logging
from pathlib import Path
from typing import Any

import timm
import torch

from spanbox.core.errors import SpanboxError

DEFAULT_BACKBONE = "mobilenetv4_conv_small"


def device_named(name: str | None) -> torch.device:
    """The named device, or a GPU if there is one."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise SpanboxError(f"the device {name!r} cannot be used: {str(error).splitlines()[0]}") from error
    return device


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 has float32's range, so the loss needs no scaling."""
    return torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda" and torch.cuda.is_bf16_supported())


def pretrained(name: str, **options: Any) -> Any:
    """A timm model with its weights, from the model hub by name or from a folder."""
    logging.getLogger("timm.models._builder").addFilter(_is_news)
    try:
        return timm.create_model(f"local-dir:{name}" if Path(name).is_dir() else name, pretrained=True, **options)
    except Exception as error:  # timm, the hub's client and the network each have their own
        raise SpanboxError(f"the backbone {name!r} cannot be loaded: {str(error).strip().splitlines()[0]}") from error


def _is_news(record: logging.LogRecord) -> bool:
    """timm warns of the classifier's weights, which a backbone leaves out on purpose."""
    return not record.getMessage().startswith("Unexpected keys")


def standardised(pictures: torch.Tensor, mean: tuple[float, ...], std: tuple[float, ...]) -> torch.Tensor:
    """From uint8 RGB of shape `(n, height, width, 3)` to what a backbone takes, still with channels last in memory."""
    shift, scale = (torch.tensor(values, device=pictures.device) * 255 for values in (mean, std))
    return ((pictures - shift) / scale).permute(0, 3, 1, 2)
