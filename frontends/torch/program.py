"""Lowers an exported program: its inputs, its weights, its graph and its outputs."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import torch
from attrs import frozen
from torch._subclasses.fake_tensor import is_fake
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.fx import Node
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from irtest.base.wording import listed
from irtest.frontends.torch import control, scalars, values
from irtest.frontends.torch.decomposition import quietly
from irtest.frontends.torch.eager.checking import Lowering, checked
from irtest.frontends.torch.eager.graph_run import Key
from irtest.frontends.torch.graph import Lowerer
from irtest.frontends.torch.memory import Tensor, may_overlap, place_of
from irtest.frontends.torch.node import AtenNode
from irtest.frontends.torch.shapes import InputSizes, readable, unstated_guards
from irtest.frontends.torch.size_guards import SizeGuards
from irtest.frontends.torch.sources import source_name
from irtest.frontends.torch.tensors import dtype_name
from irtest.ir import Atom, Constant, Error, Module, TensorType, Var

_WEIGHTS = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)
_RESULTS = (OutputKind.USER_OUTPUT, OutputKind.LOSS_OUTPUT)
_MOST_LISTED = 4


def lower_program(
    program: ExportedProgram,
    notes: Sequence[str],
    opaque: bool,
    shares_weights: bool = False,
    input_names: Sequence[str] = (),
    is_guarded: bool = False,
) -> Module:
    """If we traced the program ourselves, its lowering is checked against real calls.

    With `is_guarded`, the module refuses the sizes that the program's guards do.
    """
    state: set[str] = set()

    def lower(distrusted: Collection[Node]) -> Lowering:
        # Only a lowering tells which weights are written, and those must not be folded.
        while True:
            lowerer = Lowerer(shares_weights, distrusted)
            lowering = _Program(program, lowerer, state, input_names, is_guarded).lower(notes)
            written = {str(name) for kind, name in lowering.targets.values() if kind == "state"}
            if written <= state:
                break
            state.update(written)
        if lowerer.unsupported and not opaque:
            heading = (
                "these PyTorch ops have no lowering; with opaque=True, PyTorch runs them itself:"
            )
            places = ((op, dict.fromkeys(at)) for op, at in lowerer.unsupported.items())
            lines = [f"  {op} at {listed(at, _MOST_LISTED)}" for op, at in places]
            raise Error("\n".join([heading, *lines]))
        return lowering

    return checked(program, lower)


def writes_in_place(program: ExportedProgram) -> bool:
    """Whether a call changes the program's state or its inputs."""
    return bool(_Program(program, Lowerer(shares_weights=True), (), ()).lower(()).targets)


@frozen(eq=False)
class _Held:
    """An input or a weight, which a call may write to. Weights that are tied are one."""

    name: str
    key: Key
    value: Atom
    like: Any
    """What lays it out in memory: the weight itself, or what was recorded."""
    weight: torch.Tensor | None = None


