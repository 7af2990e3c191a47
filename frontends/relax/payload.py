"""The payload of an opaque call: TVM's JSON object graph, in a canonical form.

The root is `[parameters, expression, [name, kernel, ...]]`. TVM's own writer keeps names, spans
and the accidents of sharing, so equal bodies would differ; this one drops them. Reading a payload
makes nodes of TVM's IR and runs nothing.
"""

from __future__ import annotations

import json
from collections.abc import Generator, Iterable, Sequence
from typing import Any, NoReturn, TypeAlias

import tvm
import tvm_ffi

from irtest.frontends.common.node import Unsupported
from irtest.frontends.relax.library import Library
from irtest.frontends.relax.objects import array_from, fields_of, identity
from irtest.ir import CannotRun, Constant

_Steps: TypeAlias = Generator[Any, int, int]
"""Yields each child, is sent the child's index, and returns its own."""

# The type indices of the fields that TVM's format holds inline: none, int, bool, float, dtype.
_INLINE_FIELDS = (0, 1, 2, 3, 5)
_IGNORED = ("global_symbol", "op_pattern", "target", "tirx.is_scheduled")

_NODE_FAMILIES = ("prim.", "relax.attrs.", "s_tir.SBlock")
_NODES = frozenset(
    [
        *("None", "bool", "int", "float", "DataType", "ffi.String", "ffi.Array", "ffi.Map"),
        *(f"ir.{name}" for name in ("Call", "DictAttrs", "FloatImm", "GlobalVar", "IntImm", "Op")),
        *(f"ir.{name}" for name in ("Range", "StringImm", "TensorLoad", "TensorRegion", "Tuple")),
        *(f"ir.{name}Type" for name in ("", "Pointer", "Prim", "String", "Tuple")),
        *(f"relax.{name}Type" for name in ("Any", "Func", "Shape", "Tensor")),
        *(f"tirx.{name}" for name in ("AllocBuffer", "AssertStmt", "Bind", "Break", "BufferStore")),
        *(f"tirx.{name}" for name in ("BufferRegionType", "BufferType", "Continue", "DeclBuffer")),
        *(f"tirx.{name}" for name in ("Evaluate", "For", "IfThenElse", "IndexMap", "Iter")),
        *(f"tirx.{name}" for name in ("IterVar", "PrimFunc", "SeqStmt", "TileLayout", "While")),
        *("ir.Var", "relax.expr.DataflowVar", "relax.expr.ShapeExpr", "s_tir.MatchBufferRegion"),
        *("tirx.AttrStmt", "tirx.Axis", "tirx.Return"),
    ]
)
_MATH = (
    "acos acosh asin asinh atan atan2 atanh copysign cos cosh ctpop erf exp exp10 exp2 fabs floor "
    "fma fmod hypot isfinite isinf isnan ldexp log log10 log1p nearbyint nextafter popcount pow "
    "q_multiply_shift q_multiply_shift_per_axis round rsqrt sigmoid sin sinh sqrt tan tanh trunc "
    "reinterpret assume buffer_data break_loop continue_loop"
)
_CALL_PACKED = "tirx.tvm_call_packed"
_SORTS = tuple(f"tvm.contrib.sort.{name}" for name in ("sort", "argsort", "topk"))
_KERNEL_OPS = frozenset(
    [*(f"tirx.{name}" for name in _MATH.split()), _CALL_PACKED]
    + [f"tirx.tvm_stack_make_{name}" for name in ("array", "shape")]
)
_KERNEL_CALLS = ("relax.call_tir", "relax.call_tir_inplace", "relax.call_tir_with_grad")
_REACH_OUTSIDE = tuple(
    f"relax.{start}"
    for start in ("builtin.", "call_", "ccl.", "dist.", "invoke_", "make_closure", "memory.", "vm.")
)
# These have LLVM's code generator load or link code that they hold or name.
_IMPORTING_PRAGMAS = ("pragma_import", "tirx.pragma_import")


