import ctypes
import subprocess
from pathlib import Path

import numpy as np
import pytest
from inputs import bars, needs

from spanbox import boost


def trained(method, classes):
    images, labels = bars(240, classes)
    return boost.ComparisonBoostClassifier(method, 25, depth=3).fit(images, np.array(['a"*/', "b\\", "ç"])[labels])


CASES = [("trees", 2), ("trees", 3), ("stumps", 2)]
UNSEEN = np.concatenate([bars(300, 3, seed=2)[0], np.zeros((1, 12, 12), np.uint8), np.eye(12, dtype=np.uint8)[None]])


@needs("gcc")
@pytest.mark.parametrize(("method", "classes"), CASES)
def test_the_c_export_predicts_the_same(method, classes):
    model = trained(method, classes).model_
    boost.export(model, "m.c")
    subprocess.run(
        ["gcc", "-std=c99", "-O2", "-Wall", "-Wextra", "-Werror", "-nostdlib", "-shared", "-fPIC", "m.c", "-o", "m.so"],
        check=True,
    )
    library = ctypes.CDLL(str(Path("m.so").absolute()))
    names = [name.decode() for name in (ctypes.c_char_p * classes).in_dll(library, "spanbox_classes")]
    assert [names[library.spanbox_predict(image.tobytes())] for image in UNSEEN] == model.predict(UNSEEN).tolist()


@needs("gcc")
@pytest.mark.parametrize("method", ["trees", "stumps"])
def test_the_c_header_says_which_class_a_sign_means(method):
    images, labels = bars(240)
    model = boost.ComparisonBoostClassifier(method, 25).fit(images, np.array(["top", "low"])[labels]).model_
    boost.export(model, "m.c")
    assert '0 or more means class 1, "top". A negative score means class 0, "low".' in Path("m.c").read_text()
    subprocess.run(["gcc", "-shared", "-fPIC", "m.c", "-o", f"{method}.so"], check=True)
    library, score = ctypes.CDLL(str(Path(f"{method}.so").absolute())), ctypes.c_double()
    for image, sign in ((images[0], 1), (images[-1], -1)):
        library.spanbox_scores(image.tobytes(), ctypes.byref(score))
        assert np.sign(score.value) == sign


@pytest.mark.parametrize(("method", "classes"), CASES)
def test_the_onnx_export_predicts_the_same(method, classes):
    import onnxruntime

    model = trained(method, classes).model_
    model.save("m.safetensors")
    boost.export("m.safetensors", "m.onnx")
    label, probabilities = onnxruntime.InferenceSession("m.onnx").run(None, {"images": UNSEEN})
    assert np.array(model.classes)[label].tolist() == model.predict(UNSEEN).tolist()
    assert probabilities == pytest.approx(model.predict_proba(UNSEEN), abs=1e-5)
