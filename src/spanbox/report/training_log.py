"""The page that a training leaves beside its model."""

from collections.abc import Sequence

from matplotlib import rc_context
from matplotlib.figure import Figure

from spanbox.core.notebook import embedded
from spanbox.core.results import rounded
from spanbox.report.charts import STYLE, saved
from spanbox.report.marks import colour_of
from spanbox.report.page import Page, Section
from spanbox.runtime.progress import Check


def training_log(title: str, lead: str, texts: Sequence[str], checks: Sequence[Check], kept: Check | None) -> Page:
    header = ("Step", "Seconds", "Loss", "Validation MAP at IoU 0.5", "At 0.5 to 0.95", "Saved")
    rows = [
        (f"{c.step:,}", f"{c.seconds:.0f}", *map(rounded, (c.loss, c.map50, c.map)), "yes" * (c is kept))
        for c in checks
    ]
    chart = embedded(_chart(checks, kept), "svg+xml")
    return Page(
        title, lead, [Section("Loss and score", texts, picture=chart), Section("Checks", tables=[(header, rows)])]
    )


@rc_context(STYLE)
def _chart(checks: Sequence[Check], kept: Check | None) -> bytes:
    scored = [check for check in checks if check.map is not None]
    figure = Figure((9 if scored else 5, 3.4), layout="constrained")
    panels = figure.subplots(1, 1 + bool(scored), sharex=True, squeeze=False)[0]
    learnt = [check for check in checks if check.loss is not None]
    panels[0].plot([check.step for check in learnt], [check.loss for check in learnt], "o-", color=colour_of(0))
    panels[0].set(ylabel="Training loss")
    if scored and kept:
        steps = [check.step for check in scored]
        panels[1].plot(steps, [check.map50 for check in scored], "o-", color=colour_of(2), label="IoU 0.5")
        panels[1].plot(steps, [check.map for check in scored], "o-", color=colour_of(3), label="IoU 0.5 to 0.95")
        panels[1].axvline(kept.step, color="grey", linestyle=":", label="saved")
        panels[1].set(ylabel="Validation MAP", ylim=(0, 1.02))
        panels[1].legend(loc="best")
    for panel in panels:
        panel.set_xlabel("Step")
        panel.set_xlim(left=0)
        panel.grid(alpha=0.25)
    return saved(figure, "svg")
