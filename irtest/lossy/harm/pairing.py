"""Pairs the values of a lossy `b` with those of `a`, and finds what each quantiser rounds.

Quantisers are bypassed, and a value that is paired takes on that of `a`. So no error piles up, and
what is left between two paired values is the doing of one region's weights.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from attrs import define, field, frozen

from irtest import ops
from irtest.compare.rounding.narrow import dtype_of
from irtest.compare.rounding.oracle import is_float_array
from irtest.compare.rounding.runs import Trial
from irtest.ir import Atom, Var, walk
from irtest.ir.dtypes import Array, is_float
from irtest.ir.op import Structure
from irtest.lossy.harm.counterparts import SAME, Counterparts, Origin, is_layer, is_unfinished
from irtest.lossy.harm.quantisers import Grid, Lifted, Quantiser, find_quantisers
from irtest.lossy.program import Program


@define(eq=False)
class Placed:
    """A quantiser of `b`, and the value of `a` that it rounds."""

    quantiser: Quantiser
    target: Var
    activation_of: Var | None = None
    """The operand of `target`, if that is a ReLU or a clip whose work the quantiser does."""
    after: Placed | None = None
    """An earlier quantiser of the same value."""
    feeds: list[Var] = field(factory=list)
    """The cut points of `a` that get the value in its rounded form."""


@frozen
class Pairs:
    cuts: dict[Var | Quantiser, Var]
    """The value of `a` for one of `b`, or for what a quantiser is given."""
    placed: dict[Var, Placed]
    """By the first value of the quantiser's chain."""


class _Trail(NamedTuple):
    origin: Origin
    through: tuple[Placed, ...] = ()
    is_lossy: bool = False
    """Whether weights have been used since the latest cut points."""


class Pairing:
    def __init__(self, a: Program, b: Program, trial: Trial) -> None:
        self.a, self.b, self.run = a, b, a.run(trial)
        self.env, self.sizes = b.start(trial)
        self.counterparts, self.pairs = Counterparts(self.run), Pairs({}, {})
        self.taken = set(a.params)
        self.trails = {
            y: _Trail(Origin(frozenset([x]))) for x, y in zip(a.params, b.params, strict=True)
        }
        # A quantiser that `a` has too loses nothing.
        own = (x for x in find_quantisers(a) if x.scale is not None)
        self.quantised_in_a = {read for x in own for read in a.data_reads[x.steps]}

    def pair(self) -> Pairs:
        b, outputs = self.b, dict(zip(self.b.outputs, self.a.outputs, strict=True))
        quantisers, run_b = (
            {x.chain[0]: x for x in find_quantisers(b)},
            Lifted(b.meter, set(b.bindings)),
        )
        in_steps = {x.steps for x in quantisers.values() if x.scale is not None}
        for var in b.steps:
            if var in self.env or (var in quantisers and self._place(quantisers[var])):
                continue
            b.compute([var], self.env, self.sizes, run_b)
            if var not in b.data_reads:
                continue
            self.trails[var] = trail = self._trail(var)
            value = self.env[var]
            if var in in_steps or not (
                is_float(dtype_of(var)) and is_float_array(value) and value.size
            ):
                continue
            found = outputs.get(var) or self._counterpart(var, value, trail)
            if (
                found is not None
                and found not in self.taken
                and self.run.env[found].shape == value.shape
            ):
                self.trails[var] = self._cut(var, found, trail)
                self.env[var] = self.run.env[found]
        return self.pairs

    def _trail(self, var: Var) -> _Trail:
        b = self.b
        before = [self.trails[read] for read in b.data_reads[var]]
        cuts = frozenset().union(*(x.origin.cuts for x in before))
        products = max(x.origin.products for x in before) + b.has_products(var)
        through = tuple(dict.fromkeys(placed for x in before for placed in x.through))
        is_lossy = bool(products) or any(x.is_lossy for x in before) or has_weights(b, var)
        return _Trail(Origin(cuts, products), through, is_lossy)

    def _counterpart(
        self, var: Var, value: Array, trail: _Trail, is_quantised: bool = False
    ) -> Var | None:
        is_midway = not is_quantised and is_unfinished(self.b, var)
        if (
            is_midway
            and var.sources
            and self.b.users[var][0].sources == var.sources
            and self.b.has_products(var)
        ):
            # A layer and its own bias are one site.
            return None
        errors = self.counterparts.errors(value, trail.origin, is_quantised)
        if (best := min(errors, key=errors.__getitem__, default=None)) and errors[best] < SAME:
            return best
        if not trail.is_lossy or is_midway:
            return None
        free = {x: error for x, error in errors.items() if x not in self.taken}
        return self.counterparts.lossy_form_of(free, trail.origin, is_layer(self.b, var))

    def _cut(self, in_b: Var | Quantiser, in_a: Var, trail: _Trail) -> _Trail:
        self.pairs.cuts[in_b] = in_a
        self.taken.add(in_a)
        for placed in trail.through:
            placed.feeds.append(in_a)
        return _Trail(Origin(frozenset([in_a])))

    def _place(self, quantiser: Quantiser) -> bool:
        """Whether `a` has the value that it rounds. If not, it is part of its region."""
        grid, trail = quantiser.on(self.env, self.sizes), self.trails[quantiser.steps]
        value = grid.value()
        target = self._counterpart(quantiser.steps, value, trail, True) if value.size else None
        if target is None or target in self.quantised_in_a:
            return False
        if target not in self.taken:
            trail = self._cut(quantiser, target, trail)
        placed = Placed(
            quantiser,
            target,
            after=next((x for x in trail.through[::-1] if x.target is target), None),
        )
        if activation := self._absorbed(target, grid):
            placed.target, placed.activation_of = activation, target
            self.taken.add(activation)
            trail = _Trail(Origin(frozenset([activation])))
        self.pairs.placed[quantiser.chain[0]] = placed
        grid.bypass(self.run.env[placed.target])
        trail = trail._replace(through=(*trail.through, placed))
        self.trails.update(dict.fromkeys(quantiser.chain, trail))
        return True

    def _absorbed(self, var: Var, grid: Grid) -> Var | None:
        """Converters drop a ReLU or a clip before a quantiser whose range lies within theirs."""
        users = self.a.users[var]
        call = self.a.call(users[0]) if len(users) == 1 else None
        if (
            call is None
            or call.op not in (ops.relu, ops.clip)
            or self.a.data_reads[users[0]] != [var]
        ):
            return None
        low, high = (0, np.inf) if call.op is ops.relu else map(self.run.value, call.operands[1:])
        first, last = grid.ends()
        slack = np.max(grid.scale) / 2
        return (
            users[0]
            if first.min() >= np.max(low) - slack and last.max() <= np.min(high) + slack
            else None
        )


def has_weights(program: Program, var: Var) -> bool:
    """Whether it reads a constant tensor, other than a few integers such as a shape."""
    atoms: Sequence[Atom] = walk.reads(program.bindings[var].value)
    if call := program.call(var):
        # The scales of a resize are floats, but only decide a shape.
        operands = enumerate(call.operands)
        atoms = [x for at, x in operands if not isinstance(call.op.domains.get(at), Structure)]
    for atom in atoms:
        data = program.constants.get(atom) if isinstance(atom, Var) else getattr(atom, "data", None)
        if isinstance(data, np.ndarray) and data.size > (
            1 if is_float_array(data) or data.itemsize == 1 else 8
        ):
            return True
    return False
