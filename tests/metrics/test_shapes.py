"""Masks, keypoints and oriented boxes, beside the tools whose figures are published."""

import contextlib
import copy
import io
import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import coco_json, files, notes_of, read_json, write
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import spanbox
from spanbox import Accumulator, Dataset, Items, Masks, OrientedBoxes, Polygons, Regions, SpanboxError, evaluate
from spanbox.formats.loader import read_dataset
from spanbox.formats.options import ReadOptions
from spanbox.metrics.iou_types import pairs_of
from spanbox.metrics.protocols import protocol_named

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
SEEDS = st.integers(0, 2**32)


def reference(truth, found, kind, sigmas=None):
    with contextlib.redirect_stdout(io.StringIO()):
        known = COCO()
        known.dataset = copy.deepcopy(truth) | {"info": {}}
        known.createIndex()
        evaluation = COCOeval(known, known.loadRes(copy.deepcopy(found)), kind)
        if sigmas is not None:
            evaluation.params.kpt_oks_sigmas = np.array(sigmas)
        evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    return [None if value < 0 else pytest.approx(value, abs=1e-9) for value in evaluation.stats]


@pytest.mark.parametrize(
    ("truth", "found", "kind"),
    [
        ("masks/gt.json", "masks/dt.json", "segm"),
        ("keypoints/coco4.gt.json", "keypoints/coco4.dt.json", "keypoints"),
        ("keypoints/mini_train.gt.json", "keypoints/mini_train.simulated.dt.json", "keypoints"),
    ],
)
def test_real_results_score_as_in_pycocotools(shared, command, truth, found, kind):
    expected = reference(read_json(shared / truth), read_json(shared / found), kind)
    assert command("eval", shared / truth, shared / found, "--iou-type", kind, "--json").json["coco"] == expected


def test_results_without_boxes_are_scored_by_their_shapes_and_others_say_that_they_can_be(shared):
    truth, found = shared / "masks/gt.json", shared / "masks/dt.json"
    scores = evaluate(truth, found)
    assert list(scores.coco) == reference(read_json(truth), read_json(found), "segm")
    assert "Protocol coco on masks" in str(scores)
    assert list(evaluate(truth, found, iou_type="bbox", protocol="coco").coco) == reference(
        read_json(truth), read_json(found), "bbox"
    )
    assert "--iou-type segm" in notes_of(evaluate(shared / "lvis/gt.json", shared / "lvis/simulated.dt.json"))


@pytest.mark.parametrize("kind", ["bbox", "segm"])
def test_an_lvis_file_gets_the_figures_of_lvis_api(shared, command, kind):
    ran = command("eval", shared / "lvis/gt.json", shared / "lvis/simulated.dt.json", "--iou-type", kind, "--json")
    assert ran.json["lvis"] == pytest.approx(read_json(shared / "lvis/answers.json")[kind]["stats"], abs=1e-9)


def as_rle(rings):
    rle = coco_masks.merge(coco_masks.frPyObjects(rings, 160, 200))
    return {"size": rle["size"], "counts": rle["counts"].decode()}


def mask_case(seed):
    """Crowds as lists of runs, several rings, empty masks, tied scores and tied IoUs."""
    random = np.random.default_rng(seed)

    def rings():
        centre, radius = random.choice([40, 60, 120], 2), random.choice([8, 25, 70])
        angles = np.linspace(0, 2 * np.pi, random.choice([4, 7]), endpoint=False)
        ring = centre + radius * random.choice([1, 0.8]) * np.column_stack([np.cos(angles), np.sin(angles)])
        return [own.ravel().round(2).tolist() for own in (ring, ring / 2)[: 1 + (random.random() < 0.2)]]

    annotations = []
    for _ in range(30):
        polygon, is_crowd = rings(), random.random() < 0.15
        masks = Masks.from_polygons(Polygons.from_lists([polygon]), np.array([[200, 160]]))
        shape = {"size": [160, 200], "counts": masks.runs(0)} if is_crowd else polygon
        fields = {"segmentation": shape, "iscrowd": int(is_crowd), "area": int(masks.area[0])}
        annotations.append((int(random.integers(1, 4)), int(random.integers(1, 3)), [0, 0, 9, 9], fields))
    truth = coco_json("abc", annotations)
    for image in truth["images"]:
        image |= {"width": 200, "height": 160}
    shapes = [as_rle([[0, 0, 0, 0, 0, 0]] if random.random() < 0.05 else rings()) for _ in range(150)]
    places = random.integers(1, [4, 3], (150, 2)).tolist()
    return truth, [
        {"image_id": image, "category_id": category, "segmentation": shape, "score": round(random.random(), 1)}
        for (image, category), shape in zip(places, shapes, strict=True)
    ]


