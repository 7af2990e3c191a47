"""The types of onnx-ir and onnxscript, private ops, and declared shapes."""

import numpy as np
import onnx
import onnx_ir
import pytest
from onnx_ir.passes.common import IdentityEliminationPass
from onnxscript import FLOAT, optimizer, script
from onnxscript import opset18 as op
from onnxscript.rewriter import pattern

import irtest
from irtest.frontends.onnx.private_ops import MEANINGS

DOMAINS = '"" : 18, "acme" : 1, "ai.onnxruntime._fusion" : 1'


def model(body, signature="(float[N, 4] x) => (float[N, 4] y)"):
    return onnx.parser.parse_model(
        f"<ir_version: 10, opset_import: [{DOMAINS}]> g {signature} {{{body}}}"
    )


def in_ir(body):
    return onnx_ir.from_proto(model(body))


@script()
def ramp(x: FLOAT["N", 4]) -> FLOAT["N", 4]:  # noqa: F821
    return op.Relu(x)


def test_their_models_results_and_functions_are_models():
    result = IdentityEliminationPass()(in_ir("t = Identity(x) y = Relu(t)"))
    for same in (result, result.model, ramp):
        irtest.assert_equivalent(model("y = Relu(x)"), same)
        assert irtest.diff(same, in_ir("y = Abs(x)")).verdict == "different"


def test_external_weights_are_read_and_the_model_is_left_as_it_was(tmp_path):
    proto = model("y = MatMul(x, w)")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(4, dtype="f") * 3, "w"))
    onnx_ir.save(
        onnx_ir.from_proto(proto),
        tmp_path / "m.onnx",
        external_data="m.data",
        size_threshold_bytes=0,
    )
    loaded = onnx_ir.load(tmp_path / "m.onnx")
    (tensor := loaded.graph.initializers["w"].const_value).name = "other"
    irtest.assert_equivalent(proto, loaded)
    assert loaded.graph.initializers["w"].const_value is tensor
    assert tensor.name == "other"


@pytest.mark.parametrize("make", [model, in_ir])
@pytest.mark.parametrize("transform", [IdentityEliminationPass(), optimizer.fold_constants])
def test_their_passes_take_either_kind_of_model(transform, make):
    given = make("c = Constant<value_float=1.5>() d = Neg(c) t = Identity(x) y = Mul(t, d)")
    irtest.check_pass(transform, given, must_fire=True)
    assert len(list(irtest.load(given).main.bindings)) == 4


@pytest.mark.parametrize("wrap", [lambda rule: rule, lambda rule: pattern.RewriteRuleSet([rule])])
def test_a_wrong_rule_is_named(wrap):
    rule = pattern.RewriteRule(lambda op, x: op.Relu(x), lambda op, x: op.Abs(x), name="folded")
    with pytest.raises(AssertionError, match="pass folded changed the meaning"):
        irtest.check_pass(wrap(rule), model("y = Relu(x)"))


@pytest.fixture
def no_definitions():
    yield
    MEANINGS.clear()


MEANT = {
    "function": lambda x: np.maximum(x, 0),
    "model": model("y = Relu(x)"),
    "script": ramp,
    "module": irtest.parse("def main(x: f32[n, 4]):\n    return relu(x)"),
}


@pytest.mark.usefixtures("no_definitions")
@pytest.mark.parametrize("meaning", MEANT.values(), ids=MEANT)
def test_a_private_op_means_what_it_is_defined_as(meaning):
    fused = model("t = acme.Ramp(x) y = Neg(t)")
    assert irtest.diff(model("t = Relu(x) y = Neg(t)"), fused).verdict == "inconclusive"
    irtest.define_op("acme.Ramp", meaning)
    irtest.assert_equivalent(model("t = Relu(x) y = Neg(t)"), fused)
    assert irtest.diff(model("t = Abs(x) y = Neg(t)"), fused).verdict == "different"


@pytest.mark.usefixtures("no_definitions")
def test_no_attribute_of_a_private_op_is_ignored():
    leaky, fused = model("y = LeakyRelu<alpha=0.25>(x)"), "y = acme.Leaky<slope={}>(x)"
    irtest.define_op("acme::Leaky", lambda x, slope: np.where(x < 0, x * np.float32(slope), x))
    irtest.assert_equivalent(leaky, model(fused.format(0.25)))
    assert irtest.diff(leaky, model(fused.format(0.26))).verdict == "different"
    irtest.define_op("acme.Leaky", leaky)
    with pytest.raises(irtest.Error, match="has no attribute 'slope'"):
        irtest.load(model(fused.format(0.26)))


@pytest.mark.usefixtures("no_definitions")
def test_a_graph_for_other_sizes_and_a_standard_op_are_refused():
    irtest.define_op("acme.Ramp", irtest.parse("def main(x: f32[2, 4]):\n    return relu(x)"))
    with pytest.raises(irtest.Error, match=r"takes f32\[2, 4\], and not f32\[N, 4\]"):
        irtest.load(model("y = acme.Ramp(x)"))
    with pytest.raises(irtest.Error, match="named by its domain and type"):
        irtest.define_op("Relu", abs)


def test_onnxscript_s_interim_attention_is_attention():
    signature = "(float[1, 2, 3, 4] x) => (float[1, 2, 3, 4] y)"
    plain = "k = Transpose<perm=[0, 1, 3, 2]>(x) s = MatMul(x, k) p = Softmax(s) y = MatMul(p, x)"
    fused = 'y = ai.onnxruntime._fusion.SDPA<key_format="BHSd"{}>(x, x, x)'
    irtest.assert_equivalent(model(plain, signature), model(fused.format(", scale=1.0"), signature))
    assert (
        irtest.diff(model(plain, signature), model(fused.format(""), signature)).verdict
        == "different"
    )


@pytest.mark.parametrize(
    ("declared", "is_noted"), [("3, 4", True), ("N, 4", False), ("M, 4", False)]
)
def test_the_report_says_when_a_declared_shape_does_not_hold(declared, is_noted):
    signature = f"(float[N, 4] x) => (int64[2] y) <float[{declared}] t>"
    folded = model("y = Constant<value_ints=[3, 4]>()", signature)
    report = irtest.diff(model("t = Relu(x) y = Shape(t)", signature), folded)
    assert report.verdict == "different"
    assert any("t as [3, 4], which is" in note for note in report.notes) == is_noted
    assert len(report.notes) == is_noted