class _Program:
    def __init__(
        self,
        program: ExportedProgram,
        lowerer: Lowerer,
        state: Collection[str],
        input_names: Sequence[str],
        is_guarded: bool = False,
    ) -> None:
        self.program, self.lowerer, self.is_guarded = program, lowerer, is_guarded
        recorded = user_inputs(program)
        self.names = dict(zip(recorded, input_names or recorded, strict=True))
        tensors = {self.names[name]: x for name, x in recorded.items() if torch.is_tensor(x)}
        self.sizes = InputSizes(tensors)
        nodes = program.graph.find_nodes(op="placeholder")
        self.specs = dict(zip(nodes, program.graph_signature.input_specs, strict=True))
        self.placeholders = self._inputs() | self._weights(state)
        self.held = list(dict.fromkeys(self.placeholders.values()))
        self.writers: dict[_Held, str] = {}
        self.kept: list[bool] = []
        """Whether each of the program's outputs is more than `None`."""

    def _inputs(self) -> dict[Node, _Held]:
        for node, spec in self.specs.items():
            if spec.kind not in (*_WEIGHTS, InputKind.USER_INPUT):
                kind = spec.kind.name.lower().replace("_", " ")
                raise Error(
                    f"the program's input {node.name} is a {kind}; only tensors are supported"
                )
        found = {}
        nodes = (node for node, spec in self.specs.items() if spec.kind is InputKind.USER_INPUT)
        for at, node in enumerate(nodes):
            if name := self.names.get(node.name):
                recorded = node.meta["val"]
                param = self.lowerer.builder.param(name, _input_type(name, recorded, self.sizes))
                found[node] = _Held(name, ("input", at), param, recorded)
        return found

    def _weights(self, state: Collection[str]) -> dict[Node, _Held]:
        weights = {**self.program.state_dict, **self.program.constants}
        mutated = {spec.target for spec in self.program.graph_signature.output_specs}
        tied: dict[Any, list[Node]] = {}
        for node, spec in self.specs.items():
            if spec.kind in _WEIGHTS and _is_dense(tensor := weights[str(spec.target)]):
                # Empty tensors need not have memory of their own.
                tied.setdefault(place_of(tensor) if tensor.numel() else id(tensor), []).append(node)
            elif spec.kind in _WEIGHTS and node.users:
                raise Error(f"the weight {spec.target} must be a plain dense tensor")
        found: dict[Node, _Held] = {}
        for nodes in tied.values():
            name = str(self.specs[nodes[0]].target)
            if any(node.users or self.specs[node].target in mutated for node in nodes):
                recorded = next((x for x in nodes if x.users), nodes[-1]).meta.get("val")
                held = self._weight(name, weights[name], recorded, name in state)
                found |= dict.fromkeys(nodes, held)
        return found

    def _weight(self, name: str, tensor: torch.Tensor, recorded: Any, is_state: bool) -> _Held:
        if tensor.is_meta or is_fake(tensor):
            raise Error(f"the weight {name} has no values; load the model's weights first")
        value: Atom = self.lowerer.constant(tensor, name)
        sizes = recorded.shape if torch.is_tensor(recorded) else ()
        grows = [at for at, size in enumerate(sizes) if not isinstance(size, int)]
        if is_state or grows:
            with self.lowerer.builder.source(name):
                # An argument may have the name of a buffer.
                label = f"self.{name}" if name in self.names.values() else name
                value = self.lowerer.builder.op.stored(value, label=label, grows=grows, name=name)
        return _Held(name, ("state", name), value, recorded if grows else tensor, tensor)

    def lower(self, notes: Sequence[str]) -> Lowering:
        program, lowerer, builder = self.program, self.lowerer, self.lowerer.builder
        with quietly(), torch.no_grad():
            results = lowerer.unit_sizes.merged(self._run(), self._run, program.range_constraints)
        outputs, targets = results[: sum(self.kept)], {}
        for held, final in zip(self.held, results[len(outputs) :], strict=True):
            if final != held.value:
                with builder.source(*filter(None, [self.writers.get(held)]), held.name):
                    write = builder.op.write(held.value, final)
                assert isinstance(write, Var)
                targets[write] = held.key
        names, bounds = _output_names(program), self.sizes.bounds(program.range_constraints)
        builder.function(
            outputs[0] if len(outputs) == 1 else tuple(outputs),
            outputs=list(itertools.compress(names, self.kept))
            if len(names) == len(self.kept)
            else (),
            attrs={"bounds": bounds} if bounds else None,
        )
        module = builder.module([*notes, *self._notes()])
        return Lowering(module, lowerer.made, lowerer.random, targets, lowerer.unit_sizes.cases)

    def _notes(self) -> list[str]:
        fixed = (
            (x.name, s.arg) for x, s in self.specs.items() if isinstance(s.arg, ConstantArgument)
        )
        notes = [
            f"the PyTorch model was traced with {name}={argument.value!r}"
            for name, argument in fixed
            if argument.value is not None
        ]
        if not self.is_guarded and (guards := unstated_guards(self.program)):
            where = listed(list(map(readable, guards)), _MOST_LISTED)
            notes.append(f"the PyTorch program was exported for sizes where {where}")
        return notes

    def _run(self) -> list[Atom]:
        """The outputs, and then what each input and weight holds after the call."""
        lowerer, given = self.lowerer, self._arguments()
        lowerer.seeds = itertools.count(1)
        arguments = [
            given[self.placeholders[node]]
            if node in self.placeholders
            else getattr(s.arg, "value", None)
            for node, s in self.specs.items()
        ]
        with lowerer.builder.own_checks():
            if self.is_guarded:
                inputs = {node.name: held.value for node, held in self.placeholders.items()}
                SizeGuards(lowerer.builder, self.program, self.sizes, inputs).lower()
            results = lowerer.run(self.program.graph_module, arguments)
            specs = self.program.graph_signature.output_specs
            returned = [x for x, spec in zip(results, specs, strict=True) if spec.kind in _RESULTS]
            self.kept = [item is not None for item in returned]
            outputs = [_output(lowerer, item) for item in returned if item is not None]
            finals = self._finals(given, results)
            if outputs:
                return [*lowerer.checked(outputs), *finals]
            pairs = zip(finals, self.held, strict=True)
            return [x if x == held.value else lowerer.checked([x])[0] for x, held in pairs]

    def _arguments(self) -> dict[_Held, Any]:
        given: dict[_Held, Any] = {}
        by_storage: dict[int, list[_Held]] = {}
        for held in self.held:
            if not torch.is_tensor(held.like):
                number = scalars.from_atom(self.lowerer.builder, held.value)
                given[held] = values.number(number, values.concrete(held.like))
                continue
            given[held] = self.lowerer.tensor(held.value, held.like)
            if held.weight is not None:
                siblings = by_storage.setdefault(place_of(held.weight)[0], [])
                for other in (x for x in siblings if may_overlap(x.weight, held.weight)):
                    given[held].storage.overlap(given[other].storage)
                siblings.append(held)
        return given

    def _finals(self, given: dict[_Held, Any], results: Sequence[Any]) -> list[Atom]:
        """A program that has been functionalised returns its writes."""
        by_target = {self.specs[x].target or x.name: held for x, held in self.placeholders.items()}
        last = {held: x for held, x in given.items() if isinstance(x, Tensor)}
        writers = {held: tensor.storage.writer for held, tensor in last.items()}
        nodes: Any = self.program.graph.output_node().args[0]
        specs = self.program.graph_signature.output_specs
        for spec, node, result in zip(specs, nodes, results, strict=True):
            if spec.kind.name.endswith("MUTATION"):
                last[held := by_target[str(spec.target)]] = result
                is_own = result.storage is given[held].storage and writers[held]
                writers[held] = writers[held] if is_own else source_name(node)
        self.writers = {held: name for held, name in writers.items() if name} | self.writers
        finals = []
        for held in self.held:
            with self.lowerer.builder.located(self.writers.get(held, held.name), held.name):
                n = AtenNode(self.lowerer.builder, "", "bool")
                finals.append(
                    n.cast(last[held].read(), n.dtype_of(held.value))
                    if held in last
                    else held.value
                )
        return finals