class PayloadWriter:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._nodes: dict[str, int] = {}
        self._seen: dict[int, tuple[Any, int]] = {}
        self._names = 0
        self._globals: dict[str, int] = {}
        self._pending: list[tuple[int, Any]] = []

    def write(self, params: Sequence[Any], expr: Any) -> bytes:
        parts, kernels = [self._visit(list(params)), self._visit(expr)], []
        for name, kernel in self._pending:
            # Start afresh, so that the payload does not show if a kernel shares a caller's symbols.
            self._seen = {}
            kernels += [name, self._visit(kernel)]
        root = self._node("ffi.Array", [*parts, self._node("ffi.Array", kernels)])
        return f'{{"root_index":{root},"nodes":[{",".join(self._nodes)}]}}'.encode()

    def _node(self, kind: str, data: Any) -> int:
        text = json.dumps({"type": kind, "data": data}, separators=(",", ":"))
        return self._nodes.setdefault(text, len(self._nodes))

    def _visit(self, root: Any) -> int:
        """Kernels nest as deep as a concat is long, so this keeps its own stack."""
        stack: list[_Steps] = [self._steps(root)]
        index: Any = None
        while stack:
            try:
                stack.append(self._steps(stack[-1].send(index)))
                index = None
            except StopIteration as done:
                stack.pop()
                index = done.value
        return index

    def _steps(self, value: Any) -> _Steps:
        if value is None or isinstance(value, bool | int | float):
            return self._node("None" if value is None else type(value).__name__, value)
        if isinstance(value, tvm_ffi.dtype):
            return self._node("DataType", str(value))
        if isinstance(value, str):
            return self._node("ffi.String", value)
        if isinstance(value, list | tuple | tvm_ffi.Array):
            return self._node("ffi.Array", (yield from _each(value)))
        if isinstance(value, dict | tvm_ffi.Map):
            items = [(k, v) for k, v in value.items() if not (isinstance(k, str) and k in _IGNORED)]
            items.sort(key=lambda item: item[0] if isinstance(item[0], str) else "")
            return self._node("ffi.Map", (yield from _each(x for item in items for x in item)))
        if isinstance(value, tvm.ir.Op | tvm.tirx.layout.Axis):
            # TVM looks these up in its registries.
            return self._node(type(value).__tvm_ffi_type_info__.type_key, value.name)
        if isinstance(value, tvm.ir.GlobalVar):
            return (yield from self._global(value))
        if isinstance(value, tvm_ffi.Tensor):
            contents = Constant(array_from(value))
            return self._node("tensor constant", [str(contents.type), contents.digest])
        if not isinstance(value, tvm_ffi.Object) or not fields_of(value):
            raise Unsupported(f"cannot compare the {type(value).__name__} that this call holds")
        if isinstance(value, tvm.relax.ExternFunc | tvm.ir.StringImm):
            # A packed or external call may name a function of the module, whose body then counts.
            name = value.value if isinstance(value, tvm.ir.StringImm) else value.global_symbol
            if (var := self._library.by_symbol.get(name)) is not None:
                yield var
        if identity(value) not in self._seen:
            # Keeping the object keeps its address from being used again.
            self._seen[identity(value)] = value, (yield from self._object(value))
        return self._seen[identity(value)][1]

    def _object(self, value: Any) -> _Steps:
        data = {}
        for field in fields_of(value):
            item = field.getter(value)
            if field.name in ("span", "vdevice", "derive_func"):
                item = None
            elif field.c_structural_eq == "ignore" and field.name in ("name", "name_hint"):
                item, self._names = f"v{self._names}", self._names + 1
            if field.field_static_type_index in _INLINE_FIELDS:
                data[field.name] = str(item) if isinstance(item, tvm_ffi.dtype) else item
            else:
                data[field.name] = yield item
        is_var = isinstance(value, tvm.ir.Var)
        return self._node("ir.Var" if is_var else type(value).__tvm_ffi_type_info__.type_key, data)

    def _global(self, var: Any) -> _Steps:
        if var.name_hint not in self._globals:
            function, around = self._library.definition(var), self._seen
            self._seen = {}
            name, span, type_ = yield from _each([f"kernel{len(self._globals)}", None, function.ty])
            self._seen = around
            index = self._node("ir.GlobalVar", {"name_hint": name, "span": span, "ty": type_})
            self._globals[var.name_hint] = index
            self._pending.append((index, function))
        return self._globals[var.name_hint]


def _each(items: Iterable[Any]) -> Generator[Any, int, list[int]]:
    indices = []
    for item in items:
        indices.append((yield item))
    return indices


def read_payload(payload: bytes) -> tuple[list[Any], Any, dict[Any, Any]]:
    """The parameters, the expression and the kernels by name. Refuses what calls outside them."""
    try:
        graph = json.loads(payload)
        for node in graph["nodes"]:
            _vet(node["type"], node["data"])
        _vet_packed_calls(graph["nodes"])
        # TVM gets what was vetted, not text that its parser might read otherwise.
        params, expr, kernels = tvm_ffi.serialization.from_json_graph_str(json.dumps(graph))
        return list(params), expr, dict(zip(kernels[::2], kernels[1::2], strict=True))
    except (
        AttributeError,
        LookupError,
        RecursionError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        problem = f"TVM {tvm.__version__} cannot read the call's payload: {error}"
        raise CannotRun(f"{problem}; load the model from TVM again") from error


def _vet(kind: str, data: Any) -> None:
    if kind == "relax.expr.ExternFunc":
        _refuse("calls a packed function")
    if kind == "ir.Op" and not _is_self_contained(data):
        _refuse(f"calls {data}")
    if kind == "ffi.String" and data.startswith(_IMPORTING_PRAGMAS):
        _refuse(f"uses {data}")
    if kind not in _NODES and not kind.startswith(_NODE_FAMILIES):
        _refuse(f"holds a {kind}")


def _refuse(found: str) -> NoReturn:
    raise CannotRun(
        f"irtest will not run a TVM call that {found}, since that can reach other code; "
        'pass the IRModule itself with runtime="tvm"'
    )


def _vet_packed_calls(nodes: Sequence[Any]) -> None:
    """A kernel may call TVM's own sorts, and no other packed function."""
    for call in (node["data"] for node in nodes if node["type"] == "ir.Call"):
        if nodes[call["op"]]["data"] == _CALL_PACKED:
            target = nodes[nodes[call["args"]]["data"][0]]
            is_named = target["type"] == "ir.StringImm"
            if not is_named or nodes[target["data"]["value"]]["data"] not in _SORTS:
                _refuse("calls a packed function")


def _is_self_contained(op: str) -> bool:
    if op.startswith("relax."):
        return op in _KERNEL_CALLS or not op.startswith(_REACH_OUTSIDE)
    return op.startswith("prim.") or op in _KERNEL_OPS
