"""Puts the boxes of both sides into rows, with partners in the same one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from irtest.views.html.picture.panels import Excerpt

Key = tuple[int, int]
"""A side, and the number of a box on it."""


def rows_of(sides: Sequence[Excerpt], most: int) -> dict[Key, int]:
    """The row of each box: below its operands, near its readers, and among at most `most`."""
    import networkx as nx

    boxes = {(s, at): box for s, side in enumerate(sides) for at, box in enumerate(side.boxes)}
    leaders = {key: key for key in boxes}

    def operands() -> dict[Key, list[Key]]:
        found: dict[Key, list[Key]] = {leader: [] for leader in leaders.values()}
        for key, box in boxes.items():
            found[leaders[key]] += [leaders[key[0], at] for at in box.operands if at is not None]
        return found

    for key, box in boxes.items():
        if key[0] == 1 and box.partner is not None:
            leaders[key] = (0, box.partner)
            if not nx.is_directed_acyclic_graph(nx.DiGraph(operands())):
                # The two sides have these ops in opposite orders.
                leaders[key] = key
    reads = operands()
    members = {leader: [k[0] for k in boxes if leaders[k] == leader] for leader in reads}
    rows: dict[Key, int] = {}

    def has_room(key: Key, row: int) -> bool:
        taken = Counter(s for other, at in rows.items() if at == row for s in members[other])
        return all(taken[side] < most for side in members[key])

    graph: nx.DiGraph[Key] = nx.DiGraph()
    graph.add_nodes_from(reads)
    graph.add_edges_from((operand, key) for key in reads for operand in reads[key])
    order = list(nx.topological_sort(graph))
    for key in order:
        row = max((rows[operand] + 1 for operand in reads[key]), default=0)
        while not has_room(key, row):
            row += 1
        rows[key] = row
    for key in reversed(order):
        readers = [rows[other] for other in order for operand in reads[other] if operand == key]
        if readers and len(readers) >= len(reads[key]):
            lower = range(min(readers) - 1, rows[key], -1)
            rows[key] = next((row for row in lower if has_room(key, row)), rows[key])
    used = sorted(set(rows.values()))
    return {key: used.index(rows[leader]) for key, leader in leaders.items()}
