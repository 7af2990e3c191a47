"""What a function takes and gives."""

from __future__ import annotations

from collections.abc import Sequence

from irtest.ir import dims, types
from irtest.ir.expr import Function, Module, Var
from irtest.ir.types import TensorType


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
