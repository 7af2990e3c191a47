"""Traces a function of tensors at the signature of one of our own functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from attrs import evolve
from torch.export import Dim

from irtest.frontends.torch.program import lower_program
from irtest.frontends.torch.shapes import with_attrs
from irtest.frontends.torch.tensors import torch_dtype
from irtest.frontends.torch.tracing import export
from irtest.ir import Error, Function, Module, TensorType, Var, dims
from irtest.ir.types import Shape

# Tracing reads no values, but the sizes have to suit the graph, and PyTorch fixes those below 2.
_EXAMPLE_SIZES = (4, 12, 60, 224, 2, 1)


def lower_with_signature(main: Callable[..., Any], function: Function) -> Module:
    types = list(map(_tensor_type, function.params))
    is_static = all(isinstance(size, int) for _, shape in types for size in shape)
    dynamic = tuple([Dim.STATIC if isinstance(n, int) else Dim.AUTO for n in s] for _, s in types)
    failures, narrowed = [], []
    for size in _EXAMPLE_SIZES[:1] if is_static else _EXAMPLE_SIZES:
        inputs = tuple(torch.zeros(_at_size(shape, size), dtype=dtype) for dtype, shape in types)
        try:
            program = export(main, inputs, None if is_static else dynamic)
        except Error as error:
            failures.append(error)
            continue
        names = [param.name for param in function.params]
        module = lower_program(program, (), opaque=True, input_names=names)
        traced = Module((evolve(module.main, outputs=function.outputs),), module.notes)
        # PyTorch also fixes a size that happens to equal a number in the graph; try another then.
        if _open_sizes(traced.main) >= _open_sizes(function):
            # Its bounds are what tracing assumed, and no fault of the source.
            return (
                with_attrs(traced, traced="examples") if "bounds" in traced.main.attrs else traced
            )
        narrowed.append(with_attrs(traced, traced="examples"))
    if narrowed:
        return max(narrowed, key=lambda module: _open_sizes(module.main))
    raise failures[0]


def _tensor_type(param: Var) -> tuple[torch.dtype, Shape]:
    if not isinstance(param.type, TensorType) or param.type.shape is None:
        raise Error(f"PyTorch needs a tensor of known rank for {param.name}, not {param.type}")
    return torch_dtype(param.type.dtype), param.type.shape


def _open_sizes(function: Function) -> int:
    shapes = (_tensor_type(param)[1] for param in function.params)
    return sum(not isinstance(size, int) for shape in shapes for size in shape)


def _at_size(shape: Shape, size: int) -> list[int]:
    sizes = (dims.substitute(dim, dict.fromkeys(dims.symbols_of(shape), size)) for dim in shape)
    return [max(dim, 0) if isinstance(dim, int) else size for dim in sizes]
