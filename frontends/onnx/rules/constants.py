"""Ops that make tensors out of attributes and sizes."""

from __future__ import annotations

import numpy as np

from irtest.base.errors import InvalidModel
from irtest.frontends.common import sizes
from irtest.frontends.onnx.node import OnnxNode, Value, lowers
from irtest.ir import Atom, Constant
from irtest.ir.dims import END

_VALUE_DTYPES = {
    "value": None,
    "sparse_value": None,
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
    "value_string": object,
    "value_strings": object,
}


@lowers("OptionalGetElement")
@lowers("Identity", any_value=True)
def identity(n: OnnxNode, x: Value) -> Value:
    return x


@lowers("Constant")
def constant(n: OnnxNode) -> Atom:
    given = [name for name in n.attributes if name in _VALUE_DTYPES]
    if len(given) != 1:
        raise InvalidModel(f"expected one attribute that holds the value, found {len(given)}")
    # Runtimes accept each of these attributes in every opset, so do not check the schema.
    n.schema = None
    return Constant(np.asarray(n.attr(given[0]), _VALUE_DTYPES[given[0]]))


@lowers("ConstantOfShape")
def constant_of_shape(n: OnnxNode, shape: Atom) -> Atom:
    value = n.attr("value", np.zeros((), np.float32))
    if value.size != 1:
        raise InvalidModel(f"the value must be one element, found the shape {list(value.shape)}")
    return n.op.expand(value.reshape(()), shape)


@lowers("Range")
def range_(n: OnnxNode, start: Atom, stop: Atom, step: Atom) -> Atom:
    # Narrow floats are always computed in float32.
    n.choice("stash_type", (1,), 1)
    return n.op.arange(start, stop, step)


@lowers("Shape")
def shape(n: OnnxNode, x: Atom) -> Atom:
    start, stop = n.attr("start", 0), n.attr("end", END)
    whole = n.op.shape_of(x)
    return whole if (start, stop) == (0, END) else sizes.cut(n, whole, 0, start, stop)


@lowers("Size")
def size(n: OnnxNode, x: Atom) -> Atom:
    return n.op.reduce_prod(n.op.shape_of(x), [0])


def _diagonals(n: OnnxNode, x: Atom) -> Atom:
    """For each place in the last two axes, its column minus its row."""
    rows, columns = (sizes.positions(n, sizes.size_of(n, x, axis)) for axis in (-2, -1))
    return n.op.subtract(columns, n.op.unsqueeze(rows, [1]))


@lowers("EyeLike")
def eye_like(n: OnnxNode, x: Atom) -> Atom:
    n.expect_rank(x, 2, "the input")
    return n.cast(n.op.equal(_diagonals(n, x), n.attr("k")), n.dtype_attr("dtype", n.dtype(x)))


@lowers("Trilu")
def trilu(n: OnnxNode, x: Atom, k: Atom | None = None) -> Atom:
    n.require(n.dtype(x) != "string", "it has no lowering for string")
    compare = "greater_equal" if n.flag("upper") else "less_equal"
    kept = n.b.call(compare, _diagonals(n, x), 0 if k is None else k)
    return n.op.where(kept, x, n.number(0, x))