def keypoint_case(seed):
    """Crowds, people without a labelled point, tied scores, and over 20 detections in an image."""
    random = np.random.default_rng(seed)
    annotations, found = [], []
    for _ in range(14):
        image, low, size = int(random.integers(1, 3)), random.uniform(0, 200, 2), random.uniform(20, 160, 2)
        places = low + size * random.random((5, 2))
        seen = random.integers(0, 3, (5, 1)) * (random.random() < 0.75)
        fields = {
            "keypoints": np.hstack([places * (seen > 0), seen]).ravel().tolist(),
            "num_keypoints": int((seen > 0).sum()),
        }
        fields |= {"area": size.prod() / 2, "iscrowd": int(random.random() < 0.1)}
        annotations.append((image, 1, [*low.tolist(), *size.tolist()], fields))
        for noise in random.choice([1, 4, 15], 4):
            points = np.hstack([places + random.normal(0, noise, (5, 2)), np.ones((5, 1))]).ravel().tolist()
            found.append({"image_id": image, "category_id": 1, "keypoints": points, "score": round(random.random(), 1)})
    return coco_json("ab", annotations), found


@settings(max_examples=15)
@given(SEEDS)
def test_generated_masks_score_as_in_pycocotools(seed):
    truth, found = mask_case(seed)
    files({"t.json": truth, "p.json": found})
    assert list(evaluate("t.json", "p.json", iou_type="segm").coco) == reference(truth, found, "segm")


@settings(max_examples=15)
@given(SEEDS)
def test_generated_keypoints_score_as_in_pycocotools(seed):
    (truth, found), sigmas = keypoint_case(seed), [0.03, 0.05, 0.07, 0.09, 0.11]
    files({"t.json": truth, "p.json": found})
    assert list(evaluate("t.json", "p.json", sigmas=sigmas).coco) == reference(truth, found, "keypoints", sigmas)


def test_keypoints_need_their_sigmas_and_their_number():
    truth, found = keypoint_case(0)
    files(
        {"t.json": truth, "p.json": found, "short.json": [row | {"keypoints": row["keypoints"][:12]} for row in found]}
    )
    for path, options, cause in (
        ("p.json", {}, "each of the 5 keypoints of 'cat'.*Give --sigmas"),
        ("p.json", {"sigmas": [0.1, 0.1]}, "has 2 values"),
        ("short.json", {"sigmas": 0.1}, "has 4 keypoints, not 5"),
        ("p.json", {"iou_type": "segm"}, "the truth has no masks"),
        ("p.json", {"iou_type": "bbox", "sigmas": 0.1}, "does not apply"),
    ):
        with pytest.raises(SpanboxError, match=cause):
            evaluate("t.json", path, **options)
    truth["categories"][0]["sigmas"] = [0.1] * 5
    files({"own.json": truth})
    assert evaluate("own.json", "p.json").coco == evaluate("t.json", "p.json", sigmas=0.1).coco


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"segmentation": {"size": [160, 200], "counts": [5, 40000]}}, r"result \[3\]: the mask's runs do not add up"),
        ({"segmentation": {"size": [80, 100], "counts": [5, 7995]}}, "a mask is 100 x 80, but its image is 200 x 160"),
        ({"segmentation": [[1, 2, 3, 4, 5, 6, 7]]}, r"result \[3\]: a polygon is not"),
        ({"segmentation": None}, r"result \[3\]: needs a `bbox`"),
    ],
)
def test_a_bad_shape_is_an_error_with_its_place(change, cause):
    truth, found = mask_case(0)
    found[3] |= change
    files({"t.json": truth, "p.json": found})
    with pytest.raises(SpanboxError, match=cause):
        evaluate("t.json", "p.json")


def oriented(corners, item=None, **columns):
    boxes = OrientedBoxes(np.reshape(corners, (-1, 4, 2)).astype(float))
    bounds = np.hstack(boxes.bounds(*np.zeros((2, len(boxes), 2))))
    item = np.arange(len(boxes)) if item is None else item
    return Regions.from_corners(item, np.zeros(len(boxes)), bounds, oriented=boxes, **columns)


def ious_row_by_row(first, second):
    pairs = pairs_of(oriented(first), oriented(second), protocol_named("dota", 2))
    return np.bincount(pairs.query, pairs.iou, len(first))


def test_oriented_ious_are_those_of_the_dota_kit(shared):
    first, second, expected = zip(*read_json(shared / "dota/iou_pairs.json"), strict=True)
    assert ious_row_by_row(first, second) == pytest.approx(expected, abs=1e-9)


