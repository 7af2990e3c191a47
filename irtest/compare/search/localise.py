"""Finds the first region whose inputs agree and whose result does not.

The test of a guess is a repair: give `b` the value that `a` has at that place, and see whether the
difference at the output goes away. The culprit is the smallest region whose repair does that.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

import numpy as np
from attrs import evolve, frozen

from irtest.compare.proof.graph import Graph
from irtest.compare.rounding.distances import (
    distance,
    flat,
    form_mismatch,
    roughly_equal,
    typically_equal,
)
from irtest.compare.rounding.oracle import is_float_array
from irtest.compare.rounding.runs import Meter, Trial
from irtest.compare.search.pairing import Pairing
from irtest.compare.search.regions import Region
from irtest.ir import Atom, Binding, Call, Constant, Var, types, walk
from irtest.ir.dtypes import Array, is_float
from irtest.ir.op import Structure, Value
from irtest.ops.evaluator import Env

_FIRST_FEW = 24
# A right repair soon leads to a value that `a` has too, so a wrong one need not run to the end.
_PATIENCE = 16
_REPAIRED = 0.25
_REPAIR_WORK, _PER_LOOKUP = 8_000_000, 200
_SMALL_REGION = 10
_UNLIKELY = 7
_TELLING = 16
_ANCHORS = 3


@frozen(eq=False)
class Site:
    """Where `b` has `in_b` and should have `in_a`."""

    in_a: Atom
    in_b: Atom
    a: list[Binding]
    """The ops that compute `in_a` from values that agree."""
    b: list[Binding]
    reader: Binding | None = None
    """The op of `b` that reads the wrong value, when no op of `b` computes it."""
    a_reader: Binding | None = None
    region: Region | None = None
    """The site as a pair of its own, or a region around it, whose repair was seen to work."""


def site_of(region: Region) -> Site:
    """A region that is known to differ, as a whole."""
    own = [binding for binding in region.pair.differing if not isinstance(binding.value, Var)]
    a_values = {binding.var for binding in region.pair.a.bindings}
    a, b = ([x for x in own if (x.var in a_values) == side] for side in (True, False))
    return Site(region.in_a, region.in_b, a, b)


def site_within(region: Region, trial: Trial, meter: Meter) -> Site | None:
    """The culprit inside a region that differs on `trial`, if ops of `b` in it are to blame."""
    site = localise(Graph.of(region.pair), region.in_a, region.in_b, None, [trial], meter)
    computing = [binding for binding in site.b if not isinstance(binding.value, Var)]
    return evolve(site, b=computing) if computing or site.reader else None


def _gap(p: Value, q: Value, where: Array | None) -> float:
    if p is None or q is None or form_mismatch(0, p, q, any_float=True):
        return np.inf
    if not isinstance(p, np.ndarray):
        return 0.0
    return float(distance(flat(p, where), flat(q, where)).max(initial=0))


def localise(
    graph: Graph,
    in_a: Atom,
    in_b: Atom,
    where: Array | None,
    trials: Sequence[Trial],
    meter: Meter,
) -> Site:
    """The culprit of the elements `where` of one output. The first of `trials` is the witness."""
    pairing = Pairing(graph, [in_a], [in_b], trials, meter, are_alike=typically_equal)
    if not _finished(pairing):
        # So many values are equal by chance that the faulty one may have found a partner too.
        pairing = Pairing(graph, [in_a], [in_b], trials, meter, 0, typically_equal)
        _finished(pairing)
    witness = pairing.probes[0]

    def gap_with(merged: int) -> float:
        values, known = dict(witness.values), {b: a for a, b in pairing.merges[:merged]}
        for binding in pairing.in_b:
            witness.compute(Binding(binding.var, known.get(binding.var, binding.value)), values)
        return _gap(witness.value(in_a), witness.value(in_b, values), where)

    whole = gap_with(0) if pairing.merges else np.inf
    left = _gap(witness.value(in_a), witness.value(in_b), where)
    if not pairing.merges or not _is_repaired(left, whole):
        return _Repairs(pairing, in_a, in_b, where, meter).smallest()
    # The difference is small enough to pass for rounding, and one of the merges has hidden it.
    low, high = 0, len(pairing.merges)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if _is_repaired(gap_with(middle), whole) else (middle, high)
    in_a, in_b = pairing.merges[low]
    pairing.graph.define(in_b, graph.bindings[in_b].value)
    pairing.agreeing.discard(in_b)
    if in_a not in _sources(pairing, in_b):
        pairing.agreeing.discard(in_a)
    for probe in pairing.probes:
        probe.compute(pairing.graph.bindings[in_b])
    return _Repairs(pairing, in_a, in_b, None, meter).smallest()


def _finished(pairing: Pairing) -> bool:
    """Run a pairing, but give up once it has used all the far pairs that it was allowed."""
    allowed = pairing.far_pairs_left
    # Ops of `b` that lead back to a value it had before may well be the fault, so they stay apart.
    steps = pairing.run(lambda p, q: None if p[0] in pairing.graph.cut(p[:1], [q]) else p[0])
    return not any(allowed and pairing.far_pairs_left < 0 for _ in steps)


def _sources(pairing: Pairing, var: Var) -> set[Atom]:
    """The agreeing values that `var` is computed from."""
    graph = pairing.graph
    cone = graph.cone([var], pairing.agreeing)
    return {graph.resolve(read) for binding in cone for read in graph.reads[binding.var]}


def _is_data(var: Var, graph: Graph) -> bool:
    return var in graph.varying and any(is_float(leaf.dtype) for leaf in types.leaves(var.type))


def _reused(pairing: Pairing) -> set[Var]:
    """What agreeing floats were computed from, as the positions of earlier layers were."""
    values = pairing.probes[0].values
    merged = (x for pair in pairing.merges for x in pair if is_float_array(values.get(x)))
    # A few numbers, such as the means of a norm, agree by chance.
    found = {x for x in merged if values[x].size >= _TELLING}
    for binding in reversed((*pairing.in_a, *pairing.in_b)):
        found.update(walk.free_vars(binding.value) if binding.var in found else ())
    return found


def _is_repaired(gap: float, before: float) -> bool:
    return gap < np.inf if np.isinf(before) else gap <= _REPAIRED * before


class _Repairs:
    """The repairs that could be made to what is left unpaired before `in_a` and `in_b`."""

    def __init__(
        self, pairing: Pairing, in_a: Atom, in_b: Atom, where: Array | None, meter: Meter
    ) -> None:
        self.pairing, self.graph, self.meter = pairing, pairing.graph, meter
        self.in_a, self.in_b, self.where = in_a, in_b, where
        self.a, self.b = self._unpaired(in_a), self._unpaired(in_b)
        self._reused = _reused(pairing)
        # A small fault in the data may feed values that still agree. A wrong position seldom does.
        self._served = {x for x in self._reused if not _is_data(x, self.graph)}
        self.witness = pairing.probes[0]
        self.before = _gap(self.witness.value(in_a), self.witness.value(in_b), where)
        self._right = [p for p in pairing.probes[1:] if roughly_equal(p.value(in_a), p.value(in_b))]

    def _unpaired(self, atom: Atom) -> list[Binding]:
        return self.graph.cone([atom], self.pairing.agreeing)

    def _earliest(self, root: Atom, bindings: list[Binding]) -> list[Binding]:
        """The first few that have served no agreeing value, and then the first few that have."""
        fresh = self._first_few(root, [x for x in bindings if x.var not in self._served])
        served = [x for x in self._first_few(root, bindings) if x.var in self._served]
        return fresh + served

    def _first_few(self, root: Atom, bindings: list[Binding]) -> list[Binding]:
        """Those on the longest way to `root`, each with the side branches that it joins."""
        depths: dict[Var, int] = {}
        for binding in bindings:
            reads = self.graph.reads[binding.var]
            steps = binding.var in self.graph.varying
            depths[binding.var] = steps + max((depths.get(read, 0) for read in reads), default=0)
        found: list[Binding] = []
        stack = [(root, False)] if isinstance(root, Var) else []
        while stack and len(found) < _FIRST_FEW:
            var, done = stack.pop()
            if done:
                found.append(self.graph.bindings[var])
            elif depths.pop(var, None) is not None:
                reads = sorted(self.graph.reads[var], key=lambda read: depths.get(read, -1))
                stack += [(var, True), *((read, False) for read in reads)]
        return found

    def _sites(self) -> Iterator[Site]:
        first_a, first_b = self._earliest(self.in_a, self.a), self._earliest(self.in_b, self.b)
        offers: dict[Atom, Binding | None] = {}
        for binding in first_a:
            for atom in walk.reads(binding.value):
                offers[atom] = offers.get(atom) or binding
            offers.setdefault(binding.var, None)
        offers.setdefault(self.in_a, None)
        unpaired = {binding.var for binding in self.b}
        places: list[tuple[Atom, Binding | None]] = [(binding.var, None) for binding in first_b]
        for binding in first_b:
            operands = binding.value.operands if isinstance(binding.value, Call) else ()
            places += [(atom, binding) for atom in operands if atom not in unpaired]
        regions = {atom: self._unpaired(atom) for atom in (*offers, *(atom for atom, _ in places))}
        for in_b, reader in places:
            for in_a, a_reader in offers.items():
                if self._may_replace(in_a, in_b) and not _is_misread(in_a, a_reader, reader):
                    a, b = regions[in_a], regions[in_b]
                    yield Site(in_a, in_b, a, b, reader, a_reader if reader else None)

    def _may_replace(self, in_a: Atom, in_b: Atom) -> bool:
        p, q = self.witness.value(in_a), self.witness.value(in_b)
        if not isinstance(p, np.ndarray) or in_a == self.graph.resolve(in_b):
            return False
        if (in_a in self.graph.varying) != (in_b in self.graph.varying):
            return False
        if not isinstance(q, np.ndarray):
            return q is None and in_a.type == in_b.type
        same_form = p.dtype == q.dtype and (p.shape == q.shape or np.isinf(self.before))
        return same_form and (p.shape != q.shape or p.size > 4096 or p.tobytes() != q.tobytes())

    def _extent(self, site: Site) -> int:
        """The size of a site. Where `b` is right on a probe, the true culprit is most often too."""
        spared = (
            p for p in self._right if not roughly_equal(p.value(site.in_a), p.value(site.in_b))
        )
        # One op as written may be several here, and the reader of a wrong value counts too.
        written = (
            {x.var.sources or x.var for x in self._unproven(side)} for side in (site.a, site.b)
        )
        return sum(map(len, written)) + bool(site.reader) + _UNLIKELY * any(spared)

    def smallest(self) -> Site:
        # The ops after one that fails never ran.
        ran = [x for x in self.b if self.witness.values.keys() >= set(self.graph.reads[x.var])]
        whole = Site(self.in_a, self.in_b, self.a, ran)
        sites = sorted(self._sites(), key=self._extent) if self.before > 0 else []
        for site in filter(self._works, takewhile(self.meter.allowing(_REPAIR_WORK), sites)):
            # A mask that earlier layers of `a` read cannot be swapped for one layer's of `b`.
            region = (site.in_a in self._served and self._rejoined(site)) or self._region(site)
            return evolve(site, a=self._unproven(site.a), b=self._unproven(site.b), region=region)
        if len(ran) <= _SMALL_REGION:
            return whole
        # No one repair is enough, so there are several faults. These ops lead to the first.
        a, b = self._earliest(self.in_a, self.a), self._earliest(self.in_b, self.b)
        anchored = next(filter(self._works, islice(self._before_weights(), _ANCHORS)), None)
        return evolve(whole, a=a[:4], b=b[:4], region=self._region(anchored) if anchored else None)

    def _before_weights(self) -> Iterator[Site]:
        """What the two sides multiply by one weight should agree, however far apart they are."""
        in_a = {x[1]: x[0] for x in map(_weighted, reversed(self.a)) if x}
        for in_b, weight in filter(None, map(_weighted, self.b)):
            if weight in in_a and self._may_replace(in_a[weight], in_b):
                yield Site(in_a[weight], in_b, [], [])

    def _unproven(self, ops: list[Binding]) -> list[Binding]:
        return [x for x in ops[:-1] if x.var not in self._served] + ops[-1:]

    def _region(self, site: Site) -> Region | None:
        if isinstance(site.in_a, Var) and isinstance(site.in_b, Var):
            return Region.between(self.graph, site.in_a, site.in_b)
        if site.reader is None or site.a_reader is None:
            return None
        # A constant has no place of its own, so the region is the op that reads it.
        in_a, in_b = site.a_reader, site.reader
        same_op = getattr(in_a.value, "op", None) is getattr(in_b.value, "op", None)
        return Region.between(self.graph, in_a.var, in_b.var) if same_op else None

    def _after_repair(self, site: Site, envs: Sequence[Env]) -> Iterator[Var]:
        """Repairs the site in `envs`, and yields each value of `b` as it is computed anew."""
        stand_in = Var("repaired", site.in_a.type)
        target = site.in_b if site.reader is None else stand_in
        assert isinstance(target, Var)
        for probe, env in zip(self.pairing.probes, envs, strict=True):
            probe.compute(Binding(target, site.in_a), env)
        dirty = {target}
        for binding in self.b:
            if binding is site.reader:
                binding = _reading(binding, site.in_b, stand_in)
            elif dirty.isdisjoint(self.graph.reads[binding.var]):
                continue
            dirty.add(binding.var)
            for probe, env in zip(self.pairing.probes, envs, strict=True):
                probe.compute(binding, env)
            yield binding.var

    def _works(self, site: Site) -> bool:
        envs = [dict(probe.values) for probe in self.pairing.probes]
        on_track = len(self.b) <= _PATIENCE
        for count, var in enumerate(self._after_repair(site, envs), 1):
            on_track = on_track or self._meets_a(var, envs)
            if not on_track and count >= _PATIENCE:
                return False
        return self._agrees(envs)

    def _rejoined(self, site: Site) -> Region | None:
        """The site, and what follows up to the first value that `a` has in this place alone."""
        envs = [dict(probe.values) for probe in self.pairing.probes]
        for var in islice(self._after_repair(site, envs), _FIRST_FEW):
            for in_a in self.pairing.partners(var, envs):
                if in_a not in self._reused and in_a not in self.pairing.agreeing:
                    return Region.between(self.graph, in_a, var)
        return None

    def _meets_a(self, var: Var, envs: Sequence[Env]) -> bool:
        self.meter.spent += _PER_LOOKUP
        return any(in_a not in self.pairing.agreeing for in_a in self.pairing.partners(var, envs))

    def _agrees(self, envs: Sequence[Env]) -> bool:
        """Whether the disputed elements are repaired, and no probe is left far off."""
        in_a, in_b = self.in_a, self.in_b
        gap = _gap(self.witness.value(in_a), self.witness.value(in_b, envs[0]), self.where)
        if not _is_repaired(gap, self.before):
            return False
        for probe, env in zip(self.pairing.probes, envs, strict=True):
            p, q = probe.value(in_a), probe.value(in_b, env)
            before = _gap(p, probe.value(in_b), None)
            if not roughly_equal(p, q) and not _gap(p, q, None) <= _REPAIRED * before < np.inf:
                return False
        return True


def _weighted(binding: Binding) -> tuple[Var, Constant] | None:
    call = binding.value
    if isinstance(call, Call) and call.op.is_product and len(call.operands) > 1:
        x, weight = call.operands[:2]
        if isinstance(x, Var) and isinstance(weight, Constant):
            return x, weight
    return None


def _is_misread(in_a: Atom, a_reader: Binding | None, reader: Binding | None) -> bool:
    """Whether it is one op's axes or sizes, which fit in the place of other data only by chance."""
    call = a_reader.value if a_reader else None
    if not isinstance(in_a, Constant) or not isinstance(call, Call) or in_a not in call.operands:
        return False
    is_structure = isinstance(call.op.domains.get(call.operands.index(in_a)), Structure)
    return is_structure and getattr(reader and reader.value, "op", None) is not call.op


def _reading(binding: Binding, old: Atom, new: Var) -> Binding:
    call = binding.value
    assert isinstance(call, Call)
    at = call.operands.index(old)
    operands = (*call.operands[:at], new, *call.operands[at + 1 :])
    return Binding(binding.var, evolve(call, operands=operands))
