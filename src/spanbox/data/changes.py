"""The record of what `data fix` did."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from typing import Any

from spanbox.core.dataset import Dataset
from spanbox.core.regions import Regions
from spanbox.core.results import Written, counted
from spanbox.io.rows import csv_text


@dataclass(frozen=True)
class Change:
    item: str  # the name of the image or video
    change: str  # added, removed, renamed, moved, renamed and moved, clipped or skipped
    reason: str
    before: str = ""
    after: str = ""

    def __str__(self) -> str:
        what = " -> ".join(filter(None, (self.before, self.after)))
        line = f"{self.item}: {self.change} {what} ({self.reason})".removeprefix(": ")
        return " ".join(line.split())


@dataclass(frozen=True)
class Fixed(Written):
    """What was written, and every way in which it differs from the input."""

    changes: tuple[Change, ...] = ()
    changes_path: str = ""

    def records(self) -> list[dict[str, Any]]:
        return list(map(asdict, self.changes))

    def __str__(self) -> str:
        listed = f"Wrote {self.changes_path}: {counted({'changes': len(self.changes)})}"
        return "\n".join([*map(str, self.changes), listed, super().__str__()])


def changes_table(changes: list[Change]) -> bytes:
    return csv_text({spec.name: [getattr(change, spec.name) for change in changes] for spec in fields(Change)})


def region_changes(
    dataset: Dataset, change: str, reason: str, before: Regions | None = None, after: Regions | None = None
) -> Iterator[Change]:
    """One for each row of `before`, of `after`, or of both side by side."""
    either = after if before is None else before
    assert either is not None
    texts = ([""] * len(either) if side is None else _described(side, dataset) for side in (before, after))
    for name, old, new in zip(dataset.items.name[either.item], *texts, strict=True):
        yield Change(name, change, reason, old, new)


def _described(regions: Regions, dataset: Dataset) -> list[str]:
    places = (" ".join(f"{value:.10g}" for value in corners) for corners in regions.corners.round(6).tolist())
    return [f"{dataset.classes[label]} [{place}]" for label, place in zip(regions.label, places, strict=True)]
