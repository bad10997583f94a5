"""Charts, as the bytes of a picture."""

import io
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from spanbox.core.arrays import Array, Floats
from spanbox.core.dataset import Dataset
from spanbox.report.marks import colour_of

# Users' names are text, not TeX; and equal results give equal files.
STYLE: Any = {
    "text.parse_math": False,
    "svg.hashsalt": "spanbox",
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_PROPOSAL_LANES = 12


def saved(figure: Figure, format: str) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format=format, dpi=110, metadata={"Date": None} if format == "svg" else None)
    return buffer.getvalue()


@rc_context(STYLE)
def timelines(truth: Dataset, proposals: Dataset | None, format: str) -> bytes:
    """A row for each video: its truths on top, and below them the proposals that fit best."""
    from spanbox.core.iou import best_iou

    videos, regions = len(truth.items), truth.regions
    figure = Figure((12, 1 + videos * (0.75 if proposals is None else 1.3)), layout="constrained")
    for item, axes in enumerate(figure.subplots(videos, squeeze=False)[:, 0]):
        own = regions[regions.item == item]
        axes.broken_barh(
            np.hstack([own.low, own.size]), (0, 1), facecolors=list(map(colour_of, own.label)), edgecolor="white"
        )
        if proposals is not None:
            offered = proposals.regions[proposals.regions.item == item]
            target, iou = best_iou(offered, own)
            order = np.lexsort([-iou, target]) if len(own) else np.arange(len(offered))
            rank = np.arange(len(order)) - np.searchsorted(target[order], target[order])
            for lane in range(_PROPOSAL_LANES):
                rows = order[(rank == lane) & ((target[order] >= 0) | (not len(own)))]
                shades = [(0.1, 0.1, 0.1, 0.2 + 0.8 * value) for value in iou[rows]]
                axes.broken_barh(
                    np.hstack([offered.low[rows], offered.size[rows]]), (-0.25 - lane * 0.17, 0.1), facecolors=shades
                )
        axes.set(xlim=(0, max(truth.items.size[item, 0], own.high.max(initial=1e-9))), yticks=[])
        axes.set_title(str(truth.items.id[item])[-90:], loc="left", fontsize=9)
        axes.spines["left"].set_visible(False)
    handles = [Patch(color=colour_of(c), label=f" {truth.classes[c][:30]}") for c in np.unique(regions.label)[:24]]
    if proposals is not None:
        handles.append(Patch(color="#444", label="best proposals (darker: higher IoU)"))
    figure.legend(handles=handles, loc="outside lower center", ncols=6, frameon=False, fontsize=9)
    return saved(figure, format)


@rc_context(STYLE)
def model_insight(curve: Floats, attention: Array, format: str) -> bytes:
    """A classifier's learning curve, and how much each pixel weighs in it."""
    figure = Figure((10, 4), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(3, 2))
    for name, values in zip(("training", "held out"), curve.T, strict=True):
        if not np.isnan(values).all():
            left.plot(
                np.arange(1, len(values) + 1),
                values,
                marker="o" if len(values) < 3 else "",
                label=f"{name}: {values[-1]:.3f}",
            )
    left.set(title="Learning curve", xlabel="Round", ylabel="Accuracy")
    left.locator_params("x", integer=True)
    left.grid(alpha=0.25)
    left.legend(loc="lower right")
    figure.colorbar(
        right.imshow(attention / max(attention.mean(), 1e-12), cmap="magma"), label="Weight, against the mean"
    )
    right.set(title="Pixels that the model looks at", xticks=[], yticks=[])
    return saved(figure, format)
