"""A check of the checker: where a pair is `tested`, a fault of 1% in `b` must not pass too."""

import numpy as np
import onnx
import pytest
from onnx.helper import make_node, tensor_dtype_to_np_dtype

import irtest
from irtest.compare import ordinary_inputs
from tests.compare.support import compare, graph, run_in_onnxruntime
from tests.compare.test_corpus import CASES, diff, models, slow_if_large

TESTED = [
    name
    for name, case in CASES.items()
    if case["expect"] == "equivalent" and case["kind"] != "spelling"
]
FLOATS = (onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)


def float_values(model):
    graph = onnx.shape_inference.infer_shapes(model).graph
    computed = {name for node in graph.node if node.op_type != "Constant" for name in node.output}
    types = {x.name: x.type.tensor_type.elem_type for x in (*graph.value_info, *graph.output)}
    return {name: type_ for name, type_ in types.items() if type_ in FLOATS and name in computed}


def spoiled(model, name, type_):
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    at, node = next((at, x) for at, x in enumerate(copy.graph.node) if name in x.output)
    node.output[list(node.output).index(name)] = "unspoiled"
    factor = np.array(1.01, tensor_dtype_to_np_dtype(type_))
    copy.graph.initializer.append(onnx.numpy_helper.from_array(factor, "factor"))
    copy.graph.node.insert(at + 1, make_node("Mul", ["unspoiled", "factor"], [name]))
    return copy


def changes_an_output(model, other):
    """A softmax or an argmax may swallow the fault, and then there is nothing to find."""
    inputs = ordinary_inputs(irtest.load(model))
    p, q = (run_in_onnxruntime(x.SerializeToString(), inputs) for x in (model, other))
    return p is None or any(not np.allclose(p[x], q[x], rtol=5e-3, equal_nan=True) for x in p)


@pytest.mark.parametrize("name", list(map(slow_if_large, TESTED)))
def test_a_spoiled_value_of_b_is_never_equivalent(name):
    a, b = models(name)
    outputs = {value.name for value in b.graph.output}
    for value, type_ in float_values(b).items():
        wrong = spoiled(b, value, type_)
        if value in outputs or changes_an_output(b, wrong):
            assert diff(name, a, wrong).verdict != "equivalent", value


@pytest.mark.parametrize("factor", [0.0, 1.01])
@pytest.mark.parametrize("square", ["power(x, 2.0)", "multiply(x, x)"])
def test_a_spoiled_black_box_is_different(square, factor):
    a = graph(
        "x: f32[n, 8]", f"divide(x, sqrt(add(reduce_mean({square}, [1], keepdims=True), 1e-5)))"
    )
    run = irtest.compile(a)
    assert irtest.diff(a, lambda x: run(x)[0] * np.float32(factor)).verdict == "different"


def test_an_allowance_as_large_as_the_values_clears_nothing():
    chaos = ["y0 = x", *(f"y{at + 1} = sin(multiply(y{at}, 9.3))" for at in range(40)), "y40"]
    report = irtest.diff(graph("x: f32[16]", *chaos), lambda x: np.zeros_like(x))
    assert report.verdict != "equivalent"
    assert compare("x: f32[16]", chaos, "multiply(x, 0.0)").verdict != "equivalent"
