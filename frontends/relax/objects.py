"""Reads TVM's objects: their identity, their fields, their constants and their types."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
import tvm
import tvm_ffi
from tvm import relax

from irtest.frontends.common.node import Unsupported
from irtest.ir import Dim, Error, TensorType, TupleType, Type
from irtest.ir.dtypes import ANY, SHORT_NAMES, Array

OBJECT = TensorType(ANY, None)
"""The type of whatever is no tensor, shape, number or tuple."""


def identity(node: Any) -> int:
    """TVM makes a new Python object at every access, and overloads `==` to build expressions."""
    return node.__chandle__()


def fields_of(node: Any) -> tuple[Any, ...]:
    """What TVM's reflection says of each field of an object, the inherited ones first."""
    return _fields_of_class(node.__class__)


@cache
def _fields_of_class(kind: Any) -> tuple[Any, ...]:
    found: list[Any] = []
    info = kind.__tvm_ffi_type_info__
    while info is not None:
        found[:0] = info.fields
        info = info.parent_type_info
    return tuple(found)


def attributes_of(attrs: Any) -> dict[str, Any]:
    if attrs is None:
        return {}
    if isinstance(attrs, tvm.ir.DictAttrs):
        return {str(name): value for name, value in attrs.items()}
    return {field.name: field.getter(attrs) for field in fields_of(attrs)}


def plain(value: Any) -> Any:
    """An attribute as Python's numbers, strings and tuples, as far as it is made of those."""
    if isinstance(value, tvm.tirx.IntImm | tvm.tirx.FloatImm | tvm.ir.StringImm):
        value = value.value
    if isinstance(value, tvm_ffi.Array | tvm_ffi.Shape):
        return tuple(map(plain, value))
    if isinstance(value, tvm.ir.PrimType | tvm_ffi.dtype):
        return None if dtype_of(value) == ANY else dtype_of(value)
    return "".join(value) if isinstance(value, str) else value


def found_in(root: Any, kind: Any) -> list[Any]:
    """The nodes of one kind below `root`, in order of appearance."""
    found: dict[int, Any] = {}

    def visit(node: Any) -> None:
        found.setdefault(identity(node), node)

    tvm_ffi.structural_walk(root, (kind, visit), order="pre")
    return list(found.values())


def is_tensor_constant(expr: Any) -> bool:
    return isinstance(expr, tvm.ir.GenericConst) and isinstance(expr.value, tvm_ffi.Tensor)


def array_from(tensor: Any) -> Array:
    """A tensor's contents, not copied where NumPy can share them."""
    try:
        return np.from_dlpack(tensor)
    except (BufferError, RuntimeError, TypeError):
        return tensor.numpy()


def dtype_of(dtype: Any) -> str:
    name = "" if dtype is None else "".join(str(dtype))
    if name in ("", "void", "handle"):
        return ANY
    if name not in SHORT_NAMES:
        raise Unsupported(f"the dtype {name} is not supported")
    return name


def extents_of(type_: Any) -> list[Any] | None:
    """The expressions that give a tensor's sizes or a shape's values, where its type has them."""
    if isinstance(type_, relax.TensorType):
        return None if type_.shape is None else extents_of(type_.shape.ty)
    if isinstance(type_, relax.ShapeType) and type_.values is not None:
        return list(type_.values)
    return None


def fixed(extent: Any) -> Dim:
    return int(extent.value) if isinstance(extent, tvm.tirx.IntImm) else None


def lower_type(type_: Any, dim: Callable[[Any], Dim] = fixed) -> Type:
    """A shape becomes an int64 vector, and a number a tensor of rank 0."""
    if isinstance(type_, tvm.ir.TupleType):
        return TupleType(tuple(lower_type(item, dim) for item in type_.fields))
    if isinstance(type_, relax.TensorType):
        if (extents := extents_of(type_)) is not None:
            return TensorType(dtype_of(type_.dtype), tuple(map(dim, extents)))
        return TensorType(dtype_of(type_.dtype), None if type_.ndim < 0 else (None,) * type_.ndim)
    if isinstance(type_, relax.ShapeType):
        return TensorType("int64", (None if type_.ndim < 0 else type_.ndim,))
    if isinstance(type_, tvm.ir.PrimType):
        return TensorType(dtype_of(type_), ())
    if type_.is_missing():
        raise Error("an expression has no type; run relax.transform.Normalize() on the module")
    return OBJECT


def leaves_of(type_: Any) -> Iterator[Any]:
    if isinstance(type_, tvm.ir.TupleType):
        for item in type_.fields:
            yield from leaves_of(item)
    else:
        yield type_
