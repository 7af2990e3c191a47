"""The run-time checks of a model or of its runtime."""

from __future__ import annotations

import numpy as np

from irtest.ir import Role, TensorType, Type, dims
from irtest.ir.dtypes import Array
from irtest.ir.op import NoGradient
from irtest.ir.operand import Check, Operand
from irtest.ops.define import define, sample


def _require_type(check: Check, low: Operand, high: Operand, *, message: str) -> Type:
    check.dtype(low, high, kinds="i")
    check.broadcast(low.shape, high.shape)
    lows, highs = low.as_dims(), high.as_dims()
    if lows is None or highs is None:
        check.may_fail()
    else:
        for p, q in zip(*(x.flat for x in np.broadcast_arrays(lows, highs)), strict=True):
            # A guard that always fails is no type error: it may stand in a branch.
            if dims.at_most(dims.add(q, 1), p):
                check.may_fail()
            else:
                check.at_most(p, q, message)
    return TensorType("bool", ())


@define(
    _require_type,
    Role.EXACT,
    lambda rng: [sample([0, 3], 3, message="too long")],
    grad=NoGradient("its result is boolean"),
)
def require(low: Array, high: Array, *, message: str) -> Array:
    """True if low <= high everywhere, and otherwise a failure with this message.

    Between sizes it is a size condition.
    """
    if (low > high).any():
        raise ValueError(message)
    return np.array(True)
