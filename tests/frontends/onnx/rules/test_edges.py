"""Ops at the ends of what they take, against onnxruntime."""

import numpy as np
import pytest

import irtest
from tests.frontends.onnx.support import assert_like_onnxruntime, model


@pytest.mark.parametrize(
    ("kind", "dtype", "opset", "clip"),
    [
        ("float", "float32", 10, "Clip<max=0.0>(t)"),
        ("float", "float32", 18, 'Clip(t, "", zero)'),
        ("float16", "float16", 18, "Clip(t)"),
        ("double", "float64", 18, 'Clip(t, "", zero)'),
    ],
)
def test_a_missing_bound_of_clip_is_finite(kind, dtype, opset, clip):
    text = f"({kind}[3] x) => (y) <{kind} zero = {{0}}> {{t = Log(x) y = {clip}}}"
    assert_like_onnxruntime(model(text, opset), [np.array([0, 0.5, 2], dtype)])


def behind(before, after):
    weights = "<float zero = {0}, float eps = {0.001}, float[2,2] w = {1, -2, 3, 4}>"
    return model(f"(float[3,2] x) => (y) {weights} {{{before} y = {after}}}")


@pytest.mark.parametrize(
    "before",
    [
        "t = Identity(x)",
        "e = Exp(x) t = MatMul(e, w)",
        "s = Mul(x, x) v = Add(s, eps) r = Sqrt(v) t = Div(x, r)",
    ],
)
def test_clip_is_relu_where_no_infinity_comes(before):
    relu, clip = behind(before, "Relu(t)"), behind(before, "Clip(t, zero)")
    assert irtest.diff(clip, relu).evidence == irtest.diff(relu, clip).evidence == "proved"


def test_clip_is_not_relu_on_an_infinity():
    before = "r = Relu(x) t = Reciprocal(r)"
    report = irtest.diff(behind(before, "Clip(t, zero)"), behind(before, "Relu(t)"))
    assert report.verdict == "different"


@pytest.mark.parametrize(
    ("kind", "x", "exponent"),
    [
        ("float16", np.float16([-1, 1]), 2049),
        ("float", np.float32([-1, 1]), 2**24 + 1),
        ("int32", np.int32([0, 1]), 2**32),
    ],
)
def test_an_integer_exponent_is_not_rounded(kind, x, exponent):
    constant = f"({kind}[2] x) => (y) <int64 e = {{{exponent}}}> {{y = Pow(x, e)}}"
    assert_like_onnxruntime(model(constant), [x])
    given = f"({kind}[2] x, int64 e) => (y) {{y = Pow(x, e)}}"
    assert_like_onnxruntime(model(given), [x, np.array(exponent)])


@pytest.mark.parametrize("aligned", [0, 1])
@pytest.mark.parametrize("size", [(1, 1, 3, 4), (2, 1, 1, 2), (1, 2, 2, 1, 3), (3, 1, 2, 3, 4)])
def test_affine_grid(size, aligned):
    theta, listed = f"float[{size[0]},{len(size) - 2},{len(size) - 1}] t", str(size)[1:-1]
    body = (
        f"<int64[{len(size)}] s = {{{listed}}}> {{y = AffineGrid<align_corners={aligned}>(t, s)}}"
    )
    assert_like_onnxruntime(model(f"({theta}) => (y) {body}", 20))


def test_clip_is_not_relu_on_an_infinite_input():
    clip, relu = (behind("t = Identity(x)", after) for after in ("Clip(t, zero)", "Relu(t)"))
    assert_like_onnxruntime(clip, [np.full((3, 2), np.inf, np.float32)])
    assert irtest.diff(clip, relu, nonfinite=True).verdict == "different"
