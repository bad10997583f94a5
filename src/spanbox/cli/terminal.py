"""Results go to standard output; progress and notes go to standard error."""

import io
import sys
import threading
import time
from typing import TYPE_CHECKING

from spanbox.runtime.progress import Check, Stage

if TYPE_CHECKING:
    from spanbox.core.results import Result

_QUIET_SECONDS = 0.7  # quick work shows no bar, and does not pay for importing one
_FIRST_LINE_SECONDS = 2
_LINE_SECONDS = 10


class Bar:
    """A progress bar on a terminal, and a line now and then in a log.

    A thread of its own draws it, so that work which cannot count its steps still shows that it goes on.
    """

    def __enter__(self) -> None:
        self._latest: tuple[str, float, float] = ("", 0, 0)
        self._checks: tuple[Check, ...] = ()
        self._shown = 0
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._draw if sys.stderr.isatty() else self._log, daemon=True)
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()
        self._print(self._new_lines())

    def __call__(self, stage: str, done: float, total: float) -> None:
        self._latest = stage, done, total
        if isinstance(stage, Stage):
            self._checks = stage.checks

    def _new_lines(self) -> list[str]:
        """The checks of a training that have not been shown yet."""
        new = self._checks[self._shown :]
        self._shown += len(new)
        return list(map(str, new))

    def _state(self) -> tuple[str, float | None, str]:
        """The stage, the share of it that is done if that is known, and a training's loss."""
        stage, done, total = self._latest
        loss = f", loss {stage.loss:.3f}" if isinstance(stage, Stage) and stage.loss is not None else ""
        return (stage, done / total, loss) if done < total else ("Working", None, "")

    def _log(self) -> None:
        started, due = time.monotonic(), _FIRST_LINE_SECONDS
        while not self._ended.wait(0.5):
            self._print(self._new_lines())
            if (seconds := time.monotonic() - started) >= due:
                stage, share, loss = self._state()
                done = "" if share is None else f": {share:.0%}"
                self._print([f"{stage}{done}{loss} ({seconds:.0f} s)"])
                due += _LINE_SECONDS

    def _draw(self) -> None:
        if self._ended.wait(_QUIET_SECONDS):
            return
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as live:
            shown, task = "", live.add_task("", total=None)
            while not self._ended.wait(0.1):
                self._print(self._new_lines())
                stage, share, loss = self._state()
                if stage != shown:
                    live.remove_task(task)
                    shown = stage
                    task = live.add_task("", total=None if share is None else 1)
                live.update(task, completed=share, description=escape(stage) + loss)

    @staticmethod
    def _print(lines: list[str]) -> None:
        for line in lines:
            print(line, file=sys.stderr, flush=True)


BAR = Bar()


def show(result: Result, as_json: bool = False) -> int:
    """Print a result, and return the exit status."""
    BAR.__exit__()
    for note in result.notes:
        print(f"note: {note}", file=sys.stderr)
    if as_json:
        import msgspec

        # JSON is UTF-8, whatever the terminal's encoding.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        print(msgspec.json.encode(result.to_json()).decode(), flush=True)
    else:
        print(result, flush=True)
    return 1 if getattr(result, "faults", None) else 0
