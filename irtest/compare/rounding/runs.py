"""Runs at the declared precision, and the count of work that every kind of run adds to."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from attrs import define, evolve, frozen

from irtest import ops
from irtest.base import deadline
from irtest.base.errors import CannotRun, RunError
from irtest.compare.proof.graph import Pair
from irtest.ir import Atom, Body, Call, Expr, Var, limits
from irtest.ir.dtypes import Array, holds_floats, integer_range
from irtest.ir.op import Role, Value
from irtest.ops.evaluator import Env, Evaluator, Sizes
from irtest.ops.threads import in_parts

# Work is counted, so that a verdict never depends on the clock. A unit is about a microsecond.
_PER_CALL = 12.0
_PER_ELEMENT = 1e-3
_PER_ELEMENT_HANDED_OVER = 8e-3
_PER_PRODUCT = 4e-5

WORKING_BYTES = 64
"""What drawing, widening, jittering or comparing a tensor needs for each element, at its peak."""
_WORTH_ROOM = 1 << 20


Watcher = Callable[[Callable[[Atom], Value]], None]
"""Is given a way to read the operands and the result of the binding that it watches."""
Watch = Mapping[Var, Sequence[Watcher]]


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
    at_integer_ends: bool = False
    """Whether we drew integers from the ends of their range, where `a` itself may wrap."""
    serves: str | None = None
    """The call to a decoder that it stands for, such as "prefill"."""

    def replaced(self, arrays: Mapping[int, Array], **changes: Any) -> Trial:
        """This trial with other inputs at some positions."""
        kept = tuple(arrays.get(at, array) for at, array in enumerate(self.arrays))
        return evolve(self, arrays=kept, **changes)


@define
class Meter:
    spent: float = 0.0

    def allowing(self, work: float) -> Callable[..., bool]:
        """A test, fit for `takewhile`, that holds until this much more is spent."""
        stop = self.spent + work
        return lambda *_: self.spent < stop


def terms_per_result(call: Call, operands: Sequence[Value], result: Value) -> int:
    """How many terms an op that sums adds up for each element of its result."""
    if call.op.terms is not None:
        return call.op.terms(*operands, **call.attrs)
    size = result[0].size if isinstance(result, tuple) else result.size
    return max(max(operand.size for operand in operands) // max(size, 1), 1)


class Metered(Evaluator):
    weight = 1.0
    """What this kind of run costs beside a plain one."""

    def __init__(self, meter: Meter) -> None:
        super().__init__()
        self.meter = meter

    def compute(self, call: Call, operands: Sequence[Value]) -> Value:
        deadline.check()
        if call.op.role is Role.OPAQUE:
            # Before the call, which may well fail. Its results are a tuple, and count no further.
            self._spend(sum(getattr(x, "size", 0) for x in operands) * _PER_ELEMENT_HANDED_OVER)
        result = in_parts(call.op, operands, call.attrs)
        size = getattr(result, "size", 0)
        if size > _WORTH_ROOM:
            limits.require(0, result.shape, spare=size * WORKING_BYTES)
        work = _PER_CALL + size * _PER_ELEMENT
        if call.op.role is Role.SUMS:
            work += size * terms_per_result(call, operands, result) * _PER_PRODUCT
            work += sum(operand.size for operand in operands) * _PER_ELEMENT / 2
        self._spend(work)
        return result

    def _spend(self, work: float) -> None:
        self.meter.spent += work * self.weight
        deadline.spend(work * self.weight)

    def apply(self, var: Var, call: Call, operands: Sequence[Value]) -> Value:
        return self.compute(call, operands)


class PlainRun(Metered):
    """A run at the declared precision, which shows the watched bindings to their watchers."""

    def __init__(self, meter: Meter, watch: Watch | None = None) -> None:
        super().__init__(meter)
        self.watch = watch or {}

    def evaluate(self, var: Var, expr: Expr, env: Env, sizes: Sizes) -> Value:
        if var not in self.watch:
            return super().evaluate(var, expr, env, sizes)
        try:
            env[var] = super().evaluate(var, expr, env, sizes)
            return env[var]
        finally:
            # An op that fails has still been reached by its operands.
            for watcher in self.watch[var]:
                with suppress(KeyError):
                    watcher(lambda atom: self.atom(atom, env, sizes))


class ReferenceRun(PlainRun):
    """A run of `a`, which notes where its result rests on what no runtime defines."""

    def __init__(
        self,
        meter: Meter,
        trial: Trial,
        watch: Watch | None = None,
        garbage: int | None = None,
        nonfinite: bool = False,
    ) -> None:
        super().__init__(meter, watch)
        self.trial, self.garbage, self.nonfinite = trial, garbage, nonfinite
        self.undefined = False
        """Whether an integer was made that no runtime defines. `garbage` then takes its place."""

    def apply(self, var: Var, call: Call, operands: Sequence[Value]) -> Value:
        result = self.compute(call, operands)
        if not isinstance(result, np.ndarray) or result.dtype.kind not in "iu" or not result.size:
            return result
        if (undefined := self._undefined(call, operands, result)) is not None:
            self.undefined |= bool(undefined.any())
            if self.garbage is not None:
                return np.where(undefined, self.garbage, result).astype(result.dtype)
        elif self.trial.at_integer_ends and _wraps(call, operands, result):
            raise ValueError(f"it wraps around in {result.dtype}")
        return result

    def _undefined(self, call: Call, operands: Sequence[Value], result: Array) -> Array | None:
        """Where a float was cast past an integer's range, or a NaN was ranked."""
        if call.op is ops.cast and holds_floats(operands[0].dtype):
            return _is_outside(operands[0], result)
        if call.op in (ops.argmax, ops.argmin) and holds_floats(operands[0].dtype):
            has_nan = (operands[0] != operands[0]).any(call.attrs["axis"])
            return None if self.nonfinite else np.reshape(has_nan, result.shape)
        return None


def _is_outside(numbers: Array, like: Array) -> Array:
    low, high = integer_range(like.dtype.name)
    wide = numbers.astype(np.float64)
    return ~((low - 1 < wide) & (wide < high + 1))


def _wraps(call: Call, operands: Sequence[Value], result: Array) -> bool:
    op = call.op
    if op.role is Role.OPAQUE or op.bounds is None or operands[0].dtype.kind not in "iu":
        return False
    if op.role is Role.CONVERTS:
        exact = operands[0].astype(np.float64)
    elif op.elementwise or op.role is Role.SUMS:
        wide = (
            x if at in op.domains and not op.elementwise else x.astype(np.float64)
            for at, x in enumerate(operands)
        )
        exact = op(*wide, **call.attrs)
    else:
        return False
    # A mean divides the wrap of its sum by the number of its terms.
    terms = terms_per_result(call, operands, result) if op.role is Role.SUMS else 1
    return bool((np.abs(exact - result) > max(2.0 ** (8 * result.itemsize - 2) / terms, 1)).any())


def results(body: Body, trial: Trial, meter: Meter) -> Sequence[Value] | None:
    """Those of a plain run, or `None` if it fails."""
    try:
        return PlainRun(meter).run(body, trial.arrays, trial.sizes)
    except (RunError, CannotRun):
        return None


def results_of_sides(pair: Pair, trial: Trial, meter: Meter) -> list[Sequence[Value]] | None:
    if (inputs := results(pair.prefix, trial, meter)) is None:
        return None
    a, b = (results(side, evolve(trial, arrays=tuple(inputs)), meter) for side in (pair.a, pair.b))
    return None if a is None or b is None else [a, b]
