"""A Hypothesis strategy for random graphs that are full of things an optimiser is tempted by.

A graph is grown from a recipe with one seed for each step, so it shrinks by losing steps. Its twin
is grown from the same recipe, with one attribute or constant of one step chosen differently.
"""

from contextlib import nullcontext
from random import Random

import numpy as np
from attrs import evolve, frozen
from hypothesis import strategies as st

from irtest.ir import Builder, TypeMismatch, dims, symbol, tensor
from irtest.ir.dtypes import is_float, is_integer, to_numpy

DTYPES = ["float32"] * 4 + ["float16", "float64", "int32", "int64", "uint8", "bool"]
SIZES = [1, 2, 2, 3, 4, symbol("n"), symbol("n"), symbol("m")]
TEMPTING_FLOATS = [0.0, -0.0, 1.0, 1.0, -1.0, 2.0, 0.5, 0.1, 3.0, np.inf]
TEMPTING_INTEGERS = [0, 1, 1, 2, 3]
NAMES = ["", "", "", "y", "np", "lambda", "a/b:0", 'quo"te', "new\nline", "naïve", "add", "f32"]
FAR = 2**62


@frozen(repr=False)
class Recipe:
    inputs: int
    steps: tuple[int, ...]
    twist: int | None = None
    """A seed for which choice is made differently, and how."""

    def build(self):
        plain = _Grower(self, None)
        module = plain.module()
        if self.twist is None or not plain.choices:
            return module
        return _Grower(self, Random(self.twist).randrange(plain.choices)).module()

    def __repr__(self):
        return f"Recipe({self.inputs}, {self.steps}, {self.twist})\n{self.build()}"


seeds = st.integers(0, 2**32)
recipes = st.builds(Recipe, seeds, st.lists(seeds, min_size=2, max_size=12).map(tuple))


@st.composite
def twins(draw):
    recipe = draw(recipes)
    return recipe, evolve(recipe, twist=draw(seeds))


class _Grower:
    def __init__(self, recipe, twisted):
        self.choices, self.twisted = 0, twisted
        self.recipe, self.b, self.rng = recipe, Builder(), Random(recipe.inputs)
        dtype, shape = self.rng.choice(DTYPES), self.rng.choices(SIZES, k=self.rng.randint(1, 3))
        self.values = [self.b.param("x", tensor(dtype, shape))]
        for name in ["input:1", "z"][: self.rng.randint(0, 2)]:
            other = self.rng.choice([dtype, dtype, self.rng.choice(DTYPES)])
            self.values.append(self.b.param(name, tensor(other, shape[self.rng.randint(0, 1) :])))
        self.unread = []

    def module(self):
        for seed in self.recipe.steps:
            operands = list(self.values)
            self.grow(operands, seed, None)
            if seed % 5 == 0:
                # A twin within the graph, which sharing must tell from its sibling.
                self.grow(operands, seed, Random(seed))
        # Most values count, and now and then one is left dead.
        results = self.unread[-4:] or self.values[-1:]
        self.b.function(results[0] if len(results) == 1 else tuple(results))
        return self.b.module()

    def grow(self, operands, seed, whim):
        self.rng, self.operands, self.whim = Random(seed), operands, whim
        step = self.rng.choice(STEPS)
        x = operands[-1] if self.rng.random() < 0.6 else self.rng.choice(operands)
        in_block = step not in (branch, loop) and self.rng.random() < 0.2
        name = self.rng.choice(NAMES)
        try:
            with (
                self.b.dataflow() if in_block else nullcontext(),
                self.b.source(*filter(None, [name])),
            ):
                value = step(self, x)
        except TypeMismatch:
            return
        if value is not None and value.type.shape is not None and value.type.rank <= 4:
            self.values.append(value)
            self.unread = [*(item for item in self.unread if item is not x), value]

    def vary(self, *options):
        """A choice that a twin may make differently."""
        at = self.rng.randrange(len(options))
        if self.whim and self.whim.random() < 0.6:
            at, self.whim = at + 1, None
        if self.choices == self.twisted:
            at += 1 + self.recipe.twist % max(len(options) - 1, 1)
        self.choices += 1
        return options[at % len(options)]

    def axis(self, x, extra=0):
        rank = x.type.rank + extra
        return self.vary(*range(-rank, rank)) if rank else 0

    def constant(self, dtype, shape=()):
        numbers = TEMPTING_FLOATS if is_float(dtype) else TEMPTING_INTEGERS
        data = np.full(shape, self.vary(*numbers))
        if data.size > 1 and self.rng.random() < 0.4:
            data = np.reshape(self.rng.choices(numbers, k=data.size), shape)
        data = data.astype(to_numpy(dtype))
        return self.b.bind(data) if self.rng.random() < 0.25 else data

    def partner(self, x):
        """Something that broadcasts against `x`."""
        if self.rng.random() < 0.5:
            return self.rng.choice([v for v in self.operands if v.type.dtype == x.type.dtype])
        full = [size if isinstance(size, int) else 1 for size in x.type.shape]
        return self.constant(x.type.dtype, self.rng.choice([[], [], [1], full[-1:], [1, *full]]))

    def either_order(self, op, x, y):
        return self.b.call(op, *self.vary((x, y), (y, x)))


