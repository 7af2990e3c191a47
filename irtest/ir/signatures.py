"""What a function takes and gives."""

from __future__ import annotations

from collections.abc import Sequence

from irtest.ir import dims, types
from irtest.ir.builder import Builder
from irtest.ir.expr import Atom, Function, Module, TupleExpr, Var
from irtest.ir.types import TensorType, TupleType


def entry(module: Module) -> Function:
    return module.public[0]


def output_names(function: Function) -> tuple[str, ...]:
    count = len(types.leaves(function.result.type))
    return function.outputs or tuple(f"output_{at}" for at in range(count))


def tensor_type(var: Var) -> TensorType:
    assert isinstance(var.type, TensorType)
    return var.type


def symbols_in(params: Sequence[Var]) -> list[str]:
    return dims.symbols_of(dim for param in params for dim in tensor_type(param).shape or ())


def result_leaves(builder: Builder, atom: Atom) -> list[Atom]:
    """The tensors of a possibly nested result, emitting the items that it takes."""
    if not isinstance(atom.type, TupleType):
        return [atom]
    fields = atom.fields if isinstance(atom, TupleExpr) else builder.items(atom)
    return [leaf for item in fields for leaf in result_leaves(builder, item)]
