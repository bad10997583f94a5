"""Detected spans as SubRip or WebVTT subtitles, to check them in a player."""

import re

import numpy as np

from spanbox.core.dataset import Dataset


def subtitle_text(found: Dataset, *, web: bool) -> bytes:
    regions = found.regions[np.argsort(found.regions.low[:, 0], kind="stable")]
    assert regions.score is not None

    def clock(seconds: float) -> str:
        whole, thousandths = divmod(round(seconds * 1000), 1000)
        return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{'.' if web else ','}{thousandths:03}"

    # Players read angle brackets and braces as styling.
    names = [" ".join(re.sub(r"[<>{}&]", " ", name).split()) for name in found.classes]
    rows = enumerate(zip(regions.corners.tolist(), regions.label, regions.score, strict=True), 1)
    cues = [
        f"{n}\n{clock(start)} --> {clock(end)}\n{names[label]} {score:.2f}\n\n"
        for n, ((start, end), label, score) in rows
    ]
    return ("WEBVTT\n\n" * web + "".join(cues)).encode()
