"""The obligations of an opaque op, of which only the attributes can be read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from attrs import define

from irtest.analysis.value_bounds import ValueBounds
from irtest.compare.inputs.sizes import MAX_HINT, PLAIN_SIZE
from irtest.compare.obligations.base import BY_SIZE, Lead, Obligation, clears
from irtest.compare.obligations.opaque_twins import are_twins, of_twins
from irtest.compare.obligations.sides import Sides, dtype_of
from irtest.compare.rounding.outcomes import Outcome
from irtest.compare.rounding.runs import Trial
from irtest.compare.solvers.solver import Solver
from irtest.compare.solvers.sweeps import sweeping
from irtest.frontends.opaque_attributes import attributes
from irtest.ir import Call, Var, dims, types
from irtest.ir.dtypes import is_float


def of_opaque(sides: Sides, var: Var, call: Call) -> Iterator[Obligation]:
    name, own = sides.name(var), attributes(call)
    twins = [other for _, other in sides.others(var, Call) if are_twins(call, other)]
    shapes = [leaf.shape or () for x in (*call.operands, var) for leaf in types.leaves(x.type)]
    symbols = dims.symbols_of(size for shape in shapes for size in shape)
    leading = dims.symbols_of(shapes[0][:1]) if shapes else []
    for key, values in own.values.items():
        number = values[0] if len(values) == 1 else None
        is_size = type(number) is int and PLAIN_SIZE <= number <= MAX_HINT
        known = any(number in shape for shape in shapes)
        shared = any(attributes(twin).values.get(key) == values for twin in twins)
        if symbols and is_size and not known and not shared:
            lengths = [symbol for symbol in symbols if symbol not in leading] or symbols
            words = f"no size passed its {key} of {number}"
            yield AttributeAsSize(name, words, number, lengths, flag=BY_SIZE)  # type: ignore[arg-type]
    if call.operands and (sides.is_own(var) or sides.is_black_box):
        yield Lead(propose=partial(_at_every_attribute, call))
    if twins and var in sides.b:
        yield from of_twins(sides, var, call, twins)


def _at_every_attribute(call: Call, solver: Solver) -> Iterator[Trial]:
    """Any of them may be a key, a sentinel or a threshold."""
    dtype = dtype_of(call.operands[0])
    kind = str if dtype == "string" else float if is_float(dtype) else int
    values = np.array(attributes(call).of_type(kind), object if kind is str else kind)
    return sweeping(solver, call.operands[0], values)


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
