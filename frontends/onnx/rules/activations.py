"""Activations."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from irtest.frontends.common import formulas, sizes
from irtest.frontends.onnx.node import OnnxNode, lowers
from irtest.ir import Atom
from irtest.ir.dtypes import float_format, is_float


def _hard_sigmoid(op: Any, x: Atom, alpha: float, beta: float) -> Atom:
    return op.clip(op.add(op.multiply(x, alpha), beta), 0, 1)


def _celu(op: Any, x: Atom, alpha: float) -> Atom:
    return op.where(op.less(x, 0), op.multiply(op.expm1(op.divide(x, alpha)), alpha), x)


def _swish(op: Any, x: Atom, alpha: float) -> Atom:
    return op.multiply(x, op.sigmoid(x if alpha == 1 else op.multiply(x, alpha)))


FORMULAS: dict[str, tuple[Callable[..., Atom], tuple[str, ...]]] = {
    "Celu": (_celu, ("alpha",)),
    "Elu": (lambda op, x, alpha: op.elu(x, alpha=alpha), ("alpha",)),
    "HardSigmoid": (_hard_sigmoid, ("alpha", "beta")),
    "HardSwish": (lambda op, x: op.multiply(x, op.clip(op.add(op.divide(x, 6), 0.5), 0, 1)), ()),
    "LeakyRelu": (lambda op, x, alpha: op.leaky_relu(x, alpha=alpha), ("alpha",)),
    "Mish": (lambda op, x: op.multiply(x, op.tanh(op.softplus(x))), ()),
    "Selu": (formulas.selu, ("alpha", "gamma")),
    "Softsign": (lambda op, x: op.divide(x, op.add(op.absolute(x), 1)), ()),
    "Swish": (_swish, ("alpha",)),
    "ThresholdedRelu": (lambda op, x, alpha: op.where(op.greater(x, alpha), x, 0), ("alpha",)),
}
"""Each formula, with the attributes that it takes after its operand."""


@lowers(*FORMULAS)
def by_formula(n: OnnxNode, x: Atom) -> Atom:
    formula, names = FORMULAS[n.op_type]
    return formula(n.op, x, *map(n.attr, names))


@lowers("PRelu")
def prelu(n: OnnxNode, x: Atom, slope: Atom) -> Atom:
    return n.op.where(n.op.less(x, 0), n.op.multiply(x, slope), x)


@lowers("Shrink")
def shrink(n: OnnxNode, x: Atom) -> Atom:
    n.require(is_float(n.dtype(x)), "it has no lowering for integers")
    bias, limit = n.attr("bias"), n.attr("lambd")
    above = n.op.where(n.op.greater(x, limit), n.op.subtract(x, bias), 0)
    return n.op.where(n.op.less(x, -limit), n.op.add(x, bias), above)


@lowers("Clip")
def clip(n: OnnxNode, x: Atom, low: Any = None, high: Any = None) -> Atom:
    if n.version < 11:
        low, high = (n.attr(name) if name in n.attributes else None for name in ("min", "max"))
    else:
        low, high = (_as_bound(n, bound) for bound in (low, high))
    if is_float(n.dtype(x)):
        # A missing bound is the largest finite number, which was a float32 as an attribute.
        is_narrowed = n.version < 11 and n.dtype(x) == "float64"
        largest = float_format("float32" if is_narrowed else n.dtype(x)).largest
        low, high = -largest if low is None else low, largest if high is None else high
    if low is not None and high is not None:
        return n.op.clip(x, low, high)
    if low is not None:
        return n.op.maximum(x, low)
    return x if high is None else n.op.minimum(x, high)


def _as_bound(n: OnnxNode, bound: Atom | None) -> Atom | None:
    """Exporters also write bounds of shape [1], which must not broadcast a scalar."""
    return bound if bound is None or n.b.operand(bound).rank == 0 else n.op.reshape(bound, [])


def _hardmax(n: OnnxNode, x: Atom, axis: int) -> Atom:
    places = sizes.along(n, sizes.positions(n, sizes.size_of(n, x, axis)), axis, n.rank(x))
    return n.cast(n.op.equal(n.op.argmax(x, axis=axis, keepdims=True), places), n.dtype(x))


_ALONG_AN_AXIS: dict[str, Callable[[OnnxNode, Atom, int], Atom]] = {
    "Softmax": lambda n, x, axis: n.op.softmax(x, axis=axis),
    "LogSoftmax": lambda n, x, axis: n.op.log_softmax(x, axis=axis),
    "Hardmax": _hardmax,
}


@lowers(*_ALONG_AN_AXIS)
def softmax(n: OnnxNode, x: Atom) -> Atom:
    apply, axis = _ALONG_AN_AXIS[n.op_type], n.attr("axis")
    if n.version >= 13 or axis == -1 or n.axis(axis, n.rank(x)) == n.rank(x) - 1:
        return apply(n, x, axis)
    # Before opset 13, `axis` and all those after it count as one.
    row = sizes.product(n, sizes.sizes_of(n, x, axis))
    rows = sizes.reshape(n, x, [*sizes.sizes_of(n, x, 0, axis), row])
    return sizes.reshape_like(n, apply(n, rows, -1), x)
