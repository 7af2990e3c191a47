"""What a trace assumed of its sizes, and how far each size can move before that fails."""

from __future__ import annotations

import itertools
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import Enum
from functools import cache
from typing import Any, TypeAlias

import sympy
import torch
from attrs import frozen
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP, SymExprPrinter

Sizes: TypeAlias = Mapping[Any, int]
"""A size for each of PyTorch's symbols."""
Box: TypeAlias = dict[Any, tuple[int, int | None]]
"""The least and the greatest size of each symbol that has a limit."""

_FARTHEST = 1 << 29
_LONGEST_PERIOD = 2048
_KERNELS = re.compile(re.escape(torch.__path__[0]) + r"[/\\](?!nn[/\\]|functional\.py)")
_SHARED_BY_TRANSFORMERS = re.compile(r"[/\\]transformers[/\\](integrations[/\\]\w+|\w+_utils)\.py$")


class Origin(Enum):
    """Who asked. Each value is the least size at which the answer can change what is computed."""

    MODEL = 0
    """An `if` or an `assert` in Python, or a `squeeze`, which picks the rank."""
    OP = 1
    """An op's check of its operands, or the formula for the shape of its result."""
    TRANSFORMERS = 2
    """The masks, caches and attention of that library, which have shortcuts for 0 and 1."""


@frozen
class Guard:
    expr: Any
    origin: Origin

    @property
    def symbols(self) -> list[Any]:
        return sorted(self.expr.free_symbols, key=str)

    @property
    def is_periodic(self) -> bool:
        """Whether it may change back and forth as one size grows."""
        text = str(self.expr)
        return "Mod(" in text or ("//" in text and isinstance(self.expr, sympy.Eq | sympy.Ne))

    def holds(self, sizes: Sizes) -> bool:
        return bool(evaluate(self.expr, sizes))

    def _side(self, sizes: Sizes) -> Any:
        # `n != 700` holds again past 700, so the order of its two sides is what is followed.
        if isinstance(self.expr, sympy.Ne) and not self.is_periodic:
            left, right = (evaluate(side, sizes) or 0 for side in self.expr.args)
            return (left > right) - (left < right)
        return self.holds(sizes)

    def crossing(self, corners: Sequence[Sizes], symbol: Any, step: int) -> int | None:
        """The nearest size of `symbol`, upwards or downwards, at which it changes at any corner."""
        sides = list(map(self._side, corners))
        start, end = corners[0][symbol], _FARTHEST if step > 0 else self.origin.value

        def has_changed(size: int) -> bool:
            return [self._side({**corner, symbol: size}) for corner in corners] != sides

        near = range(start + step, end + step, step)[: _LONGEST_PERIOD if self.is_periodic else 2]
        if (found := next(filter(has_changed, near), None)) is not None or not near:
            return found
        if not has_changed(end):
            return None
        while abs(end - start) > 1:
            middle = (start + end) // 2
            start, end = (start, middle) if has_changed(middle) else (middle, end)
        return end

    def crossings(self, sizes: Sizes) -> Iterator[Sizes]:
        """The nearest sizes past the guard, each with one symbol changed."""
        for symbol, step in itertools.product(self.symbols, (1, -1)):
            if (size := self.crossing([sizes], symbol, step)) is not None:
                yield {**sizes, symbol: size}

    def box(self, sizes: Sizes) -> Box:
        """Ranges around `sizes` all through which it holds."""
        if len(self.symbols) > 1 and (self.is_periodic or isinstance(self.expr, sympy.Eq)):
            return {symbol: (sizes[symbol], sizes[symbol]) for symbol in self.symbols}
        box: Box = {}
        corners = [sizes]
        for symbol in self.symbols:
            below, above = (self.crossing(corners, symbol, step) for step in (-1, 1))
            low, high = 0 if below is None else below + 1, None if above is None else above - 1
            box[symbol] = low, high
            # A size of 0 would empty every product, and so leave the next symbols no room.
            ends = (max(low, min(self.origin.value or 1, sizes[symbol])), high or _FARTHEST)
            corners = [{**corner, symbol: end} for corner in corners for end in ends]
        return box


