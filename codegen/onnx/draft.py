"""An ONNX graph while it is being written: typed values without names, and nodes over them."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import onnx
from attrs import define, field

from irtest.codegen.onnx.dtypes import SEQUENCES_OPSET, plan
from irtest.frontends.onnx.tensors import code_of
from irtest.ir.dtypes import ANY, Array, name_of, to_numpy
from irtest.ir.types import Shape

SATURATING = ("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz")
"""The dtypes that ONNX's `Cast` saturates to unless it is told not to."""


@define(eq=False, repr=False)
class Value:
    dtype: str
    shape: Shape | None = None
    data: Array | None = None
    """The contents of an initializer."""
    producer: DraftNode | None = None
    wishes: tuple[str, ...] = ()
    """The names that it should have, best first."""
    stem: str = ""
    """What to make a name from, where no wish is granted."""
    sources: tuple[str, ...] = ()
    """Names from the source that it may have, if no other value comes from them."""
    foreign_type: onnx.TypeProto | None = None
    """The type of a value that is no tensor, where an opaque node tells it."""

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    def sizes(self, axes: slice = slice(None)) -> list[int] | None:
        """The sizes of these axes, if all of them are fixed."""
        sizes = [dim for dim in (self.shape or ())[axes] if isinstance(dim, int)]
        return sizes if self.shape is not None and len(sizes) == len(self.shape[axes]) else None


@define(eq=False, repr=False)
class DraftNode:
    op_type: str
    inputs: list[Value | None]
    outputs: list[Value]
    attrs: dict[str, Any]
    payload: onnx.ModelProto | None = None
    """For an opaque call, the model whose graph stands in this node's place."""
    doc: str | None = None


@define(eq=False, repr=False)
class DraftGraph:
    inputs: list[Value] = field(factory=list)
    nodes: list[DraftNode] = field(factory=list)
    outputs: list[Value] = field(factory=list)

    def walk(self) -> Iterator[DraftGraph]:
        """This graph, then those nested in it."""
        yield self
        for node in self.nodes:
            for attr in node.attrs.values():
                if isinstance(attr, DraftGraph):
                    yield from attr.walk()


