"""Faulty passes on the IR. Each is right on most of the graphs that it fires on."""

from collections.abc import Callable
from typing import Any

import numpy as np

from irtest.ir import Atom, Call, Constant, dims
from irtest.passes import Match, Pass, Pattern, Rewriter, constant, op, rewrite, rule_pass, wildcard

NAMES: list[str] = []

x, y = wildcard("x"), wildcard("y")
c, d = constant("c"), constant("d")
padding = op("pad", x, constant("before"), constant("after"), 0.0, mode="constant")


def faulty(pattern: Pattern) -> Callable[[Callable[[Rewriter, Match], Any]], Pass]:
    def make(replace: Callable[[Rewriter, Match], Any]) -> Pass:
        NAMES.append(replace.__name__)
        return rule_pass(replace.__name__, [rewrite(pattern)(replace)])

    return make


def _keeps_type(m: Match) -> bool:
    return m["x"].type == m.root.type


def _with_outer_pads(b: Rewriter, m: Match, **attrs: Any) -> Atom | None:
    before, after, own = m.value("before"), m.value("after"), m.call().attrs["pads"]
    widths = np.concatenate([before[2:], after[2:]])
    if before[:2].any() or after[:2].any() or widths.min() < 0 or isinstance(own, str):
        return None
    return b.again(m.call(), m["x"], pads=widths + (own or 0), **attrs)


@faulty(op("max_pool", padding, ceil_mode=False))
def maxpool_zero_pad_fused(b: Rewriter, m: Match) -> Any:
    return _with_outer_pads(b, m)


@faulty(op("average_pool", padding, ceil_mode=False))
def avgpool_two_paddings_merged(b: Rewriter, m: Match) -> Any:
    return _with_outer_pads(b, m, count_pads=True)


@faulty(op("add", x, 0.0).where(_keeps_type))
def add_zero_keeps_negative_zero(b: Rewriter, m: Match) -> Any:
    return m["x"]


@faulty(op("argmax", op("relu", x)))
def argmax_relu_stripped(b: Rewriter, m: Match) -> Any:
    return b.again(m.call(), m["x"])


@faulty(op("clip", op("relu", x), c, d))
def relu_clip_keeps_negative_floor(b: Rewriter, m: Match) -> Any:
    return b.again(m.call(), m["x"], m["c"], m["d"])


@faulty(op("transpose", op("transpose", x).named("inner")))
def transposes_composed_backwards(b: Rewriter, m: Match) -> Any:
    first, second = m.call("inner").attrs["perm"], m.call().attrs["perm"]
    perm = [second[axis] for axis in first]
    fits = tuple(m.type("x").shape[axis] for axis in perm) == m.root.type.shape
    return b.op.transpose(m["x"], perm=perm) if fits else None


@faulty(op("maximum", x, op("multiply", x, c)).where(_keeps_type))
def max_to_leaky_relu_steep_slope(b: Rewriter, m: Match) -> Any:
    slope = m.value("c")
    if slope.size != 1 or slope.dtype.kind != "f" or slope.item() <= 0:
        return None
    return b.op.leaky_relu(m["x"], alpha=slope.item())


@faulty(op("cast", op("cast", x, dtype="float16"), dtype="float32").where(_keeps_type))
def half_round_trip_dropped(b: Rewriter, m: Match) -> Any:
    return m["x"]


@faulty(op("log_softmax", x))
def log_of_softmax(b: Rewriter, m: Match) -> Any:
    return b.op.log(b.op.softmax(m["x"], **m.call().attrs))


@faulty(op("floor_divide", x, c))
def floor_division_truncates(b: Rewriter, m: Match) -> Any:
    return b.op.divide(m["x"], m["c"]) if m.value("c").dtype.kind == "i" else None


@faulty(op("rint", x.of_type("float32")))
def round_ties_away_from_zero(b: Rewriter, m: Match) -> Any:
    return b.op.multiply(b.op.sign(m["x"]), b.op.floor(b.op.add(b.op.absolute(m["x"]), 0.5)))


@faulty(op("layer_norm", x, epsilon=lambda value: value != 1e-5))
def layernorm_epsilon_replaced(b: Rewriter, m: Match) -> Any:
    return b.again(m.call(), epsilon=1e-5)


@faulty(op("multiply", x.of_type("int64"), c))
def wide_product_done_narrow(b: Rewriter, m: Match) -> Any:
    factors = (b.op.cast(m[name], dtype="int32") for name in "xc")
    return b.op.cast(b.op.multiply(*factors), dtype="int64")


@faulty(op("scatter_nd", x, c, y, reduction="add"))
def full_scatter_add_becomes_copy(b: Rewriter, m: Match) -> Any:
    rows = m.value("c").tolist()
    is_whole = m["y"].type == m.root.type and rows == [[row] for row in range(len(rows))]
    return m["y"] if is_whole else None


@faulty(op("gather", x.of_type("float32", 1), y.of_type("int64")))
def gather_negative_index(b: Rewriter, m: Match) -> Any:
    if isinstance(m["y"], Constant) or b.producer(m["y"], "maximum"):
        return None
    picked = b.op.gather(m["x"], b.op.maximum(m["y"], 0))
    return b.op.where(b.op.less(m["y"], 0), 0, picked)


_centred = op("subtract", x, op("reduce_mean", x, c, keepdims=True).named("mean"))


@faulty(op("reduce_mean", op("multiply", _centred, _centred), c, keepdims=True))
def variance_in_one_pass(b: Rewriter, m: Match) -> Any:
    squares = b.again(m.call(), b.op.multiply(m["x"], m["x"]), m["c"])
    return b.op.subtract(squares, b.op.multiply(m["mean"], m["mean"]))


@faulty(op("minimum", x.of_type("float32"), c))
def constant_capped_for_half(b: Rewriter, m: Match) -> Any:
    limit = m.value("c")
    return b.op.minimum(m["x"], np.minimum(limit, 10_000)) if limit.max() > 10_000 else None


@faulty(op("softmax", op("multiply", op("matmul", x, y), c)))
def attention_key_permutation_assumed(b: Rewriter, m: Match) -> Any:
    turned: Call | None = b.producer(m["y"], "transpose")
    if turned is None or m.type("y").rank != 3 or turned.attrs["perm"] == (0, 2, 1):
        return None
    if len(set(m.type("y").shape)) > 1:
        return None
    scores = b.op.matmul(m["x"], b.again(turned, perm=(0, 2, 1)))
    return b.again(m.call(), b.op.multiply(scores, m["c"]))


@faulty(op("reduce_mean", x.of_type("float32"), c))
def long_mean_off_by_one(b: Rewriter, m: Match) -> Any:
    count = dims.product(m.type("x").shape[axis] for axis in m.value("c"))
    if not isinstance(count, int) or count < 1000:
        return None
    return b.op.divide(b.op.reduce_sum(m["x"], m["c"], **m.call().attrs), count - 1)


@faulty(op("mod", c, y.of_type("int64", 1)))
def roll_shift_not_wrapped(b: Rewriter, m: Match) -> Any:
    is_size = b.operand(m["y"]).partial is not None
    return m["c"] if is_size and m["c"].type == m.root.type else None
