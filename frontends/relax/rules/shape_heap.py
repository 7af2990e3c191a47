"""The VM's functions that `VMShapeLower` calls: checks of types, and sizes kept in a vector."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import Any

import tvm
from tvm import relax

from irtest.frontends.relax.matching import Matcher
from irtest.frontends.relax.node import RelaxNode, lowers, rule
from irtest.frontends.relax.objects import plain
from irtest.ir import Atom, TupleType, scalar
from irtest.ir.dims import END


class _Match(IntEnum):
    """TVM's `MatchShapeCode`."""

    EQUALS_NUMBER = 0
    STORE = 1
    NOTHING = 2
    EQUALS_STORED = 3


def _integers(n: RelaxNode, exprs: Sequence[Any]) -> list[int]:
    return [n.fixed(n.sizes.dim(expr), "an instruction") for expr in exprs]


def _instructions(n: RelaxNode, count: Any, rest: Sequence[Any]) -> Iterator[tuple[int, int]]:
    numbers = _integers(n, rest)
    n.require(len(numbers) == 2 * _integers(n, [count])[0], "it has too few or many arguments")
    return zip(numbers[::2], numbers[1::2], strict=True)


@lowers("vm.builtin.alloc_shape_heap", values=0, is_typed=True)
def heap(n: RelaxNode, size: Any) -> Atom:
    return n.op.expand(scalar(0, "int64"), _integers(n, [size]))


def _match(n: RelaxNode, size: Atom, heap: Any, code: int, operand: int) -> None:
    op = n.op
    if code == _Match.STORE:
        old = n.scope.value(heap)
        before = op.slice(old, [0], [operand], [0], [1])
        after = op.slice(old, [operand + 1], [END], [0], [1])
        n.scope.writes.record(old, op.concat(before, op.reshape(size, [1]), after))
    elif code != _Match.NOTHING:
        wanted = _number(n, heap, code == _Match.EQUALS_STORED, operand)
        found, expected = (n.b.operand(x).elements() for x in (size, wanted))
        if found != expected or found is None or None in found:
            n.b.insist(op.equal(size, wanted))


def _number(n: RelaxNode, heap: Any, is_stored: int, operand: int) -> Atom:
    return n.op.gather(n.scope.value(heap), operand) if is_stored else scalar(operand, "int64")


@lowers("vm.builtin.match_shape", values=1, is_typed=True)
def match_shape(n: RelaxNode, x: Atom, heap: Any, count: Any, *rest: Any) -> tuple[()]:
    kind = n.call.args[0].ty
    n.require(isinstance(kind, relax.TensorType | relax.ShapeType), "it is given an object")
    shape = n.op.shape_of(x) if isinstance(kind, relax.TensorType) else x
    for at, (code, operand) in enumerate(_instructions(n, count, rest[:-1])):
        _match(n, n.op.gather(shape, at), heap, code, operand)
    return ()


@lowers("vm.builtin.match_prim_value", values=1, is_typed=True)
def match_number(n: RelaxNode, x: Atom, heap: Any, code: Any, operand: Any, text: Any) -> tuple[()]:
    _match(n, n.cast(x, "int64"), heap, *_integers(n, [code, operand]))
    return ()


@lowers("vm.builtin.make_shape", values=0, is_typed=True)
def make_shape(n: RelaxNode, heap: Any, count: Any, *rest: Any) -> Atom:
    sizes = [n.op.reshape(_number(n, heap, *x), [1]) for x in _instructions(n, count, rest)]
    return n.op.concat(*sizes) if sizes else n.b.atom([])


@lowers("vm.builtin.make_prim_value", values=0, is_typed=True)
def make_number(n: RelaxNode, heap: Any, code: Any, operand: Any) -> Atom:
    return _number(n, heap, *_integers(n, [code, operand]))


def _check(n: RelaxNode, x: Atom, want: Any) -> tuple[()]:
    Matcher(n.scope, n.sizes).match([x], [n.call.args[0].ty], [want])
    return ()


@lowers("vm.builtin.check_tensor_info", values=1, is_typed=True)
def check_tensor(n: RelaxNode, x: Atom, rank: Any, *rest: Any) -> tuple[()]:
    """The dtype is left out, or is a null, where any will do."""
    dtype = plain(rest[0].value) if isinstance(rest[0], tvm.ir.GenericConst) else None
    return _check(n, x, relax.TensorType(dtype=dtype, ndim=_integers(n, [rank])[0]))


@lowers("vm.builtin.check_shape_info", values=1, is_typed=True)
def check_shape(n: RelaxNode, x: Atom, length: Any, text: Any) -> tuple[()]:
    return _check(n, x, relax.ShapeType(ndim=_integers(n, [length])[0]))


@lowers("vm.builtin.check_prim_value_info", values=1, is_typed=True)
def check_number(n: RelaxNode, x: Atom, dtype: Any, text: Any) -> tuple[()]:
    n.require(n.dtype(x) == plain(getattr(dtype, "value", None)), "the dtypes may differ")
    return ()


@lowers("vm.builtin.check_tuple_info", values=1, is_typed=True)
def check_tuple(n: RelaxNode, x: Atom, length: Any, text: Any) -> tuple[()]:
    fields = x.type.fields if isinstance(x.type, TupleType) else None
    n.require(fields is not None and [len(fields)] == _integers(n, [length]), "it may not hold")
    return ()


@lowers("vm.builtin.check_func_info", values=0, is_typed=True)
def check_function(n: RelaxNode, x: Any, text: Any) -> tuple[()]:
    n.require(isinstance(x.ty, relax.FuncType), "it is given an object")
    return ()


rule("vm.builtin.shape_of", lambda n, x: n.op.shape_of(x), is_typed=True)
rule("vm.builtin.tensor_to_shape", lambda n, x: n.cast(x, "int64"), is_typed=True)
rule("vm.builtin.copy relax.run.shape_to_tensor", lambda n, x: x, is_typed=True)
