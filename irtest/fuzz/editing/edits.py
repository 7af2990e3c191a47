"""The ways to make a graph smaller. Each yields graphs to try; an invalid one fails to build."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial

import numpy as np
from attrs import evolve

from irtest.fuzz.editing.edit_graph import EditGraph, EditNode, Wire, as_input, needed, tidied
from irtest.ir import TensorType, types
from irtest.ir.dtypes import Array, holds_floats, name_of

Sample = Callable[[], Mapping[Wire, Array]]

# Integer vectors of up to this length may be shapes.
_LONGEST_SHAPE = 8
_SMALL_CONSTANT = 64


def weight(graph: EditGraph) -> tuple[int, ...]:
    """Only an edit that lowers this is kept, so reducing comes to an end."""
    shapes = [leaf.shape or () for type_ in graph.inputs.values() for leaf in types.leaves(type_)]
    sizes = [size for shape in shapes for size in shape]
    floats = [data for data in graph.constants.values() if holds_floats(data.dtype)]
    return (
        sum(op != "Identity" for op in graph.ops),
        len(graph.nodes),
        len(graph.outputs),
        len(graph.inputs) + len(graph.constants),
        sum(not isinstance(size, int) for size in sizes),
        sum(data.size for data in graph.constants.values()),
        sum(size for size in sizes if isinstance(size, int)),
        sum(map(_untidiness, floats)),
    )


def _untidiness(data: Array) -> int:
    head = data.ravel()[:_SMALL_CONSTANT].astype(np.float64)
    return 0 if (head == 1).all() else 1 if (head == np.round(head)).all() else 2


def without(
    graph: EditGraph, dropped: Collection[EditNode], sample: Sample, expose: bool = False
) -> Iterator[EditGraph]:
    """The graph with the values of some nodes as inputs, or as constants where they were constant.

    What only those nodes read becomes an output, and with `expose` all that they read does.
    """
    gone = {wire for node in dropped for wire in node.outputs}
    kept = [node for node in graph.nodes if gone.isdisjoint(node.outputs)]
    varying = graph.dependent(on_sizes=False)
    computed = {wire for node in kept for wire in node.outputs} & (varying or set(graph.types))
    read = {wire for node in kept for wire in node.inputs}
    loose = [w for node in dropped for w in node.inputs if expose or w not in read]
    outputs = [w for w in graph.outputs if w not in gone] + [w for w in loose if w in computed]
    if not outputs:
        outputs = [wire for node in kept[-1:] for wire in node.outputs[:1]]
    cut = evolve(graph, nodes=tuple(kept), outputs=tuple(dict.fromkeys(outputs)))
    inputs, constants = dict(graph.inputs), dict(graph.constants)
    for wire in (wire for node in dropped for wire in node.outputs if wire in read):
        if wire not in varying:
            constants[wire] = np.asarray(sample()[wire])
        elif (type_ := as_input(graph.types.get(wire))) is not None:
            inputs[wire] = type_
        else:
            inputs[wire] = TensorType(name_of(sample()[wire].dtype), sample()[wire].shape)
    yield tidied(graph, evolve(cut, inputs=inputs, constants=constants))


def without_outputs(graph: EditGraph, dropped: Collection[Wire]) -> Iterator[EditGraph]:
    yield tidied(graph, evolve(graph, outputs=tuple(w for w in graph.outputs if w not in dropped)))


def without_idle(graph: EditGraph) -> Iterator[EditGraph]:
    """Drop the inputs and constants that nothing reads: all of them, or else one."""
    read = graph.read
    idle = [wire for wire in (*graph.inputs, *graph.constants) if wire not in read]
    for dropped in [set(idle), *({wire} for wire in idle[:_LONGEST_SHAPE])] if idle else ():
        yield evolve(
            graph,
            inputs={w: type_ for w, type_ in graph.inputs.items() if w not in dropped},
            constants={w: data for w, data in graph.constants.items() if w not in dropped},
        )


def without_dead_nodes(graph: EditGraph) -> Iterator[EditGraph]:
    yield tidied(graph, evolve(graph, nodes=tuple(needed(graph, graph.outputs)[0])))


def bypasses(graph: EditGraph, node: EditNode) -> Iterator[EditGraph]:
    """The graph with one of a node's operands in the place of its result."""
    result, varying = node.outputs[0], graph.dependent(on_sizes=False)
    wanted = graph.types.get(result)

    def dtypes(wire: Wire) -> list[str]:
        leaves = types.leaves(graph.types[wire]) if wire in graph.types else []
        return [leaf.dtype for leaf in leaves]

    def unlikeness(wire: Wire) -> tuple[bool, ...]:
        """The last resort is an operand of another dtype, as that of a cast."""
        return wire not in varying, graph.types.get(wire) != wanted, dtypes(wire) != dtypes(result)

    usable = (w for w in dict.fromkeys(node.inputs) if w in varying or dtypes(w) == dtypes(result))
    nodes = tuple(other for other in graph.nodes if other is not node)
    for operand in sorted(usable, key=unlikeness)[:2]:
        yield tidied(graph, evolve(graph, nodes=nodes, aliases={result: operand}))


