"""The form that every kind of source is brought to, and its lowering to a module."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any

from attrs import evolve, field, frozen

from irtest.base.wording import listed
from irtest.frontends.tensorflow.graph import TfModel, TfScope
from irtest.frontends.tensorflow.topology import Port, TfGraph
from irtest.frontends.tensorflow.values import NOT_TENSORS, Value, Variable
from irtest.ir import Atom, Builder, Error, Function, Module, TensorType, structural_diff, symbol
from irtest.ir.dtypes import SHORT_NAMES
from irtest.ir.names import Namer

_NAMES_SHOWN = 3


@frozen
class Input:
    name: str
    port: Port
    type: TensorType


@frozen(eq=False)
class Program:
    """One entry point of a model."""

    nodes: Mapping[str, Any]
    library: Any
    inputs: Sequence[Input]
    outputs: Sequence[tuple[str, Port]]
    captures: Mapping[Port, Value] = field(factory=dict)
    """Variables and tensors that stand in for nodes."""
    effects: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    traced: bool = False
    """Whether the sizes of the inputs are those of examples, and not the model's own."""


def lower_programs(programs: Mapping[str, Program], opaque: bool) -> Module:
    """One public function for each program. One that only repeats the first is left out."""
    functions: list[Function] = []
    notes: dict[str, None] = {}
    unsupported: dict[str, str] = {}
    refused = False
    for name, (function, lowering) in _with_state(programs).items():
        notes |= dict.fromkeys(programs[name].notes) | lowering.notes
        unsupported |= lowering.refused | ({} if opaque else lowering.opaque)
        refused |= function is None
        if function is not None and not (functions and _repeats(function, functions[0])):
            functions.append(evolve(function, name=name))
    if unsupported:
        advice = "" if refused else ". Load with opaque=True to have TensorFlow run them"
        raise Error(f"unsupported ops: {_listed(unsupported)}{advice}")
    return Module(tuple(functions), tuple(notes))


def _with_state(programs: Mapping[str, Program]) -> dict[str, tuple[Function | None, TfModel]]:
    """A variable that any program writes to is state in all. Only lowering them tells."""
    state: dict[Variable, None] = {}
    while True:
        lowered = {name: _lower(program, state) for name, program in programs.items()}
        written = {variable: None for _, model in lowered.values() for variable in model.writers}
        if written.keys() <= state.keys():
            return lowered
        state |= written


def _lower(program: Program, state: Iterable[Variable]) -> tuple[Function | None, TfModel]:
    lowering = TfModel({item.signature.name: item for item in program.library.function})
    b, symbols = lowering.builder, Namer()
    params = [b.param(item.name, _param_type(item, symbols)) for item in program.inputs]
    stored = _stored(b, state, [item.name for item in program.inputs])
    lowering.contents.update(stored)
    fed = (*(item.port for item in program.inputs), *program.captures)
    graph = TfGraph(program.nodes, fed, tuple(port for _, port in program.outputs), program.effects)
    results = TfScope(lowering, graph).lower([*params, *program.captures.values()])
    if lowering.refused:
        return None, lowering
    if not results and not lowering.writers:
        raise Error("the model gives no tensors")
    names = [name for name, _ in program.outputs]
    for name, result in zip(names, results, strict=True):
        if isinstance(result, NOT_TENSORS):
            raise Error(f"the output {name!r} is a {type(result).__name__}, expected a tensor")
    written = [variable for variable in stored if variable in lowering.writers]
    finals = b.after_checks([lowering.contents[variable] for variable in written])
    for variable, final in zip(written, finals, strict=True):
        with b.source(*dict.fromkeys(lowering.writers[variable])):
            b.op.write(stored[variable], final)
    outputs = b.after_checks([x for x in results if not isinstance(x, NOT_TENSORS)])
    whole = outputs[0] if len(outputs) == 1 else tuple(outputs)
    attrs = {"traced": "examples"} if program.traced else None
    return b.function(whole, outputs=names, attrs=attrs), lowering


def _stored(b: Builder, state: Iterable[Variable], inputs: Iterable[str]) -> dict[Variable, Atom]:
    found, taken = {}, set(inputs)
    for variable in sorted(state, key=lambda item: (item.initial.name, item.age)):
        initial = variable.initial
        names = (f"{initial.name}_{number}" if number else initial.name for number in count())
        taken.add(label := next(name for name in names if name not in taken))
        shape = (None,) * initial.data.ndim if variable.shape is None else variable.shape
        grows = tuple(axis for axis, size in enumerate(shape) if size is None)
        found[variable] = b.op.stored(initial, name=label, label=label, grows=grows)
    return found


def _param_type(item: Input, symbols: Namer) -> TensorType:
    """Each open size becomes a symbol of its own, so that shapes can be followed."""
    if item.type.dtype not in SHORT_NAMES:
        raise Error(f"the input {item.name!r} has the dtype {item.type.dtype}, expected a tensor")
    if item.type.shape is None:
        raise Error(
            f"the input {item.name!r} has no declared rank; give it a shape, or pass example_inputs"
        )
    sizes = (
        symbol(symbols.fresh(f"{item.name}_{axis}")) if size is None else size
        for axis, size in enumerate(item.type.shape)
    )
    return TensorType(item.type.dtype, tuple(sizes))


def _repeats(function: Function, first: Function) -> bool:
    def interface(item: Function) -> Any:
        return [param.name for param in item.params], item.outputs

    a, b = (Module((evolve(item, name="main"),)) for item in (function, first))
    return interface(function) == interface(first) and structural_diff(a, b).equal


def _listed(reasons: Mapping[str, str]) -> str:
    places: dict[str, list[str]] = {}
    for node, reason in reasons.items():
        places.setdefault(reason, []).append(node)
    return "; ".join(f"{reason} at {some(nodes)}" for reason, nodes in places.items())


def some(names: Iterable[str]) -> str:
    return listed(list(names), _NAMES_SHOWN)
