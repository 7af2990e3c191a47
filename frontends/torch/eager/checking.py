"""Holds a lowering against real calls of the model that it was traced from.

Where the two part, the traced graph is run by PyTorch as well. If that is not the model, tracing
lost something. If it is, each op of ours is given PyTorch's operands, which tells a wrong rule
from rounding that a deep or chaotic model has grown.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from attrs import evolve, frozen
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind
from torch.fx import Node

from irtest.frontends.torch import values
from irtest.frontends.torch.eager.agreement import agree, tolerance_of
from irtest.frontends.torch.eager.calls import Call, CallFailed, Example, call_once, export_flags
from irtest.frontends.torch.eager.graph_run import Key, Results, has_loop, run_graph
from irtest.frontends.torch.errors import first_line
from irtest.frontends.torch.sources import source_name
from irtest.frontends.torch.tensors import to_array
from irtest.ir import Call as OpCall
from irtest.ir import CannotRun, Error, LimitExceeded, Module, RunError, Var, limits, types
from irtest.ir.op import Value
from irtest.ops.control import flatten
from irtest.ops.evaluator import Evaluator

_PROBES = 3
# PyTorch leaves the order of equal elements open.
_RANKINGS = ("topk", "sort", "argsort")


@frozen(eq=False)
class Source:
    """The model behind a program, a call of it, and the labels of the state that it keeps."""

    model: Any
    call: Call
    state: Collection[str]


SOURCES: WeakKeyDictionary[ExportedProgram, Source] = WeakKeyDictionary()


@frozen(eq=False)
class Lowering:
    module: Module
    made: Mapping[Var, tuple[Node, int]]
    """Which of its values is which result of which node."""
    random: Collection[Node]
    targets: Mapping[Var, Key]
    """What each `write` is to."""
    cases: Sequence[Mapping[Any, int]]
    """Sizes at which it takes another path, since one of them is 1."""


def checked(program: ExportedProgram, lower: Callable[[Collection[Node]], Lowering]) -> Module:
    """`lower(nodes)` leaves `nodes` to PyTorch."""
    distrusted: set[Node] = set()
    lowering = lower(distrusted)
    if (source := SOURCES.get(program)) is None:
        return lowering.module
    for call in _calls(program, source, lowering):
        trial = _Trial(program, source, call, lowering)
        if trial.is_met(lowering):
            continue
        trial.check_trace()
        if wrong := trial.wrong_nodes(lowering):
            distrusted |= wrong
            lowering = lower(distrusted)
            if wrong := trial.wrong_nodes(lowering):
                where = min(map(source_name, wrong))
                raise Error(f"cannot lower {where}: it gives other values than in PyTorch")
    return lowering.module


def _calls(program: ExportedProgram, source: Source, lowering: Lowering) -> Iterator[Call]:
    yield source.call
    example = source.call.example
    others = [_resized(program, example, sizes) for sizes in lowering.cases]
    others += [example.varied()] if example.is_degenerate() else []
    # A loop may never end on inputs that the user did not choose.
    for other in () if has_loop(program.graph_module) else others:
        with suppress(CallFailed):
            yield call_once(source.model, other)


def _input_nodes(program: ExportedProgram) -> list[tuple[Node, Any]]:
    pairs = zip(program.graph.nodes, program.graph_signature.input_specs, strict=False)
    return [(node, spec) for node, spec in pairs if spec.kind is InputKind.USER_INPUT]


def _resized(program: ExportedProgram, example: Example, sizes: Mapping[Any, int]) -> Example:
    def cut(leaf: Any, node: Node) -> Any:
        if not torch.is_tensor(leaf):
            return leaf
        return leaf[tuple(slice(values.concrete(n)) for n in node.meta["val"].shape)].contiguous()

    with values.assuming(sizes):
        nodes = (node for node, _ in _input_nodes(program))
        return evolve(example, leaves=list(map(cut, example.leaves, nodes)))


class _OurRun(Evaluator):
    """With `forced`, each result of a node is set beside PyTorch's, which then takes its place."""

    def __init__(self, lowering: Lowering, forced: Mapping[Node, Sequence[Any]]) -> None:
        super().__init__(lowering.module)
        self.lowering, self.forced = lowering, forced
        self.results: Results = {}
        self.own: dict[tuple[Node, int], Value] = {}

    def evaluate(self, var: Var, expr: Any, env: Any, sizes: Any) -> Value:
        value = super().evaluate(var, expr, env, sizes)
        if var in self.lowering.targets:
            self.results[self.lowering.targets[var]] = value
        node, at = self.lowering.made.get(var, (None, 0))
        if node is None or at >= len(self.forced.get(node, ())):
            return value
        theirs = to_array(self.forced[node][at])
        if theirs.ndim != np.ndim(value) and self.lowering.cases:
            return value
        self.own[node, at] = value
        return theirs

    def on(self, arguments: Sequence[Any]) -> Results:
        with nullcontext() if limits.is_counting() else limits.applied():
            result = self.run(self.lowering.module.main, arguments)
        return self.results | {("output", at): x for at, x in enumerate(flatten([result]))}


