"""Lowers a call by its rule, and ties the results to the memory that they share."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from attrs import evolve

from irtest.frontends.common.builder import TentativeBuilder
from irtest.frontends.common.node import Unsupported, require
from irtest.frontends.torch import schemas, values
from irtest.frontends.torch.call import AtenCall
from irtest.frontends.torch.memory import Storage, Tensor, ViewStep, share_memory
from irtest.frontends.torch.node import AtenNode, AtenRule, View, is_tensor
from irtest.frontends.torch.tensors import dtype_name, is_narrow_float
from irtest.ir import Atom, TensorType


def lower_by_rule(builder: TentativeBuilder, call: AtenCall, rule: AtenRule) -> Any:
    taken = schemas.for_rule(rule, call.op, values.current(dict(call.arguments)))
    given = {schemas.rule_name(call.op, name): value for name, value in call.arguments.items()}
    expected, examples, source = call.example, values.examples(given), given.get("x")
    shown = [x for x in values.leaves([expected, examples]) if torch.is_tensor(x)]
    require(rule.view or not any(x.is_complex() for x in shown), "it works on complex numbers")
    dtype = dtype_name(shown[0].dtype) if shown else "int64"
    n = AtenNode(builder, call.name, dtype, examples, call.unused, call.trips)
    if rule.view is View.STRIDED:
        is_fixed = n.type(taken["x"]).is_static and n.type(given["x"].storage.contents).is_static
        is_placed = taken.get("storage_offset") is not None or not examples["x"].storage_offset()
        require(is_fixed or is_placed, "that changes with its sizes")
        taken["x"] = _memory(n, given["x"].storage, given["x"].storage.contents)
    results = _widely(n, rule, taken) if rule.widens else rule.lower(n, **taken)
    many = isinstance(expected, list | tuple)
    pairs = list(zip(results, expected, strict=True)) if many else [(results, expected)]
    if rule.widens:
        pairs = [(x and n.cast(x, dtype_name(like.dtype)), like) for x, like in pairs]
    for pair in pairs:
        _check(*pair)
    for name, value in n.updates.items():
        given[name].write(builder, n.cast(value, dtype_name(given[name].example.dtype)))

    def select(at: int, storage: Storage, x: Atom) -> Atom:
        x = _memory(n, storage, x) if rule.view is View.STRIDED else x
        picked = rule.lower(n, **{**taken, "x": x})
        return picked[at] if many else picked

    def wrap(at: int, result: Any, like: Any) -> Any:
        if result is None or not torch.is_tensor(like):
            return values.number(result, like)
        if isinstance(source, Tensor) and share_memory(source.example, like):
            if rule.view is View.SAME_ORDER or like is source.example:
                step = ViewStep(lambda x: n.reshape(x, n.shape(result)), True)
                return source.view(result, like, *source.steps, step)
            if rule.view is not None:
                earlier = () if rule.view is View.STRIDED else source.steps
                step = ViewStep(partial(select, at, source.storage), False)
                return source.view(result, like, *earlier, step)
        return call.result(result, like, may_share=rule.view is not None and not call.is_exact)

    wrapped = [wrap(at, *pair) for at, pair in enumerate(pairs)]
    return wrapped if many else wrapped[0]


def _memory(n: AtenNode, storage: Storage, contents: Atom) -> Atom:
    """A storage's elements in the order of their addresses."""
    if (strides := storage.strides) is None:
        raise Unsupported("that is not known here")
    order = sorted(range(len(strides)), key=lambda axis: -strides[axis])
    return n.op.reshape(n.moved(contents, order, 0), [-1])


def _widely(n: AtenNode, rule: AtenRule, taken: Mapping[str, Any]) -> Any:
    def widened(x: Any) -> Any:
        return n.cast(x, "float32") if is_tensor(x) and is_narrow_float(n.dtype_of(x)) else x

    wide = evolve(n, dtype="float32") if is_narrow_float(n.dtype) else n
    return rule.lower(wide, **values.each(widened, dict(taken)))


def _check(result: Any, expected: Any) -> None:
    """Decline the call if its lowering does not have the type that PyTorch gives it."""
    if result is None or not torch.is_tensor(expected):
        return
    wanted = TensorType(dtype_name(expected.dtype), tuple(expected.shape))
    sizes = zip(result.type.shape or (), expected.shape, strict=False)
    fits = (result.type.dtype, result.type.rank) == (wanted.dtype, wanted.rank)
    fits &= all(size == seen for size, seen in sizes if isinstance(size, int))
    require(fits, f"it gives {wanted}, and its lowering {result.type}")
