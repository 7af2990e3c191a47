"""What gradient rules are written in: values whose operators emit IR, and shared steps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from irtest.ir import Atom, Builder, Error, TensorType, TupleType, dims
from irtest.ir.dtypes import array_of


class UnknownRank(Error):
    """A rule needs the rank of a value whose type does not give one."""


def _operator(name: str, mirrored: bool = False) -> Callable[[Term, Any], Term]:
    def apply(self: Term, other: Any) -> Term:
        return getattr(ir, name)(*((other, self) if mirrored else (self, other)))

    return apply


class Term:
    """A tensor in a function under construction. Python numbers beside it take its dtype."""

    __slots__ = ("atom", "builder")

    def __init__(self, builder: Builder, atom: Atom) -> None:
        self.builder, self.atom = builder, atom

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __pow__, __matmul__ = _operator("power"), _operator("matmul")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __and__, __or__ = _operator("logical_and"), _operator("logical_or")

    def __neg__(self) -> Term:
        return ir.negative(self)

    def __bool__(self) -> bool:
        raise Error("a gradient rule cannot branch on a value; select with ir.where")

    @property
    def type(self) -> TensorType:
        assert isinstance(self.atom.type, TensorType)
        return self.atom.type

    @property
    def dtype(self) -> str:
        return self.type.dtype

    @property
    def rank(self) -> int:
        if self.type.rank is None:
            raise UnknownRank("the rank of an operand is unknown")
        return self.type.rank

    def size(self, axis: int) -> Size:
        dim = None if self.type.shape is None else self.type.shape[axis]
        if dim is None:
            return ir.gather(ir.shape_of(self), [axis])
        return dim if isinstance(dim, int) else self.lift([dim])

    @property
    def sizes(self) -> list[Size]:
        return [self.size(axis) for axis in range(self.rank)]

    @property
    def shape(self) -> Term:
        """The shape as a vector; a literal where it can be, which lets the tensor be freed."""
        known = self.type.shape
        return ir.shape_of(self) if known is None or None in known else self.lift(list(known))

    def lift(self, value: Any) -> Term:
        """A literal in the same function."""
        return Term(self.builder, self.builder.atom(value))

    def vector(self, sizes: Sequence[Size]) -> Term:
        if not any(isinstance(size, Term) for size in sizes):
            return self.lift(list(sizes))
        return ir.concat(*(size if isinstance(size, Term) else [size] for size in sizes))

    def reshape(self, sizes: Sequence[Size] | Term) -> Term:
        return ir.reshape(self, sizes if isinstance(sizes, Term) else self.vector(sizes))

    def swap(self, p: int, q: int) -> Term:
        """With two axes exchanged."""
        perm = list(range(self.rank))
        perm[p], perm[q] = perm[q], perm[p]
        return self if perm == sorted(perm) else ir.transpose(self, perm=perm)

    def cast(self, dtype: str) -> Term:
        return self if dtype == self.dtype else ir.cast(self, dtype=dtype)

    def full(self, value: float, sizes: Sequence[Size] | None = None) -> Term:
        """One number in this dtype, and in this shape unless `sizes` gives another."""
        shape = self.shape if sizes is None else self.vector(sizes)
        return ir.expand(array_of(value, self.dtype), shape)


Size: TypeAlias = int | Term
"""A number, or an int64 vector that holds one. Arithmetic works on both."""


class _Emitter:
    """`ir.exp(x)` emits a call into the function that its operands belong to."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)

        def emit(*operands: Any, **attrs: Any) -> Any:
            builder = next(item.builder for item in operands if isinstance(item, Term))
            atoms = (item.atom if isinstance(item, Term) else item for item in operands)
            return terms_of(builder, builder.call(name, *atoms, **attrs))

        return emit


ir = _Emitter()


def terms_of(builder: Builder, atom: Atom) -> Any:
    """A term, or for a tuple a Python tuple of them."""
    if isinstance(atom.type, TupleType):
        return tuple(terms_of(builder, item) for item in builder.items(atom))
    return Term(builder, atom)


def flat(g: Term, *values: Term) -> None:
    """The rule of a step function, whose gradient is zero wherever it has one."""


class Unguarded:
    """Marks a builder whose gradients let zero times infinity be NaN, as the frameworks do."""


def unless_unused(gradient: Term, g: Term, axes: Sequence[int] = ()) -> Term:
    """The gradient, with 0 for NaN where g is 0 all along the axes.

    The side that a `where` did not take may hold NaN, as a wholly masked row does, and that NaN
    must not reach the gradient.
    """
    if isinstance(gradient.builder, Unguarded):
        return gradient
    size = ir.reduce_max(ir.absolute(g), list(axes), keepdims=True) if axes else g
    return ir.where(ir.equal(size, 0) & ir.isnan(gradient), 0, gradient)


def at_least(size: Size, least: int) -> Size:
    return max(size, least) if isinstance(size, int) else ir.maximum(size, least)


def positions(length: Term) -> Term:
    """0, 1 and so on, as many as the elements of `length` multiply to."""
    return ir.arange(0, ir.reduce_prod(length, [0]), 1)


def numbered(x: Term) -> Term:
    """Where each element of x is in the flattened x."""
    return positions(x.shape).reshape(x.shape)


def sent_back(g: Term, x: Term, places: Term) -> Term:
    """The sum, for each element of x, of the elements of g whose `places` hold its number."""
    zeros = x.full(0).reshape([-1])
    totals = ir.scatter_elements(zeros, places.reshape([-1]), g.reshape([-1]), reduction="add")
    return totals.reshape(x.shape)


def retracing(name: str) -> Callable[..., Term]:
    """The rule of an op that copies from its first operand: it is run on the elements' numbers."""

    def rule(g: Term, x: Term, *others: Term, **attrs: Any) -> Term:
        return sent_back(g, x, getattr(ir, name)(numbered(x), *others[:-1], **attrs))

    return rule


def summed_to(g: Term, x: Term) -> Term:
    """g summed over the axes along which x was broadcast to it."""
    wide, narrow = g.type.shape, x.type.shape
    if narrow == () and wide is None:
        return ir.reduce_sum(g.reshape([-1]), [0])
    if wide is None or narrow is None:
        added = ir.shape_of(g.shape) - ir.shape_of(x.shape)
        ones = ir.equal(ir.concat(ir.expand([1], added), x.shape), 1)
        return ir.reduce_sum(g, ir.nonzero(ones).reshape([-1]), keepdims=True).reshape(x.shape)
    extra = len(wide) - len(narrow)
    sizes: list[Size] = []
    axes: list[int] = []
    for axis, size in enumerate(wide):
        own = 1 if axis < extra else narrow[axis - extra]
        if own == 1 and (size != 1 or axis < extra):
            axes.append(len(sizes))
            sizes.append(g.size(axis))
        elif size == 1 or (own is not None and (own == size or dims.differ(own, 1))):
            sizes.append(g.size(axis))
        else:
            # Only a run tells whether this size is 1, so split the axis into copies and itself.
            held = x.size(axis - extra)
            axes.append(len(sizes))
            sizes += [g.size(axis) // at_least(held, 1), held]
    if not axes:
        return g
    total = ir.reduce_sum(g if len(sizes) == len(wide) else g.reshape(sizes), axes)
    return total if total.rank == len(narrow) else total.reshape(x.shape)
