"""Other values for the attributes of a node."""

from __future__ import annotations

from random import Random
from typing import Any

import onnx
from onnx import AttributeProto, TensorProto, helper

from irtest.frontends.onnx.node import declared_attributes

_AXES = ("axis", "axes", "start", "end")
# These choose how exactly to compute, or to draw random numbers, and not what to compute.
_LEFT_ALONE = ("stash_type", "training_mode", "seed")
_WORDS = {
    "approximate": "none tanh",
    "auto_pad": "NOTSET SAME_UPPER SAME_LOWER VALID",
    "coordinate_transformation_mode": "half_pixel pytorch_half_pixel align_corners asymmetric",
    "direction": "LEFT RIGHT forward reverse",
    "mode": "constant reflect edge wrap nearest linear cubic DCR CRD",
    "nearest_mode": "round_prefer_floor round_prefer_ceil floor ceil",
    "reduction": "none add mul max min",
}
_DTYPES = ("FLOAT", "FLOAT16", "DOUBLE", "INT32", "INT64", "INT8", "UINT8", "BOOL")
_FLOATS = (0.0, 1.0, -1.0, 0.5, 2.0, 0.01, 0.2, 6.0)


def change_attribute(node: onnx.NodeProto, opset: int, rank: int, rng: Random) -> None:
    """Set, change or drop one that the op's schema lists. `rank` is that of the first operand."""
    schema = declared_attributes(onnx.defs.get_schema(node.op_type, opset, node.domain))
    name = rng.choice(sorted(schema.keys() - set(_LEFT_ALONE)))
    given = next((item for item in node.attribute if item.name == name), None)
    known = given or schema[name].default_value
    old = helper.get_attribute_value(known) if known.type else None
    if given is not None:
        node.attribute.remove(given)
        if not schema[name].required and rng.random() < 0.25:
            return
    new = _other(name, schema[name].type, old, max(rank, 1), rng)
    node.attribute.append(helper.make_attribute(name, new))


def _other(name: str, kind: int, old: Any, rank: int, rng: Random) -> Any:
    match kind:
        case AttributeProto.INT if name == "to":
            return getattr(TensorProto, rng.choice(_DTYPES))
        case AttributeProto.INT if name in _AXES:
            return rng.randrange(-rank, rank)
        case AttributeProto.INT:
            return 1 - (old or 0) if old in (None, 0, 1) else old + rng.choice((-1, 1))
        case AttributeProto.INTS if name in _AXES:
            axes = rng.sample(range(rank), rng.randint(1, min(rank, len(old or "12"))))
            return [axis - rng.choice((0, rank)) for axis in axes]
        case AttributeProto.INTS if name == "perm":
            return rng.sample(range(rank), rank)
        case AttributeProto.INTS:
            # What is left describes a window, with one or two numbers for each spatial axis.
            values = list(old or ([0, 0] if "pad" in name else [1]) * (rank - 2))
            values[rng.randrange(len(values))] += rng.choice((-1, 1, 1, 2))
            return values
        case AttributeProto.FLOAT:
            return abs(old or 1e-5) * 100 if name == "epsilon" else rng.choice(_FLOATS)
        case AttributeProto.STRING:
            return rng.choice(_WORDS[name].split())
    raise LookupError(f"no other value is known for {name}")
