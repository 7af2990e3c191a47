"""Lowers an exported program: its inputs, its weights, its graph and its outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch._subclasses.fake_tensor import is_fake
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from irtest.base.wording import listed
from irtest.frontends.torch import control, scalars, values
from irtest.frontends.torch.decomposition import quietly
from irtest.frontends.torch.graph import Lowerer
from irtest.frontends.torch.memory import Tensor
from irtest.frontends.torch.shapes import InputSizes, unstated_guards
from irtest.frontends.torch.tensors import dtype_name
from irtest.ir import Atom, Constant, Error, Module, TensorType

_WEIGHTS = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)
_RESULTS = (OutputKind.USER_OUTPUT, OutputKind.LOSS_OUTPUT)
_MOST_LISTED = 4

CHANGES_NOTE = "the PyTorch model writes in place to"


def lower_program(
    program: ExportedProgram,
    notes: Sequence[str],
    opaque: bool,
    shares_weights: bool = False,
    input_names: Sequence[str] = (),
) -> Module:
    lowerer, notes = Lowerer(shares_weights), list(notes)
    recorded = user_inputs(program)
    named = dict(zip(input_names or recorded, recorded.values(), strict=True))
    sizes = InputSizes({name: x for name, x in named.items() if torch.is_tensor(x)})
    inputs = [_input(lowerer, name, value, sizes) for name, value in named.items()]
    arguments = _arguments(lowerer, program, dict(zip(recorded, inputs, strict=True)), notes)
    with quietly(), torch.no_grad():
        results = lowerer.run(program.graph_module, list(arguments.values()))
    if lowerer.unsupported and not opaque:
        heading = "these PyTorch ops have no lowering; with opaque=True, PyTorch runs them itself:"
        lines = [f"  {op} at {listed(at, _MOST_LISTED)}" for op, at in lowerer.unsupported.items()]
        raise Error("\n".join([heading, *lines]))
    if guards := unstated_guards(program):
        where = listed(guards, _MOST_LISTED)
        notes.append(f"the PyTorch program was exported for sizes where {where}")
    if changed := _changed(program, arguments):
        what = listed(changed, _MOST_LISTED)
        notes.append(f"{CHANGES_NOTE} {what}; only its first call's result is compared")
    kinds = [spec.kind for spec in program.graph_signature.output_specs]
    returned = [item for item, kind in zip(results, kinds, strict=True) if kind in _RESULTS]
    kept = [at for at, item in enumerate(returned) if item is not None]
    outputs = lowerer.checked([_output(lowerer, returned[at]) for at in kept])
    names, bounds = _output_names(program), sizes.bounds(program.range_constraints)
    lowerer.builder.function(
        outputs[0] if len(outputs) == 1 else tuple(outputs),
        outputs=[names[at] for at in kept] if len(names) == len(returned) else (),
        attrs={"bounds": bounds} if bounds else None,
    )
    return lowerer.builder.module(notes)


def user_inputs(program: ExportedProgram) -> dict[str, Any]:
    """What was recorded of each input that the program was not specialised on."""
    nodes = program.graph.find_nodes(op="placeholder")
    return {
        node.name: node.meta["val"]
        for node, spec in zip(nodes, program.graph_signature.input_specs, strict=True)
        if spec.kind is InputKind.USER_INPUT and not isinstance(spec.arg, ConstantArgument)
    }


def _arguments(
    lowerer: Lowerer, program: ExportedProgram, inputs: Mapping[str, Any], notes: list[str]
) -> dict[str, Any]:
    """A value for each placeholder, under the name that the user knows it by."""
    arguments: dict[str, Any] = {}
    weights, weight = {**program.state_dict, **program.constants}, partial(_weight, lowerer, {})
    nodes = program.graph.find_nodes(op="placeholder")
    for node, spec in zip(nodes, program.graph_signature.input_specs, strict=True):
        if spec.kind in _WEIGHTS:
            name = str(spec.target)
            arguments[f"self.{name}"] = weight(name, weights[name]) if node.users else None
        elif node.name in inputs:
            arguments[node.name] = inputs[node.name]
        elif isinstance(spec.arg, ConstantArgument):
            arguments[node.name] = spec.arg.value
            if spec.arg.value is not None:
                notes.append(f"the PyTorch model was traced with {node.name}={spec.arg.value!r}")
        else:
            kind = spec.kind.name.lower().replace("_", " ")
            raise Error(f"the program's input {node.name} is a {kind}; only tensors are supported")
    return arguments


def _input(lowerer: Lowerer, name: str, recorded: Any, sizes: InputSizes) -> Any:
    builder = lowerer.builder
    if not torch.is_tensor(recorded):
        example = values.concrete(recorded)
        param = builder.param(name, TensorType(scalars.dtype_of(example), ()))
        return values.number(scalars.from_atom(builder, param), example)
    if recorded.layout != torch.strided or recorded.is_nested:
        raise Error(f"the input {name} must be a dense tensor, but is {recorded.layout}")
    type_ = TensorType(dtype_name(recorded.dtype), tuple(map(sizes.dim, recorded.shape)))
    with lowerer.fake_mode:
        return Tensor.fresh(builder.param(name, type_), values.stand_in(recorded))


def _weight(
    lowerer: Lowerer, by_storage: dict[int, dict[Any, Tensor]], name: str, tensor: torch.Tensor
) -> Tensor:
    """Weights that are tied are one tensor."""
    if tensor.is_meta or is_fake(tensor):
        raise Error(f"the weight {name} has no values; load the model's weights first")
    if tensor.layout != torch.strided or is_traceable_wrapper_subclass(tensor):
        raise Error(f"the weight {name} must be a plain dense tensor")
    views = by_storage.setdefault(tensor.untyped_storage()._cdata, {})
    place = (tensor.dtype, tensor.storage_offset(), tensor.shape, tensor.stride())
    if place not in views:
        made = lowerer.constant(tensor, name)
        for other in list(views.values())[:1]:
            made.storage.overlap(other.storage)
        views[place] = made
    return views[place]


def _changed(program: ExportedProgram, arguments: Mapping[str, Any]) -> list[str]:
    specs = program.graph_signature.output_specs
    names = [str(spec.target) for spec in specs if spec.kind.name.endswith("MUTATION")]
    tensors = ((name, x) for name, x in arguments.items() if isinstance(x, Tensor))
    return names + [name.removeprefix("self.") for name, x in tensors if x.storage.version]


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
