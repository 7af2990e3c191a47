"""Faults in the settings of ops that irtest does not look into."""

from onnx import NodeProto

from benchmarks.mutation.families.detector import detector, pooler
from benchmarks.mutation.graph import Graph
from benchmarks.mutation.rule import constant, require, rule

_OTHER_SETTINGS: dict[str, tuple[dict[str, object], ...]] = {
    "GridSample": ({"align_corners": 1}, {"padding_mode": "border"}),
    "RoiAlign": (
        {"sampling_ratio": 0},
        {"coordinate_transformation_mode": "output_half_pixel"},
        {"spatial_scale": 0.99},
    ),
}


@rule("NonMaxSuppression", families=(detector,))
def overlap_threshold_moved(g: Graph, node: NodeProto) -> None:
    g.set_operand(node, 3, constant(g, node.input[3]) + g.pick((-0.05, 0.02, 0.05)))


@rule("NonMaxSuppression", families=(detector,))
def score_threshold_moved(g: Graph, node: NodeProto) -> None:
    g.set_operand(node, 4, constant(g, node.input[4]) * g.pick((0.8, 1.05, 1.2)))


@rule("NonMaxSuppression", families=(detector,))
def box_limit_changed(g: Graph, node: NodeProto) -> None:
    require(constant(g, node.input[2]) < g.size(node.input[0], 1))
    g.set_operand(node, 2, constant(g, node.input[2]) + g.pick((-1, 1, 10)))


@rule(*_OTHER_SETTINGS, families=(pooler,))
def sampling_changed(g: Graph, node: NodeProto) -> None:
    g.set_attributes(node, **g.pick(_OTHER_SETTINGS[node.op_type]))
