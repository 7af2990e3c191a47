"""Cuts the graph that `torch.compile` hands to a backend, in the ops that the backend sees."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import fx, nn
from torch.fx.graph_module import _format_import_block
from torch.package.importer import sys_importer
from torch.utils import _pytree as pytree

from irtest.compare.execution.source_graph import Node, Part, SourceGraph, Values
from irtest.frontends.torch.eager.calls import seeded
from irtest.frontends.torch.modules.captured import Captured
from irtest.frontends.torch.sources import source_name
from irtest.frontends.torch.tensors import to_array, to_tensor
from irtest.ir.dtypes import Array

_SCRIPT = """\
\"\"\"The part of a model that compiles to something else than it computes in eager PyTorch.\"\"\"

from pathlib import Path

import numpy
{imports}

ARRAYS = numpy.load(Path(__file__).with_suffix(".npz"))


class Part(torch.nn.Module):
    def __init__(self):
        super().__init__()
        for name in {weights!r}:
            setattr(self, name, torch.nn.Parameter(torch.from_numpy(ARRAYS[name]), False))

    {forward}


def part():
    return Part(), tuple(torch.from_numpy(ARRAYS[name]) for name in {inputs!r})


if __name__ == "__main__":
    compiled = torch.compile(Part(), dynamic={dynamic})  # Add your backend and options here.
    torch.testing.assert_close(compiled(*part()[1]), Part()(*part()[1]))
"""


class _Recorder(fx.Interpreter):
    """Keeps a copy of each tensor, since a later node may write to it."""

    def __init__(self, module: fx.GraphModule, replaced: Values) -> None:
        super().__init__(module)
        self.replaced, self.extra_traceback = replaced, False
        self.results: dict[fx.Node, Any] = {}

    def run_node(self, n: fx.Node) -> Any:
        result = super().run_node(n)
        if n in self.replaced:
            result = torch.empty_like(result).copy_(to_tensor(self.replaced[n]))
        is_copied = torch.is_tensor(result) and not isinstance(result, nn.Parameter)
        self.results[n] = result.clone() if is_copied else result
        return result


class FxGraph(SourceGraph):
    def __init__(self, call: Captured) -> None:
        self.call, graph = call, call.module.graph
        self._results = results = self._recorded({})
        given = graph.find_nodes(op="placeholder")
        self._weights = {x for x in given if isinstance(results[x], nn.Parameter)}
        inputs = [x for x in given if torch.is_tensor(results[x]) and x not in self._weights]
        # Sizes become numbers, and what only switches a mode is left out.
        self._numbers = {x: y for x, y in results.items() if _is_plain(y)}
        self._originals = [x for x in graph.nodes if x.op not in ("placeholder", "output")]
        self._originals = [x for x in self._originals if x not in self._numbers]
        varying, nodes = set(inputs), []
        for node in self._originals:
            reads = [x for x in node.all_input_nodes if x not in self._numbers]
            varying.update([] if varying.isdisjoint(reads) else [node])
            op = getattr(node.target, "__name__", str(node.target))
            gives = [] if results[node] is None else [node]
            nodes.append(Node(op, [source_name(node)], reads, gives, node in varying))
        super().__init__(nodes, inputs, graph.output_node().all_input_nodes)

    def _recorded(self, replaced: Values) -> dict[fx.Node, Any]:
        recorder = _Recorder(self.call.module, replaced)
        with torch.no_grad(), seeded(0):
            recorder.run(*self.call.fresh_arguments())
        return recorder.results

    def run(self, replaced: Values) -> Values:
        results = self._recorded(replaced) if replaced else self._results
        tensors = ((x, y) for x, y in results.items() if torch.is_tensor(y))
        return {x: to_array(y) for x, y in tensors if x not in self._weights}

    def model(self, part: Part) -> tuple[Any, Any]:
        graph, root = fx.Graph(), nn.Module()
        inputs: Any = part.inputs
        outputs: Any = part.outputs
        copies: dict[fx.Node, Any] = {
            **self._numbers,
            **{x: graph.placeholder(x.name) for x in inputs},
        }
        for node in (self._originals[at] for at in part.nodes):
            for weight in (x for x in node.all_input_nodes if x not in copies):
                setattr(root, name := f"weight_{len(root.state_dict())}", self._results[weight])
                copies[weight] = graph.get_attr(name)
            if node.op in ("get_attr", "call_module"):
                setattr(root, str(node.target), getattr(self.call.module, str(node.target)))
            copies[node] = graph.node_copy(node, copies.__getitem__)
            copies[node].meta = {}
        graph.output(tuple(copies[x] for x in outputs))
        return fx.GraphModule(root, graph), tuple(to_tensor(self.values[x]) for x in inputs)

    def saved(self, part: Part) -> tuple[str, bytes, dict[str, Array]] | None:
        module, examples = self.model(part)
        if next(module.children(), None) is not None:
            return None
        code = copy.deepcopy(module.graph).python_code("self")
        names = [x.name for x in module.graph.find_nodes(op="placeholder")]
        weights: Mapping[str, torch.Tensor] = module.state_dict()
        script = _SCRIPT.format(
            imports=_format_import_block(code.globals, sys_importer),
            weights=list(weights),
            forward=code.src.strip().replace("\n", "\n    "),
            inputs=names,
            dynamic=self.call.is_dynamic,
        )
        tensors = {**dict(zip(names, examples, strict=True)), **weights}
        return ".py", script.encode(), {name: to_array(x) for name, x in tensors.items()}


def _is_plain(result: Any) -> bool:
    leaves = [result] if isinstance(result, torch.Size) else pytree.tree_leaves(result)
    return all(isinstance(leaf, int | float | torch.Size) for leaf in leaves)
