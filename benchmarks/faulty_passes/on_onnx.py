"""Faulty passes on ONNX. Each is right on most of the graphs that it fires on."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import NodeProto, helper, numpy_helper

from benchmarks.faulty_passes.surgery import Graph, attribute, attributes, become, on_each

NAMES: list[str] = []


def faulty(op_type: str) -> Callable[[Callable[[Graph, NodeProto], None]], Any]:
    def make(change: Callable[[Graph, NodeProto], None]) -> Any:
        NAMES.append(change.__name__)
        return on_each(op_type)(change)

    return make


def _conv_and_norm(g: Graph, norm: NodeProto) -> tuple[NodeProto, list[Any]] | None:
    conv = g.producer(norm.input[0], "Conv")
    if conv is None or g.readers(norm.input[0]) > 1:
        return None
    arrays = [g.constant(conv, 1), *(g.constant(norm, at) for at in range(1, 5))]
    arrays.append(g.constant(conv, 2) if len(conv.input) > 2 else 0)
    is_known = all(array is not None for array in arrays) and arrays[0].dtype == np.float32
    return (conv, arrays) if is_known else None


def folded_norm(g: Graph, norm: NodeProto, epsilon: float, in_place: bool = False) -> None:
    """Make a normalisation the convolution before it, with other weights."""
    if (found := _conv_and_norm(g, norm)) is None:
        return
    conv, (weight, scale, shift, mean, variance, bias) = found
    factor = scale / np.sqrt(variance.astype(np.float64) + epsilon)
    scaled = (weight * factor.reshape(-1, *[1] * (weight.ndim - 1))).astype(np.float32)
    name = conv.input[1] if in_place else g.add_constant(scaled)
    g.initializer(name).CopyFrom(numpy_helper.from_array(scaled, name))
    offset = g.add_constant(((bias - mean) * factor + shift).astype(np.float32))
    become(norm, "Conv", conv.input[0], name, offset, **attributes(conv))


@faulty("BatchNormalization")
def batchnorm_fold_default_epsilon(g: Graph, node: NodeProto) -> None:
    folded_norm(g, node, 1e-5)


@faulty("BatchNormalization")
def batchnorm_fold_into_shared_weights(g: Graph, node: NodeProto) -> None:
    folded_norm(g, node, attribute(node, "epsilon", 1e-5), in_place=True)


@faulty("Add")
def add_zero_removal_drops_rank(g: Graph, node: NodeProto) -> None:
    zero = g.constant(node, 1)
    if zero is not None and zero.size == 1 and zero.dtype.kind == "f" and not zero.any():
        become(node, "Identity", node.input[0])


@faulty("Gemm")
def identity_transpose_into_gemm(g: Graph, node: NodeProto) -> None:
    turn, shape = g.producer(node.input[0], "Transpose"), g.shape(node.input[0])
    if turn is not None and shape and shape[0] == shape[1]:
        attrs = {**attributes(node), "transA": 1 - attribute(node, "transA", 0)}
        become(node, "Gemm", turn.input[0], *node.input[1:], **attrs)


@faulty("ArgMax")
def cse_ignores_tie_attribute(g: Graph, node: NodeProto) -> None:
    def key(item: NodeProto) -> Any:
        options = attribute(item, "axis", 0), attribute(item, "keepdims", 1)
        return item.op_type, list(item.input), options

    first = next(other for other in g.graph.node if key(other) == key(node))
    if first.output != node.output:
        become(node, "Identity", first.output[0])


@faulty("Mod")
def remainder_takes_wrong_sign(g: Graph, node: NodeProto) -> None:
    become(node, "Mod", *node.input, fmod=1)


@faulty("Slice")
def slice_open_end_wraps(g: Graph, node: NodeProto) -> None:
    ends = g.constant(node, 2)
    if ends is not None and (ends == 2**63 - 1).any():
        node.input[2] = g.add_constant(np.where(ends == 2**63 - 1, -1, ends))


@faulty("Resize")
def nearest_resize_as_repeat(g: Graph, node: NodeProto) -> None:
    scales = g.constant(node, 2)
    is_whole = scales is not None and scales.size > 2 and (scales % 1 == 0).all()
    if is_whole and attribute(node, "mode") == b"nearest":
        repeating = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        become(node, "Resize", *node.input, **{**attributes(node), **repeating})


@faulty("LpNormalization")
def l2_normalize_zero_row(g: Graph, node: NodeProto) -> None:
    if attribute(node, "p", 2) != 2 or g.model.opset_import[0].version >= 18:
        return
    x, length = node.input[0], f"{node.output[0]}_length"
    reduction = helper.make_node("ReduceL2", [x], [length], axes=[attribute(node, "axis", -1)])
    become(node, "Div", x, length)
    g.graph.node.insert(list(g.graph.node).index(node), reduction)


@faulty("Where")
def mask_constant_overflows_to_infinity(g: Graph, node: NodeProto) -> None:
    fill = g.constant(node, 2)
    if fill is not None and fill.dtype == np.float32 and -np.inf < fill.min() < -65504:
        node.input[2] = g.add_constant(np.full_like(fill, -np.inf))


@faulty("Tile")
def batch_size_baked_in_tile(g: Graph, node: NodeProto) -> None:
    repeats = g.producer(node.input[1], "Concat")
    if repeats is not None and (rest := g.constant(repeats, 1)) is not None:
        node.input[1] = g.add_constant(np.concatenate([[1], rest]))


@faulty("Reshape")
def softmax_old_opset_not_flattened(g: Graph, node: NodeProto) -> None:
    softmax = g.producer(node.input[0], "Softmax")
    flatten = softmax and g.producer(softmax.input[0], "Flatten")
    if flatten and g.shape(flatten.input[0]) == g.shape(node.output[0]) is not None:
        become(node, "Softmax", flatten.input[0], axis=attribute(flatten, "axis", 1))


@faulty("Reshape")
def reshape_empty_needs_allowzero(g: Graph, node: NodeProto) -> None:
    become(node, "Reshape", *node.input)


@faulty("If")
def branch_constants_collide(g: Graph, node: NodeProto) -> None:
    """Lifts the branches' constants, and takes those of one name for the same."""
    for branch in (item.g for item in node.attribute):
        for tensor in branch.initializer:
            if g.initializer(tensor.name) is None:
                g.graph.initializer.append(tensor)
        del branch.initializer[:]


