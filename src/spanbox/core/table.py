"""Equal-length, read-only columns that are sliced and joined together."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from spanbox.core.arrays import Array
from spanbox.core.errors import SpanboxError


def column(dtype: type, *, blank: object = 0, required: bool = False) -> Any:
    """Declare a column. `blank` stands in for an optional column when a table without it joins one with it."""
    metadata = {"dtype": dtype, "blank": blank}
    return field(metadata=metadata) if required else field(default=None, metadata=metadata)


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """The base of `Regions` and `Items`. The first column is required and sets the length."""

    def __post_init__(self) -> None:
        rows = len(self)
        for spec in self.__dataclass_fields__.values():
            if (values := getattr(self, spec.name)) is None:
                continue
            if "dtype" in spec.metadata:
                values = np.ascontiguousarray(values, spec.metadata["dtype"]).view()
                values.flags.writeable = False
                object.__setattr__(self, spec.name, values)
            if len(values) != rows:
                raise SpanboxError(f"column {spec.name} has {len(values)} rows, not {rows}")

    def __len__(self) -> int:
        return len(getattr(self, next(iter(self.__dataclass_fields__))))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self):,} rows: {', '.join(self._present())})"

    def __getitem__(self, rows: Array | slice) -> Self:
        """The rows that a mask, an index array or a slice selects."""
        if isinstance(rows, np.ndarray) and rows.dtype == bool and len(rows) == len(self):
            rows = np.flatnonzero(rows)  # once, and not for each column
        return replace(self, **{name: _taken(values, rows) for name, values in self._present().items()})

    def _present(self) -> dict[str, Any]:
        return {name: values for name in self.__dataclass_fields__ if (values := getattr(self, name)) is not None}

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


def _taken(values: Any, rows: Array | slice) -> Any:
    """`values[rows]`. For columns of several numbers a row, `take` is several times as fast as indexing."""
    by_number = isinstance(rows, np.ndarray) and rows.dtype.kind == "i" and isinstance(values, np.ndarray)
    return values.take(rows, 0) if by_number else values[rows]
