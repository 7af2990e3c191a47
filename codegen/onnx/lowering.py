"""Walks a function and drafts its ONNX graph. Calls are inlined and tuples are taken apart."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

from attrs import define, field

from irtest import ir
from irtest.base.errors import CannotRun, Error

# Importing a family of converters puts them in the table.
from irtest.codegen.onnx import elementwise, layers, movement, opaque, spatial  # noqa: F401
from irtest.codegen.onnx.draft import Draft, DraftGraph, Value
from irtest.codegen.onnx.dtypes import carrying_opset
from irtest.codegen.onnx.table import CONVERTERS
from irtest.ir import dims, types, walk
from irtest.ops.control import flatten

Nested: TypeAlias = Any
"""A `Value`, or a tuple of nested ones."""


class NotExportable(CannotRun):
    """ONNX has no way to say what the module says."""


@define
class ExportScope:
    """One inlined copy of a function."""

    sites: dict[str, tuple[Value, int]]
    """The value and the axis that give each symbol its size."""
    keeps_names: bool
    """False in a function that is called twice, whose inner names would be ambiguous."""
    values: dict[ir.Var, Nested] = field(factory=dict)


def _nest(type_: ir.Type, values: Iterator[Value]) -> Nested:
    if isinstance(type_, ir.TensorType):
        return next(values)
    return tuple(_nest(item, values) for item in type_.fields)


def _inputs(param: ir.Var) -> Iterator[Value]:
    for at, leaf in enumerate(types.leaves(param.type)):
        name = param.name if isinstance(param.type, ir.TensorType) else f"{param.name}.{at}"
        yield Value(leaf.dtype, leaf.shape, wishes=(name,), stem=name)


class Exporter:
    def __init__(self, module: ir.Module, draft: Draft) -> None:
        self._module = module
        self._g = draft
        self._constants: dict[int, Value] = {}
        bindings = (b for f in module.functions for b in walk.all_bindings(f.bindings))
        calls = (b.value for b in bindings if isinstance(b.value, ir.FunctionCall))
        self._calls = Counter(call.function for call in calls)

    def main(self, function: ir.Function) -> DraftGraph:
        graph = self._g.graph
        result = self._function(function, self._parameters(function, graph), keeps_names=True)
        graph.outputs = list(flatten([result]))
        return graph

    def _parameters(self, body: ir.Body, graph: DraftGraph) -> list[Nested]:
        arguments = [_nest(param.type, _inputs(param)) for param in body.params]
        graph.inputs = list(flatten(arguments))
        return arguments

    def _function(
        self, function: ir.Function, arguments: Sequence[Nested], keeps_names: bool
    ) -> Nested:
        found = types.symbol_sites(param.type for param in function.params)
        sites = {name: (arguments[position], axis) for name, (position, axis) in found.items()}
        return self._body(function, arguments, ExportScope(sites, keeps_names))

    def _body(self, body: ir.Body, arguments: Sequence[Nested], scope: ExportScope) -> Nested:
        for param, argument in zip(body.params, arguments, strict=True):
            _learn_shapes(argument, param.type)
            scope.values[param] = argument
        outer = self._g.stem
        for binding in self._bindings(body):
            var = binding.var
            is_named = scope.keeps_names and bool(var.sources)
            self._g.stem = outer
            if is_named:
                self._g.stem = var.name if var.name in var.sources else var.sources[-1]
            scope.values[var] = result = self._binding(binding, scope)
            _learn_shapes(result, var.type)
            if is_named and isinstance(result, Value):
                _pass_on_names(var, result)
        self._g.stem = outer
        return self._atom(body.result, scope)

    def _bindings(self, body: ir.Body) -> Iterable[ir.Binding]:
        """The bindings to convert. A subclass that writes several as one node leaves some out."""
        return body.bindings

    def _binding(self, binding: ir.Binding, scope: ExportScope) -> Nested:
        expr, var = binding.value, binding.var
        operands = [self._atom(atom, scope) for atom in walk.operands_of(expr)]
        if isinstance(expr, ir.Call):
            return _nest(var.type, flatten([self._call(expr, operands, var)]))
        if isinstance(expr, ir.FunctionCall):
            keeps_names = scope.keeps_names and self._calls[expr.function] == 1
            return self._function(self._module.by_name[expr.function], operands, keeps_names)
        if isinstance(expr, ir.TupleItem):
            return operands[0][expr.index]
        if isinstance(expr, ir.If):
            return self._if(expr, operands[0], var.type, scope)
        if isinstance(expr, ir.Loop):
            return self._loop(expr, operands, var.type, scope)
        if isinstance(expr, ir.Var) and isinstance(operands[0], Value):
            return self._g.copy(operands[0])
        return operands[0]

    def _call(self, call: ir.Call, operands: Sequence[Value], var: ir.Var) -> Nested:
        try:
            if call.op.name not in CONVERTERS:
                raise Error("no ONNX op is known to do the same")
            return CONVERTERS[call.op.name](self._g, *operands, **call.attrs)
        except Error as error:
            raise NotExportable(f"cannot export {call.op.name} at {var.place}: {error}") from error

    def _if(self, expr: ir.If, condition: Value, type_: ir.Type, scope: ExportScope) -> Nested:
        branches = {}
        for name, body in (("then_branch", expr.then), ("else_branch", expr.otherwise)):
            with self._g.nested() as branches[name]:
                self._finish(flatten([self._body(body, (), scope)]))
        return self._control("If", [condition], branches, type_)

    def _loop(
        self, loop: ir.Loop, operands: Sequence[Nested], type_: ir.Type, scope: ExportScope
    ) -> Nested:
        g = self._g
        trips, condition = g.cast(g.scalar(operands[0]), "int64"), g.scalar(operands[1])
        with g.nested() as graph:
            arguments = self._parameters(loop.body, graph)
            graph.inputs.insert(1, Value("bool", (), stem="keep_going"))
            again, *results = flatten(self._body(loop.body, arguments, scope))
            self._finish([g.scalar(again), *results])
        inputs = [trips, condition, *flatten(operands[2:])]
        return self._control("Loop", inputs, {"body": graph}, type_)

    def _finish(self, results: Iterable[Value]) -> None:
        """Set the outputs of a subgraph, each of which must come from a node of its own there."""
        graph = self._g.graph
        unused = {value for node in graph.nodes for value in node.outputs}
        for value in results:
            graph.outputs.append(value if value in unused else self._g.copy(value))
            unused.discard(value)

    def _control(
        self, op_type: str, inputs: Sequence[Value], graphs: dict[str, DraftGraph], type_: ir.Type
    ) -> Nested:
        dtypes = [leaf.dtype for leaf in types.leaves(type_)]
        for dtype in dtypes:
            self._g.need(carrying_opset(dtype, op_type))
        outputs = self._g.append(op_type, inputs, dtypes, **graphs).outputs if dtypes else []
        return _nest(type_, iter(outputs))

    def _atom(self, atom: ir.Atom, scope: ExportScope) -> Nested:
        if isinstance(atom, ir.Var):
            return scope.values[atom]
        if isinstance(atom, ir.Constant):
            return self._constant(atom)
        if isinstance(atom, ir.ShapeExpr):
            return self._shape(atom, scope)
        return tuple(self._atom(item, scope) for item in atom.fields)

    def _constant(self, constant: ir.Constant) -> Value:
        if not constant.name and constant.data.size <= Draft.SHARED_SIZE:
            return self._g.constant(constant.data)
        if id(constant) not in self._constants:
            wishes, stem = ((constant.name,), constant.name) if constant.name else ((), "weight")
            dtype, shape = constant.type.dtype, constant.type.shape
            self._constants[id(constant)] = Value(dtype, shape, constant.data, None, wishes, stem)
        return self._constants[id(constant)]

    def _shape(self, shape: ir.ShapeExpr, scope: ExportScope) -> Value:
        g = self._g

        def named(symbol: dims.Symbol) -> Value:
            if symbol.name not in scope.sites:
                raise NotExportable(f"no input has an axis of size {symbol.name!r}")
            return g.size_of(*scope.sites[symbol.name])

        apply = partial(g.once, _apply_to_sizes)
        if all(isinstance(dim, int) for dim in shape.dims):
            return g.constant(list(shape.dims))
        parts = [dims.interpret(dim, lambda n: g.constant([n]), named, apply) for dim in shape.dims]
        result = parts[0] if len(parts) == 1 else g.once(Draft.node, "Concat", *parts, axis=0)
        result.shape = shape.type.shape
        return result


def _apply_to_sizes(g: Draft, function: str, p: Value, q: Value) -> Any:
    if function == "broadcast":
        return g.Where(g.Equal(p, 1), q, p)
    return CONVERTERS[dims.OP_NAMES.get(function, function)](g, p, q)


def _pass_on_names(var: ir.Var, value: Value) -> None:
    """Name `value` after `var`. A later binding of it, such as a function's call, renames it."""
    if value.producer is not None or not (value.wishes or value.sources):
        value.sources = var.sources
        if var.name in var.sources:
            value.wishes = (var.name, *value.wishes[-1:])


def _learn_shapes(nested: Nested, type_: ir.Type) -> None:
    for value, leaf in zip(flatten([nested]), types.leaves(type_), strict=True):
        if value.shape is None:
            value.shape = leaf.shape
