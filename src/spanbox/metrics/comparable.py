"""Choose the protocol and the kind of IoU, and give every region on both sides the shape that those compare."""

from dataclasses import replace

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask
from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, SpanboxError, require, some, tally
from spanbox.core.federation import is_federated
from spanbox.core.keypoints import Keypoints
from spanbox.core.masks import Masks
from spanbox.core.options import refuse_options
from spanbox.core.oriented_boxes import OrientedBoxes
from spanbox.core.polygons import Polygons
from spanbox.core.shape_iou import quad_measures
from spanbox.metrics.options import ScoreOptions
from spanbox.metrics.protocols import IOU_TYPES, Protocol, protocol_named
from spanbox.runtime.workers import in_shares

_COLUMNS = {"segm": ("masks", "polygons", "oriented"), "keypoints": ("keypoints",), "obb": ("oriented",)}
_COCO_SIGMAS = {"nose": 0.026} | {
    f"{side}_{part}": sigma
    for part, sigma in zip(
        ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle"),
        (0.025, 0.035, 0.079, 0.072, 0.062, 0.107, 0.087, 0.089),
        strict=True,
    )
    for side in ("left", "right")
}
_OBJECT_SHARE_OF_BOX = 0.53  # what Ultralytics and xtcocotools take where the truth states no area


def comparable(truth: Dataset, detections: Dataset, scoring: ScoreOptions) -> tuple[Dataset, Dataset, Protocol]:
    protocol = _protocol(truth, detections, scoring)
    kind = protocol.iou_type
    refuse_options(f"the IoU of {IOU_TYPES[kind]}", sigmas=scoring.sigmas is not None and kind != "keypoints")
    if kind == "bbox":
        more = [own for own in _COLUMNS if own in detections.unread_shapes or _has(detections, _COLUMNS[own][:2]).any()]
        if more and not scoring.iou_type:
            text = f"boxes are scored; the detections' shapes can be too, with --iou-type {' or '.join(more)}"
            detections = detections.noting([Note(text)])
        return truth, detections, protocol
    require(truth.axes == 2, "--iou-type is for images")
    if kind == "obb":
        truth, detections = _with_oriented(truth), _with_oriented(detections)
    for side, whose in ((truth, "the truth has"), (detections, "the detections have")):
        if len(side) and not _has(side, _COLUMNS[kind]).any():
            raise SpanboxError(f"{whose} no {IOU_TYPES[kind]}; --iou-type bbox scores boxes", side.source)
    if kind == "segm":
        sizes = _picture_sizes(truth, detections)
        return _with_masks(truth, sizes), _with_masks(detections, sizes), protocol
    if kind == "obb":
        return _with_upright_ones(truth), _with_upright_ones(detections), protocol
    return _with_keypoints(truth, detections, protocol, scoring.sigma_values)


def rasterised(truth: Dataset) -> Dataset:
    """The same truth with masks in place of its polygons, if nothing that the detections say is needed for that."""
    if not truth.regions.polygons or not truth.items.size.all():
        return truth
    truth = _with_masks(truth, truth.items.size.astype(np.int64))
    return replace(truth, regions=replace(truth.regions, polygons=None))


def _protocol(truth: Dataset, detections: Dataset, scoring: ScoreOptions) -> Protocol:
    kind, name = scoring.iou_type or detections.boxes_from, scoring.protocol
    if not kind and name and protocol_named(name, truth.axes).iou_type == "obb":
        kind = "obb" if detections.regions.oriented or not len(detections) else "bbox"
    if not name and is_federated(truth) and kind in ("", "bbox", "segm"):
        name = "lvis"
    return protocol_named(name, truth.axes, kind or "bbox")


def _has(dataset: Dataset, columns: tuple[str, ...]) -> Mask:
    present = (dataset.regions.has(column) for column in columns if getattr(dataset.regions, column))
    return np.logical_or.reduce([np.zeros(len(dataset), bool), *present])  # type: ignore[no-any-return]


def _boxes_in_place_of(shapes: str, dataset: Dataset, lacking: Mask) -> Dataset:
    whose = "truths" if dataset.regions.score is None else "detections"
    names = dataset.items.name[dataset.regions.item[lacking]]
    return dataset.noting(tally(f"{whose} without {shapes}, scored by their upright box", names))


def _picture_sizes(truth: Dataset, detections: Dataset) -> Ints:
    """The truth's, or else those of an image's masks. Masks of another size would be compared wrongly."""
    sizes = truth.items.size.astype(np.int64)
    for side in (truth, detections):
        if masks := side.regions.masks:
            item = side.regions.item
            if not sizes.all():
                unknown = masks.present & (sizes.min(1) == 0)[item]
                sizes[item[unknown]] = masks.size[unknown]
            differs = masks.size != sizes.take(item, 0)
            if (other := (differs[:, 0] | differs[:, 1]) & masks.present).any():
                row = other.argmax()
                found = "a mask is {} x {}, but its image is {} x {}".format(*masks.size[row], *sizes[item[row]])
                raise SpanboxError(f"{found}; resize the masks to the image", side.source, truth.items.name[item[row]])
    return sizes


