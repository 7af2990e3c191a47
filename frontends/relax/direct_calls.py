"""Calls that are handed the tensors to write to, as `CallTIRRewrite` leaves them.

Each is lowered as the `call_tir` or `call_dps_packed` that it stands for. So the two are the same
opaque call, and a memory plan can be proved without compiling a kernel.
"""

from __future__ import annotations

from collections.abc import Sequence, Set
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import tvm
import tvm_ffi
from tvm import relax, tirx

from irtest.frontends.common.node import require
from irtest.frontends.relax import fallback
from irtest.frontends.relax.node import name_and_arguments
from irtest.frontends.relax.objects import (
    attributes_of,
    extents_of,
    fixed,
    identity,
    leaves_of,
    plain,
)
from irtest.frontends.relax.views import View
from irtest.ir import Atom, TupleExpr, dims

if TYPE_CHECKING:
    from irtest.frontends.relax.scope import RelaxScope


class _Callee(NamedTuple):
    """What is known of the way in which a function uses its arguments, by their positions."""

    read: Set[int] = frozenset()
    written: Set[int] = frozenset()
    unshifted: Set[int] = frozenset()
    """Those that it refuses unless they start at their pointer."""
    is_exclusive: bool = False
    """Whether it takes for granted that they do not overlap."""


def lower_direct(scope: RelaxScope, binding: Any) -> Atom | None:
    """`None` unless the binding is a call that does nothing but write to its arguments."""
    target, arguments = _target_and_arguments(binding.value)
    callee = _callee(scope, target, len(arguments))
    if callee is None or (
        list(leaves_of(binding.value.ty)) and identity(binding.var) in scope.used
    ):
        return None
    views, only_read = list(map(scope.view_of, arguments)), callee.read - callee.written
    fresh = {at: x for at, x in enumerate(views) if x and x.is_fresh and at not in only_read}
    count = len(arguments)
    while count - 1 in fresh:
        count -= 1
    changed = sorted({*callee.written, *fresh})
    if not changed or (isinstance(target, relax.ExternFunc) and changed[0] < count):
        return None
    for view in fresh.values():
        # What a plan has left in the storage is no input of the call.
        view.is_stale = False
    _check_offsets(scope, [views[at] for at in sorted(callee.unshifted)])
    _keep_apart(scope, views, set(changed), callee.is_exclusive)
    _call(scope, target, arguments, count, changed)
    return TupleExpr(())


def _call(
    scope: RelaxScope, target: Any, arguments: list[Any], count: int, changed: Sequence[int]
) -> None:
    """The first `count` arguments are inputs. The call writes to those that are `changed`."""
    inputs, in_place = arguments[:count], [at for at in changed if at < count]
    results = [_result_type(scope, arguments[at]) for at in changed]
    for at, type_ in zip(in_place, results, strict=False):
        inputs[at] = scope.retyped(inputs[at], type_)
    call = _functional(target, inputs, in_place, results)
    value = fallback.opaque(scope, call, "only TVM can run it")
    values = value.fields if isinstance(value, TupleExpr) else [value]
    for output, new in zip(arguments[count:], values[len(in_place) :], strict=True):
        scope.writes.record(scope.name_of(output), new)


def _target_and_arguments(expr: Any) -> tuple[Any, list[Any]]:
    if not isinstance(expr, tvm.ir.Call):
        return None, []
    name, arguments = name_and_arguments(expr)
    if name == "vm.call_tir_dyn" and isinstance(arguments[1], tvm.ir.Tuple):
        *tensors, shape = arguments[1].fields
        if (numbers := extents_of(shape.ty)) is not None:
            return arguments[0], [*tensors, *numbers]
    return (None, []) if name else (expr.op, arguments)


def _callee(scope: RelaxScope, target: Any, count: int) -> _Callee | None:
    if isinstance(target, relax.ExternFunc):
        return _Callee() if scope.is_pure else None
    is_global = isinstance(target, tvm.ir.GlobalVar)
    kernel: Any = scope.model.library.definition(target) if is_global else None
    is_kernel = isinstance(kernel, tirx.PrimFunc) and len(kernel.params) == count
    return _of_kernel(kernel) if is_kernel else None


