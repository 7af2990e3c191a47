"""Ops without a lowering."""

import sys

import numpy as np
import onnx
import pytest

import irtest
from irtest.frontends.onnx import opaque
from irtest.ir import Call, CannotRun, RunError, tensor
from tests.frontends.onnx.support import assert_like_onnxruntime, model, ops_in


def call_in(text, opset=18):
    bindings = irtest.load(model(text, opset)).main.bindings
    calls = [item.value for item in bindings if isinstance(item.value, Call)]
    return next(call for call in calls if call.op.name == "opaque")


def test_nodes_after_an_opaque_one_are_lowered():
    text = "(float[n,3,3] x) => (y) {d = Det(x) y = Softmax<axis=0>(d)}"
    assert ops_in(assert_like_onnxruntime(model(text), opaque=True)) == ["opaque", "softmax"]


def test_onnxruntime_tells_the_types_of_its_own_ops():
    pytest.importorskip("onnxruntime")
    text = "(float[2,3,3] x) => (y) {i = com.microsoft.Inverse(x) y = Transpose(i)}"
    module = assert_like_onnxruntime(model(text), opaque=True)
    assert module.main.result.type == tensor("float32", [3, 3, 2])


def test_a_lowering_that_gives_up_leaves_nothing_behind():
    text = """(float[1,2,4] x) => (y, w)
        {y, "", "", w = com.microsoft.MultiHeadAttention<num_heads=2>(x, x, x)}"""
    assert ops_in(irtest.load(model(text))) == ["opaque"]


def test_names_defaults_and_opset_upgrades_do_not_show():
    plain = call_in("(float[4] x) => (y) {y = Unique(x)}", 13)
    assert call_in("(float[4] p) => (q) {[n] q = Unique<sorted=1>(p)}", 18).attrs == plain.attrs
    assert call_in("(float[4] x) => (y) {y = Unique<sorted=0>(x)}", 13).attrs != plain.attrs


def test_outputs_that_are_left_out_keep_the_others_in_place():
    text = '(float[4] x) => (y, n) {y, "", "", n = Unique(x)}'
    assert_like_onnxruntime(model(text), [np.float32([2, 1, 2, 2])], opaque=True)


