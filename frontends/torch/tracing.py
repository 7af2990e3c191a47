"""Gets an exported program out of any kind of PyTorch model, and leaves the model as it was."""

from __future__ import annotations

import copy
import itertools
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.export import Dim, ExportedProgram
from torch.nn.parameter import is_lazy
from torch.utils import _pytree as pytree

from irtest.frontends.torch import values
from irtest.frontends.torch.decomposition import quietly
from irtest.frontends.torch.eager import lifting
from irtest.frontends.torch.eager.calls import Call, CallFailed, Example, call_once
from irtest.frontends.torch.eager.checking import SOURCES, Source
from irtest.frontends.torch.eager.graph_run import has_loop
from irtest.frontends.torch.eager.snapshot import Snapshot
from irtest.frontends.torch.eager.state import UnfitState, find_state
from irtest.frontends.torch.eager.undo import preserved
from irtest.frontends.torch.errors import first_line
from irtest.frontends.torch.sources import LineRecorder
from irtest.frontends.torch.substitutions import Substitutions
from irtest.frontends.torch.tensors import to_tensor
from irtest.ir import CannotRun, Error

TRAINING_NOTE = (
    "the PyTorch module is in training mode, where dropout is random and batch norms use the "
    "statistics of each batch; call .eval() on it to compare inference"
)
_TRAINING_FLAGS = ("train", "training", "use_input_stats")


def capture(
    source: Any, example_inputs: Any, shapes: Any = None
) -> tuple[ExportedProgram, list[str]]:
    """The program, and notes on what it assumes. `shapes` are `torch.export`'s dynamic ones."""
    if isinstance(source, Path):
        source = read_program(source)
    if isinstance(source, ExportedProgram):
        return source, [TRAINING_NOTE] * _trains(source)
    if not callable(source) or isinstance(source, type | torch.jit.ScriptFunction):
        found = (
            f"the class {source.__name__}" if isinstance(source, type) else type(source).__name__
        )
        raise Error(f"expected a torch module, a function or an ExportedProgram, found {found}")
    if isinstance(source, torch.jit.ScriptModule):
        raise Error("TorchScript cannot be traced; pass the module that it was made from")
    if is_made_up := example_inputs is None:
        example_inputs, shapes = _recorded_inputs(source)
    if is_made_up and has_loop(source):
        # A loop may never end on inputs that the user did not choose.
        program = export(source, example_inputs, shapes)
    else:
        program = _export_with_state(getattr(source, "_orig_mod", source), example_inputs, shapes)
    # Only a module's `training` flag counts: an FX graph has it baked in, and a function has none.
    is_module = isinstance(source, torch.nn.Module) and not isinstance(source, torch.fx.GraphModule)
    trains = _trains(program) or (is_module and any(part.training for part in source.modules()))
    return program, [TRAINING_NOTE] * trains


def read_program(path: Path) -> ExportedProgram:
    try:
        with path.open("rb") as file, quietly():
            if not zipfile.is_zipfile(file):
                raise ValueError("it is not an archive that torch.export.save wrote")
            file.seek(0)
            return torch.export.load(file)
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror or error}") from error
    except Exception as error:
        raise Error(f"cannot read {path} as an exported program: {first_line(error)}") from error


def _export_with_state(model: Any, inputs: Any, shapes: Any) -> ExportedProgram:
    """A real call shows what the model keeps, and is what its lowering will be checked against."""
    args, kwargs = _arguments(inputs)
    try:
        call = _first_call(model, Example(*pytree.tree_flatten((args, kwargs))))
    except CallFailed as error:
        program = export(model, inputs, shapes)
        # A graph keeps no state in Python, and an op may have a kernel only for another device.
        lacks_kernel = isinstance(error.__cause__, NotImplementedError)
        if lacks_kernel or isinstance(model, torch.fx.GraphModule):
            return program
        raise Error(f"{_name(model)} does not run on example_inputs ({error})") from error
    state = find_state(model, call)

    def traced(in_secret: bool) -> ExportedProgram:
        if in_secret or lifting.needs_lifting(model, state, call):
            trace = partial(_trace, model, kwargs=kwargs)
            program, labels = lifting.trace_lifted(
                model, state, call, args, shapes, trace, in_secret
            )
        else:
            program, labels = export(model, inputs, shapes), set(state.pieces)
        lifting.name_constants(program, call.before)
        SOURCES[program] = Source(model, call, labels)
        return program

    if call.asks_of_export:
        # The branch for export is taken only if the other cannot be traced.
        with suppress(Error):
            return traced(in_secret=True)
    return traced(in_secret=False)


