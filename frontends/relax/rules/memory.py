"""Allocations, views and kills. A storage is a vector of bytes, and its tensors are views of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tvm
from tvm import relax

from irtest.frontends.relax import fallback
from irtest.frontends.relax.node import RelaxNode, lowers
from irtest.frontends.relax.objects import dtype_of, leaves_of
from irtest.frontends.relax.unwritten import unwritten_value
from irtest.frontends.relax.views import View, width_of
from irtest.ir import Atom, Dim, dims, scalar
from irtest.ir.dims import Known
from irtest.ir.dtypes import ANY


def _sizes(n: RelaxNode, expr: Any) -> list[Known]:
    """The values of a shape or the sizes of a tensor, also where its type does not give them."""
    if (declared := n.sizes.of_type(expr.ty)) is not None:
        return declared
    n.require(getattr(expr.ty, "ndim", -1) >= 0, "the length of a shape is unknown")
    value = n.scope.value(expr)
    vector = n.op.shape_of(value) if isinstance(expr.ty, relax.TensorType) else value
    return [n.sizes.holding("size", n.op.gather(vector, at)) for at in range(expr.ty.ndim)]


def _dtype(n: RelaxNode, expr: Any) -> str:
    n.require(isinstance(expr, tvm.ir.GenericConst), "its dtype is not written in place")
    return dtype_of(expr.value)


def _is_void(expr: Any) -> bool:
    return not list(leaves_of(expr.ty))


def _allocate(n: RelaxNode, dtype: str, shape: Sequence[Known], **place: Any) -> View:
    value = n.op.expand(scalar(unwritten_value(dtype), dtype), n.sizes.vector(shape))
    return n.scope.writes.add(View(value, dtype, shape, is_fresh=True, **place))


def _insist_inside(n: RelaxNode, part: View, whole: View) -> None:
    for low, high in ((whole.offset, part.offset), (part.end, whole.end)):
        assert low is not None and high is not None
        if not n.sizes.at_most(low, high):
            n.b.insist(n.op.less_equal(n.sizes.scalar(low), n.sizes.scalar(high)))


def _storage(n: RelaxNode, factors: Sequence[Dim]) -> Atom:
    size = dims.product(factors)
    assert size is not None
    return _allocate(n, "uint8", [size]).value


@lowers("memory.alloc_storage", values=0)
def planned_storage(n: RelaxNode, size: Any, device: Any, scope: Any, dtype: Any) -> Atom:
    """The size is in bytes, whatever the dtype."""
    return _storage(n, _sizes(n, size))


@lowers("vm.alloc_storage", values=0)
def storage(n: RelaxNode, shape: Any, device: Any, dtype: Any, scope: Any) -> Atom:
    return _storage(n, [width_of(_dtype(n, dtype)), *_sizes(n, shape)])


@lowers("builtin.alloc_tensor", values=0, is_typed=True)
def tensor(n: RelaxNode, shape: Any, dtype: Any, device: Any, scope: Any = None) -> Atom:
    return _allocate(n, _dtype(n, dtype), _sizes(n, shape)).value


@lowers("memory.alloc_tensor vm.alloc_tensor", values=0)
def tensor_in_storage(
    n: RelaxNode, storage: Any, offset: Any, shape: Any, dtype: Any, device: Any = None
) -> Atom:
    whole = n.scope.view_of(storage) or _foreign_storage(n, storage)
    place = {"base": whole.root, "offset": n.sizes.dim(offset), "is_stale": True}
    part = _allocate(n, _dtype(n, dtype), _sizes(n, shape), **place)
    _insist_inside(n, part, whole)
    return part.value


def _foreign_storage(n: RelaxNode, storage: Any) -> View:
    """One that another function has allocated."""
    given = n.scope.value(storage)
    value = fallback.checked_object(n.scope, given, relax.TensorType(dtype="uint8", ndim=1))
    n.scope.writes.alias(value, given)
    size = n.sizes.holding("size", n.op.gather(n.op.shape_of(value), 0))
    return n.scope.writes.add(View(value, "uint8", [size]))


@lowers("memory.view runtime.TVMTensorCreateView", values=0, is_typed=True)
def view(n: RelaxNode, x: Any, shape: Any, dtype: Any, offset: Any) -> Atom:
    found = dtype_of(getattr(n.call.ty, "dtype", None))
    n.require(found != ANY, "its dtype is only known at run time")
    start = 0 if _is_void(offset) else n.sizes.dim(offset)
    return _view(n, x, _sizes(n, x if _is_void(shape) else shape), found, start)


@lowers("memory.ensure_zero_offset vm.builtin.ensure_zero_offset", values=0, is_typed=True)
def same_view(n: RelaxNode, x: Any) -> Atom:
    """On a CPU, TVM moves the offset into the pointer and copies nothing."""
    return n.scope.value(x)


@lowers("reshape vm.builtin.reshape", values=0, is_typed=True)
def reshape(n: RelaxNode, x: Any, shape: Any) -> Atom:
    """A build makes `R.reshape` a copy, until memory is explicit. From then on it is a view."""
    if n.name == "reshape" and n.scope.view_of(x) is None:
        return n.op.reshape(n.scope.value(x), n.scope.value(shape))
    return _view(n, x, _sizes(n, shape), None, 0)


def _view(n: RelaxNode, x: Any, shape: Sequence[Known], dtype: str | None, offset: Known) -> Atom:
    contents = n.scope.value(x)
    whole = n.scope.view_of(x)
    if whole is None:
        # A constant has no identity, so it gets a variable.
        contents = n.b.bind(contents) if not isinstance(x, tvm.ir.Var) else contents
        whole = n.scope.writes.add(View(contents, n.dtype(contents), _sizes(n, x)))
    part = View(contents, dtype or whole.dtype, shape, whole.root, dims.add(whole.offset, offset))
    _insist_inside(n, part, whole)
    part.value = part.cut_from(n.b, n.sizes, whole, contents)
    return n.scope.writes.add(part).value


@lowers("memory.kill_tensor memory.kill_storage vm.kill_object", values=0)
def kill(n: RelaxNode, x: Any) -> tuple[()]:
    n.require(isinstance(x, tvm.ir.Var), "it is given no variable")
    n.scope.registers.kill(x)
    return ()
