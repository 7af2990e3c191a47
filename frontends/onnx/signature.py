"""Converts between ONNX's declared types and ours."""

from __future__ import annotations

import ast
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from irtest.frontends.onnx.fast_import import TypeProto
from irtest.frontends.onnx.tensors import code_of, dtype_of
from irtest.ir import dims
from irtest.ir.dims import Dim, Sym
from irtest.ir.dtypes import ANY
from irtest.ir.types import TensorType

if TYPE_CHECKING:
    from onnx import ValueInfoProto

UNKNOWN = TensorType(ANY, None)

# What exporters write for "any size". Two of these need not be equal.
_ANONYMOUS = ("", "?", "*", "-1", "None")
_OPERATORS = {
    ast.Add: dims.add,
    ast.Sub: dims.subtract,
    ast.Mult: dims.multiply,
    ast.FloorDiv: dims.floordiv,
}
_LONGEST_EXPRESSION = 200


def is_tensor(declared: TypeProto) -> bool:
    return declared.WhichOneof("value") in ("tensor_type", None)


def type_of(declared: TypeProto) -> TensorType:
    """A declared type, with a symbol for each named size. What is no tensor is `UNKNOWN`."""
    tensor = declared.tensor_type
    if not tensor.elem_type:
        return UNKNOWN
    if not tensor.HasField("shape"):
        return TensorType(dtype_of(tensor.elem_type), None)
    sizes: list[Dim] = []
    for size in tensor.shape.dim:
        if size.HasField("dim_value"):
            sizes.append(size.dim_value if size.dim_value >= 0 else None)
        else:
            sizes.append(None if size.dim_param in _ANONYMOUS else dims.symbol(str(size.dim_param)))
    return TensorType(dtype_of(tensor.elem_type), tuple(sizes))


def declare(type_: TensorType) -> TypeProto:
    """`type_` with its fixed sizes only."""
    from onnx import helper

    if type_.dtype == ANY:
        return TypeProto()
    shape = [size if isinstance(size, int) else None for size in type_.shape or ()]
    return helper.make_tensor_type_proto(
        code_of(type_.dtype), None if type_.shape is None else shape
    )


def input_types(inputs: Sequence[ValueInfoProto]) -> list[TensorType]:
    """The types of a graph's inputs. A size named "past + new" is the sum of those two."""
    declared = [type_of(item.type) for item in inputs]
    names = set(dims.symbols_of(size for type_ in declared for size in type_.shape or ()))
    return [
        TensorType(type_.dtype, type_.shape and tuple(_as_formula(n, names) for n in type_.shape))
        for type_ in declared
    ]


def _as_formula(size: Dim, names: Collection[str]) -> Dim:
    if not isinstance(size, Sym) or len(str(size)) > _LONGEST_EXPRESSION:
        return size
    try:
        formula = _evaluate(ast.parse(str(size).strip(), mode="eval").body, names)
    except (SyntaxError, ValueError):
        return size
    # "batch-size" is a name, even beside sizes called "batch" and "size".
    hyphenated = str(size).replace("-", "").isalpha()
    return formula if isinstance(formula, Sym) and not hyphenated else size


def _evaluate(tree: ast.expr, names: Collection[str]) -> Dim:
    match tree:
        case ast.Name(name) if name in names:
            return dims.symbol(name)
        case ast.Constant(int() as number):
            return int(number)
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return _OPERATORS[type(operator)](_evaluate(left, names), _evaluate(right, names))
    return None
