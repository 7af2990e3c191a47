"""A runtime plug-in: onnxruntime without its optimiser, and with one fault.

Its option is `DAMAGE,VALUE,...`. The values are a chain, and the last one is damaged, but only if
the whole chain is in the model and can be fused: none of its inner values is an output.
"""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

NAME = "mock"
FACTORS = {"scaled": 1.01, "slightly-scaled": 1.0001}
DAMAGES = (*FACTORS, "float16", "clipped")


def install(folder: Path) -> None:
    """Makes the plug-in known to any Python that has `folder` on its path."""
    (info := folder / f"{NAME}-0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {NAME}\nVersion: 0\n")
    (info / "entry_points.txt").write_text(f"[irtest.runtimes]\n{NAME} = {__name__}:prepare\n")


def prepare(request: Any) -> Callable[..., Any]:
    model = request.model
    run = runner(model if isinstance(model, onnx.ModelProto) else onnx.load(model), request.option)
    names = [param.name for param in request.function.params]
    return lambda *arrays: run(dict(zip(names, arrays, strict=True)))


def runner(model: onnx.ModelProto, fault: str = "") -> Callable[[dict[str, Any]], list[Any]]:
    damage, *chain = fault.split(",")
    made = {name for node in model.graph.node for name in node.output}
    is_open = any(output.name in chain[:-1] for output in model.graph.output)
    if chain and made.issuperset(chain) and not is_open:
        if damage == "crash":
            os.abort()
        model = _damaged(model, chain[-1], damage)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda feed: session.run(None, feed)


def _damaged(model: onnx.ModelProto, value: str, damage: str) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    at, node = next((at, x) for at, x in enumerate(copy.graph.node) if value in x.output)
    node.output[list(node.output).index(value)] = f"{value}.right"
    for offset, added in enumerate(_nodes(damage, value), 1):
        copy.graph.node.insert(at + offset, added)
    return copy


def _nodes(damage: str, result: str) -> Sequence[onnx.NodeProto]:
    right, half, factor = (f"{result}.{role}" for role in ("right", "half", "factor"))
    if damage == "float16":
        return [
            helper.make_node("Cast", [right], [half], to=TensorProto.FLOAT16),
            helper.make_node("Cast", [half], [result], to=TensorProto.FLOAT),
        ]
    op, number = ("Mul", FACTORS[damage]) if damage in FACTORS else ("Min", 1.0)
    tensor = numpy_helper.from_array(np.array(number, np.float32))
    return [
        helper.make_node("Constant", [], [factor], value=tensor),
        helper.make_node(op, [right, factor], [result]),
    ]
