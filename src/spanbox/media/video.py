"""Videos, through PyAV. Probing, picking frames and timing frame numbers all go by one `Timeline`."""

from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from spanbox.core.arrays import Floats, Mask, Pixels
from spanbox.core.errors import SpanboxError, optional_module
from spanbox.media.headers import PIXEL_LIMIT
from spanbox.media.timeline import Timeline, on_one_clock, restarts

_BROADCAST_FORMATS = ("mpegts", "mpeg")  # they have no header, so they can be cut and joined anywhere
_SOUND_PADDING = 0.5  # seconds by which sound may outlast the picture without making the video longer
_DECIMALS = 6  # FFmpeg gives a file's start in microseconds
_RUN_UP = 5  # seconds that are decoded before the first wanted frame; some key frames only begin to refresh the picture


class VideoInfo(NamedTuple):
    frames: int
    duration: float


class _Packets(NamedTuple):
    """A row for each of the picture's packets, in the file's order. Times are seconds on a player's clock."""

    times: Floats
    shown: Mask  # an edit list may hide some
    is_key: Mask
    own_stamps: bool  # else the n-th time is that of the n-th frame to be shown, whichever packet holds it
    end: float
    duration: float


def probe(path: str) -> VideoInfo:
    timeline = read_timeline(path)
    return VideoInfo(timeline.frames, timeline.duration)


def picture_size(path: str) -> tuple[int, int]:
    """The width and height of the frames as a player shows them: upright, and with square pixels."""
    with _opened(path) as (container, stream):
        for frame in _numbered_frames(container, stream):
            width = max(round(frame.width * (stream.sample_aspect_ratio or 1)), 1)
            _check_size(width, frame.height, path)
            return (frame.height, width) if round(frame.rotation / 90) % 2 else (width, frame.height)
    raise SpanboxError("the video has no frame that can be decoded", path)


def read_timeline(path: str) -> Timeline:
    """From the packets, since headers are often wrong or silent. Only the first frame is decoded."""
    packets = _read_packets(path)
    with _opened(path) as (container, stream):
        first, _ = next(_timed_frames(container, stream, packets, path))
    shown = packets.shown & (packets.times >= first)  # a cut stream starts with frames that cannot be decoded
    return Timeline(np.sort(packets.times[shown]).clip(0), packets.end, packets.duration)


def frames_at(path: str, times: Floats, side: int) -> Iterator[Pixels]:
    """`pictures_at` in RGB, stretched to `side` x `side`."""
    return pictures_at(path, times, (side, side), "rgb24")


def pictures_at(path: str, times: Floats, size: tuple[int, int], format: str = "bgr24") -> Iterator[Pixels]:
    """The upright frame on screen at each of the rising `times`, stretched to a width and height.

    The first frame also stands for the time before it, and the last for the time after it.
    """
    if not len(times):
        return
    scaler = optional_module("av.video.reformatter", "video").VideoReformatter()

    def picture(frame: Any) -> Pixels:
        turns = round(frame.rotation / 90)
        width, height = size[::-1] if turns % 2 else size
        pixels = scaler.reformat(frame, width, height, format, interpolation="AREA").to_ndarray()
        return np.ascontiguousarray(np.rot90(pixels, turns))

    packets = _read_packets(path)
    times = np.round(times, _DECIMALS)
    earlier_keys = packets.is_key & packets.own_stamps & (packets.times <= times[0] - _RUN_UP)
    with _opened(path) as (container, stream):
        stream.codec_context.thread_type = "AUTO"
        frames = _timed_frames(container, stream, packets, path, int(np.flatnonzero(earlier_keys).max(initial=0)))
        (_, shown), wanted = next(frames), 0
        for time, frame in frames:
            if (due := int(np.searchsorted(times, time))) > wanted:
                yield from [picture(shown)] * (due - wanted)
                wanted = due
            if wanted == len(times):
                return
            shown = frame
        yield from [picture(shown)] * (len(times) - wanted)


@contextmanager
def _opened(path: str) -> Iterator[tuple[Any, Any]]:
    av = optional_module("av", "video")
    try:
        # A playlist that poses as a video must not make FFmpeg reach the network.
        with av.open(f"file:{path}", container_options={"protocol_whitelist": "file"}) as container:
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise SpanboxError("the file holds no video that can be decoded", path)
            stream = container.streams.video[0]
            _check_size(stream.codec_context.width, stream.codec_context.height, path)
            yield container, stream
    except av.FFmpegError as error:
        raise SpanboxError(f"the video cannot be read ({error.strerror})", path) from error


def _check_size(width: int, height: int, path: str) -> None:
    if width * height > PIXEL_LIMIT:
        raise SpanboxError(f"the video's frames are past the limit of {PIXEL_LIMIT:,} pixels", path)


