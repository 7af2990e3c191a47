"""Python's arithmetic on sizes and other numbers, as it appears in graphs."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import torch

from irtest.frontends.torch import scalars, values
from irtest.ir import Builder, Error

Lowering = Callable[..., Any]


def _op(name: str, least: str = "int64") -> Lowering:
    return lambda builder, *numbers: scalars.apply(builder, name, *numbers, least=least)


def _logical(name: str, builder: Builder, *numbers: Any) -> Any:
    if all(scalars.dtype_of(number) == "bool" for number in numbers):
        return scalars.apply(builder, f"logical_{name}", *numbers, least="bool")
    return scalars.apply(builder, f"bitwise_{name}", *numbers)


def _converted(dtype: str, builder: Builder, number: Any, rounding: str = "") -> Any:
    if rounding and scalars.dtype_of(number) == "float64":
        number = scalars.apply(builder, rounding, number)
    return scalars.from_atom(builder, scalars.to_atom(builder, number, dtype))


def _not(builder: Builder, number: Any) -> Any:
    return scalars.apply(builder, "equal", number, False, least="bool")


def _choose(builder: Builder, condition: Any, then: Any, otherwise: Any) -> Any:
    choices = (scalars.to_atom(builder, x, scalars.dtype_of(then)) for x in (then, otherwise))
    chosen = builder.op.where(scalars.to_atom(builder, condition, "bool"), *choices)
    return scalars.from_atom(builder, chosen)


_FUNCTIONS = ("sqrt", "cos", "cosh", "sin", "sinh", "tan", "tanh", "asin", "acos", "atan")
_LOWERINGS: dict[Any, Lowering] = {
    operator.add: _op("add"),
    operator.sub: _op("subtract"),
    operator.mul: _op("multiply"),
    operator.floordiv: _op("floor_divide"),
    operator.mod: _op("mod"),
    operator.truediv: _op("divide", "float64"),
    operator.pow: _op("power"),
    math.pow: _op("power", "float64"),
    operator.neg: _op("negative"),
    operator.pos: lambda builder, *numbers: numbers[0],
    operator.abs: _op("absolute"),
    operator.lshift: _op("left_shift"),
    operator.rshift: _op("right_shift"),
    operator.eq: _op("equal"),
    operator.ne: lambda builder, *pair: _not(builder, scalars.apply(builder, "equal", *pair)),
    operator.lt: _op("less"),
    operator.le: _op("less_equal"),
    operator.gt: _op("greater"),
    operator.ge: _op("greater_equal"),
    operator.and_: partial(_logical, "and"),
    operator.or_: partial(_logical, "or"),
    operator.xor: partial(_logical, "xor"),
    operator.not_: _not,
    math.floor: partial(_converted, "int64", rounding="floor"),
    math.ceil: partial(_converted, "int64", rounding="ceil"),
    math.trunc: partial(_converted, "int64"),
    round: partial(_converted, "int64", rounding="rint"),
    torch.sym_not: _not,
    torch.sym_int: partial(_converted, "int64"),
    torch.sym_float: partial(_converted, "float64"),
    torch.sym_max: _op("maximum"),
    torch.sym_min: _op("minimum"),
    torch.sym_ite: _choose,
    torch.sym_sum: lambda builder, *terms: reduce(operator.add, values.leaves(terms)),
    **{getattr(torch, f"_sym_{name}"): _op(name, "float64") for name in _FUNCTIONS},
}


def lower(builder: Builder, function: Any, args: Sequence[Any]) -> Any:
    if function not in _LOWERINGS or (function is round and len(args) > 1):
        name = getattr(function, "__name__", function)
        raise Error(f"the Python function {name} is not supported on sizes")
    try:
        example = function(*values.examples(args))
    except (ArithmeticError, ValueError):
        # Examples of numbers that depend on data are made up, and may not suit.
        example = 1
    return values.number(_LOWERINGS[function](builder, *values.current(args)), example)
