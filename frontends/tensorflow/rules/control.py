"""Calls, conditionals and loops."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from attrs import evolve

from irtest.base.errors import InvalidModel
from irtest.frontends.common.node import Unsupported
from irtest.frontends.tensorflow.node import TfNode, lowers, zero
from irtest.frontends.tensorflow.rules import lists
from irtest.frontends.tensorflow.values import (
    NOT_TENSORS,
    Incomplete,
    Missing,
    TfList,
    Value,
    Variable,
)
from irtest.ir import Atom, Body, If, TupleExpr, TypeMismatch
from irtest.ir.dims import END

_HINTS = "config config_proto executor_type output_shapes parallel_iterations"


def _call(
    n: TfNode, function: Any, inputs: Sequence[Value], trip: Atom | None = None
) -> list[Value]:
    n.require(all(name.startswith("_") for name in function.attr), "its function is a template")
    return n.scope.call(n, function.name, inputs, trip)


def _tensor(value: Value) -> Atom:
    if isinstance(value, Missing):
        raise Incomplete
    if isinstance(value, NOT_TENSORS):
        raise Unsupported("which variable or list it gives is only known at run time")
    return value


def _truth(n: TfNode, value: Value) -> Atom:
    x = _tensor(value)
    n.require(n.rank(x) == 0 and n.dtype(x) != "string", "its condition is no scalar number")
    return x if n.dtype(x) == "bool" else n.op.logical_not(n.op.equal(x, zero(n.dtype(x))))


@lowers("PartitionedCall StatefulPartitionedCall", numeric=False, ignores=_HINTS)
def call(n: TfNode, *inputs: Value) -> list[Value]:
    return _call(n, n.attr("f"), inputs)


def _first_that_holds(
    n: TfNode, conditions: Sequence[Atom], branches: Sequence[Any], inputs: Sequence[Value]
) -> list[Value]:
    """The results of the first branch whose condition holds; the last one has none."""
    if not conditions:
        return _call(n, branches[0], inputs)
    ways = (
        lambda: _call(n, branches[0], inputs),
        lambda: _first_that_holds(n, conditions[1:], branches[1:], inputs),
    )
    # A branch that is never taken need not fit the shapes at hand.
    if (known := n.known(conditions[0])) is not None:
        return ways[0 if known else 1]()
    variables = _state_among(n, inputs)
    bodies = [_branch(n, way, variables) for way in ways]
    if any(checked for _, checked in bodies):
        then, otherwise = (_with_token(n, body, checked) for body, checked in bodies)
        *results, token = n.b.items(n.b.emit(If(conditions[0], then, otherwise)))
        n.b.checks.append(token)
    else:
        results = n.b.items(n.b.emit(If(conditions[0], bodies[0][0], bodies[1][0])))
    return list(_taking(n, variables, results))


def _state_among(n: TfNode, inputs: Sequence[Value]) -> list[Variable]:
    """The variables that a body may write to. Their contents go through it as its first values."""
    known = n.scope.lowering.contents
    return list(dict.fromkeys(x for x in inputs if isinstance(x, Variable) and x in known))


def _taking(n: TfNode, variables: Sequence[Variable], values: Sequence[Atom]) -> Sequence[Atom]:
    """Gives the first of `values` to the variables, and returns the rest."""
    n.scope.lowering.contents.update(zip(variables, values, strict=False))
    return values[len(variables) :]


def _branch(
    n: TfNode, way: Callable[[], list[Value]], variables: Sequence[Variable]
) -> tuple[Body, bool]:
    """A body, and whether it has checks, whose token is then its last result."""

    def results() -> tuple[Atom, ...]:
        given = list(map(_tensor, way()))
        return (*map(n.contents, variables), *given, *n.b.joined_tokens())

    with n.b.own_checks(), _undoing_writes(n):
        return n.b.body(results), bool(n.b.checks)


@contextmanager
def _undoing_writes(n: TfNode) -> Iterator[None]:
    before = dict(n.scope.lowering.contents)
    try:
        yield
    finally:
        n.scope.lowering.contents = before


def _with_token(n: TfNode, body: Body, has_one: bool) -> Body:
    assert isinstance(body.result, TupleExpr)
    return body if has_one else evolve(body, result=n.b.atom((*body.result.fields, 0)))


@lowers("If StatelessIf", numeric=False, ignores=_HINTS)
def if_(n: TfNode, condition: Atom, *inputs: Value) -> list[Value]:
    branches = [n.attr("then_branch"), n.attr("else_branch")]
    if _only_guards_an_assertion(n, condition, branches, inputs):
        return _call(n, branches[1], inputs)
    return _first_that_holds(n, [_truth(n, condition)], branches, inputs)


def _only_guards_an_assertion(
    n: TfNode, condition: Atom, branches: Sequence[Any], inputs: Sequence[Value]
) -> bool:
    """Whether this If is `tf.Assert`'s "if not c: assert c". No valid input takes that branch."""
    given = []
    for function, may_assert in zip(branches, (False, True), strict=True):
        graph = n.scope.lowering.function(function.name)
        passed = dict(zip(graph.arguments, inputs, strict=False))
        for proto, ports in graph.steps:
            if proto.op == "Assert" and may_assert and ports:
                if passed.get(graph.origin(ports[0])) is not condition:
                    return False
            elif proto.op not in ("Const", "Identity", "NoOp"):
                return False
        given.append([passed.get(graph.origin(port)) is condition for port in graph.results])
    return given == [[True], [True]]