def _read_packets(path: str) -> _Packets:
    with _opened(path) as (container, stream):
        rows, sound_end = _demuxed(container, stream)
        shown_at, decoded_at, lengths = rows[:, :3].T * float(stream.time_base)
        is_key, shown = rows[:, 3:].T > 0
        if not shown.any():
            raise SpanboxError("the video is cut off: it has no frames", path)
        lengths = np.where(lengths > 0, lengths, 1 / float(stream.average_rate or stream.guessed_rate or 25))

        # AVI and bare streams do not store when a packet is shown, and FFmpeg's guesses are out of order.
        own_stamps = container.format.name != "avi" and not np.isnan(shown_at).any()
        if not own_stamps:
            elapsed = lengths.cumsum() - lengths if np.isnan(decoded_at).any() else decoded_at - decoded_at[0]
            shown_at = elapsed + float((stream.start_time or 0) * stream.time_base)
        broadcast = container.format.name in _BROADCAST_FORMATS
        restart = restarts(decoded_at, lengths, is_key, broadcast=broadcast)
        stamps = on_one_clock(shown_at, lengths, restart)
        start, end = stamps[shown].min(), (stamps + lengths)[shown].max()
        origin = start if container.start_time is None else container.start_time / 1e6
        if not broadcast:
            _refuse_cut_off(container, stream, start, end, path)
            origin = max(origin, min(start, 0))  # sound before 0 only primes its decoder

    if not origin < end:
        raise SpanboxError("the video is damaged: its frames end before it starts", path)
    sound_goes_on = sound_end > end + _SOUND_PADDING and not restart.any()
    duration = (sound_end if sound_goes_on else end) - origin
    times = (stamps - origin).round(_DECIMALS)
    end, duration = (round(float(seconds), _DECIMALS) for seconds in (end - origin, duration))
    return _Packets(times, shown, is_key, own_stamps, end, duration)


def _demuxed(container: Any, stream: Any) -> tuple[Floats, float]:
    """Rows of pts, dts, length, is key and is shown, with NaN for a missing stamp. Also the second when sound ends."""
    rows, sound_end = array("d"), -np.inf
    for packet in container.demux(stream, *container.streams.audio):
        if not packet.size:
            continue
        if packet.stream.index == stream.index:
            row = packet.pts, packet.dts, packet.duration, packet.is_keyframe, not packet.is_discard
            rows.extend(np.nan if value is None else value for value in row)
        elif packet.pts is not None and not packet.is_discard:
            sound_end = max(sound_end, (packet.pts + (packet.duration or 0)) * float(packet.time_base))
    return np.array(rows, np.float64).reshape(-1, 5), sound_end


def _refuse_cut_off(container: Any, stream: Any, start: float, end: float, path: str) -> None:
    """A header's duration is the picture's length in some formats, and the stamp of its end in others."""
    if not stream.duration and len(container.streams) > 1:  # the file's duration may be another stream's
        return
    stated = float((stream.duration or 0) * stream.time_base) or (container.duration or 0) / 1e6
    is_length = end - start >= 0.9 * stated - 1
    is_end = abs(stated - end) <= 0.1 * (stated - start) + 1
    if not (is_length or is_end):
        raise SpanboxError(f"the video is cut off: it has {end - start:.1f} s of {stated:.1f} s", path)


def _timed_frames(
    container: Any, stream: Any, packets: _Packets, path: str, first_row: int = 0
) -> Iterator[tuple[float, Any]]:
    """Each frame in the order in which they are shown, with its time. There is at least one."""
    row, lag = -1, None
    for frame in _numbered_frames(container, stream, first_row):
        if packets.own_stamps and frame.pts is not None:
            row = frame.pts
        elif frame.dts is None:  # the decoder is being drained
            row += 1
        else:  # a decoder that reorders frames is always the same number of packets behind
            lag = frame.dts - (frame.pts or 0) if lag is None else lag
            row = frame.dts - lag
        yield float(packets.times[min(row, len(packets.times) - 1)]), frame
    if row < 0:
        raise SpanboxError("the video has no frame that can be decoded", path)


def _numbered_frames(container: Any, stream: Any, first_row: int = 0) -> Iterator[Any]:
    """Frames with rows for stamps: `pts` is that of their own packet, and `dts` that of the one last decoded."""
    av = optional_module("av", "video")
    started = False
    packets = enumerate(packet for packet in container.demux(stream) if packet.size)
    for row, packet in islice(packets, first_row, None):
        packet.pts = packet.dts = row
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            if started:
                raise
            continue  # a cut stream lacks what its first packets refer to
        started = started or bool(frames)
        yield from frames
    yield from stream.codec_context.decode(None)
