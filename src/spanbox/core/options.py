"""Options that several functions share are declared once, with their default and their help, as a dataclass.

The command builds its flags from that declaration. `--help` imports it, so its module must not import NumPy.
"""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from spanbox.core.errors import SpanboxError


def option(default: object, help: str, *aliases: str) -> Any:
    """Declare an option that users see. `aliases` are further flags for it."""
    return field(default=default, metadata={"help": help, "aliases": aliases})


@dataclass(frozen=True, kw_only=True)
class Options:
    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """This group's options among a function's `locals()`."""
        return cls(**{spec.name: arguments[spec.name] for spec in fields(cls) if spec.name in arguments})

    def require_only(self, applicable: Collection[str], target: str) -> None:
        """Refuse every other option that was given, since it would have no effect on `target`."""
        others = [spec for spec in fields(self) if spec.metadata and spec.name not in applicable]
        refuse_options(target, **{spec.name: getattr(self, spec.name) != spec.default for spec in others})


def refuse_options(target: str, **given: object) -> None:
    """Each keyword says whether an option that does not apply to `target` was given."""
    if name := next((name for name, value in given.items() if value), None):
        raise SpanboxError(f"the option `{name}` (--{name.replace('_', '-')}) does not apply to {target}")


def with_help_of[Function: Callable[..., Any]](*groups: type[Options]) -> Callable[[Function], Function]:
    """Add the help of the shared options that a function takes to its docstring."""

    def document(function: Function) -> Function:
        taken = inspect.signature(function).parameters
        shared = [spec for group in groups for spec in fields(group) if spec.metadata and spec.name in taken]
        lines = [f"    {spec.name}: {spec.metadata['help']}" for spec in shared]
        function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", "Options:", *lines])
        return function

    return document
