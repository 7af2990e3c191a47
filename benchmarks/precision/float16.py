"""Narrows the flan-t5-small encoder and MiniLM, and tries the results on other sentences."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

import irtest
from benchmarks.models import catalog, published
from benchmarks.models.samples import OTHER_SENTENCES, SENTENCES, tokenised
from benchmarks.precision.running import Row, Sample, in_onnxruntime, least_cosine, saved, timed
from irtest.compare.rounding.runs import Meter, PlainRun
from irtest.ir.dtypes import Array
from irtest.lossy.narrowing.onnx_writer import mixed_model
from irtest.lossy.narrowing.units import Units
from irtest.lossy.onnx_source import OnnxSource

MODELS = {"flan_t5_encoder": "google/flan-t5-small", "minilm": published.MINILM}


def rows(folder: Path) -> Iterator[Row]:
    for name, tokenizer in MODELS.items():
        yield from rows_of(name, tokenizer, folder)


def rows_of(name: str, tokenizer: str, folder: Path) -> Iterator[Row]:
    path, output = catalog.path(name), folder / f"{name}.onnx"
    samples, others = tokenised(tokenizer, SENTENCES), tokenised(tokenizer, OTHER_SENTENCES)
    flags = "--to", "float16", "--inputs", saved(samples, folder / name), "-o", output, "--json"
    report, seconds = timed("irtest", "precision", path, *flags)
    original, mixed = onnx.load(path), onnx.load(output)
    exact = in_onnxruntime(original, others)
    yield (
        name,
        f"{seconds:.1f} CPU s, keeps {len(report['keep'])} of {len(original.graph.node)} nodes",
    )
    first = (x["name"] for x in report["findings"] if x["kind"] == "overflow")
    yield "  first value to overflow", next(first, "none")
    yield "  the same, by onnx.reference", first_overflow(original, samples)
    yield "  weights and matmuls in float16", "{:.1%}, {:.1%}".format(*shares(mixed))
    for runtime, run in (("onnx.reference", in_reference), ("onnxruntime", in_onnxruntime)):
        yield (
            f"  least cosine on other sentences, {runtime}",
            f"{least_cosine(exact, run(mixed, others)):.6f}",
        )
    for label, mend in (("as it converts", False), ("less its casts between kept nodes", True)):
        found = in_onnxruntime(by_converter(path, report["keep"], mend), others)
        yield f"  node_block_list, {label}", f"{least_cosine(exact, found):.6f}"
    for group, cosine in without_each_group(path, report, others, exact):
        yield (
            f"  without the {len(group['nodes'])} kept for {group['reason']}",
            f"{cosine:.6f}  {group['value']}",
        )


def by_converter(path: Path, keep: list[str], mend: bool) -> onnx.ModelProto:
    converted = convert_float_to_float16(onnx.load(path), keep_io_types=True, node_block_list=keep)
    nodes = converted.graph.node
    casts = {x.output[0]: x.input[0] for x in nodes if x.name.endswith(("fp16_node", "fp32_node"))}
    for node in (x for x in nodes if mend and x.name in keep):
        node.input[:] = [casts.get(casts.get(name, ""), name) for name in node.input]
    OnnxModel(converted).topological_sort()
    return converted


def in_reference(model: onnx.ModelProto, samples: Sequence[Sample]) -> list[Array]:
    evaluator: Any = ReferenceEvaluator(model)
    with np.errstate(all="ignore"):
        return [evaluator.run(None, sample)[0] for sample in samples]


def first_overflow(model: onnx.ModelProto, samples: Sequence[Sample]) -> str:
    """The first float32 value past the range of float16, masks aside."""
    evaluator: Any = ReferenceEvaluator(model)
    found = set()
    for sample in samples:
        with np.errstate(all="ignore"):
            values = evaluator.run(None, sample, intermediate=True)
        for name, x in values.items():
            if (
                getattr(x, "dtype", None) == np.float32
                and ((abs(x) > 65504) & (abs(x) < 1e30)).any()
            ):
                found.add(name)
    return next((x for node in model.graph.node for x in node.output if x in found), "none")


def shares(model: onnx.ModelProto) -> tuple[float, float]:
    """Read off the written model, and not from the report."""
    half, graph = onnx.TensorProto.FLOAT16, onnx.shape_inference.infer_shapes(model).graph
    floats = [x for x in graph.initializer if x.data_type in (half, onnx.TensorProto.FLOAT)]
    weights = np.average(
        [x.data_type == half for x in floats], weights=[np.prod(x.dims) for x in floats]
    )
    dtypes = {x.name: x.type.tensor_type.elem_type for x in graph.value_info}
    matmuls = [dtypes.get(x.output[0]) == half for x in graph.node if x.op_type == "MatMul"]
    return float(weights), float(np.mean(matmuls))


def without_each_group(
    path: Path, report: Any, samples: Sequence[Sample], exact: Sequence[Array]
) -> Iterator[tuple[Any, float]]:
    """Each group, with the least cosine in true float16 when it alone is narrowed too."""
    units = Units(irtest.load(path).main, OnnxSource.of(path), "float16", traced=False)
    masks = {
        x["name"] for x in report["findings"] if (x["kind"], x["remedy"]) == ("mask", "clamped")
    }
    for group in report["groups"]:
        main = irtest.load(
            mixed_model(units, set(report["keep"]) - set(group["nodes"]), masks)
        ).main
        found = [PlainRun(Meter()).run(main, [x[p.name] for p in main.params]) for x in samples]
        yield group, least_cosine(exact, found)
