import numpy as np
import onnx
import pytest

import irtest
from tests.lossy.support import (
    assert_mixed_well,
    cosine,
    in_onnxruntime,
    model,
    nodes,
    normal,
    normed,
    samples,
)

BRANCHES = """(float[4, 4] x, bool flag) => (float[4, 4] y) {
    h = MatMul(x, w)
    y = If(flag) <
        then_branch = first () => (float[4, 4] p) {
            big = Mul(h, k) \n square = Mul(big, big) \n p = Sqrt(square)
        },
        else_branch = second () => (float[4, 4] q) { q = MatMul(h, w) }
    >
}"""
LOOP = """(float[4, 4] x) => (float[4, 4] y) {
    trips = Constant<value_int=3>()
    go = Constant<value=bool{1}>()
    y = Loop(trips, go, x) <
        body = step (int64 i, bool c, float[4, 4] s) => (bool d, float[4, 4] r) {
            d = Identity(c) \n m = MatMul(s, w) \n r = Tanh(m)
        }
    >
}"""


def narrowed(proto, inputs):
    return irtest.precision(proto, to="float16", inputs=inputs)


def test_nodes_keep_their_names_and_no_cast_stands_between_kept_ones():
    original = normed()
    written = narrowed(original, samples(4, 16)).model
    by_name = {node.name: node for node in written.graph.node}
    assert original == normed()
    assert [by_name[node.name].op_type for node in original.graph.node] == [
        x.op_type for x in original.graph.node
    ]
    assert (by_name["MEAN"].input, by_name["ROOT"].input) == (["square"], ["mean"])
    sample = {"x": normal(4, 16)}
    assert cosine(in_onnxruntime(original, sample), in_onnxruntime(written, sample)) > 0.999


def test_a_constant_that_a_converter_would_round_is_in_the_block_list():
    text = """(float[4] x) => (float[4] y) {
        odd = Constant<value_float=300.01>() \n two = Constant<value_float=2.0>()
        h = Mul(x, odd) \n square = Pow(h, two) \n y = Div(square, odd)
    }"""
    assert narrowed(model(text), samples(4)).keep == ["ODD", "SQUARE", "Y"]


def test_unnamed_nodes_go_by_their_outputs():
    report = narrowed(normed(named=False), samples(4, 16))
    assert report.keep == ["square", "mean", "root"]
    assert set(report.keep) <= {node.name for node in report.model.graph.node}
    assert any("without a name" in note for note in report.notes)


def test_branches_are_narrowed_inside():
    proto = model(BRANCHES, w=normal(4, 4), k=500)
    given = [{"x": normal(4, 4, seed=3), "flag": np.array(flag)} for flag in (True, False)]
    report = narrowed(proto, given)
    assert (report.keep, report.matmuls.narrow) == (["SQUARE", "P"], 2)
    for sample in given:
        assert_mixed_well(report, proto, sample)


def test_a_branch_that_no_input_takes_stays_in_float32():
    proto = model(BRANCHES, w=normal(4, 4), k=500)
    report = narrowed(proto, {"x": normal(4, 4), "flag": np.array(False)})
    assert [group.reason for group in report.groups] == ["unreached"]
    assert_mixed_well(report, proto, {"x": normal(4, 4), "flag": np.array(True)})


def test_a_loop_is_narrowed_inside():
    report = narrowed(proto := model(LOOP, w=normal(4, 4)), samples(4, 4))
    assert (report.keep, report.weights.narrow) == ([], 16)
    assert_mixed_well(report, proto, {"x": normal(4, 4)})


def test_a_scan_is_narrowed_inside():
    text = """(float[4, 4] x) => (float[4] y) {
        y = Scan(start, x) <num_scan_inputs=1,
        body = step (float[4] s, float[4] r) => (float[4] n) {
            m = MatMul(r, w) \n n = Add(s, m)
        }>
    }"""
    report = narrowed(proto := model(text, w=normal(4, 4), start=np.zeros(4)), samples(4, 4))
    assert (report.keep, report.matmuls.narrow) == ([], 1)
    assert_mixed_well(report, proto, {"x": normal(4, 4)})


@pytest.mark.parametrize(
    "body",
    [
        "s = Constant<value_floats=[1.0, 1.0]>() \n y = Resize(x, , s)",
        "d = Shape(x) \n z = ConstantOfShape(d) \n y = Add(x, z)",
        "d = Shape(x) \n z = ConstantOfShape<value=float[1]{2}>(d) \n y = Add(x, z)",
        "k = Constant<value_float=2.0>() \n y = Pow(x, k)",
        "p, q = Split<num_outputs=2>(x) \n y = Concat<axis=0>(q, p)",
        "s = SplitToSequence(x) \n c = ConcatFromSequence<axis=0>(s) \n y = Relu(c)",
        "e = EyeLike(x) \n y = Add(x, e)",
        "v = Identity(w) \n y = MatMul(x, v)",
        "y = Identity(x) \n dead = Relu(x)",
        "x_float16 = Relu(x) \n y = Add(x_float16, x)",
        "d = Cast<to=11>(x) \n e = Neg(d) \n y = Cast<to=1>(e)",
    ],
)
def test_ops_with_unusual_types_stay_valid(body):
    proto = model(f"(float[4, 4] x) => (float[4, 4] y) {{ {body} }}", w=normal(4, 4))
    assert_mixed_well(narrowed(proto, samples(4, 4, count=1)), proto, {"x": normal(4, 4)})


