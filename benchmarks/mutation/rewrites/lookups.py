"""Rewrites that change every row of a large table, and keep what a lookup gives."""

import numpy as np
from onnx import NodeProto

from benchmarks.editor import Array
from benchmarks.mutation.families.embedder import embedder
from benchmarks.mutation.graph import Graph
from benchmarks.mutation.rule import constant, producer, require, rule, scalar


@rule("Mul", families=(embedder,))
def scale_folded_into_table(g: Graph, node: NodeProto) -> str:
    lookup = producer(g, node.input[0], "Gather")
    return g.op("Gather", _table(g, lookup) * scalar(g, node.input[1]), lookup.input[1])


@rule("Gather", families=(embedder,))
def table_split_by_columns(g: Graph, node: NodeProto) -> str:
    parts = np.array_split(_table(g, node), 2, axis=1)
    return g.op("Concat", *(g.op("Gather", part, node.input[1]) for part in parts), axis=-1)


@rule("Gather", families=(embedder,))
def table_rows_renumbered(g: Graph, node: NodeProto) -> str:
    table = _table(g, node)
    order = g.rng.permutation(len(table))
    return g.op("Gather", table[order], g.op("Gather", np.argsort(order), node.input[1]))


def _table(g: Graph, node: NodeProto) -> Array:
    table = constant(g, node.input[0])
    require(table.ndim == 2)
    return table
