import numpy as np
import pytest

import irtest
from irtest import parse
from irtest.ir import Builder, tensor

MODEL = parse("def main(x: f32[n, 4]):\n    y = relu(x)\n    z = y\n    return multiply(z, 3.0)")


def replacing(old, new):
    def edit(module):
        return parse(str(module).replace(old, new))

    edit.__name__ = f"{old}_to_{new}"
    return edit


@pytest.mark.parametrize("via", ["builder", "text", "onnx"])
def test_large_weights_travel_too(via):
    b = Builder()
    weight = np.random.default_rng(0).normal(size=(64, 64)).astype("float32")
    b.function(b.op.matmul(b.param("x", tensor("float32", ["n", 64])), weight))
    assert irtest.assert_roundtrip(b.module(), via).evidence in ("structural", "proved")


@pytest.mark.parametrize("via", ["builder", "text", "onnx", "torch"])
def test_every_public_function_travels(via):
    if via == "torch":
        pytest.importorskip("torch")
    both = parse("def encode(x: f32[4]): return exp(x)\ndef decode(y: f32[4]): return log(y)")
    assert irtest.assert_roundtrip(both, via, "fuse").evidence in ("structural", "proved")


def test_through_torch():
    pytest.importorskip("torch")
    assert irtest.assert_roundtrip(MODEL, "torch", "canonicalize,fuse").verdict == "equivalent"


def test_the_users_route_gets_the_module_after_the_passes_and_returns_any_model():
    seen = []

    def export(module):
        seen.append(module)
        return irtest.to_onnx(module)

    irtest.assert_roundtrip(irtest.to_onnx(MODEL), export, ["canonicalize", "fuse"])
    assert len(seen[0].functions) == 2


def test_a_route_that_loses_the_meaning_is_named():
    with pytest.raises(AssertionError, match="round trip via relu_to_tanh changed the meaning"):
        irtest.assert_roundtrip(MODEL, replacing("relu", "tanh"), "canonicalize")


def test_a_pass_that_loses_the_meaning_is_named_and_the_route_is_not():
    with pytest.raises(AssertionError, match=r"^pass relu_to_tanh \(2 of 3\) changed") as caught:
        irtest.assert_roundtrip(MODEL, "text", ["canonicalize", replacing("relu", "tanh"), "fuse"])
    assert caught.value.stage == "relu_to_tanh"


def test_stages_that_drift_only_together_are_all_named():
    first, second = replacing("3.0", "3.02"), replacing("3.02", "3.04")
    with pytest.raises(AssertionError, match="together, the stages"):
        irtest.assert_roundtrip(MODEL, second, [first], rtol=0.01)


@pytest.mark.parametrize(
    ("route", "problem"),
    [(lambda module: 1 / 0, "raised ZeroDivisionError"), (lambda module: None, "no valid model")],
)
def test_a_route_that_breaks_fails_the_check(route, problem):
    with pytest.raises(AssertionError, match=problem):
        irtest.assert_roundtrip(MODEL, route)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"via": "pigeon"}, "one of builder, text, onnx, torch"),
        ({"passes": "fuze"}, "did you mean 'fuse'"),
        ({"tolerance": 1}, "unknown option 'tolerance'"),
    ],
)
def test_bad_arguments_are_errors(arguments, message):
    with pytest.raises(irtest.Error, match=message):
        irtest.assert_roundtrip(MODEL, **arguments)
