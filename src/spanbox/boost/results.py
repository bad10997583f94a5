"""What training, scoring and prediction return."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from spanbox.core.arrays import Ints
from spanbox.core.errors import Note
from spanbox.core.results import Result, markdown_table, rounded


@dataclass(frozen=True)
class Accuracy(Result):
    """Accuracy, and its mean over the classes. Both are `None` when there was nothing to score."""

    part: str  # which images were scored
    images: int
    accuracy: float | None
    balanced_accuracy: float | None
    classes: dict[str, dict[str, int]]
    model: str | None = None  # where it was saved
    rounds: int | None = None
    notes: tuple[Note, ...] = ()

    @classmethod
    def of(cls, truth: Ints, predicted: Ints, classes: Sequence[object], part: str, **more: Any) -> Accuracy:
        counts, right = (np.bincount(labels, minlength=len(classes)) for labels in (truth, truth[truth == predicted]))
        present = np.flatnonzero(counts)
        by_class = {str(classes[c]): {"images": int(counts[c]), "right": int(right[c])} for c in present.tolist()}
        if not len(truth):
            return cls(part, 0, None, None, {}, **more)
        balanced = float((right[present] / counts[present]).mean())
        return cls(part, len(truth), float(right.sum() / len(truth)), balanced, by_class, **more)

    def records(self) -> list[dict[str, Any]]:
        return [{"class": name, **counts} for name, counts in self.classes.items()]

    def __str__(self) -> str:
        lines = [f"Wrote {self.model}: {self.rounds:,} rounds"] if self.model else []
        if self.accuracy is None:
            return "\n".join([*lines, f"There is no image in {self.part} to score."])
        right = sum(counts["right"] for counts in self.classes.values())
        rows = [(name, c["images"], rounded(c["right"] / c["images"])) for name, c in self.classes.items()]
        lines += [
            f"Scored {self.part}: {self.images:,} images",
            f"Accuracy: {self.accuracy:.6f} ({right:,} of {self.images:,})",
            f"Balanced accuracy: {self.balanced_accuracy:.6f}",
            markdown_table(("Class", "Images", "Right"), rows),
        ]
        return "\n".join(lines)


@dataclass(frozen=True)
class Predictions(Result):
    """In input order. `probabilities` are those of the predicted labels."""

    labels: list[int | str]
    probabilities: list[float]
    names: Sequence[str] = ()
    notes: tuple[Note, ...] = ()

    def to_json(self) -> dict[str, Any]:
        names = {"names": self.names} if self.names else {}
        return {"labels": self.labels, "probabilities": self.probabilities, **names}

    def records(self) -> list[dict[str, Any]]:
        rows = zip(self.names or range(1, len(self.labels) + 1), self.labels, self.probabilities, strict=True)
        return [{"name": name, "label": label, "probability": probability} for name, label, probability in rows]

    def __str__(self) -> str:
        return "\n".join("{name}\t{label}\t{probability:.4f}".format(**record) for record in self.records())
