"""What a lowering rule sees of one node, and the table of rules."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from attrs import frozen

from irtest.frontends.common.builder import TentativeBuilder
from irtest.frontends.common.node import Lowering, SourceNode, Unsupported, registering
from irtest.frontends.onnx.fast_import import (
    AttributeProto,
    NodeProto,
    TypeProto,
    default_of,
    schemas,
)
from irtest.ir import Atom, Error
from irtest.ir.dtypes import is_float, is_lossless

if TYPE_CHECKING:
    from onnx import defs

    from irtest.frontends.onnx.graph import OnnxScope

OLDEST_OPSET = 7
NEWEST_OPSET = 29
"""The rules were read against the specification of these opsets. Other versions go opaque."""

MICROSOFT = "com.microsoft"

# Where an attribute of each type keeps its value.
_FIELDS = {
    AttributeProto.FLOAT: "f",
    AttributeProto.INT: "i",
    AttributeProto.STRING: "s",
    AttributeProto.GRAPH: "g",
    AttributeProto.TYPE_PROTO: "tp",
}
_TENSOR_FIELDS = {AttributeProto.TENSOR: "t", AttributeProto.SPARSE_TENSOR: "sparse_tensor"}
_LIST_FIELDS = {
    AttributeProto.FLOATS: "floats",
    AttributeProto.INTS: "ints",
    AttributeProto.STRINGS: "strings",
    AttributeProto.TENSORS: "tensors",
    AttributeProto.SPARSE_TENSORS: "sparse_tensors",
    AttributeProto.GRAPHS: "graphs",
    AttributeProto.TYPE_PROTOS: "type_protos",
}


@frozen(eq=False)
class TensorList:
    """An ONNX sequence whose length is known. It exists only while lowering."""

    items: tuple[Atom, ...]
    dtype: str


@frozen(eq=False)
class Foreign:
    """A value that only ONNX runtimes can look into: a sequence, map or optional."""

    atom: Atom
    declared: TypeProto


Value: TypeAlias = Atom | TensorList | Foreign


@frozen
class OnnxRule:
    """`lower(node, *inputs)` gives the node's output, or a list of its outputs."""

    lower: Callable[..., Any]
    required: int
    most: int | None
    takes_any_value: bool


RULES: dict[tuple[str, str], OnnxRule] = {}
"""By domain and op type."""


def lowers(
    *op_types: str, domain: str = "", any_value: bool = False
) -> Callable[[Lowering], Lowering]:
    """Register a rule. Inputs left out are `None`; only with `any_value` may one be no tensor."""

    def rule(lower: Callable[..., Any]) -> OnnxRule:
        inputs = list(inspect.signature(lower).parameters.values())[1:]
        named = [item for item in inputs if item.kind is item.POSITIONAL_OR_KEYWORD]
        required = sum(item.default is item.empty for item in named)
        variadic = any(item.kind is item.VAR_POSITIONAL for item in inputs)
        return OnnxRule(lower, required, None if variadic else len(named), any_value)

    return registering(RULES, [(domain, op_type) for op_type in op_types], rule)


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


@cache
def find_schema(domain: str, op_type: str, opset: int) -> defs.OpSchema | None:
    try:
        return schemas.get_schema(op_type, opset, domain)
    except (schemas.SchemaError, TypeError):
        return None


class DeclaredAttribute(NamedTuple):
    """What a schema says of one attribute."""

    type: int
    required: bool
    default_value: AttributeProto


@cache
def declared_attributes(schema: Any) -> dict[str, DeclaredAttribute]:
    return {
        name: DeclaredAttribute(int(item.type), item.required, default_of(item))
        for name, item in schema.attributes.items()
    }


class OnnxNode(SourceNode):
    """One node being lowered. It records which attributes its rule reads."""

    b: TentativeBuilder

    def __init__(self, proto: NodeProto, scope: OnnxScope) -> None:
        self.proto, self.scope = proto, scope
        super().__init__(scope.model.builder)
        self.op_type, self.domain = proto.op_type, domain_of(proto.domain)
        self.opset = scope.opsets.get(self.domain, 1)
        self.schema = find_schema(self.domain, self.op_type, self.opset)
        self.version = self.schema.since_version if self.schema else self.opset
        # A slice is the quickest way to read a repeated field.
        self.inputs, self.outputs = proto.input[:], proto.output[:]
        self.attributes = {attribute.name: attribute for attribute in proto.attribute[:]}
        self.unread = set(self.attributes)

    @property
    def label(self) -> str:
        return f"{self.domain}.{self.op_type}" if self.domain else self.op_type

    def attr(self, name: str, default: Any = None) -> Any:
        """An attribute's value, else its default in this version of the op, else `default`."""
        found = self.attributes.get(name)
        declared = declared_attributes(self.schema).get(name) if self.schema else None
        if self.schema and declared is None:
            return default
        self.unread.discard(name)
        if found is None:
            if declared and declared.required:
                raise Error(f"the attribute {name!r} is missing")
            has_default = declared and declared.default_value.type
            return self._decode(declared.default_value) if declared and has_default else default
        if declared and found.type != declared.type:
            kinds: Any = declared.type, found.type
            wanted, given = map(AttributeProto.AttributeType.Name, kinds)
            raise Error(f"the attribute {name!r} must be {wanted}, found {given}")
        return self._decode(found)

    def _decode(self, attribute: AttributeProto) -> Any:
        if attribute.ref_attr_name:
            raise Error(f"the attribute {attribute.name!r} is a reference outside any function")
        kind = attribute.type
        if kind in _LIST_FIELDS:
            return tuple(map(_text, getattr(attribute, _LIST_FIELDS[kind])[:]))
        if kind in _TENSOR_FIELDS:
            return self.scope.model.tensors.read(getattr(attribute, _TENSOR_FIELDS[kind]))
        return _text(getattr(attribute, _FIELDS[kind])) if kind in _FIELDS else None

    def flag(self, name: str, default: bool = False) -> bool:
        """An attribute that is 0 or 1. Runtimes disagree on what other numbers mean."""
        return bool(self.choice(name, (0, 1), int(default)))

    def wants(self, output: int) -> bool:
        return output < len(self.outputs) and bool(self.outputs[output])

    def length(self, vector: Atom) -> int:
        """The number of elements of an input that holds one number per axis or part."""
        return self.fixed(self.b.operand(vector).size, "the length of an input")

    def widened(self, x: Atom, dtype: str = "float32") -> Atom:
        """A narrow float in more precision, for a formula that runtimes round only once."""
        wider = is_float(self.dtype(x)) and is_lossless(self.dtype(x), dtype)
        return self.cast(x, dtype) if wider else x

    def scaled(self, x: Atom, factor: float) -> Atom:
        return x if factor == 1 else self.op.multiply(x, factor)

    def plus(self, x: Atom, addend: Atom | None) -> Atom:
        return x if addend is None else self.op.add(x, addend)


def _text(value: Any) -> Any:
    if not isinstance(value, bytes):
        return value
    try:
        return value.decode()
    except UnicodeDecodeError:
        raise Error(f"an attribute is not UTF-8 text: {value!r:.60}") from None


def tensors_in(values: Sequence[Value]) -> Iterator[Atom]:
    """`values`, all of which have to be tensors."""
    for value in values:
        if isinstance(value, TensorList | Foreign):
            raise Unsupported("it passes on a sequence, map or optional")
        yield value