@cache
def _formula(expr: Any) -> Callable[[dict[str, int]], Any]:
    code = compile(SymExprPrinter().doprint(expr), "<guard>", "eval")
    return lambda sizes: eval(code, dict(SYMPY_INTERP), sizes)


def evaluate(expr: Any, sizes: Sizes) -> Any:
    """Far quicker than SymPy's substitution. It gives `None` where the formula has no value."""
    try:
        return _formula(expr)({symbol.name: size for symbol, size in sizes.items()})
    except (ArithmeticError, ValueError):
        return None


@frozen(eq=False)
class Branch:
    env: Any
    guard: Guard
    recorded: Sequence[Any]
    """The guards that PyTorch made of it."""


@contextmanager
def recording() -> Iterator[list[Branch]]:
    """Collects the tests of sizes that Python code makes.

    PyTorch's guards omit a test whose answer follows from an earlier one, as `batch == 1` does
    once any op has picked its strides.
    """
    branches: list[Branch] = []
    decide = torch.SymBool.__bool__

    def record(self: torch.SymBool) -> bool:
        frame = sys._getframe(1)
        # A bare `if n:` comes through `SymInt.__bool__`.
        caller = frame.f_back if frame.f_code.co_name == "__bool__" and frame.f_back else frame
        file, env = caller.f_code.co_filename, getattr(self.node, "shape_env", None)
        if env is None or _KERNELS.match(file):
            return bool(decide(self))  # type: ignore[no-untyped-call]
        expr, known = self.node.expr, len(env.guards)
        answer = bool(decide(self))  # type: ignore[no-untyped-call]
        origin = Origin.TRANSFORMERS if _SHARED_BY_TRANSFORMERS.search(file) else Origin.MODEL
        guard = Guard(expr if answer else sympy.Not(expr), origin)
        branches.append(Branch(env, guard, env.guards[known:]))
        return answer

    torch.SymBool.__bool__ = record  # type: ignore[method-assign]
    try:
        yield branches
    finally:
        torch.SymBool.__bool__ = decide  # type: ignore[method-assign]


def guards_of(graph: torch.fx.Graph, env: Any, branches: Sequence[Branch]) -> list[Guard]:
    own = [branch for branch in branches if branch.env is env]
    explained = {id(guard) for branch in own for guard in branch.recorded}
    by_ops = (Guard(x.expr, Origin.OP) for x in env.guards if id(x) not in explained)
    parts = (
        Guard(part, guard.origin)
        for guard in (*(branch.guard for branch in own), *_squeezes(graph), *by_ops)
        for part in sympy.And.make_args(env.replace(guard.expr))
    )
    return [x for x in dict.fromkeys(parts) if x.symbols and not _picks_strides(x)]


def _picks_strides(guard: Guard) -> bool:
    """Ops ask whether sizes differ only to see if a tensor is empty, contiguous or broadcast."""
    return guard.origin is Origin.OP and all(
        isinstance(part, sympy.Ne) for part in sympy.Or.make_args(guard.expr)
    )


def _squeezes(graph: torch.fx.Graph) -> Iterator[Guard]:
    """The trace keeps an axis of dynamic size, and eager PyTorch drops it where that is 1."""
    aten = torch.ops.aten
    for node in graph.nodes:
        if getattr(node.target, "overloadpacket", None) in (aten.squeeze, aten.squeeze_):
            shape = node.args[0].meta["val"].shape
            named = node.args[1] if len(node.args) > 1 else node.kwargs.get("dim", range(len(shape)))
            for axis in [named] if isinstance(named, int) else named:
                if shape and isinstance(shape[axis], torch.SymInt):
                    yield Guard(sympy.Ne(shape[axis].node.expr, 1), Origin.MODEL)
