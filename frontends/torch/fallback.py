"""Lowers a call to an opaque one. It gives the op's results, then the operands that it changes."""

from __future__ import annotations

from typing import Any

import torch

from irtest.frontends.torch import opaque, scalars, schemas, values
from irtest.frontends.torch.call import AtenCall
from irtest.frontends.torch.memory import Tensor
from irtest.frontends.torch.tensors import dtype_name
from irtest.ir import Builder, Error, TensorType
from irtest.ops.opaque_calls import describe_results

_READ_STRIDES = ("as_strided", "_reshape_alias", "resize", "set")


def lower_as_opaque(builder: Builder, call: AtenCall, seed: int | None) -> Any:
    tensors = values.tensors_in(dict(call.arguments))
    if call.name.startswith(_READ_STRIDES) and not all(map(_is_plain, tensors)):
        raise Error(f"{call.op} depends on how a view lies in memory; make it contiguous first")
    payload, operands = opaque.describe(builder, call.op, call.arguments, seed, call.trips)
    changed = values.tensors_in([call.arguments[name] for name in schemas.written(call.op)])
    outputs = [leaf for leaf in values.leaves(call.example) if leaf is not None]
    is_fixed = call.is_exact and all(builder.operand(atom).type.is_static for atom in operands)
    is_fixed &= not any(isinstance(x, values.Number) for x in values.leaves(dict(call.arguments)))
    recorded = [leaf for leaf in values.leaves(call.recorded) if leaf is not None]
    if is_fixed or len(recorded) != len(outputs):
        recorded = outputs if is_fixed else [None] * len(outputs)
    declared = list(map(_declared, outputs, recorded))
    declared += [builder.operand(tensor.read()).type for tensor in changed]
    attrs = {"label": str(call.op), "payload": payload, "results": describe_results(declared)}
    made = builder.op.opaque(*operands, home="torch", pure=bool(declared), **attrs)
    items = builder.items(made)
    for tensor, value in zip(changed, items[len(outputs) :], strict=True):
        tensor.write(builder, value)
    results = iter(items)
    may_share = not call.is_exact and any(item.alias_info for item in call.op._schema.returns)

    def wrap(leaf: Any) -> Any:
        if leaf is None:
            return None
        atom = next(results)
        if not torch.is_tensor(leaf):
            return values.number(scalars.from_atom(builder, atom), leaf)
        same = (tensor for tensor in changed if tensor.example is leaf)
        return next(same, None) or call.result(atom, leaf, may_share)

    return values.each(wrap, call.example)


def _is_plain(tensor: Tensor) -> bool:
    """Whether it lies in memory as it will when PyTorch runs the call."""
    is_whole = not tensor.steps and tensor.storage.strides is not None
    return is_whole and tensor.example.is_contiguous()


def _declared(example: Any, recorded: Any) -> TensorType:
    if not torch.is_tensor(example):
        return TensorType(scalars.dtype_of(example), ())
    known = torch.is_tensor(recorded) and recorded.ndim == example.ndim
    sizes = zip(recorded.shape if known else [None] * example.ndim, example.shape, strict=True)
    fixed = tuple(size if isinstance(seen, int) and seen == size else None for seen, size in sizes)
    return TensorType(dtype_name(example.dtype), fixed)