@settings(max_examples=20)
@given(SEEDS)
def test_oriented_ious_are_those_of_painted_pixels_for_dented_and_mirrored_quadrilaterals_too(seed):
    random = np.random.default_rng(seed)
    angles = (np.arange(4) + random.uniform(0, 0.8, (2, 10, 4))) * np.pi / 2 * random.choice([-1, 1], (2, 10, 1))
    quads = random.uniform(900, 1100, (2, 10, 1, 2)) + random.uniform(60, 800, (2, 10, 4, 1)) * np.stack(
        [np.cos(angles), np.sin(angles)], -1
    )
    first, second = (coco_masks.frPyObjects(side.reshape(10, 8).tolist(), 2000, 2000) for side in quads)
    assert ious_row_by_row(*quads) == pytest.approx(np.diag(coco_masks.iou(first, second, [0] * 10)), abs=3e-3)
    assert ious_row_by_row(quads[0], quads[0]) == pytest.approx(1)


def test_crossed_oriented_boxes_do_not_match_though_their_upright_boxes_are_one():
    rising, falling = (
        OrientedBoxes.from_angles(np.array([[50, 50]]), np.array([[80, 8]]), np.array([angle])).corners
        for angle in (0.785, -0.785)
    )
    truth = Dataset(Items.of([1], 2), ("ship",), oriented(rising))
    found = Dataset(truth.items, ("ship",), oriented([falling, rising], [0, 0], score=[0.9, 0.8]))
    assert evaluate(truth, found, protocol="dota").map == 0.5 and evaluate(truth, found).map == 1


def as_batches(truth, found, kind):
    """What a training loop has of each image."""
    key = {"segm": "masks", "keypoints": "keypoints", "obb": "oriented"}[kind]
    for item in range(len(truth.items)):
        sides = []
        for regions in (side.regions[side.regions.item == item] for side in (truth, found)):
            if kind == "segm":
                masks = (
                    regions.masks
                    if regions.polygons is None
                    else Masks.join(
                        [regions.masks, Masks.from_polygons(regions.polygons, truth.items.size[regions.item])]
                    )[np.arange(len(regions)) + len(regions) * regions.polygons.present]
                )
                shapes = np.array([coco_masks.decode({"size": [160, 200], "counts": text}) for text in masks.texts()])
            else:
                shapes = regions.keypoints.points if kind == "keypoints" else regions.oriented.corners
            sides.append({key: shapes, "labels": regions.label})
            if regions.score is None:
                sides[-1] |= {"boxes": regions.corners, "iscrowd": regions.is_crowd, "area": regions.object_area}
            else:
                sides[-1]["scores"] = regions.score
        yield [sides[0]], [sides[1]]


@pytest.mark.parametrize("kind", ["segm", "keypoints", "obb"])
def test_thresholds_mistakes_matches_comparisons_and_the_accumulator_serve_every_kind(kind):
    labels, results = keypoint_case(1) if kind == "keypoints" else mask_case(1)
    if kind == "obb":
        random = np.random.default_rng(0)
        for row in (*labels["annotations"], *results):
            box = OrientedBoxes.from_angles(
                np.array([[80, 80]]), random.uniform(40, 60, (1, 2)) * [1, 0.3], random.random(1)
            )
            row |= {"obb": box.corners.ravel().tolist(), "segmentation": None, "area": box.areas()[0]}
    files({"t.json": labels, "p.json": results, "half.json": results[::2]})
    options = {"iou_type": kind, "protocol": "coco", "sigmas": 0.07 if kind == "keypoints" else None}
    scores = evaluate("t.json", "p.json", matches=True, mistakes=True, confidence=0.95, **options)
    outcome = scores.matches.outcome
    assert (
        np.count_nonzero(outcome == "true_positive") + np.count_nonzero(outcome == "false_negative") == scores.objects
    )
    assert np.nanmin(scores.matches.iou) >= 0.5 and 0 < scores.map < 1
    assert sum(mistake.map_cost for mistake in scores.mistakes.kinds) > 0
    comparison = spanbox.compare("t.json", ["p.json", "half.json"], resamples=100, **options)
    assert comparison.detectors["p.json"].coco == scores.coco != comparison.detectors["half.json"].coco
    truth, scorer = spanbox.load("t.json"), Accumulator(["cat", "dog"], **options)
    for batch in as_batches(truth, spanbox.load_detections("p.json", truth), kind):
        scorer.update(*batch)
    assert scorer.result().map == pytest.approx(scores.map, abs=1e-12)


