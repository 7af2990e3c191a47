import sys

import onnx.parser
import pytest

from irtest import Error, parse
from irtest.fuzz.adapters import ADAPTERS, OURS
from irtest.fuzz.answers import Refused
from irtest.fuzz.confirming import second_opinion
from irtest.fuzz.models import packed, unpacked
from irtest.fuzz.outcomes import Failure
from irtest.fuzz.reduction.causes import cause_of
from irtest.fuzz.running.judging import check_proof, judge
from irtest.fuzz.targets import load_target, target_of
from irtest.passes import canonicalize
from tests.fuzz import subjects


def onnx_model(body):
    header = '<ir_version: 8, opset_import: ["": 17]> g (float[2, 3] x) => (float[2, 3] y)'
    return onnx.parser.parse_model(f"{header} {{ {body} }}")


@pytest.mark.parametrize(
    ("spec", "format", "words"),
    [
        ("canonicalise", None, "did you mean 'canonicalize'"),
        ("onnxsim", "ir", "takes ONNX"),
        ("inductor", "onnx", "takes graphs of our IR"),
        ("missing.py:run", None, "no such file"),
        ("passes.py", None, "say which function"),
        (lambda model: model, None, "top of a module"),
    ],
)
def test_a_bad_target_is_refused(spec, format, words):
    with pytest.raises(Error, match=words):
        target_of(spec, format)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def other(m): return m", "has no 'run'; it defines other"),
        ("def run(m, n): return m", "must take one argument"),
        ("import irtest.fuzz\nirtest.fuzz.fuzz('fuse', 'out')", "__main__"),
    ],
)
def test_a_target_that_cannot_be_loaded_is_bad_input(source, words, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "unloadable.py").write_text(source)
    with pytest.raises(Error, match=words):
        load_target(target_of(f"{tmp_path}/unloadable.py:run", None))


def test_a_function_gets_a_name_that_other_processes_can_find():
    assert target_of(canonicalize, None).name == "canonicalize"
    assert target_of(subjects.spins, None).name == "tests.fuzz.subjects:spins"


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name in ("tvm", "openvino")))
        for name, adapter in ADAPTERS.items()
        if not adapter.takes_programs
    ],
)
def test_each_adapter_optimises_a_model(name):
    model = onnx_model("p = Transpose<perm=[1,0]>(x) q = Transpose<perm=[1,0]>(p) y = Relu(q)")
    result = load_target(target_of(name, None)).transform(unpacked(packed(model)))
    outcome = judge(model, result)
    assert (outcome.status, outcome.fired) == ("passed", True)


@pytest.mark.parametrize("name", [name for name in OURS if "torch" not in name])
def test_our_round_trips_keep_the_bits(name):
    module = parse("def main(x: f32[n, 3]):\n    return relu(transpose(exp(x), perm=[1, 0]))")
    assert check_proof(module, OURS[name](module)) is None


@pytest.mark.parametrize(
    ("body", "fired"),
    [
        ("e = Exp(x) s = Softmax(x) y = Add(s, e)", True),
        ("e = Exp(x) s = Softmax<axis=1>(x) y = Add(e, s)", True),
        ("q = Softmax(x) p = Exp(x) y = Add(p, q)", False),
        ("e = Exp(x) s = Softmax<axis=-1>(x) y = Add(e, s)", False),
    ],
)
def test_an_onnx_pass_fires_unless_it_only_writes_the_model_anew(body, fired):
    outcome = judge(onnx_model("e = Exp(x) s = Softmax(x) y = Add(e, s)"), onnx_model(body))
    assert (outcome.status, outcome.fired) == ("passed", fired)


def test_narrowed_inputs_are_one_fault_whatever_the_ops():
    text = "def main(x: f32[n], y: f32[{}]):\n    return {}(x, y)"
    pairs = [[parse(text.format(size, op)) for size in "mn"] for op in ("add", "multiply")]
    first, second = (cause_of(a, judge(a, b).failure) for a, b in pairs)
    assert first == second


def test_a_pass_that_only_swaps_names_is_still_judged():
    a = parse("def main(x: f32[2], y: f32[2]):\n    return subtract(x, y)")
    b = parse("def main(y: f32[2], x: f32[2]):\n    return subtract(y, x)")
    assert judge(a, b).status == "failed"


def test_a_result_that_passes_the_checker_and_can_never_run_is_invalid():
    template = """<ir_version: 8, opset_import: ["": 17]> g (float[0, 2, 2] x) => (float[?, ?] y)
        <int64[2] s = {{4, 0}}> {{ y = Reshape<allowzero={}>(x, s) }}"""
    a, b = (onnx.parser.parse_model(template.format(flag)) for flag in (1, 0))
    assert judge(a, b).failure.kind == "invalid"


def test_a_wrong_proof_would_be_caught_by_the_sign_of_a_zero():
    a, b = (parse(f"def main(x: f32[9]):\n    return {y}") for y in ("add(x, 0.0)", "x"))
    assert "differs" in check_proof(a, b).summary


def test_what_onnx_cannot_say_is_refused_by_its_round_trip():
    module = parse("def main(x: i64[1, 1, 3], w: i64[1, 1, 2]):\n    return conv(x, w)")
    with pytest.raises(Refused, match="ONNX has no"):
        OURS["roundtrip-onnx"](module)


def test_an_op_that_only_onnxruntime_has_is_no_flaw_and_an_unknown_one_is():
    pytest.importorskip("onnxruntime")
    a = onnx_model(
        """two = Constant<value_float=2.0>() eps = Constant<value_float=1e-5>()
        p = Pow(x, two) m = ReduceMean<axes=[-1]>(p) s = Add(m, eps) r = Sqrt(s) y = Div(x, r)"""
    )
    fused = "w = Constant<value=float[3] {{1, 1, 1}}>() y = {}<axis=-1, epsilon=1e-5>(x, w)"
    assert judge(a, onnx_model(fused.format("SimplifiedLayerNormalization"))).status == "passed"
    assert judge(a, onnx_model(fused.format("Unheard"))).failure.kind == "invalid"


def test_onnxruntime_does_not_confirm_what_is_not_there():
    pytest.importorskip("onnxruntime")
    a, b = onnx_model("y = Relu(x)"), onnx_model("y = Abs(x)")
    failure = judge(a, b).failure
    assert second_opinion(a, failure).confirmed is True
    claim = Failure("different", "", witness=failure.witness, spot=failure.spot, result=packed(a))
    assert second_opinion(a, claim).confirmed is False
