"""Draw the README's picture from what `spanbox demo` wrote: python docs/draw_result.py demo docs/result.jpg"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import imread

import spanbox
from spanbox.report.marks import colour_of


def draw_box(axes, corners, text, colour, below=False):
    x1, y1, x2, y2 = corners
    axes.plot([x1, x2, x2, x1, x1], [y1, y1, y2, y2, y1], color=colour, linewidth=2)
    plate = {"facecolor": colour, "edgecolor": colour, "pad": 1}
    axes.text(x1, y2 + 2 if below else y1 - 2, text, color="white", va="top" if below else "bottom", bbox=plate)


def draw_picture(axes, path):
    axes.imshow(imread(path), interpolation="bicubic", aspect="auto")
    axes.set_axis_off()
    axes.autoscale(False)


def worst_label(axes, truth, detections):
    worst = spanbox.audit(truth, detections).records()[0]
    draw_picture(axes, truth.items.path[worst["item_number"] - 1])
    corners = [worst[f"suggested_{side}"] for side in ("xmin", "ymin", "xmax", "ymax")]
    draw_box(axes, corners, f"labelled {worst['class']}", "#222222")
    draw_box(axes, corners, f"{worst['kind']}: chance {worst['chance']:.2f}", "#d95f00", below=True)


def found_signs(axes, truth, kept):
    """In the first picture that has both classes."""
    item = next(item for item in kept.item if len(set(kept.label[kept.item == item])) > 1)
    draw_picture(axes, truth.items.path[item])
    own = kept[kept.item == item]
    for corners, label, score in zip(own.corners, own.label, own.score, strict=True):
        draw_box(axes, corners, f"{truth.classes[label]} {score:.2f}", colour_of(label))


def curve(axes, scores):
    matches, point = scores.matches, scores.rows[0].points[0]
    hits = np.cumsum(
        (matches.outcome == "true_positive")[np.argsort(-matches.score)][: np.isfinite(matches.score).sum()]
    )
    axes.plot(hits / scores.objects, hits / np.arange(1, len(hits) + 1), color=colour_of(2))
    axes.axhline(point.target, color="grey", linestyle=":")
    place = point.safe_recall, point.safe_precision
    axes.plot(*place, "D", color="#d95f00")
    text = f"At threshold {point.safe_threshold:.2f}, a precision\nof {point.target} holds on new data"
    axes.annotate(text, place, (0.04, 0.66), arrowprops={"arrowstyle": "->", "shrinkB": 5})
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1.02), ylim=(0.6, 1.02))


def timeline(axes, exposure):
    spans, classes = exposure.spans.regions, exposure.spans.classes
    for lane, row in enumerate(exposure.rows):
        own = spans[spans.label == classes.index(row.name)]
        colour = colour_of(["arrow", "star"].index(row.name))
        axes.broken_barh(np.hstack([own.low, own.size]), (lane, 0.4), color=colour)
        axes.text(0.3, lane - 0.1, f"{row.name}: {row.seconds:.1f} s, {row.mean_share:.0%} of the screen")
    axes.set(xlabel="Seconds", yticks=[], xlim=(0, exposure.spans.items.duration[0]), ylim=(1.7, -0.5))


def draw(demo, output):
    truth = spanbox.load(demo / "signs").subset("test")
    detections = spanbox.load_detections(demo / "found.json", truth)
    scores = spanbox.evaluate(truth, detections, iou=0.5, precision=0.9, confidence=0.95, matches=True)
    kept = detections.regions[detections.regions.score >= scores.rows[0].points[0].safe_threshold]
    figure = Figure((12.4, 2.7), layout="constrained")
    panels = figure.subplots(1, 4)
    worst_label(panels[0], truth, detections)
    found_signs(panels[1], truth, kept)
    curve(panels[2], scores)
    timeline(panels[3], spanbox.exposure(demo / "tracks.csv"))
    titles = "Check and audit the labels", "Train a detector", "Pick a threshold, and ship", "Measure time on screen"
    for number, (axes, title) in enumerate(zip(panels, titles, strict=True), 1):
        axes.set_title(f"{number}. {title}", loc="left", weight="bold")
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(output, dpi=100, pil_kwargs={"quality": 85, "subsampling": 0})


if __name__ == "__main__":
    draw(*map(Path, sys.argv[1:]))
