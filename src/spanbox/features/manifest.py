"""What a folder of snippet features records of how it was made."""

from dataclasses import replace
from typing import Annotated

import msgspec
import numpy as np

from spanbox.core.dataset import Dataset
from spanbox.core.errors import StrPath
from spanbox.io.files import existing
from spanbox.io.manifest import read_manifest_as, require_version
from spanbox.io.name_matcher import match_names
from spanbox.media.durations import measured
from spanbox.runtime.progress import Progress

FEATURES_VERSION = 2  # 1 has the backbone's channels and the scene's motion, and 2 adds the actor's after them


class Extraction(msgspec.Struct, frozen=True):
    """How features are made from a video. A model keeps this, so that it can run on a bare one."""

    backbone: str
    rate: Annotated[float, msgspec.Meta(gt=0, le=100)]  # snippets a second
    image_size: Annotated[int, msgspec.Meta(ge=32, le=1024)]
    version: Annotated[int, msgspec.Meta(ge=1)] = 1

    @property
    def follows_actor(self) -> bool:
        return self.version >= 2

    def includes(self, other: Extraction) -> bool:
        """Whether these features begin with the other's channels."""
        return self.version >= other.version and msgspec.structs.replace(self, version=other.version) == other


class FeatureManifest(msgspec.Struct):
    version: int
    format: str
    extraction: Extraction
    durations: dict[str, float]


def read_feature_manifest(folder: StrPath) -> FeatureManifest | None:
    """What `spanbox features` recorded, if it wrote this folder."""
    if manifest := read_manifest_as(FeatureManifest, existing(folder)):
        require_version(manifest.extraction.version, FEATURES_VERSION, folder)
    return manifest


def with_feature_durations(dataset: Dataset, features: StrPath) -> Dataset:
    """Fill in the durations that the labels lack from those that `spanbox features` recorded."""
    if (manifest := read_feature_manifest(features)) is None:
        return dataset
    items = dataset.items
    rows = match_names(list(map(str, items.id)), list(manifest.durations), features)
    recorded = np.array([*manifest.durations.values(), 0])[rows, None]
    return replace(dataset, items=replace(items, size=np.where(items.size > 0, items.size, recorded)))


def with_video_lengths(dataset: Dataset, features: StrPath | None, progress: Progress) -> Dataset:
    """Durations from the features' manifest, or else from the videos."""
    dataset = with_feature_durations(dataset, features) if features is not None else dataset
    return dataset if dataset.items.size.all() else measured(dataset, progress)
