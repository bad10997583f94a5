"""A video's frames by their numbers, from its file or from a folder with a picture for each."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from spanbox.core.arrays import Floats, Ints, Objects, Pixels, objects
from spanbox.core.dataset import Items
from spanbox.core.errors import SpanboxError, StrPath
from spanbox.io.name_matcher import match_names
from spanbox.io.names import IMAGE_SUFFIXES, files_below, stem
from spanbox.media.cuts import CutFinder, find_cuts
from spanbox.media.headers import ImageFile
from spanbox.media.pixels import load_pixels, resized
from spanbox.media.timeline import Timeline
from spanbox.media.video import picture_size, pictures_at, read_timeline

_SEQUENCE_FRAMES = "img1"  # MOTChallenge's folder


@dataclass(frozen=True)
class Footage:
    path: str
    timeline: Timeline
    size: tuple[int, int]
    files: tuple[str, ...] = ()  # one for each frame, if `path` is a folder

    def pictures(self, frames: Ints) -> Iterator[Pixels]:
        """The rising `frames`, upright and in BGR."""
        if not self.files:
            return pictures_at(self.path, self.timeline.starts[frames], self.size)
        return (resized(load_pixels(ImageFile(self.files[frame])), *self.size) for frame in frames)

    def cuts(self) -> Floats:
        """The time of each frame that starts a shot."""
        if not self.files:
            return find_cuts(self.path, self.timeline.starts)
        finder = CutFinder()
        for time, pixels in zip(self.timeline.starts, self.pictures(np.arange(len(self.files))), strict=True):
            finder.add(time, pixels)
        return finder.cuts()


def open_footage(items: Items, row: int) -> Footage:
    """A video at the size and frame rate that its labels state, if they do, so that boxes and frames mean the same."""
    path, frames, fps = items.path[row], int(items.frames[row]), float(items.fps[row])
    if not path:
        raise SpanboxError(f"the video {items.name[row]!r} was not found; --videos names the folder")
    if Path(path).is_dir():
        files = _numbered_pictures(path, frames)
        if not fps:
            raise SpanboxError("the rate of these frames is unknown; state frameRate in seqinfo.ini", path)
        height, width = load_pixels(ImageFile(files[0])).shape[:2]
        footage = Footage(path, Timeline.steady(len(files), fps), (width, height), files)
    else:
        footage = Footage(path, _as_labelled(read_timeline(path), frames, fps, path), picture_size(path))
    width, height = items.size[row].round().astype(int).tolist()
    if not (width and height):
        return footage
    if (width - height) * (footage.size[0] - footage.size[1]) < 0:
        cause = "is {} x {} as a player shows it, but its boxes are for {} x {}".format(*footage.size, width, height)
        raise SpanboxError(cause, path)
    return replace(footage, size=(width, height))


def _as_labelled(timeline: Timeline, frames: int, fps: float, path: str) -> Timeline:
    """Labels that state another rate or count are of frames that were taken from the video at that rate."""
    if timeline.fits(frames, fps):
        return timeline
    fps = fps or frames / timeline.end
    count = math.ceil(timeline.end * fps - 0.01)
    if frames and abs(frames - count) > max(fps, 2):
        cause = f"has {timeline.frames:,} frames in {timeline.end:.1f} s, but its boxes are for {frames:,}"
        raise SpanboxError(f"{cause} in {frames / fps:.1f} s; is it another video?", path)
    return Timeline.steady(frames or count, fps)


def _numbered_pictures(folder: str, frames: int) -> tuple[str, ...]:
    numbered = sorted((int(stem(file)), file) for file in files_below(folder, IMAGE_SUFFIXES) if stem(file).isdecimal())
    numbers = [number for number, _ in numbered]
    first = min([*numbers, 1])
    if not numbers or numbers != list(range(first, first + (frames or len(numbers)))):
        wanted = f"the sequence's {frames:,} frames" if frames else "frames"
        raise SpanboxError(f"its {len(numbers):,} pictures are not {wanted}, numbered from 1 without a gap", folder)
    return tuple(file for _, file in numbered)


def sequence_folders(items: Items, root: StrPath) -> Objects:
    """Each video's folder of frames in MOTChallenge's layout at or below `root`. Empty where there is none."""
    patterns = (f"{above}{_SEQUENCE_FRAMES}/" for above in ("", "*/", "*/*/"))
    folders = sorted(folder for pattern in patterns for folder in Path(root).resolve().glob(pattern))
    names = [f"{split}/{name}" for split, name in zip(items.split, items.name, strict=True)]
    rows = match_names(names, [str(folder.parent) for folder in folders], root)
    return objects(str(folders[row]) if row >= 0 else "" for row in rows)


def described(items: Items, footage: Mapping[int, Footage]) -> Items:
    """The videos with the size, frame count and rate of their footage, which goes by row."""
    size, frames, fps = items.size.copy(), items.frames.copy(), items.fps.copy()
    for row, video in footage.items():
        size[row], frames[row], fps[row] = video.size, video.timeline.frames, round(video.timeline.mean_rate, 6)
    return replace(items, size=size, frames=frames, fps=fps)
