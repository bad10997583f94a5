"""The exposure table as a page, with a timeline of each video and a picture of each appearance."""

from collections.abc import Mapping

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from spanbox.core.arrays import Ints, grouped, pieces
from spanbox.core.dataset import Dataset
from spanbox.core.notebook import embedded
from spanbox.core.regions import Regions
from spanbox.media.footage import Footage
from spanbox.report.charts import STYLE, saved
from spanbox.report.marks import colour_of, marks_of
from spanbox.report.page import Card, Page, Section
from spanbox.report.pictures import close_up, encoded
from spanbox.runtime.progress import Progress, tracked
from spanbox.tracking.exposure import Exposure
from spanbox.tracking.screen_time import Appearances

_MOST_CARDS, _MOST_LANES = 2000, 60  # more would make a page that browsers choke on


def exposure_page(
    exposure: Exposure,
    appearances: Appearances,
    tracks: Dataset,
    truth: Regions | None,
    footage: Mapping[int, Footage],
    progress: Progress,
) -> Page:
    spans = appearances.spans
    shown = np.zeros(len(spans), bool)
    shown[np.argsort(-spans.regions.volume, kind="stable")[:_MOST_CARDS]] = True
    texts = ["Shares are of the screen, while the class is on it. Boxes and tracks that overlap count once."]
    if not shown.all():
        texts.append(f"Only the {_MOST_CARDS:,} longest appearances have a picture.")
    texts += [f"Note: {note}." for note in exposure.notes]
    sections = [Section("Time on screen", texts, [exposure.cells()], sortable=True)]
    true = pieces(*(Regions.empty(1) if truth is None else truth).by_item(len(spans.items)))
    rows_of = pieces(*grouped(spans.regions.item, len(spans.items)))
    for item, rows in tracked(enumerate(rows_of), len(rows_of), "Drawing", progress):
        title, own = str(spans.items.id[item]), spans.regions[rows]
        if not len(own) and not len(true[item]):
            sections.append(Section(title, ["Nothing is on screen."]))
            continue
        both = Regions.join([own, true[item]])
        seconds = np.bincount(both.label, both.volume + 1e-9)
        labels = np.argsort(-seconds, kind="stable")[: np.count_nonzero(seconds)]
        texts = ["The true spans are the black lines."] if len(true[item]) else []
        if len(labels) > _MOST_LANES:
            texts.append(f"The timeline has the {_MOST_LANES} classes that are on screen longest.")
        chart = _timeline(own, true[item], labels[:_MOST_LANES], spans.classes, spans.items.duration[item])
        cards = _cards(rows[shown[rows]], appearances, tracks, footage.get(item))
        sections.append(Section(title, texts, picture=embedded(chart, "png"), gallery=cards))
    return Page("Exposure", exposure.summary, sections)


def _clock(seconds: float, places: int = 1) -> str:
    minutes, rest = divmod(round(seconds, places), 60)
    hours = f"{minutes // 60:.0f}:{minutes % 60:02.0f}" if minutes >= 60 else f"{minutes:.0f}"
    return f"{hours}:{rest:0{places + 2 + bool(places)}.{places}f}"


@rc_context(STYLE)
def _timeline(spans: Regions, truth: Regions, labels: Ints, classes: tuple[str, ...], duration: float) -> bytes:
    figure = Figure((10, 0.6 + 0.26 * len(labels)), layout="constrained")
    axes = figure.subplots()
    for lane, label in enumerate(labels):
        own, true = spans[spans.label == label], truth[truth.label == label]
        # The edge keeps a short span of a long video visible.
        bars = np.hstack([own.low, own.size]).tolist()
        axes.broken_barh(bars, (lane - 0.35, 0.5), color=colour_of(label), linewidth=0.5)
        axes.hlines(np.full(len(true), lane + 0.3), true.low[:, 0], true.high[:, 0], "black", linewidth=2)
    end = max(duration, spans.high.max(initial=1e-3), truth.high.max(initial=0))
    axes.set(xlim=(0, end), ylim=(len(labels) - 0.4, -0.6), axisbelow=True)
    axes.set_yticks(range(len(labels)), [" ".join(classes[label].split())[:30] for label in labels])
    steps = (0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800)
    step = next((step for step in steps if end / step <= 12), 3600 * np.ceil(end / 3600 / 12))
    ticks = np.arange(0, end + 1e-6, step)
    axes.set_xticks(ticks, [_clock(tick, int(step < 1)) for tick in ticks])
    axes.grid(alpha=0.25)
    return saved(figure, "png")


def _cards(rows: Ints, appearances: Appearances, tracks: Dataset, video: Footage | None) -> list[Card]:
    """In the order of their starts. The picture is of the box with the highest score."""
    spans, pictures = appearances.spans.regions, {}
    if video is not None:
        by_frame = rows[np.argsort(tracks.frame[appearances.best_box[rows]])]
        boxes = tracks.regions[appearances.best_box[by_frame]]
        frames = video.pictures(np.asarray(boxes.frame))
        for row, mark, pixels in zip(by_frame, marks_of(boxes, tracks), frames, strict=True):
            pictures[row] = embedded(encoded(close_up(pixels, [mark._replace(text="")])), "jpeg")
    cards = []
    for row in rows[np.argsort(spans.low[rows, 0], kind="stable")]:
        start, end, share = spans.low[row, 0], spans.high[row, 0], appearances.largest_share[row]
        size = "" if np.isnan(share) else f", up to {share:.1%} of the screen"
        text = f"{_clock(start)} to {_clock(end)}: {end - start:.1f} s{size}"
        cards.append(Card(tracks.classes[spans.label[row]], text, pictures.get(row, "")))
    return cards
