"""Our IR as an edit graph. The wires are its variables, and its constants."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from itertools import groupby
from typing import Any

from attrs import evolve, frozen

from irtest import ir
from irtest.compare import ordinary_inputs
from irtest.fuzz.editing.edit_graph import EditGraph, EditNode, Wire
from irtest.ir import dims, types, verify, walk
from irtest.ir.dtypes import Array
from irtest.ir.names import Hint
from irtest.ops.evaluator import Evaluator, symbol_sizes
from irtest.passes import inline_functions
from irtest.passes.rebuild import with_parts


@frozen(eq=False)
class _Placed:
    binding: ir.Binding
    block: ir.Block


class IrEditor:
    def __init__(self, module: ir.Module) -> None:
        self._module = module
        self._function = module.public[0]
        self._names: dict[Wire, str] = {}
        self.first = self._open(self._function)

    def _open(self, function: ir.Function) -> EditGraph:
        nodes = [_node(binding, block) for block in function.blocks for binding in block.bindings]
        outputs = tuple(walk.flatten([function.result]))
        for wire, name in zip(outputs, function.outputs, strict=False):
            self._names.setdefault(wire, name)
        wires: list[Any] = [*outputs, *(w for node in nodes for w in (*node.inputs, *node.outputs))]
        return EditGraph(
            inputs={param: param.type for param in function.params},
            constants={wire: wire.data for wire in wires if isinstance(wire, ir.Constant)},
            nodes=tuple(nodes),
            outputs=outputs,
            types={wire: wire.type for wire in (*function.params, *wires)},
        )

    def build(self, graph: EditGraph) -> tuple[ir.Module, EditGraph]:
        module = self._assembled(graph)[0]
        verify(module)
        return module, self._open(module.by_name[self._function.name])

    def _assembled(self, graph: EditGraph) -> tuple[ir.Module, _Copier]:
        copier = _Copier(graph)
        b = copier.builder
        b.functions.update((f.name, f) for f in self._called(graph))
        for wire, type_ in graph.inputs.items():
            assert isinstance(wire, ir.Var)
            taken = {param.name for param in copier.values.values() if isinstance(param, ir.Var)}
            name = _unused("x" if isinstance(wire.name, Hint) else wire.name, taken)
            copier.values[wire] = b.param(name, types.substitute(type_, graph.sizes))
        for block, nodes in groupby(graph.nodes, lambda node: node.source.block):
            with b.block(block.dataflow):
                for node in nodes:
                    copier.bind(node.source.binding)
        wires: Any = graph.outputs
        results = tuple(map(copier.atom, wires))
        names: list[str] = []
        for wire in wires:
            names.append(_unused(self._names.get(wire, "y"), names))
        is_named = self._function.outputs and len(names) == len(
            types.leaves(ir.TupleExpr(results).type)
        )
        b.function(
            results[0] if len(results) == 1 else results,
            self._function.name,
            names if is_named else (),
            attrs=self._function.attrs,
        )
        return b.module(), copier

    def _called(self, graph: EditGraph) -> list[ir.Function]:
        pending: list[Any] = [[node.source.binding for node in graph.nodes]]
        called = set()
        while pending:
            for binding in walk.all_bindings(pending.pop()):
                call = binding.value
                if isinstance(call, ir.FunctionCall) and call.function not in called:
                    called.add(call.function)
                    pending.append(self._module.by_name[call.function].bindings)
        return [evolve(f, public=False) for f in self._module.functions if f.name in called]

    def sample(self, graph: EditGraph) -> Mapping[Wire, Array]:
        module, copier = self._assembled(graph)
        function, evaluator = module.main, Evaluator(module)
        arguments = list(ordinary_inputs(module).values())
        sizes = symbol_sizes(function.params, arguments)
        env = dict(zip(function.params, arguments, strict=True))
        for binding in function.bindings:
            env[binding.var] = evaluator.evaluate(binding.var, binding.value, env, sizes)
        return {wire: env[var] for wire, var in copier.values.items() if var in env}

    def unwrapped(self, graph: EditGraph) -> Iterator[EditGraph]:
        if self._called(graph):
            yield self._open(inline_functions(self.build(graph)[0]).main)
        for at, node in enumerate(graph.nodes):
            binding, block = node.source.binding, node.source.block
            for body in walk.bodies_of(binding.value) if isinstance(binding.value, ir.If) else ():
                inner = [*body.bindings, ir.Binding(binding.var, body.result)]
                spliced = [_node(item, block) for item in inner]
                yield evolve(graph, nodes=(*graph.nodes[:at], *spliced, *graph.nodes[at + 1 :]))


def _unused(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _node(binding: ir.Binding, block: ir.Block) -> EditNode:
    expr = binding.value
    is_call = isinstance(expr, ir.Call)
    name = expr.op.name if isinstance(expr, ir.Call) else type(expr).__name__.lower()
    return EditNode(
        name,
        tuple(walk.reads(expr)),
        (binding.var,),
        _Placed(binding, block),
        settings=expr.attrs if isinstance(expr, ir.Call) else None,
        reads_only_shapes=name == "shape_of",
        is_op=is_call or isinstance(expr, ir.If | ir.Loop | ir.FunctionCall),
    )


class _Copier:
    """Emits bindings anew, with the graph's edits carried out."""

    def __init__(self, graph: EditGraph) -> None:
        self.builder = ir.Builder()
        self.values: dict[Wire, Any] = {}
        self._graph = graph

    def atom(self, atom: ir.Atom) -> ir.Atom:
        if isinstance(atom, ir.TupleExpr):
            return ir.TupleExpr(tuple(map(self.atom, atom.fields)))
        wire: Any = self._graph.resolved(atom)
        if wire in self._graph.constants:
            return ir.Constant(self._graph.constants[wire], wire.name)
        if isinstance(wire, ir.ShapeExpr):
            return self.builder.atom(
                [dims.substitute(size, self._graph.sizes) for size in wire.dims]
            )
        return self.values[wire] if isinstance(wire, ir.Var) else wire

    def bind(self, binding: ir.Binding) -> None:
        self.values[binding.var] = self._emit(binding.value, binding.var.name)

    def _emit(self, expr: ir.Expr, name: str) -> ir.Atom:
        b, operands = self.builder, list(map(self.atom, walk.operands_of(expr)))
        if isinstance(expr, ir.If):
            then, otherwise = expr.then, expr.otherwise
            return b.if_(operands[0], lambda: self._body(then), lambda: self._body(otherwise), name)
        if isinstance(expr, ir.Loop):
            trips, condition, *state = operands
            body = expr.body
            return b.loop(trips, condition, state, lambda *given: self._body(body, *given), name)
        return b.emit(with_parts(expr, operands), name)

    def _body(self, body: ir.Body, *arguments: ir.Atom) -> ir.Atom:
        self.values.update(zip(body.params, arguments, strict=True))
        for block in body.blocks:
            with self.builder.block(block.dataflow):
                for binding in block.bindings:
                    self.bind(binding)
        return self.atom(body.result)
