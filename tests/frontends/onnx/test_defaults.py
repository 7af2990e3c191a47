"""Initializers that are also inputs."""

import numpy as np
import pytest

import irtest
from irtest import backend
from irtest.ir import verify
from irtest.passes import canonicalize, state
from tests.frontends.onnx.support import model, ops_in

X = np.float32([[-1, 0.5, 2], [3, -2, 0]])


def declaring(initializers, body):
    """A model of x in which each initializer is also an input."""
    inputs = "".join(", " + item.partition(" =")[0] for item in initializers)
    return model(f"(float[2,3] x{inputs}) => (y) <{', '.join(initializers)}> {{{body}}}")


def fed(proto):
    module = irtest.load(proto)
    verify(module)
    return list(state.defaults(module.main))


def test_one_that_nothing_reads_can_still_be_fed():
    proto = declaring(["float t = {1}", "int64 n = {2}"], "y = Relu(x)")
    assert fed(proto) == ["t", "n"]
    assert not irtest.load(proto).notes
    proto.ir_version = 3
    assert fed(proto) == []


@pytest.mark.parametrize(
    ("needed", "body"),
    [
        (["int64[2] s = {3, 2}"], "y = Reshape(t, s)"),
        (["int64[1] s = {1}"], "y = ReduceSum(t, s)"),
        (["int32[4] s = {0, 1, 0, 1}"], "p = Cast<to=7>(s) y = Pad(t, p)"),
        (["int64[1] s = {1}"], "d = Shape(x) e = Concat<axis=0>(s, d) y = Expand(t, e)"),
        (["float[2] s = {1, 2}"], 'y = Resize(t, "", s)'),
        (["bool s = {0}"], 'y = Dropout(t, "", s)'),
    ],
)
def test_one_that_a_rule_needs_before_a_run_stays_a_constant(needed, body):
    proto = declaring(["float w = {2}", *needed], f"t = Mul(x, w) {body}")
    assert fed(proto) == ["w"]
    module = irtest.load(proto, opaque=False)
    assert module.main.result.type.is_static


def test_one_that_chooses_a_branch_or_goes_to_an_opaque_op_can_be_fed():
    branches = "then_branch = t () => (p) {p = Neg(x)}, else_branch = e () => (q) {q = Abs(x)}"
    assert fed(declaring(["bool c = {1}"], f"y = If<{branches}>(c)")) == ["c"]
    proto = declaring(["float[1,1] w = {2}"], "d = Det(w) y = Mul(x, d)")
    assert fed(proto) == ["w"] and "opaque" in ops_in(irtest.load(proto))


@pytest.mark.parametrize("runtime", ["numpy", "onnxruntime"])
def test_it_is_fed_by_name_in_any_size_that_it_declares(runtime):
    proto = model("(float[2,3] x, float[n] b) => (y) <float[1] b = {1}> {y = Add(x, b)}")
    run = irtest.compile(proto, runtime)
    assert (run(X, b=X[0])[0] == X + X[0]).all()
    assert (run(X)[0] == X + 1).all()
    assert (backend.prepare(proto).run({"x": X, "b": X[1]})["y"] == X + X[1]).all()


def test_a_default_that_was_folded_away_is_a_difference():
    a, b = (declaring(["float t = {1}"], body) for body in ("y = Div(x, t)", "y = Identity(x)"))
    assert irtest.diff(a, b).verdict == "different"
    assert irtest.diff(a, canonicalize(irtest.load(b))).verdict == "different"


def test_a_shape_that_was_folded_and_is_still_listed_is_a_difference():
    folded = "c = Constant<value_ints = [3, 2]>() y = Reshape(x, c)"
    a, b = (declaring(["int64[2] s = {3, 2}"], body) for body in ("y = Reshape(x, s)", folded))
    assert irtest.diff(a, b).verdict == irtest.diff(b, a).verdict == "different"
    assert irtest.diff(a, declaring([], folded)).verdict == "equivalent"
