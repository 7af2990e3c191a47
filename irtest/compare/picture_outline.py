"""Both graphs as written, laid flat for drawing, with each op's partner on the other side."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Literal

from attrs import define, field

from irtest.compare.interface import output_names
from irtest.ir import alignment, types, walk
from irtest.ir.dtypes import is_float
from irtest.ir.expr import (
    Atom,
    Binding,
    Call,
    Constant,
    Expr,
    Function,
    FunctionCall,
    ShapeExpr,
    TupleItem,
    Var,
)

State = Literal["same", "changed", "alone"]


@define(eq=False)
class Vertex:
    position: int
    op: str
    name: str
    atom: Atom
    expr: Expr | None = None
    operands: list[Vertex] = field(factory=list)
    literals: list[Constant | ShapeExpr] = field(factory=list)
    names: set[str] = field(factory=set)
    """Every name by which a report may mean it, those of its constants included."""
    users: list[Vertex] = field(factory=list)
    partner: Vertex | None = None
    state: State = "alone"
    culprit: bool = False

    @property
    def holds_floats(self) -> bool:
        return any(is_float(leaf.dtype) for leaf in types.leaves(self.atom.type))


class Outline:
    """A function laid flat, with each constant inside the op that reads it."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.vertices: list[Vertex] = []
        self.by_var: dict[Var, Vertex] = {}
        self._bound: dict[Var, Constant | ShapeExpr] = {}
        self.inputs = [self._add("input", param) for param in function.params]
        self._add_all(function.bindings)
        results = list(walk.flatten([function.result]))
        names = output_names(function)
        if len(names) != len(results):
            results, names = [function.result], (", ".join(names),)
        self.outputs = [
            self._link(Vertex(len(self.vertices), "output", name, atom), [atom])
            for name, atom in zip(names, results, strict=True)
        ]

    def _add_all(self, bindings: Iterable[Binding]) -> None:
        for binding in bindings:
            expr = binding.value
            if isinstance(expr, Constant | ShapeExpr):
                self._bound[binding.var] = expr
                continue
            bodies = walk.bodies_of(expr)
            for body in bodies:
                for param in body.params:
                    self._add("loop state", param)
                self._add_all(body.bindings)
            atoms = [*walk.operands_of(expr), *(body.result for body in bodies)]
            self._add(_op_name(expr), binding.var, expr, atoms)

    def _add(
        self, op: str, var: Var, expr: Expr | None = None, atoms: Sequence[Atom] = ()
    ) -> Vertex:
        name = var.name if var.name in var.sources or not var.sources else var.sources[-1]
        vertex = Vertex(len(self.vertices), op, name, var, expr, names=set(var.sources or [name]))
        self.by_var[var] = vertex
        return self._link(vertex, atoms)

    def _link(self, vertex: Vertex, atoms: Sequence[Atom]) -> Vertex:
        for atom in walk.flatten(atoms):
            if isinstance(atom, Var) and atom in self.by_var:
                vertex.operands.append(self.by_var[atom])
                self.by_var[atom].users.append(vertex)
            else:
                vertex.literals.append(self._bound[atom] if isinstance(atom, Var) else atom)
        self.vertices.append(vertex)
        return vertex

    def mark(self, names: Collection[str]) -> list[Vertex]:
        """Mark the values so named, or else the ops that read a constant so named."""
        wanted = set(names)
        found = [vertex for vertex in self.vertices if not wanted.isdisjoint(vertex.names)]
        if not found:
            bound = {id(c) for var, c in self._bound.items() if wanted & {var.name, *var.sources}}
            found = [
                vertex
                for vertex in self.vertices
                if any(id(c) in bound or getattr(c, "name", None) in wanted for c in vertex.literals)
            ]
        for vertex in found:
            vertex.culprit = True
        return found


def _op_name(expr: Expr) -> str:
    if isinstance(expr, Call):
        return str(expr.attrs["label"]) if "label" in expr.attrs else expr.op.name
    if isinstance(expr, FunctionCall):
        return expr.function
    if isinstance(expr, TupleItem):
        return f"item {expr.index}"
    return "alias" if isinstance(expr, Var) else type(expr).__name__.lower().removesuffix("expr")


def pair_up(a: Outline, b: Outline) -> None:
    """Set each vertex's partner and state, as the structural diff would."""
    labels = alignment.Labels()
    mine, theirs = (alignment.Graph(side.function, labels) for side in (a, b))
    alignment.align(mine, theirs)
    for p, q in zip(a.inputs, b.inputs, strict=False):
        _join(p, q, _form(p) == _form(q))
    for p, q in zip(a.outputs, b.outputs, strict=False):
        held = [_resolved(x.atom, graph) for x, graph in ((p, mine), (q, theirs))]
        _join(p, q, not _rewired(*held) and _form(p) == _form(q))
    states = {nodes[0]: var for var, nodes in theirs.values.items() if var not in theirs.aliases}
    for var, nodes in mine.values.items():
        node = None if var in mine.aliases else nodes[0]
        if isinstance(node, alignment.Node) and node.partner in states:
            assert node.partner is not None
            p, q = a.by_var[var], b.by_var[states[node.partner]]
            alike = node.label == node.partner.label
            if p.partner is None and q.partner is None:
                _join(p, q, alike and not _rewired(node.operands, node.partner.operands))
    # The alignment sees through aliases and tuples, so these pair by what they hold.
    spare: dict[Hashable, list[Vertex]] = {}
    for q in reversed(b.vertices):
        if q.partner is None and q.atom in theirs.aliases:
            spare.setdefault((q.op, *_resolved(q.atom, theirs)), []).append(q)
    for p in a.vertices:
        if p.partner is None and p.atom in mine.aliases:
            items = (x if isinstance(x, int) else x.partner for x in _resolved(p.atom, mine))
            if found := spare.get((p.op, *items)):
                _join(p, found.pop(), True)


def _resolved(atom: Atom, graph: alignment.Graph) -> list[alignment.Node | int]:
    if isinstance(atom, Var):
        return graph.values[atom]
    return [atom.digest] if isinstance(atom, Constant) else []


def _form(vertex: Vertex) -> list[tuple[str, list[int | None]]]:
    """The type of a value, with sizes that are not fixed all alike."""
    return [
        (leaf.dtype, [size if isinstance(size, int) else None for size in leaf.shape or ()])
        for leaf in types.leaves(vertex.atom.type)
    ]


def _rewired(mine: Sequence[alignment.Node | int], theirs: Sequence[alignment.Node | int]) -> bool:
    """Whether an op reads other values, and not just ones that a new op or a lost one gave."""
    return len(mine) != len(theirs) or any(
        p != q
        if isinstance(p, int) or isinstance(q, int)
        else p.partner is not q and p.partner is not None and q.partner is not None
        for p, q in zip(mine, theirs, strict=True)
    )


def _join(p: Vertex, q: Vertex, same: bool) -> None:
    p.partner, q.partner = q, p
    p.state = q.state = "same" if same else "changed"
