"""One-node models for every version of every lowered op, and their attributes varied."""

from collections import defaultdict
from functools import cache

import onnx
from onnx import defs, helper

import irtest
from irtest.frontends.onnx import rules  # noqa: F401
from irtest.frontends.onnx.node import NEWEST_OPSET, OLDEST_OPSET, RULES
from tests.frontends.onnx import node_cases
from tests.frontends.onnx.support import model, random_inputs

_REDUCTIONS = [name for _, name in RULES if name.startswith("Reduce")]
_SUM_BODY = "body = b (float[2] s, float[2] e) => (t, u) {t = Add(s, e) u = Mul(t, e)}"
_BATCH = "float[2,3,2] x, float[3] s, float[3] b, float[3] m"
# The signatures that ONNX's cases no longer have, or never had.
_OTHER_NODES = [
    *(f"(float[2,3,4] x) => (y) {{y = {name}<axes=[1]>(x)}}" for name in _REDUCTIONS),
    "(float[2,3] x) => (y) {y = Clip<min=-0.5, max=0.5>(x)}",
    "(float[3,4] x) => (y) {y = Pad<pads=[1,0,2,1]>(x)}",
    "(float[3,4] x) => (y) {y = Slice<starts=[1], ends=[3], axes=[1]>(x)}",
    "(float[1,3,1] x) => (y) {y = Squeeze<axes=[0]>(x)}",
    "(float[2,3] x) => (y) {y = Unsqueeze<axes=[0]>(x)}",
    "(float[4,4] x) => (y, z) {y, z = Split<split=[1,3]>(x)}",
    "(float[4,5] x) => (y, z) {y, z = TopK<k=2>(x)}",
    "(float[1,1,2,3] x) => (y) {y = Upsample<scales=[1.0,1.0,2.0,3.0]>(x)}",
    "(float[1,1,2,3] x) => (y) <float[4] s = {1,1,2,3}> {y = Resize(x, s)}",
    "(float[1,1,2,3] x) => (y) <float[4] s = {1,1,2,3}, float[0] r = {}> {y = Resize(x, r, s)}",
    f"({_BATCH}) => (y) <float[3] v = {{1,2,3}}> {{y = BatchNormalization(x, s, b, m, v)}}",
    "(float[2,4,3] x, float[2] s, float[2] b) => (y) {y = GroupNormalization<num_groups=2>(x,s,b)}",
    f"(float[2] i, float[2,2] x) => (s, y) {{s, y = Scan<num_scan_inputs=1, {_SUM_BODY}>(i, x)}}",
    "() => (y) {y = RandomNormal<shape=[2,3]>()}",
    "() => (y) {y = RandomUniform<shape=[2,3]>()}",
    "(float[2,3] x) => (y) {y = RandomNormalLike(x)}",
    "(float[2,3] x) => (y) {y = RandomUniformLike(x)}",
    "(float[2,3] x) => (y) {y = Multinomial(x)}",
    "(float[2,3] x) => (y) <float r = {0.5}, bool t = {1}> {y = Dropout(x, r, t)}",
    "(float[2,3] x) => (y) {y = SplitToSequence(x)}",
    "(float[2,3] x) => (y) {s = SequenceConstruct(x, x) y = ConcatFromSequence<axis=0>(s)}",
    """(float[2] x) => (y)
        {s = SequenceConstruct(x) y = SequenceMap<body = b (e) => (f) {f = Neg(e)}>(s)}""",
    "() => (y) {y = SequenceEmpty()}",
    "(float[1,36,2,1] x) => (y) {y = DepthToSpace<blocksize=2>(x)}",
    "(float[2] x) => (y) <int64 n = {3}, bool c = {1}> {y = Loop<"
    "body = b (int64 i, bool k, float[2] s) => (bool l, float[2] t) {l = Identity(k) t = Mul(s, x)}"
    ">(n, c, x)}",
]
_WORDS = {
    "activations": [["Relu"], ["Tanh", "Softsign"], ["Tanh", "Sigmoid", "Relu"]],
    "approximate": ["none", "tanh"],
    "auto_pad": ["SAME_UPPER", "SAME_LOWER", "VALID"],
    "coordinate_transformation_mode": [
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "tf_half_pixel_for_nn",
        "align_corners",
        "asymmetric",
    ],
    "direction": ["reverse", "LEFT", "RIGHT"],
    "equation": ["ij->j"],
    "keep_aspect_ratio_policy": ["not_larger", "not_smaller"],
    "mode": ["nearest", "linear", "cubic", "reflect", "edge", "wrap", "CRD", "DCR", "circular"],
    "nearest_mode": ["floor", "ceil", "round_prefer_ceil"],
    "reduction": ["add", "mul", "max", "min"],
    "round_mode": ["down"],
}
_EXAMPLES_PER_VERSION = 40


