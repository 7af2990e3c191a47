"""Faults in a few rows of a large table."""

from onnx import NodeProto

from benchmarks.editor import Array
from benchmarks.mutation.families.embedder import embedder
from benchmarks.mutation.graph import Graph, Hint
from benchmarks.mutation.rule import constant, producer, require, rule, scalar


@rule("Gather", families=(embedder,))
def vocabulary_row_wrong(g: Graph, node: NodeProto) -> None:
    table, row = _table_and_row(g, node)
    table[row] = g.pick((0 * table[row], table[row - 1], 1.05 * table[row]))
    g.set_operand(node, 0, table)


@rule("Gather", families=(embedder,))
def vocabulary_rows_swapped(g: Graph, node: NodeProto) -> None:
    table, row = _table_and_row(g, node)
    other = g.pick((row - 1, g.between(0, row - 1)))
    table[[row, other]] = table[[other, row]]
    g.set_operand(node, 0, table)


@rule("Gather", families=(embedder,))
def vocabulary_entry_negated(g: Graph, node: NodeProto) -> None:
    table, row = _table_and_row(g, node)
    table[row, g.rng.integers(table.shape[1])] *= -1
    g.set_operand(node, 0, table)


@rule("Mul", families=(embedder,))
def row_left_out_of_fold(g: Graph, node: NodeProto) -> str:
    lookup = producer(g, node.input[0], "Gather")
    table, row = _table_and_row(g, lookup)
    folded = table * scalar(g, node.input[1])
    folded[row] = table[row]
    return g.op("Gather", folded, lookup.input[1])


def _table_and_row(g: Graph, node: NodeProto) -> tuple[Array, int]:
    """The table that the node reads, and a row of it, which a hint then picks."""
    table = constant(g, node.input[0])
    require(table.ndim == 2 and g.is_input(node.input[1]))
    row = g.between(1, len(table) - 1)
    g.hints.append(Hint(values={node.input[1]: row}))
    return table, row
