"""The obligations of an opaque op, of which only the attributes can be read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
from attrs import define

from irtest.analysis.value_bounds import ValueBounds
from irtest.base.wording import listed
from irtest.compare.inputs import distributions
from irtest.compare.inputs.hints import attributes
from irtest.compare.inputs.planner import TrialPlan
from irtest.compare.inputs.sizes import MAX_HINT, PLAIN_SIZE
from irtest.compare.obligations.base import BY_SIZE, ELEMENTS_AT_ONCE, Obligation, Read, clears
from irtest.compare.obligations.sides import Sides, dtype_of
from irtest.compare.rounding.distances import same_objects
from irtest.compare.rounding.outcomes import Outcome
from irtest.compare.rounding.runs import Trial
from irtest.compare.solvers.solver import Solver
from irtest.ir import Call, Constant, Var, dims, types
from irtest.ir.dtypes import is_float

_ATTRIBUTE_TRIALS = 48


def of_opaque(sides: Sides, var: Var, call: Call) -> Iterator[Obligation]:
    name, own = sides.name(var), attributes(call)
    twins = [
        (x, c) for x, c in sides.others(var, Call) if c.attrs.get("label") == call.attrs["label"]
    ]
    shapes = [leaf.shape or () for x in (*call.operands, var) for leaf in types.leaves(x.type)]
    symbols = dims.symbols_of(size for shape in shapes for size in shape)
    leading = dims.symbols_of(shapes[0][:1]) if shapes else []
    for key, values in own.values.items():
        number = values[0] if len(values) == 1 else None
        is_size = type(number) is int and PLAIN_SIZE <= number <= MAX_HINT
        known = any(number in shape for shape in shapes)
        shared = any(attributes(twin).values.get(key) == values for _, twin in twins)
        if symbols and is_size and not known and not shared:
            lengths = [symbol for symbol in symbols if symbol not in leading] or symbols
            words = f"no size passed its {key} of {number}"
            yield AttributeAsSize(name, words, number, lengths, flag=BY_SIZE)  # type: ignore[arg-type]
    for other, twin in twins if var in sides.b else ():
        if differing := _differing_attributes(call, twin):
            words = f"the calls differ in {listed(differing)}, and no trial made that matter"
            yield TwinCalls(
                name, words, _numbers_of(call, twin), watched=[var, other], flag="--inputs"
            )


@define(eq=False)
class AttributeAsSize(Obligation):
    """Sizes past a number in the attributes of an opaque op, which may be a window or a block."""

    number: int
    symbols: Sequence[str]

    def credit(self, trial: Trial, outcome: Outcome, seen: list[Any], aimed: bool) -> None:
        past = any(trial.sizes[name] > self.number for name in self.symbols)
        self.required &= not (past and clears(outcome))

    def is_ruled_out(self, bounds: ValueBounds, solver: Solver) -> bool:
        return all(bounds.spans[name][1] <= self.number for name in self.symbols)

    def trials(self, solver: Solver) -> Iterator[Trial]:
        """We do not know how its sizes hang together, so a second may be equal, or the sum."""
        space, size = solver.planner.setting.space, self.number + 3
        small = dict.fromkeys(space.symbols, 1)
        wanted = [{name: size} for name in self.symbols]
        for p, q in product(self.symbols[:4], solver.planner.pair.symbols[:8]):
            wanted += [{p: size, q: size + more} for more in (1, 0) if p != q]
        found = (space.nearest({**small, **x}, next(iter(x))) for x in wanted)
        if solver.planner.setting.shapes is None:
            yield from map(solver.planner.plain, filter(None, map(solver.affordable, found)))


@define(eq=False)
class TwinCalls(Obligation):
    """Two opaque calls that differ in an attribute. Until their results part, it was idle."""

    numbers: Sequence[Sequence[float]]
    """Those of their attributes: the ones at the places that differ, and then all."""

    def look(self, var: Var, read: Read) -> Any:
        return read(var)

    def credit(self, trial: Trial, outcome: Outcome, seen: list[Any], aimed: bool) -> None:
        parted = not all(same_objects(seen[0], other) for other in seen[1:])
        self.settled |= parted and trial.ordinary and clears(outcome)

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


def _differing_attributes(call: Call, twin: Call) -> list[str]:
    """For two calls on the same computed operands. A small constant counts as an attribute."""
    if len(call.operands) != len(twin.operands):
        return []
    found = []
    for at, (p, q) in enumerate(zip(call.operands, twin.operands, strict=True)):
        if p != q and not (isinstance(p, Constant) and isinstance(q, Constant)):
            return []
        found += [f"operand {at + 1}"] if p != q else []
    p_attrs, q_attrs = attributes(call), attributes(twin)
    keys = p_attrs.values.keys() | q_attrs.values.keys()
    if p_attrs.version != q_attrs.version:
        keys = p_attrs.values.keys() & q_attrs.values.keys()
    return found + sorted(key for key in keys if p_attrs.values.get(key) != q_attrs.values.get(key))


def _numbers_of(call: Call, twin: Call) -> tuple[list[float], list[float]]:
    """The numbers in two calls' attributes: those that go with what differs, and all."""
    p, q = attributes(call).values, attributes(twin).values
    kinds = (
        (float,)
        if is_float(dtype_of(call.operands[0] if call.operands else Constant(0)))
        else (int,)
    )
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
