"""What a study found, as values, text and a report."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from spanbox.core.errors import Note
from spanbox.core.results import Result, markdown_table, rounded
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

    def sections(self, name: str, picture: str, picture_file: str) -> Iterator[Section]:
        settings = [
            ", ".join(f"{key} = {value}" for key, value in step.items() if key != "step" and value is not None)
            for step in ({}, *self.steps)  # the first count is that of the input
        ]
        rows = [
            [count["step"], text, count["images"], count["boxes"], count["classes"]]
            for count, text in zip(self.counts, settings, strict=True)
        ]
        texts = [f"Test classes that it was not trained on: {', '.join(self.dropped)}."] if self.dropped else []
        table = ["Step", "Settings", "Images", "Boxes", "Classes"], rows
        yield Section(name, texts, [table], picture=picture, picture_file=picture_file)
        for seed, scores in self.scores.items():
            heading = f"Results on overall objects ({scores.objects})"
            yield Section(f"{name}, seed {seed}", [heading], [precision_cells(scores)])


@dataclass(frozen=True)
class Study(Result):
    report: str
    method: list[str]
    verdict: str
    ranking: dict[str, Estimate]
    gaps: list[Gap]
    recipes: dict[str, Outcome]
    left_out: list[str]  # training images with a copy in the test set
    failures: dict[str, str]
    notes: tuple[Note, ...] = ()

    def records(self) -> list[dict[str, Any]]:
        return [{"recipe": name, "map": e.value, "low": e.low, "high": e.high} for name, e in self.ranking.items()]

    def ranking_cells(self) -> Cells:
        rows = []
        for name, estimate in self.ranking.items():
            by_seed = ", ".join(rounded(scores.map) for scores in self.recipes[name].scores.values())
            rows.append([name, rounded(estimate.value), f"{estimate.low:.4f} to {estimate.high:.4f}", by_seed])
        return ["Recipe", "Mean MAP", "Interval", "By seed"], rows

    def __str__(self) -> str:
        failed = [f"Failed: {arm}: {cause}" for arm, cause in self.failures.items()]
        return "\n".join([markdown_table(*self.ranking_cells()), self.verdict, *failed, f"Report: {self.report}"])

    def page(self, pictures: Mapping[str, tuple[str, str]]) -> Page:
        """`pictures` has each recipe's samples, embedded and as a file name."""
        sections = [Section("Method", self.method)]
        for name, outcome in self.recipes.items():
            sections += outcome.sections(name, *pictures[name])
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
