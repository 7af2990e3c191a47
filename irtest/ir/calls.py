"""Bounds on how functions call each other, since most of irtest inlines them."""

from __future__ import annotations

from irtest.base.errors import LimitExceeded
from irtest.ir import walk
from irtest.ir.expr import FunctionCall, Module

MAX_CALL_DEPTH = 48
"""How deep a model's functions may call each other."""
MAX_INLINED_NODES = 5_000_000
"""How many nodes a model may have once its functions are inlined."""


def check_inlined(count: int, depth: int) -> None:
    if depth > MAX_CALL_DEPTH:
        raise LimitExceeded(f"functions call each other more than {MAX_CALL_DEPTH} deep")
    if count > MAX_INLINED_NODES:
        raise LimitExceeded(f"with its functions inlined it has over {MAX_INLINED_NODES:,} nodes")


def check_calls(module: Module) -> None:
    """Callees must stand before their callers, as the builder leaves them."""
    if len(module.functions) == 1:
        return
    measured: dict[str, tuple[int, int]] = {}
    for function in module.functions:
        count = depth = 0
        for binding in walk.all_bindings(function.bindings):
            count += 1
            if isinstance(binding.value, FunctionCall):
                inner, below = measured.get(binding.value.function, (0, 0))
                count, depth = count + inner, max(depth, below + 1)
        check_inlined(count, depth)
        measured[function.name] = count, depth
