"""Names the ways in which two aligned functions differ."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, pairwise
from typing import Any

import numpy as np
from attrs import frozen

from irtest.base.wording import counted
from irtest.ir import walk
from irtest.ir.expr import (
    Atom,
    Binding,
    Call,
    Constant,
    Function,
    FunctionCall,
    Module,
    TupleExpr,
    Var,
)
from irtest.ir.structure.alignment import Labels, OpGraph, OpNode, align
from irtest.ir.structure.equality import attrs_line, param_types, public_pairs, signature
from irtest.ir.text.literals import MAX_INLINE_SIZE
from irtest.ir.text.printer import ShortPrinter

MAX_LINES = 6
"""The most lines shown for one side of a difference."""

Lines = tuple[list[str], list[str]]


@frozen
class Change:
    """A difference whose lines are not written until they are asked for."""

    kind: str
    lines: Callable[[], Lines]
    side: str = ""
    """For something that only one side has, that side."""


def find_differences(a: Module, b: Module) -> Iterator[Change]:
    labels = Labels()
    pairs = public_pairs(a, b)
    seen_a, seen_b = {f for f, _ in pairs}, {g for _, g in pairs}
    for f, g in pairs:
        in_a, in_b = OpGraph(f, labels), OpGraph(g, labels)
        align(in_a, in_b)
        yield from _Comparison(in_a, in_b).findings()
        for p, q in _paired(in_a):
            if p.head == FunctionCall.__name__:
                callee_a, callee_b = _callee(a, p), _callee(b, q)
                if callee_a and callee_b and callee_a not in seen_a and callee_b not in seen_b:
                    seen_a.add(callee_a)
                    seen_b.add(callee_b)
                    pairs.append((callee_a, callee_b))
    for side, module, seen in (("a", a, seen_a), ("b", b, seen_b)):
        for function in module.functions:
            if function not in seen:
                yield _one_sided("function", side, partial(_signature_lines, function))


def _callee(module: Module, node: OpNode) -> Function | None:
    assert node.binding is not None and isinstance(node.binding.value, FunctionCall)
    return module.by_name.get(node.binding.value.function)


def _signature_lines(function: Function) -> list[str]:
    return [signature(function)]


def _one_sided(kind: str, side: str, lines: Callable[[], list[str]]) -> Change:
    return Change(kind, lambda: (lines(), []) if side == "a" else ([], lines()), side)


def _paired(graph: OpGraph) -> Iterator[tuple[OpNode, OpNode]]:
    return ((node, node.partner) for node in graph.nodes if node.partner is not None)


class _Comparison:
    def __init__(self, a: OpGraph, b: OpGraph) -> None:
        self._a, self._b = a, b

    def findings(self) -> Iterator[Change]:
        """The differences that may change the meaning come first, then the cosmetic ones."""
        yield from self._signatures()
        changes = [*self._changed_pairs(), *self._unpaired_regions()]
        yield from (finding for _, finding in sorted(changes, key=lambda change: change[0]))
        yield from self._aliases("a", self._a, self._b)
        yield from self._aliases("b", self._b, self._a)
        yield from self._blocks()
        yield from self._order()

    def _both(self, kind: str, in_a: Sequence[OpNode], in_b: Sequence[OpNode]) -> Change:
        return Change(kind, lambda: (_lines(self._a, in_a), _lines(self._b, in_b)))

    def _signatures(self) -> Iterator[Change]:
        f, g = self._a.function, self._b.function
        if param_types(f) != param_types(g):
            yield Change("signature", lambda: ([signature(f, g)], [signature(g, f)]))
        if f.attrs != g.attrs:
            yield Change("function attribute", lambda: ([attrs_line(f)], [attrs_line(g)]))

    def _changed_pairs(self) -> Iterator[tuple[int, Change]]:
        for p, q in _paired(self._a):
            if kind := _change(p, q):
                yield p.position, Change(kind, partial(self._changed_lines, p, q))

    def _changed_lines(self, p: OpNode, q: OpNode) -> Lines:
        in_a, in_b = _lines(self._a, [p], q), _lines(self._b, [q], p)
        for x, y in zip(_literals(self._a, p), _literals(self._b, q), strict=False):
            if how := _how_large_differ(x, y):
                in_b[-1] += f"  # {how}"
        return in_a, in_b

    def _unpaired_regions(self) -> Iterator[tuple[int, Change]]:
        """Connected ops without partners, together with those that stand in their place."""
        leaders: dict[OpNode, OpNode] = {}

        def leader(node: OpNode) -> OpNode:
            while (above := leaders.get(node, node)) is not node:
                leaders[node] = node = leaders.get(above, above)
            return node

        def join(p: OpNode | int, q: OpNode | int) -> None:
            if isinstance(p, OpNode) and isinstance(q, OpNode) and _is_alone(p) and _is_alone(q):
                leaders[leader(p)] = leader(q)

        alone = [list(filter(_is_alone, x.nodes)) for x in (self._a, self._b)]
        for node in (*alone[0], *alone[1]):
            for operand in node.operands:
                join(node, operand)
        for p, q in _paired(self._a) if all(alone) else ():
            for operands in zip(p.operands, q.operands, strict=False):
                join(*operands)
        regions: dict[OpNode, tuple[list[OpNode], list[OpNode]]] = defaultdict(lambda: ([], []))
        for side, nodes in enumerate(alone):
            for node in nodes:
                regions[leader(node)][side].append(node)
        for in_a, in_b in regions.values():
            kind = "changed op" if in_a and in_b else "removed op" if in_a else "added op"
            yield (in_a or in_b)[0].position, self._both(kind, in_a, in_b)

    def _aliases(self, side: str, graph: OpGraph, other: OpGraph) -> Iterator[Change]:
        """The bindings of atoms that `graph` has and `other` lacks."""

        def key(owner: OpGraph, binding: Binding) -> Hashable:
            items = owner.values[binding.var]
            if owner is self._b:
                items = [item if isinstance(item, int) else item.partner or item for item in items]
            return type(binding.value).__name__, *items

        spare = Counter(key(other, binding) for binding in other.aliases.values())
        for binding in graph.aliases.values():
            spare[found := key(graph, binding)] -= 1
            if spare[found] >= 0:
                continue
            lines = partial(_binding_lines, [binding])
            literal = next(iter(graph.values[binding.var]), None)
            if isinstance(binding.value, Var):
                yield _one_sided("trivial binding", side, lines)
            elif isinstance(binding.value, TupleExpr):
                yield _one_sided("inline tuple", side, lines)
            elif literal not in graph.literals:
                yield _one_sided("unused constant", side, lines)
            elif literal in other.literals:
                both = partial(_bound_and_inline, side, binding, graph, other, literal)
                yield Change("inline constant", both, side)

    def _blocks(self) -> Iterator[Change]:
        in_a, in_b = _layout(self._a), _layout(self._b)
        if [block[:2] for block in in_a] != [block[:2] for block in in_b]:
            shared = zip(in_a, in_b, strict=False)
            first = next((at for at, (p, q) in enumerate(shared) if p[:2] != q[:2]), 0)
            yield Change("block", lambda: (_block_lines(in_a[first:]), _block_lines(in_b[first:])))

    def _order(self) -> Iterator[Change]:
        pairs = (pair for pair in _paired(self._a) if pair[0].binding)
        for (p, q), (next_p, next_q) in pairwise(pairs):
            if q.position > next_q.position:
                yield self._both("order", [p, next_p], [next_q, q])


def _is_alone(node: OpNode) -> bool:
    return node.binding is not None and node.partner is None


def _change(p: OpNode, q: OpNode) -> str:
    """What is different about two partners themselves, if anything."""
    seen = [item if isinstance(item, int) else item.partner for item in q.operands]
    if p.label == q.label and seen == p.operands:
        return ""
    what = "changed operand" if p.binding else "changed result"
    if len(seen) != len(p.operands):
        return what
    if p.binding and q.binding:
        x, y = p.binding.value, q.binding.value
        if isinstance(x, Call) and isinstance(y, Call) and x.attrs != y.attrs:
            return "changed attribute"
    if seen != p.operands and (seen[::-1] == p.operands or Counter(seen) == Counter(p.operands)):
        return "operand order" if p.binding else what
    pairs = list(zip(p.operands, seen, strict=True))
    if any(isinstance(x, int) and isinstance(y, int) and x != y for x, y in pairs):
        return "changed constant"
    # An operand without a partner is reported where it is computed.
    rewired = any(x is not y and isinstance(x, OpNode) and x.partner and y for x, y in pairs)
    return what if rewired or p.label != q.label else ""


def _binding_lines(bindings: Sequence[Binding]) -> list[str]:
    printer = ShortPrinter()
    printer.name_results(bindings[:MAX_LINES])
    every = (line for binding in bindings for line in printer.binding(binding))
    lines = list(islice(every, MAX_LINES + 1))
    if len(lines) > MAX_LINES:
        more = len(bindings) - MAX_LINES + 1
        lines[MAX_LINES - 1 :] = [f"... and {more:,} more" if more > 1 else "..."]
    return lines


def _lines(graph: OpGraph, nodes: Sequence[OpNode], unlike: OpNode | None = None) -> list[str]:
    """`nodes`, after the bindings of those of their literals that `unlike` does not have."""
    bindings = [node.binding for node in nodes if node.binding]
    if unlike is not None:
        bound = (
            a for a in walk.flatten(nodes[0].atoms) if isinstance(a, Var) and a in graph.aliases
        )
        bindings[:0] = [
            graph.aliases[var]
            for var in dict.fromkeys(bound)
            if any(isinstance(i, int) and i not in unlike.operands for i in graph.values[var])
        ]
    lines = _binding_lines(bindings)
    if graph.result in nodes:
        lines.append(f"return {ShortPrinter().atom(graph.function.result)}")
    return lines


def _bound_and_inline(
    side: str, binding: Binding, graph: OpGraph, other: OpGraph, literal: int
) -> Lines:
    user = graph.alias_users.get(binding.var, graph.literals[literal])
    alike = user.partner is not None and literal in user.partner.operands
    bound = _binding_lines([binding]) + _lines(graph, [user])
    inline = _lines(other, [user.partner if user.partner and alike else other.literals[literal]])
    return (bound, inline) if side == "a" else (inline, bound)


def _literals(graph: OpGraph, node: OpNode) -> Iterable[Atom]:
    for atom in walk.flatten(node.atoms):
        found: Any = atom
        while isinstance(found, Var) and found in graph.aliases:
            found = graph.aliases[found].value
        yield found


def _how_large_differ(p: Atom, q: Atom) -> str:
    """Where two constants differ, if they are too large to print."""
    if not isinstance(p, Constant) or not isinstance(q, Constant):
        return ""
    if p.type != q.type or p.data.size <= MAX_INLINE_SIZE or p == q:
        return ""
    if p.data.dtype == object:
        unequal = p.data != q.data
    else:
        cell = np.dtype(f"u{p.data.itemsize}" if p.data.itemsize <= 8 else f"V{p.data.itemsize}")
        unequal = p.data.view(cell) != q.data.view(cell)
    first = [int(index) for index in np.unravel_index(unequal.argmax(), unequal.shape)]
    count = np.count_nonzero(unequal)
    return f"differs in {count:,} of {unequal.size:,} elements, first at {first}"


def _layout(graph: OpGraph) -> list[tuple[bool, int, int]]:
    """For each block: whether it is dataflow, its bindings that have partners, and all of them."""
    paired = {node.binding for node in graph.nodes if node.partner}
    nested = (n.binding.value for n in graph.nodes if n.partner and n.binding)
    bodies = [graph.function, *(body for expr in nested for body in walk.bodies_of(expr))]
    blocks = (
        (block.dataflow, sum(binding in paired for binding in block.bindings), len(block.bindings))
        for body in bodies
        for block in body.blocks
    )
    return [block for block in blocks if block[1]]


def _block_lines(layout: Sequence[tuple[bool, int, int]]) -> list[str]:
    return [
        f"with {'dataflow' if dataflow else 'block'}():  # {counted(size, 'binding')}"
        for dataflow, _, size in layout[:MAX_LINES]
    ]
