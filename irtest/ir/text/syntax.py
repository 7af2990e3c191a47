"""Reads the leaves of the text form from a syntax tree: values, dims, types and constants."""

from __future__ import annotations

import ast
import base64
import math
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from irtest.base.errors import Error, InvalidText, Malformed, ParseError, TypeMismatch
from irtest.ir import dims, limits
from irtest.ir.dims import Dim, Known
from irtest.ir.dtypes import ANY, SHORT_NAMES, Array, array_of, to_numpy
from irtest.ir.text.literals import NUMBERS
from irtest.ir.types import TensorType, TupleType, Type, check_tuple

DTYPES = {short: name for name, short in SHORT_NAMES.items()}

_MAX_RANK = 32
_MAX_INTEGER_BITS = 1024
_OPERATORS: Mapping[type, Callable[[Dim, Dim], Dim]] = {
    ast.Add: dims.add,
    ast.Sub: dims.subtract,
    ast.Mult: dims.multiply,
    ast.FloorDiv: dims.floordiv,
    ast.Mod: dims.modulo,
}
# `ast.parse` is not thread-safe in some releases of Python, which share one depth counter.
_AST_LOCK = threading.Lock()

Weights = Callable[[str, TensorType], Array]
"""Gives the stored tensor of a name and a type."""


def read_tree(text: str) -> list[ast.stmt]:
    if "\0" in text:
        line_number = text.count("\n", 0, text.find("\0")) + 1
        raise ParseError("found a zero byte; this is not text", line_number)
    try:
        with _AST_LOCK:
            return ast.parse(text).body
    except SyntaxError as error:
        line = (error.text or "").rstrip()
        advice = "; write an unknown size as None" if "?" in line else ""
        raise ParseError(error.msg + advice, error.lineno or 1, error.offset or 1) from None
    except MemoryError:
        raise ParseError("cannot read this text: it nests too deeply") from None
    except ValueError as error:
        raise ParseError(f"cannot read this text: {error}") from None


def fail(node: ast.AST, message: str, kind: type[ParseError] = ParseError) -> NoReturn:
    raise kind(message, getattr(node, "lineno", 1), getattr(node, "col_offset", 0) + 1, True)


def expected(node: ast.AST, what: str) -> NoReturn:
    try:
        found = ast.unparse(node).partition("\n")[0]
    except ValueError:
        found = type(node).__name__
    fail(node, f"expected {what}, found `{found:.60}`")


@contextmanager
def at(node: ast.AST) -> Iterator[None]:
    """Give the position of `node` to errors that have none."""
    try:
        yield
    except ParseError:
        raise
    except (TypeMismatch, Malformed) as error:
        fail(node, str(error), InvalidText)
    except Error as error:
        fail(node, str(error))


def value(node: ast.expr) -> Any:
    """A Python literal, with `nan`, `inf`, `complex(re, im)` and dtypes. Sequences become lists."""
    match node:
        case ast.Constant(int() as number) if number.bit_length() > _MAX_INTEGER_BITS:
            fail(node, "this integer is too large")
        case ast.Constant(found) if found is not Ellipsis:
            return found
        case ast.Constant():
            fail(node, "the contents were left out when this was printed; save it in full instead")
        case ast.Name(name) if name in NUMBERS or name in DTYPES:
            return NUMBERS.get(name) or DTYPES[name]
        case ast.List(items) | ast.Tuple(items):
            return [value(item) for item in items]
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
            number = value(operand)
            if type(number) in (int, float, complex):
                return -number if isinstance(sign, ast.USub) else number
        case ast.Call(ast.Name("complex"), [real, imaginary], []):
            return complex(*array_of([value(real), value(imaginary)], "float64").reshape(-1)[:2])
    expected(node, "a number, a string or a list of those")


def string(node: ast.expr) -> str:
    if not isinstance(node, ast.Constant) or not isinstance(node.value, str):
        expected(node, "a string")
    return node.value


def strings(node: ast.expr) -> tuple[str, ...]:
    """One string, or a list of them."""
    return tuple(map(string, node.elts if isinstance(node, ast.List | ast.Tuple) else [node]))


def keywords(call: ast.Call) -> dict[str, Any]:
    found = {}
    for keyword in call.keywords:
        if keyword.arg is None or keyword.arg in found:
            expected(keyword, "each attribute once, as name=value")
        found[keyword.arg] = value(keyword.value)
    return found


def split_label(node: ast.expr) -> tuple[ast.expr, ast.expr | None]:
    """The two sides of `thing @ "name"`."""
    match node:
        case ast.BinOp(
            left, ast.MatMult(), ast.Constant(str()) | ast.List() | ast.Tuple() as label
        ):
            return left, label
    return node, None


