"""A node of com.microsoft means what onnxruntime's kernel does, whatever a rule of ours says."""

import sys

import numpy as np
import pytest
from attrs import evolve

import irtest
from irtest.base.errors import InvalidModel
from irtest.frontends.onnx import kernel_check, rules, sessions
from irtest.frontends.onnx.node import MICROSOFT, RULES
from tests.frontends.onnx.rules import test_grouped_query, test_kernels
from tests.frontends.onnx.rules.kernels import like_the_kernel, one_node
from tests.frontends.onnx.support import assert_like_onnxruntime, model, ops_in


@pytest.fixture(autouse=True)
def no_verdicts_remembered(monkeypatch):
    monkeypatch.setattr(kernel_check, "_VERDICTS", {})


@pytest.fixture
def opened(monkeypatch):
    """The models that onnxruntime has been given."""
    found, real = [], sessions.open_session
    monkeypatch.setattr(sessions, "open_session", lambda data: found.append(data) or real(data))
    return found


def replace_rule(monkeypatch, op_type, lower):
    monkeypatch.setitem(RULES, (MICROSOFT, op_type), evolve(RULES[MICROSOFT, op_type], lower=lower))


def test_a_rule_that_computes_something_else_gives_way(monkeypatch):
    replace_rule(monkeypatch, "FastGelu", lambda n, x: n.op.multiply(n.op.gelu(x, tanh=True), 1.01))
    proto = model("(float[n,4096] x) => (y) {y = com.microsoft.FastGelu(x)}")
    assert ops_in(assert_like_onnxruntime(proto, opaque=True)) == ["opaque"]
    with pytest.raises(irtest.Error, match="kernel computes it otherwise"):
        irtest.load(proto, opaque=False)


def test_a_rule_that_accepts_what_the_kernel_refuses_gives_way(monkeypatch):
    replace_rule(monkeypatch, "BiasGelu", lambda n, x, bias: n.op.gelu(n.op.add(x, bias)))
    inputs = "(float[2,4] x, float[1,4] v) => (y)"
    a = model(inputs + "{t = Add(x, v) y = Gelu(t)}", 20)
    report = irtest.diff(a, model(inputs + "{y = com.microsoft.BiasGelu(x, v)}"))
    assert report.verdict == "different"
    assert "1 dimensions" in str(report)


def test_the_weights_are_constants_for_the_kernel(monkeypatch):
    monkeypatch.setattr(rules.microsoft.block_quantized, "_INT8_LEVEL", -1)
    rng = np.random.default_rng(0)
    inputs = [np.ones((2, 64), "f4"), rng.integers(0, 256, (8, 2, 16), "u1"), np.ones(16, "f4")]
    attrs = {"K": 64, "N": 8, "block_size": 32, "accuracy_level": 4}
    fed, packed = (one_node("MatMulNBits", inputs, 1, given, **attrs)[0] for given in ([], [1, 2]))
    assert "opaque" not in ops_in(irtest.load(fed))
    assert ops_in(irtest.load(packed)) == ["opaque"]


def test_like_nodes_are_checked_once_and_on_a_small_copy(opened):
    for seed in range(3):
        weights = np.random.default_rng(seed).random((1024, 768), np.float32)
        inputs = [np.ones((512, 768), np.float32), weights]
        irtest.load(one_node("FusedMatMul", inputs, 1, [1], transB=1)[0], opaque=False)
    (data,) = opened
    assert len(data) < 10_000


@pytest.mark.parametrize("kind", [test_grouped_query.attention, *test_kernels.KINDS])
@pytest.mark.parametrize(
    "seeds", [range(8), pytest.param(range(8, 80), marks=pytest.mark.slow)], ids=str
)
def test_right_rules_pass(kind, seeds):
    for case in map(kind, seeds):
        if like_the_kernel(*case):
            irtest.load(case[0], opaque=False)


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ("NoSuchOp(x)", "NoSuchOp.* is not a registered"),
        ("Gelu<power=2>(x)", "Unrecognized attribute: power"),
        ('FusedGemm<activation="Wobble">(rows, rows)', "onnxruntime .* refuses it"),
        pytest.param("SkipLayerNormalization(rows, x, v)", "skip", marks=pytest.mark.slow),
        pytest.param("FusedMatMul<transBatchA=1>(x, rows)", "equal ranks", marks=pytest.mark.slow),
    ],
)
def test_a_node_that_never_runs_is_the_fault_of_b(node, cause):
    inputs = "(float[2,4,4] x, float[4,4] rows, float[4] v) => (y)"
    broken = model(f"{inputs} {{y = com.microsoft.{node}}}")
    with pytest.raises(InvalidModel, match=cause):
        irtest.load(broken)
    assert irtest.diff(model(inputs + "{y = Relu(x)}"), broken).verdict == "different"


def test_what_only_the_cpu_provider_lacks_is_lowered():
    halves = model("(bfloat16[2,4] x) => (y) {y = com.microsoft.FastGelu(x)}")
    assert ops_in(irtest.load(halves, opaque=False)) == ["gelu"]
    rng = np.random.default_rng(0)
    x, logits, gate, up, down = (
        rng.normal(size=shape).astype("f4")
        for shape in [(1, 4), (1, 2), (2, 6, 4), (2, 6, 4), (2, 4, 6)]
    )
    best = logits.argmax()
    hidden = gate[best] @ x[0]
    expected = down[best] @ (hidden / (1 + np.exp(-hidden)) * (up[best] @ x[0]))
    for first, third, attrs in [
        (gate, up, {"activation_type": "silu"}),
        (gate, up, {"activation_type": "swiglu"}),
        (np.hstack([gate, up]), None, {"activation_type": "swiglu", "swiglu_fusion": 2}),
    ]:
        inputs = [x, logits, first, None, down, None, third]
        proto, feeds = one_node("MoE", inputs, normalize_routing_weights=1, **attrs)
        (found,) = irtest.compile(irtest.load(proto, opaque=False))(*feeds)
        np.testing.assert_allclose(found[0], expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("installed", [True, False])
@pytest.mark.parametrize(
    ("inputs", "unfused", "fused"),
    [
        (
            "float[4,4] m, float[4] v",
            "t = Transpose(m) y = MatMul(t, v)",
            "FusedMatMul<transA=1>(m, v)",
        ),
        (
            "uint8[3,2] p, uint8[2,2] q, float[1,1] s, float[2] u, float[2] v",
            "i = MatMulInteger(p, q) f = Cast<to=1>(i) k = Mul(s, u) t = Mul(f, k) y = Add(t, v)",
            'MatMulIntegerToFloat(p, q, s, u, "", "", v)',
        ),
        (
            "float[n,s,4] x, float[n,t,4] z, float[4] v",
            "t = Add(x, z) y = LayerNormalization<epsilon=0.5>(t, v)",
            "SkipLayerNormalization<epsilon=0.5>(x, z, v)",
        ),
    ],
)
def test_a_fusion_that_the_kernel_gets_wrong(inputs, unfused, fused, installed, monkeypatch):
    if not installed:
        monkeypatch.setitem(sys.modules, "onnxruntime", None)
    a, b = (model(f"({inputs}) => (y) {{{x}}}") for x in (unfused, f"y = com.microsoft.{fused}"))
    assert irtest.diff(a, b).verdict == "different"
