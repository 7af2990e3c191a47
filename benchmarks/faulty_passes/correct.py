"""Correct passes, on which a campaign must find nothing. Some of them change the rounding."""

from typing import Any

from onnx import NodeProto

from benchmarks.faulty_passes.on_onnx import folded_norm
from benchmarks.faulty_passes.surgery import Graph, attribute, attributes, become, on_each
from irtest.passes import Match, Rewriter, constant, op, rewrite, rule_pass, wildcard

ON_IR = ["compose_transposes", "merge_relu_into_clip", "square_as_product", "halve_by_product"]
ON_ONNX = ["fold_batch_norm", "fold_transpose_into_gemm", "drop_dropout"]

x = wildcard("x")


@rewrite(op("transpose", op("transpose", x).named("inner")))
def _composed(b: Rewriter, m: Match) -> Any:
    first, second = m.call("inner").attrs["perm"], m.call().attrs["perm"]
    return b.op.transpose(m["x"], perm=[first[axis] for axis in second])


@rewrite(op("clip", op("relu", x), constant("low"), constant("high")))
def _merged(b: Rewriter, m: Match) -> Any:
    return b.op.clip(m["x"], m.value("low").clip(0), m["high"])


@rewrite(op("power", x, constant("two", 2)))
def _squared(b: Rewriter, m: Match) -> Any:
    return b.op.multiply(m["x"], m["x"]) if m["x"].type == m.root.type else None


@rewrite(op("divide", x.of_type("float32"), constant("two", 2)))
def _halved(b: Rewriter, m: Match) -> Any:
    return b.op.multiply(m["x"], m.value("two") / 4)


compose_transposes = rule_pass("compose_transposes", [_composed])
merge_relu_into_clip = rule_pass("merge_relu_into_clip", [_merged])
square_as_product = rule_pass("square_as_product", [_squared])
halve_by_product = rule_pass("halve_by_product", [_halved])


@on_each("BatchNormalization")
def fold_batch_norm(g: Graph, node: NodeProto) -> None:
    folded_norm(g, node, attribute(node, "epsilon", 1e-5))


@on_each("Gemm")
def fold_transpose_into_gemm(g: Graph, node: NodeProto) -> None:
    turn = g.producer(node.input[0], "Transpose")
    if turn is not None and attribute(turn, "perm", [1, 0]) == [1, 0]:
        attrs = {**attributes(node), "transA": 1 - attribute(node, "transA", 0)}
        become(node, "Gemm", turn.input[0], *node.input[1:], **attrs)


@on_each("Dropout")
def drop_dropout(g: Graph, node: NodeProto) -> None:
    is_training = len(node.input) > 2 and g.constant(node, 2) != 0
    if len(node.output) == 1 and not is_training:
        become(node, "Identity", node.input[0])
