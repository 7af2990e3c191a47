"""What a lowering rule sees of one node, and the table of rules."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, MutableSequence, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from attrs import frozen

from irtest.frontends.common import sizes
from irtest.frontends.common.builder import TentativeBuilder
from irtest.frontends.common.node import Lowering, SourceNode, Unsupported, registering
from irtest.frontends.common.sizes import Size
from irtest.frontends.onnx.fast_import import AttributeProto, NodeProto, TypeProto, schemas
from irtest.frontends.onnx.tensors import dtype_of
from irtest.frontends.onnx.topology import domain_of, label_of
from irtest.ir import Atom, Error, TypeMismatch, dims
from irtest.ir.dtypes import is_float, is_lossless

if TYPE_CHECKING:
    from onnx import defs

    from irtest.frontends.onnx.graph import OnnxScope

OLDEST_OPSET = 7
NEWEST_OPSET = 29
"""The rules were read against the specification of these opsets. Other versions go opaque."""

MICROSOFT = "com.microsoft"

# An attribute keeps its value in the field that is named after its type, or else in one of these.
_SHORT = {"float": "f", "int": "i", "string": "s", "tensor": "t", "graph": "g", "type_proto": "tp"}
_FIELDS = {
    code: _SHORT.get(name.lower(), name.lower())
    for name, code in AttributeProto.AttributeType.items()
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


contrib = partial(lowers, domain=MICROSOFT)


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
    """Empty where there is no schema. An attribute without a default has one of no type."""
    found = {}
    for name, item in schema.attributes.items() if schema else ():
        # The schemas get `default_value` only once all of onnx is imported.
        public = hasattr(item, "default_value")
        default = item.default_value if public else AttributeProto.FromString(item._default_value)
        found[name] = DeclaredAttribute(int(item.type), item.required, default)
    return found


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
        self.checks: list[Atom] = []
        """What the node insists on at run time. Its outputs are made to depend on these."""

    @property
    def label(self) -> str:
        return label_of(self.proto)

    def require_known_version(self) -> None:
        if self.domain == "" and self.schema and not OLDEST_OPSET <= self.version <= NEWEST_OPSET:
            oldest = find_schema("", self.op_type, OLDEST_OPSET)
            is_known = (oldest.since_version if oldest else 0) <= self.version <= NEWEST_OPSET
            self.require(is_known, f"version {self.version} of it has no lowering")

    def attr(self, name: str, default: Any = None) -> Any:
        """An attribute's value, else its default in this version of the op, else `default`."""
        found = self.attributes.get(name)
        declared = declared_attributes(self.schema).get(name)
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
        field = _FIELDS[attribute.type]
        value: Any = getattr(attribute, field, None)
        if field in ("t", "sparse_tensor"):
            return self.scope.model.tensors.read(value)
        return tuple(map(_text, value[:])) if isinstance(value, MutableSequence) else _text(value)

    def flag(self, name: str, default: bool = False) -> bool:
        """An attribute that is 0 or 1. Runtimes disagree on what other numbers mean."""
        return bool(self.choice(name, (0, 1), int(default)))

    def dtype_attr(self, name: str, default: str = "") -> str:
        """An attribute that names an element type. Where there is a `default`, 0 stands for it."""
        code = self.attr(name)
        return dtype_of(code) if code or not default else default

    def wants(self, output: int) -> bool:
        return output < len(self.outputs) and bool(self.outputs[output])

    def works_towards(self, output: int) -> None:
        """Reports name what is emitted from here on after this output, and not after all."""
        if self.scope.sources is None and self.wants(output):
            self.b.sources = (self.outputs[output],)

    def expect(self, holds: object, otherwise: str) -> None:
        """For what makes the node invalid, where `require` only says that it has no lowering."""
        if not holds:
            raise TypeMismatch(otherwise)

    def insist(self, low: Size, high: Size, otherwise: str) -> None:
        """The node refuses its inputs unless `low <= high`: sizes, or all of two int64 tensors."""
        if sizes.at_most(low, high):
            return
        if sizes.is_dim(low) and sizes.is_dim(high):
            self.expect(not dims.at_most(high + 1, low), otherwise)
        ends = (sizes.vector(self, [end]) for end in (low, high))
        self.checks.append(self.op.require(*ends, message=otherwise))

    def insist_equal(self, p: Size, q: Size, otherwise: str) -> None:
        if p is not q:
            self.insist(p, q, otherwise)
            self.insist(q, p, otherwise)

    def shaped(self, x: Atom, shape: Sequence[Size], what: str) -> Atom:
        """x, which must have this shape. Its type then says so, and it cannot broadcast."""
        self.expect_rank(x, len(shape), what)
        found, stated = sizes.sizes_of(self, x), []
        for axis, (p, q) in enumerate(zip(found, shape, strict=True)):
            self.insist_equal(p, q, f"axis {axis} of {what} does not fit the other inputs")
            stated.append(q if sizes.is_dim(q) and not isinstance(p, int) else p)
        return x if found == stated else sizes.reshape(self, x, stated)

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
