"""Equal-length, read-only columns that are sliced and joined together."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from spanbox.core.arrays import Array
from spanbox.core.errors import SpanboxError
from spanbox.core.notebook import Tabular

Selection = Array | slice | Sequence[int] | int


def column(dtype: type | None, *, blank: object = 0, required: bool = False) -> Any:
    """Declare a column. `blank` stands in for an optional column when a table without it joins one with it.

    A column without a `dtype`, such as `Polygons`, slices and joins itself.
    """
    metadata = {"dtype": dtype, "blank": blank}
    return field(metadata=metadata) if required else field(default=None, metadata=metadata)


@dataclass(frozen=True, eq=False, repr=False)
class Table(Tabular):
    """The first column is required and sets the length. A field that is no `column` holds for all rows."""

    def __post_init__(self) -> None:
        rows = None
        for name, values in self.columns().items():
            if dtype := self.__dataclass_fields__[name].metadata["dtype"]:
                values = _read_only(name, values, dtype)
                object.__setattr__(self, name, values)
            rows = len(values) if rows is None else rows
            if len(values) != rows:
                raise SpanboxError(f"column {name} has {len(values)} rows, not {rows}")

    def __len__(self) -> int:
        return len(getattr(self, next(iter(self.__dataclass_fields__))))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self):,} rows: {', '.join(self.columns())})"

    def __getitem__(self, rows: Selection) -> Self:
        """The rows that a mask, indices or a slice select. One index gives a table of that row."""
        if not isinstance(rows, slice):
            rows = np.atleast_1d(rows)
            if rows.dtype == bool and len(rows) == len(self):
                rows = np.flatnonzero(rows)  # once, and not for each column
            elif not rows.size:
                rows = rows.astype(np.int64)
            elif rows.dtype.kind not in "iu" or rows.ndim != 1:
                cause = f"select rows by indices, a slice or a mask of length {len(self)}; columns are attributes"
                raise SpanboxError(cause)
        return replace(self, **{name: _taken(values, rows) for name, values in self.columns().items()})

    def columns(self) -> dict[str, Any]:
        """The columns that the table has."""
        names = (name for name, spec in self.__dataclass_fields__.items() if spec.metadata)
        return {name: values for name in names if (values := getattr(self, name)) is not None}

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
        for name in {name for table in tables for name in table.columns()}:
            parts = [table._filled(name) for table in tables]
            joined[name] = np.concatenate(parts) if isinstance(parts[0], np.ndarray) else type(parts[0]).join(parts)
        return replace(tables[0], **joined)


def _read_only(name: str, values: Any, dtype: type) -> Array:
    try:
        typed: Array = np.ascontiguousarray(values, dtype).view()
    except (TypeError, ValueError, OverflowError) as error:
        raise SpanboxError(f"column {name} must hold numbers ({error})") from error
    if dtype is np.int64 and getattr(values, "dtype", None) != np.int64 and not np.array_equal(typed, values):
        raise SpanboxError(f"column {name} must hold a whole number for each row")
    typed.flags.writeable = False
    return typed


def _taken(values: Any, rows: Array | slice) -> Any:
    """`values[rows]`. For columns of several numbers a row, `take` is several times as fast as indexing."""
    return values.take(rows, 0) if isinstance(rows, np.ndarray) and isinstance(values, np.ndarray) else values[rows]
