"""Gets the graph of a model in memory, tracing it where it has none yet."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from attrs import evolve

from irtest.base.errors import InvalidModel
from irtest.frontends.tensorflow import graph_defs, saved_models, tensors
from irtest.frontends.tensorflow.program import Input, Program
from irtest.frontends.tensorflow.topology import Port, by_name
from irtest.frontends.tensorflow.values import Value, Variable
from irtest.ir import Constant, Error, TensorType, symbol

Examples = Sequence[Any] | None


def programs_of(model: Any, examples: Examples) -> dict[str, Program]:
    if isinstance(model, tf.Graph):
        model = model.as_graph_def()
    if isinstance(model, tf.compat.v1.GraphDef):
        return {"main": graph_defs.program_of_graph(model, examples)}
    if isinstance(model, tf.types.experimental.ConcreteFunction):
        return {"main": _program(model, examples)}
    keras = sys.modules.get("keras")
    if keras is not None and isinstance(model, keras.Layer):
        return {"main": _keras_program(keras, model, examples)}
    if getattr(model, "signatures", None) and (examples is None or not callable(model)):
        names = saved_models.function_names(model.signatures)
        known = _known_variables(model)
        return {
            name: _program(model.signatures[key], examples, known) for key, name in names.items()
        }
    if not callable(model):
        found = type(model).__name__
        raise Error(f"cannot load a {found}: expected a function, a Keras model or a graph")
    function, traced = _concrete(model, examples)
    program = _program(function, examples, _known_variables(getattr(model, "__self__", model)))
    return {"main": evolve(program, traced=True) if traced else program}


def _concrete(model: Any, examples: Examples) -> tuple[Any, bool]:
    """The traced function, and whether the examples gave it its sizes."""
    traceable = tf.types.experimental.PolymorphicFunction
    # A `tf.Module` is called through its `__call__`, which may declare the inputs.
    candidates = (model, model.__call__)
    function = next((f for f in candidates if isinstance(f, traceable)), None) or tf.function(model)
    if function.input_signature is not None:
        return _trace(function, ()), False
    if examples is not None:
        return _trace(function, _specs(examples)), True
    try:
        return function.get_concrete_function(), False
    except (TypeError, ValueError) as error:
        raise Error("the function has no input_signature; pass example_inputs") from error


def _trace(function: Any, arguments: Sequence[Any]) -> Any:
    try:
        return function.get_concrete_function(*arguments)
    except Exception as error:
        # This is how TensorFlow says that an op's shapes can never fit.
        kind = InvalidModel if isinstance(error, ValueError) and "{{node " in str(error) else Error
        raise kind(f"TensorFlow cannot trace the model: {error}") from error


def _specs(nested: Any, name: str | None = None) -> Any:
    """`nested` with a spec for each array or tensor. An entry of a dict is named by its key."""
    if isinstance(nested, np.ndarray | np.generic | tf.Tensor | tf.Variable):
        dtype = tf.string if getattr(nested.dtype, "kind", "") in ("O", "S", "U") else nested.dtype
        return tf.TensorSpec(nested.shape, dtype, name)
    if type(nested) is dict:
        return {key: _specs(item, str(key)) for key, item in nested.items()}
    if type(nested) in (list, tuple):
        return type(nested)(map(_specs, nested))
    return tf.nest.map_structure(_specs, nested) if tf.nest.is_nested(nested) else nested


def _keras_program(keras: Any, model: Any, examples: Examples) -> Program:
    if (backend := keras.backend.backend()) != "tensorflow":
        raise Error(f"Keras is running on {backend}; set KERAS_BACKEND=tensorflow")
    declared = getattr(model, "inputs", None) if isinstance(model, keras.Model) else None
    if examples is not None:
        arguments = _specs(examples)
        if declared and len(arguments) > 1:
            arguments = [list(arguments)]
    elif declared:
        structure = declared[0] if isinstance(model, keras.Sequential) else model.input
        arguments = [tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), structure)]
    else:
        raise Error(f"the Keras model {model.name!r} declares no inputs; pass example_inputs")

    def infer(*inputs: Any) -> Any:
        return model(*inputs, training=False)

    program = _program(_trace(tf.function(infer), arguments), None)
    program = evolve(program, traced=examples is not None)
    if not declared or len(declared) != len(program.inputs):
        return program
    keyed = isinstance(arguments[0], Mapping)
    names = sorted(arguments[0]) if keyed else [tensor.name for tensor in declared]
    if len(names) != len(program.inputs):
        return program
    return evolve(program, inputs=list(map(_keras_input, names, program.inputs)))


def _keras_input(name: str, item: Input) -> Input:
    """The inputs of a Keras model share their first axis."""
    shape = item.type.shape
    if shape and shape[0] is None:
        shape = (symbol("batch"), *shape[1:])
    return Input(name, item.port, TensorType(item.type.dtype, shape))


def _program(
    function: Any, examples: Examples, known: Mapping[int, Variable] | None = None
) -> Program:
    graph, captured = function.graph, function.captured_inputs
    count = len(function.inputs) - len(captured)
    names = _distinct([_input_name(tensor) for tensor in function.inputs[:count]])
    inputs = [
        Input(name, _port(tensor), tensors.type_of(tensor))
        for name, tensor in zip(names, function.inputs, strict=False)
    ]
    variables = dict(known or {})
    for variable in function.variables:
        if id(variable.handle) not in variables:
            variables[id(variable.handle)] = _variable(variable, None)
    captures = {
        _port(inner): value
        for inner, outer in zip(function.inputs[count:], captured, strict=True)
        if (value := _captured(outer, inner.op.name, variables)) is not None
    }
    # Taking a gradient adds outputs after those that the function returns.
    outputs = list(zip(_output_names(function), map(_port, function.outputs), strict=False))
    effects = tuple(op.name for op in graph.control_outputs)
    definition = graph.as_graph_def()
    nodes = by_name(definition.node)
    program = Program(nodes, definition.library, inputs, outputs, captures, effects)
    return graph_defs.with_ranks(program, examples)


def _port(tensor: Any) -> Port:
    return Port(tensor.op.name, tensor.value_index)


def _input_name(tensor: Any) -> str:
    attrs = tensor.op.node_def.attr
    given = "_user_specified_name"
    return attrs[given].s.decode() if given in attrs else tensor.op.name


def _distinct(names: Sequence[str]) -> list[str]:
    """The leaves of one argument share its name, and are numbered."""
    taken: dict[str, None] = {}
    for stem in names:
        name, number = stem, 0
        while name in taken or (number and name in names):
            number += 1
            name = f"{stem}_{number}"
        taken[name] = None
    return list(taken)


def _known_variables(model: Any) -> dict[int, Variable]:
    """The variables that the attributes of a `tf.Module` or a loaded model lead to, by handle."""
    found: dict[int, Variable] = {}
    pending, seen = [("", model)], set()
    for path, item in pending:
        if isinstance(item, tf.Variable):
            found.setdefault(id(item.handle), _variable(item, path))
        elif isinstance(item, tf.__internal__.tracking.Trackable) and id(item) not in seen:
            seen.add(id(item))
            children = tf.train.TrackableView.children(item).items()
            pending += [(f"{path}/{name}".lstrip("/"), child) for name, child in children]
    return found


def _variable(source: Any, path: str | None) -> Variable:
    name = saved_models.variable_name(source.name.removesuffix(":0"), path)
    initial = Constant(tensors.as_array(source.numpy(), source.dtype.name), name)
    # TensorFlow numbers variables as they are made.
    number = getattr(source, "_unique_id", "").rpartition("_")[2]
    return Variable(
        initial, tensors.type_of(source).shape, int(number) if number.isdecimal() else 0
    )


def _captured(tensor: Any, name: str, variables: Mapping[int, Variable]) -> Value | None:
    """What a function holds from outside. Tables and other resources are refused where used."""
    if id(tensor) not in variables and tensor.dtype in (tf.resource, tf.variant):
        return None
    if tf.is_symbolic_tensor(tensor):
        raise Error(f"the function uses {name!r} from another graph; load it outside tf.function")
    if id(tensor) in variables:
        return variables[id(tensor)]
    return Constant(tensors.as_array(tensor.numpy(), tensor.dtype.name), name)


def _output_names(function: Any) -> list[str]:
    """Keys for the entries of dicts, and "output_0" and so on for others, as in a SavedModel."""
    names = [
        ".".join(map(str, path)) if any(isinstance(p, str) for p in path) else f"output_{at}"
        for at, path in enumerate(_paths(function.structured_outputs, ()))
    ]
    return _distinct(names)


def _paths(nested: Any, path: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
    """The path of each tensor, in the order of `tf.nest.flatten`."""
    if isinstance(nested, Mapping):
        for key in sorted(nested):
            yield from _paths(nested[key], (*path, str(key)))
    elif isinstance(nested, list | tuple):
        for position, item in enumerate(nested):
            yield from _paths(item, (*path, position))
    else:
        leaves = tf.nest.flatten(nested, expand_composites=True)
        yield from (path for leaf in leaves if leaf is not None)
