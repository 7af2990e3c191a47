"""Traces a function of tensors at the signature of one of our own functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from attrs import evolve
from torch.export import Dim

from irtest.frontends.torch.program import lower_program
from irtest.frontends.torch.tensors import torch_dtype
from irtest.frontends.torch.tracing import export
from irtest.ir import Error, Function, Module, TensorType, dims

# Tracing reads no values, but the sizes have to suit the graph, and PyTorch fixes those below 2.
_EXAMPLE_SIZES = (4, 16, 64, 224, 2, 1)


def lower_with_signature(main: Callable[..., Any], function: Function) -> Module:
    types = []
    for param in function.params:
        if not isinstance(param.type, TensorType) or param.type.shape is None:
            raise Error(f"PyTorch needs a tensor of known rank for {param.name}, not {param.type}")
        types.append((torch_dtype(param.type.dtype), param.type.shape))
    symbols = dims.symbols_of(size for _, shape in types for size in shape)
    dynamic = tuple([None if isinstance(n, int) else Dim.AUTO for n in shape] for _, shape in types)
    is_dynamic = any(size is not None for sizes in dynamic for size in sizes)
    failures = []
    for size in _EXAMPLE_SIZES if is_dynamic else _EXAMPLE_SIZES[:1]:
        sizes = dict.fromkeys(symbols, size)
        shapes = [
            [dims.substitute(n, sizes) if n is not None else size for n in s] for _, s in types
        ]
        inputs = [
            torch.zeros(shape, dtype=dtype) for shape, (dtype, _) in zip(shapes, types, strict=True)
        ]  # type: ignore[arg-type]
        try:
            program = export(main, tuple(inputs), dynamic if is_dynamic else None)
        except Error as error:
            failures.append(error)
            continue
        names = [param.name for param in function.params]
        module = lower_program(program, (), opaque=True, input_names=names)
        return Module((evolve(module.main, outputs=function.outputs),), module.notes)
    raise failures[0]
