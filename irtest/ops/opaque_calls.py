"""The call that stands for an op we do not lower."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from irtest.base import hooks
from irtest.ir import CannotRun, Dim, Role, TensorType, TupleType, Type
from irtest.ir.dtypes import to_numpy
from irtest.ir.op import NoGradient, Value
from irtest.ir.operand import Check, Operand
from irtest.ops.define import define

Results = tuple[tuple[str, tuple[int | None, ...] | None], ...]
"""The dtype and the fixed sizes of each result."""


def _fixed(dim: Dim) -> int | None:
    return dim if isinstance(dim, int) else None


def describe_results(types: Iterable[TensorType]) -> Results:
    """The `results` attribute for these types."""
    return tuple((t.dtype, None if t.shape is None else tuple(map(_fixed, t.shape))) for t in types)


def _opaque_type(check: Check, *operands: Operand, results: Results, **attrs: Any) -> Type:
    check.may_fail()
    for dtype, _ in results:
        to_numpy(dtype)
    check.that(all(_is_shape(shape) for _, shape in results), "a result has a bad shape")
    return TupleType(tuple(TensorType(dtype, shape) for dtype, shape in results))


def _is_shape(shape: object) -> bool:
    """The types come straight from the attributes, which may hold anything."""
    if not isinstance(shape, tuple):
        return shape is None
    return all(size is None or (type(size) is int and size >= 0) for size in shape)


@define(_opaque_type, Role.OPAQUE, lambda rng: [], grad=NoGradient("only its own runtime knows it"))
def opaque(
    *operands: Value, home: str, label: str, payload: bytes, results: Results, pure: bool = True
) -> tuple[Value, ...]:
    """An op that its `home` runtime runs from `payload`; it gives a tuple.

    `label` names it in reports. Two calls are the same when all attributes are. One that is not
    `pure` is never dropped, merged or moved past another.
    """
    try:
        if (run := hooks.opaque_runner(home)) is None:
            raise CannotRun(f"nothing can run {label}: there is no runtime called {home!r}")
        return run(payload, operands, results)
    except ImportError as error:
        raise CannotRun(f"nothing can run {label} without {home}: {error}") from error