def unary(g, x):
    ops = ["negative", "negative", "absolute", "relu", "sign"]
    if is_float(x.type.dtype):
        ops += ["floor", "rint", "exp", "tanh", "sqrt", "sigmoid", "reciprocal", "erf"]
    op = "logical_not" if x.type.dtype == "bool" else g.rng.choice(ops)
    y = g.b.call(op, x)
    return g.b.call(g.vary(op, "negative"), y) if g.rng.random() < 0.4 else y


def binary(g, x):
    ops = ["add", "add", "subtract", "multiply", "multiply", "maximum", "minimum"]
    ops += ["divide", "power"] if is_float(x.type.dtype) else ["floor_divide", "mod"]
    if x.type.dtype == "bool":
        ops = ["logical_and", "logical_or", "logical_xor"]
    return g.either_order(g.rng.choice(ops), x, g.partner(x))


def activation(g, x):
    op, attrs = g.rng.choice(
        [
            ("leaky_relu", lambda: {"alpha": g.vary(0.0, -0.0, 0.1, 1.0, 2.0)}),
            ("gelu", lambda: {"tanh": g.vary(False, True)}),
            ("softmax", lambda: {"axis": g.axis(x)}),
            ("layer_norm", lambda: {"axis": g.axis(x), "epsilon": g.vary(1e-5, 1e-12)}),
        ]
    )
    return g.b.call(op, x, **attrs())


def clip(g, x):
    return g.b.op.clip(x, g.constant(x.type.dtype), g.constant(x.type.dtype))


def select(g, x):
    y = g.partner(x)
    mask = g.either_order(g.vary("less", "less_equal", "greater", "greater_equal", "equal"), x, y)
    mask = g.b.op.logical_not(mask) if g.vary(False, False, True) else mask
    return g.b.op.where(mask, *g.vary((x, y), (y, x), (x, x))) if g.rng.random() < 0.7 else mask


def cast(g, x):
    y = g.b.op.cast(x, dtype=g.vary(x.type.dtype, *DTYPES[3:]))
    return g.b.op.cast(y, dtype=x.type.dtype) if g.rng.random() < 0.5 else y


def transpose(g, x):
    perms = [g.rng.sample(range(x.type.rank), x.type.rank) for _ in range(3)]
    return g.b.op.transpose(x, perm=g.vary(*perms))


def reshape(g, x):
    shape = list(x.type.shape)
    if None in shape or g.rng.random() < 0.2:
        return g.b.op.reshape(g.b.op.reshape(x, [-1]), g.b.op.shape_of(x))
    merged = [dims.product(shape[:2]), *shape[2:]]
    return g.b.op.reshape(x, g.vary([-1], [1, -1], merged, [*shape[::-1], 1], [1, *shape]))


