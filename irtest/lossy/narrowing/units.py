"""The units that are kept or narrowed whole: the nodes of ONNX, or the modules of PyTorch."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import networkx as nx
from attrs import define, field

from irtest.compare.rounding.narrow import dtype_of
from irtest.frontends.onnx import topology
from irtest.frontends.onnx.fast_import import NodeProto
from irtest.ir import Atom, Call, Constant, Function, Role, Var, walk
from irtest.ir.dtypes import Array
from irtest.ir.op import Structure
from irtest.lossy.narrowing.onnx_types import CONTROL, narrow_inputs
from irtest.lossy.onnx_source import OnnxSource, name_of
from irtest.lossy.program import Program, label

_IN_MODULE = re.compile(r"(.+)/\w+ \(.+:\d+\)|([^/]+)/\w+")


@define(eq=False)
class Stored:
    """A float32 constant of the user's."""

    name: str
    data: Array
    readers: list[Var] = field(factory=list)


class Units:
    """A node rounds what it reads and what it gives. Inside, it works in float32 as kernels do."""

    def __init__(
        self, function: Function, source: OnnxSource | None, to: str, traced: bool
    ) -> None:
        program = Program.of(function, prune=source is None)
        self.program, self.source, self.to = program, source, to
        self.exprs = {x.var: x.value for x in walk.all_bindings(program.bindings.values())}
        self.order = {var: at for at, var in enumerate((*program.params, *self.exprs))}
        self.node = {var: node for var in self.exprs if (node := self._node_of(var))}
        self.stored: dict[int, Stored] = {}
        """By the identity of their data."""
        self.crossing: dict[Var, dict[int, Var | Stored]] = defaultdict(dict)
        """By position, the float32 operands that a binding takes from outside its node."""
        self.readers: dict[Var, list[Var]] = defaultdict(list)
        for var in self.exprs:
            self._connect(var)
        bodies = (body for expr in self.exprs.values() for body in walk.bodies_of(expr))
        self.leaving = {*program.outputs, *(x for y in bodies for x in walk.free_vars(y.result))}
        self.results = {x for x in (*self.readers, *self.leaving) if dtype_of(x) == "float32"}
        """The float32 values that the user's model has names for."""
        floats = {self.node[x] for x in (*self.results, *self.crossing) if x in self.node}
        self.of = {
            var: _module_of(node) if traced else node
            for var, node in self.node.items()
            if node in floats
        }
        self.names = list(dict.fromkeys(self.of.values()))
        lacking = set(self._lacking_the_dtype()).intersection(self.names)
        self.is_writable = source is not None and len(lacking) < len(self.names)
        """Not so in an opset from before bfloat16, though a runtime may still narrow the model."""
        opaque = (
            var for var, x in self.exprs.items() if isinstance(x, Call) and x.op.role is Role.OPAQUE
        )
        self.fixed = {self.of[var] for var in opaque if var in self.of} | (
            lacking if self.is_writable else set()
        )
        """Those that have no narrow form."""

    def _node_of(self, var: Var) -> str | None:
        expr = self.exprs[var]
        if var in self.program.outputs or walk.bodies_of(expr):
            return None
        if self.source is None:
            return None if isinstance(expr, Constant) else label(var)
        node = self.source.producers.get(label(var))
        return None if node is None or node.op_type in ("Constant", *CONTROL) else name_of(node)

    def _connect(self, var: Var) -> None:
        expr = self.exprs[var]
        for at, operand in enumerate(walk.operands_of(expr)):
            is_data = not (
                isinstance(expr, Call) and isinstance(expr.op.domains.get(at), Structure)
            )
            for atom in walk.flatten([operand]):
                if dtype_of(atom) != "float32" or (read := self._outside(var, atom)) is None:
                    continue
                (read.readers if isinstance(read, Stored) else self.readers[read]).append(var)
                if is_data and atom is operand:
                    self.crossing[var][at] = read

    def _outside(self, var: Var, atom: Atom) -> Var | Stored | None:
        if isinstance(atom, Var):
            value = self.exprs.get(atom)
            if isinstance(value, Constant) and atom not in self.node:
                return self.stored.setdefault(id(value.data), Stored(label(atom), value.data))
            return atom if atom not in self.node or self.node[atom] != self.node.get(var) else None
        if not isinstance(atom, Constant) or var not in self.node:
            return None
        # A number that a lowering brings, such as an attribute, is no tensor of the model.
        producer = self.source and self.source.producers[label(var)]
        if producer and not atom.name and producer.op_type != "ConstantOfShape":
            return None
        return self.stored.setdefault(id(atom.data), Stored(atom.name or label(var), atom.data))

    def _lacking_the_dtype(self) -> Iterator[str]:
        if self.source is not None:
            opsets, dtypes = topology.opsets_of(self.source.outline.opset_import), self.dtypes()
            for node in self.source.nodes:
                if narrow_inputs(node, opsets, dtypes, self.to) is None:
                    yield self.of_node(node)

    def dtypes(self) -> Mapping[str, str]:
        """Those of the ONNX values. Empty for one that is no tensor, or has two dtypes."""
        assert self.source is not None
        bodies = (body for expr in self.exprs.values() for body in walk.bodies_of(expr))
        params = (*self.program.params, *(param for body in bodies for param in body.params))
        found = dict(self.source.given_dtypes)
        for var in (*params, *(var for var in self.exprs if var.name in var.sources)):
            found[var.name] = dtype_of(var) if found.get(var.name) in (None, dtype_of(var)) else ""
        return found

    def of_node(self, node: NodeProto) -> str:
        """The unit of an ONNX node. Nodes of two branches that give the same name are one."""
        assert self.source is not None
        return name_of(self.source.producers.get(next(filter(None, node.output), ""), node))

    def around(self, value: Var | Stored) -> set[str]:
        """The units that must be kept for a value never to be narrow."""
        touching = (
            value.readers if isinstance(value, Stored) else [value, *self.readers.get(value, ())]
        )
        return {self.of[var] for var in touching if var in self.of}

    def connected(self, units: Iterable[str]) -> list[list[str]]:
        """`units` in groups that hand values to each other, all in graph order."""
        graph: nx.Graph[str] = nx.Graph()
        graph.add_nodes_from(units)
        edges = (
            (self.of.get(x), self.of.get(y)) for x, readers in self.readers.items() for y in readers
        )
        graph.add_edges_from((p, q) for p, q in edges if p and q and p in graph and q in graph)
        place = {name: at for at, name in enumerate(self.names)}.__getitem__
        groups = [sorted(part, key=place) for part in nx.connected_components(graph)]
        return sorted(groups, key=lambda group: place(group[0]))


def _module_of(node: str) -> str:
    """An op of the outermost module, or of a plain function, stands for itself."""
    match = _IN_MODULE.fullmatch(node)
    return match[1] or match[2] if match else node
