"""Comparisons, boolean and bitwise ops, and selection."""

from __future__ import annotations

from functools import partial

import numpy as np

from irtest.ir import Dim, Role, TensorType, Type, dims
from irtest.ir.dtypes import Array
from irtest.ir.limits import FEW_ELEMENTS
from irtest.ir.op import Interval, NoGradient, Threshold
from irtest.ir.operand import Check, Operand
from irtest.ops import bounds
from irtest.ops.define import GIVES_INTEGERS, booleans, check_broadcast, define, floats, sample
from irtest.ops.elementwise import elementwise, on_each_dim
from irtest.ops.terms import ir


def _decide(certainly: bool, certainly_not: bool) -> Dim:
    return 1 if certainly else 0 if certainly_not else None


def _equal_dims(p: Dim, q: Dim) -> Dim:
    return _decide(p is not None and p == q, dims.differ(p, q))


def _ordered_dims(gap: int, p: Dim, q: Dim) -> Dim:
    """Decides `p + gap <= q`."""
    return _decide(dims.at_most(dims.add(p, gap), q), dims.at_most(dims.add(q, 1 - gap), p))


_boolean = partial(elementwise, role=Role.EXACT, grad=NoGradient("its result is boolean"))
_compare = partial(_boolean, kinds="fi", gives="bool", thresholds=(Threshold(1, jumps=True),))
_classify = partial(_boolean, gives="bool", bounds=None)
_logical = partial(_boolean, kinds="b")
_connective = partial(_logical, commutative=True)
_bitwise = partial(elementwise, role=Role.EXACT, kinds="i", grad=GIVES_INTEGERS)

equal = _compare(
    "equal",
    np.equal,
    "x == y.",
    kinds="",
    commutative=True,
    on_dims=_equal_dims,
    bounds=bounds.equal,
)
less = _compare("less", np.less, "x < y.", on_dims=partial(_ordered_dims, 1))
less_equal = _compare("less_equal", np.less_equal, "x <= y.", on_dims=partial(_ordered_dims, 0))
greater = _compare("greater", np.greater, "x > y.", on_dims=lambda p, q: _ordered_dims(1, q, p))
greater_equal = _compare(
    "greater_equal", np.greater_equal, "x >= y.", on_dims=lambda p, q: _ordered_dims(0, q, p)
)
isnan = _classify("isnan", np.isnan, "Whether x is NaN.")
isinf = _classify("isinf", np.isinf, "Whether x is infinite.")

logical_not = _logical("logical_not", np.logical_not, "Not x.", on_dims=partial(dims.subtract, 1))
logical_and = _connective("logical_and", np.logical_and, "x and y.", on_dims=dims.minimum)
logical_or = _connective("logical_or", np.logical_or, "x or y.", on_dims=dims.maximum)
logical_xor = _connective("logical_xor", np.logical_xor, "x or y, not both.")

bitwise_not = _bitwise("bitwise_not", np.invert, "~x.")
bitwise_and = _bitwise("bitwise_and", np.bitwise_and, "x & y.", commutative=True)
bitwise_or = _bitwise("bitwise_or", np.bitwise_or, "x | y.", commutative=True)
bitwise_xor = _bitwise("bitwise_xor", np.bitwise_xor, "x ^ y.", commutative=True)
left_shift = _bitwise("left_shift", np.left_shift, "x << y.", domain=Interval(0, 63))
right_shift = _bitwise("right_shift", np.right_shift, "x >> y.", domain=Interval(0, 63))


def _where_type(check: Check, condition: Operand, x: Operand, y: Operand) -> Type:
    check.dtype(condition, kinds="b")
    return TensorType(check.dtype(x, y), check.broadcast(condition.shape, x.shape, y.shape))


def _where_dims(condition: Dim, p: Dim, q: Dim) -> Dim:
    return p if condition == 1 or p == q else q if condition == 0 else None


@define(
    _where_type,
    Role.MOVES,
    lambda rng: [sample(booleans(rng, 2, 3), floats(rng, 3), floats(rng, 2, 1))],
    elementwise=True,
    symbolic=on_each_dim(_where_dims),
    grad=lambda g, chosen, p, q, y: (None, ir.where(chosen, g, 0), ir.where(chosen, 0, g)),
    bounds=bounds.selected,
)
def where(condition: Array, x: Array, y: Array) -> Array:
    """x where the condition holds, y elsewhere."""
    if condition.size * x.size * y.size > FEW_ELEMENTS:
        check_broadcast(condition, x, y)
    return np.where(condition, x, y)
