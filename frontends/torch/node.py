"""The table of lowerings, and what each of them is given to work with."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np
import torch
from attrs import field, frozen

from irtest.frontends.common.builder import TentativeBuilder
from irtest.frontends.common.node import RuleTable, require
from irtest.frontends.torch import scalars
from irtest.frontends.torch.scalars import Size, Symbolic
from irtest.frontends.torch.tensors import dtype_name, torch_dtype
from irtest.ir import Atom, Constant, ShapeExpr, TensorType, TupleExpr, Var
from irtest.ir.dtypes import is_float, to_numpy


class View(Enum):
    """What a result is where it shares the memory of `x`."""

    SAME_ORDER = auto()
    """All of the elements, in their order."""
    SELECTS = auto()
    """Whatever the lowering picks. It must work on any dtype."""
    STRIDED = auto()
    """As `SELECTS`, but from all the memory behind `x`, which the lowering gets as a vector."""


@frozen(eq=False)
class AtenRule:
    """`lower(n, **arguments)` takes arguments by their names in the op's schema; `self` is `x`.

    An argument that it neither names, gathers nor ignores must be at its default.
    """

    lower: Callable[..., Any]
    view: View | None = None
    widens: bool = False
    """Whether PyTorch computes this op in float32 on narrower floats, and rounds once."""
    gathers: str = ""
    """The arguments that `lower` takes through `**`, where the op has them."""
    ignores: str = ""
    """The arguments that change no value, or repeat what is known, as `dtype` does `n.dtype`."""

    @cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        _, *declared = inspect.signature(self.lower).parameters.values()
        return {item.name: item for item in declared if item.kind is not item.VAR_KEYWORD}


RULES = RuleTable(AtenRule)
"""The name "add" is every overload of an ATen op, and "add.Tensor" just that one.

