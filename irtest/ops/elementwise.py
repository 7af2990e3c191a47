"""The maker of elementwise ops, which lets a family define each of its ops in a line."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from typing import Any

import numpy as np

from irtest.ir import Dim, Op, Role, TensorType, Type
from irtest.ir.dtypes import Array
from irtest.ir.limits import FEW_ELEMENTS
from irtest.ir.op import Interval, Sample, register
from irtest.ir.operand import Check, Operand
from irtest.ops import bounds
from irtest.ops.define import Rng, booleans, check_broadcast, floats, integers

_MAKERS = {"f": floats, "i": integers, "b": booleans}
_SAMPLE_SHAPES = ((2, 3), (3,), (2, 1))


def elementwise(
    name: str,
    kernel: Callable[..., Any],
    doc: str,
    *,
    role: Role = Role.ROUNDS,
    kinds: str = "f",
    gives: str = "",
    domains: Mapping[int, Interval] | None = None,
    on_dims: Callable[..., Dim] | None = None,
    variants: tuple[Mapping[str, Any], ...] = ({},),
    **fields: Any,
) -> Op:
    """An op on broadcast operands of one dtype.

    `kinds` are the dtypes it takes ("f", "i", "b"; none means all), `gives` its result's where
    that differs, `on_dims` the same function on symbolic sizes, and `variants` the attributes
    worth sampling. Unless `bounds` says otherwise, it is monotone on either side of zero.
    """
    if isinstance(kernel, np.ufunc):
        arity, kernel = kernel.nin, _with_signature(kernel)
    else:
        parameters = inspect.signature(kernel).parameters.values()
        arity = sum(parameter.kind is not parameter.KEYWORD_ONLY for parameter in parameters)
        kernel = kernel if arity == 1 else _within_limits(kernel)
    limits = domains or {}

    def infer(check: Check, *operands: Operand, **attrs: Any) -> Type:
        dtype = check.dtype(*operands, kinds=kinds)
        return TensorType(gives or dtype, check.broadcast(*(x.shape for x in operands)))

    def samples(rng: Rng) -> Iterator[Sample]:
        for kind in kinds or _MAKERS:
            for attrs in variants:
                shapes = enumerate(_SAMPLE_SHAPES[:arity])
                operands = (
                    _MAKERS[kind](rng, *shape, within=limits.get(at)) for at, shape in shapes
                )
                yield Sample(tuple(operands), attrs)

    symbolic = None if on_dims is None else on_each_dim(on_dims)
    if "f" in kinds or kinds == "b":
        fields.setdefault("bounds", bounds.monotone)
    fields.update(elementwise=True, domains=limits, symbolic=symbolic)
    return register(Op(name, kernel, infer, role, samples, doc, **fields))


def on_each_dim(function: Callable[..., Dim]) -> Callable[..., Array | None]:
    """The symbolic rule that applies `function` to each element of broadcast operands."""

    def symbolic(*operands: Operand, **attrs: Any) -> Array | None:
        arrays = [operand.as_dims() for operand in operands]
        if any(array is None for array in arrays):
            return None
        return np.frompyfunc(function, len(arrays), 1)(*arrays)

    return symbolic


def _within_limits(kernel: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(kernel)
    def checked(*operands: Array, **attrs: Any) -> Any:
        most = 1
        for operand in operands:
            most *= operand.size
        if most > FEW_ELEMENTS:
            check_broadcast(*operands)
        return kernel(*operands, **attrs)

    return checked


def _with_signature(ufunc: np.ufunc) -> Callable[..., Any]:
    def unary(x: Array) -> Array:
        return ufunc(x)

    def binary(x: Array, y: Array) -> Array:
        if x.size * y.size > FEW_ELEMENTS:
            check_broadcast(x, y)
        return ufunc(x, y)

    return unary if ufunc.nin == 1 else binary
