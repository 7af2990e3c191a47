"""What steps draw: operands, axes, and the constants that tempt a rewrite."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from irtest.fuzz.generator.builder import GraphBuilder
from irtest.ir import Atom, Constant, Dim, symbol
from irtest.ir.dtypes import is_float, is_integer, to_numpy

ALL = (0, 1, 2, 3, 4, 5)
"""As `fixed`: no axis has a symbolic size."""

DTYPES = {
    "f": ("float32",) * 10 + ("float16", "float64"),
    "i": ("int64",) * 4 + ("int32",) * 3 + ("uint8", "int8"),
    "b": ("bool",),
}
_KIND_WEIGHTS = {"f": 12, "i": 2, "b": 1}
_SIZES = (1, 2, 2, 3, 3, 4, 4, 5, 6)

FLOATS = (0.0, -0.0, 1.0, 1.0, -1.0, 2.0, 0.5, -0.5, 3.0, 0.1, -2.0, 1.25, 6.0, 0.3, 1e-9, 1e-3)
INTEGERS = (0, 1, 1, -1, 2, 2, 3, 4, -3, 7, 8)
FACTORS = (2.0, 0.5, -1.0, -2.0, 3.0, 0.1, 1.25, 0.125, -0.5, 0.70710678, 1 / 3)
EPSILONS = (1e-5, 1e-5, 1e-3, 1e-3, 1e-6, 1e-12, 1e-2, 0.25)


def dtype_of(x: Atom) -> str:
    type_: Any = x.type
    return type_.dtype


def shape_of(x: Atom) -> list[Any]:
    type_: Any = x.type
    return list(type_.shape)


def rank_of(x: Atom) -> int:
    return len(shape_of(x))


def kind_of(dtype: str) -> str:
    return "f" if is_float(dtype) else "i" if is_integer(dtype) else "b"


def some_dtype(g: GraphBuilder, kinds: str) -> str:
    (kind,) = g.rng.choices(kinds, [_KIND_WEIGHTS[kind] for kind in kinds])
    return g.one(*DTYPES[kind])


def some_shape(g: GraphBuilder, rank: int, fixed: Sequence[int] = (), least: int = 1) -> list[Dim]:
    """Often all sizes are equal, which lets a wrong axis pass every shape check."""
    sizes = [g.one(2, 3)] * rank if g.chance(0.3) else g.rng.choices(_SIZES[: 11 - rank], k=rank)
    shape: list[Dim] = list(sizes)
    for axis, size in enumerate(sizes):
        if axis in fixed or axis - rank in fixed:
            shape[axis] = size if size >= least else least + size - 1
        elif g.chance(0.1 if axis else 0.3):
            shape[axis] = symbol(g.one("m", "m", "n") if axis else "n")
    return shape


def operand(
    g: GraphBuilder,
    kinds: str = "f",
    ranks: Sequence[int] = (1, 2, 2, 3, 3, 4),
    fixed: Sequence[int] = (),
    least: int = 1,
) -> Atom:
    """A value of the graph, the latest for choice, or else a new input.

    The axes in `fixed` have a size that is a number, and at least `least`.
    """

    def suits(value: Atom) -> bool:
        shape = shape_of(value)
        sizes = (size for at, size in enumerate(shape) if at in fixed or at - len(shape) in fixed)
        is_sized = all(isinstance(size, int) and size >= least for size in sizes)
        return len(shape) in ranks and kind_of(dtype_of(value)) in kinds and is_sized

    if g.chance(0.7) and (found := list(filter(suits, g.pool))):
        return found[-1] if g.chance(0.7) else g.one(*found)
    return g.input(some_dtype(g, kinds), some_shape(g, g.one(*ranks), fixed, least))


def sibling(g: GraphBuilder, x: Atom, shape: Sequence[Dim] | None = None) -> Atom:
    """Another value of the type of `x`, or of its dtype and this shape."""
    dtype, sizes = dtype_of(x), shape_of(x) if shape is None else list(shape)
    found = [v for v in g.pool if v is not x and dtype_of(v) == dtype and shape_of(v) == sizes]
    return g.one(*found) if found and g.chance(0.6) else g.input(dtype, sizes)


def constant(x: Atom | str, numbers: Any, shape: Sequence[int] | None = None) -> Constant:
    """A constant of a dtype, or of that of a value. Integers wrap and floats round."""
    data = np.asarray(numbers) if shape is None else np.full(shape, numbers)
    return Constant(data.astype(to_numpy(x if isinstance(x, str) else dtype_of(x))))


def weights(g: GraphBuilder, x: Atom, shape: Sequence[int], positive: bool = False) -> Constant:
    """Numbers like those of a trained model, in the dtype of `x`."""
    if kind_of(dtype_of(x)) != "f":
        return constant(x, g.numbers.integers(1 if positive else -3, 5, shape))
    if len(shape) == 1 and g.chance(0.06):
        # A bias or a scale as it was initialised.
        return constant(x, 1 if positive else g.one(0, 0, 1), shape)
    numbers = g.numbers.uniform(0.25 if positive else -2, 2, shape)
    return constant(x, numbers.round(2))


def parameter(g: GraphBuilder, x: Atom, shape: Sequence[Dim]) -> Atom:
    """Weights that are now and then an input, which no pass may fold."""
    sizes = [size for size in shape if isinstance(size, int)]
    is_fed = len(sizes) < len(shape) or g.chance(0.1)
    return sibling(g, x, shape) if is_fed else weights(g, x, sizes)


def narrower_shape(g: GraphBuilder, x: Atom) -> list[int]:
    """A fixed shape that broadcasts to that of `x`."""
    full = [size if isinstance(size, int) else 1 for size in shape_of(x)]
    some = [g.one(size, 1) for size in full][g.rng.randint(0, len(full)) :]
    return g.one([], [], [], [], [], [1][: len(full)], full[-1:], full, some)


def tempting(
    g: GraphBuilder, x: Atom, numbers: Sequence[float] = (), shape: Sequence[int] | None = None
) -> Constant:
    """A constant to combine with `x`. If it is no scalar, not all elements need be the same."""
    numbers = numbers or {"f": FLOATS, "i": INTEGERS, "b": (0, 1)}[kind_of(dtype_of(x))]
    data = np.full(narrower_shape(g, x) if shape is None else shape, g.one(*numbers), np.float64)
    if data.size > 1 and g.chance(0.5):
        others = g.one(1, data.size - 1)
        data.flat[-others:] = g.rng.choices(numbers, k=others)
    return constant(x, data if is_float(dtype_of(x)) else data.astype(np.int64))


def partner(g: GraphBuilder, x: Atom) -> Atom:
    """A constant or a value that broadcasts against `x`."""
    if g.chance(0.5):
        return tempting(g, x) if g.chance(0.7) else weights(g, x, narrower_shape(g, x))
    shape = shape_of(x)
    return sibling(g, x, g.one(shape, shape, shape, shape[1:], [g.one(1, size) for size in shape]))


def commuted(g: GraphBuilder, op: str, x: Any, y: Any, swapped: float = 0.3) -> Atom:
    return g.call(op, y, x) if g.chance(swapped) else g.call(op, x, y)


def written(g: GraphBuilder, axes: Iterable[int], rank: int) -> list[int]:
    """The axes, some of them counted from the end."""
    return [axis - rank if g.chance(0.3) else axis for axis in axes]


def some_axis(g: GraphBuilder, x: Atom, fixed: bool = False) -> int:
    shape = shape_of(x)
    axes = [at for at, size in enumerate(shape) if not fixed or isinstance(size, int)]
    g.require(axes)
    return written(g, [g.one(*axes)], len(shape))[0]


def usually_last(g: GraphBuilder, x: Atom) -> int:
    return g.one(-1, -1, rank_of(x) - 1) if g.chance(0.6) else some_axis(g, x)


def some_axes(g: GraphBuilder, x: Atom) -> list[int]:
    rank = rank_of(x)
    g.require(rank)
    return written(g, sorted(g.rng.sample(range(rank), min(rank, g.one(1, 1, 1, 2, 4)))), rank)


def permutation(g: GraphBuilder, rank: int) -> tuple[int, ...]:
    return tuple(g.rng.sample(range(rank), rank))


def activation(g: GraphBuilder, x: Atom) -> Atom:
    """One of the ops that follow a layer."""
    if kind_of(dtype_of(x)) != "f":
        return g.call("logical_not" if dtype_of(x) == "bool" else g.one("absolute", "negative"), x)
    name = g.one("relu", "relu", "relu", "clip", "leaky_relu", "sigmoid", "tanh", "negative")
    if name == "clip":
        return g.op.clip(x, *g.one((0, 6), (-1, 1), (-0.5, 6), (0.5, 2)))
    if name == "leaky_relu":
        return g.op.leaky_relu(x, alpha=g.one(0.125, 0.25, 1.5))
    return g.call(name, x)
