"""Traces state that `torch.export` would miss, as further inputs and outputs of the model."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.export import Dim, ExportedProgram
from torch.export.graph_signature import InputKind, InputSpec, OutputKind, OutputSpec
from torch.utils import _pytree as pytree

from irtest.frontends.torch.eager.calls import Call, export_flags, has_hooks, invoke
from irtest.frontends.torch.eager.snapshot import Snapshot
from irtest.frontends.torch.eager.state import State, UnfitState, refuse
from irtest.frontends.torch.eager.undo import is_plain
from irtest.frontends.torch.errors import first_line
from irtest.frontends.torch.memory import place_of
from irtest.frontends.torch.shapes import unstated_guards
from irtest.ir import Error

Export = Callable[[nn.Module, tuple[Any, ...], Any], ExportedProgram]
"""Takes a module, its positional arguments and its dynamic shapes."""

STARTED = "was_called"
"""The label of the flag that tells the first call from the others, where they are unlike."""

_ARGUMENT = "kept_state"


def as_module(function: Callable[..., Any], like: Any, extra: Sequence[str] = ()) -> nn.Module:
    """A module that calls `function`. Its parameters are `extra`, and then those of `like`."""

    def forward(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    try:
        parameters = list(inspect.signature(like).parameters.values())
    except ValueError:
        # PyTorch's built-in functions have no signatures.
        parameters = list(inspect.signature(forward).parameters.values())[1:]
    own = [inspect.Parameter(x, inspect.Parameter.POSITIONAL_ONLY) for x in ("_module", *extra)]
    forward.__signature__ = inspect.Signature([*own, *parameters])  # type: ignore[attr-defined]
    module: nn.Module = type("Function", (nn.Module,), {"forward": forward})()
    return module


def needs_lifting(model: Any, state: State, call: Call) -> bool:
    """`torch.export` follows writes in place to a module's own tensors, and runs no FX hooks."""
    is_graph = isinstance(model, torch.fx.GraphModule)
    if state.settle or call.replaced or (is_graph and has_hooks(model)):
        return True
    # It takes an assignment to a buffer for a write in place, even one that only fills a memo.
    if any(_is_buffer(model, label) for label in call.changed.keys() - call.in_place):
        return True
    return not all(
        (is_graph or label in _registered(model))
        and label in call.in_place
        and call.after.slots[label].value is piece.default
        and all(view is piece.default for view in piece.views.values())
        for label, piece in state.pieces.items()
    )


def _is_buffer(model: Any, label: str) -> bool:
    return label in getattr(model, "_buffers", ())


def _registered(model: Any) -> set[str]:
    named = (
        [*model.named_parameters(), *model.named_buffers()] if isinstance(model, nn.Module) else []
    )
    return {name for name, _ in named}


