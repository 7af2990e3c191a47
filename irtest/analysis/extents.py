"""The conditions that positions put on sizes: a table of 512 rows allows 512 tokens."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from irtest import ops
from irtest.analysis.dataflow import Dataflow
from irtest.ir import Atom, Binding, Call, Constant, Dim, ShapeExpr, Var, dims, types
from irtest.ir.dtypes import is_integer
from irtest.ir.op import IndexInto
from irtest.ir.operand import Condition

_KEEP_ALL = (ops.reshape, ops.squeeze, ops.unsqueeze, ops.expand, ops.tile, ops.transpose, ops.cast)
_DEPTH = 24


def indexed_sizes(call: Call) -> tuple[Dim, ...]:
    """What the second operand of `call` indexes; nothing if it holds no indices."""
    domain = call.op.domains.get(1)
    if not isinstance(domain, IndexInto):
        return ()
    return domain.sizes(*(types.leaves(atom.type)[0] for atom in call.operands), **call.attrs)


def index_conditions(graph: Dataflow, bindings: Iterable[Binding]) -> Iterator[Condition]:
    for binding in bindings:
        call = binding.value
        if isinstance(call, Call) and (lengths := indexed_sizes(call)):
            columns = _columns(graph, call.operands[1]) if len(lengths) > 1 else [call.operands[1]]
            for column, length in zip(columns, lengths, strict=False):
                needed = dims.add(extreme(graph, column, 1), 1)
                if needed is not None and length is not None and not dims.at_most(needed, length):
                    yield Condition("<=", needed, length)


def _call(graph: Dataflow, atom: Atom) -> Call | None:
    expr = graph.bindings[atom].value if isinstance(atom, Var) and atom in graph.sized else None
    return expr if isinstance(expr, Call) else None


def _columns(graph: Dataflow, coordinates: Atom) -> list[Atom]:
    call, rank = _call(graph, coordinates), types.leaves(coordinates.type)[0].rank
    if (
        call is None
        or call.op is not ops.concat
        or not rank
        or call.attrs["axis"] % rank < rank - 1
    ):
        return []
    widths = {(types.leaves(atom.type)[0].shape or (None,))[-1] for atom in call.operands}
    return list(call.operands) if widths == {1} else []


def _are_independent(*operands: Atom) -> bool:
    """Whether broadcasting pairs every element of one with every element of the other."""
    p, q = (types.leaves(atom.type)[0].shape for atom in operands)
    pairs = zip(p[::-1], q[::-1], strict=False) if p is not None and q is not None else [()]
    return all(1 in sizes for sizes in pairs)


def extreme(graph: Dataflow, atom: Atom, end: int, depth: int = _DEPTH) -> Dim:
    """The largest element of a tensor of positions if `end` is 1, or its smallest if it is -1."""
    if not is_integer(types.leaves(atom.type)[0].dtype) or not depth:
        return None
    if isinstance(atom, Constant):
        return int(atom.data.max() if end > 0 else atom.data.min()) if atom.data.size else None
    if isinstance(atom, ShapeExpr):
        return atom.dims[0] if len(atom.dims) == 1 else None
    if (call := _call(graph, atom)) is None:
        return None
    op, operands = call.op, call.operands

    def of(at: int, end: int = end) -> Dim:
        return extreme(graph, operands[at], end, depth - 1)

    if op in _KEEP_ALL:
        return of(0)
    if op is ops.arange and of(2) == 1:
        return dims.subtract(of(1), 1) if end > 0 else of(0)
    if op in (ops.add, ops.subtract) and _are_independent(*operands):
        return dims.add(of(0), of(1)) if op is ops.add else dims.subtract(of(0), of(1, -end))
    return None


def reaches(call: Call) -> list[int]:
    """How far the window of a convolution or a pool spans each axis. Empty for other ops."""
    window = call.attrs.get("window", ())
    if call.op is ops.conv:
        window = (types.leaves(call.operands[1].type)[0].shape or ())[2:]
    taps = [size if isinstance(size, int) else 1 for size in window]
    steps = (taps and call.attrs.get("dilations")) or [1] * len(taps)
    return [(count - 1) * step + 1 for count, step in zip(taps, steps, strict=True)]


def reach_of(conv: Call) -> int:
    return max(reaches(conv), default=1)
