"""Changes to one model. Where one raises, or gives a model that does not run, another is drawn."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import deepcopy
from random import Random
from typing import TypeAlias

import onnx
from attrs import evolve
from onnx import helper

from irtest.frontends.onnx.tensors import code_of
from irtest.fuzz.corpus import constants
from irtest.fuzz.corpus.attributes import change_attribute
from irtest.fuzz.corpus.cutting import part_of
from irtest.fuzz.corpus.opsets import in_opset
from irtest.fuzz.corpus.subject import Subject
from irtest.fuzz.editing import edits
from irtest.fuzz.editing.edit_graph import EditNode
from irtest.fuzz.editing.onnx_graph import node_of
from irtest.ir import TensorType, dims
from irtest.ir.dtypes import holds_floats, is_float, name_of

Mutation: TypeAlias = Callable[[Subject, Random], Subject]

_FAMILIES = [
    line.split()
    for line in """
    Add Sub Mul Div Max Min Pow Sum Mean PRelu Mod
    Relu LeakyRelu Elu Selu Sigmoid HardSigmoid HardSwish Tanh Softplus Softsign Erf Gelu Clip
    Identity Neg Abs Exp Log Sqrt Reciprocal Floor Ceil Round Sign Relu Dropout
    Equal Less LessOrEqual Greater GreaterOrEqual
    And Or Xor
    ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceSumSquare
    ReduceSum ReduceLogSum ReduceLogSumExp
    ArgMax ArgMin
    Softmax LogSoftmax Hardmax
    MaxPool AveragePool LpPool
    GlobalMaxPool GlobalAveragePool
    Conv ConvTranspose
    MatMul Gemm
    Squeeze Unsqueeze
    Reshape Expand Tile
    Gather GatherElements
    Shape Size
    DepthToSpace SpaceToDepth
    """.strip().splitlines()
]
_DTYPES = ("float16", "float16", "float32", "float64", "int32", "int64")
_OPSETS = range(9, 24)


def _some_node(subject: Subject, rng: Random) -> tuple[EditNode, onnx.NodeProto]:
    node = rng.choice(subject.graph.nodes)
    return node, deepcopy(node.source)


def attribute(subject: Subject, rng: Random) -> Subject:
    node, new = _some_node(subject, rng)
    change_attribute(new, subject.opset, len(subject.shape_of(node.inputs[0])), rng)
    return subject.with_node(node, new)


def op_swap(subject: Subject, rng: Random) -> Subject:
    node, new = _some_node(subject, rng)
    new.op_type = rng.choice([op for ops in _FAMILIES if node.op in ops for op in ops])
    known = onnx.defs.get_schema(new.op_type, subject.opset).attributes
    for item in [item for item in new.attribute if item.name not in known]:
        new.attribute.remove(item)
    return subject.with_node(node, new)


def operands(subject: Subject, rng: Random) -> Subject:
    """Swap two, leave out an optional one, or read another value of the same dtype."""
    node, new = _some_node(subject, rng)
    at, graph = rng.randrange(len(new.input)), subject.graph
    match rng.choice(("swap", "drop", "rewire")):
        case "swap":
            new.input[at - 1], new.input[at] = new.input[at], new.input[at - 1]
        case "drop" if at == len(new.input) - 1:
            del new.input[at]
        case "drop":
            new.input[at] = ""
        case _:
            earlier = (w for n in graph.nodes[: graph.nodes.index(node)] for w in n.outputs)
            dtype = subject.type_of(new.input[at]).dtype
            wires = [*graph.inputs, *graph.constants, *earlier]
            new.input[at] = str(rng.choice([w for w in wires if subject.type_of(w).dtype == dtype]))
    return subject.with_node(node, new)


def twin(subject: Subject, rng: Random) -> Subject:
    """A second node that is nearly the same, and must not be merged with the first."""
    node, new = _some_node(subject, rng)
    new.name, new.output[:] = "", [subject.fresh(f"{name}_twin") for name in new.output]
    if new.attribute or rng.random() < 0.5:
        change_attribute(new, subject.opset, len(subject.shape_of(node.inputs[0])), rng)
    graph = subject.graph
    nodes, outputs = (*graph.nodes, node_of(new)), (*graph.outputs, new.output[0])
    return subject.edited(evolve(graph, nodes=nodes, outputs=outputs))


def bypass(subject: Subject, rng: Random) -> Subject:
    return subject.edited(next(edits.bypasses(subject.graph, rng.choice(subject.graph.nodes))))


def constant_values(subject: Subject, rng: Random) -> Subject:
    graph = subject.graph
    wire = rng.choice(list(graph.constants))
    data = constants.other_values(graph.constants[wire], rng)
    return subject.edited(evolve(graph, constants={**graph.constants, wire: data}))


def constant_shape(subject: Subject, rng: Random) -> Subject:
    graph = subject.graph
    wire = rng.choice(list(graph.constants))
    reader = rng.choice([node for node in graph.nodes if wire in node.inputs])
    beside = tuple(n if isinstance(n, int) else 1 for n in subject.shape_of(reader.outputs[0]))
    data = constants.other_shape(graph.constants[wire], beside, rng)
    return subject.edited(evolve(graph, constants={**graph.constants, wire: data}))


def constant_to_input(subject: Subject, rng: Random) -> Subject:
    graph = subject.graph
    wire = rng.choice([w for w, data in graph.constants.items() if holds_floats(data.dtype)])
    others = {w: data for w, data in graph.constants.items() if w != wire}
    inputs = {**graph.inputs, wire: graph.types[wire]}
    return subject.edited(evolve(graph, inputs=inputs, constants=others))


def input_to_constant(subject: Subject, rng: Random) -> Subject:
    graph = subject.graph
    wire = rng.choice(list(graph.inputs)[1:])
    others = {w: type_ for w, type_ in graph.inputs.items() if w != wire}
    known = {**graph.constants, wire: (subject.example or {})[str(wire)]}
    return subject.edited(evolve(graph, inputs=others, constants=known))


def dtype(subject: Subject, rng: Random) -> Subject:
    """One float dtype becomes another dtype everywhere."""
    graph, new = subject.graph, rng.choice(_DTYPES)
    inputs = {wire: subject.type_of(wire) for wire in graph.inputs}
    old = rng.choice([type_.dtype for type_ in inputs.values() if is_float(type_.dtype)])
    nodes = [deepcopy(node.source) for node in graph.nodes]
    for item in (item for node in nodes if node.op_type == "Cast" for item in node.attribute):
        if item.name == "to" and item.i == code_of(old):
            item.i = code_of(new)
    converted = {w: x.astype(new) for w, x in graph.constants.items() if name_of(x.dtype) == old}
    return subject.edited(
        evolve(
            graph,
            inputs={w: evolve(t, dtype=new) if t.dtype == old else t for w, t in inputs.items()},
            constants={**graph.constants, **converted},
            nodes=tuple(map(node_of, nodes)),
        )
    )


def size(subject: Subject, rng: Random) -> Subject:
    """One size becomes another, wherever it stands."""
    graph = subject.graph
    old, new = rng.choice(subject.shape_of(rng.choice(list(graph.inputs)))), rng.randint(1, 5)
    if not isinstance(old, int):
        return subject.edited(evolve(graph, sizes={str(old): new}))
    return subject.edited(edits.resized(graph, lambda n: new if n == old else n, old > 1))


def input_shape(subject: Subject, rng: Random) -> Subject:
    """An input gains or loses an axis, or one of its sizes becomes 1 or is left free."""
    graph = subject.graph
    old = subject.type_of(wire := rng.choice(list(graph.inputs)))
    shape = list(old.shape or ())
    at, free = rng.randrange(len(shape) or 1), dims.symbol(rng.choice(("n", "m")))
    shape[at : at + 1] = rng.choice(
        [[free], [free], [1], [], [rng.randint(1, 3), *shape[at : at + 1]]]
    )
    # Inputs of one type often have to stay so.
    alike = [w for w in graph.inputs if graph.inputs[w] == old] if rng.random() < 0.5 else [wire]
    changed = dict.fromkeys(alike, TensorType(old.dtype, tuple(shape)))
    return subject.edited(evolve(graph, inputs={**graph.inputs, **changed}))


def opset(subject: Subject, rng: Random) -> Subject:
    return Subject.redeclared(in_opset(subject.model, rng.choice(_OPSETS), rng.random() < 0.5))


def extra_output(subject: Subject, rng: Random) -> Subject:
    graph, outputs = subject.graph, list(subject.graph.outputs)
    inner = [wire for node in graph.nodes for wire in node.outputs if wire not in outputs]
    outputs.insert(rng.randint(0, len(outputs)), rng.choice(inner))
    return subject.edited(evolve(graph, outputs=tuple(outputs)))


def inner_outputs(subject: Subject, rng: Random) -> Subject:
    """Outputs go through an `Identity`, as many rewrites leave a graph's outputs alone."""
    graph = subject.graph
    names = [subject.fresh(f"{wire}_out") for wire in graph.outputs]
    pairs = zip(graph.outputs, names, strict=True)
    added = (node_of(helper.make_node("Identity", [str(old)], [new])) for old, new in pairs)
    return subject.edited(evolve(graph, nodes=(*graph.nodes, *added), outputs=tuple(names)))


def cut(subject: Subject, rng: Random) -> Subject:
    return subject.edited(part_of(subject.graph, rng))


def declared_shapes(subject: Subject, rng: Random) -> Subject:
    """Many rewrites fire only where the model declares the shapes of inner values."""
    if not subject.model.graph.value_info:
        return Subject.of(onnx.shape_inference.infer_shapes(subject.model, data_prop=True))
    model = deepcopy(subject.model)
    del model.graph.value_info[:]
    return Subject.of(model)


MUTATIONS: Mapping[Mutation, int] = {
    attribute: 12,
    op_swap: 6,
    operands: 4,
    twin: 2,
    bypass: 1,
    constant_values: 8,
    constant_shape: 6,
    constant_to_input: 2,
    input_to_constant: 4,
    dtype: 3,
    size: 2,
    input_shape: 5,
    opset: 2,
    extra_output: 3,
    inner_outputs: 1,
    cut: 1,
    declared_shapes: 1,
}
"""Each with its weight. One that often fails has more."""
