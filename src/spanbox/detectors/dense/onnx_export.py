"""The dense detector as one ONNX file, from a picture to its boxes."""

import io
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from spanbox.core.errors import optional_module
from spanbox.detectors.dense.model import DenseDetector
from spanbox.detectors.dense.onnx_model import INPUTS, OUTPUTS, metadata
from spanbox.detectors.dense.pipeline import Pipeline
from spanbox.features.backbones import blaming_backbone

_OPSET = 17


def onnx_file(detector: DenseDetector) -> bytes:
    onnx = optional_module("onnx", "onnx")
    settings = detector.settings
    pipeline = Pipeline(detector.network.cpu(), settings).eval()
    example = torch.zeros(96, 160, 3, dtype=torch.uint8), torch.tensor(float(settings.image_size))
    free_axes = {INPUTS[0]: {0: "height", 1: "width"}} | {name: {0: "detections"} for name in OUTPUTS}
    traced = io.BytesIO()
    with blaming_backbone(settings.architecture, "cannot be exported"), warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # the tracer warns of every size, whether or not it is kept free
        names = {"input_names": INPUTS, "output_names": OUTPUTS, "dynamic_axes": free_axes}
        torch.onnx.export(pipeline, example, traced, opset_version=_OPSET, dynamo=False, **names)  # type: ignore[arg-type]
    model = onnx.load_from_string(_simplified(traced.getvalue()))
    del model.opset_import[:]  # the runtime lists its own domains too, though no node is of them
    model.opset_import.add(version=_OPSET)
    # Users give only the picture. `detect` makes the size an input again, for its tiles.
    size = model.graph.input.pop()
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(settings.image_size, np.float32), size.name))
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = 4
    model.producer_name, model.producer_version = "spanbox", ""
    onnx.helper.set_model_props(model, metadata(settings, detector.thresholds))
    return bytes(model.SerializeToString())


def _simplified(model: bytes) -> bytes:
    """With constants folded and repeated steps merged, in standard operators. That halves the time to load it."""
    runtime = optional_module("onnxruntime", "onnx")
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.log_severity_level = 4
    with TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(path := Path(folder, "model.onnx"))
        runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        return path.read_bytes()
