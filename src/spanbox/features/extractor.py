"""Describe each snippet of a video by what its middle frame shows and by how the scene and the actor move."""

import io
from itertools import batched
from pathlib import Path

import numpy as np

from spanbox.core.arrays import Array, Floats, Pixels
from spanbox.core.errors import Setback, SpanboxError, StrPath, optional_module, require, skip_or_refuse
from spanbox.core.results import Written
from spanbox.features.actor import ActorMotion
from spanbox.features.manifest import FEATURES_VERSION, Extraction, FeatureManifest
from spanbox.features.scene import scene_motion
from spanbox.io.files import existing
from spanbox.io.manifest import VERSION, write_manifest
from spanbox.io.names import VIDEO_SUFFIXES, files_by_name, skipped_files, without_suffix
from spanbox.media.video import VideoInfo, frames_at, probe, read_timeline
from spanbox.runtime.digests import digest, stamps
from spanbox.runtime.outputs import claimed, output_folder, write_whole
from spanbox.runtime.progress import Progress, part_of, silent, tracked
from spanbox.runtime.unfinished import only_writing

SNIPPET_LIMIT = 10_000_000  # of one video
_MOTION_SECONDS = 0.08  # between the two frames that are compared, whatever the frame rate
_BATCH = 32


class Extractor:
    def __init__(self, settings: Extraction, device: str | None = None) -> None:
        optional_module("timm", "torch")
        from spanbox.features.backbones import blaming_backbone, device_named, pretrained

        self.settings, self.device = settings, device_named(device)
        self.backbone = pretrained(settings.backbone, num_classes=0).eval().to(self.device)
        side, usual = settings.image_size, self.backbone.pretrained_cfg["input_size"][-1]
        advice = f"it was made for --image-size {usual}" if usual != side else "choose another --backbone"
        with blaming_backbone(settings.backbone, f"cannot describe frames at --image-size {side}", advice):
            trial = self._appearance(np.zeros((2, side, side, 3), np.uint8))
            require(trial.ndim == 2 and trial.size and np.isfinite(trial).all(), "it gives no vector of numbers")

    def features(self, path: str, video: VideoInfo, progress: Progress = silent) -> Array:
        """float16 of shape `(snippets, channels)`, spread evenly over the duration."""
        count = max(round(video.duration * self.settings.rate), 1)
        require(count <= SNIPPET_LIMIT, f"{path} would have over {SNIPPET_LIMIT:,} snippets")
        step = video.duration / count
        gap = min(max(_MOTION_SECONDS, 1.01 * video.duration / video.frames), step)
        times = ((np.arange(count)[:, None] + 0.5) * step + [-gap / 2, gap / 2 - 1e-9]).ravel()
        frames, parts = frames_at(path, times, self.settings.image_size), []
        actor_motion, apart = ActorMotion(), iter(_seconds_apart(path, times))
        for batch in batched(frames, 2 * _BATCH, strict=False):
            pairs = list(zip(batch[::2], batch[1::2], strict=True))
            columns = [self._appearance(np.array(batch[1::2])), np.array([scene_motion(*pair, gap) for pair in pairs])]
            if self.settings.follows_actor:
                columns.append(np.array([actor_motion(*pair, next(apart)) for pair in pairs]))
            parts.append(np.hstack(columns).astype(np.float16))
            progress(path, min(len(parts) * _BATCH, count), count)
        return np.concatenate(parts)

    def _appearance(self, frames: Pixels) -> Array:
        import torch

        from spanbox.features.backbones import exact_convolutions, standardised

        config = self.backbone.pretrained_cfg
        with torch.inference_mode(), exact_convolutions(self.device):
            pictures = standardised(torch.from_numpy(frames).to(self.device), config["mean"], config["std"])
            pooled = self.backbone(pictures)
        return np.asarray(pooled.clamp(-6e4, 6e4).cpu().numpy())


