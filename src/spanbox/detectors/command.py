"""A user's own detector: two programs, given as argument lists with placeholders. No shell is involved."""

import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from spanbox.core.errors import SpanboxError

PLACEHOLDERS = ("train", "test", "model", "predictions", "steps", "seed")
_PLACEHOLDER = re.compile(rf"\{{({'|'.join(PLACEHOLDERS)})\}}")
_LOG_LINES = 10


def run_command(arguments: Sequence[str], values: Mapping[str, object], folder: Path, log: Path) -> None:
    """Run in `folder`, with all output in `log`. Other braces in the arguments stay as they are."""

    def value_of(found: re.Match[str]) -> str:
        if found[1] not in values:
            raise SpanboxError(f"{found[0]} is not known to this command; it has {', '.join(values)}")
        return str(values[found[1]])

    filled = [_PLACEHOLDER.sub(value_of, argument) for argument in arguments]
    with log.open("wb") as output:
        try:
            status = subprocess.run(
                filled, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            ).returncode
        except OSError as error:
            raise SpanboxError(f"{filled[0]} cannot be started: {error.strerror}") from error
    if status:
        ending = "\n".join(log.read_text("utf-8", "replace").splitlines()[-_LOG_LINES:])
        raise SpanboxError(f"{filled[0]} ended with status {status}:\n{ending}")
