import math
from pathlib import Path

import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import bars, write

import spanbox
from spanbox import SpanboxError, read_vec, write_vec
from spanbox.boost import stump_search
from spanbox.boost.bin_file import StandardName, read_rounds
from spanbox.boost.stump_search import Search, _is_drawn, outputs


@pytest.mark.parametrize(
    ("data", "model"),
    [
        ("synth_w5_h4", "4x5_200_0.8_0_1"),
        ("synth_w5_h4", "4x5_200_0.8_1_1"),
        ("16samples00", "16x16_20_0.8_0_1"),
        ("20samples00", "20x20_12_0.8_0_1"),
    ],
)
def test_bsips_own_models_are_reproduced(shared, command, data, model):
    name = StandardName.of(f"model_{model}.bin")
    flags = (
        "--percent_trainset",
        0.8,
        "--percent_classifiers",
        1,
        "--num_classifiers",
        name.rounds,
        "--balanced",
        int(name.balanced),
    )
    command("bsip", "--train", 1, "--data_filename", shared / f"patches/{data}.vec", *flags)
    ours, theirs = read_rounds(str(name)), read_rounds(shared / "patches" / str(name))
    for field in ("a", "b", "type", "parity"):
        assert np.array_equal(ours[field], theirs[field])
    assert ours["alpha"] == pytest.approx(theirs["alpha"], abs=1e-9)


def test_evaluation_gives_true_accuracy_and_knows_the_training_part(shared, command):
    model, data = shared / "patches/model_16x16_20_0.8_0_1.bin", shared / "patches/16samples00.vec"
    flags = "bsip", "--data_filename", data, "--model_filename", model
    ran = command(*flags, "--percent_trainset", 0.8)
    assert "0.597345 (135 of 226)" in ran.out and "training samples" not in ran.err
    assert "900 training samples are scored" in command(*flags).err
    for path in (model, write("renamed.bin", model.read_bytes())):
        assert command("boost", "eval", path, data, "--json").json["accuracy"] == 135 / 226
    images, labels = read_vec(data)
    write_vec("other.vec", images[500:], labels[500:])
    assert spanbox.boost.evaluate(model, "other.vec").images == 626
    assert sum(command("boost", "predict", model, data, "--json").json["labels"][900:] == labels[900:]) == 135


@settings(max_examples=25)
@given(
    st.integers(0, 10_000),
    st.sampled_from([(1, 3), (3, 3), (6, 6)]),
    st.sampled_from([61, 2300]),
    st.sampled_from([0, 1e9]),
)
def test_the_search_equals_trying_everything(seed, shape, count, memory):
    random = np.random.default_rng(seed)
    count = min(count, 300) if shape == (6, 6) else count
    images, labels = (
        (random.integers(0, 16, (count, *shape)) * 5).astype(np.uint8),
        (np.arange(count) % 3 == 0).astype(int),
    )
    search, flat = Search(images, labels == 1, memory), images.reshape(count, -1)
    weights = 0.5 / np.bincount(labels)[labels]
    for a, b, type_, parity, alpha in naive.stump_rounds(images, labels, 10):
        weights /= weights.sum()
        assert search.take_best(weights, 1, random) == (b, a, type_, parity)
        weights[outputs(flat[:, a], flat[:, b], type_, parity) == labels] *= math.exp(-alpha)


def test_the_search_stays_exact_when_a_few_samples_hold_the_weight():
    images, labels = bars(400, side=6)
    weights = np.random.default_rng(0).random(400) ** 40
    weights /= weights.sum()
    flat, search = images.reshape(400, -1), Search(images, labels == 1, 1e9)
    errors = [
        weights[outputs(flat[:, a], flat[:, b], t, p) != labels].sum()
        for a in range(36)
        for b in range(36)
        for t in range(5)
        for p in (0, 1)
    ]
    b, a, type_, parity = search.take_best(weights, 1, np.random.default_rng(0))
    assert weights[outputs(flat[:, a], flat[:, b], type_, parity) != labels].sum() == pytest.approx(
        min(errors), abs=1e-12
    )


@pytest.mark.parametrize("memory", [0, 1e9])
def test_a_second_pass_narrows_the_field_and_keeps_the_choice(monkeypatch, memory):
    random, summed, exact = np.random.default_rng(0), [], stump_search._exact
    images, labels = random.integers(0, 256, (20_000, 7, 7), np.uint8), random.random(20_000) < 0.5
    monkeypatch.setattr(stump_search, "_exact", lambda *given: (summed.append(len(given[2])), exact(*given)))
    weights = random.uniform(1, 3, (5, 20_000))
    weights /= weights.sum(1, keepdims=True)

    def chosen(codes_per_pass):
        monkeypatch.setattr(stump_search, "_CODES_PER_PASS", codes_per_pass)
        summed.clear()
        search, draws = Search(images, labels, memory), np.random.default_rng(1)
        return [search.take_best(own, 0.8, draws) for own in weights], sum(summed)

    (with_one, many), (with_two, few) = chosen(10**9), chosen(0)
    assert with_one == with_two and few < many / 10


