"""The values of `a` that a value of `b` may be a lossy form of, and the one that it is."""

from __future__ import annotations

import heapq
from typing import NamedTuple

import numpy as np

from irtest import ops
from irtest.compare.rounding.oracle import is_float_array
from irtest.compare.search.pairing import sketch
from irtest.ir import Role, Var, types
from irtest.ir.dtypes import Array
from irtest.lossy.program import Program, Run

SAME = 5e-3
"""The relative error up to which two values are the same, wherever they stand."""

_RELATED = 0.7
_SKETCH = 512
# `b` may have merged some products of `a` into one.
_MERGED = 2
_AFFINE = (ops.add, ops.subtract, ops.multiply, ops.divide, ops.batch_norm, ops.cast)


class Origin(NamedTuple):
    """How a value comes from the latest cut points."""

    cuts: frozenset[Var]
    """Those of `a`."""
    products: int = 0
    """On the longest way from them."""


def _scaled_from(program: Program, var: Var) -> Var | None:
    """The value of which `var` is only a scaled or shifted form."""
    call, rank = (
        program.call(var),
        types.leaves(var.type)[0].rank if types.leaves(var.type) else None,
    )
    if call is None or call.op not in _AFFINE:
        return None
    whole = [x for x in program.data_reads[var] if types.leaves(x.type)[0].rank == rank]
    return whole[0] if len(whole) == 1 else None


def is_unfinished(program: Program, var: Var) -> bool:
    """Whether a bias or a scale is still to come. The other side may have folded that."""
    users = program.users[var]
    return len(users) == 1 and _scaled_from(program, users[0]) is var


def is_layer(program: Program, var: Var) -> bool:
    """Whether it is a product, scaled and shifted."""
    while (before := _scaled_from(program, var)) is not None:
        var = before
    return var in program.bindings and program.has_products(var)


class Counterparts:
    def __init__(self, run: Run) -> None:
        self.run, self.a = run, run.program
        self._sketches: dict[Var, Array] = {}
        self._reached: dict[Origin, dict[Var, Origin]] = {}

    def _reach(self, origin: Origin) -> dict[Var, Origin]:
        """The values that `a` computes from these cut points alone, with about as many products."""
        if origin in self._reached:
            return self._reached[origin]
        a, found = self.a, {cut: Origin(frozenset([cut])) for cut in origin.cuts}
        for cut in origin.cuts:
            # Of two equal copies of a value, the wrong one may have been paired.
            var = cut
            while len(reads := a.data_reads[var]) == 1 and (
                (x := a.call(var)) is None or x.op.role is Role.MOVES
            ):
                found.setdefault(var := reads[0], found[cut])
        heap = [(a.order[user], user) for var in found for user in a.users[var]]
        heapq.heapify(heap)
        while heap:
            _, var = heapq.heappop(heap)
            if var in found or not all(read in found for read in a.data_reads[var]):
                continue
            before = [found[read] for read in a.data_reads[var]]
            products = max(x.products for x in before) + a.has_products(var)
            if products <= origin.products + _MERGED * bool(origin.products):
                found[var] = Origin(frozenset().union(*(x.cuts for x in before)), products)
                for user in a.users[var]:
                    heapq.heappush(heap, (a.order[user], user))
        self._reached[origin] = {
            x: found[x] for x in sorted(found, key=a.order.__getitem__) if x not in a.outputs
        }
        return self._reached[origin]

    def _sketch(self, var: Var) -> Array:
        if var not in self._sketches:
            self._sketches[var] = sketch(self.run.env[var], _SKETCH)
        return self._sketches[var]

    def errors(self, value: Array, origin: Origin, any_shape: bool) -> dict[Var, float]:
        """For each candidate, in the order of `a`, how far `value` is from it."""
        own, found = sketch(value, _SKETCH), {}
        for var in self._reach(origin):
            x = self.run.env[var]
            fits = is_float_array(x) and (
                x.size == value.size if any_shape else x.shape == value.shape
            )
            if fits and (size := np.linalg.norm(self._sketch(var))):
                found[var] = float(np.linalg.norm(own - self._sketch(var)) / size)
        return found

    def lossy_form_of(self, errors: dict[Var, float], origin: Origin, of_layer: bool) -> Var | None:
        """Among those that come from the same cut points. A ruined layer is known by its place."""
        reach = self._reach(origin)
        alike = [
            var
            for var in errors
            if reach[var].cuts == origin.cuts and reach[var].products >= origin.products
        ]
        if (best := min(alike, key=errors.__getitem__, default=None)) and errors[best] < _RELATED:
            return best
        layers = [
            x
            for x in alike
            if reach[x] == origin and is_layer(self.a, x) and not is_unfinished(self.a, x)
        ]
        return min(layers, key=errors.__getitem__, default=None) if of_layer else None
