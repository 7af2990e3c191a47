"""Graphs as a whole: interfaces, names, order and functions."""

from pathlib import Path

import numpy as np
import pytest

import irtest
from irtest.ir import Constant, Var, symbol, verify
from tests.frontends.onnx.support import assert_like_onnxruntime, model, ops_in

PAIRS = Path(__file__).parents[2] / "pairs"


def test_the_whole_corpus_is_lowered():
    paths = sorted(PAIRS.glob("*/*.onnxtxt"))
    assert paths
    for path in paths:
        verify(irtest.load(path, opaque=False))


def test_nothing_is_tidied():
    text = """(float[2] x) => (y) <float[2] w = {1, 2}> {
        k = Constant<value_float=2.0>() t = Identity(x) unused = Neg(w) y = Mul(t, w)}"""
    k, t, unused, y = irtest.load(model(text)).main.bindings
    assert isinstance(k.value, Constant)
    assert isinstance(t.value, Var)
    assert unused.value.operands[0] is y.value.operands[1]
    assert y.value.operands[1].name == "w"


def test_values_carry_the_names_of_their_node():
    text = "(float[2,2] x) => (p, q) {y = Gemm<transB=1>(x, x, x) p, q = Split<num_outputs=2>(y)}"
    main = irtest.load(model(text)).main
    assert [(item.var.name, item.var.sources) for item in main.bindings] == [
        ("transpose", ("y",)),
        ("matmul", ("y",)),
        ("y", ("y",)),
        ("split", ("p", "q")),
        ("p", ("p",)),
        ("q", ("q",)),
    ]
    assert main.outputs == ("p", "q")


def test_declared_shapes_of_results_are_not_trusted():
    proto = model("(float[n,3] x) => (float[1,3] y) <float[7] t> {t = Neg(x) y = Relu(t)}")
    assert irtest.load(proto).main.result.type.shape == (symbol("n"), 3)


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("past + new", symbol("past + new")),
        ("past-new", symbol("past-new")),
        ("?", None),
    ],
)
def test_names_of_sizes(name, size):
    proto = model("(float[past] p, float[new] q, float[1] mask) => (y) {y = Neg(mask)}")
    proto.graph.input[2].type.tensor_type.shape.dim[0].dim_param = name
    assert irtest.load(proto).main.params[2].type.shape == (size,)


def test_nodes_out_of_order():
    assert_like_onnxruntime(model("(float[3] x) => (y) {y = Add(t, u) u = Relu(t) t = Neg(x)}"))


def test_a_deep_graph_in_reverse_order():
    proto = model("(float[3] v0) => (v3000) {}")
    for i in reversed(range(3000)):
        proto.graph.node.add(op_type="Neg", input=[f"v{i}"], output=[f"v{i + 1}"])
    assert len(ops_in(irtest.load(proto))) == 3000


FUNCTIONS = """
<domain: "local", opset_import: ["" : 18, "local" : 1]>
outer <slope> (x, low) => (y, z) {
    t = local.inner<slope: float = @slope>(x) y = Clip(t, low) z = Neg(t)}
<domain: "local", opset_import: ["" : 18]>
inner <slope: float = 0.5> (x) => (y) {y = LeakyRelu<alpha: float = @slope>(x)}
"""


def test_local_functions_take_attributes_defaults_and_missing_inputs():
    text = "(float[2] x) => (p, q, r) {p, q = local.outer<slope=0.25>(x) r = local.inner(x)}"
    module = irtest.load(model(text + FUNCTIONS), opaque=False)
    found = irtest.compile(module)(np.float32([-4, 1]))
    assert [x.tolist() for x in found] == [[-1, 1], [1, -1], [-2, 1]]
    assert {item.var.sources for item in module.main.bindings} == {
        ("p",),
        ("q",),
        ("p", "q"),
        ("r",),
    }


def test_a_function_that_calls_itself():
    text = """(float x) => (y) {y = local.f(x)}
    <domain: "local", opset_import: ["local" : 1]> f (x) => (y) {y = local.f(x)}"""
    with pytest.raises(irtest.Error, match=r"local\.f calls itself"):
        irtest.load(model(text))


def test_a_function_does_not_see_its_callers_values():
    text = """(float x) => (y) {y = local.f(x)}
    <domain: "local", opset_import: ["" : 18]> f (p) => (q) {q = Add(p, x)}"""
    with pytest.raises(irtest.Error, match="reads 'x', which nothing defines"):
        irtest.load(model(text))


def test_all_unsupported_ops_are_listed_at_once():
    text = "(float[2,2] x) => (y) {d = Det(x) e = Det(x) u = Unique(x) y = local.Mystery(u)}"
    with pytest.raises(irtest.Error, match=r"Det \(.*\) at d, e; Unique .* at u; local\.Mystery"):
        irtest.load(model(text), opaque=False)


@pytest.mark.parametrize(
    ("levels", "calls", "limit"), [(40, 2, "5,000,000 nodes"), (60, 1, "deep")]
)
def test_functions_past_the_limits_are_refused_before_they_are_inlined(levels, calls, limit):
    header = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
    text = f"(float x) => (y) {{y = local.f{levels}(x)}} {header} f0 (x) => (y) {{y = Neg(x)}}"
    for i in range(levels):
        again = f"local.f{i}" if calls == 2 else "Neg"
        text += f"{header} f{i + 1} (x) => (y) {{t = local.f{i}(x) y = {again}(t)}}"
    with pytest.raises(irtest.Error, match=limit):
        irtest.load(model(text))
