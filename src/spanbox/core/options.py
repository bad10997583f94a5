"""Hand a function's keyword options on to the parts that take them."""

from collections.abc import Mapping
from typing import Any


def split_options(options: Mapping[str, Any], *shapes: type) -> list[Any]:
    """For each `TypedDict` or dataclass, the options that it declares. A misspelt one is never dropped silently."""
    if unknown := set(options).difference(*(shape.__annotations__ for shape in shapes)):
        raise TypeError(f"unknown options: {', '.join(sorted(unknown))}")
    return [{key: value for key, value in options.items() if key in shape.__annotations__} for shape in shapes]
