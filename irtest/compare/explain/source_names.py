"""Says where a place in the miter is, in the names of the models as they were written."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from irtest.compare.proof.graph import Graph
from irtest.compare.proof.miter import Miter, Side
from irtest.compare.report import Culprit
from irtest.compare.search.localise import Site
from irtest.ir import Atom, Binding, Constant, Var, walk
from irtest.ir.text.printer import print_bindings

_MAX_LINES = 6


class _Written:
    """One function as written, looked up from the miter."""

    def __init__(self, side: Side, graph: Graph) -> None:
        self.side, self.graph = side, graph
        self.exprs = {binding.var: binding.value for binding in side.function.bindings}
        self.first: dict[Atom, Var] = {}
        """The first written value that is each value of the miter."""
        self.dropped: set[Var] = set()
        """The written values that only repeat an earlier one, or hold nothing."""
        for var in (*side.function.params, *self.exprs):
            image = side.images.get(var)
            is_empty = isinstance(image, Constant) and not image.data.size
            if is_empty or (
                isinstance(image, Var) and self.first.setdefault(image, var) is not var
            ):
                self.dropped.add(var)
        inner = walk.all_bindings(side.function.bindings)
        self.names = {
            x for var in (*side.function.params, *(b.var for b in inner)) for x in var.sources
        }
        self.dropped_names = {name for var in self.dropped for name in _names_of(var)}

    def repeats_before(self, reader: Binding | None, value: Atom, other: _Written) -> list[Var]:
        """The idle ops that only this side has between `value` and `reader`, or the result."""
        written = self.first.get(reader.var) if reader else None
        source = self.side.function.result if reader is None else self.exprs.get(written)  # type: ignore[arg-type]
        found, stack = [], walk.free_vars(source) if source is not None else []
        while stack:
            var = stack.pop()
            image = self.side.images.get(var)
            if var in found or var not in self.exprs:
                continue
            if image == value and (var in self.dropped or not isinstance(image, Var)):
                found.append(var)
                stack += walk.free_vars(self.exprs[var])
            elif isinstance(image, Var) and image not in self.graph.order:
                stack += walk.free_vars(self.exprs[var])
        return [var for var in found if other.dropped_names.isdisjoint(_names_of(var))][::-1]

    def behind(self, region: Sequence[Binding], other: _Written) -> list[Var]:
        """The written values of a region, with those that canonicalisation dropped within it."""
        inside = {binding.var for binding in region}
        stack = [self.first[var] for var in inside if var in self.first]
        found = set(stack)
        while stack:
            for var in walk.free_vars(self.exprs.get(stack.pop(), Constant(0))):
                image = self.side.images.get(var)
                vanished = isinstance(image, Var) and image not in self.graph.order
                repeats = var in self.dropped and other.dropped_names.isdisjoint(_names_of(var))
                if var not in found and (vanished or repeats):
                    found.add(var)
                    stack.append(var)
        names = [var for var in self.exprs if var in found] + [x.var for x in region]
        return self._on_the_way(names, inside)

    def _on_the_way(self, found: list[Var], inside: set[Var]) -> list[Var]:
        """Every layer may spell one mask anew. Of such copies, keep those that lead to the last."""
        last = next((var for var in reversed(found) if var in self.exprs), None)
        reached, stack = {last}, [last] if last else []
        while stack:
            for var in walk.free_vars(self.exprs[stack.pop()]):
                image = self.side.images.get(var)
                is_within = image in inside or (
                    isinstance(image, Var) and image not in self.graph.order
                )
                if is_within and var in self.exprs and var not in reached:
                    reached.add(var)
                    stack.append(var)
        copies = [x for x in self.exprs if x in reached and self.side.images.get(x) in inside]
        firsts = {x: self.first[self.side.images[x]] for x in copies}
        copies = [x for x in copies if firsts[x] not in reached]
        passed = {name for x in copies for name in _names_of(firsts[x])}
        passed -= {name for var in filter(None, reached) for name in _names_of(var)}
        return [*copies, *(var for var in found if not passed.issuperset(_names_of(var)))]

    def own(self, names: list[str], other: _Written) -> list[str]:
        """A value that both sides compute has the names of both."""
        return [name for name in names if name in self.names or name not in other.names] or names


def _names_of(var: Var) -> tuple[str, ...]:
    return var.sources or (var.name,)


def _names(values: Iterable[Atom]) -> list[str]:
    values = list(values)
    named = [name for v in values if isinstance(v, Var) for name in v.sources]
    named += [v.name for v in values if isinstance(v, Constant) and v.name]
    return list(dict.fromkeys(named or (v.name for v in values if isinstance(v, Var))))


def name_culprit(site: Site, miter: Miter) -> Culprit:
    a, b = _Written(miter.a, miter.graph), _Written(miter.b, miter.graph)
    in_a: list[Atom] = [*a.behind(site.a, b)]
    in_b: list[Atom] = [*b.behind(site.b, a)]
    a_ops, b_ops = site.a, site.b
    if not site.b:
        in_b = _without_ops(b, a, site.reader, site.in_b, site.in_a)
        b_ops = [site.reader] if site.reader else []
    if not site.a:
        reader = site.a_reader or _reader_of(site.in_a, site, miter)
        in_a = _without_ops(a, b, reader, site.in_a, site.in_b)
        a_ops = [reader] if reader and not site.b else []
    elif site.reader and site.a_reader:
        a_ops = [*site.a, site.a_reader]
        in_a += a.behind([site.a_reader], b)
    return Culprit(a.own(_names(in_a), b), b.own(_names(in_b), a), _lines(a_ops), _lines(b_ops))


def _reader_of(value: Atom, site: Site, miter: Miter) -> Binding | None:
    """An op of `a` that reads `value` where `b` reads what it has made of it."""
    b_values = {binding.var for binding in miter.pair.b.bindings}
    readers = (
        x for x in miter.pair.a.bindings if x.var not in b_values and value in walk.reads(x.value)
    )
    return None if value in miter.a.outputs else next(readers, None)


def _without_ops(
    side: _Written, other: _Written, reader: Binding | None, value: Atom, wanted: Atom
) -> list[Atom]:
    """The names for a side that computes nothing here: it left an op out, or has a constant."""
    reading: list[Atom] = [*side.behind([reader], other)] if reader else []
    repeats = side.repeats_before(reader, value, other)
    if not isinstance(value, Var):
        return [value, *repeats, *reading]
    if repeats:
        return list(repeats)
    written, counterpart = side.first.get(value), other.first.get(wanted)
    # An optimiser that removes an op often hands its name to the value before it.
    renamed = written and counterpart and set(written.sources) & set(counterpart.sources)
    return [written or value] if renamed or not reading else reading


def _lines(bindings: Sequence[Binding]) -> list[str]:
    lines = print_bindings(bindings[-_MAX_LINES:])
    return lines if len(lines) <= 2 * _MAX_LINES else [*lines[: 2 * _MAX_LINES], "..."]
