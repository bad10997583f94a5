"""What the C exporters share: literals that keep users' text as text, and filling in a template."""

import re
from pathlib import Path

from spanbox.core.arrays import Array
from spanbox.core.errors import require


def require_identifier(name: str) -> None:
    require(re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name), "--name must be a C identifier")


def string_literal(text: object) -> str:
    """Safe in a comment too, and free of trigraphs, since all other punctuation is escaped."""
    escaped = (
        chr(byte) if re.match(r"[\w .-]", chr(byte), re.ASCII) else f"\\{byte:03o}" for byte in str(text).encode()
    )
    return f'"{"".join(escaped)}"'


def number_list(values: Array) -> str:
    """The values between commas, each with enough digits to be read back exactly."""
    literal = "{:.8e}f".format if values.dtype == "float32" else repr
    return ", ".join(map(literal, values.ravel().tolist()))


def rendered(template: Path, name: str, **values: object) -> bytes:
    """`name` is the prefix of the public names. The template has the filters `string` and `numbers`."""
    import jinja2

    require_identifier(name)
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"string": string_literal, "numbers": number_list}
    return environment.from_string(template.read_text(encoding="utf-8")).render(name=name, **values).encode()
