"""Small parts of a large model."""

from __future__ import annotations

import math
from functools import partial
from random import Random

from attrs import evolve

from irtest.fuzz.corpus.subject import Subject, attempted
from irtest.fuzz.editing.edit_graph import EditGraph, EditNode, Wire, as_input, needed
from irtest.fuzz.editing.edits import resized
from irtest.ir import types

_MOST_NODES, _MOST_ELEMENTS = 64, 1 << 15
_PART_LENGTHS = (2, 3, 4, 6, 8, 12, 16)
_MOST_PARTS, _TRIES_PER_PART = 48, 4
# Dividing all large sizes alike keeps a hidden size the product of its heads and their size.
_LARGE_SIZE, _DIVISORS = 32, (1, 4, 8, 16, 32)


def is_small(graph: EditGraph) -> bool:
    shapes = (leaf.shape or () for type_ in graph.types.values() for leaf in types.leaves(type_))
    counts = (math.prod(size for size in shape if isinstance(size, int)) for shape in shapes)
    return len(graph.nodes) <= _MOST_NODES and max(counts, default=0) <= _MOST_ELEMENTS


def part_of(graph: EditGraph, rng: Random) -> EditGraph:
    """A node and some of those before it, with the arithmetic on sizes that they need."""
    producers = {wire: node for node in graph.nodes for wire in node.outputs}
    varying = graph.dependent(on_sizes=False)
    root = rng.choice([node for node in graph.nodes if node.outputs[0] in varying])
    chosen, length = [root], rng.choice(_PART_LENGTHS)
    while len(chosen) < length:
        reads = (wire for node in chosen for wire in node.inputs if wire in varying)
        before = [producers[w] for w in reads if w in producers and producers[w] not in chosen]
        if not before:
            break
        chosen.append(rng.choice(before))
    kept = tuple(n for n in graph.nodes if n in chosen or n.outputs[0] not in varying)
    return _alone(graph, kept, root)


def _alone(graph: EditGraph, kept: tuple[EditNode, ...], root: EditNode) -> EditGraph:
    nodes, wires = needed(evolve(graph, nodes=kept), root.outputs)
    made: set[Wire] = {*graph.constants, *(wire for node in nodes for wire in node.outputs)}
    outside = [wire for wire in graph.types if wire in wires and wire not in made]
    return evolve(
        graph,
        inputs={wire: as_input(graph.types[wire]) or graph.types[wire] for wire in outside},
        constants={wire: data for wire, data in graph.constants.items() if wire in wires},
        nodes=tuple(nodes),
        outputs=root.outputs,
    )


def small_parts(subject: Subject, rng: Random) -> list[Subject]:
    """The whole model comes first, if it is only its tensors that are too large."""
    graph = subject.graph
    wanted = min(len(graph.nodes) // 4 + 1, _MOST_PARTS)
    # A model repeats its layers, of which one is enough.
    parts: dict[tuple[str, ...], Subject] = {}
    for turn in range(wanted * _TRIES_PER_PART):
        part = part_of(graph, rng) if turn else graph
        if (ops := tuple(part.ops)) not in parts and (small := _shrunk(subject, part)):
            parts[ops] = small
        if len(parts) == wanted:
            break
    return list(parts.values())


def _shrunk(subject: Subject, part: EditGraph) -> Subject | None:
    for divisor in _DIVISORS if len(part.nodes) <= _MOST_NODES else ():
        graph = resized(part, partial(_divided, divisor))
        if all(data.size <= _MOST_ELEMENTS for data in graph.constants.values()):
            found = attempted(partial(subject.edited, graph), _is_usable)
            if found is not None:
                return found
    return None


def _divided(divisor: int, size: int) -> int:
    return max(size // divisor, 2) if size >= _LARGE_SIZE else size


def _is_usable(part: Subject) -> bool:
    return is_small(part.graph) and part.example is not None
