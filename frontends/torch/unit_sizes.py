"""Follows the ops that act otherwise where a dynamic size is 1.

`squeeze` then drops an axis, and `contiguous` or `reshape` may give a view in place of a copy. The
graph is lowered again for each such case, and what comes out otherwise goes into a branch.
"""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any

import torch
from attrs import frozen

from irtest.frontends.common.builder import TentativeBuilder
from irtest.frontends.torch import scalars, values
from irtest.frontends.torch.call import OperandsRefused
from irtest.frontends.torch.memory import Storage, Tensor
from irtest.frontends.torch.node import AtenNode
from irtest.ir import Atom, Call, Error, Expr, Sym, TensorType, TupleItem, Var

Sizes = dict[Any, int]
"""A value for each of some of PyTorch's symbols."""

_SQUEEZES = ("squeeze", "squeeze_", "squeeze_copy")
_MAY_COPY = ("contiguous", "reshape", "reshape_as", "flatten", "ravel")
_MOST_CASES = 16


class SharingBuilder(TentativeBuilder):
    """While it lowers a graph again, a call that the function has made already is not repeated."""

    def __init__(self) -> None:
        super().__init__()
        self._shared: dict[Expr, Var] = {}

    @property
    def is_nested(self) -> bool:
        return len(self._frames) > 1

    def again(self, lower: Callable[[], Any]) -> Any:
        bindings = (x for x in self._frames[0].open if isinstance(x.value, Call | TupleItem))
        self._shared = {binding.value: binding.var for binding in bindings}
        streams, self._streams = self._streams, 0
        try:
            return lower()
        finally:
            self._shared, self._streams = {}, streams

    def emit(self, expr: Expr, name: str = "") -> Atom:
        return (self._shared and self._shared.get(expr)) or super().emit(expr, name)


@frozen(eq=False)
class _Axis:
    size: torch.SymInt
    dim: Sym | None
    tensor: Atom | None
    """One that has the axis, if the function's own body can see it."""
    position: int