@faulty("If")
def long_input_path_traced_away(g: Graph, node: NodeProto) -> None:
    test = g.producer(node.input[0], "Greater")
    limit = g.constant(test, 1) if test else None
    if limit is not None and limit.dtype == np.int64 and limit > 8:
        node.input[0] = g.add_constant(False)


@faulty("Loop")
def loop_removed_ignores_zero_trips(g: Graph, node: NodeProto) -> None:
    ops = {inner.op_type for inner in attribute(node, "body").node}
    if ops <= {"Max", "Min", "Relu", "Identity"} and g.constant(node, 0) is None:
        node.input[0] = g.add_constant(np.int64(1))


@faulty("GreaterOrEqual")
def top_score_mask_made_strict(g: Graph, node: NodeProto) -> None:
    become(node, "Greater", *node.input)


@faulty("ScatterND")
def scatter_add_repeated_index(g: Graph, node: NodeProto) -> None:
    """Overwrites zeros with the updates, and adds that."""
    if attribute(node, "reduction") != b"add":
        return
    x, indices, updates = node.input
    zeros, written = f"{node.output[0]}_zeros", f"{node.output[0]}_written"
    become(node, "Add", x, written)
    at = list(g.graph.node).index(node)
    g.graph.node.insert(at, helper.make_node("ScatterND", [zeros, indices, updates], [written]))
    g.graph.node.insert(at, helper.make_node("Sub", [x, x], [zeros]))