def _of_kernel(kernel: Any) -> _Callee:
    read: set[int] = set()
    written: set[int] = set()
    buffers = {at: x for at, x in enumerate(kernel.params) if isinstance(x.ty, tirx.BufferType)}
    places = {identity(buffer): at for at, buffer in buffers.items()}

    def note(found: set[int], *given: Any) -> None:
        found.update(places[identity(x)] for x in given if identity(x) in places)

    visitors = [
        (tvm.ir.TensorLoad, lambda load: note(read, load.source)),
        (tirx.BufferStore, lambda store: note(written, store.buffer)),
        # These give a buffer another name, or hand out its address.
        (tvm.s_tir.MatchBufferRegion, lambda match: note(written, match.source.source)),
        (tvm.ir.Call, lambda call: note(written, *_addressed(call))),
    ]
    tvm_ffi.structural_walk(kernel.body, visitors)
    unshifted = {at for at, buffer in buffers.items() if fixed(buffer.ty.elem_offset) == 0}
    is_exclusive = bool(plain(attributes_of(kernel.attrs).get("tirx.noalias")))
    return _Callee(read, written, unshifted, is_exclusive)


def _addressed(call: Any) -> list[Any]:
    if getattr(call.op, "name", "") == "tirx.address_of":
        return [getattr(argument, "source", argument) for argument in call.args]
    return list(call.args)


def _check_offsets(scope: RelaxScope, views: Sequence[View | None]) -> None:
    for view in filter(None, views):
        if (shift := dims.subtract(view.offset, view.pointer)) is not None and shift != 0:
            scope.b.insist(scope.b.op.equal(scope.sizes.scalar(shift), 0))


def _keep_apart(
    scope: RelaxScope, views: Sequence[View | None], written: set[int], is_exclusive: bool
) -> None:
    """Where an argument that is written overlaps another, a `noalias` kernel is undefined."""
    op, scalar = scope.b.op, scope.sizes.scalar
    for (i, p), (j, q) in combinations(enumerate(views), 2):
        if not (p and q and p is not q and p.root is q.root and written & {i, j}):
            continue
        if dims.at_most(p.end, q.offset) or dims.at_most(q.end, p.offset):
            continue
        require(is_exclusive, "a call writes to memory that another of its arguments may share")
        start, stop = dims.maximum(p.offset, q.offset), dims.minimum(p.end, q.end)
        assert start is not None and stop is not None
        scope.b.insist(op.less_equal(scalar(stop), scalar(start)))


def _result_type(scope: RelaxScope, argument: Any) -> Any:
    """A type with a shape. After `VMShapeLower`, types no longer hold the sizes."""
    type_, op = argument.ty, scope.b.op
    require(isinstance(type_, relax.TensorType) and type_.ndim >= 0, "a rank is unknown")
    if extents_of(type_) is not None:
        return type_
    shape, extents = op.shape_of(scope.name_of(argument)), []
    for axis in range(type_.ndim):
        size = scope.sizes.holding("size", op.gather(shape, axis))
        extents.append(size if isinstance(size, int) else scope.new_size(size))
    return relax.TensorType(extents, type_.dtype)


def _functional(target: Any, inputs: list[Any], in_place: list[int], results: list[Any]) -> Any:
    type_ = results[0] if len(results) == 1 else tvm.ir.TupleType(results)
    name, attrs = "call_tir" if isinstance(target, tvm.ir.GlobalVar) else "call_dps_packed", None
    if in_place:
        indices = [*in_place, *[-1] * (len(results) - len(in_place))]
        name = "call_tir_inplace"
        attrs = tvm.ir.make_node("relax.attrs.CallTIRInplaceAttrs", inplace_indices=indices)
    arguments = [target, tvm.ir.Tuple(inputs)]
    return tvm.ir.Call(tvm.ir.Op.get(f"relax.{name}"), arguments, attrs, [type_], ret_ty=type_)
