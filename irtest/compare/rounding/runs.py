"""Runs at the declared precision, and the count of work that every kind of run adds to."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
from attrs import define, frozen

from irtest.ir import limits
from irtest.ir.dtypes import Array, holds_floats, integer_range, is_integer
from irtest.ir.expr import Body, Call, Var
from irtest.ir.op import Role, Value
from irtest.ops.evaluator import Evaluator

# Work is counted, so that a verdict never depends on the clock. A unit is about a microsecond.
_PER_CALL = 12.0
_PER_ELEMENT = 1e-3
_PER_PRODUCT = 4e-5

WORKING_BYTES = 64
"""What drawing, widening, jittering or comparing a tensor needs for each element, at its peak."""
_WORTH_ROOM = 1 << 20


@frozen(eq=False)
class Trial:
    """One set of inputs."""

    arrays: tuple[Array, ...]
    sizes: Mapping[str, int]
    kind: str
    ordinary: bool = True
    near_float_limits: bool = False
    """Whether it is so near the ends of the float range that only values are judged."""
    given: bool = False


@define
class Meter:
    spent: float = 0.0


def terms_per_result(call: Call, operands: Sequence[Value], result: Value) -> int:
    """How many terms an op that sums adds up for each element of its result."""
    name, first = call.op.name, operands[0]
    if name == "matmul":
        return first.shape[-1]
    if name.startswith("conv"):
        return operands[1].size // max(operands[1].shape[0], 1)
    if name in ("softmax", "log_softmax"):
        return first.shape[call.attrs["axis"]]
    if name == "layer_norm":
        return math.prod(first.shape[call.attrs["axis"] :])
    if name == "cumsum":
        return first.shape[operands[1].item()]
    size = result[0].size if isinstance(result, tuple) else result.size
    return max(max(operand.size for operand in operands) // max(size, 1), 1)


class Metered(Evaluator):
    weight = 1.0
    """What this kind of run costs beside a plain one."""

    def __init__(self, meter: Meter) -> None:
        super().__init__()
        self.meter = meter

    def compute(self, call: Call, operands: Sequence[Value]) -> Value:
        result = call.op(*operands, **call.attrs)
        size = getattr(result, "size", 0)
        if size > _WORTH_ROOM:
            limits.require(0, result.shape, spare=size * WORKING_BYTES)
        work = _PER_CALL + size * _PER_ELEMENT
        if call.op.role is Role.SUMS:
            work += size * terms_per_result(call, operands, result) * _PER_PRODUCT
            work += sum(operand.size for operand in operands) * _PER_ELEMENT / 2
        self.meter.spent += work * self.weight
        return result

    def apply(self, var: Var, call: Call, operands: Sequence[Value]) -> Value:
        return self.compute(call, operands)


class PlainRun(Metered):
    """A plain run that notes the branches it takes.

    With `strict`, a cast whose result no runtime defines is a failure.
    """

    def __init__(
        self,
        meter: Meter,
        taken: set[Body] | None = None,
        strict: bool = False,
    ) -> None:
        super().__init__(meter)
        self.taken = set() if taken is None else taken
        self.strict = strict

    def apply(self, var: Var, call: Call, operands: Sequence[Value]) -> Value:
        if self.strict and call.op.name == "cast":
            _check_defined(operands[0], call.attrs["dtype"])
        return self.compute(call, operands)

    def entered(self, body: Body) -> None:
        self.taken.add(body)


def _check_defined(x: Array, dtype: str) -> None:
    if is_integer(dtype) and holds_floats(x.dtype) and x.size:
        low, high = integer_range(dtype)
        wide = x.astype(np.float64)
        if not (low - 1 < wide.min() and wide.max() < high + 1):
            raise ValueError(f"a float is outside the range of {dtype}")
