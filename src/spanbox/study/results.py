"""What a study found, as values, text and a report."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from spanbox.core.errors import Note
from spanbox.core.results import markdown_table, rounded
from spanbox.metrics.scores import Scores, precision_cells
from spanbox.report.page import Cells, Page, Section
from spanbox.study.ranking import Estimate, Gap


@dataclass(frozen=True)
class Outcome:
    """One recipe's steps, what each left, the test classes that it cannot know, and its scores by seed."""

    steps: list[dict[str, Any]]
    counts: list[dict[str, Any]]
    dropped: list[str]
    scores: dict[int, Scores]


@dataclass(frozen=True)
class Study:
    report: str
    method: list[str]
    verdict: str
    ranking: dict[str, Estimate]
    gaps: list[Gap]
    recipes: dict[str, Outcome]
    left_out: list[str]  # training images with a copy in the test set
    failures: dict[str, str]
    notes: tuple[Note, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "notes"}

    def ranking_cells(self) -> Cells:
        rows = [
            [
                name,
                rounded(e.value),
                f"{e.low:.4f} to {e.high:.4f}",
                ", ".join(rounded(s.map) for s in self.recipes[name].scores.values()),
            ]
            for name, e in self.ranking.items()
        ]
        return ["Recipe", "Mean MAP", "Interval", "By seed"], rows

    def __str__(self) -> str:
        failed = [f"Failed: {arm}: {cause}" for arm, cause in self.failures.items()]
        return "\n".join([markdown_table(*self.ranking_cells()), self.verdict, *failed, f"Report: {self.report}"])

    def page(self, pictures: Mapping[str, tuple[str, str]]) -> Page:
        """`pictures` has each recipe's samples, embedded and as a file name."""
        sections = [Section("Method", self.method)]
        for name, outcome in self.recipes.items():
            settings = [
                "",
                *(
                    ", ".join(f"{k} = {v}" for k, v in step.items() if k != "step" and v is not None)
                    for step in outcome.steps
                ),
            ]
            rows = [
                [c["step"], text, c["images"], c["boxes"], c["classes"]]
                for c, text in zip(outcome.counts, settings, strict=True)
            ]
            texts = [f"Test classes that it was not trained on: {', '.join(outcome.dropped)}."] * bool(outcome.dropped)
            sections.append(
                Section(
                    name, texts, [(["Step", "Settings", "Images", "Boxes", "Classes"], rows)], False, *pictures[name]
                )
            )
            sections += [
                Section(
                    f"{name}, seed {seed}",
                    [f"Results on overall objects ({scores.objects})"],
                    [precision_cells(scores)],
                )
                for seed, scores in outcome.scores.items()
            ]
        gaps = [
            [f"{g.better} - {g.worse}", f"{g.value:+.4f}", f"{g.low:+.4f} to {g.high:+.4f}", "yes" if g.real else "no"]
            for g in self.gaps
        ]
        tables = [self.ranking_cells(), *([(["Pair", "Difference", "Interval", "Real"], gaps)] if gaps else [])]
        sections.append(Section("Ranking", [self.verdict], tables))
        if self.failures:
            sections.append(Section("Failed arms", [f"{arm}: {cause}" for arm, cause in self.failures.items()]))
        if self.left_out:
            sections.append(
                Section("Training images left out", ["Each has a copy in the test set.", ", ".join(self.left_out)])
            )
        return Page("Augmentation study", self.verdict, sections)
