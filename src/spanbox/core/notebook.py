"""What makes a table or a result at home in a notebook."""

import base64
from collections.abc import Iterable
from html import escape
from itertools import groupby
from typing import Any

from spanbox.core.errors import optional_module

_SHOWN_ROWS = 10


class Tabular:
    """Something with rows. `len` counts the rows of `to_pandas()`."""

    def flat_columns(self) -> dict[str, Any]:
        """The rows as named columns of single values."""
        raise NotImplementedError

    def __len__(self) -> int:
        return len(next(iter(self.flat_columns().values()), ()))

    def to_dict(self) -> dict[str, Any]:
        """A plain list for each column."""
        return {name: values.tolist() for name, values in self.flat_columns().items()}

    def to_pandas(self) -> Any:
        """A `DataFrame`. This needs pandas."""
        return optional_module("pandas", "pandas").DataFrame(self.flat_columns())

    def _repr_html_(self) -> str:
        columns = self.flat_columns()
        rows = zip(*(values[:_SHOWN_ROWS].tolist() for values in columns.values()), strict=True)
        more = f"<p>and {len(self) - _SHOWN_ROWS:,} more rows</p>" if len(self) > _SHOWN_ROWS else ""
        return f"<p>{escape(repr(self))}</p>{_html_table(columns, rows)}{more}"


def _html_table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    def line(tag: str, cells: Iterable[object]) -> str:
        texts = (f"{cell:.6g}" if isinstance(cell, float) else "" if cell is None else str(cell) for cell in cells)
        return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts) + "</tr>"

    return f"<table><thead>{line('th', header)}</thead><tbody>{''.join(line('td', r) for r in rows)}</tbody></table>"


def text_as_html(text: str) -> str:
    """A result's text, with its Markdown tables as real ones."""
    parts = []
    for is_table, lines in groupby(text.splitlines(), lambda line: line.startswith("| ") and line.endswith(" |")):
        if is_table:
            header, *rows = ([cell.strip().replace(r"\|", "|") for cell in line[2:-2].split(" | ")] for line in lines)
            parts.append(_html_table(header, rows[1:]))
        elif paragraph := "<br>".join(map(escape, filter(None, lines))):
            parts.append(f"<p>{paragraph}</p>")
    return "".join(parts)


def embedded(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
