"""Our IR as an edit graph. The wires are its variables, and its constants."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from itertools import groupby
from typing import Any

from attrs import evolve, frozen

from irtest import ir
from irtest.compare import ordinary_inputs
from irtest.fuzz.editing.edit_graph import EditGraph, EditNode, Wire
from irtest.ir import types, verify, walk
from irtest.ir.dtypes import Array
from irtest.ir.names import Hint
from irtest.ops.evaluator import Evaluator, symbol_sizes
from irtest.passes import inline_functions
from irtest.passes.rewriter import Rewriter, Scope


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

    def _assembled(self, graph: EditGraph) -> tuple[ir.Module, Mapping[ir.Var, Any]]:
        """The module, and what each variable of the graph has become in it."""
        b, scope = _Copier(graph), Scope(self._module, graph.sizes)
        b.functions.update((f.name, f) for f in self._called(graph))
        for wire, type_ in graph.inputs.items():
            assert isinstance(wire, ir.Var)
            taken = {param.name for param in scope.values.values() if isinstance(param, ir.Var)}
            name = _unused("x" if isinstance(wire.name, Hint) else wire.name, taken)
            scope.values[wire] = b.param(name, types.substitute(type_, graph.sizes))
        for block, nodes in groupby(graph.nodes, lambda node: node.source.block):
            with b.block(block.dataflow):
                for binding in (node.source.binding for node in nodes):
                    scope.values[binding.var] = b.copy_binding(binding, scope)
        wires: Any = graph.outputs
        results = tuple(b.copy_atom(wire, scope) for wire in wires)
        names: list[str] = []
        for wire in wires:
            names.append(_unused(self._names.get(wire, "y"), names))
        is_flat = len(names) == len(types.leaves(ir.TupleExpr(results).type))
        b.function(
            results[0] if len(results) == 1 else results,
            self._function.name,
            names if self._function.outputs and is_flat else (),
            attrs=self._function.attrs,
        )
        return b.module(), scope.values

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
        module, values = self._assembled(graph)
        function, evaluator = module.main, Evaluator(module)
        arguments = list(ordinary_inputs(module).values())
        sizes = symbol_sizes(function.params, arguments)
        env = dict(zip(function.params, arguments, strict=True))
        for binding in function.bindings:
            env[binding.var] = evaluator.evaluate(binding.var, binding.value, env, sizes)
        return {wire: env[var] for wire, var in values.items() if var in env}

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


class _Copier(Rewriter):
    """Emits bindings anew, with the graph's edits carried out."""

    def __init__(self, graph: EditGraph) -> None:
        super().__init__()
        self._graph = graph

    def copy_atom(self, atom: ir.Atom, scope: Scope) -> ir.Atom:
        wire: Any = self._graph.resolved(atom)
        if wire in self._graph.constants:
            return ir.Constant(self._graph.constants[wire], wire.name)
        return super().copy_atom(wire, scope)
