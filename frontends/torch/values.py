"""What flows along the edges of an FX graph: tensors, numbers, literals and lists of those."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from attrs import frozen

from irtest.frontends.torch.memory import Tensor
from irtest.frontends.torch.scalars import Symbolic

SYMBOLIC_TYPES = (torch.SymInt, torch.SymFloat, torch.SymBool)

# A size that depends on data has no example. PyTorch treats 0 and 1 specially.
_SOME_SIZE = 2

ASSUMED: ContextVar[Mapping[Any, int] | None] = ContextVar("irtest.sizes", default=None)
"""Values that some of PyTorch's symbols take in place of those of the examples."""


@contextmanager
def assuming(sizes: Mapping[Any, int]) -> Iterator[None]:
    token = ASSUMED.set(sizes)
    try:
        yield
    finally:
        ASSUMED.reset(token)


@frozen(eq=False)
class Number:
    """A number that is only known at run time, and a value that it might have."""

    value: Symbolic
    example: Any


def number(value: Any, example: Any) -> Any:
    return Number(value, example) if isinstance(value, Symbolic) else value


def each(function: Callable[[Any], Any], nested: Any) -> Any:
    """`function` on every leaf. Tuples become lists."""
    if isinstance(nested, list | tuple):
        return [each(function, item) for item in nested]
    if isinstance(nested, dict):
        return {key: each(function, item) for key, item in nested.items()}
    return function(nested)


def leaves(nested: Any) -> list[Any]:
    found: list[Any] = []
    each(found.append, nested)
    return found


def tensors_in(nested: Any) -> list[Tensor]:
    return [leaf for leaf in leaves(nested) if isinstance(leaf, Tensor)]


def examples(nested: Any) -> Any:
    return each(lambda x: x.example if isinstance(x, Tensor | Number) else x, nested)


def current(nested: Any) -> Any:
    """As lowerings take them: each tensor as its present contents."""

    def read(value: Any) -> Any:
        if isinstance(value, Tensor):
            return value.read()
        return value.value if isinstance(value, Number) else value

    return each(read, nested)


def concrete(value: Any) -> Any:
    """A plain number in place of one of PyTorch's symbolic ones."""
    if not isinstance(value, SYMBOLIC_TYPES):
        return value
    node, assumed = value.node, ASSUMED.get()
    if node.hint is not None and not assumed:
        return node.hint
    known = node.expr.subs(assumed or {}).subs(node.shape_env.backed_var_to_val)
    return node.pytype(known.subs(dict.fromkeys(known.free_symbols, _SOME_SIZE)))


def stand_in(value: Any) -> Any:
    """An empty tensor laid out like `value`, at fixed sizes. Call it in a fake mode."""
    if not isinstance(value, torch.Tensor):
        return concrete(value)
    sizes, strides = ([concrete(n) for n in row] for row in (value.shape, value.stride()))
    return torch.empty_strided(sizes, strides, dtype=value.dtype)
