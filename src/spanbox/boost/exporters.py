"""A classifier as one C file or as ONNX. Both normalise inside, and predict exactly what spanbox does."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from spanbox.boost.c_text import rendered, require_identifier
from spanbox.boost.forest import GAIN_ONE
from spanbox.boost.model import Model, load_model
from spanbox.boost.samples import Size, parse_size
from spanbox.core.errors import StrPath, choose, optional_module
from spanbox.core.results import Written
from spanbox.io.files import kind_of
from spanbox.runtime.outputs import claimed, write_whole


def export(
    model: Model | StrPath,
    output: StrPath,
    *,
    to: str | None = None,
    name: str = "spanbox",
    size: str | Size | None = None,
    force: bool = False,
) -> Written:
    """Write `c` or `onnx`, by default as the extension says. `name` is the prefix of the C functions."""
    format = choose(to or kind_of(output).lstrip("."), ("c", "onnx"), "export format")
    require_identifier(name)
    with claimed(output, force=force, inputs=[] if isinstance(model, Model) else [model]):
        loaded = model if isinstance(model, Model) else load_model(model, parse_size(size))
        write_whole(output, _c_source(loaded, name) if format == "c" else _onnx_graph(loaded))
    summary = f"{len(loaded.forest):,} rounds on {loaded.size[0]} x {loaded.size[1]} grey pixels"
    if loaded.settings.picture_std and not loaded.settings.std:
        summary += f", already normalised to mean 128 and standard deviation {loaded.settings.picture_std}"
    return Written(str(output), summary)


def _c_source(model: Model, name: str) -> bytes:
    nodes, leaves = model.forest.arrays().values()
    return rendered(
        Path(__file__).with_name("classifier.c.jinja"),
        name,
        width=model.size[0],
        height=model.size[1],
        classes=model.classes,
        std=model.settings.std,
        sharpness=repr(model.settings.sharpness),
        one=GAIN_ONE,
        size=nodes.shape[1],
        outputs=leaves.shape[2],
        index_type="short" if nodes.dtype == np.int16 else "long",
        leaf_type="float" if leaves.dtype == np.float32 else "double",
        nodes=nodes,
        leaves=leaves,
    )


def _onnx_graph(model: Model) -> bytes:
    """Standard operators only: every tree takes one step down at a time. Whole numbers stay exact in float64."""
    onnx = optional_module("onnx", "onnx")
    operations: list[Any] = []
    types, constants = onnx.TensorProto, []

    def op(kind: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        names = [value if isinstance(value, str) else f"c{len(operations)}_{at}" for at, value in enumerate(inputs)]
        for name, value in zip(names, inputs, strict=True):
            if not isinstance(value, str):
                constants.append(onnx.numpy_helper.from_array(np.asarray(value), name))
        operations.append(onnx.helper.make_node(kind, names, [output or f"v{len(operations)}"], **attributes))
        return str(operations[-1].output[0])

    width, height = model.size
    trees, size, _ = model.forest.nodes.shape
    outputs = model.forest.leaves.shape[2]
    count, one = float(width * height), float(GAIN_ONE)
    pixels = op("Flatten", op("Cast", "images", to=types.DOUBLE))
    if model.settings.std:
        total = op("ReduceSum", pixels, [1])
        squares = op("ReduceSum", op("Mul", pixels, pixels), [1])
        root = op("Floor", op("Sqrt", op("Sub", op("Mul", squares, count), op("Mul", total, total))))
        gain = op("Floor", op("Div", model.settings.std * one, op("Max", root, 1.0)))
        scaled = op("Div", op("Mul", op("Sub", op("Mul", pixels, count), total), gain), one)
        pixels = op("Min", op("Max", op("Floor", op("Add", scaled, 128.5)), 0.0), 255.0)
    a, b, thresholds = model.forest.nodes.reshape(-1, 3).T
    node = op("Expand", np.zeros((1, trees), np.int64), op("Concat", op("Shape", "images", end=1), [trees], axis=0))
    for _ in range(model.forest.depth):
        row = op("Add", node, np.arange(trees) * size)
        first, second = (op("GatherElements", pixels, op("Gather", pixel, row), axis=1) for pixel in (a, b))
        passes = op("Greater", op("Sub", first, second), op("Gather", thresholds.astype(np.float64), row))
        node = op("Add", op("Add", op("Add", node, node), 1), op("Cast", passes, to=types.INT64))
    leaf = op("Add", node, np.arange(trees) * (size + 1) - size)
    scores = op("ReduceSum", op("Gather", model.forest.leaves.reshape(-1, outputs), leaf), [1], keepdims=0)
    if outputs == 1:
        scores = op("Mul", scores, [0.0, 1.0])
    op("ArgMax", scores, axis=1, keepdims=0, select_last_index=int(outputs == 1), output="label")
    op("Softmax", op("Cast", op("Mul", scores, model.settings.sharpness), to=types.FLOAT), output="probabilities")

    value = onnx.helper.make_tensor_value_info
    results = [value("label", types.INT64, ["n"]), value("probabilities", types.FLOAT, ["n", len(model.classes)])]
    graph = onnx.helper.make_graph(
        operations, "spanbox", [value("images", types.UINT8, ["n", height, width])], results, constants
    )
    proto = onnx.helper.make_model(
        graph, producer_name="spanbox", ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 17)]
    )
    onnx.helper.set_model_props(proto, {"classes": json.dumps(model.classes)})
    return bytes(proto.SerializeToString())