An op from outside ATen is named with its namespace, as in "prims::convert_element_type".
"""
lowers, rule = RULES.lowers, RULES.add


def rule_for(op: Any) -> AtenRule | None:
    name = op.overloadpacket.__name__
    if op.namespace != "aten":
        return RULES.get(f"{op.namespace}::{name}")
    # `view_copy` and its like are the views without the sharing.
    names = (op.__name__, name, op.__name__.replace("_copy.", "."), name.removesuffix("_copy"))
    found = [RULES.get(key) for key in names]
    views = (other for other in found[2:] if other and other.view)
    return found[0] or found[1] or next(views, None)


@frozen(eq=False)
class AtenNode:
    """One call being lowered. Tensors are atoms, and numbers are Python's or `Symbolic`."""

    b: TentativeBuilder
    name: str
    dtype: str
    """That of the first result, which is where most ops compute."""
    examples: Mapping[str, Any] = field(factory=dict)
    """The arguments as fake tensors and plain numbers."""
    unused: Collection[int] = ()
    trips: Sequence[Atom] = ()
    """The trip of each loop around the call."""
    updates: dict[str, Atom] = field(factory=dict)
    """New values for arguments that the op changes although its name does not say so."""

    require = staticmethod(require)

    @property
    def op(self) -> Any:
        return self.b.op

    def wants(self, *results: int) -> bool:
        """Whether any of these results is read. Those that are not may be `None`."""
        return any(result not in self.unused for result in results)

    def type(self, x: Atom) -> TensorType:
        assert isinstance(x.type, TensorType)
        return x.type

    def dtype_of(self, x: Any) -> str:
        return self.type(x).dtype if is_tensor(x) else scalars.dtype_of(x)

    def rank(self, x: Atom) -> int:
        rank = self.type(x).rank
        require(rank is not None, "the rank of an operand is unknown")
        return rank or 0

    def axis(self, x: Atom, dim: int) -> int:
        return dim % max(self.rank(x), 1)

    def size(self, x: Atom, dim: int) -> Size:
        known = (self.type(x).shape or (1,))[self.axis(x, dim)]
        if known is None:
            return Symbolic(self.b, self.op.gather(self.op.shape_of(x), dim))
        return scalars.from_dim(self.b, known)

    def shape(self, x: Atom, start: int = 0, stop: int | None = None) -> list[Size]:
        return [self.size(x, axis) for axis in range(self.rank(x))[start:stop]]

    def count(self, x: Atom) -> Size:
        return math.prod(self.shape(x))

    def vector(self, sizes: Sequence[Size]) -> Atom:
        return scalars.vector(self.b, sizes)

    def least(self, first: Size, second: Size) -> Size:
        return scalars.apply(self.b, "minimum", first, second)

    def most(self, first: Size, second: Size) -> Size:
        return scalars.apply(self.b, "maximum", first, second)

    def cast(self, value: Any, dtype: str = "") -> Atom:
        """A tensor or a number as a tensor of `dtype`, by default that of the result."""
        dtype = dtype or self.dtype
        if is_tensor(value):
            return value if self.dtype_of(value) == dtype else self.op.cast(value, dtype=dtype)
        if isinstance(value, Symbolic):
            return scalars.to_atom(self.b, value, dtype)
        require(isinstance(value, int | float), f"it takes a {type(value).__name__}")
        with np.errstate(all="ignore"):
            return Constant(np.array(value).astype(to_numpy(dtype)))

    def promoted(self, *values: Any) -> list[Atom]:
        """Two tensors or numbers in the dtype that PyTorch promotes them to."""
        stand_ins: list[Any] = [
            torch.empty((1,)[: self.rank(x)], dtype=torch_dtype(self.dtype_of(x)), device="meta")
            if is_tensor(x)
            else {"bool": True, "int64": 1, "float64": 1.0}[self.dtype_of(x)]
            for x in values
        ]
        dtype = dtype_name(torch.result_type(*stand_ins))
        return [self.cast(value, dtype) for value in values]

    def scaled(self, x: Atom, factor: Any) -> Atom:
        return x if factor == 1 else self.op.multiply(x, self.cast(factor, self.dtype_of(x)))

    def plus(self, x: Atom, addend: Atom | None) -> Atom:
        return x if addend is None else self.op.add(x, self.cast(addend, self.dtype_of(x)))

    def reshape(self, x: Atom, sizes: Sequence[Size]) -> Atom:
        return self.op.reshape(x, self.vector(sizes))

    def scalar(self, x: Atom) -> Atom:
        """A tensor of one element, at rank 0."""
        return self.reshape(x, []) if self.rank(x) else x

    def expand(self, x: Atom, sizes: Sequence[Size]) -> Atom:
        return x if self.shape(x) == list(sizes) else self.op.expand(x, self.vector(sizes))

    def full(self, sizes: Sequence[Size], value: Any, dtype: str = "") -> Atom:
        return self.expand(self.cast(value, dtype), sizes)

    def arange(self, stop: Size) -> Atom:
        return self.op.arange(0, self.cast(stop, "int64"), 1)

    def along(self, x: Atom, axis: int, rank: int) -> Atom:
        """A vector shaped to broadcast along one axis of a tensor of this rank."""
        ones = [1] * (rank - axis - 1)
        return self.reshape(x, [self.count(x), *ones]) if ones else x

    def cut(self, x: Atom, axis: int, start: Size, stop: Size, step: Size = 1) -> Atom:
        return self.op.slice(x, *(self.vector([item]) for item in (start, stop, axis, step)))

    def moved(self, x: Atom, sources: Sequence[int], target: int) -> Atom:
        """x with the axes `sources` side by side, the first of them at `target`."""
        others = [axis for axis in range(self.rank(x)) if axis not in sources]
        perm = (*others[:target], *sources, *others[target:])
        return x if list(perm) == sorted(perm) else self.op.transpose(x, perm=perm)

    def refusing(self, fails: Atom, message: str) -> Atom:
        """A value that fails to compute where any element of `fails` holds."""
        return self.op.require(self.cast(fails, "int64"), 0, message=message)

    def unless(self, fails: Atom, x: Atom, message: str) -> Atom:
        """x, but the graph refuses its inputs where any element of `fails` holds.

        The check is tied to x by a tuple: it is not dead code, yet proofs still see x.
        """
        return self.b.item(TupleExpr((x, self.refusing(fails, message))), 0)

    def rounded(self, number: float) -> float:
        """A float attribute as PyTorch's kernel sees it."""
        narrow = is_float(self.dtype) and self.dtype != "float64"
        return float(np.float32(float(number))) if narrow else float(number)


def is_tensor(value: Any) -> bool:
    return isinstance(value, Var | Constant | ShapeExpr)