@given(
    st.lists(st.sampled_from([0, 7, -3.25, 0.1, 640.07, 1e-7, 0.1 + 0.2, 123456789.012345, -0.0]), max_size=14),
    st.integers(0, 9),
)
def test_the_quick_reader_of_polygons_agrees_with_the_thorough_one(numbers, cut):
    shapes = [[numbers], [numbers[:cut], numbers[cut:]], numbers, None, [[1, 1, 9, 1.5, 4, 9]]]
    write(
        "t.json",
        json.dumps(
            coco_json("a", [(1, 1, [1, 1, 9, 9], {"segmentation": own}) for own in shapes]), indent=cut % 2 or None
        ),
    )
    quick, thorough = (
        read_dataset("t.json", ReadOptions(skip_bad=True), details=details, shapes=True) for details in (False, True)
    )
    assert quick.regions.polygons.to_lists() == thorough.regions.polygons.to_lists() and quick.notes == thorough.notes


def test_lvis_lists_follow_their_classes_through_a_merge(shared):
    truth = spanbox.load(shared / "lvis/gt.json")
    found = spanbox.load_detections(shared / "lvis/simulated.dt.json", truth)
    mine = coco_json(["mine.jpg"], [], {5: "unicorn"})
    files({"mine.json": mine})
    spanbox.data.merge(["mine.json", shared / "lvis/gt.json"], "both", labels_only=True)
    assert evaluate("both", replace(found, class_ids=None)).lvis == pytest.approx(evaluate(truth, found).lvis)


def test_a_joined_class_is_checked_only_where_all_its_parts_are():
    truth = coco_json("abc", [(image, 1, [0, 0, 9, 9]) for image in (1, 2)], {1: "car", 2: "van", 3: "cat"})
    for image, absent in zip(truth["images"], ([2], [3], [1]), strict=True):
        image |= {"neg_category_ids": absent, "not_exhaustive_category_ids": []}
    truth["categories"][2]["frequency"] = "r"
    files({"t.json": truth})
    spanbox.data.build("t.json", "out", {"steps": [{"step": "rename-classes", "names": {"van": "car", "cat": "pet"}}]})
    written = read_json("out/annotations.json")
    lists = [(image["neg_category_ids"], image["not_exhaustive_category_ids"]) for image in written["images"]]
    assert lists == [([], []), ([3], [1]), ([], [])] and written["categories"][1] == {
        "id": 3,
        "name": "pet",
        "frequency": "r",
    }


def test_regions_without_an_oriented_box_are_scored_upright_and_no_result_scores_0():
    corners = [10, 10, 30, 10, 30, 30, 10, 30]
    files(
        {
            "t.json": coco_json("a", [(1, 1, [10, 10, 20, 20], {"obb": corners}), (1, 1, [50, 50, 9, 9])]),
            "none.json": [],
        }
    )
    rows = [{"bbox": [10, 10, 20, 20]}, {"obb": [54.5, 54.5, 9, 9, 0]}]
    files({"p.json": [{"image_id": 1, "category_id": 1, "score": 0.5} | row for row in rows]})
    scores = evaluate("t.json", "p.json", iou_type="obb", iou=0.99)
    assert scores.map == pytest.approx(1) and notes_of(scores).count("scored by their upright box: 1") == 2
    for kind in ("obb", "segm"):
        assert evaluate("t.json", "none.json", iou_type=kind).map == 0


def test_classes_with_fewer_keypoints_pass_through_tables_and_padded_sets():
    short, long = [20, 20, 2, 30, 25, 2], [60, 20, 2, 70, 25, 2, 65, 40, 2]
    truth = coco_json(
        ["a.png"], [(1, 1, [15, 15, 20, 20], {"keypoints": short}), (1, 2, [55, 15, 20, 30], {"keypoints": long})]
    )
    for category, names in zip(truth["categories"], (["left", "right"], ["left", "right", "tail"]), strict=True):
        category["keypoints"] = names
    padded = [
        {"image_id": "a", "category_id": name, "keypoints": own, "score": 1}
        for name, own in (("cat", [*short, 0, 0, 0]), ("dog", long))
    ]
    files({"a.png": None, "t.json": truth, "p.json": padded})
    for to in ("csv", "yolo-pose"):
        spanbox.data.convert("t.json", to, to=to)
        assert evaluate(to, "p.json", sigmas=0.05).map == 1
    spanbox.data.build("yolo-pose", "flipped", {"steps": [{"step": "flip", "horizontal": 1}]}, to="coco")
    assert read_json("flipped/annotations.json")["annotations"][0]["keypoints"] == [70, 25, 2, 80, 20, 2]


def test_oriented_boxes_that_were_cut_are_sound_as_coco(shared):
    recipe = {"steps": [{"step": "rotate", "degrees": [30, 30]}, {"step": "tile", "size": 512}]}
    spanbox.data.build(shared / "dota", "out", recipe, to="coco", skip_bad=True)
    assert [str(fault) for fault in spanbox.data.check("out", labels_only=True).faults] == []
