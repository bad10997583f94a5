"""From videos to the snippet features that the model takes, and from snippets back to seconds."""

from collections.abc import Callable, Iterator

import numpy as np

from spanbox.core.arrays import Array
from spanbox.core.dataset import Items
from spanbox.core.errors import SpanboxError, StrPath, some
from spanbox.core.regions import Regions
from spanbox.detectors.options import DetectOptions
from spanbox.detectors.ssn.model import Settings
from spanbox.features.manifest import read_feature_manifest
from spanbox.io.npz import ArrayStore, snippet_arrays
from spanbox.media.video import probe


def resampled(features: Array, count: int) -> Array:
    """`count` snippets over the same duration, as float32."""
    if count == len(features):
        return features.astype(np.float32)
    places = ((np.arange(count) + 0.5) * len(features) / count - 0.5).clip(0, len(features) - 1)
    below = places.astype(int)
    share = (places % 1).astype(np.float32)[:, None]
    return np.asarray(
        features[below] * (1 - share) + features[np.minimum(below + 1, len(features) - 1)] * share, np.float32
    )


def at_rate(features: Array, duration: float, rate: float, id_: object) -> Array:
    count = max(round(duration * rate), 1)
    if not 1 / 8 < (count + 2) / (len(features) + 2) < 8:
        cause = f"{len(features):,} snippets in {duration:g} s is far from the usual {rate:.3g} a second"
        raise SpanboxError(cause, f"video {id_}")
    return resampled(features, count if abs(count - len(features)) > 1 + 0.05 * count else len(features))


def stored_features(items: Items, source: StrPath, model: Settings | None) -> Iterator[Array]:
    """Each video's. Of a later version than a model was trained on, it gets the channels that it knows."""
    made = read_feature_manifest(source)
    arrays = snippet_arrays(items, ArrayStore(source), "features")
    if not (made and model and model.extraction) or made.extraction == model.extraction:
        return arrays
    if not made.extraction.includes(model.extraction):
        cause = f"was made with {made.extraction}, but the model needs {model.extraction}"
        raise SpanboxError(f"{cause}; run `spanbox features` again with those settings", source)
    return (values[:, : model.channels] for values in arrays)


def video_features(items: Items, settings: Settings, options: DetectOptions) -> Iterator[Array]:
    """Each video's, from `--features` or else from the video itself."""
    extraction = settings.extraction
    if options.features is not None:
        return stored_features(items, options.features, settings)
    if extraction is None:
        raise SpanboxError("this model was not trained on the output of `spanbox features`, so it needs --features")
    if missing := items.id[items.path == ""].tolist():
        raise SpanboxError(f"the videos {some(missing)} are missing; give --videos or --features")
    from spanbox.features.extractor import Extractor

    extractor = Extractor(extraction, options.device)
    return (extractor.features(path, probe(path)) for path in items.path)


def in_seconds_of_video(
    find: Callable[[Array], Regions], settings: Settings, features: Array, id_: object, duration: float
) -> Regions:
    if features.shape[1] != settings.channels:
        cause = f"its features have {features.shape[1]} channels, but the model takes {settings.channels}"
        raise SpanboxError(cause, f"video {id_}")
    duration = duration or len(features) / settings.rate
    features = at_rate(features, duration, settings.rate, id_)
    spans = find(features)
    low, high = ((ends * duration / len(features)).round(3).clip(0, duration) for ends in (spans.low, spans.high))
    return spans.moved(low, high)