def _seconds_apart(path: str, times: Floats) -> Floats:
    """Between the stamps of the frames on screen at each two `times`. At 30 a second, 0.08 s is two frames or three."""
    starts = read_timeline(path).starts
    shown = starts[(np.searchsorted(starts, times.round(6), "right") - 1).clip(0)]
    return np.asarray(shown[1::2] - shown[::2])


def extract_features(
    videos: StrPath,
    output: StrPath,
    *,
    backbone: str | None = None,
    rate: float = 5,
    image_size: int = 160,
    device: str | None = None,
    skip_bad: bool = False,
    force: bool = False,
    progress: Progress = silent,
) -> Written:
    """Write an `.npy` file of snippet features for a video, or for each one in a folder. An interrupted run resumes."""
    require(0 < rate <= 100, "--rate must be above 0 and at most 100")
    require(32 <= image_size <= 1024, "--image-size must be from 32 to 1024")
    with claimed(output, force=force, inputs=[videos], folder=True):
        return _extract(videos, output, backbone, float(rate), image_size, device, skip_bad, progress)


def _extract(
    videos: StrPath,
    output: StrPath,
    backbone: str | None,
    rate: float,
    image_size: int,
    device: str | None,
    skip_bad: bool,
    progress: Progress,
) -> Written:
    if not (files := files_by_name(existing(videos), VIDEO_SUFFIXES)):
        raise SpanboxError("holds no videos", videos)
    for module in ("av", "timm"):
        optional_module(module, "torch,video")
    from spanbox.features.backbones import DEFAULT_BACKBONE

    probes, bad = _probed(files, progress)
    skip_or_refuse("unreadable videos", bad, videos, skip_bad)
    backbone = str(Path(backbone).resolve()) if backbone and Path(backbone).is_dir() else backbone
    settings = Extraction(backbone or DEFAULT_BACKBONE, rate, image_size, FEATURES_VERSION)
    extractor = Extractor(settings, device)
    with output_folder(output, digest(settings, stamps(files.values()))) as folder:
        with only_writing(folder, (f"{name}.npy" for name in probes)):
            failed = _write_arrays(extractor, probes, folder, skip_bad, progress)
        durations = {name: video.duration for name, (_, video) in probes.items() if name not in failed}
        bad += failed.values()
        require(durations, f"no video could be read: {bad[0] if bad else ''}")
        write_manifest(folder, FeatureManifest(VERSION, "features", settings, durations))
    summary = f"features of {len(durations):,} videos, {rate:g} snippets a second"
    notes = skip_or_refuse("unreadable videos", bad, videos, True) + skipped_files(videos, files.values())
    return Written(str(output), summary, notes)


def _write_arrays(
    extractor: Extractor, probes: dict[str, tuple[str, VideoInfo]], folder: Path, skip_bad: bool, progress: Progress
) -> dict[str, SpanboxError]:
    """Write those that an earlier run has not. Gives the errors of the videos that were skipped."""
    total, done, failed = sum(video.duration for _, video in probes.values()), 0.0, {}
    for name, (file, video) in probes.items():
        report = part_of(progress, "Extracting features", done, video.duration, total)
        try:
            if not (folder / f"{name}.npy").exists():
                np.save(buffer := io.BytesIO(), extractor.features(file, video, report))
                write_whole(folder / f"{name}.npy", buffer.getbuffer())
        except Setback:
            raise
        except SpanboxError as error:
            if not skip_bad:  # the other videos' work is kept for a run with --skip-bad
                raise Setback(f"{error}; --skip-bad goes on without it") from error
            failed[name] = error
        done += video.duration
    return failed


def _probed(files: dict[str, str], progress: Progress) -> tuple[dict[str, tuple[str, VideoInfo]], list[SpanboxError]]:
    """Each readable video's file and length by its name, and the others' errors."""
    probes: dict[str, tuple[str, VideoInfo]] = {}
    bad = []
    for path, file in tracked(files.items(), len(files), "Measuring videos", progress):
        if (name := without_suffix(path)) in probes:
            raise SpanboxError(f"has the same name as {probes[name][0]}; rename one", file)
        try:
            probes[name] = file, probe(file)
        except SpanboxError as error:
            bad.append(error)
    return probes, bad
