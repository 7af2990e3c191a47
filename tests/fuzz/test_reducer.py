import numpy as np
import onnx
import onnx.parser
import pytest

import irtest
from irtest.fuzz import reduce
from irtest.fuzz.generator import generate
from irtest.fuzz.models import editor_of, outline
from irtest.fuzz.reduction.reducer import Reducer
from irtest.ir import Builder, tensor
from tests.fuzz import subjects


def reduced(model, *wanted):
    """The smallest model that still has these ops, and the number of steps to it."""
    steps = []

    def fails(candidate):
        steps.append(candidate)
        return set(wanted) <= set(outline(candidate).ops)

    reducer = Reducer(model, fails)
    reducer.cut()
    reducer.polish()
    return reducer.model, len(steps)


@pytest.mark.parametrize("format", ["ir", "onnx"])
def test_a_long_graph_is_cut_in_few_steps(format):
    b = Builder()
    y = b.param("x", tensor("float32", ["n", 64]))
    for at in range(1000):
        y = b.call({300: "relu", 711: "exp"}.get(at, "tanh"), y)
    b.function(y)
    model = b.module() if format == "ir" else irtest.to_onnx(b.module())
    wanted = ["relu", "exp"] if format == "ir" else ["Relu", "Exp"]
    small, steps = reduced(model, *wanted)
    assert outline(small).ops == wanted and steps < 70
    assert all(p.type.shape == (1, 1) for p in irtest.load(small).main.params)


def test_onnx_keeps_its_spelling_and_loses_its_weights():
    model = onnx.parser.parse_model("""<ir_version: 7, opset_import: ["": 12]>
        g (float[N, 16] x) => (float[N, 16] y) {
            s = Shape(x)  r = Reshape(x, s)
            g = Gemm<alpha=0.5, transB=1>(r, w)
            low = Constant<value_float=0.25>()
            c = Clip(g, low)  y = Sigmoid(c)
        }""")
    weights = np.random.default_rng(0).normal(size=(16, 16)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    small, _ = reduced(model, "Gemm", "Clip")
    onnx.checker.check_model(small, full_check=True)
    assert [node.op_type for node in small.graph.node] == ["Constant", "Gemm", "Clip"]
    assert small.graph.node[1].attribute == model.graph.node[2].attribute
    assert small.opset_import[0].version == 12 and list(small.graph.initializer[0].dims) == [1, 1]


def test_an_op_is_taken_out_of_its_branch():
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        g (bool c, float[2] x) => (float[2] y) {
            y = If<then_branch = t () => (float[2] p) { e = Exp(x) p = Relu(e) },
                   else_branch = f () => (float[2] q) { q = Neg(x) }>(c)
        }""")
    reducer = Reducer(model, lambda m: b"Relu" in m.SerializeToString())
    reducer.cut()
    assert outline(reducer.model).ops == ["Relu"]


@pytest.mark.parametrize("format", ["ir", "onnx"])
def test_any_generated_graph_is_rebuilt_as_it_is_and_cut_to_one_op(format):
    for seed in range(25):
        model = generate(seed, format=format).model
        editor = editor_of(model)
        assert irtest.diff(model, editor.build(editor.first)[0]).verdict == "equivalent", seed
        last = editor.first.ops[-1]
        reducer = Reducer(model, lambda m, last=last: last in outline(m).ops)
        reducer.cut()
        assert len(reducer.graph.ops) <= 2, seed


def test_the_failure_stays_the_same():
    module = irtest.parse("def main(x: f32[n, 4]):\n    return tanh(relu(add(sin(x), 0.5)))")
    reduction = reduce(module, subjects.relu_is_absolute)
    assert (reduction.kind, reduction.ops, reduction.ops_before) == ("different", ("relu",), 4)


def test_the_function_that_fails_is_picked_from_several():
    module = irtest.parse(
        "def first(x: f32[4]):\n    return sin(x)\ndef main(x: f32[4]):\n    return exp(relu(x))"
    )
    reduction = reduce(module, subjects.relu_is_absolute)
    assert (len(reduction.model.functions), reduction.ops) == (1, ("relu",))


def test_a_model_that_does_not_fail_is_bad_input():
    with pytest.raises(irtest.Error, match="nothing to reduce"):
        reduce(irtest.parse("def main(x: f32[4]):\n    return sin(x)"), "canonicalize")


@pytest.mark.slow
def test_a_real_model_is_reduced():
    from benchmarks.models import path

    reduction = reduce(path("minilm"), subjects.onnx_mask_dropped)
    assert reduction.ops == ("Add", "Softmax") and reduction.steps < 60
