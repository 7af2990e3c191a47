import numpy as np
import pytest

import irtest
from irtest.ir import If, RunError, symbol
from tests.frontends.onnx.support import assert_like_onnxruntime, model

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def branches(then, otherwise):
    return f"""<then_branch = p () => (float[] a) {{{then}}},
        else_branch = q () => (float[] b) {{{otherwise}}}>"""


@pytest.mark.parametrize("condition", [True, False])
def test_branches_see_the_values_around_them(condition):
    text = f"""(float[n,3] x, bool c) => (y)
        {{t = Neg(x) y = If(c) {branches("a = Add(t, x)", "b = Exp(t)")}}}"""
    assert_like_onnxruntime(model(text), [X, np.array(condition)])


@pytest.mark.parametrize("good_first", [True, False])
def test_a_branch_that_can_never_run_fails_only_when_taken(good_first):
    good, bad = "{} = Neg(x)", "{} = MatMul(x, x)"
    then, otherwise = (good, bad) if good_first else (bad, good)
    text = f"""(float[2,3] x, bool c) => (y)
        {{y = If(c) {branches(then.format("a"), otherwise.format("b"))}}}"""
    run = irtest.compile(irtest.load(model(text), opaque=False))
    assert run(X, np.array(good_first))[0].tolist() == (-X).tolist()
    with pytest.raises(RunError):
        run(X, np.array(not good_first))


def test_two_such_branches_are_an_error():
    text = f"""(float[2,3] x, bool c) => (y)
        {{y = If(c) {branches("a = MatMul(x, x)", "b = MatMul(x, x)")}}}"""
    with pytest.raises(irtest.Error, match=r"If node .* MatMul node"):
        irtest.load(model(text))


@pytest.mark.parametrize(
    ("otherwise", "kept"), [("b = Neg(x)", True), ("b = Squeeze(x, k)", False)]
)
def test_a_known_condition_goes_only_where_the_other_branch_would_hide_the_type(otherwise, kept):
    text = f"""(float[n,1] x) => (y) <bool c = {{1}}, int64[1] k = {{1}}>
        {{y = If(c) {branches("a = Relu(x)", otherwise)}}}"""
    main = irtest.load(model(text)).main
    assert any(isinstance(item.value, If) for item in main.bindings) == kept
    assert main.result.type.shape == (symbol("n"), 1)


BODY = """<body = b (int64 i, bool c, float[?,3] s) => (bool d, float[?,3] t, int64 u) {
    d = Less(i, limit) t = Concat<axis=0>(s, x) u = Mul(i, i)}>"""


@pytest.mark.parametrize("head", ["n, go", 'n, ""', '"", go'])
@pytest.mark.parametrize(("trips", "go"), [(2, True), (9, True), (0, True), (3, False)])
def test_loops_with_growing_state_and_scanned_values(head, trips, go):
    text = f"""(float[2,3] x, int64 n, bool go) => (y, z) <int64 limit = {{4}}>
        {{y, z = Loop({head}, x) {BODY}}}"""
    assert_like_onnxruntime(model(text), [X, np.array(trips), np.array(go)])


@pytest.mark.parametrize(
    "attributes",
    [
        "scan_input_directions=[1, 0]",
        "scan_output_directions=[1]",
        "scan_input_axes=[1, -1], scan_output_axes=[-1]",
    ],
)
def test_scans(attributes):
    text = f"""(float[3] h, float[n,n] p, float[m,m] q) => (y, z) {{
        y, z = Scan(h, p, q) <num_scan_inputs=2, {attributes},
            body = b (float[3] s, float[3] e, float[3] f) => (float[3] t, float[3] u) {{
                t = Sub(e, s) u = Mul(t, f)}}>}}"""
    run = irtest.compile(assert_like_onnxruntime(model(text)))
    with pytest.raises(RunError):
        run(X[0], np.ones((3, 3), np.float32), np.ones((4, 4), np.float32))
