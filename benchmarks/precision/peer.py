"""python -m benchmarks.precision.peer A B INPUTS: quantises one tensor at a time."""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.precision.running import Sample, in_onnxruntime


def one_at_a_time(
    a: onnx.ModelProto, b: onnx.ModelProto, samples: Sequence[Sample]
) -> dict[str, float]:
    """The SQNR at the output with each tensor quantised alone. A bias goes with its weight."""
    exact = np.concatenate(in_onnxruntime(a, samples)).astype(float)
    found = {}
    for name, variant in _variants(a, b):
        noise = np.concatenate(in_onnxruntime(variant, samples)) - exact
        found[name] = float(10 * np.log10((exact**2).sum() / (noise**2).sum()))
    return found


def _variants(a: onnx.ModelProto, b: onnx.ModelProto) -> Iterator[tuple[str, onnx.ModelProto]]:
    stored = {tensor.name: tensor for tensor in b.graph.initializer}
    decoders = {x.input[0]: x for x in b.graph.node if x.op_type == "DequantizeLinear"}
    for layer in (node for node in a.graph.node if node.op_type in ("Conv", "Gemm")):
        variant = onnx.ModelProto()
        variant.CopyFrom(a)
        for tensor in (x for x in variant.graph.initializer if x.name in layer.input[1:]):
            steps, scale, zero = (
                numpy_helper.to_array(stored[x]) for x in decoders[f"{tensor.name}_quantized"].input
            )
            decoded = (steps.T.astype(np.float32) - zero.astype(np.float32)) * scale
            tensor.CopyFrom(numpy_helper.from_array(decoded.T, tensor.name))
        yield layer.input[1], variant
    for node in (x for x in b.graph.node if x.op_type == "QuantizeLinear"):
        name, parameters = node.input[0].removesuffix("_QuantizeLinear_Input"), node.input[1:]
        variant = onnx.ModelProto()
        variant.CopyFrom(a)
        graph = variant.graph
        graph.initializer.extend(stored[x] for x in parameters)
        for reader in graph.node:
            reader.input[:] = ["rounded" if x == name else x for x in reader.input]
        graph.output[0].name = "rounded" if graph.output[0].name == name else graph.output[0].name
        graph.node.append(helper.make_node("QuantizeLinear", [name, *parameters], ["steps"]))
        graph.node.append(helper.make_node("DequantizeLinear", ["steps", *parameters], ["rounded"]))
        yield name, variant


if __name__ == "__main__":
    first, second, folder = sys.argv[1:]
    given = [dict(np.load(file)) for file in Path(folder).iterdir()]
    print(json.dumps(one_at_a_time(onnx.load(first), onnx.load(second), given)))
