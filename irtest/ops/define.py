"""What the op families share: the decorator that makes a record, domains, and sample makers."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from irtest.ir import TensorType, Type
from irtest.ir.dtypes import Array
from irtest.ir.limits import check_size
from irtest.ir.op import Interval, NoGradient, Op, Role, Sample, Structure, Threshold, register
from irtest.ir.operand import Check, Operand

# The alias is a string, since importing numpy.random takes 15 ms.
Rng: TypeAlias = "np.random.Generator"
Samples = Callable[[Rng], Iterable[Sample]]
Define = Callable[[Callable[..., Any]], Op]
"""A decorator that makes an op of a function."""

ANYWHERE = Interval()
POSITIVE = Interval(0, nonzero=True)
NON_NEGATIVE = Interval(0)
STRUCTURE = Structure()

AT_ZERO = (Threshold(),)

GIVES_INTEGERS = NoGradient("its result is an integer")


def define(
    infer: Callable[..., Type], role: Role, samples: Samples, name: str = "", **fields: Any
) -> Define:
    """Turn a kernel into a registered op. The kernel's name and docstring become the op's."""

    def decorate(kernel: Callable[..., Any]) -> Op:
        doc = inspect.getdoc(kernel) or ""
        return register(Op(name or kernel.__name__, kernel, infer, role, samples, doc, **fields))

    return decorate


def check_broadcast(*operands: Array) -> None:
    """Refuse operands whose broadcast is past the limits. Call it only for large operands."""
    first = operands[0].shape
    for operand in operands:
        if operand.ndim and operand.shape != first[-operand.ndim :]:
            shape = np.broadcast_shapes(*(x.shape for x in operands))
            return check_size(shape, operands[-1].itemsize)
    return None


def along_axis_type(check: Check, x: Operand, *, axis: int, **attrs: Any) -> Type:
    """The type rule of a float op that works along an axis and keeps the shape."""
    check.has_axis(x, axis)
    return TensorType(check.dtype(x, kinds="f"), x.shape)


def known_axes(check: Check, axes: Operand, rank: int | None) -> list[int] | None:
    """An operand of axes, counted from the front; `None` where they or the rank are unknown."""
    check.dtype(axes, kinds="i")
    given = axes.integers()
    if given is None or rank is None:
        check.may_fail()
        return None
    return check.axes(given, rank)


def as_ints(vector: Array) -> tuple[int, ...]:
    return tuple(map(int, vector.ravel().tolist()))


def sample(*operands: Any, **attrs: Any) -> Sample:
    """A sample call. Lists and integers become int64 arrays."""
    arrays = (
        x if isinstance(x, np.ndarray | np.generic) else np.array(x, np.int64) for x in operands
    )
    return Sample(tuple(map(np.asarray, arrays)), attrs)


def floats(rng: Rng, *shape: int, within: Interval = ANYWHERE) -> Array:
    """float32 values, well inside an interval if one is given."""
    values = rng.uniform(max(within.low + 0.1, -3), min(within.high - 0.1, 3), shape)
    if within.nonzero:
        values = np.where(abs(values) < 0.1, 0.5, values)
    return np.asarray(values, np.float32)


def integers(rng: Rng, *shape: int, within: Interval = ANYWHERE) -> Array:
    values = rng.integers(int(max(within.low, -9)), int(min(within.high, 9)) + 1, shape)
    return np.asarray(np.where((values == 0) & within.nonzero, 1, values), np.int64)


def booleans(rng: Rng, *shape: int, within: Interval = ANYWHERE) -> Array:
    return np.asarray(rng.random(shape) < 0.5)
