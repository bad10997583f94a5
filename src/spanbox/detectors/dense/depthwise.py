"""A quick backward pass for depthwise convolutions on the CPU.

PyTorch has no vectorised one for kernels that are strided or wider than 3, and those few layers take half of a step.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spanbox.core.arrays import Array
from spanbox.core.jit import kernel


def speed_up_depthwise(network: nn.Module) -> None:
    """Give the slow layers the quick pass. Their weights, names and results stay as they are."""
    for layer in network.modules():
        if type(layer) is nn.Conv2d and _is_slow(layer):
            layer.__class__ = _DepthwiseLayer


def _is_slow(layer: nn.Conv2d) -> bool:
    depthwise = layer.groups == layer.in_channels == layer.out_channels > 1
    plain = layer.bias is None and layer.dilation == (1, 1) and layer.padding_mode == "zeros"
    return depthwise and plain and not isinstance(layer.padding, str) and max(*layer.kernel_size, *layer.stride) > 1


class _DepthwiseLayer(nn.Conv2d):
    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.device.type != "cpu" or not self.training:
            return super().forward(inputs)
        outputs: Tensor = _Depthwise.apply(inputs, self.weight, self.stride, self.padding)
        return outputs


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, stride: Any, padding: Any) -> Tensor:
        context.save_for_backward(inputs, weight)
        context.geometry = (*stride, *padding)
        return functional.conv2d(inputs, weight, None, stride, padding, groups=len(weight))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        inputs, weight = context.saved_tensors
        taps = _channels_last(weight.transpose(0, 1))[0]
        to_inputs, to_taps = _gradients(_channels_last(gradient), _channels_last(inputs), taps, *context.geometry)
        to_weight = torch.from_numpy(to_taps).permute(2, 0, 1)[:, None]
        return torch.from_numpy(to_inputs).to(inputs.dtype).permute(0, 3, 1, 2), to_weight, None, None


def _channels_last(values: Tensor) -> Array:
    return values.detach().permute(0, 2, 3, 1).float().contiguous().numpy()


@kernel
def _gradients(
    gradient: Array, inputs: Array, taps: Array, step_down: int, step_across: int, top: int, left: int
) -> tuple[Array, Array]:
    """By the inputs `(n, height, width, channels)` and by the taps `(height, width, channels)`."""
    to_inputs, to_taps = np.zeros_like(inputs), np.zeros_like(taps)
    pictures, height, width, channels = inputs.shape
    for n in range(pictures):
        for row in range(gradient.shape[1]):
            for column in range(gradient.shape[2]):
                y, x = row * step_down - top, column * step_across - left
                for i in range(max(-y, 0), min(taps.shape[0], height - y)):
                    for j in range(max(-x, 0), min(taps.shape[1], width - x)):
                        v, u = np.uint64(y + i), np.uint64(x + j)  # unsigned indices need no test for wrapping
                        for c in range(channels):
                            to_inputs[n, v, u, c] += gradient[n, row, column, c] * taps[i, j, c]
                            to_taps[i, j, c] += gradient[n, row, column, c] * inputs[n, v, u, c]
    return to_inputs, to_taps
