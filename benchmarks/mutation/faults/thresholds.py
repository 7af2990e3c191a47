"""Faults that show only past a threshold, or on it, where random inputs seldom go."""

from onnx import NodeProto

from benchmarks.mutation.climbing import Climber
from benchmarks.mutation.families.encoder import encoder
from benchmarks.mutation.families.router import router
from benchmarks.mutation.faults import constants, operations
from benchmarks.mutation.graph import Graph, Hint
from benchmarks.mutation.rule import apply_in_branch, constant, require, rule, scalar

_HIDING = ("Where", "Tanh", "Sigmoid", "HardSigmoid", "Clip")
_IN_A_BRANCH = (
    constants.one_weight_changed,
    constants.result_slightly_scaled,
    operations.near_miss_op,
    operations.op_applied_twice,
)


@rule("LayerNormalization", families=(encoder,))
def clip_behind_norm(g: Graph, node: NodeProto) -> str:
    return _clipped_near_the_peak(g, node.output[0])


@rule("MatMul", "Gemm", families=(encoder,))
def clip_behind_matmul(g: Graph, node: NodeProto) -> str:
    require(g.size(node.output[0]) > 1)
    # A closed gate or a saturated activation would hide the clip on the hinted input.
    readers = g.consumers(node.output[0])
    readers += [
        later for add in readers if add.op_type == "Add" for later in g.consumers(add.output[0])
    ]
    require(not any(reader.op_type in _HIDING for reader in readers))
    return _clipped_near_the_peak(g, node.output[0])


@rule("Greater", families=(encoder,))
def threshold_moved(g: Graph, node: NodeProto) -> None:
    threshold = scalar(g, node.input[1])
    moved = threshold * g.pick((0.98, 1.02, 1.1))
    climber = Climber(g, node.input[0])
    require(climber.peak > max(threshold, moved))
    g.set_operand(node, 1, moved)
    g.hints.append(Hint(values={"x": climber.row_at((threshold + moved) / 2)}))


@rule("GreaterOrEqual", families=(router,))
def integer_boundary_excluded(g: Graph, node: NodeProto) -> None:
    require(constant(g, node.input[1]).dtype.kind == "i")
    g.set_op_type(node, "Greater")


@rule("If", families=(router,))
def fault_in_rare_branch(g: Graph, node: NodeProto) -> None:
    require(g.producer(node.input[0], "Not") is None)
    apply_in_branch(g, node, "then_branch", g.pick(_IN_A_BRANCH))


def _clipped_near_the_peak(g: Graph, value: str) -> str:
    """`value` under a clip that lies between what random inputs reach and what any input can."""
    climber = Climber(g, value)
    require(climber.peak > 1.3 * climber.ordinary)
    share = g.rng.uniform(0.2, 0.8)
    bound = round(climber.ordinary + share * (climber.peak - climber.ordinary), 1)
    g.hints.append(Hint(values={"x": climber.row_at((bound + climber.peak) / 2)}))
    return g.op("Clip", value, -bound, bound) if g.chance() else g.op("Min", value, bound)