def user_inputs(program: ExportedProgram) -> dict[str, Any]:
    """What was recorded of each input that the program was not specialised on."""
    nodes = program.graph.find_nodes(op="placeholder")
    return {
        node.name: node.meta["val"]
        for node, spec in zip(nodes, program.graph_signature.input_specs, strict=True)
        if spec.kind is InputKind.USER_INPUT and not isinstance(spec.arg, ConstantArgument)
    }


def _input_type(name: str, recorded: Any, sizes: InputSizes) -> TensorType:
    if not torch.is_tensor(recorded):
        return TensorType(scalars.dtype_of(values.concrete(recorded)), ())
    if recorded.layout != torch.strided or recorded.is_nested:
        raise Error(f"the input {name} must be a dense tensor, but is {recorded.layout}")
    return TensorType(dtype_name(recorded.dtype), tuple(map(sizes.dim, recorded.shape)))


def _is_dense(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and not is_traceable_wrapper_subclass(tensor)


def _output(lowerer: Lowerer, value: Any) -> Atom:
    if isinstance(value, str):
        return Constant(np.array(value))
    try:
        return control.as_atom(lowerer, value)
    except Error as error:
        raise Error(f"cannot lower an output: {error}") from error


def _output_names(program: ExportedProgram) -> list[str]:
    """The path of each output, if dicts or named tuples give them names."""
    spec = program.call_spec.out_spec
    try:
        nested = pytree.tree_unflatten([torch.empty(0)] * spec.num_leaves, spec)
        paths = [path for path, _ in pytree.tree_flatten_with_path(nested)[0]]
    except Exception:
        # A user's own container class may not support key paths; its outputs then get no names.
        return []
    if all(isinstance(key, pytree.SequenceKey) for path in paths for key in path):
        return []
    names = [".".join(map(_key_name, path)) for path in paths]
    return names if len(set(names)) == len(names) else []


def _key_name(key: Any) -> str:
    return str(next(getattr(key, field) for field in ("key", "name", "idx") if hasattr(key, field)))