def test_the_reference_runs_it_without_onnxruntime(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    opaque._prepare.cache_clear()
    run = irtest.compile(model("(float[2,2] x) => (y) {y = Det(x)}"))
    assert run(np.float32([[2, 0], [0, 3]]))[0] == 6
    opaque._prepare.cache_clear()


def test_widened_operands_are_passed_in_their_declared_dtype():
    call = call_in("(float[2,2] x) => (y) {y = Det(x)}")
    (result,) = call.op(np.eye(2), **call.attrs)
    assert (result.dtype, result) == (np.float32, 1)


def test_an_op_that_nothing_knows_loads_but_cannot_run():
    module = irtest.load(model("(float[2] x) => (float[9] y) {t = local.Mystery(x) y = Relu(t)}"))
    assert module.main.result.type == tensor("float32", [None])
    with pytest.raises(CannotRun, match="nothing can run Mystery"):
        irtest.compile(module)(np.ones(2, np.float32))


def test_inputs_that_it_refuses_are_the_graphs_failure():
    pytest.importorskip("onnxruntime")
    run = irtest.compile(model("(float[n,m] x) => (y) {y = Det(x)}"))
    with pytest.raises(RunError, match="Det refuses"):
        run(np.ones((2, 3), np.float32))


def test_a_node_that_draws_is_impure_and_draws_alike_in_every_run():
    text = "(float[64] x, bool t) => (y) <float r = {0.5}> {y = Dropout(x, r, t)}"
    assert not call_in(text).attrs["pure"]
    run, inputs = irtest.compile(model(text)), (np.ones(64, np.float32), np.array(True))
    assert set(run(*inputs)[0]) == {0, 2}
    assert run(*inputs)[0].tolist() == run(*inputs)[0].tolist()


GROWING = """(float[2] x, int64 n) => (y) {{
    {e} = SequenceConstruct(x)
    all = Loop(n, "", {e}) <body = b (int64 i, bool c, seq(float[2]) s)
            => (bool d, seq(float[2]) t) {{
        d = Identity(c)
        {k} = local.scaled(x, i)
        t = SequenceInsert(s, {k})
    }}>
    joined = ConcatFromSequence<axis=0>(all)
    y = Neg(joined)
}}
<domain: "local", opset_import: ["" : 18]>
scaled (x, i) => (y) {{f = Cast<to=1>(i) y = Mul(x, f)}}"""


def test_a_loop_over_a_sequence_takes_along_what_its_body_needs():
    proto = model(GROWING.format(e="e", k="k"))
    module = assert_like_onnxruntime(proto, [np.float32([1, 2]), np.array(3)], opaque=True)
    assert ops_in(module) == ["opaque", "opaque", "opaque", "negative"]
    renamed = irtest.load(model(GROWING.format(e="start", k="item")))
    irtest.assert_structural_equal(module, renamed)


def test_a_sequence_as_an_input():
    proto = model("(seq(float[2]) s, int64 i) => (y) {t = SequenceAt(s, i) y = Neg(t)}")
    inputs = [[np.float32([1, 2]), np.float32([3, 4])], np.array(1)]
    assert_like_onnxruntime(proto, inputs, opaque=True)


def test_opsets_before_the_oldest_are_left_to_the_runtimes():
    assert call_in("(float[2,3] x, float[2] b) => (y) {y = Add<broadcast=1, axis=0>(x, b)}", 6)


def test_calls_that_differ_only_in_a_constant_do_not_share_a_session():
    pytest.importorskip("onnxruntime")
    text = """(float[1,1] x) => (y, z) <float[1,1] p = {2}, float[1,1] q = {4}>
        {y = com.microsoft.Inverse(p) z = com.microsoft.Inverse(q)}"""
    run = irtest.compile(model(text))
    for _ in range(2):
        assert [x.item() for x in run([[0]])] == [0.5, 0.25]


SCALING = """(float[2000] x, int64 n) => (y) {
    none = SequenceEmpty()
    all = Loop(n, "", none) <body = b (int64 i, bool c, seq(float[2000]) s)
            => (bool d, seq(float[2000]) t)
        {d = Identity(c) z = local.outer(x) t = SequenceInsert(s, z)}>
    y = ConcatFromSequence<axis=0>(all)
}
<domain: "local", opset_import: ["" : 18, "local" : 1]>
outer (x) => (y) {y = local.inner(x)}
<domain: "local", opset_import: ["" : 18]>
inner (x) => (y) {w = Constant<value = float[1] {0}>() y = Mul(x, w)}"""


@pytest.mark.parametrize("external", [True, False])
def test_a_call_is_compared_by_the_weights_of_its_functions(tmp_path, external):
    def saved(name, weight):
        proto, path = model(SCALING), tmp_path / name / "model.onnx"
        weights = onnx.numpy_helper.from_array(np.full(2000, weight, np.float32), "w")
        proto.functions[1].node[0].attribute[0].t.CopyFrom(weights)
        path.parent.mkdir()
        onnx.save(proto, path, save_as_external_data=external, location="w", convert_attribute=True)
        return path

    a = saved("a", 2)
    assert irtest.compile(a)(np.ones(2000, np.float32), 1)[0][0] == 2
    assert irtest.diff(a, saved("same", 2)).evidence == "structural"
    assert irtest.diff(a, saved("other", 3)).verdict == "different"


def test_a_kernel_inside_a_subgraph_gets_its_weights_as_constants():
    packed = ", ".join(map(str, range(100, 132)))
    proto = model(f"""(float[3,32] x, int64 n) => (y) <float[2] s = {{0.5, 2}}> {{
        w = Constant<value = uint8[2,1,16] {{{packed}}}>()
        none = SequenceEmpty()
        all = Loop(n, "", none) <body = b (int64 i, bool c, seq(float[3,2]) p)
                => (bool d, seq(float[3,2]) q) {{
            d = Identity(c)
            z = com.microsoft.MatMulNBits<K=32, N=2, block_size=32, accuracy_level=4>(x, w, s)
            q = SequenceInsert(p, z)
        }}>
        y = ConcatFromSequence<axis=0>(all)
    }}""")
    x = np.random.default_rng(0).normal(size=(3, 32)).astype(np.float32)
    assert_like_onnxruntime(proto, [x, np.array(1)], opaque=True)
