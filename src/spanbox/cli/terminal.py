"""Results go to standard output; progress and notes go to standard error."""

import sys
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spanbox.core.results import Result

_QUIET_SECONDS = 0.3  # quick work shows no bar, and does not pay for importing one
_LOG_SECONDS = 10


class Bar:
    """A progress bar on a terminal, and a line now and then in a log."""

    def __enter__(self) -> None:
        self._live: Any = None
        self._stage, self._due = "", time.monotonic() + _QUIET_SECONDS

    def __exit__(self, *_: object) -> None:
        if self._live is not None:
            self._live.stop()
            self._live = None

    def __call__(self, stage: str, done: float, total: float) -> None:
        if (now := time.monotonic()) < self._due:
            return
        if not sys.stderr.isatty():
            print(f"{stage}: {done / max(total, 1e-9):.0%}", file=sys.stderr, flush=True)
            self._due = now + _LOG_SECONDS
            return
        if self._live is None:
            from rich.console import Console
            from rich.markup import escape
            from rich.progress import Progress

            self._live, self._escape = (
                Progress(console=Console(stderr=True), transient=True, redirect_stdout=False),
                escape,
            )
            self._task = self._live.add_task("")
            self._live.start()
        if stage != self._stage:
            self._live.reset(self._task, description=self._escape(stage))
        self._live.update(self._task, completed=done, total=total)
        self._stage, self._due = stage, now + 0.05


BAR = Bar()


def tell(notes: Iterable[object]) -> None:
    BAR.__exit__()
    for note in notes:
        print(f"note: {note}", file=sys.stderr)


def show(result: "Result", as_json: bool = False) -> int:
    """Print a result, and return the exit status."""
    tell(result.notes)
    if as_json:
        import msgspec

        print(msgspec.json.encode(result.to_json()).decode(), flush=True)
    else:
        print(result, flush=True)
    return 1 if getattr(result, "faults", None) else 0
