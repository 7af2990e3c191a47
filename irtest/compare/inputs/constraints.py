"""Follows each input to the ops that constrain it, so that generated inputs are valid."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from attrs import define, field

from irtest import ops
from irtest.analysis.decoders import MASK_NAME, POSITIONS_NAME
from irtest.analysis.extents import indexed_sizes
from irtest.analysis.links import Link, Links
from irtest.compare.proof.graph import Pair, results_of
from irtest.ir import Atom, Binding, Call, Constant, Dim, Loop, Var, walk
from irtest.ir.dtypes import is_float, is_integer
from irtest.ir.op import Domain, IndexInto, Interval, Role, Structure
from irtest.ir.signatures import tensor_type


@define
class Constraint:
    """What the ops downstream ask of one input."""

    low: float = -math.inf
    high: float = math.inf
    nonzero: bool = False
    tables: list[tuple[tuple[Dim, ...], Link]] = field(factory=list)
    """The sizes that it indexes."""
    structural: bool = False
    mask: bool = False
    positions: bool = False
    """Whether it counts tokens from the start, and so is not negative."""
    additive: bool = False
    """Whether it is only added to what an exponential reads, as an additive mask is."""

    @property
    def has_domain(self) -> bool:
        return self.nonzero or math.isfinite(self.low) or math.isfinite(self.high)

    def add(self, domain: Domain, link: Link, sizes: tuple[Dim, ...] = ()) -> None:
        if isinstance(domain, Interval):
            low, high = sorted(map(link.input_for, (domain.low, domain.high)))
            if max(self.low, low) < min(self.high, high):
                self.low, self.high = max(self.low, low), min(self.high, high)
            self.nonzero |= domain.nonzero and link.shift == 0
        elif isinstance(domain, IndexInto):
            self.tables.append((sizes, link))
        else:
            self.structural = True


def find_constraints(pair: Pair, by_name: bool = True) -> dict[Var, Constraint]:
    """Only `a` is asked: where it runs, `b` has to. The names of inner values say nothing."""
    found = {
        param: Constraint(
            mask=tensor_type(param).dtype == "bool" or (by_name and _is_named_mask(param)),
            positions=by_name and bool(POSITIONS_NAME.search(param.name)),
        )
        for param in pair.params
    }
    links = Links(pair.params, (*pair.prefix.bindings, *pair.a.bindings))
    for binding in links.bindings:
        expr = binding.value
        if isinstance(expr, Loop):
            for link in links.to_inputs(expr.trips):
                found[link.param].add(Structure(), link)
        elif isinstance(expr, Call):
            for position, domain in expr.op.domains.items():
                if any(_is_whole(expr.operands[at]) for at in expr.op.exact_operands):
                    continue
                for link in links.to_inputs(expr.operands[position]):
                    found[link.param].add(domain, link, indexed_sizes(expr))
    absorbed = _absorbed(links.bindings, results_of(pair.a))
    for param, constraint in found.items():
        constraint.mask &= not constraint.tables
        constraint.additive = param in absorbed and is_float(tensor_type(param).dtype)
    return found


def _is_whole(atom: Atom) -> bool:
    return isinstance(atom, Constant) and all(float(n).is_integer() for n in atom.data.flat[:64])


def _is_named_mask(param: Var) -> bool:
    dtype = tensor_type(param).dtype
    return bool(MASK_NAME.search(param.name)) and (is_integer(dtype) or is_float(dtype))


def _absorbed(bindings: Sequence[Binding], results: Iterable[Atom]) -> set[Atom]:
    """The values that are only moved and added until an exponential flattens them."""
    read: set[Atom] = set()
    spoiled = set(results)
    for binding in reversed(bindings):
        call, reads = binding.value, walk.free_vars(binding.value)
        read.update(reads)
        if isinstance(call, Call) and call.op.flattens:
            continue
        passes = isinstance(call, Var) or (
            isinstance(call, Call) and (call.op.role is Role.MOVES or call.op is ops.add)
        )
        if not passes or binding.var in spoiled:
            spoiled.update(reads)
    return read - spoiled
