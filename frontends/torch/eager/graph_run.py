"""Runs a traced graph in PyTorch, node by node, on copies of all that it could write to."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import GraphModule, Interpreter, Node
from torch.utils import _pytree as pytree

from irtest.frontends.torch.eager.calls import UNINITIALISED, Example, copied, seeded
from irtest.frontends.torch.eager.undo import Backup, is_plain
from irtest.frontends.torch.memory import share_memory

Key = tuple[str, int | str]
"""An "output" or an "input" by its position, or "state" by its label."""
Results = dict[Key, Any]

_ULPS = 4
_PROBES = 4


def has_loop(module: torch.nn.Module) -> bool:
    nodes = (node for x in module.modules() if isinstance(x, GraphModule) for node in x.graph.nodes)
    return any(node.target is torch.ops.higher_order.while_loop for node in nodes)


class GraphRun:
    """`values` has the results of the nodes `kept`, and `probes` those of the nodes `probed` on
    operands that are rounded otherwise. With `jitter`, every node's result is.
    """

    def __init__(self, kept: Collection[Node], probed: Collection[Node], jitter: int) -> None:
        self._kept, self._probed, self._jitter = kept, probed, jitter
        self._generator = torch.Generator().manual_seed(jitter)
        self.values: dict[Node, list[Any]] = {}
        self.probes: dict[Node, list[list[Any]]] = {}
        self.results: Results = {}

    def graph(self, module: GraphModule, arguments: Any) -> Any:
        interpreter = Interpreter(module)
        interpreter.extra_traceback = False
        plain = interpreter.run_node

        def run_node(n: Node) -> Any:
            if n.op != "call_function":
                return plain(n)
            return self._call(n, *interpreter.fetch_args_kwargs_from_env(n))

        interpreter.run_node = run_node  # type: ignore[method-assign]
        return interpreter.run(*arguments, enable_io_processing=False)

    def _call(self, node: Node, args: Any, kwargs: Any) -> Any:
        function: Any = node.target
        if function is torch.ops.higher_order.wrap_with_set_grad_enabled:
            return self.graph(args[1], args[2:])
        if node in self._probed:
            self.probes[node] = []
            for seed in range(_PROBES):
                moved = pytree.tree_map(lambda x: self._moved(copied(x)), (args, kwargs))
                with suppress(Exception), seeded(seed + 1):
                    self.probes[node].append(pytree.tree_leaves(function(*moved[0], **moved[1])))
        result = function(*args, **kwargs)
        if getattr(function, "__name__", "").partition(".")[0] in UNINITIALISED:
            result.zero_()
        if node in self._kept:
            self.values[node] = list(map(copied, pytree.tree_leaves(result)))
        if not self._jitter:
            return result
        operands = list(filter(is_plain, pytree.tree_leaves((args, kwargs))))

        def moved_if_new(x: Any) -> Any:
            return (
                x
                if not is_plain(x) or any(share_memory(x, y) for y in operands)
                else self._moved(x)
            )

        return pytree.tree_map(moved_if_new, result)

    def _moved(self, x: Any) -> Any:
        if not is_plain(x) or not x.is_floating_point() or x.element_size() < 2:
            return x
        noise = torch.rand(x.shape, generator=self._generator, dtype=torch.float64) * 2 - 1
        factor = 1 + noise.to(x.device) * _ULPS * torch.finfo(x.dtype).eps
        largest = torch.finfo(x.dtype).max
        moved = torch.where(x.isfinite(), (x * factor).clamp(-largest, largest), x)
        return torch.empty_like(x).copy_(moved)


def run_graph(
    program: ExportedProgram,
    example: Example,
    kept: Collection[Node] = (),
    probed: Collection[Node] = (),
    jitter: int = 0,
) -> GraphRun:
    run, signature = GraphRun(kept, probed, jitter), program.graph_signature
    weights, leaves = {**program.state_dict, **program.constants}, list(map(copied, example.leaves))
    given = iter(leaves)
    specs = signature.input_specs
    arguments = [
        next(given) if x.kind is InputKind.USER_INPUT else weights[x.target] for x in specs
    ]
    backup = Backup(weights.values(), lazily=True)
    try:
        with seeded(example.seed + jitter), torch.no_grad(), backup.watching():
            results = run.graph(program.graph_module, arguments)
        found: Results = {("state", name): x for name, x in weights.items() if backup.is_written(x)}
        found |= {("input", at): x for at, x in enumerate(leaves) if torch.is_tensor(x)}
        outputs = []
        for spec, result in zip(signature.output_specs, results, strict=True):
            if spec.kind is OutputKind.BUFFER_MUTATION:
                found["state", str(spec.target)] = result
            elif spec.kind is OutputKind.USER_INPUT_MUTATION:
                found["input", signature.user_inputs.index(spec.target)] = result
            elif result is not None:
                outputs.append(result)
        found |= {("output", at): x for at, x in enumerate(outputs)}
        run.results = {key: copied(x) for key, x in found.items()}
    finally:
        backup.restore()
    return run
