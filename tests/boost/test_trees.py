from pathlib import Path

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inputs import bars
from PIL import Image

import spanbox
from spanbox import SpanboxError, boost, write_vec
from spanbox.boost.forest import normalised
from spanbox.boost.holdout import sample_groups, training_part
from spanbox.boost.tree_grower import _best_splits, _gather
from spanbox.io.model_file import read_model_file, write_model_file


def folders(images, labels, names=("cat", "dog", "eel"), folder="pictures"):
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        Path(folder, names[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).resize((48, 48), Image.Resampling.NEAREST).convert("RGB").save(
            f"{folder}/{names[label]}/who{number // 5}_{number:03}.png"
        )
    return folder


def trained(method, classes):
    images, labels = bars(240, classes)
    return boost.ComparisonBoostClassifier(method, 25, depth=3).fit(images, np.array(['a"*/', "b\\", "ç"])[labels])


def test_scores_and_normalisation_equal_their_plain_twins():
    forest, images = trained("trees", 3).model_.forest, bars(150, seed=1)[0]
    assert np.array_equal(forest.scores(images), [naive.tree_scores(forest, image) for image in images])
    assert np.array_equal(forest.scores(images[:5]), forest.scores(images)[:5])
    plain = 128 + 48 * (images - images.mean((1, 2), keepdims=True)) / images.std((1, 2), keepdims=True)
    assert np.abs(normalised(images, 48) - plain.clip(0, 255)).max() < 0.55
    assert (normalised(np.full((1, 3, 3), 7, np.uint8), 48) == 128).all()


def test_the_best_split_is_the_one_that_a_regression_tree_finds():
    from sklearn.tree import DecisionTreeRegressor

    random = np.random.default_rng(0)
    by_pixel, (a, b) = random.integers(0, 256, (6, 5000), np.uint8), np.array([[0, 1, 2], [3, 4, 5]])
    differences = by_pixel[a].astype(int) - by_pixel[b]
    targets, chosen = (
        np.where((differences[1] > 40) ^ (random.random(5000) < 0.1), 15, -15).astype(np.int16),
        np.zeros((1, 3), np.int32),
    )
    _best_splits(by_pixel, targets, np.array([0, 5000]), a, b, random.random(3), chosen)
    tree = DecisionTreeRegressor(max_depth=1).fit(differences.T, targets).tree_
    assert chosen.tolist() == [[a[tree.feature[0]], b[tree.feature[0]], int(tree.threshold[0])]]


def test_real_digits_are_learnt_with_calibrated_probabilities(shared):
    digits = np.load(shared / "patches/mnist5k_28x28.npz")
    images, labels, test = digits["X"], digits["y"], np.arange(5000) % 5 == 0
    model = boost.ComparisonBoostClassifier(rounds=120).fit(images[~test], labels[~test])
    accuracy, sure = model.score(images[test], labels[test]), model.predict_proba(images[test]).max(1)
    assert accuracy > 0.94 and sure.mean() == pytest.approx(accuracy, abs=0.02)


def test_a_folder_of_pictures_trains_scores_and_predicts(command):
    images, labels = bars(180, 3)
    result = command(
        "boost",
        "train",
        folders(images, labels),
        "-o",
        "m.safetensors",
        "--rounds",
        40,
        "--size",
        "12x12",
        "--mirror",
        "--json",
    ).json
    assert result["accuracy"] > 0.9 and {c["images"] for c in result["classes"].values()} == {12}
    again = command("boost", "eval", "m.safetensors", "pictures", "--json").json
    assert (again["images"], again["accuracy"]) == (36, result["accuracy"])
    from_files = boost.predict("m.safetensors", "pictures")
    order = [int(name[-7:-4]) for name in from_files.names]
    assert from_files.probabilities == boost.load_model("m.safetensors").predict_proba(images[order]).max(1).tolist()
    assert command("boost", "predict", "m.safetensors", "pictures/eel/who30_150.png", "--json").json["labels"] == [
        "eel"
    ]
    command("boost", "show", "m.safetensors", "-o", "m.png")
    assert Image.open("m.png").width == 1100
    weights = boost.load_model("m.safetensors").forest.pixel_weights(144)
    assert weights.min() >= 0 < weights.sum()


def test_the_held_out_part_has_every_class_and_no_copies():
    images, labels = bars(100, 3, side=16)
    near = (images + np.random.default_rng(0).integers(0, 3, images.shape)).astype(np.uint8)
    images, labels = np.concatenate([images, images[:, :, ::-1], near]), np.tile(labels, 3)
    training = training_part(labels, sample_groups(images), 0.8, 0)
    assert len(np.unique(training.reshape(3, -1), axis=0)) == 1 and 0.75 < training.mean() < 0.85
    rare = np.array([0] * 50 + [1, 1])
    assert training_part(rare, np.arange(52), 0.9, 0)[50:].sum() == 1


def test_a_vec_file_sorted_by_class_is_refused_not_mislearnt():
    write_vec("s.vec", bars(100)[0], np.arange(100) >= 90)
    with pytest.raises(SpanboxError, match="sorted by class"):
        boost.train("s.vec", "m.safetensors")


def test_the_estimator_works_in_scikit_learn():
    from sklearn.model_selection import GridSearchCV, cross_val_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    images, labels = bars(120)
    assert (
        cross_val_score(boost.ComparisonBoostClassifier(rounds=20), images, labels, cv=2, scoring="roc_auc").min() > 0.9
    )
    flat = make_pipeline(
        FunctionTransformer(lambda x: x.reshape(len(x), -1) * 1.0), boost.ComparisonBoostClassifier(rounds=20)
    )
    search = GridSearchCV(flat, {"comparisonboostclassifier__method": ["stumps", "trees"]}, cv=2).fit(images, labels)
    assert search.cv_results_["mean_test_score"].min() > 0.8
    with pytest.raises(SpanboxError, match="multiply by 255"):
        search.predict(images / 255)


def test_a_version_1_model_opens_and_a_damaged_one_is_refused():
    settings = {"method": "trees", "width": 2, "height": 1, "classes": ["left", "right"], "std": 0}
    arrays = {
        "nodes": np.int16([[[1, 0, 0]]]),
        "leaves": np.float32([[[-1], [1]]]),
        "curve": np.zeros((1, 2), np.float32),
        "trained_on": np.uint64([]),
    }
    write_model_file("m", "classifier", settings, arrays)
    assert boost.load_model("m").predict(np.uint8([[[9, 0]], [[0, 9]]])).tolist() == ["left", "right"]
    assert read_model_file("m").kind == "classifier"
    write_model_file("m", "classifier", settings, arrays | {"nodes": np.int16([[[2, 0, 0]]])})
    with pytest.raises(SpanboxError, match="outside the image"):
        boost.load_model("m")
    Path("m").write_bytes(Path("m").read_bytes()[:-4])
    with pytest.raises(SpanboxError, match="cut off"):
        spanbox.load_detector("m")


@given(st.integers(1, 70), st.integers(1, 150), st.integers(0, 1000))
def test_the_vector_transpose_equals_indexing(span, count, seed):
    random = np.random.default_rng(seed)
    pixels, origins = random.integers(0, 256, 200 + span, np.uint8), random.integers(0, 201, count)
    _gather(pixels, origins, by_pixel := np.empty((span, count), np.uint8))
    assert np.array_equal(by_pixel, pixels[origins + np.arange(span)[:, None]])
