"""What a model keeps between calls, or lets a caller replace. Both stand in a public function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from irtest.ir import Role, TensorType, Type
from irtest.ir.dtypes import Array
from irtest.ir.op import NoGradient
from irtest.ir.operand import Check, Operand
from irtest.ops.define import define


def _stored_type(check: Check, default: Operand, *, grows: Sequence[int], **attrs: Any) -> Type:
    check.that(default.type.is_static, "the default must have a fixed shape")
    shape = default.shape or ()
    free = check.axes(list(grows), len(shape))
    return TensorType(default.dtype, tuple(None if at in free else n for at, n in enumerate(shape)))


def _write_type(check: Check, target: Operand, value: Operand) -> Type:
    return value.type


@define(_stored_type, Role.STATE, lambda rng: [], grad=lambda g, *operands, **attrs: g)
def stored(default: Array, *, label: str, grows: Sequence[int] = ()) -> Array:
    """An input with a default: state, or an initializer that may be fed. No pass folds it.

    `label` is the name to feed it by, and `grows` lists the axes whose sizes may change.
    """
    return default


@define(_write_type, Role.STATE, lambda rng: [], grad=NoGradient("nothing reads its result"))
def write(target: Array, value: Array) -> Array:
    """Says that `target`, an input or a `stored` value, holds `value` once the call is over.

    It is a side effect. Within the call, `target` keeps the value that it had.
    """
    return value