def trace_lifted(
    model: Any,
    state: State,
    call: Call,
    args: tuple[Any, ...],
    shapes: Any,
    export: Export,
    in_secret: bool,
) -> tuple[ExportedProgram, set[str]]:
    """A program in which each piece is a buffer, and the labels of those that prove to be state.

    `in_secret` tells the model that it is not being exported.
    """
    defaults = {label: piece.default for label, piece in state.pieces.items()}
    examples = [piece.example for piece in state.pieces.values()]
    growth = [dict.fromkeys(piece.grows, Dim.AUTO) or None for piece in state.pieces.values()]
    if state.first_differs:
        defaults[STARTED] = torch.tensor(False)
        examples, growth = [*examples, defaults[STARTED]], [*growth, None]
    structures = []

    def step(blindly: bool, tensors: list[torch.Tensor], /, *args: Any, **kwargs: Any) -> Any:
        seen = map(_of_unknown_length, tensors, growth) if blindly else tensors
        given = dict(zip(defaults, seen, strict=True))
        run = _either_step if state.first_differs else _step
        with export_flags(False, False) if in_secret else nullcontext():
            after, result = run(model, state, given, args, kwargs)
        structures.append(pytree.tree_structure(result))
        leaves = pytree.tree_leaves((args, kwargs))
        return after, [leaves[at] for at in call.replaced], result

    def traced(blindly: bool) -> ExportedProgram:
        is_module = isinstance(model, nn.Module)
        like = model.forward if is_module else model
        wrapper = as_module(partial(step, blindly), like, [_ARGUMENT])
        if is_module:
            # Values are named by the paths of the modules that make them.
            wrapper._modules.update(model._modules)
        return export(wrapper, (examples, *args), shapes)

    if isinstance(shapes, Mapping):
        shapes = {_ARGUMENT: growth, **shapes}
    elif shapes is not None:
        shapes = (growth, *shapes)
    elif any(growth):
        shapes = torch.export.ShapesCollection()  # type: ignore[no-untyped-call]
    examples = [x.detach().clone(memory_format=torch.contiguous_format) for x in examples]
    if isinstance(shapes, torch.export.ShapesCollection):
        for example, axes in zip(examples, growth, strict=True):
            shapes[example] = axes
    try:
        program = traced(blindly=False)
    except UnfitState:
        raise
    except Error as error:
        if numbers := [label for label, piece in state.pieces.items() if piece.is_number]:
            cause = first_line(error.__cause__ or error)
            refuse(numbers, f"Python code acts on its value ({cause})")
        raise
    if limited := _limited(program, state):
        # A slice limits a length too, but only Python code fails on one that has no example.
        with suppress(Error):
            program = traced(blindly=True)
        if _limited(program, state):
            refuse(limited, "it grows, and Python code acts on its length")
    signature = program.module_call_graph[0].signature
    assert signature is not None
    signature.in_spec, signature.out_spec = call.example.spec, structures[-1]
    kept = _kept(program, list(defaults), model, state, call)
    _as_buffers(program, defaults, kept, call.replaced)
    return program, kept


def _step(
    model: Any, state: State, given: Mapping[str, torch.Tensor], args: Any, kwargs: Any
) -> tuple[list[torch.Tensor], Any]:
    if state.settle:
        state.settle()
    state.install(model, given)
    return _traced_call(model, state, args, kwargs)


def _traced_call(model: Any, state: State, args: Any, kwargs: Any) -> tuple[list[Any], Any]:
    result = invoke(model, args, kwargs)
    held = Snapshot(model).values()
    after = [
        torch.scalar_tensor(held[label], dtype=piece.default.dtype)
        if piece.is_number
        else held[label]
        for label, piece in state.pieces.items()
    ]
    return after, result


def _either_step(
    model: Any, state: State, given: Mapping[str, torch.Tensor], args: Any, kwargs: Any
) -> tuple[list[torch.Tensor], Any]:
    """Traces the first call and a later one, and lets a flag choose between them."""
    started = given[STARTED]
    held = Snapshot(model).values()
    pieces = {label: given[label] for label in state.pieces}
    present = {x: pieces[x].clone() for x, piece in state.pieces.items() if piece.fits(held.get(x))}
    state.install(model, present)
    first = _traced_call(
        model, state, *pytree.tree_map_only(torch.Tensor, torch.clone, (args, kwargs))
    )
    later = _step(model, state, pieces, args, kwargs)

    def chosen(x: Any, y: Any) -> Any:
        if torch.is_tensor(x) and torch.is_tensor(y) and (x.shape, x.dtype) == (y.shape, y.dtype):
            return torch.where(started, y, x)
        if torch.is_tensor(x) or torch.is_tensor(y) or x != y:
            refuse(state.pieces or [STARTED], "later calls give results of another form")
        return x

    after, result = pytree.tree_map(chosen, first, later)
    return [*after, torch.ones_like(started)], result


def _of_unknown_length(tensor: torch.Tensor, axes: Iterable[int] | None) -> torch.Tensor:
    for axis in axes or ():
        length = torch.scalar_tensor(tensor.shape[axis], dtype=torch.int64).item()
        tensor = tensor[(*[slice(None)] * axis, slice(length))]
    return tensor


