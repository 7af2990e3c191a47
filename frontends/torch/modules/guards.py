"""What a trace assumed of its sizes, and how far each size can move before that fails."""

from __future__ import annotations

import itertools
import logging
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import Enum
from functools import cache, cached_property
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
    """An `if` or an `assert` in Python."""
    OP = 1
    """An op's check of its operands, or the formula for the shape of its result."""
    TRANSFORMERS = 2
    """The masks, caches and attention of that library, which have shortcuts for 0 and 1."""


@frozen
class Guard:
    expr: Any
    origin: Origin

    @cached_property
    def symbols(self) -> list[Any]:
        return sorted(self.expr.free_symbols, key=str)

    @cached_property
    def is_periodic(self) -> bool:
        """Whether it may change back and forth as one size grows."""
        text = str(self.expr)
        return "Mod(" in text or ("//" in text and isinstance(self.expr, sympy.Eq | sympy.Ne))

    @cached_property
    def is_hard_to_solve(self) -> bool:
        """Whether it is an equation that is not linear, as for an image that is flattened."""
        if not isinstance(self.expr, sympy.Eq):
            return False
        terms = sympy.expand(self.expr.lhs - self.expr.rhs).as_coefficients_dict()
        return not all(term.is_Symbol or term.is_Integer for term in terms)

    def holds(self, sizes: Sizes) -> bool:
        return bool(evaluate(self.expr, self._raised(sizes)))

    def _raised(self, sizes: Sizes) -> Sizes:
        return {symbol: max(size, self.origin.value) for symbol, size in sizes.items()}

    def _side(self, sizes: Sizes) -> Any:
        # `n != 700` holds again past 700, so the order of its two sides is what is followed.
        if isinstance(self.expr, sympy.Ne) and not self.is_periodic:
            left, right = (evaluate(side, self._raised(sizes)) or 0 for side in self.expr.args)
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
                if isinstance(self.expr, sympy.Ne) and not self.is_periodic and size + step > 0:
                    yield {**sizes, symbol: size + step}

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
            ends = (max(low, min(1, sizes[symbol])), _FARTHEST if high is None else high)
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

    # A dynamic trace that fails is followed by a static one, so its warnings are of no use.
    logger, nothing = logging.getLogger(SymExprPrinter.__module__), logging.Filter("nothing")
    logger.addFilter(nothing)
    torch.SymBool.__bool__ = record  # type: ignore[method-assign]
    try:
        yield branches
    finally:
        logger.removeFilter(nothing)
        torch.SymBool.__bool__ = decide  # type: ignore[method-assign]


def guards_of(env: Any, branches: Sequence[Branch]) -> list[Guard]:
    own = [branch for branch in branches if branch.env is env]
    explained = {id(guard) for branch in own for guard in branch.recorded}
    by_ops = (Guard(x.expr, Origin.OP) for x in env.guards if id(x) not in explained)
    parts = (
        Guard(part, guard.origin)
        for guard in (*(branch.guard for branch in own), *by_ops)
        for part in sympy.And.make_args(env.replace(guard.expr))
    )
    return [
        x
        for x in dict.fromkeys(parts)
        if x.symbols and not (_picks_strides(x) or _matches_shapes(x))
    ]


def _matches_shapes(guard: Guard) -> bool:
    """An op that needs two sums to be equal needs it when lowered too."""
    is_equation = isinstance(guard.expr, sympy.Eq) and len(guard.symbols) > 1
    return guard.origin is Origin.OP and is_equation and not guard.is_hard_to_solve


def _picks_strides(guard: Guard) -> bool:
    """Ops ask whether sizes differ only to see if a tensor is empty, contiguous or broadcast."""
    return guard.origin is Origin.OP and all(
        isinstance(part, sympy.Ne) for part in sympy.Or.make_args(guard.expr)
    )