def add_axis(g, x):
    y = g.b.op.unsqueeze(x, [axis := g.axis(x, extra=1)])
    repeats = [g.vary(1, 2) for _ in range(y.type.rank)]
    return g.rng.choice(
        [
            lambda: y,
            lambda: g.b.op.squeeze(y, [axis]),
            lambda: g.b.op.tile(y, repeats),
            lambda: g.b.op.expand(y, [*repeats[:1], *[1] * x.type.rank]),
        ]
    )()


def take(g, x):
    if g.rng.random() < 0.4:
        return g.b.op.gather(x, g.vary(0, -1, [0], [0, 0], [0, 1], [-1, 0]), axis=g.axis(x))
    step = g.vary(1, 1, 2, -1)
    start, stop = (g.vary(0, 0, 1, -1), g.vary(FAR, 2, -1)) if step > 0 else (-1, g.vary(-FAR, 0))
    return g.b.op.slice(x, [start], [stop], [g.axis(x)], [step])


def pad(g, x):
    before, after = ([g.vary(0, 0, 1) for _ in x.type.shape] for _ in range(2))
    widths = np.array(before, np.int64), np.array(after, np.int64)
    return g.b.op.pad(x, *widths, g.constant(x.type.dtype), mode=g.vary("constant", "edge"))


def join(g, x):
    other = g.rng.choice([v for v in g.operands if v.type == x.type])
    return g.b.op.concat(*g.vary((x,), (x, other), (other, x), (x, x, other)), axis=g.axis(x))


def split(g, x):
    axis = g.axis(x)
    if not x.type.shape or not isinstance(size := x.type.shape[axis], int) or size < 2:
        return None
    p, q = g.b.items(g.b.op.split(x, [1, size - 1], axis=axis))
    return g.b.op.concat(*g.vary((p, q), (q, p), (q,)), axis=axis)


def reduce(g, x):
    op = g.rng.choice(["reduce_sum", "reduce_mean", "reduce_max", "reduce_min", "argmax", "cumsum"])
    if op == "argmax":
        return g.b.op.argmax(x, axis=g.axis(x), last=g.vary(False, True))
    if op == "cumsum":
        return g.b.op.cumsum(x, g.axis(x), reverse=g.vary(False, True))
    axes = np.array(g.vary([g.axis(x)], [], range(x.type.rank)), np.int64)
    return g.b.call(op, x, axes, keepdims=g.vary(False, True))


def project(g, x):
    if not x.type.shape or not isinstance(size := x.type.shape[-1], int):
        return None
    dense = np.random.default_rng(g.rng.getrandbits(8)).normal(size=(size, size))
    weight = g.vary(np.abs(dense * 3), np.abs(dense * 3).T, np.eye(size))
    return g.b.op.matmul(x, weight.astype(to_numpy(x.type.dtype)))


def alias(g, x):
    return g.b.item(g.b.bind((x, x)), 1) if g.rng.random() < 0.3 else g.b.bind(x)


def branch(g, x):
    if not is_float(x.type.dtype) and not is_integer(x.type.dtype):
        return None
    total = g.b.op.reduce_sum(x, np.arange(x.type.rank))
    condition = g.vary(g.b.op.less(total, 1), g.b.op.greater(total, 1), True, False)
    return g.b.if_(condition, lambda: g.b.op.add(x, g.constant(x.type.dtype)), lambda: x)


def loop(g, x):
    factor, trips = g.constant(x.type.dtype), g.vary(0, 1, 2)
    state = g.b.loop(trips, True, [x], lambda trip, y: (True, g.b.op.multiply(y, factor)))
    return g.b.item(state, 0)


STEPS = [
    *[unary, binary, binary, transpose, reshape, take] * 2,
    *(activation, clip, select, cast, add_axis, pad, join, split, reduce, reduce, project),
    *(alias, branch, loop),
]
