"""Integer arithmetic and logic, ending in gathers, scatters and counts."""

import numpy as np
from onnx import TensorProto

from benchmarks.mutation.families import layers
from benchmarks.mutation.graph import Graph

COMPARISONS = ("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal")


def indexing(g: Graph) -> None:
    shape, dtype = [layers.batch_dim(g), g.between(3, 8)], g.pick((np.int64, np.int64, np.int32))
    values = [g.input(name, shape, dtype) for name in ("i", "j")]
    last = g.op(g.pick(("Add", "Sub", "Max")), *values)
    for _ in range(g.between(2, 8)):
        values.append(last)
        last = _step(g, last, g.pick(values[:-1]))
    if g.chance():
        g.output(last)
    g.output(_lookup(g, last))


def _step(g: Graph, x: str, other: str) -> str:
    small = g.like(x, g.between(2, 9))
    match g.pick(("affine", "binary", "binary", "divide", "clip", "unary", "select", "cumsum")):
        case "affine":
            shifted = g.op("Add", x, g.like(x, g.rng.integers(-5, 6, g.size(x))))
            return g.op("Mul", shifted, small)
        case "binary":
            return g.op(g.pick(("Add", "Add", "Sub", "Min", "Max")), x, other)
        case "divide":
            return g.op("Div", x, small) if g.chance() else g.op("Mod", x, small)
        case "clip":
            return g.op("Clip", x, g.like(x, -g.between(0, 40)), g.like(x, g.between(10, 200)))
        case "unary":
            return g.op(g.pick(("Abs", "Neg")), x)
        case "select":
            return g.op("Where", _condition(g, x, other), x, other)
        case _:
            return g.op("CumSum", x, np.int64(1), reverse=g.between(0, 1))


def _condition(g: Graph, x: str, other: str) -> str:
    condition = g.op(g.pick(COMPARISONS), x, g.like(x, g.between(-3, 20)))
    if g.chance():
        return g.op(g.pick(("And", "Or")), condition, g.op(g.pick(COMPARISONS), x, other))
    return g.op("Not", condition) if g.chance(0.3) else condition


def _lookup(g: Graph, x: str) -> str:
    slots = g.between(4, 12)
    index = g.op("Mod", x, g.like(x, slots))
    match g.pick(("rows", "elements", "scatter", "count")):
        case "rows":
            rows = g.op("Gather", g.weights(slots, g.between(3, 6)), index)
            return g.op("ReduceSum", layers.linear(g, rows, 4), [1], keepdims=0)
        case "elements":
            data = g.input("data", [g.shape(x)[0], slots])
            return g.op("GatherElements", data, index, axis=1)
        case "scatter":
            data, updates = g.input("data", [g.shape(x)[0], slots]), g.input("updates", g.shape(x))
            return g.op("ScatterElements", data, index, updates, axis=1, reduction="add")
        case _:
            hits = g.op("Equal", g.op("Unsqueeze", index, [-1]), g.like(x, np.arange(slots)))
            counts = g.op("ReduceSum", g.op("Cast", hits, to=TensorProto.INT32), [1], keepdims=0)
            return g.op("ArgMax", counts, axis=1, keepdims=0)
