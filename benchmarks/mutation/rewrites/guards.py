"""Rewrites of clips, conditions and branches, and around opaque ops, that change no outcome."""

import math

import numpy as np
from onnx import NodeProto

from benchmarks.editor import attributes
from benchmarks.mutation import branches
from benchmarks.mutation.families import GENERAL
from benchmarks.mutation.families.detector import detector, pooler
from benchmarks.mutation.families.encoder import encoder
from benchmarks.mutation.families.router import router
from benchmarks.mutation.graph import Graph
from benchmarks.mutation.rewrites import algebra, fusion, spelling
from benchmarks.mutation.rule import apply_in_branch, constant, producer, require, rule

_RANGES = {"Sigmoid": (0.0, 1.0), "Softmax": (0.0, 1.0), "Tanh": (-1.0, 1.0)}
_DEFAULTS: dict[str, dict[str, object]] = {
    "GridSample": {"align_corners": 0, "padding_mode": "zeros"},
    "NonMaxSuppression": {"center_point_box": 0},
    "RoiAlign": {"mode": "avg", "spatial_scale": 1.0},
}
_IN_A_BRANCH = (algebra.matmul_in_blocks, fusion.gemm_decomposed, spelling.matmul_as_einsum)


@rule(*_RANGES, families=(*GENERAL, encoder))
def idle_clip_behind_activation(g: Graph, node: NodeProto) -> str:
    low, high = _RANGES[node.op_type]
    return g.op("Clip", node.output[0], low, high * g.pick((1.0, 6.0)))


@rule("LayerNormalization", families=(encoder,))
def idle_clip_behind_norm(g: Graph, node: NodeProto) -> str:
    """No element of a standardised row exceeds the root of the row's length."""
    gain, bias = (np.abs(constant(g, name)).max() for name in node.input[1:])
    bound = float(math.ceil(math.sqrt(g.size(node.output[0])) * gain + bias))
    return g.op("Clip", node.output[0], -bound, bound)


@rule("MatMul", families=(encoder,))
def idle_clip_behind_matmul(g: Graph, node: NodeProto) -> str:
    producer(g, node.input[0], *_RANGES)
    bound = float(math.ceil(np.abs(constant(g, node.input[1])).sum(axis=0).max()))
    return g.op("Clip", node.output[0], -bound, bound)


@rule("Greater", families=(encoder,))
def both_sides_doubled(g: Graph, node: NodeProto) -> str:
    return g.op("Greater", g.op("Mul", node.input[0], 2.0), 2 * constant(g, node.input[1]))


@rule("GreaterOrEqual", families=(router,))
def integer_bound_made_strict(g: Graph, node: NodeProto) -> str:
    bound = constant(g, node.input[1])
    require(bound.dtype.kind == "i")
    return g.op("Greater", node.input[0], bound - 1)


@rule("If", families=(router,))
def branches_swapped(g: Graph, node: NodeProto) -> str:
    bodies = [attributes(node)[side] for side in reversed(branches.SIDES)]
    return g.op("If", g.op("Not", node.input[0]), **dict(zip(branches.SIDES, bodies, strict=True)))


@rule("If", families=(router,))
def branch_rewritten(g: Graph, node: NodeProto) -> None:
    apply_in_branch(g, node, g.pick(branches.SIDES), g.pick(_IN_A_BRANCH))


@rule(*_DEFAULTS, families=(detector, pooler))
def defaults_spelled_out(g: Graph, node: NodeProto) -> None:
    g.set_attributes(node, **_DEFAULTS[node.op_type])


@rule("NonMaxSuppression", families=(detector,))
def box_limit_as_slice(g: Graph, node: NodeProto) -> str:
    """With one image and one class, the boxes come best first."""
    boxes, scores, most, *thresholds = node.input
    kept = g.op("NonMaxSuppression", boxes, scores, [g.size(boxes, 1)], *thresholds)
    return g.op("Slice", kept, [0], most, [0])
