"""`define_op`: gives a private ONNX op its meaning."""

from __future__ import annotations

import os
from typing import Any

import onnx
from onnx import helper, inliner

from irtest.codegen import to_onnx
from irtest.frontends import frontend_of, frontend_of_source, load
from irtest.frontends.onnx import topology
from irtest.frontends.onnx.private_ops import MEANINGS, Graph
from irtest.frontends.onnx.reading import read_whole
from irtest.io.model_files import identify
from irtest.io.onnx_objects import as_proto, is_a
from irtest.ir import Error
from irtest.ir.signatures import tensor_type


def define_op(name: str, meaning: Any) -> None:
    """Say what the op `DOMAIN.OP_TYPE` computes, in every model that is loaded from now on.

    `meaning` is a function on NumPy arrays that takes the attributes by name, an ONNX function, or
    any model that `load` takes. `None` takes a definition back.
    """
    domain, _, op_type = name.replace("::", ".").rpartition(".")
    if not topology.domain_of(domain) or not op_type:
        raise Error(f"a private op is named by its domain and type, as in com.acme.Gelu: {name!r}")
    label = f"{domain}.{op_type}"
    if meaning is None:
        MEANINGS.pop(label, None)
    elif callable(meaning) and frontend_of(meaning) is None:
        MEANINGS[label] = meaning
    else:
        MEANINGS[label] = _graph(meaning)


def _graph(meaning: Any) -> Graph:
    if is_a(meaning, "onnxscript", "OnnxFunction"):
        meaning = meaning.to_function_proto()
    elif is_a(meaning, "onnx_ir", "Function"):
        import onnx_ir

        meaning = onnx_ir.to_proto(meaning)
    if isinstance(meaning, onnx.FunctionProto):
        return Graph(meaning)
    module = load(meaning)
    if frontend_of_source(meaning, None) != "onnx":
        # An export may rely on the sizes that its inputs declare.
        return Graph(_as_function(to_onnx(module)), tuple(map(tensor_type, module.main.params)))
    is_file = isinstance(meaning, str | os.PathLike)
    return Graph(_as_function(read_whole(identify(meaning)) if is_file else as_proto(meaning)))


def _as_function(model: onnx.ModelProto) -> onnx.FunctionProto:
    graph = (inliner.inline_local_functions(model) if model.functions else model).graph
    given = {tensor.name: tensor for tensor in graph.initializer}
    constants = [helper.make_node("Constant", [], [name], value=x) for name, x in given.items()]
    return onnx.FunctionProto(
        input=[item.name for item in graph.input if item.name not in given],
        output=[item.name for item in graph.output],
        node=[*constants, *graph.node],
        opset_import=model.opset_import,
    )
