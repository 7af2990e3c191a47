"""Lowers one call of an op: by its rule, else by its decomposition, else as an opaque call."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from attrs import evolve

from irtest.frontends.common.node import Unsupported
from irtest.frontends.torch import decomposition, schemas, values
from irtest.frontends.torch.by_rule import lower_by_rule
from irtest.frontends.torch.call import AtenCall
from irtest.frontends.torch.fallback import lower_as_opaque
from irtest.frontends.torch.memory import Tensor
from irtest.frontends.torch.node import AtenNode, View, rule_for
from irtest.frontends.torch.rules.queries import LAYOUT_QUERIES
from irtest.frontends.torch.tensors import dtype_name
from irtest.ir import Error, TypeMismatch

if TYPE_CHECKING:
    from irtest.frontends.torch.graph import Lowerer


def lower_call(lowerer: Lowerer, call: AtenCall) -> Any:
    if call.op is torch.ops.aten.set_.source_Tensor:
        # This is how we trace `x.data = y`.
        target, source = call.arguments["self"], call.arguments["source"]
        target.become(source)
        target.storage.writer = "".join(lowerer.builder.sources[:1])
        return target
    functional, written = schemas.functional_form(call.op), schemas.written(call.op)
    targets = [call.arguments[name] for name in written]
    if functional is None or not all(isinstance(target, Tensor) for target in targets):
        return _lower(lowerer, call)
    if torch.Tag.inplace_view in call.op.tags:
        # `resize_` keeps the memory, though `resize` does not.
        op = call.op if call.name == "resize_" else functional
        if (rule := rule_for(op)) is None or rule.view is None:
            return _lower(lowerer, call)
        targets[0].become(_lower(lowerer, evolve(call, op=op)))
        return targets[0]
    kept = {name: value for name, value in call.arguments.items() if name not in written}
    arguments = call.arguments if written == ("self",) else kept
    results = _lower(lowerer, evolve(call, op=functional, arguments=arguments, unused=()))
    for target, result in zip(targets, values.leaves(results), strict=True):
        _assign(lowerer, target, result)
    return targets[0] if len(targets) == 1 else targets


def _assign(lowerer: Lowerer, target: Tensor, result: Tensor) -> None:
    dtype = target.example.dtype
    value = AtenNode(lowerer.builder, "", dtype_name(dtype)).cast(result.read())
    if target.example.shape == result.example.shape:
        target.write(lowerer.builder, value)
    elif target.example.numel() == 0:
        with lowerer.fake_mode:
            target.become(Tensor.fresh(value, torch.empty(result.example.shape, dtype=dtype)))
    else:
        sizes = f"{list(result.example.shape)} into one of shape {list(target.example.shape)}"
        raise Error(f"cannot write a tensor of shape {sizes}")


def _lower(lowerer: Lowerer, call: AtenCall) -> Any:
    builder, rule, reason = lowerer.builder, rule_for(call.op), ""
    # Views are brought up to date first: a rule that declines takes back all that it emitted.
    values.current(dict(call.arguments))
    with lowerer.fake_mode:
        call = call.with_example()
    if lowerer.is_distrusted:
        reason = "its lowering disagrees with PyTorch"
    elif rule is not None:
        try:
            with builder.attempt():
                return lower_by_rule(builder, call, rule)
        except (Unsupported, TypeMismatch) as error:
            reason = str(error)
    if call.name in LAYOUT_QUERIES and 0 in call.unused:
        return None
    if call.name in LAYOUT_QUERIES or (rule is not None and rule.view is View.STRIDED):
        raise Error(f"{call.op} depends on how a tensor lies in memory, and {reason}")
    if torch.Tag.inplace_view in call.op.tags:
        raise Error(f"{call.op} changes which memory a tensor uses, which cannot be followed")
    decomposes = not lowerer.is_decomposing and not lowerer.is_distrusted
    if decomposes and (inner := decomposition.decompose(call.op, call.arguments)):
        return lowerer.run_decomposed(*inner)
    what = f"{call.op} ({reason})" if reason else str(call.op)
    lowerer.unsupported.setdefault(what, []).extend(builder.sources[:1])
    is_random = torch.Tag.nondeterministic_seeded in call.op.tags
    return lower_as_opaque(builder, call, next(lowerer.seeds) if is_random else None)
