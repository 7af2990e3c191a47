import copy
from pathlib import Path

import numpy as np
import pytest
import torch
from attrs import evolve
from torch import nn

import irtest
from irtest import ops
from irtest.ir import Builder, tensor
from irtest.ir.op import NoGradient

PAIRS = Path(__file__).parents[1] / "pairs"


def model(*lines):
    return irtest.parse("\n    ".join(["def main(x: f32[2, 4]):", *lines]))


def calling(op):
    builder = Builder()
    builder.function(builder.call(op, builder.param("x", tensor("float32", [6]))))
    return builder.module()


def guarded(condition, safe, *lines):
    """Two graphs that pick `y` where `condition` holds; the first feeds it only safe values."""
    start, end = f"on = {condition}", "return where(on, y, 1.0)"
    return model(start, f"z = where(on, x, {safe})", *lines, end), model(
        start, "z = x", *lines, end
    )


SAFE, UNSAFE = guarded("greater(x, 0.0)", 1.0, "y = sqrt(z)")


def test_nan_through_an_unused_branch_is_a_difference_that_replays():
    assert irtest.diff(SAFE, UNSAFE).verdict == "equivalent"
    report = irtest.diff(SAFE, UNSAFE, grad=True)
    assert (report.verdict, report.evidence) == ("different", "witness")
    (gap,) = report.gaps
    assert (gap.output, gap.problem) == ("gradient of x", "nonfinite")
    assert report.witness["x"][tuple(gap.index)] < 0
    assert irtest.diff(SAFE, UNSAFE, grad=True, inputs=report.witness).gaps[0].index == gap.index


def test_b_may_have_a_gradient_in_more_places():
    report = irtest.diff(UNSAFE, SAFE, grad=True)
    assert report.verdict == "equivalent"
    assert "not finite" in report.notes[-1]
    assert irtest.diff(UNSAFE, SAFE, grad=True, nonfinite=True).verdict == "different"


def test_ranges_keep_the_trials_off_the_unused_branch():
    assert irtest.diff(SAFE, UNSAFE, grad=True, ranges={"x": (0, 2)}).verdict == "equivalent"


def test_nan_at_a_single_smooth_point_is_a_difference():
    a, b = guarded("less(0.0, absolute(x))", 1.0, "s = sin(z)", "y = divide(s, z)")
    report = irtest.diff(a, b, grad=True)
    assert report.witness["x"][tuple(report.gaps[0].index)] == 0


def test_nan_on_large_inputs_only_is_found():
    a, b = guarded("less(x, 0.0)", 0.0, "y = exp(z)")
    assert irtest.diff(a, b, grad=True).verdict == "different"


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("relu(x)", "maximum(x, 0.0)"),
        ("relu(x)", "where(less(x, 0.0), 0.0, x)"),
        ("x", "subtract(relu(x), relu(negative(x)))"),
        ("absolute(x)", "maximum(x, negative(x))"),
        ("clip(x, -1.0, 1.0)", "minimum(maximum(x, -1.0), 1.0)"),
        ("reduce_max(x, [1])", "negative(reduce_min(negative(x), [1]))"),
    ],
)
def test_conventions_at_kinks_are_no_difference(a, b):
    a, b = model(f"return {a}"), model(f"return {b}")
    assert irtest.diff(a, b, grad=True).verdict == "equivalent"
    zeros = {"x": np.zeros((2, 4), "float32")}
    assert irtest.diff(b, a, grad=True, inputs=zeros).verdict == "equivalent"


def test_nan_at_a_kink_is_no_difference():
    a, b = model("return absolute(x)"), model("return sqrt(multiply(x, x))")
    inputs = {"x": np.array([[0, 1, -2, 0]] * 2, "float32")}
    assert irtest.diff(a, b, grad=True, inputs=inputs).verdict == "equivalent"


@pytest.mark.parametrize("name", ["half-low-rank-merged", "window-total-folded"])
def test_rounding_is_no_difference(name):
    a, b = (PAIRS / name / f"{side}.onnxtxt" for side in "ab")
    assert irtest.diff(a, b, grad=True, trials=4).verdict == "equivalent"


def test_the_same_graph_needs_no_trial():
    assert irtest.diff(UNSAFE, UNSAFE, grad=True).evidence == "structural"


def test_what_has_no_gradient_is_inconclusive():
    lookup = calling(evolve(ops.sin, grad=NoGradient("it is a lookup")))
    report = irtest.diff(lookup, lookup, grad=True)
    assert (report.verdict, report.evidence) == ("inconclusive", None)
    assert "it is a lookup" in report.reason
    assert irtest.diff(calling(ops.sin), np.sin, grad=True).verdict == "inconclusive"


def test_check_pass_holds_a_pass_to_the_gradients():
    def drop_guard(module):
        return UNSAFE

    irtest.check_pass(drop_guard, SAFE)
    irtest.check_pass("canonicalize", SAFE, grad=True)
    with pytest.raises(
        AssertionError, match=r"drop_guard changed the meaning(.|\n)*gradients differ"
    ):
        irtest.check_pass(drop_guard, SAFE, grad=True)


class Steeper(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, g):
        return g * 1.001


EXAMPLE = {"example_inputs": (torch.ones(3, 4),), "grad": True}


@pytest.mark.parametrize("b", [lambda x: x * x.detach(), lambda x: Steeper.apply(x * x)])
def test_what_only_autograd_knows_of_is_a_difference(b):
    report = irtest.diff(lambda x: x * x, b, **EXAMPLE)
    assert (report.verdict, report.gaps[0].problem) == ("different", "values")
    again = irtest.diff(lambda x: x * x, b, inputs=report.witness, **EXAMPLE)
    assert again.gaps == report.gaps


def test_the_users_tolerance_holds_for_gradients_too():
    pair = torch.sin, lambda x: Steeper.apply(x.sin())
    assert irtest.diff(*pair, rtol=0.01, **EXAMPLE).verdict == "equivalent"
    assert irtest.diff(*pair, rtol=1e-5, **EXAMPLE).verdict == "different"


def test_a_torch_module_agrees_with_its_own_lowering():
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.LayerNorm(8), nn.Tanh()).eval()
    lowered = irtest.load(net, EXAMPLE["example_inputs"])
    assert irtest.diff(net, lowered, **EXAMPLE).verdict == "equivalent"
    assert irtest.diff(net, copy.deepcopy(net), **EXAMPLE).verdict == "equivalent"


def test_a_pass_that_detaches_a_weight_fails():
    class Detached(nn.Linear):
        def forward(self, input):
            return nn.functional.linear(input, self.weight.detach(), self.bias)

    def detach_weight(layer):
        layer.__class__ = Detached
        return layer

    with pytest.raises(AssertionError, match="gradient of weight"):
        irtest.check_pass(detach_weight, nn.Linear(4, 2).eval(), **EXAMPLE)


@pytest.mark.slow
def test_tensorflow_gradients_that_the_ir_drops_are_inconclusive():
    import tensorflow as tf

    spec = [tf.TensorSpec([3], tf.float32)]
    plain = tf.function(lambda x: x * x, input_signature=spec)
    stopped = tf.function(lambda x: x * tf.stop_gradient(x), input_signature=spec)
    custom = tf.function(tf.custom_gradient(lambda x: (x * x, tf.negative)), input_signature=spec)
    assert irtest.diff(plain, plain, grad=True).verdict == "equivalent"
    assert "StopGradient" in irtest.diff(plain, stopped, grad=True).reason
    assert "custom_gradient" in irtest.diff(plain, custom, grad=True).reason
