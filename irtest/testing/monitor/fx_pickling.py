"""Pickles an FX graph node by node. PyTorch's own way traces its code again, which often fails."""

from __future__ import annotations

import io
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import cloudpickle
import torch
from torch import fx

_HOOKS = ("_forward_hooks", "_forward_pre_hooks")


class _Value(NamedTuple):
    name: str


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, fx.GraphModule):
            return _reduced(value)
        if isinstance(value, torch._ops.HigherOrderOperator):
            return _operator, (f"higher_order.{value.__name__}",)
        if isinstance(value, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
            return _operator, (str(value),)
        return super().reducer_override(value)


def dumps(value: Any) -> bytes:
    _Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


def _operator(name: str) -> Any:
    return attrgetter(name)(torch.ops)


def _reduced(module: fx.GraphModule) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    nodes, held = [], {}
    for node in module.graph.nodes:
        parts = fx.node.map_arg((node.args, node.kwargs), lambda read: _Value(read.name))
        nodes.append((node.name, node.op, node.target, *parts))
        if node.op in ("get_attr", "call_module"):
            held[node.target] = attrgetter(node.target)(module)
    own = {name: getattr(module, name) for name in ("training", *_HOOKS)}
    return _rebuilt, (nodes, held, own)


def _rebuilt(
    nodes: Sequence[tuple[Any, ...]], held: dict[str, Any], own: Mapping[str, Any]
) -> fx.GraphModule:
    graph, made = fx.Graph(), dict[str, fx.Node]()

    def read(part: Any) -> Any:
        if isinstance(part, _Value):
            return made[part.name]
        if isinstance(part, slice):
            return slice(read(part.start), read(part.stop), read(part.step))
        if isinstance(part, dict):
            return {key: read(item) for key, item in part.items()}
        if isinstance(part, list | tuple):
            return (list if isinstance(part, list) else tuple)(map(read, part))
        return part

    for name, op, target, args, kwargs in nodes:
        made[name] = graph.create_node(op, target, read(args), read(kwargs), name)
    module = fx.GraphModule(held, graph)
    vars(module).update(own)
    return module
