"""A model of the wrong kind gets a message that ends in a command, and that command works."""

import shlex
import shutil

import numpy as np
import pytest
from inputs import needs, pets, write
from parsers import STORED

from spanbox.io.model_file import write_model_file

PLACEHOLDERS = {"PICTURES": "my pets/images", "WIDTHxHEIGHT": "12x12", "FEATURES": "features.npz"}


def follow_hint(command, *arguments):
    pets("my pets", 2)
    np.savez("features.npz", v=np.random.default_rng(0).random((100, 3)))
    hint = shlex.split(command(*arguments, status=2).err.rpartition(": spanbox ")[2])
    return command(*(PLACEHOLDERS.get(word, word) for word in hint)).out


@pytest.mark.parametrize("name", ["model", "model.bin"])
@pytest.mark.parametrize(
    "line", ["export -o m.c", "show -o m.png", "predict 'my pets/images/p0.jpg'", "eval 'my pets'", "eval features.npz"]
)
def test_a_detector_given_to_boost(name, line, command):
    shutil.copy(STORED / "cascade.safetensors", name)
    verb, *rest = shlex.split(line)
    assert "found.csv" in follow_hint(command, "boost", verb, name, *rest)


@needs("timm")
@pytest.mark.parametrize("line", ["export -o m.onnx", "predict features.npz"])
def test_an_action_detector_given_to_boost(line, command):
    verb, *rest = line.split()
    assert "found.csv" in follow_hint(command, "boost", verb, STORED / "ssn.safetensors", *rest)


@pytest.mark.parametrize("name", ["classifier.safetensors", "stumps.bin"])
@pytest.mark.parametrize("data", ["my pets/images", "my pets/labels.json"])
def test_a_classifier_given_to_detect(name, data, command):
    assert "p1.jpg" in follow_hint(command, "detect", STORED / name, data, "-o", "found.json")


def test_a_checkpoint_and_a_stray_bin_file_are_named_as_what_they_are(command):
    write_model_file("m.partial", "checkpoint", ("job", 3, 1.0), {})
    for arguments in (["detect", "m.partial", "."], ["boost", "export", "m.partial", "--to", "c"]):
        assert "`spanbox train` command again" in command(*arguments, "-o", "f.csv", status=2).err
    assert "not a .bin model" in command("detect", write("x.bin", "text"), ".", "-o", "f.csv", status=2).err
