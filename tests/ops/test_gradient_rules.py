"""Every op's gradient, checked from its own record."""

import ml_dtypes
import numpy as np
import pytest

from irtest.ir import Constant, Role, walk
from irtest.ir.dtypes import holds_floats
from irtest.ir.op import NO_RULE, NoGradient, registry
from irtest.passes.differentiation import NotDifferentiable, differentiate
from tests.ops.gradients import (
    SHAPES,
    assert_matches_differences,
    cotangents_for,
    float_leaves,
    gradients,
    in_dtype,
    one_call,
)

OPS = [op for op in registry().values() if op.kernel.__module__.startswith("irtest")]
RULED = [op for op in OPS if not isinstance(op.grad, NoGradient)]
each_rule = pytest.mark.parametrize("op", RULED, ids=lambda op: op.name)


def float_samples(op):
    """The samples that lead from floats to floats."""
    return [
        sample
        for sample in op.samples(np.random.default_rng(0))
        if float_leaves(sample.operands) and float_leaves(op(*sample.operands, **sample.attrs))
    ]


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
def test_an_op_has_a_rule_and_samples_for_it_or_says_why_not(op):
    assert op.grad is not NO_RULE, "give the record `grad=`: a rule, or NoGradient(reason)"
    if isinstance(op.grad, NoGradient):
        assert op.grad.reason
        assert not float_samples(op), "an op from floats to floats needs a rule"
    else:
        assert float_samples(op) or op.role is Role.STATE


@each_rule
@pytest.mark.parametrize("shapes", SHAPES)
def test_a_rule_matches_differences(op, shapes):
    for sample in float_samples(op):
        operands = in_dtype(sample.operands, np.float64)
        given = shapes == "unknown"
        module, arguments = one_call(op, operands, sample.attrs, SHAPES[shapes], given)
        assert_matches_differences(module, *arguments)


@each_rule
def test_without_ranks_a_rule_is_right_or_refuses(op):
    for sample in float_samples(op):
        operands = in_dtype(sample.operands, np.float64)
        module, arguments = one_call(op, operands, sample.attrs, lambda at, shape: None)
        try:
            assert_matches_differences(module, *arguments)
        except NotDifferentiable as error:
            assert not op.elementwise and "rank" in str(error)


@each_rule
def test_nothing_narrower_enters_a_float64_gradient(op):
    for sample in float_samples(op):
        module, _ = one_call(op, in_dtype(sample.operands, np.float64), sample.attrs)
        assert "f32" not in str(differentiate(module))
        for binding in differentiate(module).main.bindings:
            constants = (x.data for x in walk.reads(binding.value) if isinstance(x, Constant))
            assert all(x.dtype == np.float64 for x in constants if holds_floats(x.dtype))


@each_rule
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 4e-3), (ml_dtypes.bfloat16, 4e-2)]
)
def test_a_rule_in_a_narrower_dtype(op, dtype, tolerance):
    for sample in float_samples(op):
        narrow = in_dtype(sample.operands, dtype)
        module, arguments = one_call(op, narrow, sample.attrs)
        cotangents = cotangents_for(module, arguments)
        wide = one_call(op, in_dtype(narrow, np.float64), sample.attrs)
        expected = gradients(*wide, in_dtype(cotangents, np.float64))
        for found, exact in zip(gradients(module, arguments, cotangents), expected, strict=True):
            assert found.dtype == dtype
            error = abs(found.astype(np.float64) - exact).max()
            assert error <= tolerance * max(abs(exact).max(), 1)
