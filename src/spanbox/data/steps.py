"""What all recipe steps share."""

import re
from typing import Annotated

import msgspec

Count = Annotated[int, msgspec.Meta(ge=0, le=1_000_000_000)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e9)]


def _step_name(class_name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "-", class_name).lower()


class Step(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="step", tag=_step_name):
    """A table in a recipe's `steps`. Its class name, in lower case with hyphens, is its `step`."""

    @property
    def name(self) -> str:
        return _step_name(type(self).__name__)
