"""The obligations of two calls of one opaque op: what they differ in must have mattered."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np
from attrs import define, evolve

from irtest.base.errors import Error
from irtest.base.wording import counted
from irtest.compare.inputs import distributions
from irtest.compare.inputs.planner import TrialPlan
from irtest.compare.obligations.base import Obligation, Read, clears
from irtest.compare.obligations.sides import Sides, dtype_of
from irtest.compare.rounding.distances import same_objects
from irtest.compare.rounding.outcomes import Outcome
from irtest.compare.rounding.runs import Trial
from irtest.compare.solvers.solver import Solver
from irtest.compare.solvers.sweeps import ELEMENTS_AT_ONCE
from irtest.frontends.opaque_attributes import attributes, with_attribute_of
from irtest.ir import Atom, Call, Constant, Expr, Var, types
from irtest.ir.dtypes import Array, is_float, is_integer
from irtest.ir.inference import KERNEL_FAILURES

_ATTRIBUTE_TRIALS = 48


def are_twins(call: Call, other: Call) -> bool:
    """Whether they are the same op, with results of the same dtypes."""
    p, q = ([dtype for dtype, _ in x.attrs.get("results", ())] for x in (call, other))
    return other.attrs.get("label") == call.attrs["label"] and p == q


def of_twins(sides: Sides, var: Var, call: Call, twins: Sequence[Call]) -> Iterator[Obligation]:
    name, label = sides.name(var), call.attrs["label"]
    for key in attributes(call).tables:
        p, q = (_pooled(side.values(), label, key) for side in (sides.a, sides.b))
        if count := _few_changed(p, q):
            words = f"its {key} differs in {counted(count, 'value')}, which no trial showed"
            yield Obligation(name, words, flag="--inputs")
    alike = [twin for twin in twins if _computed(twin) == _computed(call)]
    others = alike or twins
    changes, numbers = [_altered(call, twin) for twin in others], _numbers_of(call, others[0])
    for what, altered in changes[0].items():
        if all(what in other for other in changes):
            words = f"the calls differ in {what}, and no trial made that matter"
            calls = [*filter(None, [altered]), *alike[:1]]
            yield IdleAttribute(name, words, calls, numbers, watched=[var], flag="--inputs")
    floats = [x for x in call.operands if isinstance(x, Var) and is_float(dtype_of(x))]
    if not alike and floats and all(is_integer(x.dtype) for x in types.leaves(var.type)):
        words = "it makes a choice from other floats than its twin, by rules that cannot be seen"
        yield Obligation(name, words, flag="--inputs")


def _pooled(exprs: Iterable[Expr], label: str, key: str) -> Array:
    """The distinct values of one attribute over all calls of an op, however it was split."""
    calls = (x for x in exprs if isinstance(x, Call) and x.attrs.get("label") == label)
    return np.unique([x for call in calls for x in attributes(call).values.get(key, ()) if x])


def _few_changed(p: Array, q: Array) -> int:
    """How many values one side lacks, if it has all but a few, or all but a few scaled."""
    if not p.size or not q.size or p.dtype.kind != q.dtype.kind:
        return 0
    count = len(np.setxor1d(p, q))
    if p.dtype.kind == "f":
        ends = product((p[0], p[-1]), (q[0], q[-1]))
        scaled = (np.sort(q * (x / y)) for x, y in ends)
        with np.errstate(all="ignore"):
            count = min(count, *(_unmatched(p, x) + _unmatched(x, p) for x in scaled))
    return count if 8 * count <= len(p) else 0


def _unmatched(p: Array, q: Array) -> int:
    """For sorted floats."""
    after = np.searchsorted(q, p)
    nearest = q[np.clip([after - 1, after], 0, len(q) - 1)]
    return int((~np.isclose(nearest, p, rtol=1e-5, atol=0).any(axis=0)).sum())


@define(eq=False)
class IdleAttribute(Obligation):
    """What two calls differ in is idle until a result changes with it."""

    altered: Sequence[Call]
    """The call of `b` with that as `a` has it. Then that of `a`, in case it cannot change alone."""
    numbers: Sequence[Sequence[float]]
    """Those of their attributes: the ones at the places that differ, and then all."""

    def look(self, var: Var, read: Read) -> Any:
        own = read(var)
        for call in self.altered:
            operands = list(map(read, call.operands))
            with suppress(Error, *KERNEL_FAILURES):
                return not same_objects(own, call.op(*operands, **call.attrs)) or None
        return True

    def credit(self, trial: Trial, outcome: Outcome, seen: list[Any], aimed: bool) -> None:
        self.settled |= bool(seen) and trial.ordinary and clears(outcome)

    def trials(self, solver: Solver) -> Iterator[Trial]:
        """A split deep in a tree takes many rows, each a mixture of the tree's own numbers."""
        many = (along(size) for size in (256, 16) for along in solver.along_each_symbol())
        fitting = (x for x in many if x and solver.planner.elements(x) <= ELEMENTS_AT_ONCE // 8)
        sizes = next(fitting, dict(solver.start.sizes))
        pointed, every = self.numbers
        mixed = [*pointed] * -(-len(every) // (2 * len(pointed) or 1)) + [*every]
        for at in range(_ATTRIBUTE_TRIALS if every else 0):
            kind = (distributions.AT_NUMBERS, distributions.NEAR_NUMBERS)[at % 2]
            yield solver.planner.draw(TrialPlan([kind], sizes, mixed))


def _computed(call: Call) -> list[Atom | None]:
    return [None if isinstance(atom, Constant) else atom for atom in call.operands]


def _altered(call: Call, twin: Call) -> dict[str, Call | None]:
    """`call`, with each attribute that differs as `twin` has it. A constant counts as one."""
    found: dict[str, Call | None] = {}
    for at, (p, q) in enumerate(zip(call.operands, twin.operands, strict=False)):
        if p != q and isinstance(p, Constant) and isinstance(q, Constant):
            operands = (*call.operands[:at], q, *call.operands[at + 1 :])
            found[f"operand {at + 1}"] = evolve(call, operands=operands)
    own, other = attributes(call), attributes(twin)
    keys = own.values.keys() & other.values.keys()
    if own.version == other.version:
        keys = own.values.keys() | other.values.keys()
    for key in sorted(key for key in keys if own.values.get(key) != other.values.get(key)):
        # A table that fits no other, or one of links, would make a call that is not safe to run.
        x, y = own.values.get(key, ()), other.values.get(key, ())
        is_table = key in {*own.tables, *other.tables}
        is_unsafe = is_table and (len(x) != len(y) or isinstance(x[0], int))
        found[key] = None if is_unsafe else with_attribute_of(twin, key, call)
    return found


def _numbers_of(call: Call, twin: Call) -> tuple[list[float], list[float]]:
    """The numbers in two calls' attributes: those that go with what differs, and all."""
    p, q = attributes(call).values, attributes(twin).values
    kinds = float if call.operands and is_float(dtype_of(call.operands[0])) else int
    pointed: list[object] = []
    for key in p.keys() & q.keys():
        pointed += set(p[key]) ^ set(q[key])
        # Attributes of one length are columns of one table, as the nodes of a tree are.
        places = [at for at, (x, y) in enumerate(zip(p[key], q[key], strict=False)) if x != y]
        pointed += [x[at] for x in p.values() if len(x) == len(p[key]) for at in places[:8]]
    every = [x for side in (p, q) for values in side.values() for x in values]
    first, second = (
        sorted({x for x in found if isinstance(x, kinds) and np.isfinite(x)})
        for found in (pointed, every)
    )
    return first, second
