"""Every op's output on its record's samples, against a witness that shares no kernel with it."""

import numpy as np
import pytest
from scipy import stats

import irtest
from irtest.ir import Role
from irtest.ir.op import UNPREDICTABLE, registry
from tests.ops.gradients import one_call

OPS = [op for op in registry().values() if op.kernel.__module__.startswith("irtest")]
DISTRIBUTIONS = {"random_uniform": "uniform", "random_normal": "norm"}


@pytest.mark.parametrize(
    "op", [op for op in OPS if op.role not in UNPREDICTABLE], ids=lambda op: op.name
)
def test_an_op_gives_what_onnxruntime_does(op):
    samples = list(op.samples(np.random.default_rng(0)))
    assert samples, "give the record sample calls"
    for sample in samples:
        module, arguments = one_call(op, sample.operands, sample.attrs)
        result = op(*sample.operands, **sample.attrs)
        found = result if isinstance(result, tuple) else (result,)
        expected = irtest.compile(irtest.to_onnx(module), "onnxruntime")(*arguments)
        for mine, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(mine, theirs, rtol=1e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize("op", [op for op in OPS if op.role is Role.DRAWS], ids=lambda op: op.name)
def test_a_random_op_has_its_distribution(op):
    for sample in op.samples(np.random.default_rng(0)):
        shape, key = sample.operands
        drawn = [op(shape, key + trip, **sample.attrs) for trip in range(300)]
        assert stats.kstest(np.ravel(drawn), DISTRIBUTIONS[op.name]).pvalue > 0.01
