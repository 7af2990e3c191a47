"""Constants, ops that pass a value on, and checks."""

from __future__ import annotations

from typing import Any

from irtest.frontends.common import sizes
from irtest.frontends.common.node import Unsupported
from irtest.frontends.tensorflow import tensors
from irtest.frontends.tensorflow.node import TfNode, lowers, rule
from irtest.frontends.tensorflow.values import NOT_TENSORS, Value
from irtest.ir import Atom, Constant
from irtest.ir.dtypes import is_float

rule("Const", lambda n: tensors.constant_of(n.attr("value"), n.name), numeric=False)
rule("NoOp DisableCopyOnRead", lambda n, *handles: [], numeric=False)


@lowers("Placeholder PlaceholderV2", numeric=False)
def unfed(n: TfNode) -> Atom:
    if n.attr("dtype") == "resource":
        raise Unsupported("it stands for a table or another resource that is no variable")
    raise Unsupported("it is not among the model's inputs")


@lowers("PlaceholderWithDefault", numeric=False, ignores="shape")
def default(n: TfNode, x: Value) -> list[Value]:
    is_number = isinstance(x, Constant) and is_float(x.type.dtype)
    if is_number and not n.scope.prefix and not n.scope.callers:
        return [n.op.stored(x, label=n.name)]
    # A flag or a size decides which nodes there are, and a function's input cannot be fed.
    n.note(f"the optional input {n.name} keeps its default")
    return identity(n, x)


@lowers("Identity IdentityN Snapshot StopGradient", numeric=False)
@lowers("PreventGradient", numeric=False, ignores="message")
def identity(n: TfNode, *values: Value) -> list[Value]:
    return [x if isinstance(x, NOT_TENSORS) else n.b.bind(x) for x in values]


@lowers("Assert", numeric=False, ignores="summarize")
def assert_(n: TfNode, condition: Atom, *shown: Any) -> list[Value]:
    n.b.insist(condition)
    return []


@lowers("CheckNumerics CheckNumericsV2", ignores="message")
def check_numerics(n: TfNode, x: Atom) -> Atom:
    n.b.insist(n.op.less(n.op.absolute(x), float("inf")))
    return n.b.bind(x)


@lowers("EnsureShape")
def ensure_shape(n: TfNode, x: Atom) -> Atom:
    if (shape := n.attr("shape")) is not None:
        n.expect_rank(x, len(shape))
        for axis, size in enumerate(shape):
            if size is not None:
                n.insist_equal(sizes.size_of(n, x, axis), size)
    return n.b.bind(x)
