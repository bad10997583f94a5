"""Videos, through PyAV. Times come from each frame's own stamp, so variable frame rates stay true."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from spanbox.core.arrays import Floats, Pixels
from spanbox.core.errors import SpanboxError, optional_module
from spanbox.media.headers import PIXEL_LIMIT


class VideoInfo(NamedTuple):
    frames: int
    duration: float


@contextmanager
def _opened(path: str) -> Iterator[tuple[Any, Any]]:
    av = optional_module("av", "video")
    try:
        # A playlist that poses as a video must not make FFmpeg reach the network.
        with av.open(f"file:{path}", options={"protocol_whitelist": "file"}) as container:
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise SpanboxError("the file holds no video that can be decoded", path)
            stream = container.streams.video[0]
            if stream.codec_context.width * stream.codec_context.height > PIXEL_LIMIT:
                raise SpanboxError(f"the video's frames are past the limit of {PIXEL_LIMIT:,} pixels", path)
            yield container, stream
    except av.FFmpegError as error:
        raise SpanboxError(f"the video cannot be read ({error.strerror})", path) from error


def probe(path: str) -> VideoInfo:
    """Count the packets, since headers are often wrong or silent. Nothing is decoded."""
    with _opened(path) as (container, stream):
        rate = float(stream.average_rate or stream.guessed_rate or 25)
        frames, start, end = 0, np.inf, -np.inf
        for packet in container.demux(stream):
            if packet.size and not packet.is_discard:
                stamp = packet.pts if packet.pts is not None else packet.dts
                time = frames / rate if stamp is None else float(stamp * packet.time_base)
                length = float((packet.duration or 0) * packet.time_base) or 1 / rate
                frames = frames + 1
                start = min(start, time)
                end = max(end, time + length)
        stated = float((stream.duration or 0) * stream.time_base) or (container.duration or 0) / 1e6
        if not frames or (end - start < 0.9 * stated - 1 and (len(container.streams) == 1 or stream.duration)):
            raise SpanboxError(f"the video is cut off: it has {max(end - start, 0):.1f} s of {stated:.1f} s", path)
    return VideoInfo(frames, round(end - start, 6))


def frames_at(path: str, times: Floats, side: int) -> Iterator[Pixels]:
    """The upright RGB frame on screen at each of the rising `times`, stretched to `side` x `side`."""

    def picture(frame: Any) -> Pixels:
        pixels = frame.to_ndarray(width=side, height=side, format="rgb24", interpolation="AREA")
        return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))

    with _opened(path) as (container, stream):
        stream.codec_context.thread_type = "AUTO"
        rate = float(stream.average_rate or 25)
        shown, first, wanted = None, None, 0
        for number, frame in enumerate(container.decode(stream)):
            time = number / rate if frame.time is None else frame.time
            first = time if first is None else first
            due = int(np.searchsorted(times, time - first - 1e-9))
            if shown is not None and due > wanted:
                yield from [picture(shown)] * (due - wanted)
                wanted = due
            shown = frame
        if shown is None:
            raise SpanboxError("the video has no frame that can be decoded", path)
        yield from [picture(shown)] * (len(times) - wanted)
