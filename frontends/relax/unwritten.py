"""Gives the memory that a kernel leaves unwritten the same contents in every run.

Zeros would hide a kernel that forgets to start a sum or to write its padding, so floats are NaN.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import tvm
import tvm_ffi
from tvm import s_tir, tirx

from irtest.frontends.relax.objects import found_in, leaves_of
from irtest.ir.dtypes import SHORT_NAMES, is_float

_UNWRITTEN_INTEGER = 91


def unwritten_value(dtype: str) -> float:
    return math.nan if is_float(dtype) else 1 if dtype == "bool" else _UNWRITTEN_INTEGER


def output_counts(module: Any) -> dict[str, int]:
    """For each kernel that Relax calls, how many of its last parameters are always new tensors."""
    counts: dict[str, int] = {}
    functions = [x for x in module.functions.values() if isinstance(x, tvm.relax.Function)]
    for call in found_in(functions, tvm.ir.Call):
        for target in (call.op, *call.args[:1]):
            if isinstance(target, tvm.ir.GlobalVar):
                count = _new_tensors(call)
                counts[target.name_hint] = min(count, counts.get(target.name_hint, count))
    return counts


def _new_tensors(call: Any) -> int:
    name = call.op.name if isinstance(call.op, tvm.ir.Op) else ""
    if name == "relax.call_tir_inplace":
        return sum(int(index) < 0 for index in call.attrs.inplace_indices)
    return len(list(leaves_of(call.ty))) if name.startswith("relax.call_tir") else 0


def prefilled(kernel: Any, outputs: int) -> Any:
    """A kernel that first fills its last `outputs` parameters, and each buffer of its own."""
    rewrites = [(s_tir.SBlock, _in_block), (tirx.AllocBuffer, _after_allocation)]
    body = tvm_ffi.structural_map(kernel.body, rewrites)
    results = list(kernel.params)[len(kernel.params) - outputs :]
    if isinstance(body, s_tir.SBlockRealize) and not body.block.iter_vars:
        # TVM's passes expect the root block to be the whole body.
        root = _with_body(body.block, _filling(results, body.block.body))
        return kernel.with_body(s_tir.SBlockRealize([], body.predicate, root))
    return kernel.with_body(_filling(results, body))


def _in_block(block: Any) -> Any:
    if not block.alloc_buffers or block.init is not None:
        return block
    return _with_body(block, _filling(block.alloc_buffers, block.body))


def _after_allocation(allocation: Any) -> Any:
    fills = _fills([allocation.buffer])
    return tirx.SeqStmt([allocation, *fills]) if fills else allocation


def _with_body(block: Any, body: Any) -> Any:
    before = block.iter_vars, block.reads, block.writes, block.name_hint
    after = block.init, block.alloc_buffers, block.match_buffers, block.annotations
    return s_tir.SBlock(*before, body, *after)


def _filling(buffers: Iterable[Any], body: Any) -> Any:
    fills = _fills(buffers)
    rest = body.seq if isinstance(body, tirx.SeqStmt) else [body]
    return tirx.SeqStmt([*fills, *rest]) if fills else body


def _fills(buffers: Iterable[Any]) -> list[Any]:
    return [
        _fill(buffer)
        for buffer in buffers
        if isinstance(buffer.ty, tirx.BufferType) and str(buffer.ty.dtype) in SHORT_NAMES
    ]


def _fill(buffer: Any) -> Any:
    dtype, shape = str(buffer.ty.dtype), list(buffer.ty.shape)
    indices = [tvm.ir.Var("at", size.ty) for size in shape]
    statement = tirx.BufferStore(buffer, tirx.const(unwritten_value(dtype), dtype), indices)
    for index, size in zip(reversed(indices), reversed(shape), strict=True):
        statement = tirx.For(index, tirx.const(0, size.ty), size, tirx.ForKind.SERIAL, statement)
    return statement
