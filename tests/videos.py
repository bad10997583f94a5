"""Boxes in videos, for tests."""

import numpy as np

from spanbox import Dataset, Items, Regions


def boxes_in_video(rows, classes=("a",), fps=10, scored=True, **known):
    """From rows of frame, track, label, x, y and perhaps score. A box is 40 pixels square."""
    table = np.array([[*row, 1][:6] for row in rows], float).reshape(-1, 6)
    frame, track, label, x, y, score = table.T
    columns = {"frame": frame, "track": track, "score": score if scored else None}
    regions = Regions.from_corners(0 * frame, label, np.column_stack([x, y, x + 40, y + 40]), **columns)
    return Dataset(Items.of(["v"], 2, kind="video", fps=[fps], **known), tuple(classes), regions)


def frames_by_track(tracks):
    return [tracks.frame[tracks.regions.track == track].tolist() for track in np.unique(tracks.regions.track)]


def scene(seed, size=(320, 180)):
    """A smooth, colourful picture."""
    import cv2

    return cv2.resize(np.random.default_rng(seed).integers(0, 256, (size[1] // 20, size[0] // 20, 3), np.uint8), size)


def film(name, pictures, fps=10):
    import av

    with av.open(name, "w") as container:
        stream = container.add_stream("mpeg4", fps, width=pictures[0].shape[1], height=pictures[0].shape[0])
        for pixels in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    return name
