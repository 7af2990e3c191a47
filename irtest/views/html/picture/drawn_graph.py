"""Both graphs as written, laid flat for drawing, with each op's partner on the other side."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Literal

from attrs import define, field

from irtest import ir
from irtest.ir import dims, types, walk
from irtest.ir.dtypes import is_float
from irtest.ir.signatures import output_names
from irtest.ir.structure import alignment

State = Literal["same", "changed", "alone"]

_FEW = 6
_PARTS: dict[type, tuple[str, ...]] = {ir.If: ("if true", "if false"), ir.Loop: ("in the loop",)}


@define(eq=False)
class Vertex:
    position: int
    op: str
    name: str
    atom: ir.Atom
    expr: ir.Expr | None = None
    operands: list[Vertex] = field(factory=list)
    literals: list[ir.Constant | ir.ShapeExpr] = field(factory=list)
    names: set[str] = field(factory=set)
    """Every name by which a report may mean it."""
    within: str = ""
    """The branch or loop that it is in."""
    users: list[Vertex] = field(factory=list)
    partner: Vertex | None = None
    state: State = "alone"
    culprit: bool = False

    @property
    def is_output(self) -> bool:
        return self.expr is None and self.op == "output"

    @property
    def holds_floats(self) -> bool:
        return any(is_float(leaf.dtype) for leaf in types.leaves(self.atom.type))


class DrawnGraph:
    """A function laid flat, with each constant inside the op that reads it."""

    def __init__(self, function: ir.Function) -> None:
        self.function = function
        self.vertices: list[Vertex] = []
        self.by_var: dict[ir.Var, Vertex] = {}
        self._bound: dict[ir.Var, ir.Constant | ir.ShapeExpr] = {}
        self.inputs = [self._add("input", param) for param in function.params]
        self._add_all(function.bindings)
        results: list[ir.Atom] = list(walk.flatten([function.result]))
        names = output_names(function)
        if len(names) != len(results):
            results, names = [function.result], (", ".join(names),)
        self.outputs = [
            self._link(Vertex(len(self.vertices), "output", name, atom), [atom])
            for name, atom in zip(names, results, strict=True)
        ]

    def _add_all(self, bindings: Iterable[ir.Binding]) -> None:
        for binding in bindings:
            expr = binding.value
            if isinstance(expr, ir.Constant | ir.ShapeExpr):
                self._bound[binding.var] = expr
                continue
            bodies = walk.bodies_of(expr)
            for body, part in zip(bodies, _PARTS.get(type(expr), ()), strict=True):
                start = len(self.vertices)
                for param in body.params:
                    self._add("loop state", param)
                self._add_all(body.bindings)
                for vertex in self.vertices[start:]:
                    vertex.within = vertex.within or part
            atoms = [*walk.operands_of(expr), *(body.result for body in bodies)]
            self._add(_op_name(expr), binding.var, expr, atoms)

    def _add(
        self, op: str, var: ir.Var, expr: ir.Expr | None = None, atoms: Sequence[ir.Atom] = ()
    ) -> Vertex:
        name = var.name if var.name in var.sources or not var.sources else var.sources[-1]
        vertex = Vertex(len(self.vertices), op, name, var, expr, names=set(var.sources or [name]))
        self.by_var[var] = vertex
        return self._link(vertex, atoms)

    def _link(self, vertex: Vertex, atoms: Sequence[ir.Atom]) -> Vertex:
        for atom in walk.flatten(atoms):
            if isinstance(atom, ir.Var) and atom in self.by_var:
                vertex.operands.append(self.by_var[atom])
                self.by_var[atom].users.append(vertex)
            else:
                vertex.literals.append(self._bound[atom] if isinstance(atom, ir.Var) else atom)
        self.vertices.append(vertex)
        return vertex

    def mark(self, names: Collection[str]) -> list[Vertex]:
        """Mark the values so named, or else the ops that read a constant so named."""
        wanted = set(names)
        bearers: dict[str, list[Vertex]] = {}
        for vertex in self.vertices:
            for name in vertex.names & wanted:
                bearers.setdefault(name, []).append(vertex)
        meant = {vertex for group in bearers.values() for vertex in _likeliest(group)}
        found = [vertex for vertex in self.vertices if vertex in meant]
        if not found:
            bound = {id(c) for var, c in self._bound.items() if wanted & {var.name, *var.sources}}
            found = [
                vertex
                for vertex in self.vertices
                if any(
                    id(c) in bound or getattr(c, "name", None) in wanted for c in vertex.literals
                )
            ]
        for vertex in found:
            vertex.culprit = True
        return found


def _likeliest(namesakes: list[Vertex]) -> list[Vertex]:
    """Of values with one name, those that differ, or else those that read one that does."""
    differing = [vertex for vertex in namesakes if vertex.state != "same"]
    readers = [
        vertex
        for vertex in namesakes
        if vertex.partner is not None
        if any(x.state != "same" for x in (*vertex.operands, *vertex.partner.operands))
    ]
    return differing or readers or namesakes


def _op_name(expr: ir.Expr) -> str:
    if isinstance(expr, ir.Call):
        return str(expr.attrs["label"]) if "label" in expr.attrs else expr.op.name
    if isinstance(expr, ir.FunctionCall):
        return expr.function
    if isinstance(expr, ir.TupleItem):
        return f"item {expr.index}"
    return "alias" if isinstance(expr, ir.Var) else type(expr).__name__.lower().removesuffix("expr")


_Pairs = list[tuple[Vertex, Vertex, bool]]
"""Partners, and whether they are the same."""


def pair_up(a: DrawnGraph, b: DrawnGraph) -> None:
    """Set each vertex's partner and state, as the structural diff would.

    Names may mislead, so they decide only where they make the graphs more alike.
    """
    pairs = _aligned(a, b, by_name=False)
    if max(len(a.vertices), len(b.vertices)) - _likeness(pairs) > _FEW:
        pairs = max(pairs, _aligned(a, b, by_name=True), key=_likeness)
    for p, q, same in pairs:
        p.partner, q.partner = q, p
        p.state = q.state = "same" if same and _types_agree(p, q) else "changed"


def _likeness(pairs: _Pairs) -> int:
    return sum(same for _, _, same in pairs)


def _aligned(a: DrawnGraph, b: DrawnGraph, by_name: bool) -> _Pairs:
    labels = alignment.Labels()
    in_a, in_b = (alignment.OpGraph(side.function, labels) for side in (a, b))
    if by_name:
        named = _uniquely_named(in_b)
        for key, node in _uniquely_named(in_a).items():
            if key in named:
                node.partner, named[key].partner = named[key], node
    alignment.align(in_a, in_b)
    pairs = [
        (p, q, not _rewired(_resolved(p.atom, in_a), _resolved(q.atom, in_b)))
        for p, q in zip(a.outputs, b.outputs, strict=False)
    ]
    b_values = _vertices(b, in_b)
    for node, p in _vertices(a, in_a).items():
        if (other := node.partner) is not None and other in b_values:
            same = node.label == other.label and not _rewired(node.operands, other.operands)
            pairs.append((p, b_values[other], same))
    # The alignment sees through aliases and tuples, so these pair by what they hold.
    spare: dict[Hashable, list[Vertex]] = {}
    for var in reversed(in_b.aliases):
        if var in b.by_var:
            spare.setdefault(tuple(in_b.values[var]), []).append(b.by_var[var])
    for var in in_a.aliases:
        held = tuple(x if isinstance(x, int) else x.partner for x in in_a.values[var])
        if var in a.by_var and spare.get(held):
            pairs.append((a.by_var[var], spare[held].pop(), True))
    return pairs


def _uniquely_named(graph: alignment.OpGraph) -> dict[Hashable, alignment.OpNode]:
    keyed = [((n.head, n.binding.var.sources), n) for n in graph.nodes if n.binding is not None]
    counts = Counter(key for key, _ in keyed)
    return {key: node for key, node in keyed if key[1] and counts[key] == 1}


def _vertices(side: DrawnGraph, graph: alignment.OpGraph) -> dict[alignment.OpNode, Vertex]:
    own = ((graph.values[var][0], v) for var, v in side.by_var.items() if var not in graph.aliases)
    return {node: vertex for node, vertex in own if isinstance(node, alignment.OpNode)}


def _resolved(atom: ir.Atom, graph: alignment.OpGraph) -> list[alignment.OpNode | int]:
    if isinstance(atom, ir.Var):
        return graph.values[atom]
    return [atom.digest] if isinstance(atom, ir.Constant) else []


def _types_agree(p: Vertex, q: Vertex) -> bool:
    """Whether nothing that both types state for certain differs."""
    in_a, in_b = p.atom.type, q.atom.type
    if not isinstance(in_a, ir.TensorType) or not isinstance(in_b, ir.TensorType):
        return True
    if in_a.shape is None or in_b.shape is None or in_a.shape == in_b.shape:
        return in_a.dtype == in_b.dtype
    same_rank = in_a.dtype == in_b.dtype and in_a.rank == in_b.rank
    return same_rank and not any(map(dims.differ, in_a.shape, in_b.shape))


def _rewired(
    in_a: Sequence[alignment.OpNode | int], in_b: Sequence[alignment.OpNode | int]
) -> bool:
    """Whether an op reads other values, and not just ones that a new op or a lost one gave."""
    return len(in_a) != len(in_b) or any(
        p != q
        if isinstance(p, int) or isinstance(q, int)
        else p.partner is not q and p.partner is not None and q.partner is not None
        for p, q in zip(in_a, in_b, strict=True)
    )
