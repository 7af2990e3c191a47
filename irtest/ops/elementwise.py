"""The maker of elementwise ops, which lets a family define each of its ops in a line."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from itertools import product
from typing import Any

import numpy as np

from irtest.ir import Dim, Op, Role, TensorType, Type, dims
from irtest.ir.dtypes import Array
from irtest.ir.limits import FEW_ELEMENTS
from irtest.ir.op import Interval, NoGradient, Sample, register
from irtest.ir.operand import Check, Operand
from irtest.ops import bounds
from irtest.ops.define import ANYWHERE, Define, Rng, booleans, check_broadcast, floats, integers

_MAKERS = {"f": floats, "i": integers, "b": booleans}
_SAMPLE_SHAPES = ((2, 3), (3,), (2, 1))


def elementwise(
    name: str,
    kernel: Callable[..., Any],
    doc: str,
    grad: Callable[..., Any] | NoGradient,
    domain: Interval | None = None,
    *,
    role: Role = Role.ROUNDS,
    kinds: str = "f",
    gives: str = "",
    on_dims: Callable[..., Dim] | None = None,
    variants: tuple[Mapping[str, Any], ...] = ({},),
    **fields: Any,
) -> Op:
    """An op on broadcast operands of one dtype. A kernel that is no ufunc checks its own limits.

    `domain` is that of its last operand, `kinds` the dtypes it takes ("f", "i", "b"; none means
    all), `gives` its result's where that differs, `on_dims` the same function on symbolic sizes
    where `dims.BY_OP` does not have it, and `variants` the attributes worth sampling. Unless
    `bounds` says otherwise, it is monotone on either side of zero.
    """
    kernel = _with_signature(kernel) if isinstance(kernel, np.ufunc) else kernel
    arity = kernel.__code__.co_argcount
    domains = {arity - 1: domain} if domain else {}

    def infer(check: Check, *operands: Operand, **attrs: Any) -> Type:
        dtype = check.dtype(*operands, kinds=kinds)
        return TensorType(gives or dtype, check.broadcast(*(x.shape for x in operands)))

    def samples(rng: Rng) -> Iterator[Sample]:
        shapes = list(enumerate(_SAMPLE_SHAPES[:arity]))
        for kind, attrs in product(kinds or _MAKERS, variants):
            make = _MAKERS[kind]
            operands = (make(rng, *shape, within=domains.get(at, ANYWHERE)) for at, shape in shapes)
            yield Sample(tuple(operands), attrs)

    if on_dims := on_dims or dims.BY_OP.get(name):
        fields["symbolic"] = on_each_dim(on_dims)
    if "f" in kinds or kinds == "b":
        fields.setdefault("bounds", bounds.monotone)
    fields.update(elementwise=True, domains=domains, grad=grad)
    return register(Op(name, kernel, infer, role, samples, doc, **fields))


def elementwise_kernel(**options: Any) -> Define:
    """`elementwise` as a decorator. The kernel's name and docstring become the op's."""
    return lambda kernel: elementwise(kernel.__name__, kernel, kernel.__doc__ or "", **options)


def on_each_dim(function: Callable[..., Dim]) -> Callable[..., Array | None]:
    """The symbolic rule that applies `function` to each element of broadcast operands."""

    def symbolic(*operands: Operand, **attrs: Any) -> Array | None:
        arrays = [operand.as_dims() for operand in operands]
        if any(array is None for array in arrays):
            return None
        return np.frompyfunc(function, len(arrays), 1)(*arrays)

    return symbolic


def _with_signature(ufunc: np.ufunc) -> Callable[..., Any]:
    def unary(x: Array) -> Array:
        return ufunc(x)

    def binary(x: Array, y: Array) -> Array:
        if x.size * y.size > FEW_ELEMENTS:
            check_broadcast(x, y)
        return ufunc(x, y)

    return unary if ufunc.nin == 1 else binary
