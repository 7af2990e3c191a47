"""A model is invalid where it breaks the format, and never where onnxruntime runs it."""

import numpy as np
import onnx
import pytest

import irtest
from irtest.base.errors import InvalidModel
from irtest.frontends.onnx.node import RULES, OnnxRule
from irtest.ir import TypeMismatch
from tests.frontends.onnx.support import in_onnxruntime, model

X = np.float32([[-1, 0.5, 2], [3, -2, 0]])


def of(body, opset=18, inputs=""):
    return model(f"(float[2,3] x {inputs}) => (float[?,?] y) {body}", opset)


INVALID = {
    "no such op": of("{y = Gelu(x)}"),
    "has no such op": of("{y = FusedGemm(x, x)}"),
    "removed in opset 10": of("<float[2] s = {1, 2}> {y = Upsample(x, s)}"),
    "no opset for the domain 'other'": of("{y = other.Op(x)}"),
    "no attribute 'axes'": of("{y = ReduceMean<axes=[0]>(x)}"),
    "must be INT": of("{y = Softmax<axis=0.5>(x)}"),
    "at most 1 outputs": of("{y, z = Relu(x)}"),
    "is missing": of('{y = Add("", x)}'),
    "does not allow bool": of("{t = Less(x, x) u = Neg(t) y = Cast<to=1>(u)}"),
    "must share a dtype": of("<double[3] s = {1, 2, 3}> {y = LayerNormalization(x, s)}"),
    "axis 2 is out of range": of("{y = Concat<axis=2>(x, x)}"),
    "Reshape node": of("<int64[2] s = {4, 2}> {y = Reshape(x, s)}"),
    "which nothing defines": of("{y = Add(x, z)}"),
    "defined twice": of("{y = Neg(x) y = Abs(x)}"),
    "a cycle": of("{p = Neg(y) y = Add(x, p)}"),
    "'y' is declared as float32, but is float16": of("{y = Cast<to=10>(x)}"),
    "'t' is declared as float64": of("<double[2,3] t> {t = Neg(x) y = Abs(t)}"),
    "but its initializer is": of("<float[1] w = {1}> {y = Add(x, w)}", inputs=", float[3] w"),
    "opset 18 has no such": of(
        '{y = local.F(x)} <domain: "local", opset_import: ["" : 20]> F (x) => (y) {y = Gelu(x)}'
    ),
    "F imports no opset": of(
        '{y = local.F(x)} <domain: "local", opset_import: ["local" : 1]> F (x) => (y) {y = Neg(x)}'
    ),
}


@pytest.mark.parametrize("cause", INVALID)
def test_an_invalid_b_is_different_and_an_invalid_a_is_an_error(cause):
    sound, broken = of("{y = Relu(x)}"), INVALID[cause]
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        in_onnxruntime(broken, [X])
    report = irtest.diff(sound, broken)
    assert (report.verdict, report.evidence) == ("different", "interface")
    assert cause in report.reason
    with pytest.raises(InvalidModel, match="a is invalid"):
        irtest.diff(broken, sound)


def without_import(proto):
    del proto.opset_import[1:]
    return proto


@pytest.mark.parametrize(
    "proto",
    [
        of("<float[3] s = {1, 2, 3}> {y = SimplifiedLayerNormalization(x, s)}"),
        of("<float[3] s = {1, 2, 3}> {y = LayerNormalization(x, s)}", 12),
        of("{y = ThresholdedRelu<alpha=1.0>(x)}", 9),
        of("{y = Affine<alpha=2.0, beta=1.0>(x)}", 9),
        of("{y = Relu<__note=1>(x)}"),
        of("<float[5] t> {t = Neg(x) y = Abs(t)}"),
        of("{y = Abs(t) t = Neg(x)}"),
        without_import(of("{y = com.microsoft.Gelu(x)}")),
        of('{y = Relu(x)} <domain: "", opset_import: ["" : 18]> Relu (x) => (y) {y = Neg(x)}'),
        of(
            '{y = com.microsoft.Gelu(x)} <domain: "com.microsoft", opset_import: ["" : 18]>'
            "Gelu (x) => (y) {y = Neg(x)}"
        ),
    ],
)
def test_what_onnxruntime_runs_means_what_it_computes(proto):
    np.testing.assert_allclose(irtest.compile(proto)(X), in_onnxruntime(proto, [X]), atol=1e-5)


def test_a_custom_op_is_not_invalid():
    assert irtest.diff(of("{y = local.Op(x)}"), of("{t = local.Op(x) y = Identity(t)}"))


def test_a_rule_that_is_too_strict_does_not_blame_the_model(monkeypatch):
    monkeypatch.setitem(RULES, ("", "Neg"), OnnxRule(lambda n, x: n.axis(5, 2), 1, 1, False))
    with pytest.raises(TypeMismatch):
        irtest.diff(of("{y = Relu(x)}"), of("{y = Neg(x)}"))


def test_a_pass_is_blamed_for_an_invalid_result():
    def downgrade(proto):
        proto.opset_import[0].version = 18

    with pytest.raises(AssertionError, match="downgrade returned a model that is not well formed"):
        irtest.check_pass(downgrade, of("{y = Gelu(x)}", 20))


def test_a_truncated_file_is_an_error_and_no_verdict(tmp_path):
    sound, path = of("{y = Relu(x)}"), tmp_path / "b.onnx"
    onnx.save(sound, path)
    path.write_bytes(path.read_bytes()[:30])
    with pytest.raises(irtest.Error, match="truncated"):
        irtest.diff(sound, path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "cause"), [("", "returns the outer 't'"), ("t = Relu(x)", "'t' is defined twice")]
)
def test_a_subgraph_may_not_return_or_define_an_outer_name(body, cause):
    broken = of(
        "<bool c = {1}> {t = Relu(x) y = If(c) <"
        f"then_branch = p () => (float[2,3] t) {{{body}}},"
        "else_branch = q () => (float[2,3] u) {u = Identity(t)}>}"
    )
    report = irtest.diff(of("{y = Relu(x)}"), broken)
    assert (report.verdict, report.evidence) == ("different", "interface")
    assert cause in report.reason
