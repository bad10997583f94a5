"""What a tool's file holds and no region does. `data fix` writes it back where it can, and else asks first."""

from dataclasses import dataclass
from typing import Any

from spanbox.core.errors import Note

OTHER_SHAPES = "other shapes"  # the field of a picture in which a writer gets its `Verbatim`


class Verbatim(list[Any]):
    """A picture's shapes as the tool wrote them. They cannot be moved, and only that tool's writer takes them."""


@dataclass(frozen=True)
class Loss(Note):
    """Counts people's work that the data set lacks."""


@dataclass(frozen=True)
class SetAside(Loss):
    """The same, of shapes that are in the items' column `verbatim`."""
