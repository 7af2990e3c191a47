"""Checks the arguments of a compiled model against its declared inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from irtest.base.wording import counted
from irtest.ir import Error, Function, RunError, TensorType, TupleType, Type, Var, dims
from irtest.ir.dtypes import ANY, Array, is_float, is_integer, name_of, to_numpy
from irtest.ir.op import Value
from irtest.ops.evaluator import symbol_sizes


def describe(function: Function) -> str:
    params = ", ".join(f"{param.name}: {param.type}" for param in function.params)
    return f"{function.name}({params})"


def bind(function: Function, given: Sequence[Any], named: Mapping[str, Any]) -> list[Value]:
    """One read-only argument for each parameter, of the declared dtype and shape."""
    values = _in_order(function, given, named)
    pairs = zip(function.params, values, strict=True)
    arguments = [_argument(param.name, param.type, value) for param, value in pairs]
    sizes = symbol_sizes(function.params, arguments)
    for param, argument in zip(function.params, arguments, strict=True):
        _check_symbols(param, argument, sizes)
    return arguments


def _in_order(function: Function, given: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
    names = [param.name for param in function.params]
    rest = names[len(given) :]
    if len(given) > len(names):
        problem = f"takes {counted(len(names), 'input')}, but got {len(given)}"
    elif unknown := sorted(named.keys() - names):
        problem = f"has no input called {unknown[0]!r}"
    elif twice := sorted(named.keys() - rest):
        problem = f"got {twice[0]!r} both by position and by name"
    elif missing := [name for name in rest if name not in named]:
        problem = f"got no value for {', '.join(map(repr, missing))}"
    else:
        return [*given, *(named[name] for name in rest)]
    raise Error(f"{describe(function)} {problem}")


def _argument(name: str, type_: Type, value: Any) -> Value:
    if isinstance(type_, TupleType):
        if not isinstance(value, tuple | list) or len(value) != len(type_.fields):
            raise RunError(f"input {name!r} must be a tuple {type_}, but is {value!r:.60}")
        fields = enumerate(zip(type_.fields, value, strict=True))
        return tuple(_argument(f"{name}[{at}]", *field) for at, field in fields)
    if type_.dtype == ANY:
        return value
    array = _array(name, type_.dtype, value)
    fixed = [(m, n) for m, n in zip(type_.shape or (), array.shape, strict=False)]
    if type_.rank not in (None, array.ndim) or any(isinstance(m, int) and m != n for m, n in fixed):
        raise RunError(f"input {name!r} must be {type_}, but has the shape {list(array.shape)}")
    view = array.view()
    view.flags.writeable = False
    return view


def _array(name: str, dtype: str, value: Any) -> Array:
    try:
        array = np.asarray(value)
        found = name_of(array.dtype)
    except (Error, ValueError, TypeError) as error:
        raise RunError(f"input {name!r} must be an array of {dtype}: {error}") from None
    if found == "string" and not all(isinstance(item, str | bytes) for item in array.flat):
        raise RunError(f"input {name!r} must be an array of {dtype}, but is {value!r:.60}")
    if found == dtype:
        # Only the byte order, or the way strings are held, can change here.
        return array.astype(to_numpy(dtype), copy=False)
    if type(value) in (list, tuple, int, float) and found != "string" and dtype != "string":
        # Python's numbers have no dtype of their own.
        with np.errstate(all="ignore"):
            converted = array.astype(to_numpy(dtype))
        if is_float(dtype) or not array.size or (is_integer(found) and (converted == array).all()):
            return converted
        raise RunError(f"input {name!r} must hold values of {dtype}, but is {value!r:.60}")
    raise RunError(f"input {name!r} must be {dtype}, but is {found}; convert it with `astype`")


def _check_symbols(param: Var, argument: Value, sizes: Mapping[str, int]) -> None:
    if not isinstance(param.type, TensorType) or param.type.shape is None:
        return
    for dim, size in zip(param.type.shape, argument.shape, strict=True):
        expected = dims.substitute(dim, sizes)
        if isinstance(expected, int) and expected != size:
            given = ", ".join(f"{name}={sizes[name]}" for name in dims.symbols_of([dim]))
            raise RunError(
                f"input {param.name!r} must be {param.type} where the inputs give {given}, "
                f"but has the shape {list(argument.shape)}"
            )
