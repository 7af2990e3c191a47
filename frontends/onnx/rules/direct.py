"""The ops that are just one of ours, on the same inputs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any

from irtest.frontends.common.node import same_names
from irtest.frontends.onnx.node import RULES, OnnxNode, OnnxRule
from irtest.ir import Atom
from irtest.ir.op import lookup

_SAME_NAME = """
    Acos Acosh Add Asin Asinh Atan Atanh BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Ceil Cos Cosh
    Equal Exp Expand Expm1 Floor Greater Less Log Log1p Reciprocal Relu Sigmoid Sign Sin Sinh
    Softplus Sqrt Tan Tanh Tile Where
"""
WITHOUT_ATTRIBUTES = {
    **same_names(_SAME_NAME),
    "Abs": "absolute",
    "And": "logical_and",
    "Div": "divide",
    "GreaterOrEqual": "greater_equal",
    "IsNaN": "isnan",
    "LessOrEqual": "less_equal",
    "MatMul": "matmul",
    "Mul": "multiply",
    "Neg": "negative",
    "Not": "logical_not",
    "Or": "logical_or",
    "Round": "rint",
    "Sub": "subtract",
    "Xor": "logical_xor",
}
"""Our name for each. The exporter reads this table backwards."""

_REDUCTIONS = {"none": "none", "add": "add", "mul": "multiply", "max": "max", "min": "min"}


def directly(op_type: str, name: str, **readers: Callable[[OnnxNode], Any]) -> None:
    """Lower `op_type` to our op `name`. `readers` give our attributes from the node."""
    op = lookup(name)

    def lower(n: OnnxNode, *inputs: Atom) -> Atom:
        attrs = {attribute: read(n) for attribute, read in readers.items()}
        return n.b.call(op, *inputs, **attrs)

    count = len(op.operand_names)
    RULES["", op_type] = OnnxRule(lower, count, None if op.variadic else count, False)


def _reduction(n: OnnxNode) -> str:
    return _REDUCTIONS[n.choice("reduction", _REDUCTIONS, "none")]


# Readers: `attr("axis")(n)` is `n.attr("axis")`.
attr, flag = partial(methodcaller, "attr"), partial(methodcaller, "flag")
axis = attr("axis")

for _op_type, _name in WITHOUT_ATTRIBUTES.items():
    directly(_op_type, _name)

directly("ArgMax", "argmax", keepdims=flag("keepdims"), last=flag("select_last_index"), axis=axis)
directly("ArgMin", "argmin", keepdims=flag("keepdims"), last=flag("select_last_index"), axis=axis)
directly("Concat", "concat", axis=axis)
directly("CumProd", "cumprod", exclusive=flag("exclusive"), reverse=flag("reverse"))
directly("CumSum", "cumsum", exclusive=flag("exclusive"), reverse=flag("reverse"))
directly("Einsum", "einsum", equation=attr("equation"))
directly("Gather", "gather", axis=axis)
directly("GatherElements", "gather_elements", axis=axis)
directly("GatherND", "gather_nd", batch_dims=attr("batch_dims", 0))
directly("Gelu", "gelu", tanh=lambda n: n.choice("approximate", ("none", "tanh")) == "tanh")
directly("Reshape", "reshape", zero_copies=lambda n: not n.flag("allowzero"))
directly("Scatter", "scatter_elements", axis=axis, reduction=_reduction)
directly("ScatterElements", "scatter_elements", axis=axis, reduction=_reduction)
directly("ScatterND", "scatter_nd", reduction=_reduction)
