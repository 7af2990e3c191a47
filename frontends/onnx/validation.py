"""What has to hold of a model before any node is looked at."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from irtest.base.errors import InvalidModel
from irtest.frontends.onnx import fast_import, topology
from irtest.frontends.onnx.fast_import import FunctionProto, GraphProto, ModelProto, NodeProto
from irtest.ir import Error
from irtest.ir.calls import MAX_CALL_DEPTH, check_inlined


def check(proto: ModelProto, opsets: dict[str, int]) -> None:
    _check_header(proto, opsets)
    for names in _names(proto):
        # Protobuf hands over as bytes what it cannot decode.
        if bytes in map(type, names):
            name = next(name for name in names if isinstance(name, bytes))
            raise Error(f"the name {name!r:.80} is not UTF-8 text; the file may be corrupt")


def scope_fault(graph: GraphProto, outer: frozenset[str] = frozenset()) -> str | None:
    """How a subgraph misuses a name of the graphs around it, if one does."""
    seen = {*outer, *topology.given_names(graph)}
    for node in graph.node[:]:
        for inner in topology.subgraphs(node) if node.attribute else ():
            made = [name for x in inner.node for name in x.output if name]
            own, where = {*made, *topology.given_names(inner)}, topology.describe(node)
            if name := next((name for name in made if name in seen), None):
                return f"{name!r} is defined twice, the second time inside the {where}"
            if name := next((x.name for x in inner.output if x.name not in own), None):
                return f"a subgraph of the {where} returns the outer {name!r} without an Identity"
            if fault := scope_fault(inner, frozenset(seen)):
                return fault
        seen.update(node.output[:])
    return None


def _check_header(proto: ModelProto, opsets: dict[str, int]) -> None:
    if not proto.HasField("graph"):
        raise Error("not an ONNX model, or a truncated one: it holds no graph")
    if not opsets:
        raise InvalidModel("the model imports no opset; it may be truncated")
    if not proto.graph.output:
        raise InvalidModel("the graph has no outputs")
    versions = (
        ("opset", opsets.get("", 0), fast_import.schemas.schema_version_map()[""][1]),
        ("IR version", proto.ir_version, fast_import.IR_VERSION),
    )
    for what, found, newest in versions:
        if found > newest:
            import onnx

            raise Error(
                f"the model has {what} {found}, but onnx {onnx.__version__} only knows up to "
                f"{newest}; upgrade onnx, or export the model with an older {what}"
            )


def _names(proto: ModelProto) -> Iterator[Sequence[str | bytes]]:
    yield [item.domain for item in proto.opset_import]
    yield from _names_in_graph(proto.graph)
    for function in proto.functions:
        yield (function.domain, function.name, function.overload, *function.input, *function.output)
        yield [item.domain for item in function.opset_import]
        yield from _names_in_nodes(function.node[:])


def _names_in_graph(graph: GraphProto) -> Iterator[Sequence[str | bytes]]:
    yield topology.given_names(graph)
    yield [output.name for output in graph.output]
    yield from _names_in_nodes(graph.node[:])


def _names_in_nodes(nodes: Iterable[NodeProto]) -> Iterator[Sequence[str | bytes]]:
    for node in nodes:
        yield (node.domain, node.op_type, node.overload, *node.input[:], *node.output[:])
        if attributes := node.attribute:
            yield [attribute.name for attribute in attributes[:]]
            for graph in topology.subgraphs(node):
                yield from _names_in_graph(graph)


def _check_imports(function: FunctionProto) -> None:
    imported = topology.opsets_of(function.opset_import)
    for node in topology.all_nodes(function.node):
        if topology.domain_of(node.domain) not in imported:
            raise InvalidModel(
                f"the function {function.name} imports no opset for its {topology.describe(node)}"
            )


def check_functions(
    proto: ModelProto, functions: Mapping[topology.FunctionKey, FunctionProto]
) -> None:
    measured: dict[topology.FunctionKey, tuple[int, int]] = {}

    def measure(nodes: Iterable[NodeProto], callers: tuple[object, ...]) -> tuple[int, int]:
        """The number of nodes once inlined, and the depth of the calls."""
        count = depth = 0
        for node in topology.all_nodes(nodes):
            key = topology.function_key(node)
            if key in callers:
                raise InvalidModel(f"the function {node.domain}.{node.op_type} calls itself")
            if key in functions and key not in measured and len(callers) <= MAX_CALL_DEPTH:
                _check_imports(functions[key])
                inner, below = measure(functions[key].node, (*callers, key))
                measured[key] = inner, below + 1
            inner, below = measured.get(key, (0, 0))
            count, depth = count + inner + 1, max(depth, below)
        return count, depth

    check_inlined(*measure(proto.graph.node, ()))
