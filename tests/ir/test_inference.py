import numpy as np
import pytest

from irtest.ir import Builder, TypeMismatch, symbol, tensor
from irtest.ir.expr import Call, Constant
from irtest.ir.op import lookup


def test_calls_that_differ_only_in_the_bits_of_a_constant_do_not_share_an_answer():
    b = Builder()
    results = [b.op.reciprocal(np.float32(zero)) for zero in (0.0, -0.0)]
    assert [b.operand(x).value for x in results] == [np.inf, -np.inf]


def test_what_is_assumed_of_a_symbol_is_part_of_the_call():
    b = Builder()
    rows = (b.param("x", tensor("float32", [symbol("n", least)])) for least in (1, 0))
    calls = [b.definition(b.op.gather(x, [0])) for x in rows]
    assert [len(b.infer(call).conditions) for call in calls] == [0, 1]


def test_many_constant_indices_are_still_checked():
    b, gather = Builder(), lookup("gather")
    x = b.param("x", tensor("float32", [5]))
    calls = [Call(gather, (x, Constant(np.full(1000, at))), gather.defaults) for at in (4, 5)]
    assert [b.infer(call).unsure for call in calls] == [False, True]


def test_a_bad_call_is_refused_every_time():
    b = Builder()
    x = b.param("x", tensor("float32", [3]))
    for _ in range(2):
        with pytest.raises(TypeMismatch, match="do not broadcast"):
            b.op.add(x, np.ones(1000, np.float32))
