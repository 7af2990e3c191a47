"""Calls that are handed the tensors to write to, as `CallTIRRewrite` leaves them.

Each is lowered as the `call_tir` or `call_dps_packed` that it stands for. So the two are the same
opaque call, and a memory plan can be proved without compiling a kernel.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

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


def lower_direct(scope: RelaxScope, binding: Any) -> Atom | None:
    """`None` unless the binding is a call that does nothing but write to its arguments."""
    target, arguments = _target_and_arguments(binding.value)
    if isinstance(target, tvm.ir.GlobalVar):
        kernel = scope.model.library.definition(target)
        if not isinstance(kernel, tirx.PrimFunc) or len(kernel.params) != len(arguments):
            return None
        read, written = _accesses(kernel)
        is_exclusive = bool(plain(attributes_of(kernel.attrs).get("tirx.noalias")))
    elif isinstance(target, relax.ExternFunc) and scope.is_pure:
        read, written, is_exclusive = set(), set(), False
    else:
        return None
    if list(leaves_of(binding.value.ty)) and identity(binding.var) in scope.used:
        return None
    views = list(map(scope.view_of, arguments))
    fresh = {at: x for at, x in enumerate(views) if x and x.is_fresh and at not in read - written}
    count = len(arguments)
    while count - 1 in fresh:
        count -= 1
    in_place = sorted(at for at in {*written, *fresh} if at < count)
    outputs = range(count, len(arguments))
    if (isinstance(target, relax.ExternFunc) and in_place) or not (in_place or outputs):
        return None
    for view in fresh.values():
        # What a plan has left in the storage is no input of the call.
        view.is_stale = False
    if isinstance(target, tvm.ir.GlobalVar):
        _check_offsets(scope, kernel, views)
    _keep_apart(scope, views, {*in_place, *outputs}, is_exclusive)
    results = [_result_type(scope, arguments[at]) for at in (*in_place, *outputs)]
    inputs = arguments[:count]
    for at, type_ in zip(in_place, results, strict=False):
        inputs[at] = scope.retyped(inputs[at], type_)
    given = _functional(target, inputs, in_place, results)
    value = fallback.opaque(scope, given, "only TVM can run it")
    values = value.fields if isinstance(value, TupleExpr) else [value]
    for at, new in zip(outputs, values[len(in_place) :], strict=True):
        scope.writes.record(scope.name_of(arguments[at]), new)
    return TupleExpr(())


def _target_and_arguments(expr: Any) -> tuple[Any, list[Any]]:
    if not isinstance(expr, tvm.ir.Call):
        return None, []
    name, arguments = name_and_arguments(expr)
    if name == "vm.call_tir_dyn" and isinstance(arguments[1], tvm.ir.Tuple):
        *tensors, shape = arguments[1].fields
        if (numbers := extents_of(shape.ty)) is not None:
            return arguments[0], [*tensors, *numbers]
    return (None, []) if name else (expr.op, arguments)


def _accesses(kernel: Any) -> tuple[set[int], set[int]]:
    """The parameters that a kernel loads from, and those that it may write to."""
    read: set[int] = set()
    written: set[int] = set()
    places = {
        identity(param): at
        for at, param in enumerate(kernel.params)
        if isinstance(param.ty, tirx.BufferType)
    }

    def note(found: set[int], *buffers: Any) -> None:
        found.update(places[identity(x)] for x in buffers if identity(x) in places)

    visitors = [
        (tvm.ir.TensorLoad, lambda load: note(read, load.source)),
        (tirx.BufferStore, lambda store: note(written, store.buffer)),
        # These give a buffer another name, or hand out its address.
        (tvm.s_tir.MatchBufferRegion, lambda match: note(written, match.source.source)),
        (tvm.ir.Call, lambda call: note(written, *_addressed(call))),
    ]
    tvm_ffi.structural_walk(kernel.body, visitors)
    return read, written


def _addressed(call: Any) -> list[Any]:
    if getattr(call.op, "name", "") == "tirx.address_of":
        return [getattr(argument, "source", argument) for argument in call.args]
    return list(call.args)


def _check_offsets(scope: RelaxScope, kernel: Any, views: Sequence[View | None]) -> None:
    """A kernel refuses a tensor that does not start at its pointer, unless it expects an offset."""
    for param, view in zip(kernel.params, views, strict=True):
        if view and isinstance(param.ty, tirx.BufferType) and fixed(param.ty.elem_offset) == 0:
            shift = dims.subtract(view.offset, view.pointer)
            if shift is not None and shift != 0:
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
