"""Random chains of arithmetic, layout ops and reductions. Every step keeps the shape."""

import numpy as np

from benchmarks.mutation.families import layers
from benchmarks.mutation.graph import Graph


def soup(g: Graph) -> None:
    side = g.between(4, 6)
    shape = [layers.batch_dim(g), *g.pick(([side], [side, side], [3, side]))]
    values = [g.input(name, shape) for name in ("x", "y")]
    last = g.op(g.pick(("Add", "Sub", "Mul")), *values)
    for _ in range(g.between(3, 10)):
        values.append(last)
        last = g.pick(_STEPS)(g, last, g.pick(values[:-1]))
    g.output(last)
    if len(values) > 5 and g.chance(0.4):
        g.output(g.pick(values[3:]))


def _unary(g: Graph, x: str, other: str) -> str:
    if g.chance(0.4):
        return layers.activation(g, x)
    return g.op(g.pick(("Abs", "Neg", "Sin", "Cos", "Erf", "Atan")), x)


def _guarded(g: Graph, x: str, other: str) -> str:
    """An op with a limited domain, on an operand that stays inside it."""
    op_type = g.pick(("Sqrt", "Log", "Reciprocal", "Div", "Exp"))
    if op_type == "Exp":
        return g.op("Exp", g.op("Neg", g.op("Abs", x)))
    positive = g.op("Add", g.op("Abs", x), g.pick((1e-3, 0.5, 1.0)))
    return g.op("Div", other, positive) if op_type == "Div" else g.op(op_type, positive)


def _binary(g: Graph, x: str, other: str) -> str:
    return g.op(g.pick(("Add", "Add", "Sub", "Mul", "Max", "Min")), x, other)


def _affine(g: Graph, x: str, other: str) -> str:
    shifted = g.op("Add", x, g.weights(g.size(x))) if g.chance() else layers.rescaled(g, x)
    return layers.rescaled(g, shifted)


def _rounded(g: Graph, x: str, other: str) -> str:
    return g.op("Add", g.op(g.pick(("Round", "Round", "Floor", "Ceil")), x), other)


def _select(g: Graph, x: str, other: str) -> str:
    comparison = g.pick(("Less", "LessOrEqual", "Greater", "GreaterOrEqual"))
    return g.op("Where", g.op(comparison, other, g.pick((0.0, 0.5, -1.0, 2.0))), x, other)


def _along_axis(g: Graph, x: str, other: str) -> str:
    axis = g.between(0, g.rank(x) - 1)
    match g.pick(("reduce", "reduce", "softmax", "cumsum")):
        case "reduce":
            reduction = g.pick(("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"))
            return g.op(g.pick(("Add", "Sub")), other, g.op(reduction, x, [axis]))
        case "softmax":
            return g.op(g.pick(("Softmax", "LogSoftmax")), x, axis=axis or -1)
        case _:
            return g.op("CumSum", x, np.int64(axis))


def _transposed(g: Graph, x: str, other: str) -> str:
    perm = g.rng.permutation(g.rank(x)).tolist()
    moved = g.op("Transpose", x, perm=perm)
    if g.chance():
        moved = g.op("Softmax", moved, axis=-1) if g.chance() else g.op("Tanh", moved)
    return g.op("Transpose", moved, perm=np.argsort(perm).tolist())


def _shuffled(g: Graph, x: str, other: str) -> str:
    width = g.size(x)
    match g.pick(("split", "shift", "gather")):
        case "split":
            first, second, third = g.multi_op("Split", 3, x, [1, 2, width - 3], axis=-1)
            return g.op("Concat", third, g.op("Neg", first), second, axis=-1)
        case "shift":
            pads = [0] * (g.rank(x) - 1) + [1]
            padded = g.op("Pad", x, pads * 2, mode=g.pick(("constant", "edge", "reflect")))
            start = g.pick((0, 2))
            return g.op("Slice", padded, [start], [start + width], [-1])
        case _:
            return g.op("Gather", x, g.rng.permutation(width), axis=-1)


def _mixed(g: Graph, x: str, other: str) -> str:
    return layers.linear(g, x, g.size(x))


_STEPS = (
    *(_unary, _binary) * 2,
    _guarded,
    _affine,
    _rounded,
    _select,
    _along_axis,
    _transposed,
    _shuffled,
    _mixed,
)
