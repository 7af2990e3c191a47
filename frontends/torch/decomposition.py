"""Asks PyTorch how one op is made of others. Failing to find out is never an error."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch._dynamo.source import ConstantSource
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv

from irtest.base.warnings import no_warnings
from irtest.frontends.common.node import require
from irtest.frontends.torch import scalars, schemas, values
from irtest.frontends.torch.memory import Tensor
from irtest.frontends.torch.node import rule_for
from irtest.ir import TensorType

Traced = tuple[torch.fx.GraphModule, list[Any]]
"""A graph that stands for one call, and the values that it takes."""


def decompose(op: Any, arguments: Mapping[str, Any]) -> Traced | None:
    """The op in terms of others that all have lowerings."""
    try:
        module, operands = trace(lambda given: schemas.invoke(op, given), dict(arguments))
    except Exception:
        return None
    inner = [node.target for node in module.graph.nodes]
    ops = {target for target in inner if isinstance(target, torch._ops.OperatorBase)}
    return (module, operands) if op not in ops and all(map(_has_rule, ops)) else None


def trace(function: Callable[[Any], Any], nested: Any) -> Traced:
    """The graph of `function(nested)`. It raises where that would only hold for some sizes."""
    operands = [x for x in values.leaves(nested) if isinstance(x, Tensor | values.Number)]
    operands = list(dict.fromkeys(operands))
    symbols = _Symbols()

    def flat(*given: Any) -> Any:
        stand_ins = dict(zip(map(id, operands), given, strict=True))
        return function(values.each(lambda x: stand_ins.get(id(x), x), nested))

    with FakeTensorMode(shape_env=symbols.env, allow_non_fake_inputs=True), quietly():
        fakes = list(map(symbols.stand_in, operands))
        module = make_fx(flat, _decompositions(), tracing_mode="real")(*fakes)
    require(not symbols.env.guards and not symbols.env.replacements, "it depends on sizes")
    return module, operands


class _Symbols:
    """One of PyTorch's symbols for each size that is not fixed."""

    def __init__(self) -> None:
        self.env = ShapeEnv()
        self._made: dict[Any, Any] = {}

    def stand_in(self, value: Tensor | values.Number) -> Any:
        if isinstance(value, values.Number):
            require(scalars.dtype_of(value.value) == "int64", "it takes a computed number")
            return self._size(scalars.dim_of(value.value), value.example)
        type_, example = value.read().type, value.example
        assert isinstance(type_, TensorType) and type_.shape is not None
        if type_.is_static:
            return values.stand_in(example)
        sizes = list(map(self._size, type_.shape, example.shape))
        order = sorted(range(example.ndim), key=lambda axis: -example.stride(axis))
        return torch.empty_permuted(sizes, order, dtype=example.dtype)

    def _size(self, dim: Any, example: int) -> Any:
        if isinstance(dim, int):
            return dim
        key = object() if dim is None else dim
        if key not in self._made:
            example = max(example, 2) if values.ASSUMED.get() else example
            require(example >= 2, "PyTorch would take this size for fixed")
            source = ConstantSource(f"size{len(self._made)}")
            symbol = self.env.create_symbol(example, source, DimDynamic.DYNAMIC)
            self._made[key] = self.env.create_symintnode(symbol, hint=example)
        return self._made[key]


def _has_rule(op: Any) -> bool:
    is_op = isinstance(op, torch._ops.OpOverload)
    return is_op and rule_for(schemas.functional_form(op) or op) is not None


@cache
def _decompositions() -> dict[Any, Callable[..., Any]]:
    table = torch._decomp.decomposition_table
    return {op: function for op, function in table.items() if not _has_rule(op)}


@contextmanager
def quietly() -> Iterator[None]:
    """PyTorch logs whole tracebacks for failures that its callers handle."""
    logger = logging.getLogger("torch._subclasses.fake_tensor")
    # Each caller adds its own filter, so that threads can leave in any order.
    nothing = logging.Filter("nothing")
    logger.addFilter(nothing)
    try:
        with no_warnings():
            yield
    finally:
        logger.removeFilter(nothing)
