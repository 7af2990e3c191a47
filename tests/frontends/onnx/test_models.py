"""Generated NumPy against onnxruntime, on whole models."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import irtest
from benchmarks import models
from irtest.ir.dims import substitute, symbols_of
from irtest.ir.dtypes import is_float, to_numpy
from tests.frontends.onnx.support import in_onnxruntime

LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"
SLOW_LIGHT = "bvlc_alexnet densenet121 inception_v1 inception_v2 resnet50 shufflenet vgg19 zfnet512"
REAL = [
    *(
        f"{base}{kind}"
        for base in ("minilm", "resnet50", "distilgpt2")
        for kind in ("", ".ort_extended")
    ),
    "distilgpt2_kv",
]


def with_seeded_weights(name):
    """As shipped, each weight is one number repeated, and any input gives the same output."""
    proto, rng = onnx.load(LIGHT / f"light_{name}.onnx"), np.random.default_rng(0)
    graph, proto.ir_version = proto.graph, 4
    shapes = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    nodes = list(graph.node)
    # Scales and variances stay near 1 and offsets near 0, or the input would be drowned out.
    factors = set()
    for node in reversed(nodes):
        if node.op_type == "BatchNormalization":
            factors.update((node.input[1], node.input[4]))
        elif node.op_type == "Mul" or (node.op_type == "Unsqueeze" and node.output[0] in factors):
            factors.update(node.input)
    for node in nodes:
        if node.op_type == "ConstantOfShape":
            name, shape = node.output[0], shapes[node.input[0]]
            weight = rng.standard_normal(shape, np.float32)
            fan_in = int(np.prod(shape[shape != 1][1:]))
            weight *= (2 / fan_in) ** 0.5 if fan_in > 1 else 0.05
            graph.initializer.append(numpy_helper.from_array(weight + (name in factors), name))
    # A saturated softmax would hide what comes before it.
    if nodes[-1].op_type == "Softmax":
        graph.output.add(name=nodes[-1].input[0])
    del graph.node[:]
    graph.node.extend(node for node in nodes if node.op_type != "ConstantOfShape")
    return proto


def inputs_for(module, seed):
    rng = np.random.default_rng(seed)

    def draw(param):
        shape = [substitute(size, sizes) for size in param.type.shape]
        if is_float(param.type.dtype):
            return rng.standard_normal(shape).astype(to_numpy(param.type.dtype))
        if "mask" in param.name:
            return np.ones(shape, np.int64)
        return rng.integers(0, 2 if "type" in param.name else 1000, shape)

    symbols = symbols_of(n for param in module.main.params for n in param.type.shape)
    # The one size without a telling name is that of a mask over the past and the new tokens.
    lengths = {"batch": 2, "sequence": 7, "past": 3}
    sizes = {name: lengths.get(name.partition("_")[0], 10) for name in symbols}
    return list(map(draw, module.main.params))


def assert_agrees(source):
    module = irtest.load(source, opaque=False)
    run, inputs = irtest.compile(module), inputs_for(module, 0)
    found, elsewhere = run(*inputs), run(*inputs_for(module, 1))
    for mine, theirs in zip(found, in_onnxruntime(source, inputs), strict=True):
        np.testing.assert_allclose(mine, theirs, rtol=1e-3, atol=1e-5 * abs(theirs).max())
    # The comparison says something only if another input would fail it.
    assert not np.allclose(found[-1], elsewhere[-1], rtol=1e-3, atol=1e-5 * abs(found[-1]).max())


@pytest.mark.parametrize(
    "name",
    ["squeezenet", *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW_LIGHT.split())],
)
def test_light_models(name):
    assert_agrees(with_seeded_weights(name))


@pytest.mark.slow
@pytest.mark.parametrize("name", REAL)
def test_real_models(name):
    assert_agrees(models.path(name))
