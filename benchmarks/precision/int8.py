"""Ranks the tensors of ResNet-18 in static QDQ, against quantising one at a time in onnxruntime."""

import logging
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime import quantization

from benchmarks.models import catalog
from benchmarks.models.samples import pictures
from benchmarks.precision.running import Row, Sample, command, in_onnxruntime

SAMPLES = 8


class _Pictures(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self) -> None:
        self.pending = iter(pictures(SAMPLES, seed=10))

    def get_next(self) -> Sample | None:
        return next(self.pending, None)


def rows(folder: Path) -> Iterator[Row]:
    for per_channel in (False, True):
        yield from rows_of(per_channel, folder)


def rows_of(per_channel: bool, folder: Path) -> Iterator[Row]:
    path, quantised, samples = (
        catalog.path("resnet18"),
        folder / "qdq.onnx",
        pictures(SAMPLES, seed=11),
    )
    logging.disable(logging.WARNING)
    quantization.quantize_static(path, quantised, _Pictures(), per_channel=per_channel)
    report, ours = command(folder, samples, path, quantised)
    start = time.process_time()
    peer = one_at_a_time(onnx.load(path), onnx.load(quantised), samples)
    theirs = time.process_time() - start
    kind = "per channel" if per_channel else "per tensor"
    yield (
        f"resnet18, weights {kind}",
        f"{ours:.1f} CPU s, {ours / theirs:.2f} of the peer's {theirs:.1f} s",
    )
    worst = sorted(peer, key=peer.__getitem__)
    for name, harm in zip(worst[:3], report["ranking"], strict=False):
        ranked = "the same" if name in harm["names"] else harm["names"][0]
        yield f"  {peer[name]:.1f} dB {name[-46:]}", f"{harm['sqnr']:.1f} dB {ranked}"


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
