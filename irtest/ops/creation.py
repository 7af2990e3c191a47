"""Ops that make tensors out of a few numbers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from irtest.ir import Op, Role, TensorType, Type, dims
from irtest.ir.dtypes import Array, is_float, to_numpy
from irtest.ir.limits import check_size
from irtest.ir.op import NoGradient, register
from irtest.ir.operand import Check, Operand
from irtest.ops import bounds
from irtest.ops.define import STRUCTURE, as_ints, define, sample
from irtest.ops.layout import shape_in
from irtest.ops.terms import Term, ir, positions


def _range_length(start: Any, stop: Any, step: Any) -> int:
    if isinstance(step, int):
        return max(-((start - stop) // step), 0)
    return max(math.ceil((stop - start) / step), 0)


def _arange_type(check: Check, start: Operand, stop: Operand, step: Operand) -> Type:
    operands = (start, stop, step)
    dtype = check.dtype(*operands, kinds="fi")
    for operand in operands:
        check.equal(operand.size, 1, "the number of elements of a bound and 1")
    numbers = [operand.value.item() for operand in operands if operand.value is not None]
    if len(numbers) == len(operands):
        return TensorType(dtype, (_range_length(*numbers),))
    first, last, stride = ((operand.elements() or [None])[0] for operand in operands)
    if not isinstance(stride, int) or stride == 0:
        check.may_fail()
        return TensorType(dtype, (None,))
    span = dims.subtract(last, first) if stride > 0 else dims.subtract(first, last)
    return TensorType(dtype, (dims.maximum(dims.ceildiv(span, abs(stride)), 0),))


def _arange_grad(g: Term, start: Term, stop: Term, step: Term, y: Term) -> tuple[Term | None, ...]:
    by_step = ir.reduce_sum(g * positions(g.shape).cast(g.dtype), [0])
    return ir.reduce_sum(g, [0]).reshape(start.shape), None, by_step.reshape(step.shape)


@define(
    _arange_type,
    Role.EXACT,
    lambda rng: [sample(7, -2, -3), sample(*np.array([0.5, 3, 0.75], np.float32))],
    domains=dict.fromkeys((0, 1, 2), STRUCTURE),
    grad=_arange_grad,
    bounds=bounds.counted_up,
)
def arange(start: Array, stop: Array, step: Array) -> Array:
    """start, start + step and so on, short of stop."""
    length = _range_length(start.item(), stop.item(), step.item())
    check_size([length], 8)
    return start.reshape(()) + np.arange(length).astype(start.dtype) * step.reshape(())


def _random_type(check: Check, shape: Operand, key: Operand, *, dtype: str, stream: int) -> Type:
    check.dtype(key, kinds="i")
    check.that(is_float(to_numpy(dtype).name) and stream >= 0, "bad dtype or stream")
    return TensorType(dtype, shape_in(check, shape))


def _random(name: str, method: str, doc: str, **fields: Any) -> Op:
    """An op that draws with a method of NumPy's `Generator`."""

    def kernel(shape: Array, key: Array, *, dtype: str = "float32", stream: int) -> Array:
        check_size(as_ints(shape))
        rng = np.random.default_rng([stream, *(number % 2**64 for number in as_ints(key))])
        return np.asarray(getattr(rng, method)(as_ints(shape), np.float32)).astype(to_numpy(dtype))

    def samples(rng: np.random.Generator) -> list[Any]:
        return [sample([2, 3], 0, stream=0)]

    doc += " Each `stream` (one per call) and `key` (in a loop, the trip) gives other numbers."
    fields.update(domains={0: STRUCTURE, 1: STRUCTURE}, grad=NoGradient("it has no float operand"))
    return register(Op(name, kernel, _random_type, Role.DRAWS, samples, doc, **fields))


random_uniform = _random(
    "random_uniform", "random", "Uniform in [0, 1).", bounds=bounds.within(0, 1)
)
random_normal = _random("random_normal", "standard_normal", "Standard normal.")