def test_an_initializer_that_may_be_fed_keeps_its_type():
    proto = model(
        "(float[4, 4] x, float[4, 4] w) => (float[4, 4] y) { y = MatMul(x, w) }", w=normal(4, 4)
    )
    report = narrowed(proto, samples(4, 4))
    assert report.weights.narrow == 0
    assert_mixed_well(report, proto, {"x": normal(4, 4), "w": normal(4, 4, seed=5)})


def test_an_op_that_lacks_bfloat16_is_kept():
    text = "(float[1, 1, 4] x) => (float[1, 1, 4] y) { c = Conv(x, w) \n y = Relu(c) }"
    report = irtest.precision(model(text, w=[[[2]]]), to="bfloat16")
    assert [(group.nodes, group.reason) for group in report.groups] == [(["C"], "unsupported")]
    assert [node.op_type for node in nodes(report.model.graph)] == ["Conv", "Cast", "Relu", "Cast"]


def test_an_opset_without_bfloat16_is_simulated_and_not_written():
    proto = model("(float[2, 4] x) => (float[2, 4] y) { y = MatMul(x, w) }", 11, w=normal(4, 4))
    report = irtest.precision(proto, to="bfloat16")
    assert (report.keep, report.matmuls.narrow) == ([], 1)
    assert report.outputs[0].sqnr_db < 60
    with pytest.raises(irtest.Error, match="opset"):
        report.save("unused.onnx")


def test_external_data_is_written_apart_and_the_original_is_safe(tmp_path):
    text = "(float[n, 64] x) => (float[n, 64] y) { y = MatMul(x, w) }"
    path = tmp_path / "a.onnx"
    onnx.save(
        model(text, w=normal(64, 64)), path, save_as_external_data=True, location="b.onnx.data"
    )
    report = narrowed(path, samples(2, 64))
    for name in ("a.onnx", "b.onnx"):
        with pytest.raises(irtest.Error, match="part of the original"):
            report.save(tmp_path / name)
    report.save(tmp_path / "c.onnx")
    assert (tmp_path / "c.onnx.data").stat().st_size == 64 * 64 * 2
    assert (
        irtest.diff(path, tmp_path / "c.onnx", min_cosine=0.999, trials=2).verdict == "equivalent"
    )


def test_an_unnamed_node_takes_no_name_that_another_has():
    proto = normed(named=False)
    proto.graph.node[-1].name = "h"
    sample = {"x": normal(4, 16)}
    written = narrowed(proto, samples(4, 16)).model
    assert cosine(in_onnxruntime(proto, sample), in_onnxruntime(written, sample)) > 0.999


@pytest.mark.parametrize(
    "other",
    [
        "k = Constant<value_float=1e9>() a = Mul(x, k) q = Div(a, large)",
        "k = EyeLike<dtype=1>(x) q = Add(k, x)",
    ],
)
def test_a_constant_does_not_change_its_namesake_in_another_branch(other):
    text = f"""(float[4, 4] x, bool flag) => (float[4, 4] y) {{
        y = If(flag) <
            then_branch = first () => (float[4, 4] p) {{
                k = Constant<value_float=-1e9>() seen = Less(x, nine)
                scores = Where(seen, x, k) p = Softmax(scores)
            }},
            else_branch = second () => (float[4, 4] q) {{ {other} }}
        >
    }}"""
    proto = model(text, large=1e9, nine=9)
    inputs = [{"x": normal(4, 4), "flag": np.array(flag)} for flag in (True, False)]
    report = narrowed(proto, inputs)
    assert "accuracy" not in {group.reason for group in report.groups}
    for sample in inputs:
        exact, mixed = (in_onnxruntime(x, sample) for x in (proto, report.model))
        np.testing.assert_allclose(mixed, exact, atol=0.01)


@pytest.mark.parametrize(
    ("body", "opset"),
    [
        ("z = MeanVarianceNormalization<axes=[1]>(h)", 18),
        ("bits = BitCast<to=6>(h) z = BitCast<to=1>(bits)", 26),
    ],
)
def test_an_op_that_only_claims_to_take_float16_is_kept(body, opset):
    if opset > onnx.defs.onnx_opset_version():
        pytest.skip("this onnx lacks the op")
    text = f"(float[4, 4] x) => (float[4, 4] y) {{ h = Tanh(x) {body} y = Relu(z) }}"
    report = narrowed(model(text, opset), samples(4, 4))
    onnx.checker.check_model(report.model, full_check=True)
    assert {group.reason for group in report.groups} == {"unsupported"}
