"""Allocations, views and kills. A storage is a vector of bytes, and its tensors are views of it."""

from __future__ import annotations

from typing import Any

import tvm
from tvm import relax

from irtest.frontends.relax import fallback
from irtest.frontends.relax.node import RelaxNode, lowers
from irtest.frontends.relax.objects import dtype_of, leaves_of
from irtest.frontends.relax.unwritten import unwritten_value
from irtest.frontends.relax.views import View, width_of
from irtest.ir import Atom, Dim, Var, dims, scalar
from irtest.ir.dtypes import ANY

_ALIGNMENT = 64


def _count(n: RelaxNode, type_: Any, shape: Atom) -> Dim:
    """The product of a shape, or of a tensor's sizes. The type need not give them."""
    if (declared := n.sizes.of_type(type_)) is not None:
        return dims.product(declared)
    return n.sizes.holding("count", n.op.reduce_prod(shape, [0], keepdims=False))


def _dtype(n: RelaxNode, expr: Any) -> str:
    n.require(isinstance(expr, tvm.ir.GenericConst), "its dtype is not written in place")
    return dtype_of(expr.value)


def _is_void(expr: Any) -> bool:
    return not list(leaves_of(expr.ty))


def _unwritten(n: RelaxNode, dtype: str, shape: Atom, count: Dim) -> View:
    value = n.op.expand(scalar(unwritten_value(dtype), dtype), shape)
    return View(value, dtype, count, is_fresh=True)


def _tensor(n: RelaxNode, shape: Any, dtype: Any) -> View:
    vector = n.scope.value(shape)
    return _unwritten(n, _dtype(n, dtype), vector, _count(n, shape.ty, vector))


def _insist_inside(n: RelaxNode, part: View, whole: View) -> None:
    for low, high in ((whole.offset, part.offset), (part.end, whole.end)):
        assert low is not None and high is not None
        if not n.sizes.at_most(low, high):
            n.b.insist(n.op.less_equal(n.sizes.scalar(low), n.sizes.scalar(high)))


def _storage(n: RelaxNode, shape: Any, width: int) -> Atom:
    size = dims.multiply(width, _count(n, shape.ty, n.scope.value(shape)))
    return n.scope.writes.add(_unwritten(n, "uint8", n.sizes.vector([size]), size)).value


@lowers("memory.alloc_storage", values=0)
def planned_storage(n: RelaxNode, size: Any, device: Any, scope: Any, dtype: Any) -> Atom:
    """The size is in bytes, whatever the dtype."""
    return _storage(n, size, 1)


@lowers("vm.alloc_storage", values=0)
def storage(n: RelaxNode, shape: Any, device: Any, dtype: Any, scope: Any) -> Atom:
    return _storage(n, shape, width_of(_dtype(n, dtype)))


@lowers("builtin.alloc_tensor", values=0, is_typed=True)
def tensor(n: RelaxNode, shape: Any, dtype: Any, device: Any, scope: Any = None) -> Atom:
    return n.scope.writes.add(_tensor(n, shape, dtype)).value


@lowers("memory.alloc_tensor vm.alloc_tensor", values=0)
def tensor_in_storage(
    n: RelaxNode, storage: Any, offset: Any, shape: Any, dtype: Any, device: Any = None
) -> Atom:
    whole = n.scope.view_of(storage) or _foreign_storage(n, storage)
    part, start = _tensor(n, shape, dtype), n.sizes.dim(offset)
    if dims.at_most(dims.add(whole.end, 1), dims.add(start, part.size)):
        # It never fits, so it has no place that ops could be typed for.
        n.b.insist(n.b.atom(False))
    else:
        part = View(part.value, part.dtype, part.count, whole.root, start, is_fresh=True)
        part.is_stale = not whole.root.is_fresh
        _insist_inside(n, part, whole)
    return n.scope.writes.add(part).value


def _foreign_storage(n: RelaxNode, storage: Any) -> View:
    """One that another function has allocated."""
    given = n.scope.value(storage)
    value = fallback.checked_object(n.scope, given, relax.TensorType(dtype="uint8", ndim=1))
    n.scope.writes.alias(value, given)
    return n.scope.writes.add(View(value, "uint8", _count(n, storage.ty, n.op.shape_of(value))))


def _viewed(n: RelaxNode, x: Any) -> tuple[View, Atom]:
    """The place and the contents of a tensor that gets a view."""
    contents = n.scope.value(x)
    if view := n.scope.view_of(x):
        return view, contents
    # A constant has no identity, so it gets a variable.
    contents = contents if isinstance(contents, Var) else n.b.bind(contents)
    count = _count(n, x.ty, n.op.shape_of(contents))
    return n.scope.writes.add(View(contents, n.dtype(contents), count)), contents


@lowers("memory.view runtime.TVMTensorCreateView", values=0, is_typed=True)
def view(n: RelaxNode, x: Any, shape: Any, dtype: Any, offset: Any) -> Atom:
    """An argument that is void leaves that property as it is."""
    found = dtype_of(getattr(n.call.ty, "dtype", None))
    n.require(found != ANY, "its dtype is only known at run time")
    whole, contents = _viewed(n, x)
    vector = n.op.shape_of(contents) if _is_void(shape) else n.scope.value(shape)
    count = whole.count if _is_void(shape) else _count(n, shape.ty, vector)
    start = dims.add(whole.offset, 0 if _is_void(offset) else n.sizes.dim(offset))
    part = View(contents, found, count, whole.root, start, whole.pointer)
    _insist_inside(n, part, whole)
    part.value = n.op.reshape(part.cut_from(n.b, n.sizes, whole, contents), vector)
    return n.scope.writes.add(part).value


@lowers("memory.ensure_zero_offset vm.builtin.ensure_zero_offset", values=0, is_typed=True)
def without_offset(n: RelaxNode, x: Any) -> Atom:
    """TVM moves the pointer if that stays aligned, and else it copies."""
    whole, contents = _viewed(n, x)
    rest = n.fixed(dims.modulo(dims.subtract(whole.offset, whole.pointer), _ALIGNMENT), "an offset")
    value = n.op.reshape(contents, n.op.shape_of(contents))
    if rest == 0:
        place = whole.root, whole.offset, whole.offset
        n.scope.writes.add(View(value, whole.dtype, whole.count, *place))
    return value


@lowers("reshape vm.builtin.reshape", values=0, is_typed=True)
def reshape(n: RelaxNode, x: Any, shape: Any) -> Atom:
    """A build makes `R.reshape` a copy, until memory is explicit. From then on it is a view."""
    sizes = n.scope.value(shape)
    declared = n.sizes.of_type(shape.ty)
    if declared is None or any(n.sizes.is_local(x) or not dims.at_most(0, x) for x in declared):
        # Only TVM's Python constructor works out a size of -1.
        n.b.insist(n.op.greater_equal(sizes, 0))
    if n.name == "reshape" and n.scope.view_of(x) is None:
        return n.op.reshape(n.scope.value(x), sizes)
    whole, contents = _viewed(n, x)
    value = n.op.reshape(contents, sizes)
    place = whole.root, whole.offset, whole.pointer
    return n.scope.writes.add(View(value, whole.dtype, whole.count, *place)).value


@lowers("memory.kill_tensor memory.kill_storage vm.kill_object", values=0)
def kill(n: RelaxNode, x: Any) -> tuple[()]:
    n.require(isinstance(x, tvm.ir.Var), "it is given no variable")
    n.scope.kills.add(x)
    return ()
