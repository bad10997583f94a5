"""What all recipe steps share."""

import re
from collections.abc import Callable
from typing import Annotated

import msgspec
import numpy as np

from spanbox.core.arrays import Floats

Draw = Callable[[int], Floats]  # the n-th uniform number of each row, for this step
Range = float | tuple[float, float]  # checked by `limit`: msgspec 0.23 crashes on constraints inside such a union
Count = Annotated[int, msgspec.Meta(ge=0, le=1_000_000_000)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e9)]


def limit(name: str, values: float | tuple[float, ...], least: float, most: float) -> None:
    if not np.size(values) or not least <= np.min(values) <= np.max(values) <= most:
        raise ValueError(f"`{name}` must be from {least:g} to {most:g}")


def _step_name(class_name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "-", class_name).lower()


class Step(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="step", tag=_step_name):
    """A table in a recipe's `steps`. Its class name, in lower case with hyphens, is its `step`."""

    @property
    def name(self) -> str:
        return _step_name(type(self).__name__)
