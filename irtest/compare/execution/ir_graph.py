"""Cuts a model that only our IR can express in parts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from attrs import evolve

from irtest.base.errors import Error
from irtest.codegen import to_onnx
from irtest.compare.execution.source_graph import Key, Node, Part, SourceGraph, Values
from irtest.compare.proof.graph import Graph, body_of
from irtest.compare.rounding.runs import Meter, Trial
from irtest.compare.search.probes import Probe
from irtest.ir import Atom, Binding, Builder, Call, Function, Module, TensorType, Var
from irtest.ir.dtypes import Array
from irtest.ir.signatures import result_leaves, tensor_type
from irtest.ops.evaluator import symbol_sizes
from irtest.passes.rewriter import Rewriter, Scope


class Reference:
    """Our own run of a function on one input."""

    def __init__(self, function: Function, arrays: Sequence[Array], meter: Meter) -> None:
        builder = Builder()
        self.outputs: list[Atom] = result_leaves(builder, function.result)
        self.graph = Graph(function.params, (*function.bindings, *builder.function(()).bindings))
        sizes = symbol_sizes(function.params, arrays)
        self.trial, self.meter = Trial(tuple(arrays), sizes, "the given input", given=True), meter

    @cached_property
    def probe(self) -> Probe:
        return Probe(self.graph, self.trial, self.meter, self.graph.bindings.values())

    def run(self, replaced: Mapping[Any, Array]) -> dict[Any, Array]:
        """Every tensor by its variable. Only what `replaced` can change is computed again."""
        values, changed = {**self.probe.values, **replaced}, set(replaced)
        for var, binding in self.graph.bindings.items():
            if var not in replaced and not changed.isdisjoint(self.graph.reads[var]):
                self.probe.compute(binding, values)
                changed.add(var)
        return {var: x for var, x in values.items() if isinstance(x, np.ndarray)}


def names_of(var: Var) -> Sequence[str]:
    return var.sources or (var.name,)


def op_of(binding: Binding) -> str:
    """Empty where a binding only names or unpacks a value."""
    expr = binding.value
    if isinstance(expr, Call):
        return expr.attrs.get("label", expr.op.name)
    return kind.lower() if (kind := type(expr).__name__) in ("If", "Loop") else ""


class IrGraph(SourceGraph):
    def __init__(self, reference: Reference) -> None:
        self._reference, graph = reference, reference.graph
        self._bindings = list(graph.bindings.values())
        nodes = [
            Node(op_of(x), names_of(x.var), graph.reads[x.var], [x.var], x.var in graph.varying)
            for x in self._bindings
        ]
        super().__init__(nodes, graph.params, reference.outputs)

    def run(self, replaced: Values) -> Values:
        return self._reference.run(replaced)

    def model(self, part: Part) -> tuple[Any, Any]:
        """At the sizes of this call, since its inputs need not show what the symbols stand for."""
        inputs: Any = part.inputs
        outputs: Any = part.outputs
        body = body_of(inputs, (self._bindings[at] for at in part.nodes), outputs)
        b = Rewriter()
        params = [b.adopt(self._fixed(var, at)) for at, var in enumerate(inputs)]
        b.function(b.copy_body(body, params, Scope(Module(()), self._reference.trial.sizes)))
        return b.module(), None

    def _fixed(self, var: Var, position: int) -> Var:
        type_ = TensorType(tensor_type(var).dtype, self.values[var].shape)
        return evolve(var, name=f"input_{position}", type=type_)

    def saved(self, part: Part) -> tuple[str, bytes, dict[str, Array]] | None:
        keys: Sequence[Key] = part.inputs
        with suppress(Error, ValueError):
            model = to_onnx(self.model(part)[0])
            named = zip(model.graph.input, keys, strict=True)
            return ".onnx", model.SerializeToString(), {x.name: self.values[k] for x, k in named}
        return None
