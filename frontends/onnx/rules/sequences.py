"""Sequences whose length is known while lowering. The others are left to opaque calls."""

from __future__ import annotations

from attrs import evolve

from irtest.base.errors import InvalidModel
from irtest.frontends.common import sizes
from irtest.frontends.common.node import Unsupported
from irtest.frontends.onnx.node import OnnxNode, TensorList, Value, lowers, tensors_in
from irtest.frontends.onnx.rules.control import run_subgraph
from irtest.frontends.onnx.tensors import dtype_of
from irtest.ir import Atom, TypeMismatch

MAX_LENGTH = 4096
"""A longer sequence is not taken apart."""


def _listed(value: Value) -> TensorList:
    if not isinstance(value, TensorList):
        raise Unsupported("the length of the sequence is only known at run time")
    return value


def _position(n: OnnxNode, position: Value, length: int, past_the_end: bool = False) -> int:
    (atom,) = tensors_in([position])
    found = n.integers(atom, "the position")
    if len(found) != 1 or not -length <= found[0] < length + past_the_end:
        raise TypeMismatch(f"{found} is not a position in a sequence of {length}")
    return found[0] + length if found[0] < 0 else found[0]


@lowers("SequenceEmpty")
def empty(n: OnnxNode) -> TensorList:
    return TensorList((), dtype_of(n.attr("dtype", 1)))


@lowers("SequenceConstruct")
def construct(n: OnnxNode, first: Atom, *others: Atom) -> TensorList:
    return TensorList((first, *others), n.dtype(first))


@lowers("SequenceLength", any_value=True)
def length(n: OnnxNode, sequence: Value) -> Atom:
    return n.b.atom(len(_listed(sequence).items))


@lowers("SequenceAt", any_value=True)
def at(n: OnnxNode, sequence: Value, position: Value) -> Atom:
    items = _listed(sequence).items
    return items[_position(n, position, len(items))]


@lowers("SequenceInsert", any_value=True)
def insert(n: OnnxNode, sequence: Value, item: Value, position: Value | None = None) -> TensorList:
    items = list(_listed(sequence).items)
    place = len(items) if position is None else _position(n, position, len(items), True)
    items[place:place] = tensors_in([item])
    return evolve(_listed(sequence), items=tuple(items))


@lowers("SequenceErase", any_value=True)
def erase(n: OnnxNode, sequence: Value, position: Value | None = None) -> TensorList:
    items = list(_listed(sequence).items)
    del items[_position(n, n.b.atom(-1) if position is None else position, len(items))]
    return evolve(_listed(sequence), items=tuple(items))


@lowers("ConcatFromSequence", any_value=True)
def concat(n: OnnxNode, sequence: Value) -> Atom:
    items, axis = _listed(sequence).items, n.attr("axis")
    if n.flag("new_axis"):
        items = tuple(n.op.unsqueeze(item, [axis]) for item in items)
    return n.op.concat(*items, axis=axis)


@lowers("SplitToSequence")
def split(n: OnnxNode, x: Atom, lengths: Atom | None = None) -> TensorList:
    axis, keepdims = n.attr("axis"), n.flag("keepdims")
    if lengths is not None and n.rank(lengths):
        n.length(lengths)
        return TensorList(tuple(n.b.items(n.op.split(x, lengths, axis=axis))), n.dtype(x))
    (step,) = [1] if lengths is None else n.integers(lengths, "the length of a part")
    if step < 1:
        raise InvalidModel(f"the length of a part must be at least 1, found {step}")
    total = sizes.size_of(n, x, axis)
    if not isinstance(total, int) or not 0 < total <= step * MAX_LENGTH:
        raise Unsupported("the number of parts is only known at run time, or very large")
    steps = [min(step, total - start) for start in range(0, total, step)]
    parts = n.b.items(n.op.split(x, steps, axis=axis))
    if lengths is None and not keepdims:
        parts = [n.op.squeeze(part, [axis]) for part in parts]
    return TensorList(tuple(parts), n.dtype(x))


@lowers("SequenceMap", any_value=True)
def map_(n: OnnxNode, sequence: Value, *others: Value) -> list[TensorList]:
    body, count = n.attr("body"), len(_listed(sequence).items)
    n.require(count, "the sequence is empty")
    columns = [
        value.items if isinstance(value, TensorList) else [*tensors_in([value])] * count
        for value in (sequence, *others)
    ]
    if len(columns) != len(body.input) or any(len(column) != count for column in columns):
        raise TypeMismatch(f"expected {len(body.input)} tensors or sequences of one length")
    rows = [list(tensors_in(run_subgraph(n, body, row))) for row in zip(*columns, strict=True)]
    return [TensorList(column, n.dtype(column[0])) for column in zip(*rows, strict=True)]


@lowers("OptionalHasElement", any_value=True)
def has_element(n: OnnxNode, value: Value | None = None) -> Atom:
    if value is not None and not isinstance(value, TensorList):
        n.require(n.dtype(*tensors_in([value])) != "any", "the type of an input is unknown")
    return n.b.atom(value is not None)
