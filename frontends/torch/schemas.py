"""Reads what an op's schema says of its arguments."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import torch

from irtest.frontends.common.node import require
from irtest.frontends.torch.node import AtenRule
from irtest.ir import Error

_FIRST_OPERAND = ("self", "input")
# Where and how a tensor is stored, which changes none of its values.
_PLACEMENT = ("device", "pin_memory", "memory_format", "non_blocking", "copy")


def bind(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Every argument by name, in the schema's order, with the defaults filled in."""
    declared = op._schema.arguments
    given = {**{item.name: value for item, value in zip(declared, args, strict=False)}, **kwargs}
    known = {item.name for item in declared}
    if len(args) > len(declared) or given.keys() - known:
        raise Error(f"these arguments do not fit {op._schema}")
    return {item.name: given.get(item.name, item.default_value) for item in declared}


def invoke(op: Any, arguments: Mapping[str, Any]) -> Any:
    declared = op._schema.arguments
    positional = [arguments[item.name] for item in declared if not item.kwarg_only]
    keywords = {item.name: arguments[item.name] for item in declared if item.kwarg_only}
    return op(*positional, **keywords)


def rule_name(op: Any, argument: str) -> str:
    """What lowerings call an argument."""
    first = argument in _FIRST_OPERAND and "x" not in (item.name for item in op._schema.arguments)
    return "x" if first else argument


def for_rule(rule: AtenRule, op: Any, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that a rule takes. It is refused if it would ignore one that matters."""
    taken = {}
    for item in op._schema.arguments:
        name, value = rule_name(op, item.name), arguments[item.name]
        if name in rule.parameters or name in rule.gathers.split():
            taken[name] = value
        elif name == "layout":
            require(value in (None, torch.strided), f"its layout is {value}")
        elif name not in _PLACEMENT and name not in rule.ignores.split():
            at_default = item.has_default_value() and value == item.default_value
            require(at_default, f"its argument `{item.name}` is not understood")
    for name, parameter in rule.parameters.items():
        require(name in taken or parameter.default is not parameter.empty, f"it has no `{name}`")
    return taken


@cache
def written(op: Any) -> tuple[str, ...]:
    """The arguments that an op changes."""
    declared = op._schema.arguments
    return tuple(item.name for item in declared if item.alias_info and item.alias_info.is_write)


@cache
def functional_form(op: Any) -> Any:
    """The op that returns what an in-place or `out=` op writes, or `None`."""
    if op.namespace != "aten":
        return None
    name = op.overloadpacket.__name__
    outs = [item.name for item in op._schema.arguments if item.is_out]
    if outs and tuple(outs) == written(op):
        stems = [name]
    elif written(op) == ("self",) and name.endswith("_"):
        stem = f"__{name[3:]}" if name.startswith("__i") else name[:-1]
        stems = [f"{stem}_functional", stem]
    else:
        return None
    wanted = _outline(op)
    for packet in filter(None, (getattr(torch.ops.aten, stem, None) for stem in stems)):
        for overload in packet.overloads():
            candidate = getattr(packet, overload)
            if not written(candidate) and _outline(candidate) == wanted:
                return candidate
    return None


def _outline(op: Any) -> list[tuple[str, str]]:
    return [(item.name, str(item.type)) for item in op._schema.arguments if not item.is_out]
