"""Reads a SavedModel as data. `tf.saved_model.load` would run the graphs that it holds."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from irtest.frontends.tensorflow import graph_defs, signatures, tensors
from irtest.frontends.tensorflow.program import Input, Program
from irtest.frontends.tensorflow.topology import Port, TfGraph, by_name, port_of, producer
from irtest.frontends.tensorflow.values import Value, Variable
from irtest.ir import Constant, Error, TensorType

DEFAULT_SIGNATURE = "serving_default"


def function_names(names: Iterable[str]) -> dict[str, str]:
    """Our name for each signature, the default one first: that, or an only one, is `main`."""
    public = sorted(name for name in names if not name.startswith("__"))
    if not public:
        raise Error(
            "the SavedModel has no signature; save it with one, or load it with "
            "tf.saved_model.load and pass one of its functions"
        )
    if len(public) == 1:
        return {public[0]: "main"}
    if DEFAULT_SIGNATURE not in public or "main" in public:
        return {name: name for name in public}
    return {DEFAULT_SIGNATURE: "main"} | {n: n for n in public if n != DEFAULT_SIGNATURE}


def variable_name(given: str, path: str | None) -> str:
    """A variable that was given no name goes by the attributes that lead to it."""
    return path if path and re.fullmatch(r"Variable(_\d+)?", given) else given


def natural_order(name: str) -> list[Any]:
    """A sort key that puts "output_2" before "output_10"."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", name))]


def programs_of_saved_model(
    saved: Any, folder: Path, examples: Sequence[Any] | None
) -> dict[str, Program]:
    meta = _served(saved.meta_graphs)
    names = function_names(meta.signature_def)
    nodes = by_name(meta.graph_def.node)
    variables = _variables(meta, nodes, folder / "variables" / "variables")
    programs = {}
    for key, name in names.items():
        signature = meta.signature_def[key]
        inputs = [
            Input(label, port, _declared_type(signature.inputs[label]))
            for label, port in _ports(signature.inputs, nodes)
        ]
        outputs = _ports(signature.outputs, nodes)
        program = Program(nodes, meta.graph_def.library, inputs, outputs, variables)
        programs[name] = graph_defs.with_ranks(program, examples)
    return programs


def _served(metas: Sequence[Any]) -> Any:
    served = [meta for meta in metas if list(meta.meta_info_def.tags) == ["serve"]] or metas
    if len(served) != 1:
        raise Error(f'expected one graph, or one tagged "serve", but it holds {len(metas)}')
    return served[0]


def _ports(infos: Mapping[str, Any], nodes: Mapping[str, Any]) -> list[tuple[str, Port]]:
    for label, info in infos.items():
        if not info.name:
            raise Error(f"{label!r} is a sparse or composite tensor, expected a dense one")
    return [(key, port_of(infos[key].name, nodes)) for key in sorted(infos, key=natural_order)]


def _declared_type(info: Any) -> TensorType:
    return TensorType(tensors.dtype_name(info.dtype), tensors.sizes_of(info.tensor_shape))


def _variables(meta: Any, nodes: Mapping[str, Any], prefix: Path) -> dict[Port, Value]:
    """The stored value of each variable, found by following the graph that would restore it."""
    keys = dict(_checkpoint_keys(meta, nodes))
    if not keys:
        return {}
    variables: dict[Port, Value] = {}
    try:
        reader = tf.train.load_checkpoint(str(prefix.absolute()))
        dtypes = reader.get_variable_to_dtype_map()
        for port, key in keys.items():
            stored = reader.get_tensor(key)
            name = variable_name(port.node, key.partition("/.ATTRIBUTES")[0])
            contents = Constant(tensors.as_array(stored, dtypes[key].name), name)
            node = nodes[port.node]
            shape = signatures.attribute(node, "shape")
            variables[port] = Variable(contents, shape) if node.op == "VarHandleOp" else contents
    except (tf.errors.OpError, ValueError, RuntimeError, IndexError) as error:
        raise Error(f"cannot read its variables: {error}") from error
    return variables


def _checkpoint_keys(meta: Any, nodes: Mapping[str, Any]) -> Iterator[tuple[Port, str]]:
    restore = nodes.get(producer(meta.saver_def.restore_op_name))
    if restore is None:
        return
    outer = TfGraph(nodes, (), (), (restore.name,))
    if restore.op != "StatefulPartitionedCall":
        found = dict(_assignments(outer))
    else:
        library = {item.signature.name: item for item in meta.graph_def.library.function}
        name = signatures.attribute(restore, "f").name
        if name not in library:
            raise Error(f"the function {name} that restores its variables is missing")
        inner = TfGraph.of_function(library[name])
        passed = dict(zip(inner.arguments, outer.inputs_of(restore), strict=False))
        found = {passed[port]: key for port, key in _assignments(inner) if port in passed}
    yield from ((port, key) for port, key in found.items() if port.node in nodes)


def _assignments(graph: TfGraph) -> Iterator[tuple[Port, str]]:
    """Each variable that is assigned a whole tensor of the checkpoint, and that tensor's key."""
    listings: dict[str, list[tuple[bytes, bytes]]] = {}
    for proto, inputs in graph.steps:
        if proto.op == "RestoreV2":
            keys, parts = (_strings(graph, port) for port in inputs[1:3])
            listings[proto.name] = list(zip(keys, parts, strict=False))
        elif proto.op in ("Assign", "AssignVariableOp") and len(inputs) == 2:
            source = graph.origin(inputs[1])
            for key, part in listings.get(source.node, [])[source.position : source.position + 1]:
                if not part:
                    yield inputs[0], key.decode(errors="replace")


def _strings(graph: TfGraph, port: Port) -> list[bytes]:
    proto = graph.nodes.get(graph.origin(port).node)
    is_constant = proto is not None and proto.op == "Const"
    if not is_constant or signatures.attribute(proto, "dtype") != "string":
        return []
    return list(tensors.constant_of(signatures.attribute(proto, "value"), "").data.flat)
