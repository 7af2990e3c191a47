"""Rewrites that spell a window, a block or a position in another way."""

import math

import numpy as np
from onnx import NodeProto, TensorProto

from benchmarks.mutation.families.decoder import decoder
from benchmarks.mutation.graph import Graph
from benchmarks.mutation.rule import constant, producer, require, rule


@rule("Less", families=(decoder,))
def window_as_earliest_key(g: Graph, node: NodeProto) -> str:
    queries, keys = producer(g, node.input[0], "Sub").input
    earliest = g.op("Sub", queries, constant(g, node.input[1]) - 1)
    return g.op("GreaterOrEqual", keys, earliest)


@rule("And", families=(decoder,))
def window_as_band(g: Graph, node: NodeProto) -> str:
    causal, near = node.input
    window = constant(g, producer(g, near, "Less").input[1])
    return g.op("Trilu", causal, 1 - window, upper=1)


@rule("Where", families=(decoder,))
def masks_applied_in_turn(g: Graph, node: NodeProto) -> str:
    first, second = producer(g, node.input[0], "And").input
    require(constant(g, node.input[2]) == -math.inf)
    return g.op("Where", second, g.op("Where", first, *node.input[1:]), node.input[2])


@rule("Div", families=(decoder,))
def block_named_by_its_start(g: Graph, node: NodeProto) -> str:
    positions, block = node.input
    producer(g, positions, "Range")
    return g.op("Sub", positions, g.op("Mod", positions, block))


@rule("Slice", families=(decoder,))
def position_slice_as_gather(g: Graph, node: NodeProto) -> str:
    table, _, length, _ = node.input
    producer(g, length, "Shape")
    return g.op("Gather", table, g.op("Range", np.int64(0), g.op("Squeeze", length), np.int64(1)))


@rule("Cast", families=(decoder,))
def positions_counted_in_float32(g: Graph, node: NodeProto) -> str:
    length = producer(g, node.input[0], "Range").input[1]
    return g.op("Range", 0.0, g.op("Cast", length, to=TensorProto.FLOAT), 1.0)
