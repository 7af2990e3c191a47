"""Puts the nodes of opaque calls back into an ONNX model, under that model's opsets."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import onnx
import onnx.inliner
import onnx.version_converter

from irtest.base.errors import Error
from irtest.codegen.onnx.draft import Draft, DraftNode, Value
from irtest.codegen.onnx.table import converts
from irtest.frontends.onnx import topology
from irtest.frontends.onnx.payload import unpack
from irtest.frontends.onnx.signature import declare
from irtest.frontends.onnx.topology import domain_of, function_key
from irtest.ir.dtypes import ANY
from irtest.ops.opaque_calls import Results


@converts("opaque")
def _opaque(
    g: Draft, *operands: Value, home: str, label: str, payload: bytes, results: Results, pure: bool
) -> tuple[Value, ...]:
    if home != "onnx":
        raise Error(f"{label} is an op of {home}, which ONNX does not have")
    model = unpack(payload)
    if (len(model.graph.input), len(model.graph.output)) != (len(operands), len(results)):
        raise Error(f"the payload of {label} is not an ONNX model that fits the call")
    g.need(max(_introduced(model, "", _versions(model).get("", 1)), default=1))
    node = g.append(label, operands, [dtype for dtype, _ in results])
    node.payload = model
    values, declared = [*operands, *node.outputs], [*model.graph.input, *model.graph.output]
    for value, info in zip(values, declared, strict=True):
        if value.dtype == ANY and info.type.WhichOneof("value"):
            value.foreign_type = info.type
    return tuple(node.outputs)


def _versions(model: onnx.ModelProto) -> dict[str, int]:
    imports = [*(i for f in model.functions for i in f.opset_import), *model.opset_import]
    return topology.opsets_of(imports)


def _introduced(model: onnx.ModelProto, domain: str, version: int) -> list[int]:
    """For each node of a domain, the opset that its definition at `version` dates from."""
    declared = _versions(model).get(domain, version)
    nodes = topology.all_nodes(model.graph.node, model.functions)
    names = [node.op_type for node in nodes if domain_of(node.domain) == domain]
    # Skip the ops that runtimes add to the standard domain: ONNX has no schema for them.
    known = [name for name in names if onnx.defs.has(name, declared, domain)]
    return [onnx.defs.get_schema(name, version, domain).since_version for name in known]


class Splicer:
    """Gathers the opsets and the local functions that the spliced nodes need."""

    def __init__(self, opset: int, nodes: Iterable[DraftNode], fresh: Callable[[str], str]) -> None:
        self._fresh = fresh
        self.versions = {"": opset}
        self.functions: dict[topology.FunctionKey, onnx.FunctionProto] = {}
        for payload in (node.payload for node in nodes if node.payload is not None):
            for domain, version in _versions(payload).items():
                if domain:
                    self.versions[domain] = max(version, self.versions.get(domain, 0))

    def splice(self, node: DraftNode, names: Sequence[str], into: onnx.GraphProto) -> None:
        """Append the graph of a node's payload. `names` are for its inputs and then its outputs."""
        payload, operands = node.payload, list(filter(None, node.inputs))
        assert payload is not None
        if self._clashes(payload):
            payload = onnx.inliner.inline_local_functions(payload)
        payload = self._at_our_opsets(payload, operands)
        for function in payload.functions:
            self.functions[function_key(function)] = self._with_our_opsets(function)
        graph = payload.graph
        ends = (info.name for info in (*graph.input, *graph.output))
        _rename(graph, dict(zip(ends, names, strict=True)), self._fresh)
        into.node.extend(graph.node)
        into.initializer.extend(graph.initializer)

    def _clashes(self, payload: onnx.ModelProto) -> bool:
        """Whether another payload has a different function of the same name."""
        functions = map(self._with_our_opsets, payload.functions)
        return any(self.functions.get(function_key(f), f) != f for f in functions)

    def _with_our_opsets(self, function: onnx.FunctionProto) -> onnx.FunctionProto:
        result = onnx.FunctionProto()
        result.CopyFrom(function)
        for entry in result.opset_import:
            entry.version = self.versions[domain_of(entry.domain)]
        return result

    def _at_our_opsets(self, model: onnx.ModelProto, operands: Sequence[Value]) -> onnx.ModelProto:
        for domain, version in _versions(model).items():
            ours = self.versions[domain]
            if _introduced(model, domain, version) == _introduced(model, domain, ours):
                continue
            what = f"cannot export {model.graph.node[0].op_type} of opset {version} at opset {ours}"
            if domain:
                raise Error(f"{what} of {domain}, which another node needs")
            try:
                model = _upgraded(model, operands, ours)
            except (RuntimeError, ValueError, onnx.version_converter.ConvertError) as error:
                raise Error(f"{what}, which the rest needs: {error}") from error
        return model


def _upgraded(model: onnx.ModelProto, operands: Sequence[Value], opset: int) -> onnx.ModelProto:
    model = onnx.inliner.inline_local_functions(model)
    for info, operand in zip(model.graph.input, operands, strict=True):
        if operand.dtype != ANY:
            info.type.CopyFrom(declare(operand.dtype, operand.shape))
    return onnx.version_converter.convert_version(model, opset)


def _rename(graph: onnx.GraphProto, names: dict[str, str], fresh: Callable[[str], str]) -> None:
    """Give every value in `graph` and below it a name that is unique in the whole model."""

    def renamed(name: str) -> str:
        if name and name not in names:
            names[name] = fresh(name)
        return name and names[name]

    sparse = (tensor.values for tensor in graph.sparse_initializer)
    holders: list[Any] = [*graph.input, *graph.output, *graph.value_info, *graph.initializer]
    for holder in (*holders, *sparse):
        holder.name = renamed(holder.name)
    for node in graph.node:
        node.domain = domain_of(node.domain)
        node.name = fresh(f"node_{node.op_type}")
        node.input[:] = list(map(renamed, node.input))
        node.output[:] = list(map(renamed, node.output))
        for inner in topology.subgraphs(node):
            _rename(inner, dict(names), fresh)