def _with_masks(dataset: Dataset, sizes: Ints) -> Dataset:
    regions = dataset.regions
    if not (rows := np.flatnonzero(~regions.has("masks"))).size and regions.masks:
        return dataset
    own_sizes = sizes[regions.item[rows]]
    if not own_sizes.all() or own_sizes.max(initial=0) >= 1 << 20:
        names = some(dataset.items.name[np.unique(regions.item[rows][~own_sizes.all(1)])].tolist())
        raise SpanboxError(f"polygons need the sizes of their images, and those of {names} are unknown", dataset.source)
    source = np.arange(len(regions))  # each one's row among all the parts
    parts = [regions.masks or Masks.blank(len(regions))]
    outlined = regions.has("polygons")[rows]
    if regions.polygons and outlined.any():
        parts += _rasterised(regions.polygons, rows[outlined], own_sizes[outlined])
    if not outlined.all():
        parts += _rasterised(regions.oriented_or_upright.as_polygons(), rows[~outlined], own_sizes[~outlined])
    source[np.concatenate([rows[outlined], rows[~outlined]])] = len(regions) + np.arange(len(rows))
    masks = Masks.join(parts)[source]
    area = masks.area.astype(np.float64) if regions.area is None and regions.score is None else regions.area
    dataset = _boxes_in_place_of("a mask or polygon", dataset, ~_has(dataset, _COLUMNS["segm"]))
    return replace(dataset, regions=replace(regions, masks=masks, area=area))


def _rasterised(polygons: Polygons, rows: Ints, sizes: Ints) -> list[Masks]:
    return in_shares(
        lambda start, end: Masks.from_polygons(polygons, sizes[start:end], rows[start:end]), len(rows), 200
    )


def _with_oriented(dataset: Dataset) -> Dataset:
    """Polygons of four points are how many files hold oriented boxes."""
    regions, polygons = dataset.regions, dataset.regions.polygons
    if regions.oriented or not polygons:
        return dataset
    oriented = OrientedBoxes(polygons.quadrilaterals())
    return (
        replace(dataset, regions=replace(regions, oriented=oriented))
        if (oriented.present == polygons.present).all()
        else dataset
    )


def _with_upright_ones(dataset: Dataset) -> Dataset:
    """Every region gets an oriented box, and the upright box around that."""
    regions = dataset.regions
    oriented, lacking = regions.oriented, ~regions.has("oriented")
    if oriented is None or lacking.any():
        dataset, oriented = _boxes_in_place_of("an oriented box", dataset, lacking), regions.oriented_or_upright
    low, high, area = quad_measures(oriented.corners)
    area = area if regions.area is None else regions.area
    return replace(
        dataset, regions=replace(regions, low=low, high=high, stated_size=None, oriented=oriented, area=area)
    )


def _with_keypoints(
    truth: Dataset, detections: Dataset, protocol: Protocol, stated: tuple[float, ...] | None
) -> tuple[Dataset, Dataset, Protocol]:
    """Regions without keypoints get unlabelled ones, and the protocol gets each class's sigmas."""
    truths, regions = (side.regions for side in (truth, detections))
    true_points, points = (side.keypoints or Keypoints.blank(len(side)) for side in (truths, regions))
    counts = np.zeros(len(detections.classes), np.int64)
    np.maximum.at(counts, truths.label, true_points.counts)
    if (points.counts == counts.max()).all():  # a model gives every class as many as the longest needs
        points = replace(points, counts=counts[regions.label])
    for side, own in ((truth, true_points), (detections, points)):
        wanted = counts[side.regions.label]
        if (other := (own.counts != wanted) & (wanted > 0) & (own.present | (side is detections))).any():
            row = other.argmax()
            cause = f"a {side.classes[side.regions.label[row]]!r} has {own.counts[row]} keypoints, not {wanted[row]}"
            raise SpanboxError(cause, side.source, side.items.name[side.regions.item[row]])
    sigmas = np.ones((len(counts), counts.max()))
    for label in np.flatnonzero(counts):
        sigmas[label, : counts[label]] = _sigmas(truth, truth.classes[label], int(counts[label]), stated)
    area: Floats | None = truths.area
    if area is None:
        area = _OBJECT_SHARE_OF_BOX * truths.volume
        truth = truth.noting([Note(f"the truth states no areas, so OKS takes {_OBJECT_SHARE_OF_BOX} of each box")])
    truths = replace(truths, keypoints=replace(true_points, counts=counts[truths.label]), area=area)
    protocol = replace(protocol, sigmas=tuple(map(tuple, sigmas.tolist())))
    return replace(truth, regions=truths), replace(detections, regions=replace(regions, keypoints=points)), protocol


def _sigmas(truth: Dataset, name: str, count: int, stated: tuple[float, ...] | None) -> tuple[float, ...]:
    """Those of the option, of the class's own `sigmas`, or of COCO's people."""
    if stated is not None:
        require(len(stated) in (1, count), f"--sigmas has {len(stated)} values, but {name!r} has {count} keypoints")
        return stated
    about = (truth.extra or {}).get("categories", {}).get(name) or {}
    own = about.get("sigmas")
    if isinstance(own, list) and len(own) == count and all(isinstance(each, float) and each > 0 for each in own):
        return tuple(own)
    names = [str(each).lower().replace(" ", "_").replace("-", "_") for each in about.get("keypoints") or _COCO_SIGMAS]
    if count == len(names) and set(names) <= _COCO_SIGMAS.keys():
        return tuple(_COCO_SIGMAS[each] for each in names)
    raise SpanboxError(
        f"OKS needs to know how exactly each of the {count} keypoints of {name!r} can be placed. Give --sigmas, with "
        "one value for all or one for each, as a share of the object's size; COCO has 0.025 for eyes, 0.107 for hips",
        truth.source,
    )
