"""Other spellings of an ONNX model. Each function leaves its argument as it is."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from random import Random

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper

from irtest.frontends.onnx.topology import all_graphs, all_nodes, reads
from irtest.testing.respelling import other_order

# These draw their numbers in the order in which they stand.
_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")
_FIRST_IR_WITH_PLAIN_INITIALIZERS = 4
_FIRST_OPSET_WITH_ANY_CONSTANT = 9
_FLOATS = (TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE)


def add_identities(model: ModelProto, rng: Random, share: float) -> ModelProto:
    model = copy.deepcopy(model)
    for graph in list(all_graphs(model.graph))[::-1]:
        # Constants are left alone: ONNX's shape inference does not see through an Identity.
        computed = {item.name for item in graph.input if item.type.HasField("tensor_type")}
        computed -= {tensor.name for tensor in graph.initializer}
        nodes = []
        for node in graph.node:
            for at, name in enumerate(node.input):
                if name in computed and rng.random() < share:
                    node.input[at] = _fresh(rng)
                    nodes.append(helper.make_node("Identity", [name], [node.input[at]]))
            nodes.append(node)
            # Identity takes only tensors in older opsets.
            if not any(word in node.op_type for word in ("Constant", "Sequence", "Optional")):
                computed.update(filter(None, node.output))
        _set_nodes(graph, nodes)
    return model


def bind_constants(model: ModelProto, rng: Random, share: float) -> ModelProto:
    model = copy.deepcopy(model)
    opset = max((x.version for x in model.opset_import if _is_standard(x.domain)), default=0)
    for graph in list(all_graphs(model.graph))[::-1]:
        declared = {item.name for item in graph.input}
        nodes = []
        for at in reversed(range(len(graph.initializer))):
            tensor = graph.initializer[at]
            allowed = opset >= _FIRST_OPSET_WITH_ANY_CONSTANT or tensor.data_type in _FLOATS
            if allowed and tensor.name not in declared and rng.random() < share:
                nodes.append(helper.make_node("Constant", [], [tensor.name], value=tensor))
                del graph.initializer[at]
        _set_nodes(graph, [*nodes[::-1], *graph.node])
    return model


def inline_constants(model: ModelProto, rng: Random, share: float) -> ModelProto:
    model = copy.deepcopy(model)
    if model.ir_version < _FIRST_IR_WITH_PLAIN_INITIALIZERS:
        return model
    for graph in list(all_graphs(model.graph))[::-1]:
        outputs = {item.name for item in graph.output}
        nodes = []
        for node in graph.node:
            is_constant = node.op_type == "Constant" and _is_standard(node.domain)
            movable = is_constant and node.attribute[0].name == "value"
            if movable and node.output[0] not in outputs and rng.random() < share:
                graph.initializer.append(node.attribute[0].t)
                graph.initializer[-1].name = node.output[0]
            else:
                nodes.append(node)
        _set_nodes(graph, nodes)
    return model


def reorder(model: ModelProto, rng: Random, share: float) -> ModelProto:
    model = copy.deepcopy(model)
    for graph in list(all_graphs(model.graph))[::-1]:
        maker = {name: at for at, node in enumerate(graph.node) for name in node.output if name}
        needs = [{maker[name] for name in reads(node) if name in maker} for node in graph.node]
        pinned = [at for at, node in enumerate(graph.node) if _may_draw(node, model)]
        _set_nodes(graph, [graph.node[at] for at in other_order(needs, pinned, rng, share)])
    return model


def rename(model: ModelProto, rng: Random, share: float) -> ModelProto:
    model = copy.deepcopy(model)
    graphs = list(all_graphs(model.graph))
    public = {"", *(item.name for item in (*model.graph.input, *model.graph.output))}
    made = (name for graph in graphs for node in graph.node for name in node.output)
    inner = [*made, *(tensor.name for graph in graphs for tensor in graph.initializer)]
    names = {name: _fresh(rng) for name in inner if name not in public and rng.random() < share}
    for graph in graphs:
        for item in (*graph.input, *graph.output, *graph.value_info):
            item.name = names.get(item.name, item.name)
        for tensor in graph.initializer:
            tensor.name = names.get(tensor.name, tensor.name)
        for node in graph.node:
            node.name = _fresh(rng) if rng.random() < share else node.name
            node.input[:] = [names.get(name, name) for name in node.input]
            node.output[:] = [names.get(name, name) for name in node.output]
    return model


def _may_draw(node: NodeProto, model: ModelProto) -> bool:
    nodes = all_nodes([node])
    functions = {function.name for function in model.functions}
    return any(item.op_type.startswith(_RANDOM) or item.op_type in functions for item in nodes)


def _is_standard(domain: str) -> bool:
    return domain in ("", "ai.onnx")


def _fresh(rng: Random) -> str:
    return f"v{rng.getrandbits(64):016x}"


def _set_nodes(graph: GraphProto, nodes: Iterable[NodeProto]) -> None:
    """This copies the nodes, so the graphs inside them must have been respelled first."""
    copies = list(map(copy.deepcopy, nodes))
    del graph.node[:]
    graph.node.extend(copies)


RESPELLINGS = {
    "Constant nodes made initializers": inline_constants,
    "initializers made Constant nodes": bind_constants,
    "Identity nodes added": add_identities,
    "nodes reordered": reorder,
    "names changed": rename,
}