def with_fixed_sizes(graph: EditGraph) -> Iterator[EditGraph]:
    for size in (1, 2, 3, 8):
        yield evolve(graph, sizes=dict.fromkeys(graph.symbols, size))
    for name in graph.symbols if len(graph.symbols) > 1 else ():
        yield from (evolve(graph, sizes={name: size}) for size in (1, 2))


def with_smaller_sizes(graph: EditGraph) -> Iterator[EditGraph]:
    """Sizes that are equal usually have to be, so each is changed wherever it stands."""
    shapes = [leaf.shape or () for type_ in graph.inputs.values() for leaf in types.leaves(type_)]
    shapes += [data.shape for data in graph.constants.values() if not _may_be_shape(data)]
    sizes = {size for shape in shapes for size in shape if isinstance(size, int) and size > 1}
    for old in sorted(sizes, reverse=True):
        for new in sorted({1, 2, 3, old // 2} & set(range(1, min(old, 4))) | {old // 2}):
            yield resized(graph, partial(_replaced, old, new))
            yield resized(graph, partial(_replaced, old, new), in_vectors=False)
    for wire, type_ in graph.inputs.items():
        if not isinstance(type_, TensorType):
            continue
        for axis, size in enumerate(shape := type_.shape or ()):
            if size is None or (isinstance(size, int) and size > 1):
                smaller = evolve(type_, shape=(*shape[:axis], 1, *shape[axis + 1 :]))
                yield evolve(graph, inputs={**graph.inputs, wire: smaller})


def _may_be_shape(data: Array) -> bool:
    return data.dtype == np.int64 and data.ndim <= 1 and data.size <= _LONGEST_SHAPE


def _replaced(old: int, new: int, size: int) -> int:
    return new if size == old else size


def resized(graph: EditGraph, change: Callable[[int], int], in_vectors: bool = True) -> EditGraph:
    """Other sizes for inputs and constants, and `in_vectors` within constants that hold shapes."""

    def constant(data: Array) -> Array:
        if _may_be_shape(data):
            numbers = [change(size) if in_vectors else size for size in data.ravel().tolist()]
            return np.array(numbers, data.dtype).reshape(data.shape)
        for axis, size in enumerate(data.shape):
            if change(size) != size:
                data = data.take(range(change(size)), axis, mode="wrap")
        return data

    inputs = dict(graph.inputs)
    for wire, type_ in inputs.items():
        if isinstance(type_, TensorType) and type_.shape:
            shape = tuple(change(n) if isinstance(n, int) else n for n in type_.shape)
            inputs[wire] = evolve(type_, shape=shape)
    return evolve(
        graph, inputs=inputs, constants={w: constant(c) for w, c in graph.constants.items()}
    )


def with_simpler_constant(graph: EditGraph, wire: Wire) -> Iterator[EditGraph]:
    data = graph.constants[wire]
    if not holds_floats(data.dtype):
        return
    simpler = [np.array(data.flat[0])] if data.size > 1 else []
    if _untidiness(data):
        simpler += [np.ones_like(data), np.array(np.round(data.astype(np.float64)), data.dtype)]
    yield from (evolve(graph, constants={**graph.constants, wire: other}) for other in simpler)
