"""Backbones and devices for tests of the PyTorch parts. Importing this module needs the `torch` extra."""

import timm
import torch
from timm.models._hub import save_for_hf
from torch.overrides import TorchFunctionMode


def backbone_folder(architecture, **changes):
    """A timm folder with random weights."""
    torch.manual_seed(0)
    model = timm.create_model(architecture, **changes)
    save_for_hf(model, architecture, model_args=changes or None, safe_serialization=True)
    return architecture


class OnDevice(torch.Tensor):
    """Marks a tensor that was sent to a device, and all that is computed from it."""

    def __deepcopy__(self, memo):
        return self.detach().clone()


class WithoutFloat64(TorchFunctionMode):
    """Stands in for Apple's mps on a CPU: a tensor cannot be float64 from `.to(device)` until `.cpu()`."""

    sent = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if function is torch.Tensor.cpu:
            return result.as_subclass(torch.Tensor)
        if function is torch.Tensor.to and any(isinstance(argument, torch.device) for argument in args):
            result = result.as_subclass(OnDevice)
            self.sent += 1
        if isinstance(result, OnDevice) and result.dtype == torch.float64:
            raise TypeError(f"{function.__name__} makes float64 on the device")
        return result
