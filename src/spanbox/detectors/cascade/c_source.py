"""A cascade as one C99 file, which searches a picture as `CascadeDetector.find` does."""

from pathlib import Path

import numpy as np

from spanbox.boost.c_text import rendered
from spanbox.boost.model import USUAL_STD
from spanbox.core.errors import require
from spanbox.core.thresholds import Thresholds
from spanbox.detectors.cascade.model import SAME_OBJECT, SCALE_STEP, SMALLEST_ZOOM, VOTER, CascadeDetector
from spanbox.detectors.cascade.sliding_window import FLAT, Cascade


def c_source(detector: CascadeDetector, name: str) -> bytes:
    """`name` is the prefix of the public names. A model without thresholds keeps all its boxes."""
    depths = {cascade.forest.depth for cascade in detector.cascades}
    require(len(depths) == 1, "this cascade's classes have trees of different depths, which C cannot hold")
    lowest = (detector.thresholds or Thresholds.of(0)).for_classes(detector.classes)
    return rendered(
        Path(__file__).with_name("cascade.c.jinja"),
        name,
        classes=detector.classes,
        thresholds=lowest.clip(0, 2),  # scores lie from 0 to 1, and C has no literal for infinity
        cascades=[_tables(cascade) for cascade in detector.cascades],
        channels=3 if detector.colour else 1,
        depth=depths.pop(),
        std=USUAL_STD,
        flat=FLAT,
        scale_step=SCALE_STEP,
        smallest_zoom=SMALLEST_ZOOM,
        same_object=SAME_OBJECT,
        voter=VOTER,
    )


def _tables(cascade: Cascade) -> dict[str, object]:
    window = cascade.window
    return {
        "window": window,
        "zooms": np.array([window.smallest, window.largest]).clip(max=1e9),
        "last_threshold": float(cascade.thresholds[-1]),
        "nodes": cascade.forest.nodes,
        "leaves": cascade.forest.leaves.astype(np.float32),
        "thresholds": cascade.thresholds.astype(np.float32),
    }
