from functools import partial

import numpy as np
import pytest
from attrs import evolve

import irtest
from irtest import ops
from irtest.ir import Builder, tensor
from irtest.ir.op import NoGradient


def model(signature, *lines):
    return irtest.parse("\n    ".join([f"def main({signature}):", *lines]))


def calling(op):
    builder = Builder()
    builder.function(builder.call(op, builder.param("x", tensor("float32", [6]))))
    return builder.module()


def test_inputs_are_generated_valid():
    graph = model("x: f32[n, 4], rows: i64[3]", "y = log(x)", "return gather(y, rows)")
    report = irtest.check_grad(graph, dims={"n": 5})
    assert (report.elements, report.dtype) == (20, "float64")
    report = irtest.check_grad(graph, ranges={"x": (7, 8)})
    assert report.inputs["x"].min() >= 7


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32", "f64"])
def test_every_dtype_is_differenced_in_float64(dtype):
    lines = "y = gelu(x)", 'z = cast(y, dtype="float16")', "return erf(z)"
    assert irtest.check_grad(model(f"x: {dtype}[30]", *lines)).dtype == "float64"


def test_a_wrong_rule_fails():
    with pytest.raises(AssertionError, match=r"x\[\d\] is wrong"):
        irtest.check_grad(calling(evolve(ops.sin, grad=ops.sinh.grad)))


def test_an_op_without_a_gradient_gives_its_reason():
    with pytest.raises(AssertionError, match="it is a lookup") as caught:
        irtest.check_grad(calling(evolve(ops.sin, grad=NoGradient("it is a lookup"))))
    assert caught.value.grad_report.verdict == "inconclusive"


def test_kinks_inside_that_cancel_are_still_kinks():
    lines = "p = relu(x)", "m = negative(x)", "q = relu(m)", "return subtract(p, q)"
    report = irtest.check_grad(model("x: f32[3]", *lines), (np.array([0, 1, -1], "f4"),))
    assert report.kinks == 1


def test_a_row_that_is_masked_whole_raises_no_alarm():
    lines = "s = add(x, f32([[0.0, -3e38], [-3e38, -3e38]]))", "return softmax(s)"
    assert irtest.check_grad(model("x: f32[2, 2]", *lines)).dtype == "float64"


def test_every_sample_and_every_function_is_checked():
    graph = model("x: f32[n]", "return log(x)")
    samples = [{"x": np.ones(2, "f4")}, {"x": np.ones(3, "f4")}]
    assert irtest.check_grad(graph, samples).elements == 5
    with pytest.raises(AssertionError, match="check 3 of 3"):
        irtest.check_grad(graph, [*samples, {"x": -np.ones(1, "f4")}])
    two = irtest.parse("def f(x: f32[2]):\n    return exp(x)\ndef g(x: f32[3]):\n    return sin(x)")
    assert irtest.check_grad(two).elements == 5


@pytest.mark.parametrize(
    "check", [irtest.check_grad, irtest.assert_roundtrip, partial(irtest.check_pass, lambda m: m)]
)
def test_the_limits_hold_from_loading_on(check, tmp_path):
    path = tmp_path / "nested.irt"
    path.write_text(
        "def main(x: f32[2], c: bool):\n"
        "    if c:\n"
        "        if c:\n"
        "            z = exp(x)\n"
        "        else:\n"
        "            z = x\n"
        "        y = z\n"
        "    else:\n"
        "        y = x\n"
        "    return y"
    )
    check(path)
    with pytest.raises(irtest.Error, match=r"max.nesting"):
        check(path, max_nesting=1)
