"""Faults that show only on inputs longer than a window, a block or a table."""

import numpy as np
from onnx import NodeProto, TensorProto

from benchmarks.editor import attributes
from benchmarks.mutation.families.decoder import decoder, past
from benchmarks.mutation.graph import Graph, Hint
from benchmarks.mutation.rule import constant, producer, require, rule

# The last of the consecutive integers that each type holds.
_COUNTS_TO = {TensorProto.FLOAT16: 2048, TensorProto.BFLOAT16: 256}


@rule("Less", "LessOrEqual", families=(decoder,))
def window_off_by_one(g: Graph, node: NodeProto) -> None:
    window = constant(g, node.input[1])
    g.set_operand(node, 1, window + g.pick((-1, 1)))
    g.hints.append(past(int(window)))


@rule("And", families=(decoder,))
def window_dropped(g: Graph, node: NodeProto) -> None:
    causal, near = node.input
    window = constant(g, producer(g, near, "Less", "LessOrEqual").input[1])
    g.bypass(node, causal)
    g.hints.append(past(int(window)))


@rule("Div", families=(decoder,))
def block_size_changed(g: Graph, node: NodeProto) -> None:
    block = constant(g, node.input[1])
    require(block.dtype.kind == "i")
    g.set_operand(node, 1, g.pick((block * 2, block // 2, block + 1)))
    g.hints.append(past(int(block)))


@rule("Gather", "Slice", families=(decoder,))
def position_table_cut_short(g: Graph, node: NodeProto) -> None:
    table = constant(g, node.input[0])
    require(g.shape(node.output[0])[-1] == g.size("x"))
    length = g.pick((len(table) // 4, len(table) // 2, len(table) - 2))
    g.set_operand(node, 0, table[:length])
    g.hints.append(Hint(sizes={"sequence": length + 1}))


@rule("Gather", families=(decoder,))
def positions_capped(g: Graph, node: NodeProto) -> None:
    limit = len(constant(g, node.input[0])) // g.pick((2, 4))
    g.set_operand(node, 1, g.op(g.pick(("Min", "Mod")), node.input[1], np.int64(limit)))
    g.hints.append(past(limit))


@rule("Cast", families=(decoder,))
def positions_in_narrow_float(g: Graph, node: NodeProto) -> None:
    require(attributes(node)["to"] == TensorProto.FLOAT and not g.is_float(node.input[0]))
    narrow = g.pick(list(_COUNTS_TO))
    g.set_operand(node, 0, g.op("Cast", node.input[0], to=narrow))
    g.hints.append(past(_COUNTS_TO[narrow]))