class Draft:
    """Collects nodes for one opset. `draft.Add(x, 1)` is `draft.node("Add", x, 1)`.

    An input may be a value, an array, a list of integers (an int64 vector), or a number, which
    takes the dtype of the last value among the inputs.
    """

    SHARED_SIZE = 16
    """Equal constants of up to this many elements are one initializer."""

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.needed = opset
        """The lowest opset that has everything used so far. Above `opset`, we draft again."""
        self.graph = DraftGraph()
        self.stem = ""
        """The source name of what is being converted."""
        self.bypassed: list[Value] = []
        """Operands that a converter did not read. Their nodes go, unless others read them."""
        self._made: ChainMap[Hashable, Value] = ChainMap()
        self._small: dict[tuple[str, tuple[int, ...], bytes], Value] = {}

    def need(self, opset: int) -> None:
        self.needed = max(self.needed, opset)

    def __getattr__(self, op_type: str) -> Callable[..., Value]:
        if not op_type[0].isupper():
            raise AttributeError(op_type)
        return partial(self.node, op_type)

    def node(self, op_type: str, /, *inputs: Any, **attrs: Any) -> Value:
        return self.several(1, op_type, *inputs, **attrs)[0]

    def several(
        self, count: int, op_type: str, /, *inputs: Any, gives: str | None = None, **attrs: Any
    ) -> tuple[Value, ...]:
        """A node with `count` outputs. `gives` is their dtype, where the schema does not tell it.

        Inputs of a dtype that the op lacks are widened, and the results narrowed again.
        """
        values = self._values(inputs)
        dtypes = tuple(value and value.dtype for value in values)
        found = plan(op_type, self.needed, dtypes, gives)
        self.need(found.opset)
        wide = [v and self.cast(v, d or v.dtype) for v, d in zip(values, found.inputs, strict=True)]
        kinds = [found.outputs[min(at, len(found.outputs) - 1)] for at in range(count)]
        computed = [kind if isinstance(kind, str) else found.inputs[kind] or "" for kind in kinds]
        wanted = [kind if isinstance(kind, str) else dtypes[kind] or "" for kind in kinds]
        return tuple(map(self.cast, self.append(op_type, wide, computed, **attrs).outputs, wanted))

    def append(
        self, op_type: str, inputs: Sequence[Value | None], dtypes: Sequence[str], **attrs: Any
    ) -> DraftNode:
        """A node exactly as given. Attributes that are `None` are left out."""
        given = {name: value for name, value in attrs.items() if value is not None}
        node = DraftNode(op_type, list(inputs), [], given)
        stem = f"{self.stem}_{op_type}" if self.stem else op_type
        node.outputs = [Value(dtype, producer=node, stem=stem) for dtype in dtypes]
        self.graph.nodes.append(node)
        return node

    def _values(self, inputs: Sequence[Any]) -> list[Value | None]:
        like = next((x.dtype for x in reversed(inputs) if isinstance(x, Value)), "int64")
        return [
            x
            if x is None or isinstance(x, Value)
            else self.constant(x, like if isinstance(x, int | float) else None)
            for x in inputs
        ]

    def constant(self, data: Any, dtype: str | None = None) -> Value:
        """An initializer. Lists are int64 unless a dtype is given."""
        if dtype is not None or not isinstance(data, np.ndarray):
            with np.errstate(over="ignore"):
                data = np.array(data, to_numpy(dtype or "int64"))
        value = Value(name_of(data.dtype), data.shape, data, stem="constant")
        if data.size > self.SHARED_SIZE or data.dtype == object:
            return value
        return self._small.setdefault((value.dtype, data.shape, data.tobytes()), value)

    @contextmanager
    def nested(self) -> Iterator[DraftGraph]:
        outer = self.graph, self._made
        self.graph, self._made = DraftGraph(), self._made.new_child()
        try:
            yield self.graph
        finally:
            self.graph, self._made = outer

    def once(self, make: Callable[..., Value], *arguments: Hashable, **attrs: Hashable) -> Value:
        """`make(self, ...)`, unless the result of that very call is already in sight."""
        if (key := (make, *arguments, *attrs.items())) not in self._made:
            self._made[key] = make(self, *arguments, **attrs)
        return self._made[key]

    def copy(self, x: Value) -> Value:
        """The same contents as a value of its own, which can have another name."""
        self.need(SEQUENCES_OPSET if x.dtype == ANY else 1)
        result = self.Identity(x)
        result.shape, result.foreign_type = x.shape, x.foreign_type
        return result

    def cast(self, x: Value, dtype: str) -> Value:
        if x.dtype == dtype:
            return x
        saturate = 0 if dtype in SATURATING else None
        result = self.Cast(x, gives=dtype, to=code_of(dtype), saturate=saturate)
        result.shape = x.shape
        return result

    def vector(self, x: Value) -> Value:
        """x as an int64 vector, which is how ONNX wants sizes and axes."""
        if x.data is not None and (x.dtype, x.rank) != ("int64", 1):
            return self.constant(x.data.reshape(-1).astype(np.int64))
        return self.cast(x if x.rank == 1 else self.Reshape(x, [-1]), "int64")

    def scalar(self, x: Value) -> Value:
        """The one element of x, with no axes."""
        if x.rank == 0:
            return x
        return self.Reshape(x, []) if x.data is None else self.constant(x.data.reshape(()))

    def size_of(self, x: Value, axis: int) -> Value:
        """A vector that holds the size of one axis."""
        if x.shape is not None and isinstance(x.shape[axis], int):
            return self.constant([x.shape[axis]])
        return self.once(Draft.node, "Gather", self.shape_of(x), self.constant([axis]))

    def shape_of(self, x: Value) -> Value:
        return self.once(Draft.node, "Shape", x)
