"""Write pictures as a video that ordinary players open: H.264 in MP4."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import numpy as np

from spanbox.core.arrays import Floats, Pixels
from spanbox.core.errors import Setback, optional_module

_TICK = Fraction(1, 90_000)
_BT709 = 1  # FFmpeg's number for it


def write_video(path: Path, pictures: Iterable[Pixels], size: tuple[int, int], edges: Floats) -> None:
    """Each BGR picture is on screen from one of the `edges`, in seconds, to the next."""
    av = optional_module("av", "video")
    width, height = (side + side % 2 for side in size)  # the colours have half the resolution
    counts = np.arange(len(edges))
    ticks = counts + np.maximum.accumulate(np.rint(edges / float(_TICK)).astype(np.int64) - counts)  # at least 1 apart
    rate = Fraction((len(edges) - 1) / (edges[-1] - edges[0])).limit_denominator(1001)
    scaler = av.video.reformatter.VideoReformatter()
    try:
        with av.open(f"file:{path}", "w", "mp4", options={"movflags": "faststart"}) as container:
            settings = {"preset": "veryfast", "crf": "20", "bf": "0"}
            stream = container.add_stream("h264", rate or 1, settings, width=width, height=height, pix_fmt="yuv420p")
            stream.codec_context.time_base, stream.codec_context.colorspace = _TICK, _BT709

            def encode(frame: object) -> None:
                for packet in stream.encode(frame):
                    # Without its length, the last frame would have that of the one before it, or none.
                    packet.duration = int(ticks[np.searchsorted(ticks, packet.pts) + 1] - packet.pts)
                    container.mux(packet)

            for tick, pixels in zip(ticks[:-1], pictures, strict=True):
                if (width, height) != size:
                    pixels = np.pad(pixels, ((0, height - size[1]), (0, width - size[0]), (0, 0)), "edge")
                frame = av.VideoFrame.from_ndarray(pixels, "bgr24")
                frame = scaler.reformat(frame, format="yuv420p", dst_colorspace="ITU709")
                frame.pts, frame.time_base = int(tick), _TICK
                encode(frame)
            encode(None)
    except av.FFmpegError as error:
        raise Setback(f"the video cannot be written ({error.strerror})", path) from error
