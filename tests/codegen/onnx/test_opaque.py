"""Ops that we do not lower survive every target."""

import numpy as np
import onnx
import pytest

import irtest
from irtest.ir import Builder, CannotRun, tensor
from irtest.ir.structure import structural_diff
from tests.codegen.support import (
    assert_close,
    checked_export,
    evaluate,
    execute,
    op_types,
    run_onnx,
    transformed,
)

X = np.array([[[[2, 1], [4, 3]], [[0, 5], [1, 1]]]], np.float32)


def model(opsets, graph):
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]>\n{graph}")


def opaque_module(*payloads, home="onnx"):
    """Applies each one-node model in turn, whether or not the frontend would lower it."""
    b = Builder()
    x = b.param("x", tensor("float32", X.shape))
    for payload in payloads:
        call = b.op.opaque(
            x,
            home=home,
            label=payload.graph.node[0].op_type,
            payload=payload.SerializeToString(),
            results=[("float32", [None] * 4)],
        )
        x = b.item(call, 0)
    b.function(x)
    return b.module()


def node(opset, text, more=""):
    imports = f'"" : {opset}' + ', "local" : 1' * bool(more)
    return model(imports, f"g (float[?,?,?,?] x0) => (float[?,?,?,?] y0) {{ {text} }} {more}")


DETERMINANTS = model(
    '"" : 11', "main (float[n, 2, 2, 2] x) => (float[n, 2] y) { d = Det(x)\n y = Relu(d) }"
)
CONTRIB = model(
    '"" : 17, "com.microsoft" : 1',
    "main (float[1, 2, 2, 2] x) => (float[1, 2, 2, 2] y) { y = com.microsoft.Inverse(x) }",
)
SEQUENCES = model(
    '"" : 16',
    """main (float[1, 2, 2, 2] x) => (float[?] y) <int64 trips = {3}, bool go = {1}> {
        empty = SequenceEmpty()
        all = Loop(trips, go, empty)
        <body = g (int64 i, bool c, seq(float) s) => (bool d, seq(float) t) {
            d = Identity(c)
            item = Unique(x)
            t = SequenceInsert(s, item)
        }>
        y = ConcatFromSequence<axis = 0>(all)
    }""",
)


@pytest.mark.parametrize("original", [DETERMINANTS, CONTRIB, SEQUENCES])
def test_opaque_nodes_survive(original):
    module, expected = irtest.load(original), run_onnx(original, [X])
    assert "opaque(" in str(module)
    exported = checked_export(module)
    assert_close(run_onnx(exported, [X]), expected)
    assert_close(irtest.compile(exported)(X), expected)
    assert_close([execute(irtest.emit(module))["main"](X)], expected)
    assert structural_diff(module, execute(irtest.emit(module, "builder"))["build"]()).equal


@pytest.mark.parametrize("original", [DETERMINANTS, CONTRIB])
def test_an_opaque_call_comes_back_as_the_same_call(original):
    assert structural_diff(irtest.load(original), irtest.load(irtest.to_onnx(original))).equal


def test_a_sequence_as_input_and_output_keeps_its_type():
    original = model('"" : 16', "main (seq(float) s) => (seq(float) t) { t = SequenceErase(s) }")
    graph = checked_export(original).graph
    assert graph.input[0].type.HasField("sequence_type")
    assert graph.output[0].type.HasField("sequence_type")
    for runtime in ("numpy", "onnxruntime"):
        (rest,) = irtest.compile(irtest.load(original), runtime)([X, X + 1])
        assert_close(rest, [X])


def test_a_new_node_raises_the_opset_of_the_model():
    exported = checked_export(opaque_module(node(18, "y0 = Mish(x0)")))
    assert exported.opset_import[0].version == 18


@pytest.mark.parametrize(
    ("opset", "text"),
    [
        (11, "y0 = Hardmax<axis = 1>(x0)"),
        (11, "y0 = Hardmax(x0)"),
        (11, "y0 = Softmax(x0)"),
        (7, "y0 = LRN<size = 3>(x0)"),
        (7, "y0 = Clip<min = 1.0, max = 3.0>(x0)"),
        (7, 'y0 = Upsample<mode = "linear", scales = [1.0, 1.0, 2.0, 2.0]>(x0)'),
        (10, "s = Constant<value = float[4] {1, 1, 1.5, 0.6}>()\n y0 = Resize(x0, s)"),
        (10, 's = Constant<value = float[4] {1, 1, 2, 2}>()\n y0 = Resize<mode = "linear">(x0, s)'),
    ],
)
def test_an_old_node_keeps_its_meaning(opset, text):
    old = node(opset, text)
    assert_close(run_onnx(checked_export(opaque_module(old)), [X]), run_onnx(old, [X]))


def test_an_old_node_that_has_no_new_form_is_refused():
    old = node(7, "y0 = BatchNormalization<spatial = 0>(x0, x0, x0, x0, x0)")
    with pytest.raises(CannotRun, match="cannot export BatchNormalization of opset 7 at opset 13"):
        irtest.to_onnx(opaque_module(old))


def test_local_functions_of_one_name_are_kept_apart():
    function = '<domain: "local", opset_import: ["" : 18]> F (p) => (q) {{ q = {}(p) }}'
    calls = [node(18, "y0 = local.F(x0)", function.format(op)) for op in ("Neg", "Exp", "Neg")]
    exported = checked_export(opaque_module(*calls))
    assert op_types(exported) == ["F", "Exp", "F"]
    assert_close(run_onnx(exported, [X]), [-np.exp(-X)])


def test_an_op_of_another_runtime_cannot_be_exported():
    with pytest.raises(CannotRun, match="Neg is an op of torch, which ONNX does not have"):
        irtest.to_onnx(opaque_module(node(13, "y0 = Neg(x0)"), home="torch"))


@pytest.mark.parametrize("seed", ["", "<seed = 1.5>"])
def test_random_ops_draw_the_same_numbers_after_a_round_trip(seed):
    original = model(
        '"" : 13',
        f"""main (float[1, 2, 2, 2] x) => (float[1, 2, 2, 2] y) {{
            unused = RandomUniformLike(x)
            y = RandomNormalLike{seed}(x)
        }}""",
    )
    exported = checked_export(transformed(original, ["canonicalize"]))
    assert "RandomUniformLike" not in op_types(exported)
    assert_close(evaluate(irtest.load(exported), [X]), evaluate(irtest.load(original), [X]))


@pytest.mark.parametrize("op", ["add", "multiply"])
def test_arithmetic_may_follow_a_node_without_inputs(op):
    module = irtest.parse(f"def main():\n return {op}(random_normal([2, 3], 0, stream=0), 2.0)")
    assert_close(evaluate(irtest.load(checked_export(module)), []), evaluate(module, []))


@pytest.mark.parametrize("key", ["0", "1", "-3", "[0, 7, 2]", f"[{2**63 - 1}]"])
def test_random_ops_keep_a_constant_key(key):
    module = irtest.parse(f"def main():\n return random_normal([2, 3], {key}, stream=1)")
    assert_close(evaluate(irtest.load(checked_export(module)), []), evaluate(module, []))
