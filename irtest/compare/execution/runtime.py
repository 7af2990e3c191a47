"""A named runtime as a black box that can be given parts of its model."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from irtest.base.errors import Error, RunError
from irtest.codegen import runtimes
from irtest.codegen.isolated import IsolatedRuntime
from irtest.compare.execution.inspection import Answer, BlackBox, Question
from irtest.compare.execution.ir_graph import IrGraph, Reference
from irtest.compare.execution.locating import Execution, locate
from irtest.compare.execution.source_graph import Key, SourceGraph
from irtest.compare.options import Options
from irtest.compare.proof.interface import Matching
from irtest.compare.proof.miter import inlined
from irtest.compare.rounding.distances import is_close
from irtest.compare.rounding.runs import Meter
from irtest.frontends import frontend_of_source
from irtest.io.onnx_objects import as_proto
from irtest.ir import Module, walk
from irtest.ir.dtypes import Array, cast_floats
from irtest.ir.signatures import entry, tensor_type

# In seconds, before a call counts as a hang. A first call may compile, at length for a large graph.
_PATIENCE, _PER_OP, _PER_WEIGHT = 60, 1, 1e-6
_COMPILERS, _FOR_COMPILERS = ("inductor", "tvm"), 5


class _Runtime:
    def __init__(self, source: Any, b: Module, matching: Matching, options: Options) -> None:
        """`source` is `b` as the user gave it, for a runtime to run its own format untouched."""
        self.source, self.b, self.matching, self.options = source, b, matching, options
        self.name, self.function = options.runtime, b.by_name[entry(matching.b).name]
        self.process = IsolatedRuntime(self._patience())
        self._compiled = self.process.compile(
            source, self.name, self.function.name, options.example_inputs
        )
        self._latest: tuple[Sequence[Array], Sequence[Array] | RunError] | None = None

    def _patience(self) -> float:
        bindings = [
            x for function in self.b.functions for x in walk.all_bindings(function.bindings)
        ]
        weights = sum(constant.data.size for constant in walk.constants_in(bindings))
        seconds = _PATIENCE + _PER_OP * len(bindings) + _PER_WEIGHT * weights
        return seconds * (_FOR_COMPILERS if self.name.partition(":")[0] in _COMPILERS else 1)

    def _own_inputs(self, arrays: Sequence[Array]) -> list[Array]:
        pairs = zip(self.matching.b_inputs, self.function.params, strict=True)
        return [cast_floats(arrays[at], tensor_type(param).dtype) for at, param in pairs]

    def _results(self, arrays: Sequence[Array]) -> Sequence[Array] | RunError:
        """A wrong result counts even if a second run would be right, so there is none."""
        if self._latest is None or not all(map(_is_same, self._latest[0], arrays)):
            try:
                self._latest = arrays, self._compiled(*self._own_inputs(arrays))
            except RunError as error:
                self._latest = arrays, error
        return self._latest[1]

    def run(self, arrays: Sequence[Array]) -> Sequence[Array]:
        if isinstance(results := self._results(arrays), RunError):
            raise results
        return [results[at] for at in self.matching.b_outputs]

    def is_as_eager(self, arrays: Sequence[Array]) -> bool:
        is_compiled = self.name == "inductor" and self._frontend == "torch"
        if not is_compiled or isinstance(results := self._results(arrays), RunError):
            return False
        with suppress(Error):
            return all(map(is_close, self._eager(*self._own_inputs(arrays)), results))
        return False

    @cached_property
    def _frontend(self) -> str | None:
        """That of the source, if the runtime is given the source itself."""
        frontend = frontend_of_source(self.source, self.options.example_inputs)
        return frontend if runtimes.reads(self.name, frontend) else None

    @cached_property
    def _eager(self) -> runtimes.Compiled:
        return runtimes.compile(self.source, "torch", example_inputs=self.options.example_inputs)

    def _execute(
        self, runtime: str, model: Any, examples: Any, arrays: Sequence[Array]
    ) -> Sequence[Array]:
        return self.process.compile(model, runtime, None, examples)(*arrays)

    def inspect(self, question: Question) -> Answer:
        return locate(self._executions(question), question)

    def _executions(self, question: Question) -> Iterable[Execution]:
        arrays, examples = self._own_inputs(question.arrays), self.options.example_inputs
        execute = partial(self._execute, self.name)
        safer = {x: partial(self._execute, x) for x in runtimes.safer_settings(self.name)}
        if self._frontend == "torch":
            from irtest.compare.execution.compiled import executions_of_module

            return executions_of_module(self.source, examples, arrays, self.name, execute, safer)
        graph, names = self._graph(arrays, question.meter)
        if isinstance(results := self._results(question.arrays), RunError):
            return [Execution(self.name, graph, execute, results, safer)]
        compared = self.matching.b_outputs
        wanted = compared if question.wrong is None else [compared[question.wrong]]
        observed = {names[at]: results[at] for at in wanted}
        return [Execution(self.name, graph, execute, observed, safer)]

    def _graph(self, arrays: Sequence[Array], meter: Meter) -> tuple[SourceGraph, Sequence[Key]]:
        """The graph to cut, and its keys for the outputs of the function."""
        alone = Module(tuple(x for x in self.b.functions if x is self.function or not x.public))
        reference = Reference(entry(inlined(alone)), arrays, meter)
        if self._frontend != "onnx":
            return IrGraph(reference), reference.outputs
        from irtest.compare.execution.onnx_graph import OnnxGraph

        return OnnxGraph(self.source, reference), self.function.outputs


def _is_same(p: Array, q: Array) -> bool:
    return p is q or (p.dtype == q.dtype and p.shape == q.shape and p.tobytes() == q.tobytes())


def on_runtime(source: Any, b: Module, matching: Matching, options: Options) -> BlackBox:
    runtime = _Runtime(as_proto(source), b, matching, options)
    return BlackBox(runtime.run, runtime.inspect, runtime.is_as_eager, runtime.process.close)
