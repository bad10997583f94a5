"""Detected spans as SubRip or WebVTT subtitles, to check them in a player."""

import re

import numpy as np

from spanbox.core.dataset import Dataset
from spanbox.core.errors import StrPath, require
from spanbox.io.files import kind_of


def detections_text(detections: Dataset, path: StrPath) -> bytes:
    require(len(detections.items) == 1, "subtitles are for one video at a time")
    web = kind_of(path) == ".vtt"
    regions = detections.regions[np.argsort(detections.regions.low[:, 0], kind="stable")]
    assert regions.score is not None

    def clock(seconds: float) -> str:
        whole, thousandths = divmod(round(seconds * 1000), 1000)
        return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{'.' if web else ','}{thousandths:03}"

    # Players read angle brackets and braces as styling.
    names = [" ".join(re.sub(r"[<>{}&]", " ", name).split()) for name in detections.classes]
    rows = enumerate(zip(regions.corners.tolist(), regions.label, regions.score, strict=True), 1)
    cues = [
        f"{n}\n{clock(start)} --> {clock(end)}\n{names[label]} {score:.2f}\n\n"
        for n, ((start, end), label, score) in rows
    ]
    return ("WEBVTT\n\n" * web + "".join(cues)).encode()
