"""The type rules of branches and loops."""

from __future__ import annotations

from collections.abc import Callable

from irtest.base.errors import TypeMismatch
from irtest.ir import dims, types
from irtest.ir.expr import Atom, Body, If, Loop
from irtest.ir.operand import Check, Fact, type_of_fact
from irtest.ir.types import TensorType, TupleType, Type

FactOf = Callable[[Atom], Fact]


def if_type(branch: If, fact: FactOf) -> Type:
    _check_scalar(fact(branch.condition), "b", "the condition of an if")
    if branch.then.params or branch.otherwise.params:
        raise TypeMismatch("the branches of an if cannot have parameters")
    return types.join(branch.then.result.type, branch.otherwise.result.type)


def loop_type(loop: Loop, fact: FactOf) -> Type:
    _check_scalar(fact(loop.trips), "i", "the trip count of a loop")
    _check_scalar(fact(loop.condition), "b", "the condition of a loop")
    params = [param.type for param in loop.body.params]
    if params[:1] != [TensorType("int64", ())] or len(params) != len(loop.state) + 1:
        raise TypeMismatch(f"a loop's body must take an i64 trip and {len(loop.state)} values")
    results = loop_results(loop.body, len(loop.state))
    for param, initial, after in zip(params[1:], loop.state, results, strict=False):
        for given in (initial.type, after):
            if not types.covers(param, given):
                raise TypeMismatch(f"a loop's state is declared as {param}, but may be {given}")
    going_on = fact(loop.body.result)
    assert isinstance(going_on, tuple)
    _check_scalar(going_on[0], "b", "the first result of a loop's body")
    stacked = []
    for scanned in results[len(loop.state) :]:
        if not isinstance(scanned, TensorType):
            raise TypeMismatch(f"a loop can only scan tensors, found {scanned}")
        # After no trips at all, only the fixed sizes of a scanned value are known.
        sizes = [dim if isinstance(dim, int) else None for dim in scanned.shape or ()]
        shape = None if scanned.shape is None else (None, *sizes)
        stacked.append(TensorType(scanned.dtype, shape))
    return TupleType((*(param.type for param in loop.body.params[1:]), *stacked))


def _check_scalar(fact: Fact, kinds: str, what: str) -> None:
    if isinstance(fact, tuple) or dims.differ(fact.size, 1):
        raise TypeMismatch(f"{what} must be one element, not {type_of_fact(fact)}")
    try:
        Check().dtype(fact, kinds=kinds)
    except TypeMismatch as error:
        raise TypeMismatch(f"{what}: {error}") from None


def loop_results(body: Body, carried: int) -> list[Type]:
    """The types that a loop's body gives after its condition."""
    result = body.result.type
    if not isinstance(result, TupleType) or len(result.fields) <= carried:
        raise TypeMismatch(f"a loop's body must give a condition and {carried} values: {result}")
    return list(result.fields[1:])
