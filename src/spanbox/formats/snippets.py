"""Arrays with a row for each snippet, one for each video: features or scores."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Annotated

import msgspec
import numpy as np

from spanbox.core.arrays import Array
from spanbox.core.dataset import Dataset, Items
from spanbox.core.errors import SpanboxError, StrPath
from spanbox.formats.durations import match_videos
from spanbox.formats.files import existing
from spanbox.formats.manifest import read_manifest_as

MOTION_CHANNELS = 55  # the last ones of `spanbox features`; the backbone's come before them


class Extraction(msgspec.Struct, frozen=True):
    """How features are made from a video. A model keeps this, so that it can run on a bare one."""

    backbone: str
    rate: Annotated[float, msgspec.Meta(gt=0, le=100)]  # snippets a second
    image_size: Annotated[int, msgspec.Meta(ge=32, le=1024)]


class FeatureManifest(msgspec.Struct):
    version: int
    format: str
    extraction: Extraction
    durations: dict[str, float]


def read_feature_manifest(folder: StrPath) -> FeatureManifest | None:
    """What `spanbox features` recorded, if it wrote this folder."""
    return read_manifest_as(FeatureManifest, existing(folder))


def snippet_arrays(items: Items, store: Mapping[str, Array], what: str) -> Iterator[Array]:
    """Each video's array. One named `VIDEO/features` or `VIDEO/scores` counts as the video's too."""
    keys, source = list(store), getattr(store, "path", None)
    rows = match_videos(list(map(str, items.id)), [key.removesuffix(f"/{what}") for key in keys], source)
    if (rows < 0).any():
        missing = ", ".join(map(str, items.id[rows < 0]))
        raise SpanboxError(f"the {what} are missing for {(rows < 0).sum():,} videos: {missing}", source)
    for id_, row in zip(items.id, rows, strict=True):
        values = np.asarray(store[keys[row]])
        if values.ndim not in (1, 2) or not values.size or values.dtype.kind not in "biuf":
            raise SpanboxError(
                f"the {what} must be numbers of shape (snippets, channels), not {values.shape}", source, f"video {id_}"
            )
        if not np.isfinite(values).all():
            raise SpanboxError(f"the {what} hold NaN or infinity", source, f"video {id_}")
        yield values.reshape(len(values), -1)


def with_feature_durations(dataset: Dataset, features: StrPath) -> Dataset:
    """Fill in the durations that the labels lack from those that `spanbox features` recorded."""
    if (manifest := read_feature_manifest(features)) is None:
        return dataset
    items = dataset.items
    rows = match_videos(list(map(str, items.id)), list(manifest.durations), features)
    recorded = np.array([*manifest.durations.values(), 0])[rows, None]
    return replace(dataset, items=replace(items, size=np.where(items.size > 0, items.size, recorded)))