def known_dim(node: ast.expr) -> Known:
    found: Dim
    match node:
        case ast.Constant(int() as number) if not isinstance(number, bool):
            found = value(node)
        case ast.Name(name) | ast.Constant(str() as name):
            found = dims.symbol(name)
        case ast.Call(ast.Name("symbol"), [ast.Constant(str() as name), ast.Constant(0 | 1 as n)]):
            found = dims.symbol(name, int(n))  # type: ignore[arg-type]
        case ast.UnaryOp(ast.USub(), operand):
            found = -known_dim(operand)
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            found = _OPERATORS[type(operator)](known_dim(left), known_dim(right))
        case ast.Call(ast.Name(name), [left, right], []) if name in dims.FUNCTIONS:
            found = dims.FUNCTIONS[name](known_dim(left), known_dim(right))
        case _:
            expected(node, "a size: an integer, a symbol or arithmetic on those")
    if found is None or (isinstance(found, int) and found.bit_length() > _MAX_INTEGER_BITS):
        fail(node, "this size divides by zero or is too complex")
    return found


def is_symbolic(node: ast.expr) -> bool:
    """Whether an item of a list is a dim, and not a plain value."""
    match node:
        case ast.UnaryOp(_, operand):
            return is_symbolic(operand)
        case ast.Name(name):
            return name not in NUMBERS
    return isinstance(node, ast.BinOp | ast.Call) or isinstance(getattr(node, "value", 0), str)


def type_(node: ast.expr) -> Type:
    match node:
        case ast.Tuple(items):
            check_tuple(found := TupleType(tuple(map(type_, items))))
            return found
        case ast.Name(name) if name in DTYPES:
            return TensorType(DTYPES[name], ())
        case ast.Subscript(ast.Name(name), sizes) if name in DTYPES:
            if isinstance(sizes, ast.Constant) and sizes.value is Ellipsis:
                return TensorType(DTYPES[name], None)
            items = sizes.elts if isinstance(sizes, ast.Tuple) else [sizes]
            return TensorType(DTYPES[name], tuple(map(_size, items)))
        case ast.Name(name) | ast.Subscript(ast.Name(name)):
            advice = f"write {SHORT_NAMES[name]}" if name in SHORT_NAMES else None
            fail(node, f"unknown dtype {name!r}; {advice or 'use one of ' + ', '.join(DTYPES)}")
    expected(node, "a type such as f32[n, 4]")


def _size(node: ast.expr) -> Dim:
    if isinstance(node, ast.Constant) and node.value is None:
        return None
    size = known_dim(node)
    if isinstance(size, int) and size < 0:
        fail(node, f"{size} is not a size; write an unknown one as None")
    return size


def is_typed_literal(node: ast.expr) -> bool:
    match node:
        case ast.Call(ast.Name(name) | ast.Subscript(ast.Name(name))):
            return name in DTYPES
    return False


def typed_literal(call: ast.Call, weights: Weights | None = None) -> Array:
    """`f32([1, 2])`, `f32[2, 3](0)`, `f32[64](base64="...")` or `f32[64](weights="key")`."""
    declared = type_(call.func)
    assert isinstance(declared, TensorType)
    if not declared.is_static or declared.dtype == ANY or len(declared.shape or ()) > _MAX_RANK:
        expected(call.func, f"a dtype and up to {_MAX_RANK} fixed sizes for a constant")
    shape: Any = declared.shape
    if math.prod(size or 1 for size in shape) >= 2**56:
        fail(call.func, "no constant can be this large")
    match call.args, call.keywords:
        case [contents], []:
            with at(contents):
                array = array_of(value(contents), declared.dtype)
                return array if isinstance(call.func, ast.Name) else _shaped(array, shape)
        case [], [ast.keyword("base64", contents)] if declared.dtype != "string":
            with at(contents):
                return from_bytes(_decode(string(contents)), declared)
        case [], [ast.keyword("weights", key)] if declared.dtype != "string":
            if weights is None:
                fail(call, 'no weights file is named; put weights("FILE") before this line')
            with at(key):
                return weights(string(key), declared)
    expected(call, "the elements of the constant in one list")


def _decode(text: str) -> bytes:
    try:
        return base64.b64decode(text, validate=True)
    except ValueError as error:
        raise Error(f"this is not base64: {error}") from None


def from_bytes(data: Any, declared: TensorType) -> Array:
    """An array over a buffer, which is not copied."""
    shape: Any = declared.shape
    dtype = to_numpy(declared.dtype)
    wanted = math.prod(shape) * dtype.itemsize
    if len(data) != wanted:
        raise Error(f"{declared} takes {wanted:,} bytes, but there are {len(data):,}")
    return np.frombuffer(data, dtype).reshape(shape)


def _shaped(array: Array, shape: tuple[int, ...]) -> Array:
    size = math.prod(shape)
    if array.ndim == 0:
        limits.check_size(shape, array.itemsize)
        return np.full(shape, array)
    if array.shape not in (shape, (size,)):
        raise Error(f"expected elements of shape {list(shape)}, found {list(array.shape)}")
    return array.reshape(shape)
