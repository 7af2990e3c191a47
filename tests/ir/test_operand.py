"""A call with no condition is taken never to fail, so `Check` must state all that it needs."""

import itertools

import numpy as np
import pytest

from irtest.ir import TypeMismatch, dims, symbol
from irtest.ir.operand import Check, Operand

n, m = symbol("n"), symbol("m")
DIMS = [0, 1, 3, n, m, n + 1, 2 * n, dims.minimum(n, 2), dims.floordiv(m, 2), symbol("n", 1)]


def _broadcast(*sizes):
    try:
        return np.broadcast_shapes(*((size,) for size in sizes))[0]
    except ValueError:
        return None


@pytest.mark.parametrize(
    ("arity", "rule", "on_integers"),
    [
        (2, lambda check, p, q: check.equal(p, q, "sizes"), lambda p, q: p if p == q else None),
        (2, lambda check, p, q: check.at_most(p, q, "") or 0, lambda p, q: 0 if p <= q else None),
        (2, lambda check, *sizes: check.broadcast(*zip(sizes))[0], _broadcast),
        (3, lambda check, *sizes: check.broadcast(*zip(sizes))[0], _broadcast),
    ],
    ids=["equal", "at_most", "broadcast", "broadcast three"],
)
def test_conditions_hold_exactly_where_the_rule_does(arity, rule, on_integers):
    for operands in itertools.product(DIMS, repeat=arity):
        check = Check()
        try:
            result = rule(check, *operands)
        except TypeMismatch:
            result = None
        for pair in itertools.product(range(DIMS[-1] in operands, 4), range(4)):
            sizes = dict(zip("nm", pair, strict=True))
            accepted = result is not None and all(c.holds(sizes) for c in check.conditions)
            expected = on_integers(*(dims.substitute(dim, sizes) for dim in operands))
            assert (dims.substitute(result, sizes) if accepted else None) == expected


@pytest.mark.parametrize(
    ("rule", "unsure"),
    [
        (lambda check: check.equal(None, None, ""), True),
        (lambda check: check.at_most(0, None, ""), True),
        (lambda check: check.broadcast((None,), (None,)), True),
        (lambda check: check.broadcast(None, (3,)), True),
        (lambda check: check.dtype(Operand("any", ()), Operand("bool", ())), True),
        (lambda check: check.broadcast((None,), (1,)), False),
        (lambda check: check.broadcast(None, ()), False),
    ],
)
def test_what_is_unknown_makes_a_call_unsure(rule, unsure):
    check = Check()
    rule(check)
    assert check.unsure == unsure


def test_dtypes_must_agree_and_be_of_the_right_kind():
    assert Check().dtype(Operand("bfloat16", ()), kinds="f") == "bfloat16"
    with pytest.raises(TypeMismatch, match="expected boolean"):
        Check().dtype(Operand("bfloat16", ()), kinds="b")
    with pytest.raises(TypeMismatch, match="share a dtype"):
        Check().dtype(Operand("int32", ()), Operand("int64", ()))


def test_axes_count_from_the_front_and_may_not_repeat():
    assert Check().axes([-1, 0], 3) == [2, 0]
    for axes in ([3], [-4], [2, -1]):
        with pytest.raises(TypeMismatch):
            Check().axes(axes, 3)