def schemas():
    """Every version of every op that has a rule, from the oldest opset on."""
    found = {}
    for opset in range(OLDEST_OPSET, min(NEWEST_OPSET, defs.onnx_opset_version()) + 1):
        for domain, name in RULES:
            if not domain and defs.has(name, opset):
                schema = defs.get_schema(name, opset)
                if not schema.deprecated or name == "GroupNormalization":
                    found.setdefault((name, schema.since_version), (schema, opset))
    return [found[key] for key in sorted(found)]


@cache
def _pool():
    pool = defaultdict(list)
    for text in _OTHER_NODES:
        proto = model(text)
        declared = onnx.ModelProto(opset_import=proto.opset_import)
        declared.graph.input.extend(proto.graph.input)
        declared.graph.initializer.append(helper.make_tensor("one", 1, [], [1]))
        declared.graph.output.add(name="one")
        inputs = [abs(x) if "Log" in text else x for x in random_inputs(irtest.load(declared))]
        pool[proto.graph.node[-1].op_type].append((proto, inputs))
    for case in node_cases.cases():
        if len(case.model.graph.node) == 1:
            pool[case.model.graph.node[0].op_type].append((case.model, node_cases.inputs_of(case)))
    return pool


def examples(schema, opset):
    """Models, with inputs, that use this version of an op and lower natively."""
    found = []
    for source, inputs in _pool()[schema.name]:
        proto = onnx.ModelProto(ir_version=10, opset_import=[helper.make_opsetid("", opset)])
        proto.graph.CopyFrom(source.graph)
        for output in proto.graph.output:
            output.ClearField("type")
        if lowered(proto) not in ("invalid", "opaque"):
            found.append((proto, inputs))
    return found[:: len(found) // _EXAMPLES_PER_VERSION + 1]


def lowered(proto):
    """The module's text, or else "opaque" or "invalid"."""
    try:
        return str(irtest.load(proto, opaque=False))
    except irtest.Error as error:
        return "opaque" if str(error).startswith("unsupported") else "invalid"


def varied(proto, declared):
    """Copies of a model with other values for one attribute of its last node."""
    given = {item.name: item for item in proto.graph.node[-1].attribute}
    current = given.get(declared.name, declared.default_value)
    current = helper.get_attribute_value(current) if current.type else None
    for value in _other_values(declared, current):
        copy = onnx.ModelProto()
        copy.CopyFrom(proto)
        node = copy.graph.node[-1]
        del node.attribute[:]
        node.attribute.extend(item for name, item in given.items() if name != declared.name)
        node.attribute.append(helper.make_attribute(declared.name, value))
        yield copy


def _other_values(declared, current):
    kind = declared.type.name
    if kind == "INT":
        return sorted({0, 1, 2, -1, (current or 0) + 1, onnx.TensorProto.DOUBLE} - {current})
    if kind == "FLOAT":
        return [(current or 0) / 2 + 0.375]
    if kind == "INTS" and current:
        return [[current[0] + 1, *current[1:]], [*current[:-1], current[-1] + 1], current[::-1]]
    if kind == "INTS":
        return [[1], [2], [2, 1], [1, 0], [1, 0, 0, 1], [6, 7], [2, 4]]
    if kind == "FLOATS":
        return [[*(current or [0])[:-1], 2.0]]
    if kind == "TENSOR":
        return [helper.make_tensor("other", onnx.TensorProto.FLOAT, [1], [7.5])]
    if kind == "GRAPH":
        return [_with_last_output_copied(current)]
    return _WORDS.get(declared.name, [])


def _with_last_output_copied(graph):
    copy = onnx.GraphProto()
    copy.CopyFrom(graph)
    copy.node.append(helper.make_node("Identity", [copy.output[-1].name], ["copied"]))
    copy.output[-1].name = "copied"
    return copy
