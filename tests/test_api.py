import inspect
import json
from dataclasses import fields

import pytest
from inputs import FAR, A, B, bars, dataset, pets, write
from parsers import STORED

import spanbox
from spanbox import SpanboxError, evaluate, load
from spanbox.data import check, convert, stats
from spanbox.detectors.options import DetectOptions, TrainOptions
from spanbox.formats.options import PredOptions, ReadOptions, WriteOptions
from spanbox.metrics.options import ScoreOptions


def test_a_misspelt_option_is_refused_whatever_the_input():
    one = dataset([(0, "a", 0, 0, 9, 9, 0.5)])
    for call in (
        lambda: spanbox.evaluate(one, one, protocl="coco"),
        lambda: spanbox.data.convert(one, "out", too="yolo"),
        lambda: spanbox.data.stats(one, image="x"),
        lambda: spanbox.train(one, "m", detector="cascade", step=1),
    ):
        with pytest.raises(TypeError, match="unexpected keyword argument"):
            call()


def public_functions():
    for package in (spanbox, spanbox.data, spanbox.proposals, spanbox.boost):
        yield from (value for name in package.__all__ if inspect.isfunction(value := getattr(package, name)))
    yield spanbox.Accumulator


@pytest.mark.parametrize("function", list(public_functions()), ids=lambda f: f"{f.__module__}.{f.__name__}")
def test_options_are_typed_keywords_that_agree_with_their_declaration(function):
    parameters = inspect.signature(function).parameters
    assert all(p.kind != p.VAR_KEYWORD and p.annotation is not p.empty for p in parameters.values())
    groups = {"images": ReadOptions, "cluster": WriteOptions, "protocol": ScoreOptions, "pred_time_unit": PredOptions}
    groups |= {"minutes": TrainOptions, "min_size": DetectOptions}
    for telling, group in groups.items():
        if telling in parameters and function.__name__ not in ("run_study", "write_vec"):
            for spec in (spec for spec in fields(group) if spec.metadata):
                assert (parameters[spec.name].default, parameters[spec.name].annotation) == (spec.default, spec.type)
                assert function is spanbox.Accumulator or f"{spec.name}: {spec.metadata['help']}" in function.__doc__


@pytest.mark.parametrize(
    ("call", "option"),
    [
        (lambda: spanbox.train("pets", "m", detector="cascade", backbone="resnet18"), "backbone"),
        (lambda: spanbox.train("pets", "m", detector="dense", backgrounds="pets"), "backgrounds"),
        (lambda: spanbox.train("t.csv", "m", detector="ssn", image_size=64), "image_size"),
        (lambda: spanbox.detect(STORED / "cascade.safetensors", "pets", regression=False), "regression"),
        (lambda: spanbox.detect(STORED / "cascade.safetensors", "pets/images", subset="val"), "subset"),
        (lambda: load("pets", time_unit="frames"), "time_unit"),
        (lambda: load("t.csv", images="pets"), "images"),
        (lambda: stats(load("pets"), format="voc"), "format"),
        (lambda: spanbox.proposals.generate("t.csv", "l.txt", scores={}, overlap=0.5), "overlap"),
        (lambda: spanbox.boost.train("pets", "m.bin", depth=3), "depth"),
    ],
)
def test_an_option_that_does_not_apply_is_an_error(call, option):
    pets(count=2), write("t.csv", "video,start,end,label\nv,0,1,run\n")
    with pytest.raises(SpanboxError, match=f"`{option}` .* does not apply"):
        call()


def test_results_and_tables_are_at_home_in_a_notebook():
    truth = dataset([(0, "<b>", *A), (1, "x|y", *B)], ["<b>", "x|y"])
    detections = dataset([(0, "<b>", *A, 0.9), (1, "<b>", *FAR, 0.4), (1, "x|y", *FAR, 0.2)], ["<b>", "x|y"])
    scores = evaluate(truth, detections, per_class=True, matches=True)
    write("l.txt", "# 1\nv\n10\n1\n1\n1 2 6\n2\n1 1 1 2 6\n0 0 0 7 9\n")
    spanbox.write_vec("b.vec", *bars(6, 2))
    for shown, rows in (
        (truth, 2),
        (truth.items, 2),
        (detections.regions, 3),
        (scores, 3),
        (scores.matches, 4),
        (spanbox.compare(truth, {"a": detections, "b": detections}, resamples=100, iou=0.5), 5),
        (stats(truth), 2),
        (check(pets(count=2)), 0),
        (convert("pets", "out"), 1),
        (spanbox.read_list("l.txt"), 2),
        (spanbox.proposals.recall("l.txt"), 100),
        (spanbox.proposals.sample("l.txt"), 3),
        (spanbox.boost.predict(STORED / "stumps.bin", "b.vec"), 6),
        (spanbox.boost.evaluate(STORED / "stumps.bin", "b.vec"), 2),
    ):
        assert len(shown) == len(shown.to_pandas()) == rows and shown
        assert json.dumps(shown.to_dict()) and "<b>" not in shown._repr_html_()
    assert "<td>&lt;b&gt;</td>" in scores._repr_html_() and "<td>x|y</td>" in scores._repr_html_()
    assert scores.to_pandas()["threshold@0.9"].tolist() == [0.9] * 3 and scores.to_dict()["map"] == 0.5
    assert detections.to_dict()["class"] == ["<b>", "<b>", "x|y"] and detections.to_dict()["xmax"] == [10, 60, 60]
    assert "data:image/png" in spanbox.preview("pets", "sheet.png")._repr_html_()


def test_cocos_numbers_have_names_and_positions():
    coco = evaluate(dataset([(0, "a", *A)]), dataset([(0, "a", 0, 0, 10, 6, 1)]), protocol="coco").coco
    assert coco[1] == coco.AP50 == coco["AP50"] == 1 and coco.AP75 == 0 and len(coco) == 12 and coco[:1] == (coco.AP,)
