"""Hypothesis strategies for dims, constants and whole modules."""

import contextlib
import math
import operator

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from irtest.ir import Builder, Constant, Error, ShapeExpr, TupleExpr, dims, tensor
from irtest.ir.dtypes import ANY, SHORT_NAMES, to_numpy


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


class Undefined(Exception):
    """A division by zero, or sizes that do not broadcast."""


def _defined(function):
    def checked(p, q):
        if q == 0:
            raise Undefined
        return function(p, q)

    return checked


def _broadcast(p, q):
    if min(p, q) < 0 or (p != q and 1 not in (p, q)):
        raise Undefined
    return q if p == 1 else p


# Each operation on dims, with what it means on integers.
OPERATIONS = {
    dims.add: operator.add,
    dims.subtract: operator.sub,
    dims.multiply: operator.mul,
    dims.floordiv: _defined(operator.floordiv),
    dims.modulo: _defined(operator.mod),
    dims.minimum: min,
    dims.maximum: max,
    dims.broadcast: _broadcast,
}


def random_tree(rng, depth, names="nm"):
    """An expression as nested `(operation, left, right)`, over integers and symbols' names."""
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(names) if rng.random() < 0.6 else rng.randint(-3, 6)
    if rng.random() < 0.25:
        return dims.floordiv, random_tree(rng, depth - 1, names), rng.randint(2, 6)
    operands = (random_tree(rng, depth - 1, names) for _ in range(2))
    return rng.choice([dims.add, *OPERATIONS]), *operands


def trees(names="nm"):
    return st.builds(
        random_tree, st.randoms(use_true_random=True), st.integers(1, 4), st.just(names)
    )


def as_dim(tree, least=0):
    if isinstance(tree, tuple):
        return tree[0](as_dim(tree[1], least), as_dim(tree[2], least))
    return dims.symbol(tree, least) if isinstance(tree, str) else tree


def as_integer(tree, sizes):
    if isinstance(tree, tuple):
        return OPERATIONS[tree[0]](as_integer(tree[1], sizes), as_integer(tree[2], sizes))
    return sizes.get(tree, tree)


AWKWARD_NAMES = [
    *("x", "y", "x_1", "_", "_x", "_relu", "", " ", "0", "input:0", "input_0", "a/b", "a.b", "a_b"),
    *("if", "None", "__debug__", "nan", "inf", "relu", "relu_1", "f32", "loop", "shape", "block"),
    *("min", "body_1", "_constant", "__metadata__", "main", "np", "it's", 'say "x"', "'\"", "\\"),
    *("a\nb", "a\rb", "\0", "größe", "入力", "\ufb01", "fi", "\u2028", "\ud800", "#", "x" * 99),
]
names = st.sampled_from(AWKWARD_NAMES) | st.text(max_size=3)
DTYPES = [dtype for dtype in SHORT_NAMES if dtype not in (ANY, "string")]


@st.composite
def constants(draw, dtype=None, shape=None):
    """Any bits at all, so also NaNs with payloads."""
    dtype = dtype or draw(st.sampled_from([*DTYPES, "string"]))
    if shape is None:
        shape = draw(st.sampled_from([(), (0,), (1,), (3,), (2, 2), (0, 3), (2, 0), (3, 6)]))
    size = math.prod(shape)
    if dtype == "string":
        data = np.array(draw(st.lists(names | st.binary(), min_size=size, max_size=size)), object)
    else:
        count = size * to_numpy(dtype).itemsize
        data = np.frombuffer(draw(st.binary(min_size=count, max_size=count)), to_numpy(dtype))
    return Constant(data.reshape(shape), draw(st.just("") | names))


attribute_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | names | st.binary(),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=4,
)


class _Maker:
    def __init__(self, draw):
        self.draw = draw
        self.builder = Builder()
        self.symbols = []

    def pick(self, items):
        return self.draw(st.sampled_from(items))

    def function(self, name, public):
        b, draw = self.builder, self.draw
        self.symbols = [draw(names), draw(names)]
        values = [b.param(draw(names), tensor("float32", [self.symbols[0], 2]))]
        values.append(b.param(draw(names), tensor("float16", [self.symbols[1], None])))
        self.flag = b.param(draw(names), tensor("bool"), draw(st.none() | st.tuples(names, names)))
        extra = []
        for _ in range(draw(st.integers(0, 3))):
            dataflow = draw(st.booleans())
            with b.block(dataflow):
                self.fill(values, extra, depth=0 if dataflow else 2)
        result = (values[-1], *extra[-2:])
        attrs = draw(st.dictionaries(names, attribute_values, max_size=2))
        outputs = [draw(names)] if len(result) == 1 and draw(st.booleans()) else []
        b.function(result[0] if outputs else result, name, outputs, public, attrs)

    def fill(self, values, extra, depth):
        for _ in range(self.draw(st.integers(0, 3))):
            sources = self.draw(st.lists(names, max_size=2))
            with self.builder.source(*sources), contextlib.suppress(Error):
                self.step(values, extra, depth, self.draw(st.just("") | names))

    def step(self, values, extra, depth, name):
        b, draw, x = self.builder, self.draw, self.pick(values)

        def branch(*state):
            inner = [x, *state]
            self.fill(inner, [], depth - 1)
            return inner[-1]

        match draw(st.integers(0, 9 if depth else 7)):
            case 0:
                values.append(b.op.softmax(x, axis=self.pick([0, -1]), name=name))
            case 1:
                operands = draw(st.permutations([x, draw(constants(x.type.dtype, ()))]))
                values.append(b.op.add(*operands, name=name))
            case 2:
                values.append(b.bind(x, name))
            case 3:
                extra.append(b.bind(c, name) if (c := draw(constants())).name else c)
            case 4:
                sizes = [as_dim(draw(trees(self.symbols))) for _ in range(2)]
                extra.append(b.bind(ShapeExpr(tuple(size or 0 for size in sizes)), name))
            case 5:
                values.append(b.item(b.bind(TupleExpr((x, TupleExpr(())))), 0, name))
            case 6:
                dtype = self.pick(["float64", "int64", "bfloat16", "float32", "uint8"])
                pair = (draw(constants(dtype, ())) for _ in range(2))
                extra.append(b.op.where(self.flag, *pair, name=name))
            case 7 if b.functions:
                callee = self.pick(list(b.functions))
                extra.append(b.call_function(callee, *values[:2], self.flag, name=name))
            case 8:
                values.append(b.if_(self.flag, branch, branch, name))
            case 9:
                params = [draw(names), draw(names)]
                loop = b.loop(2, True, [x], lambda i, s: (True, branch(s), i), name, params)
                values.append(b.item(loop, 0))


@st.composite
def modules(draw):
    """Small modules with every kind of expression, under names that are hard to print."""
    maker = _Maker(draw)
    *helpers, last = draw(st.lists(names, min_size=1, max_size=3, unique=True))
    for name in helpers:
        maker.function(name, public=draw(st.booleans()))
    maker.function(last, public=True)
    return maker.builder.module(draw(st.lists(names, max_size=2)))
