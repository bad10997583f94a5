"""IoU of boxes in tensors, for the loss and the pipeline. It has gradients, and exports."""

import torch
from torch import Tensor


def intersection_and_union(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The areas for corners `(..., 4)`, which broadcast. Each side is a table of its own, which vectorises."""
    (x1, y1, x2, y2), (u1, v1, u2, v2) = a.unbind(-1), b.unbind(-1)
    width = (torch.minimum(x2, u2) - torch.maximum(x1, u1)).clamp(min=0)
    height = (torch.minimum(y2, v2) - torch.maximum(y1, v1)).clamp(min=0)
    shared = width * height
    return shared, (x2 - x1) * (y2 - y1) + (u2 - u1) * (v2 - v1) - shared
