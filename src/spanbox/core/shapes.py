"""What the finer shapes of regions have in common. Each is a column of `Regions`."""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from spanbox.core.arrays import Array, Floats, Ints, Mask

Move = Callable[[Floats, Ints], Floats]  # new places for points `(n, 2)`, given the region of each


class Shapes:
    """A shape, or none, for each region."""

    @classmethod
    def blank(cls, rows: int) -> Self:
        raise NotImplementedError

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        raise NotImplementedError

    @property
    def present(self) -> Mask:
        """The regions that have such a shape."""
        raise NotImplementedError

    def __len__(self) -> int:
        raise NotImplementedError

    def __getitem__(self, rows: Array | slice) -> Self:
        raise NotImplementedError

    def replaced(self, rows: Mask, others: Self) -> Self:
        """With `others`, in their order, in place of the given rows."""
        return self.join([self, others])[np.where(rows, len(self) + rows.cumsum() - 1, np.arange(len(self)))]

    def __bool__(self) -> bool:
        return True  # also without rows, so that `polygons and ...` asks whether there is such a column
