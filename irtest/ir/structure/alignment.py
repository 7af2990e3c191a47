"""Pairs the ops of two functions that are much alike, in time linear in their size.

Ops with the same operands pair first. From every pair, pairing spreads to like neighbours, and it
starts afresh past a change wherever the two sides have something in common.
"""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable

from attrs import define, field

from irtest.ir import walk
from irtest.ir.expr import ATOMS, Atom, Binding, Call, Constant, Function, ShapeExpr, TupleItem, Var
from irtest.ir.structure.equality import Symbols


class Labels:
    """Small numbers for constants and whatever else is compared. A constant is read only once."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._constants: dict[int, int] = {}

    def of(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def of_constant(self, constant: Constant) -> int:
        if id(constant) not in self._constants:
            self._constants[id(constant)] = self.of(constant)
        return self._constants[id(constant)]


@define(eq=False)
class OpNode:
    """A parameter, the result, or a binding that computes something."""

    position: int
    binding: Binding | None
    head: Hashable
    """The op, or the kind of expression."""
    label: int
    """The head, the attributes and the literal operands."""
    atoms: tuple[Atom, ...]
    operands: list[OpNode | int]
    """With tuples opened and trivial bindings seen through; a literal is its number."""
    users: list[tuple[OpNode, int]] = field(factory=list)
    partner: OpNode | None = None


class OpGraph:
    """The ops of a function as a graph: nested bodies are laid flat, and aliases are set aside."""

    def __init__(self, function: Function, labels: Labels) -> None:
        self.function = function
        self.symbols = Symbols(function)
        self.nodes: list[OpNode] = []
        self.aliases: dict[Var, Binding] = {}
        """The bindings of atoms."""
        self.literals: dict[int, OpNode] = {}
        """The first user of each literal."""
        self.alias_users: dict[Var, OpNode] = {}
        self.values: dict[Var, list[OpNode | int]] = {}
        self._labels = labels
        self.params = [
            self._param(param, "parameter", at) for at, param in enumerate(function.params)
        ]
        self._add_all(function.bindings)
        self.result = self._add(None, "return", None, (function.result,))

    def _param(self, param: Var, kind: str, position: int) -> OpNode:
        node = self._add(None, (kind, position), None, ())
        self.values[param] = [node]
        return node

    def _add_all(self, bindings: Iterable[Binding]) -> None:
        for binding in bindings:
            expr = binding.value
            if isinstance(expr, Call):
                node = self._add(binding, expr.op, expr.attrs, expr.operands)
            elif isinstance(expr, ATOMS):
                self.aliases[binding.var] = binding
                self.values[binding.var] = self._resolve((expr,))
                continue
            else:
                bodies = walk.bodies_of(expr)
                for body in bodies:
                    for position, param in enumerate(body.params):
                        self._param(param, "state", position)
                    self._add_all(body.bindings)
                atoms = (*walk.operands_of(expr), *(body.result for body in bodies))
                index = expr.index if isinstance(expr, TupleItem) else None
                node = self._add(binding, type(expr).__name__, index, atoms)
            self.values[binding.var] = [node]

    def _add(
        self, binding: Binding | None, head: Hashable, attrs: Hashable, atoms: tuple[Atom, ...]
    ) -> OpNode:
        operands = self._resolve(atoms)
        literals = [item if isinstance(item, int) else -1 for item in operands]
        label = self._labels.of((head, attrs, *literals))
        node = OpNode(len(self.nodes), binding, head, label, atoms, operands)
        for slot, operand in enumerate(operands):
            if isinstance(operand, int):
                self.literals.setdefault(operand, node)
            else:
                operand.users.append((node, slot))
        for atom in atoms:
            if isinstance(atom, Var) and atom in self.aliases:
                self.alias_users.setdefault(atom, node)
        self.nodes.append(node)
        return node

    def _resolve(self, atoms: Iterable[Atom]) -> list[OpNode | int]:
        found: list[OpNode | int] = []
        for atom in atoms:
            if isinstance(atom, Var):
                found += self.values.get(atom, ())
            elif isinstance(atom, Constant):
                found.append(self._labels.of_constant(atom))
            elif isinstance(atom, ShapeExpr):
                found.append(self._labels.of(("shape", *map(self.symbols.dim, atom.dims))))
            else:
                found += self._resolve(atom.fields)
        return found


Key = Callable[[OpNode], Hashable]


def align(a: OpGraph, b: OpGraph) -> None:
    """Set the `partner` of every node that has one."""
    for p, q in (*zip(a.params, b.params, strict=False), (a.result, b.result)):
        p.partner, q.partner = q, p
    _pair_congruent(a, b)
    _spread(a.nodes, _label)
    _pair_unique(a, b, _label)
    _pair_unique(a, b, _sources)
    _pair_nearest(a, b)
    _spread(a.nodes, lambda node: node.head, guess=True)


def _label(node: OpNode) -> Hashable:
    return node.label


def _sources(node: OpNode) -> Hashable:
    return node.head, node.binding and node.binding.var.sources


def _context(node: OpNode) -> Hashable:
    return node.label, *(item.label for item in node.operands if isinstance(item, OpNode))


def _unpaired(nodes: Iterable[OpNode], key: Key) -> dict[Hashable, deque[OpNode]]:
    groups: dict[Hashable, deque[OpNode]] = defaultdict(deque)
    for node in nodes:
        if node.partner is None:
            groups[key(node)].append(node)
    return groups


def _pair_congruent(a: OpGraph, b: OpGraph) -> None:
    waiting = _unpaired(a.nodes, lambda p: (p.label, *p.operands))
    for q in b.nodes:
        if q.partner is None:
            operands = [item if isinstance(item, int) else item.partner for item in q.operands]
            if found := waiting.get((q.label, *operands)):
                q.partner = found.popleft()
                q.partner.partner = q


def _pair_unique(a: OpGraph, b: OpGraph, key: Key) -> None:
    in_b = _unpaired(b.nodes, key)
    for shared, group in _unpaired(a.nodes if in_b else (), key).items():
        if len(group) == len(in_b.get(shared, ())) == 1:
            _pair_from(group[0], in_b[shared][0])


def _pair_nearest(a: OpGraph, b: OpGraph) -> None:
    """Walk the unpaired ops of both graphs in step, and pair from each op they have in common."""
    queues = [deque(node for node in graph.nodes if node.partner is None) for graph in (a, b)]
    passed: list[list[OpNode]] = [[], []]
    seen: list[dict[Hashable, int]] = [{}, {}]
    side = 1
    while any(queues):
        side = 1 - side if queues[1 - side] else side
        node = queues[side].popleft()
        if node.partner is not None:
            side = 1 - side
        elif (at := seen[1 - side].get(_context(node))) is None:
            seen[side].setdefault(_context(node), len(passed[side]))
            passed[side].append(node)
        else:
            other = passed[1 - side][at]
            _pair_from(*((other, node) if side else (node, other)))
            queues[1 - side].extendleft(reversed(passed[1 - side][at + 1 :]))
            passed, seen = [[], []], [{}, {}]


def _pair_from(p: OpNode, q: OpNode) -> None:
    if p.partner is None and q.partner is None:
        p.partner, q.partner = q, p
        _spread([p], _label)


def _spread(seeds: Iterable[OpNode], key: Key, guess: bool = False) -> None:
    """Pair the like operands and the like users of each pair, and in_b in turn.

    Where one side has more users of a kind, as when a layer has lost its mask, their order does not
    tell which belong together. Only a `guess` goes by it then.
    """
    pending = deque(node for node in seeds if node.partner is not None)

    def pair(p: OpNode, q: OpNode) -> None:
        p.partner, q.partner = q, p
        pending.append(p)

    while pending:
        node = pending.popleft()
        assert node.partner is not None
        for p, q in zip(node.operands, node.partner.operands, strict=False):
            if isinstance(p, int) or isinstance(q, int) or p.partner or q.partner:
                continue
            if key(p) == key(q):
                pair(p, q)
        if in_a := [use for use in node.users if use[0].partner is None]:
            in_b: dict[tuple[Hashable, int], list[OpNode]] = {}
            for user, slot in reversed(node.partner.users):
                if user.partner is None:
                    in_b.setdefault((key(user), slot), []).append(user)
            if not guess and len(in_a) + len(node.partner.users) > 2:
                counts = Counter((key(user), slot) for user, slot in in_a)
                in_b = {kind: some for kind, some in in_b.items() if len(some) == counts[kind]}
            for user, slot in in_a:
                others = in_b.get((key(user), slot), [])
                while others and others[-1].partner is not None:
                    others.pop()
                if others and user.partner is None:
                    pair(user, others[-1])