class UnitSizes:
    def __init__(self, builder: SharingBuilder) -> None:
        self._builder = builder
        self._axes: dict[Any, _Axis] = {}
        self._by_dim: dict[Sym, _Axis] = {}
        self._copies: list[tuple[list[_Axis], list[tuple[Storage, int, int]]]] = []
        self.cases: list[Sizes] = []
        """Example sizes for each case that acts otherwise."""

    def watch(self, node: torch.fx.Node, args: Any, kwargs: Any, lower: Callable[[], Any]) -> Any:
        """`lower()`, with a note of the sizes on which `node` turns."""
        name = getattr(getattr(node.target, "overloadpacket", None), "__name__", "")
        if name not in _SQUEEZES + _MAY_COPY or not args or not isinstance(x := args[0], Tensor):
            return lower()
        axes = dict(self._dynamic_axes(node.all_input_nodes[0].meta.get("val"), x))
        if name in _SQUEEZES:
            dim = args[1] if len(args) > 1 else kwargs.get("dim", list(axes))
            named = (at % max(x.example.ndim, 1) for at in values.leaves(dim))
            self._add(axes[at] for at in named if at in axes)
            return lower()
        result = lower()
        if axes and result.storage is not x.storage and not values.ASSUMED.get():
            uses = [(s, s.version, s.reads) for s in (x.storage, result.storage)]
            self._copies.append((list(axes.values()), uses))
        return result

    def _dynamic_axes(self, recorded: Any, x: Tensor) -> Iterator[tuple[int, _Axis]]:
        atom = x.read()
        assert isinstance(atom.type, TensorType)
        for at, dim in enumerate(atom.type.shape or ()):
            if values.ASSUMED.get():
                # What was recorded is of another rank here.
                yield from [(at, self._by_dim[dim])] if dim in self._by_dim else []
            elif not isinstance(dim, int) and getattr(recorded, "ndim", -1) == x.example.ndim:
                size = recorded.shape[at]
                if isinstance(size, torch.SymInt) and size.node.expr.free_symbols:
                    axis = _Axis(size, dim, None if self._builder.is_nested else atom, at)
                    self._by_dim.update({} if dim is None else {dim: axis})
                    yield at, axis

    def _add(self, axes: Iterator[_Axis]) -> None:
        for axis in axes:
            self._axes.setdefault(axis.size.node.expr, axis)

    def merged(
        self,
        results: Sequence[Atom],
        lower: Callable[[], Sequence[Atom]],
        ranges: Mapping[Any, Any],
    ) -> list[Atom]:
        """`results`, made right at every size. `lower()` gives them anew."""
        for axes, uses in self._copies:
            written = [storage.version > version for storage, version, _ in uses]
            read = [storage.reads > reads for storage, _, reads in uses]
            if (written[0] and read[1]) or (written[1] and read[0]):
                self._add(iter(axes))
        while True:
            mark, count, self.cases = self._builder.mark(), len(self._axes), []
            merged = list(results)
            for ones, sizes in self._find_cases(ranges).items():
                merged = self._with_case(results, merged, ones, sizes, lower)
            if len(self._axes) == count:
                return merged
            # With one axis gone, a later `squeeze` has met another.
            self._builder.take_back(mark)

    def _find_cases(self, ranges: Mapping[Any, Any]) -> dict[tuple[bool, ...], Sizes]:
        """Example sizes for each choice of the axes that can be 1 together."""
        axes = [axis.size for axis in self._axes.values()]
        options: dict[Any, list[int | None]] = {}
        for size in axes:
            symbols = sorted(size.node.expr.free_symbols, key=str)
            for symbol in symbols:
                least = float(ranges[symbol].lower) if symbol in ranges else 0
                found = _where_one(size, symbol, dict.fromkeys(symbols, 1))
                # PyTorch traces as if every dynamic size were at least 2, but then accepts less.
                is_valid = found is not None and (least <= 2 or found >= least)
                options.setdefault(symbol, [None]).extend([found] * is_valid)
        cases: dict[tuple[bool, ...], Sizes] = {}
        for choice in itertools.product(*map(dict.fromkeys, options.values())):
            sizes = {x: n for x, n in zip(options, choice, strict=True) if n is not None}
            cases.setdefault(tuple(_at(size, sizes) == 1 for size in axes), sizes)
            if len(cases) > _MOST_CASES:
                raise Error(
                    "too many dynamic sizes may be 1 where that matters; name the axes to squeeze"
                )
        return {ones: sizes for ones, sizes in cases.items() if sizes}

    def _with_case(
        self,
        usual: Sequence[Atom],
        merged: list[Atom],
        ones: tuple[bool, ...],
        sizes: Sizes,
        lower: Callable[[], Sequence[Atom]],
    ) -> list[Atom]:
        builder, mark = self._builder, self._builder.mark()
        differing: list[int] = []
        n, axes = AtenNode(builder, "", "bool"), list(self._axes.values())

        def branch() -> tuple[Atom, ...]:
            with values.assuming(sizes):
                atoms = builder.again(lower)
            differing.extend(at for at, atom in enumerate(atoms) if atom != usual[at])
            return tuple(atoms[at] for at in differing)

        with builder.source("a size of 1"):
            tests = (self._is_one(n, axis) for axis in axes)
            holds = (x if one else n.op.logical_not(x) for x, one in zip(tests, ones, strict=False))
            condition = reduce(n.op.logical_and, holds)
            try:
                chosen = builder.if_(
                    condition, branch, lambda: tuple(merged[at] for at in differing)
                )
            except Error as error:
                if not isinstance(error.__cause__, OperandsRefused):
                    raise
                self.cases.append(sizes)
                message = f"{str(error).removeprefix('cannot lower ')}, where a size is 1"
                return [*(n.unless(condition, x, message) for x in merged[:1]), *merged[1:]]
            if not differing:
                builder.take_back(mark)
                return merged
        self.cases.append(sizes)
        result = list(merged)
        for index, at in enumerate(differing):
            with builder.source(*getattr(usual[at], "sources", ())):
                result[at] = builder.item(chosen, index)
        return result

    def _is_one(self, n: AtenNode, axis: _Axis) -> Atom:
        if axis.dim is not None:
            size = scalars.from_dim(n.b, axis.dim)
        elif axis.tensor is not None:
            size = n.size(axis.tensor, axis.position)
        else:
            raise Error(
                "a branch or loop squeezes an axis whose size it computes; use reshape there"
            )
        return n.op.equal(n.cast(size, "int64"), 1)


def _at(size: torch.SymInt, sizes: Sizes) -> int:
    with values.assuming(sizes):
        return int(values.concrete(size))


def _where_one(size: torch.SymInt, symbol: Any, others: Sizes) -> int | None:
    """The least value of `symbol` for which `size` is 1. Sizes grow with their symbols."""

    def value(candidate: int) -> int:
        try:
            return _at(size, others | {symbol: candidate})
        except (ArithmeticError, TypeError):
            return 0

    found = bisect.bisect_left(range(1 << 16), 1, key=value)
    return found if value(found) == 1 else None
