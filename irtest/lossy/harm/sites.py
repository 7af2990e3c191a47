"""The lossy sites of `b`, each with a value of its own in `a` that it changes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

from irtest.compare.rounding.narrow import NARROW, dtype_of
from irtest.ir import Binding, Role, Var, walk
from irtest.lossy.harm.pairing import Pairs, Placed, has_weights
from irtest.lossy.harm.quantisers import Quantiser
from irtest.lossy.program import Program, label
from irtest.lossy.ranking import Site
from irtest.passes.rebuild import swapped, with_parts


class Sites:
    def __init__(self, a: Program, b: Program, pairs: Pairs) -> None:
        self.b, self.pairs = b, pairs
        self.a, copies = _with_copies(a, pairs)
        self._stops_in_a = {*pairs.cuts.values(), *copies.values()}
        ends = (x.quantiser.chain[-1] for x in pairs.placed.values())
        self._stops_in_b = {*(x for x in pairs.cuts if isinstance(x, Var)), *ends}
        self.regions = {in_b: self._region_site(in_b, in_a) for in_b, in_a in pairs.cuts.items()}
        """What the weights before each cut point change."""
        self.quantisers = {placed: _quantiser_site(placed, copy) for placed, copy in copies.items()}
        self.narrow = {
            in_b: Site(in_a, "activation", _unique([label(in_a), label(in_b)]))
            for in_b, in_a in (*zip(b.params, a.params, strict=True), *pairs.cuts.items())
            if isinstance(in_b, Var) and _rounds(b, in_b) and dtype_of(in_b) != dtype_of(in_a)
        }
        """The inputs and results that `b` rounds to a narrow float."""

    def in_order(self) -> list[Site]:
        found = (*self.regions.values(), *self.narrow.values(), *self.quantisers.values())
        return sorted(found, key=lambda site: self.a.order[site.var])

    def sides(self, in_b: Var | Quantiser) -> tuple[list[Binding], list[Binding]]:
        """The ops of `a` and of `b` between a cut point and those before it."""
        last = in_b if isinstance(in_b, Var) else in_b.steps
        return _region(self.a, self.pairs.cuts[in_b], self._stops_in_a), _region(
            self.b, last, self._stops_in_b
        )

    def _region_site(self, in_b: Var | Quantiser, in_a: Var) -> Site:
        ops_of_a, ops_of_b = self.sides(in_b)
        layers = [x for x in ops_of_a if has_weights(self.a, x.var)]
        reads = (atom for x in layers for atom in walk.reads(x.value))
        weights = self.a.weight_names([x for x in reads if x not in self.a.data_reads])
        is_weighted = any(has_weights(self.b, x.var) for x in ops_of_b)
        values = [
            *(label(x.var) for x in layers),
            label(in_a),
            *(label(x.var) for x in ops_of_b[-1:]),
        ]
        return Site(in_a, "weight" if is_weighted else "other", _unique([*weights, *values]))


def _unique(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


def _rounds(program: Program, var: Var) -> bool:
    call = program.call(var)
    computes = call is not None and call.op.role not in (Role.MOVES, Role.EXACT)
    return dtype_of(var) in NARROW and (computes or var in program.params)


def _quantiser_site(placed: Placed, copy: Var) -> Site:
    values = (placed.target, placed.activation_of, placed.quantiser.chain[-1])
    return Site(copy, "activation", _unique(label(var) for var in values if var))


def _region(program: Program, last: Var, stops: set[Var]) -> list[Binding]:
    found, pending = {last}, [last]
    while pending:
        fresh = set(program.data_reads.get(pending.pop(), ())) - stops - found
        found |= fresh
        pending += fresh
    inside = (var for var in found if var in program.bindings)
    return [program.bindings[var] for var in sorted(inside, key=program.order.__getitem__)]


def _with_copies(a: Program, pairs: Pairs) -> tuple[Program, Mapping[Placed, Var]]:
    """`a`, in which the ops that `b` gives a quantised value read a copy of that value.

    The others do not: dynamic quantisation rounds what a matmul reads, and spares the residual.
    """
    stops = {*pairs.cuts.values(), *(x.target for x in pairs.placed.values())}
    copies: dict[Placed, Var] = {}
    added: dict[Var, list[Binding]] = defaultdict(list)
    swaps: dict[Var, dict[Var, Var]] = defaultdict(dict)
    for placed in pairs.placed.values():
        target, users = placed.target, a.users[placed.target]
        fed = {x.var for cut in placed.feeds for x in _region(a, cut, stops)}
        readers = [user for user in users if user in fed] or users
        if any(walk.bodies_of(a.bindings[reader].value) for reader in readers):
            copies[placed] = target
            continue
        copies[placed] = copy = Var(target.name, target.type, target.sources)
        added[target].append(Binding(copy, copies[placed.after] if placed.after else target))
        for reader in readers:
            swaps[reader][target] = copy
    bindings = [x for param in a.params for x in added[param]]
    for var, binding in a.bindings.items():
        if var in swaps:
            operands = [swapped(x, swaps[var]) for x in walk.operands_of(binding.value)]
            binding = Binding(var, with_parts(binding.value, operands))
        bindings += [binding, *added[var]]
    return Program(a.params, bindings, a.outputs), copies