@lowers("Case StatelessCase", numeric=False, ignores=_HINTS)
def case(n: TfNode, index: Atom, *inputs: Value) -> list[Value]:
    """An index out of range takes the last branch."""
    if not (branches := n.attr("branches")):
        raise InvalidModel("it has no branches")
    conditions = [n.op.equal(index, number) for number in range(len(branches) - 1)]
    return _first_that_holds(n, conditions, branches, inputs)


@lowers("While StatelessWhile", numeric=False, ignores=_HINTS)
def while_(n: TfNode, *inputs: Value) -> list[Value]:
    """What the body merely passes on stays outside the loop, with all that is known of it."""
    test, body = n.attr("cond"), n.attr("body")
    graph = n.scope.lowering.function(body.name)
    if not len(graph.arguments) == len(graph.results) == len(inputs):
        raise InvalidModel(f"its body must take and give {len(inputs)} values")
    carried = [
        at for at, port in enumerate(graph.results) if graph.origin(port) != graph.arguments[at]
    ]
    initial = _with_stacks(n, body, inputs, carried)

    def goes_on(values: Sequence[Value]) -> Atom:
        results = _call(n, test, values)
        if len(results) != 1:
            raise TypeMismatch(f"its condition gives {len(results)} values")
        return _truth(n, results[0])

    def state_of(values: Sequence[Value]) -> list[Atom]:
        for at in carried:
            old, new = initial[at], values[at]
            if isinstance(old, TfList) and isinstance(new, TfList):
                n.require(old.length is new.length, "the length of a list may change")
        return [_tensor(getattr(values[at], "stack", None) or values[at]) for at in carried]

    def with_state(state: Sequence[Atom]) -> list[Value]:
        values = list(initial)
        for at, x in zip(carried, state, strict=True):
            old = values[at]
            values[at] = evolve(old, stack=x) if isinstance(old, TfList) else x
        return values

    def trip(index: Atom, *state: Atom) -> tuple[Atom, ...]:
        with n.b.own_checks(), _undoing_writes(n):
            after = state_of(_call(n, body, with_state(_taking(n, variables, state)), index))
            again = goes_on(with_state(after))
            return (again, *map(n.contents, variables), *after, *n.b.joined_tokens())

    starts, variables = goes_on(initial), _state_among(n, inputs)
    loop = n.b.loop(END, starts, [*map(n.contents, variables), *state_of(initial)], trip)
    results = _taking(n, variables, n.b.items(loop))
    n.b.checks.extend(n.op.reduce_sum(tokens, [0]) for tokens in results[len(carried) :])
    return with_state(results[: len(carried)])


def _with_stacks(n: TfNode, body: Any, inputs: Sequence[Value], carried: list[int]) -> list[Value]:
    """`inputs`, where each empty list is given the element shape that a trial trip finds."""
    values = list(inputs)
    empty = [at for at in carried if isinstance(x := values[at], TfList) and x.stack is None]
    if not empty:
        return values
    after: list[Value] = []

    def trial() -> tuple[()]:
        after.extend(_call(n, body, inputs))
        return ()

    with n.b.own_checks(), _undoing_writes(n):
        n.b.body(trial)
    for at in empty:
        items = values[at]
        assert isinstance(items, TfList)
        shape = n.shape(_tensor(getattr(after[at], "stack", None) or after[at]))[1:]
        n.require(None not in shape, "the shape of a list's elements is unknown")
        values[at] = lists.with_zeros(n, items, [size for size in shape if size is not None])
    return values