def _first_call(model: Any, example: Example) -> Call:
    if lazy := [label for label, x in Snapshot(model).values().items() if is_lazy(x)]:
        raise Error(f"the weight {lazy[0]} has no values; call the model once to make them")
    try:
        return call_once(model, example)
    except CallFailed:
        # A trace reads no values, so examples need only have the right shapes.
        with suppress(CallFailed):
            return call_once(model, example.tamed())
        raise


def _arguments(inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if not isinstance(inputs, Mapping | tuple | list):
        inputs = (inputs,)
    args, kwargs = ((), dict(inputs)) if isinstance(inputs, Mapping) else (tuple(inputs), {})
    return pytree.tree_map(_own_copy, (args, kwargs))


def _name(model: Any) -> str:
    return getattr(model, "__name__", type(model).__name__)


def export(model: Callable[..., Any], inputs: Any, shapes: Any = None) -> ExportedProgram:
    """`inputs` holds the positional arguments, or is a mapping of the keyword arguments."""
    args, kwargs = _arguments(inputs)
    model = getattr(model, "_orig_mod", model)
    module = model if isinstance(model, torch.nn.Module) else lifting.as_module(model, model)
    return _trace(model, module, args, shapes, kwargs)


def _trace(
    model: Any, module: torch.nn.Module, args: Any, shapes: Any, kwargs: Any
) -> ExportedProgram:
    """`module` is `model`, or calls it."""
    try:
        with (
            quietly(),
            torch.random.fork_rng([]),
            preserved(model, contents=False) as (_, backup),
            # Tracing runs some in-place ops for real, on tensors that it finds by itself.
            backup.watching(strangers=True),
            Substitutions(),
            LineRecorder(),
        ):
            return torch.export.export(module, args, kwargs, dynamic_shapes=shapes, strict=False)
    except (CannotRun, UnfitState):
        # Our own generated code has said why, and other inputs would not help.
        raise
    except Exception as error:
        advice = "check that it runs on example_inputs"
        if "DataDependent" in type(error).__name__:
            advice = "to branch on the values in a tensor, use torch.cond"
        cause = first_line(error)
        raise Error(f"torch.export cannot trace {_name(model)} ({cause}); {advice}") from error


def _own_copy(value: Any) -> Any:
    """Copy each tensor, since one that is given twice would be traced as a single input."""
    if isinstance(value, np.ndarray):
        return to_tensor(value)
    if isinstance(value, torch.Tensor) and value.layout == torch.strided:
        return value.detach().clone(memory_format=torch.contiguous_format)
    return value


def twin(module: torch.nn.Module) -> torch.nn.Module:
    """A copy for `forward` to keep its counters and caches in. Tracing never writes to weights."""
    if isinstance(module, torch.fx.GraphModule):
        return module
    weights = itertools.chain(module.parameters(), module.buffers())
    try:
        return copy.deepcopy(module, {id(tensor): tensor for tensor in weights})
    except Exception:
        # Some modules cannot be copied, as when they hold a lock. PyTorch itself restores
        # the attributes that `forward` assigns.
        return module


def _recorded_inputs(model: Any) -> tuple[tuple[Any, ...], Any]:
    """Inputs like those that a graph was traced on, and which of their sizes were dynamic."""
    is_graph = isinstance(model, torch.fx.GraphModule)
    nodes = model.graph.find_nodes(op="placeholder") if is_graph else []
    recorded = [node.meta.get("val", node.meta.get("example_value")) for node in nodes]
    if not is_graph or not all(map(torch.is_tensor, recorded)):
        raise Error(
            f"{_name(model)} has to be traced: pass example_inputs=(x, ...), "
            "or pass the result of torch.export.export"
        )
    zeros = [torch.zeros(values.each(values.concrete, x.shape), dtype=x.dtype) for x in recorded]
    spec = getattr(model, "_in_spec", None)
    dynamic = [[Dim.STATIC if isinstance(n, int) else Dim.AUTO for n in x.shape] for x in recorded]
    if spec is None:
        return tuple(zeros), tuple(dynamic)
    args, kwargs = pytree.tree_unflatten(zeros, spec)
    arg_shapes, kwarg_shapes = pytree.tree_unflatten(dynamic, spec)
    return (*args, *kwargs.values()), (*arg_shapes, *kwarg_shapes.values())


def _trains(program: ExportedProgram) -> bool:
    graphs = (m.graph for m in program.graph_module.modules() if hasattr(m, "graph"))
    for node in (node for graph in graphs for node in graph.nodes):
        if isinstance(node.target, torch._ops.OpOverload):
            names = (item.name for item in node.target._schema.arguments)
            given = {**dict(zip(names, node.args, strict=False)), **node.kwargs}
            # An instance norm without running statistics is the same in both modes.
            if "use_input_stats" in given and given["running_mean"] is None:
                continue
            if any(given.get(flag) is True for flag in _TRAINING_FLAGS):
                return True
    return False
