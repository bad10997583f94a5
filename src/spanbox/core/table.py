"""Equal-length, read-only columns that are sliced and joined together."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from spanbox.core.arrays import Array
from spanbox.core.errors import require


def column(dtype: type, *, blank: object = 0, required: bool = False) -> Any:
    """Declare a column. `blank` stands in for an optional column when a table without it joins one with it."""
    metadata = {"dtype": dtype, "blank": blank}
    return field(metadata=metadata) if required else field(default=None, metadata=metadata)


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """The base of `Regions` and `Items`. The first column is required and sets the length."""

    def __post_init__(self) -> None:
        for spec in fields(self):
            if (values := getattr(self, spec.name)) is None:
                continue
            if "dtype" in spec.metadata:
                values = np.ascontiguousarray(values, spec.metadata["dtype"]).view()
                values.flags.writeable = False
                object.__setattr__(self, spec.name, values)
            require(len(values) == len(self), f"column {spec.name} has {len(values)} rows, not {len(self)}")

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self):,} rows: {', '.join(self._present())})"

    def __getitem__(self, rows: Array | slice) -> Self:
        """The rows that a mask, an index array or a slice selects."""
        return replace(self, **{name: values[rows] for name, values in self._present().items()})

    def _present(self) -> dict[str, Any]:
        return {spec.name: values for spec in fields(self) if (values := getattr(self, spec.name)) is not None}

    def _filled(self, name: str) -> Any:
        """A column, or what stands in for it."""
        if (values := getattr(self, name)) is not None:
            return values
        metadata = self.__dataclass_fields__[name].metadata
        return np.full(len(self), metadata["blank"], metadata["dtype"])

    @classmethod
    def join(cls, tables: Sequence[Self]) -> Self:
        """The rows of all tables, end to end."""
        joined = {}
        for name in {name for table in tables for name in table._present()}:
            parts = [table._filled(name) for table in tables]
            joined[name] = np.concatenate(parts) if isinstance(parts[0], np.ndarray) else type(parts[0]).join(parts)
        return cls(**joined)
