"""Opens code that goes through `torch.compile`, graph by graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import torch

from irtest.base.errors import CannotRun, RunError
from irtest.compare.execution.fx_graph import FxGraph
from irtest.compare.execution.inspection import Answer, Question
from irtest.compare.execution.locating import Execution, locate
from irtest.compare.execution.parts import Execute
from irtest.compare.rounding.distances import is_close
from irtest.frontends import is_traced
from irtest.frontends.torch import sample_of
from irtest.frontends.torch.decomposition import quietly
from irtest.frontends.torch.eager.calls import seeded
from irtest.frontends.torch.errors import first_line
from irtest.frontends.torch.modules.captured import Captured, capturing
from irtest.frontends.torch.modules.compiled import strictly_compiled
from irtest.frontends.torch.original import as_itself
from irtest.frontends.torch.tensors import to_array, to_tensor
from irtest.ir.dtypes import Array


def inspect_compiled(run: Callable[..., Any], question: Question) -> Answer:
    """`run` calls the user's compiled code on arrays."""

    def executions() -> Iterator[Execution]:
        for call in _calls(partial(run, *question.arrays)):
            name = getattr(call.backend, "compiler_name", "the backend")
            yield from _opened(call, f"torch.compile with {name}", partial(_with_backend, call), {})

    return locate(executions(), question)


def is_as_eager(run: Callable[..., Mapping[str, Array]], arrays: Sequence[Array]) -> bool:
    """Eager PyTorch has formulas and ties of its own, which are no fault of the compiler."""
    with suppress(Exception):
        compiled = run(*arrays)
        with torch.compiler.set_stance("force_eager"):
            return all(map(is_close, run(*arrays).values(), compiled.values()))
    return False


def executions_of_module(
    model: Any,
    examples: Any,
    arrays: Sequence[Array],
    runtime: str,
    execute: Execute,
    safer: Mapping[str, Execute],
) -> Iterator[Execution]:
    """For a runtime that is given a PyTorch model itself."""
    if is_traced(model, examples):
        sample = sample_of(model, examples)
        model, examples = sample.model, sample.inputs
    function = as_itself(model, examples, compiler=strictly_compiled)
    for call in _calls(partial(function, *map(to_tensor, arrays))):
        yield from _opened(call, runtime, execute, safer)


def _calls(run: Callable[[], Any]) -> list[Captured]:
    """The graphs that were reached, should the code fail."""
    with capturing() as calls, torch.no_grad(), quietly(), suppress(Exception):
        run()
    return calls


def _opened(
    call: Captured, runtime: str, execute: Execute, safer: Mapping[str, Execute]
) -> Iterator[Execution]:
    graph = FxGraph(call)
    if not graph.varying:
        return
    whole = graph.part(graph.varying)
    try:
        results = execute(*graph.model(whole), [graph.values[key] for key in whole.inputs])
    except RunError as error:
        yield Execution(runtime, graph, execute, error, safer)
    except CannotRun:
        return
    else:
        observed = dict(zip(whole.outputs, results, strict=True))
        yield Execution(runtime, graph, execute, observed, safer)


def _with_backend(call: Captured, model: Any, _: Any, arrays: Sequence[Array]) -> list[Array]:
    # Each module's `forward` has code of its own, which keeps clear of the recompile limit.
    compiled = strictly_compiled(model.forward, backend=call.backend, dynamic=call.is_dynamic)
    try:
        with torch.no_grad(), seeded(0), quietly():
            return [to_array(x).copy() for x in compiled(*map(to_tensor, arrays))]
    except CannotRun:
        raise
    except Exception as error:
        raise RunError(first_line(error)) from error