def noisy_vec(name="s.vec", count=200):
    random = np.random.default_rng(0)
    write_vec(name, random.integers(0, 256, (count, 4, 5), np.uint8), np.arange(count) % 2)
    return name


def test_a_share_is_drawn_without_replacement_from_the_seed():
    draws = [[_is_drawn(candidate, 3800, 380, key) for candidate in range(3800)] for key in (1, 987_654_321)]
    assert np.sum(draws, 1).tolist() == [380, 380] and 15 < np.logical_and(*draws).sum() < 70
    models = [
        Path(
            spanbox.boost.bsip(noisy_vec(), train=1, percent_trainset=1, num_classifiers=30, seed=seed).model
        ).read_bytes()
        for seed in (1, 1, 2)
    ]
    assert models[0] == models[1] != models[2]
    assert np.isnan(read_rounds("model_4x5_30_1_0_0.8.bin")["test_accuracy"]).all()


def test_a_perfect_comparison_and_an_exhausted_search_stop_with_a_note():
    write_vec("p.vec", np.array([[[9, 0]], [[0, 9]]] * 5, np.uint8), np.arange(10) % 2)
    result = spanbox.boost.train("p.vec", "p.bin")
    assert (result.rounds, result.accuracy) == (1, 1) and "every training image" in str(result.notes[0])
    assert np.isfinite(np.frombuffer(Path("p.bin").read_bytes(), "<f8", 1, 20))
    write_vec("q.vec", np.random.default_rng(0).integers(0, 60, (50, 1, 2), np.uint8), np.arange(50) % 2)
    assert spanbox.boost.train("q.vec", "q.bin", search_share=0.1).rounds == 10


@pytest.mark.parametrize("output", ["m.bin", "m.safetensors", None])
def test_ctrl_c_leaves_the_rounds_so_far(output):
    def press(stage, done, total):
        if stage == "Boosting" and done == 7:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt, match="stopped after"):
        if output:
            spanbox.boost.train(noisy_vec(), output, progress=press)
        spanbox.boost.bsip(noisy_vec(), train=1, percent_trainset=0.8, num_classifiers=50, progress=press)
    model = spanbox.boost.load_model(output or "model_4x5_50_0.8_0_0.8.bin", (5, 4))
    assert len(model.forest) in (6, 7) and len(spanbox.boost.predict(model, "s.vec").labels) == 200


def test_bsip_saves_every_period():
    seen = {}

    def look(stage, done, total):
        seen[done] = len(read_rounds(path)) if (path := Path("model_4x5_12_0.5_1_1.bin")).exists() else 0

    spanbox.boost.bsip(
        noisy_vec(),
        train=1,
        percent_trainset=0.5,
        percent_classifiers=1,
        num_classifiers=12,
        save_period=5,
        balanced=1,
        progress=look,
    )
    assert (seen[4], seen[6], seen[12]) == (0, 5, 10)


@pytest.mark.parametrize(
    "flags",
    [
        "--train 1 --num_classifiers 5",
        "--train 1 --percent_trainset 0.8 --num_classifiers 1001",
        "--train 2",
        "--bogus 1",
        "--percent_trainset x",
        "",
    ],
)
def test_bad_flags_exit_2(command, flags):
    assert command("bsip", "--data_filename", noisy_vec(), *flags.split(), status=2).err.startswith("spanbox: error")


def test_vec_rows_are_stored_bottom_up_and_bad_files_are_named():
    data = bytes([2, 2, 1, 2, 3, 4, 255, 5, 6, 7, 8, 1])
    images, labels = read_vec(write("a.vec", data))
    assert (images[0].tolist(), labels.tolist()) == ([[3, 4], [1, 2]], [0, 1])
    write_vec("b.vec", images, labels)
    assert Path("b.vec").read_bytes() == data
    opencv = (1).to_bytes(4, "little") + (4).to_bytes(4, "little") + bytes(13)
    for bad, message in (
        (data[:-1], "record 2: is cut off"),
        (data[:-1] + b"\0", "record 2: the label byte is 0"),
        (opencv, "OpenCV"),
    ):
        with pytest.raises(SpanboxError, match=message):
            read_vec(write("c.vec", bad))


def test_a_bin_model_is_held_against_its_data(shared):
    model = (shared / "patches/model_16x16_20_0.8_0_1.bin").read_bytes()
    for name, data, message in (
        ("model_16x16_20_0.8_0_1.bin", model, "named as a model of 16 x 16"),
        ("m.bin", model, "round 1: compares a pixel outside"),
        ("m.bin", model[:-3], "cut off"),
        ("m.bin", (2 * 10**9).to_bytes(4, "little"), "declares 2,000,000,000 rounds"),
    ):
        with pytest.raises(SpanboxError, match=message):
            spanbox.boost.evaluate(write(name, data), noisy_vec())
