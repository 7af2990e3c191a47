"""Branches, loops and scans."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from attrs import evolve

from irtest.base.errors import InvalidModel
from irtest.frontends.common import sizes
from irtest.frontends.common.node import Unsupported
from irtest.frontends.onnx.fast_import import GraphProto
from irtest.frontends.onnx.node import OnnxNode, Value, lowers, tensors_in
from irtest.frontends.onnx.topology import describe
from irtest.ir import Atom, Body, Error, If, TensorType, TypeMismatch, types
from irtest.ir.dims import END
from irtest.ir.dtypes import to_numpy


def run_subgraph(
    n: OnnxNode, graph: GraphProto, arguments: Sequence[Atom], *trip: Atom
) -> list[Value]:
    """`trip` is the counter, where the graph is the body of a loop."""
    if len(arguments) != len(graph.input):
        raise InvalidModel(
            f"its subgraph must take {len(arguments)} inputs, found {len(graph.input)}"
        )
    scope = evolve(n.scope, trips=(*n.scope.trips, *trip))
    names = (item.name for item in graph.input)
    return scope.lower_graph(graph, dict(zip(names, arguments, strict=True)))


def _packed(values: Sequence[Atom]) -> Any:
    return values[0] if len(values) == 1 else tuple(values)


@lowers("If")
def if_(n: OnnxNode, condition: Atom) -> list[Any]:
    graphs = [n.attr("then_branch"), n.attr("else_branch")]
    if any(len(graph.output) != len(n.proto.output) for graph in graphs):
        raise InvalidModel(f"each branch must give {len(n.proto.output)} outputs")
    known = n.known(condition)
    if known is None or known.size != 1:
        return _branch(n, condition, *_either_body(n, graphs))
    # The condition is constant. Keep the If only when its branches have one type, since
    # otherwise later nodes would not know the type of the result.
    with suppress(TypeMismatch, Unsupported), n.b.attempt():
        then, otherwise = (_body(n, graph) for graph in graphs)
        n.require(then.result.type == otherwise.result.type, "the branches differ in type")
        return _branch(n, condition, then, otherwise)
    return run_subgraph(n, graphs[0 if known.item() else 1], [])


def _branch(n: OnnxNode, condition: Atom, then: Body, otherwise: Body) -> list[Atom]:
    result = n.b.emit(If(condition, then, otherwise))
    return [result] if len(n.proto.output) == 1 else n.b.items(result)


def _body(n: OnnxNode, graph: GraphProto) -> Body:
    return n.b.body(lambda: _packed(list(tensors_in(run_subgraph(n, graph, [])))))


def _either_body(n: OnnxNode, graphs: Sequence[GraphProto]) -> tuple[Body, Body]:
    """Both branches. One whose shapes can never fit is replaced by one that fails when taken."""
    try:
        then = _body(n, graphs[0])
    except TypeMismatch as cause:
        otherwise = _body(n, graphs[1])
        return _failing_like(n, otherwise, cause), otherwise
    try:
        return then, _body(n, graphs[1])
    except TypeMismatch as cause:
        return then, _failing_like(n, then, cause)


def _failing_like(n: OnnxNode, body: Body, cause: Error) -> Body:
    where = describe(n.proto)
    n.scope.model.notes[where] = f"a branch of the {where} fails whenever it is taken: {cause}"

    def unobtainable(type_: TensorType) -> Atom:
        element = n.op.gather(np.zeros(0, to_numpy(type_.dtype)), 0)
        return n.op.expand(element, [1 if size is None else size for size in type_.shape or ()])

    return n.b.body(lambda: _packed(list(map(unobtainable, types.leaves(body.result.type)))))


@lowers("Loop")
def loop(n: OnnxNode, trips: Any = None, condition: Any = None, *state: Atom) -> list[Atom]:
    graph = n.attr("body")
    if len(graph.input) != len(state) + 2 or len(graph.output) <= len(state):
        raise InvalidModel(
            f"its body must take and give a condition and {len(state)} carried values"
        )
    counter, going = (len(item.type.tensor_type.shape.dim) for item in graph.input[:2])

    def trip(index: Atom, *carried: Atom) -> tuple[Atom, ...]:
        # Runtimes hand over the counter and the condition in the rank that the body declares.
        number = n.op.unsqueeze(index, [0]) if counter else index
        arguments = [number, n.b.atom(np.array([True] if going else True)), *carried]
        return tuple(tensors_in(run_subgraph(n, graph, arguments, index)))

    names = [item.name for item in (graph.input[0], *graph.input[2:])]
    trips = END if trips is None else trips
    return n.b.items(
        n.b.loop(trips, True if condition is None else condition, state, trip, names=names)
    )


Step = Callable[[Atom, Sequence[Atom]], Sequence[Atom]]


def repeat(n: OnnxNode, count: sizes.Size, state: Sequence[Atom], step: Step) -> list[Atom]:
    """A loop of `count` trips. `step(trip, state)` gives the next state, then what is stacked."""
    scanned: list[Any] = []

    def trip(index: Atom, *carried: Atom) -> tuple[Any, ...]:
        results = step(index, carried)
        scanned[:] = (n.b.operand(item).shape for item in results[len(state) :])
        return (True, *results)

    results = n.b.items(n.b.loop(sizes.as_scalar(n, count), True, state, trip))
    for position, shape in enumerate(scanned, len(state)):
        # A loop's type drops the symbolic sizes of its stacks, so restore them for later nodes.
        if shape is not None and None not in shape:
            results[position] = sizes.reshape(n, results[position], [count, *shape])
    return results


@lowers("Scan")
def scan(n: OnnxNode, *inputs: Any) -> list[Atom]:
    if n.version >= 9:
        return _scan(n, inputs, n.attr("scan_input_directions"))
    n.require(inputs and inputs[0] is None and len(inputs) > 1, "it has sequence_lens")
    directions = n.attr("directions")

    def one_row(row: Atom, state: Sequence[Atom]) -> list[Atom]:
        return _scan(n, [n.op.gather(x, row) for x in inputs[1:]], directions, row)

    return repeat(n, sizes.size_of(n, inputs[-1], 0), [], one_row)


def _per_item(values: Sequence[int] | None, count: int, what: str) -> Sequence[int]:
    if values and len(values) != count:
        raise InvalidModel(f"expected {count} {what}, found {list(values)}")
    return values or [0] * count


def _scan(
    n: OnnxNode, inputs: Sequence[Atom], backwards: Any, row: Atom | None = None
) -> list[Atom]:
    graph, count = n.attr("body"), n.attr("num_scan_inputs")
    if not 0 < count <= len(inputs) or any(x is None for x in inputs):
        raise InvalidModel(f"num_scan_inputs is {count}, but there are {len(inputs)} inputs")
    state, stacks = inputs[:-count], len(graph.output) - len(inputs) + count
    axes = _per_item(n.attr("scan_input_axes"), count, "input axes")
    backwards = _per_item(backwards, count, "input directions")
    length = sizes.size_of(n, inputs[-count], axes[0])
    sequences = []
    for x, axis, backward in zip(inputs[-count:], axes, backwards, strict=True):
        if sizes.size_of(n, x, axis) != length:
            # Splitting into one part fails unless the lengths agree.
            x = n.b.item(n.op.split(x, sizes.vector(n, [length]), axis=axis), 0)
        sequences.append(sizes.flip(n, x, axis) if backward else x)

    def step(index: Atom, carried: Sequence[Atom]) -> list[Atom]:
        items = [n.op.gather(x, index, axis=a) for x, a in zip(sequences, axes, strict=True)]
        trip = index
        if row is not None:
            trip = n.op.add(n.op.multiply(row, sizes.as_scalar(n, length)), index)
        return list(tensors_in(run_subgraph(n, graph, [*carried, *items], trip)))

    results = repeat(n, length, state, step)
    placed = _per_item(n.attr("scan_output_axes"), stacks, "output axes")
    prepended = _per_item(n.attr("scan_output_directions"), stacks, "output directions")
    for position, (axis, backward) in enumerate(zip(placed, prepended, strict=True), len(state)):
        stack = sizes.flip(n, results[position], 0) if backward else results[position]
        if axis:
            perm = list(range(1, n.rank(stack)))
            perm.insert(n.axis(axis, n.rank(stack)), 0)
            stack = n.op.transpose(stack, perm=perm)
        results[position] = stack
    return results
