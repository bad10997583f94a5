"""Files that format version 1 wrote keep opening, and mean the same. Never write these again."""

import numpy as np
import pytest
from making import bars, needs, photo, read_json
from parsers import STORED

import spanbox

EXPECTED = read_json(STORED / "expected.json")


def test_a_classifier_predicts_as_it_did():
    model = spanbox.boost.load_model(STORED / "classifier.safetensors")
    assert np.allclose(model.predict_proba(bars(6, 3, seed=1)[0]), EXPECTED["classifier"])


def test_a_cascade_finds_what_it_did():
    found = spanbox.load_detector(STORED / "cascade.safetensors").find(np.asarray(photo(0)))
    assert len(found) and np.allclose(found.corners, EXPECTED["cascade"], atol=0.5)


@needs("timm")
def test_an_action_detector_finds_what_it_did():
    np.savez("features.npz", v=np.random.default_rng(0).random((100, 3)))
    found = spanbox.detect(STORED / "ssn.safetensors", "features.npz").regions[:3]
    assert np.allclose(found.corners, EXPECTED["ssn"], atol=0.01)


@pytest.mark.parametrize("format", ["yolo", "tsv"])
def test_a_manifest_gives_back_ids_sizes_and_splits(format):
    data = spanbox.load(STORED / format)
    data = data.take_items(np.argsort(data.items.id))
    assert data.items.id.tolist() == [7, 9] and data.class_ids == (3, 5) and data.classes == ("cat", "dog")
    assert data.items.split.tolist() == ["train", "test"] and data.items.size.tolist() == [[96, 64]] * 2
    assert np.allclose(data.regions.corners, [[10, 8, 50, 44], [11, 8, 51, 44]], atol=0.001)