class _Trial:
    def __init__(
        self, program: ExportedProgram, source: Source, call: Call, lowering: Lowering
    ) -> None:
        self.program, self.source, self.call = program, source, call
        leaves = zip(call.example.leaves, _input_nodes(program), strict=True)
        fed = (x for x, (_, spec) in leaves if not isinstance(spec.arg, ConstantArgument))
        self.arrays = [to_array(x) if torch.is_tensor(x) else np.array(x) for x in fed]
        calls = (x for x in lowering.module.main.bindings if isinstance(x.value, OpCall))
        self.tolerance = tolerance_of(t.dtype for x in calls for t in types.leaves(x.var.type))
        self.expected = self._results(call)
        self.start: Results = {("input", at): x for at, x in enumerate(call.example.leaves)}
        self.start |= {("state", x): slot.value for x, slot in call.before.slots.items()}

    def _results(self, call: Call) -> Results:
        results: Results = {("output", at): x for at, x in enumerate(call.outputs)}
        results |= {("input", at): x for at, x in enumerate(call.arguments) if torch.is_tensor(x)}
        labels = call.changed.keys() & set(self.source.state)
        return results | {("state", label): call.changed[label] for label in sorted(labels)}

    def _parting(
        self, found: Results, expected: Results, spread: Sequence[Results] = ()
    ) -> Key | None:
        """The first result that differs. What is not written to holds what it held."""
        for key, value in expected.items():
            ours, *others = (x.get(key, self.start.get(key)) for x in (found, *spread))
            if ours is None or not agree(ours, value, self.tolerance, others):
                return key
        return None

    def is_met(self, lowering: Lowering) -> bool:
        try:
            return self._parting(_OurRun(lowering, {}).on(self.arrays), self.expected) is None
        except (RunError, CannotRun, LimitExceeded):
            return False

    def check_trace(self) -> None:
        """Raises unless PyTorch makes of the traced graph what it makes of the model."""
        try:
            found = run_graph(self.program, self.call.example).results
        except Exception as error:
            raise self._untrue(f"it fails where the model runs ({first_line(error)})") from error
        if self._parting(found, self.expected) is None:
            return
        spread = []
        for seed in range(1, _PROBES + 1):
            with suppress(Exception):
                spread.append(run_graph(self.program, self.call.example, jitter=seed).results)
        if key := self._parting(found, self.expected, spread):
            kind, which = key
            name = _input_nodes(self.program)[which][0].name if kind == "input" else which  # type: ignore[index]
            what = f"output {name}" if kind == "output" else f"what is left in {name}"
            raise self._untrue(f"{what} comes out otherwise")

    def _untrue(self, symptom: str) -> Error:
        shapes = [list(x.shape) for x in self.call.example.leaves if torch.is_tensor(x)]
        return Error(
            f"torch.export's trace is not the model: on inputs of shapes {shapes}, {symptom}. "
            f"{self._cause()}"
        )

    def _cause(self) -> str:
        def differs() -> bool:
            with suppress(CallFailed):
                again = call_once(self.source.model, self.call.example)
                return self._parting(self._results(again), self.expected) is not None
            return True

        if differs():
            return "Two calls from the same state differ; take random numbers from torch alone"
        with export_flags(True, True):
            if differs():
                return "The model branches on torch.compiler.is_compiling() or is_exporting()"
        if self.call.escapes:
            return f"The model gets at a tensor by .{self.call.escapes[0]}(), which no trace sees"
        return "Its Python code turns on a rank or a type, or has an effect that no trace sees"

    def wrong_nodes(self, lowering: Lowering) -> set[Node]:
        nodes = {node for node, _ in lowering.made.values()}
        theirs = run_graph(self.program, self.call.example, kept=nodes)
        ours, failed = _OurRun(lowering, theirs.values), set()
        try:
            key = self._parting(ours.on(self.arrays), theirs.results)
        except (CannotRun, LimitExceeded):
            return set()
        except RunError as error:
            places = getattr(error.at, "sources", ())
            if not (failed := {node for node in nodes if source_name(node) in places}):
                raise Error(f"cannot lower the model: it runs in PyTorch, but {error}") from error
            key = None
        suspects = {
            (node, at): value
            for (node, at), value in ours.own.items()
            if node not in lowering.random and not _is_ranking(node, value)
            if not agree(value, theirs.values[node][at], self.tolerance)
        }
        probed = {node for node, _ in suspects}
        probes = run_graph(self.program, self.call.example, probed=probed).probes if probed else {}
        for (node, at), value in suspects.items():
            spread = [results[at] for results in probes[node]]
            if not agree(theirs.values[node][at], value, self.tolerance, spread):
                failed.add(node)
        if key and not failed and not lowering.cases:
            raise Error(f"cannot lower the model: its {key[0]} {key[1]} differs from PyTorch's")
        return failed


def _is_ranking(node: Node, value: Value) -> bool:
    name = getattr(node.target, "__name__", "").partition(".")[0]
    return name in _RANKINGS and value.dtype == np.int64