def _limited(program: ExportedProgram, state: State) -> list[str]:
    """The pieces that grow, and that the trace does not hold for at every length."""
    is_guarded = any(_ARGUMENT in guard for guard in unstated_guards(program))

    def is_free(size: Any) -> bool:
        limits = None if isinstance(size, int) else program.range_constraints.get(size.node.expr)
        # PyTorch takes every dynamic size to be at least 2.
        return limits is not None and bool(limits.lower <= 2) and not limits.upper.is_Integer

    return [
        label
        for node, (label, piece) in zip(_lifted_nodes(program), state.pieces.items(), strict=False)
        if any(is_guarded or not is_free(node.meta["val"].shape[axis]) for axis in piece.grows)
    ]


def _lifted_nodes(program: ExportedProgram) -> list[torch.fx.Node]:
    """The placeholders of the inputs, of which the pieces are the first."""
    pairs = zip(program.graph.nodes, program.graph_signature.input_specs, strict=False)
    return [node for node, spec in pairs if spec.kind is InputKind.USER_INPUT]


def _kept(
    program: ExportedProgram, labels: list[str], model: Any, state: State, call: Call
) -> set[str]:
    """A tensor that is assigned and never read is no state, nor is a number that only counts."""
    results = program.graph.output_node().args[0]
    assert isinstance(results, Sequence)
    before, after = (dict(zip(labels, x, strict=False)) for x in (_lifted_nodes(program), results))
    numbers = {label for label, piece in state.pieces.items() if piece.is_number}
    # A buffer is part of what a module saves, whether or not the module reads it.
    saved = {
        label
        for label in call.changed.keys() & _registered(model) & state.pieces.keys()
        if not torch.equal(call.changed[label], state.pieces[label].default)
    }
    kept = {x for x in labels if x not in numbers and (before[x].users or x in saved)}
    pending = [*results[len(labels) :], *(after[label] for label in kept)]
    pending += (node for node in program.graph.nodes if _may_write(node))
    needed = set()
    while pending:
        if isinstance(node := pending.pop(), torch.fx.Node) and node not in needed:
            needed.add(node)
            reached = {label for label in numbers if before[label] is node}
            pending += [*node.all_input_nodes, *(after[label] for label in reached)]
            kept |= reached
    return kept


def _may_write(node: torch.fx.Node) -> bool:
    schema = getattr(node.target, "_schema", None)
    return isinstance(node.target, torch._ops.HigherOrderOperator) or bool(
        schema and schema.is_mutable
    )


def _as_buffers(
    program: ExportedProgram,
    defaults: Mapping[str, torch.Tensor],
    kept: set[str],
    replaced: Sequence[int],
) -> None:
    inputs, outputs = program.graph_signature.input_specs, program.graph_signature.output_specs
    first = next((at for at, spec in enumerate(inputs) if spec.kind is InputKind.USER_INPUT), 0)
    for at, (label, default) in enumerate(defaults.items()):
        inputs[first + at] = InputSpec(InputKind.BUFFER, inputs[first + at].arg, label, False)
        outputs[at] = OutputSpec(OutputKind.BUFFER_MUTATION, outputs[at].arg, label)
        # A copy, since one piece may start out as the very tensor of another, or of a weight.
        program.constants[label] = default.detach().clone()
        program.state_dict.pop(label, None)
    for at, leaf in enumerate(replaced, len(defaults)):
        name = inputs[first + len(defaults) + leaf].arg.name
        outputs[at] = OutputSpec(OutputKind.USER_INPUT_MUTATION, outputs[at].arg, name)
    stays = [spec.kind is not OutputKind.BUFFER_MUTATION or spec.target in kept for spec in outputs]
    end = program.graph.output_node()
    end.args = (tuple(x for x, stay in zip(end.args[0], stays, strict=True) if stay),)
    outputs[:] = [spec for spec, stay in zip(outputs, stays, strict=True) if stay]


def name_constants(program: ExportedProgram, snapshot: Snapshot) -> None:
    """Tensors from closures and containers get the user's names in place of numbered ones."""
    named = reversed(snapshot.values().items())
    labels = {place_of(value): label for label, value in named if is_plain(value) and label}
    for spec in program.graph_signature.input_specs:
        tensor = program.constants.get(spec.target or "")
        if spec.kind is InputKind.CONSTANT_TENSOR and is_plain(tensor):
            label = labels.get(place_of(tensor), spec.target)
            if label not in program.constants and label not in program.state_dict:
                program.constants[label], spec.target = tensor, label
