import numpy as np
import pytest
from attrs import evolve

import irtest
from irtest import ops
from irtest.ir import Builder, RunError, tensor
from irtest.ir.op import REGISTERED
from tests.codegen.support import assert_same_bits, evaluate


def test_a_call_on_constants_is_made_once(monkeypatch):
    calls = []
    counted = evolve(ops.exp, name="counted", kernel=lambda x: calls.append(1) or np.exp(x))
    monkeypatch.setitem(REGISTERED, "counted", counted)
    weight, b = np.random.default_rng(0).standard_normal((130, 140), np.float32), Builder()
    x = b.param("x", tensor("float32", [2, 140]))
    b.function(b.op.matmul(x, b.op.transpose(b.call(counted, weight), perm=(1, 0))))
    run = irtest.compile(b.module())
    results = [run(weight[:2]), run(weight[:2])]
    assert len(calls) == 1
    assert_same_bits(results[1], evaluate(b.module(), [weight[:2]]))


def test_a_folded_result_belongs_to_the_caller():
    run = irtest.compile(irtest.parse("def main():\n return negative([1.0, 2.0])"))
    run()[0][:] = 0
    assert run()[0].tolist() == [-1, -2]


def test_a_call_that_fails_does_so_only_when_it_is_reached():
    text = "def main(c: bool):\n if c:\n  y = divide(1, 0)\n else:\n  y = add(1, 2)\n return y"
    run = irtest.compile(irtest.parse(text))
    assert run(np.False_) == (3,)
    with pytest.raises(RunError, match="division by zero"):
        run(np.True_)
